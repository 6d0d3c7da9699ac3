//! What a request needs in order to pass.

use sayso_bounds::Behaviour;
use sayso_bounds::Money;
use sayso_protocol::{MINIMAL_SCOPE, text};

use super::bill::Threshold;
use super::purchase::Purchase;
use super::step::Operation;
use super::step::Step;

const MAX_DESCRIPTION_CHARS: usize = 300;

/// The verdict of your own code on what a request is. The guard does the rest.
#[derive(Clone)]
pub struct Rule(pub(crate) Need, pub(crate) Purchase);

#[derive(Clone)]
pub(crate) enum Need {
    Nothing,
    Approval(Step),
    /// Passes while the day's sum allows, and is then a step.
    Threshold(Step, Threshold),
    Bounds(Box<Bounded>),
}

impl Rule {
    /// Harmless: any token with the minimal scope passes.
    pub fn safe() -> Self {
        Self(Need::Nothing, Purchase::default())
    }

    /// A person must approve this very request.
    pub fn ask(step: Step) -> Self {
        let words = step.reason.clone();
        Self(Need::Approval(step), Purchase::default()).described(&words)
    }

    /// It must lie within a work that the token holds, and is charged to that work.
    pub fn bounded(bounded: Bounded) -> Self {
        let mut purchase = Purchase::default();
        bounded.acts.iter().for_each(|(_, it)| purchase.absorb(Purchase::of(it)));
        let words = bounded.step.as_ref().map(|it| it.reason.clone());
        words
            .iter()
            .fold(Self(Need::Bounds(Box::new(bounded)), purchase), |rule, it| rule.described(it))
    }

    /// What it spends, which allowances count. A bounded rule has that in its behaviour already.
    #[must_use]
    pub fn costing(mut self, amount: Money) -> Self {
        self.1.amount = Some(amount);
        self
    }

    /// What it is for, like `2 × Mouse`, as the person will read it afterwards. Pass the agent's
    /// values through [`quote`](crate::quote).
    #[must_use]
    pub fn described(mut self, words: &str) -> Self {
        self.1.description =
            Some(text::shortened(&text::one_line(words), 100, MAX_DESCRIPTION_CHARS));
        self
    }

    /// For allowances that cover some categories. A bounded rule has its fact `category` already.
    #[must_use]
    pub fn in_category(mut self, category: impl Into<String>) -> Self {
        self.1.categories.push(category.into());
        self
    }

    /// For an amount that is too small to ask about, until such amounts add up.
    pub fn below(threshold: Threshold, step: Step) -> Self {
        let purchase = Purchase { amount: Some(threshold.amount.clone()), ..Purchase::default() };
        Self(Need::Threshold(step, threshold), purchase)
    }

    /// For a request that does several things. The strictest holds: every step is asked about, at
    /// once, and one work must cover all that is bounded, and pay their sum.
    pub fn all(mut rules: Vec<Self>) -> Self {
        rules.retain(|rule| !matches!(rule.0, Need::Nothing));
        if rules.len() < 2 {
            return rules.pop().unwrap_or_else(Self::safe);
        }
        let (mut steps, mut acts, mut sum) = (Vec::new(), Vec::new(), Purchase::default());
        for Self(need, purchase) in rules {
            sum.absorb(purchase);
            match need {
                Need::Nothing => {}
                Need::Approval(step) | Need::Threshold(step, _) => steps.push(step),
                Need::Bounds(bounded) => {
                    steps.extend(bounded.step);
                    acts.extend(bounded.acts);
                }
            }
        }
        let Self(need, _) = match Step::all(steps) {
            Some(step) if acts.is_empty() => Self::ask(step),
            step => Self::bounded(Bounded { step, ..Bounded::of(acts) }),
        };
        Self(need, sum)
    }

    /// For the rest of a call that was charged when it began.
    pub fn already_paid(mut self) -> Self {
        if let Need::Bounds(bounded) = &mut self.0 {
            bounded.is_paid = true;
        }
        (self.1.amount, self.1.check) = (None, None);
        self
    }

    /// What a bounded request does.
    pub fn behaviours(&self) -> Vec<&Behaviour> {
        match &self.0 {
            Need::Bounds(bounded) => bounded.acts.iter().map(|(_, it)| it).collect(),
            Need::Nothing | Need::Approval(_) | Need::Threshold(..) => Vec::new(),
        }
    }

    /// A held call is known again by its digest, since the agent never gets its token.
    pub fn held(mut self) -> Self {
        match &mut self.0 {
            Need::Nothing => {}
            Need::Approval(step) | Need::Threshold(step, _) => step.is_held = true,
            Need::Bounds(bounded) => bounded.is_held = true,
        }
        self
    }

    pub(crate) fn currency_outside<'a>(&'a self, currencies: &[String]) -> Option<&'a str> {
        let currency = self.1.amount.as_ref().filter(|_| !self.1.is_free())?.currency();
        (!currencies.is_empty() && currencies.iter().all(|it| it != currency)).then_some(currency)
    }

    /// The same, but a person must approve it, since none of their allowances is in `currency`.
    pub(crate) fn in_foreign(&self, currency: &str, operation: &Operation) -> Self {
        let amount = self.1.amount.as_ref().map(ToString::to_string).unwrap_or_default();
        let plain = || {
            let what = self.1.description.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            Step::new(MINIMAL_SCOPE, format!("Spend {amount}{what}"))
                .field("request", &format!("{} {}", operation.method, operation.target))
                .field("body", &String::from_utf8_lossy(&operation.body))
        };
        let need = match self.0.clone() {
            Need::Nothing => Need::Approval(plain().in_foreign(currency)),
            Need::Approval(step) | Need::Threshold(step, _) => {
                Need::Approval(step.in_foreign(currency))
            }
            Need::Bounds(mut bounded) => {
                bounded.beyond = bounded.beyond.map(|it| it.in_foreign(currency));
                let own = bounded.step.map(|it| it.in_foreign(currency)).or(bounded.beyond.clone());
                bounded.step = own.or_else(|| Some(plain().in_foreign(currency)));
                Need::Bounds(bounded)
            }
        };
        Self(need, self.1.clone())
    }

    /// The steps that a person could be asked about.
    pub fn steps(&self) -> Vec<&Step> {
        match &self.0 {
            Need::Nothing => Vec::new(),
            Need::Approval(step) | Need::Threshold(step, _) => vec![step],
            Need::Bounds(bounded) => bounded.step.iter().chain(&bounded.beyond).collect(),
        }
    }
}

/// A request that is judged against a work.
#[derive(Clone)]
pub struct Bounded {
    /// Each with the name of its profile. There is at least one.
    pub(crate) acts: Vec<(String, Behaviour)>,
    pub(crate) step: Option<Step>,
    pub(crate) beyond: Option<Step>,
    pub(crate) is_held: bool,
    pub(crate) is_paid: bool,
}

impl Bounded {
    /// `profile` names one given to [`GuardBuilder::profile`](crate::GuardBuilder::profile).
    pub fn new(profile: impl Into<String>, behaviour: Behaviour) -> Self {
        Self::of(vec![(profile.into(), behaviour)])
    }

    fn of(acts: Vec<(String, Behaviour)>) -> Self {
        Self { acts, step: None, beyond: None, is_held: false, is_paid: false }
    }

    /// A person must approve it as well, once the bounds and the balance allow it. The approval is
    /// for this one request, even with [`Step::allow_reuse`].
    pub fn and_ask(self, mut step: Step) -> Self {
        step.is_reusable = false;
        Self { step: Some(step), ..self }
    }

    /// For a held call that the agent's work does not cover, asks for that one call.
    pub fn or_ask(self, mut step: Step) -> Self {
        step.is_reusable = false;
        Self { beyond: Some(step), ..self }
    }
}

pub fn purchase_of(rule: &mut Rule) -> &mut Purchase {
    &mut rule.1
}
