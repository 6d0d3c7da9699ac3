//! Reading what an answer says of money: the amount billed, the charge's name, or a refund.

use sayso_bounds::Money;
use sayso_guard::{Billing, Outcome, Refund};
use sayso_protocol::secret;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::pipeline::facts::amount;
use crate::pipeline::facts::sources::Sources;
use crate::rules::condition::scalar;
use crate::rules::money::{Amount, MinorUnits, Refunding, Settlement};
use crate::rules::template::{Piece, RESPONSE, Selector, Template};

/// A `status` or `state` by which APIs say that a refund has been made.
const MADE: [&str; 8] =
    ["complete", "completed", "done", "ok", "refunded", "succeeded", "success", "successful"];
/// These confirm a cancellation, whereas a refund that is cancelled has not been made.
const CANCELLED: [&str; 6] = ["canceled", "cancelled", "deleted", "reversed", "void", "voided"];

/// What the API answered.
#[derive(Default)]
pub struct Content {
    /// Null unless it is JSON.
    pub json: Value,
    /// It is whole, JSON or empty, and its status is one that can confirm a refund.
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
                (Outcome::Unknown, billing.made())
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
        let is_confirmed = match self.confirmation.is_empty() {
            true => self.reads_as_made(answer),
            false => self.confirmation.iter().all(is_as_said),
        };
        let (of, id) = (self.of.read(answer).filter(|_| is_confirmed)?, self.id.read(answer));
        let Some(sum) = &self.amount else {
            return Some(id.into_iter().fold(Refund::of(of), Refund::id));
        };
        let amount = sum.read(answer)?;
        // With no id, a second refund of one amount cannot be told from a repeated answer.
        let id = id.unwrap_or_else(|| secret::hash_parts([&of, &amount.to_string()]));
        Some(Refund::of(of).id(id).amount(amount))
    }

    fn reads_as_made(&self, answer: &Value) -> bool {
        let Some(members) = answer.as_object() else { return answer.is_null() };
        members.iter().all(|(name, value)| match (name.to_lowercase().as_str(), value) {
            ("status" | "state" | "result", Value::String(state)) => {
                let state = state.to_lowercase();
                MADE.contains(&&*state) || (self.amount.is_none() && CANCELLED.contains(&&*state))
            }
            ("error" | "errors", _) => {
                value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty)
            }
            ("ok" | "success" | "cancelled" | "canceled" | "deleted", _)
                if self.amount.is_none() =>
            {
                *value != false
            }
            ("ok" | "success", _) => *value != false,
            _ => true,
        })
    }
}
