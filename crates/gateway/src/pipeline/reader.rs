//! Reading what an answer says of money: the amount billed, the charge's name, or a refund.

use sayso_bounds::Money;
use sayso_guard::{Billing, Outcome, Refund};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::pipeline::facts::amount;
use crate::pipeline::facts::sources::Sources;
use crate::rules::condition::scalar;
use crate::rules::money::{Amount, MinorUnits, Refunding, Settlement};
use crate::rules::template::{Piece, RESPONSE, Selector, Template};

/// A `status` or `state` by which APIs say that a refund has not been made, or not yet.
const UNCONFIRMED: [&str; 8] = [
    "declined",
    "error",
    "failed",
    "pending",
    "processing",
    "rejected",
    "requested",
    "requires_action",
];

/// What the API answered.
#[derive(Default)]
pub struct Content {
    /// Null unless it is JSON.
    pub json: Value,
    /// Its status is one that can confirm a refund.
    pub is_final: bool,
}

/// A rule's settlement with the request's values filled in. It is stored, so its members are part of
/// the data format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reader {
    billed: Option<Sum>,
    reference: Option<Filled>,
    #[serde(skip)]
    refund: Option<Box<Giving>>,
}

/// A template in which only the answer's values are left. `None` if the request lacked another.
#[derive(Clone, Serialize, Deserialize)]
struct Filled(Option<Vec<Piece>>);

#[derive(Clone, Serialize, Deserialize)]
struct Sum {
    price: Filled,
    currency: Filled,
    minor_units: Option<MinorUnits>,
}

#[derive(Clone)]
struct Giving {
    of: Filled,
    amount: Option<Sum>,
    id: Filled,
    confirmation: Vec<(Selector, Value)>,
}

impl Reader {
    pub fn bind(sources: &Sources<'_>) -> Self {
        let Settlement { billed, reference, refund, .. } = &sources.route.settlement;
        let giving = |Refunding { of, amount, id, confirmation }: &Refunding| Giving {
            of: Filled::new(of, sources),
            amount: amount.as_ref().map(|it| Sum::new(it, sources)),
            id: Filled::new(id, sources),
            confirmation: confirmation.clone(),
        };
        Self {
            billed: billed.as_ref().map(|it| Sum::new(it, sources)),
            reference: reference.as_ref().map(|it| Filled::new(it, sources)),
            refund: refund.as_ref().map(giving).map(Box::new),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.billed.is_none() && self.reference.is_none() && self.refund.is_none()
    }

    pub fn reference(&self, answer: &Value) -> Option<String> {
        self.reference.as_ref()?.read(answer)
    }

    pub fn billed(&self, answer: &Value) -> Option<Money> {
        self.billed.as_ref()?.read(answer)
    }

    /// A purchase whose billed amount cannot be read stays uncertain, at what was reserved.
    pub fn read(
        &self,
        outcome: Outcome,
        Content { json, is_final }: &Content,
    ) -> (Outcome, Billing) {
        let billing = self.reference(json).into_iter().fold(Billing::default(), Billing::reference);
        if outcome != Outcome::Done {
            return (outcome, billing);
        }
        let refund = self.refund.as_ref().filter(|_| *is_final).and_then(|it| it.read(json));
        let billing = refund.into_iter().fold(billing, Billing::refund);
        match self.billed(json) {
            Some(amount) => (outcome, billing.billed(amount)),
            None if self.billed.is_none() => (outcome, billing),
            None => {
                tracing::warn!("an answer lacks the amount that `billed` names");
                (Outcome::Unknown, billing)
            }
        }
    }
}

impl Filled {
    fn new(template: &Template, sources: &Sources<'_>) -> Self {
        let fill = |piece: &Piece| match piece {
            Piece::Value(it) if it.source != RESPONSE => {
                sources.text(it, None).ok().map(Piece::Text)
            }
            other => Some(other.clone()),
        };
        Self(template.0.iter().map(fill).collect())
    }

    fn read(&self, answer: &Value) -> Option<String> {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => Some(text.clone()),
            Piece::Value(it) => {
                <[&Value; 1]>::try_from(it.select(answer)).ok().and_then(|[only]| scalar(only))
            }
        };
        self.0.as_ref()?.iter().map(text).collect::<Option<String>>().filter(|it| !it.is_empty())
    }
}

impl Sum {
    fn new(amount: &Amount, sources: &Sources<'_>) -> Self {
        let (price, currency) =
            (Filled::new(&amount.price, sources), Filled::new(&amount.currency, sources));
        Self { price, currency, minor_units: amount.minor_units.as_deref().cloned() }
    }

    fn read(&self, answer: &Value) -> Option<Money> {
        let (digits, currency) = (self.price.read(answer)?, self.currency.read(answer)?);
        let is_apis_own = self.price.0.iter().flatten().any(|it| matches!(it, Piece::Value(_)));
        amount::money((&digits, &currency), self.minor_units.as_ref(), is_apis_own).ok()
    }
}

impl Giving {
    fn read(&self, answer: &Value) -> Option<Refund> {
        let is_as_said =
            |(selector, wanted): &(Selector, Value)| selector.select(answer) == [wanted];
        let mut states = ["status", "state"].into_iter().filter_map(|it| answer.get(it)?.as_str());
        let is_confirmed = match self.confirmation.is_empty() {
            // A refund that is cancelled has not been made, but that is just what a cancellation says.
            true => !states.any(|it| {
                let state = it.to_lowercase();
                UNCONFIRMED.contains(&state.as_str())
                    || (self.amount.is_some() && state.starts_with("cancel"))
            }),
            false => self.confirmation.iter().all(is_as_said),
        };
        let refund = Refund::of(self.of.read(answer).filter(|_| is_confirmed)?);
        let refund = self.id.read(answer).into_iter().fold(refund, Refund::id);
        match &self.amount {
            Some(sum) => sum.read(answer).map(|it| refund.amount(it)),
            None => Some(refund),
        }
    }
}
