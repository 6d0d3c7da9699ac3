//! What a request needs in order to pass.

use sayso_bounds::Behaviour;

use super::bill::Threshold;
use super::step::Step;

/// The verdict of your own code on what a request is. The guard does the rest.
pub struct Rule(pub(crate) Need);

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
        Self(Need::Nothing)
    }

    /// A person must approve this very request.
    pub fn ask(step: Step) -> Self {
        Self(Need::Approval(step))
    }

    /// It must lie within a work that the token holds, and is charged to that work.
    pub fn bounded(bounded: Bounded) -> Self {
        Self(Need::Bounds(Box::new(bounded)))
    }

    /// For an amount that is too small to ask about, until such amounts add up.
    pub fn below(threshold: Threshold, step: Step) -> Self {
        Self(Need::Threshold(step, threshold))
    }

    /// For a request that does several things. The strictest holds: every step is asked about, at
    /// once, and one work must cover all that is bounded, and pay their sum.
    pub fn all(mut rules: Vec<Self>) -> Self {
        rules.retain(|rule| !matches!(rule.0, Need::Nothing));
        if rules.len() < 2 {
            return rules.pop().unwrap_or_else(Self::safe);
        }
        let (mut steps, mut acts) = (Vec::new(), Vec::new());
        for Self(need) in rules {
            match need {
                Need::Nothing => {}
                Need::Approval(step) | Need::Threshold(step, _) => steps.push(step),
                Need::Bounds(bounded) => {
                    steps.extend(bounded.step);
                    acts.extend(bounded.acts);
                }
            }
        }
        match Step::all(steps) {
            Some(step) if acts.is_empty() => Self::ask(step),
            step => Self::bounded(Bounded { step, ..Bounded::of(acts) }),
        }
    }

    /// For the rest of a call that was charged when it began.
    pub fn already_paid(mut self) -> Self {
        if let Need::Bounds(bounded) = &mut self.0 {
            bounded.is_paid = true;
        }
        self
    }

    /// What a bounded request does.
    pub fn behaviours(&self) -> Vec<&Behaviour> {
        match &self.0 {
            Need::Bounds(bounded) => bounded.acts.iter().map(|(_, it)| it).collect(),
            Need::Nothing | Need::Approval(_) | Need::Threshold(..) => Vec::new(),
        }
    }

    /// A held call is approved by itself, since the agent never gets a token to reuse.
    pub fn held(mut self) -> Self {
        match &mut self.0 {
            Need::Nothing => {}
            Need::Approval(step) | Need::Threshold(step, _) => step.is_reusable = false,
            Need::Bounds(bounded) => bounded.is_held = true,
        }
        self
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
