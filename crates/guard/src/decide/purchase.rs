//! What an operation buys, as allowances count it and as the person reads it afterwards.

use sayso_bounds::{Behaviour, Fact, Money};
use serde_json::Value;

const CATEGORY: &str = "category";

#[derive(Clone, Default)]
pub struct Purchase {
    pub amount: Option<Money>,
    pub description: Option<String>,
    pub categories: Vec<String>,
    /// It has a category that could not be read, and so could be any.
    pub lacks_category: bool,
    /// Its parts cannot be added up.
    pub is_mixed: bool,
    /// The API may bill more, also if nothing is reserved.
    pub is_estimate: bool,
    /// How to ask the API what came of it.
    pub check: Option<Value>,
}

impl Purchase {
    pub fn of(behaviour: &Behaviour) -> Self {
        let categories = match behaviour.get(CATEGORY) {
            Some(Fact::Text(all)) => all.clone(),
            _ => Vec::new(),
        };
        let (amount, lacks_category) = (behaviour.money().cloned(), behaviour.lacks_text(CATEGORY));
        Self { amount, categories, lacks_category, ..Self::default() }
    }

    pub fn is_free(&self) -> bool {
        self.amount.as_ref().is_none_or(|it| it.millionths() == 0 && !self.is_estimate)
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.amount = match (self.amount.take(), other.amount) {
            (Some(own), Some(more)) => own.checked_add(&more).or_else(|| {
                self.is_mixed = true;
                Some(own)
            }),
            (own, more) => own.or(more),
        };
        let words = Vec::from_iter(self.description.take().into_iter().chain(other.description));
        self.description = (!words.is_empty()).then(|| words.join("; "));
        self.categories.extend(other.categories);
        self.lacks_category |= other.lacks_category;
    }

    /// As [`Tags`](sayso_protocol::allowance::Tags) has them.
    pub(crate) fn tagged_categories(&self) -> Option<Vec<String>> {
        let all = std::collections::BTreeSet::from_iter(
            self.categories.iter().map(|it| it.trim().to_lowercase()),
        );
        let is_small = all.iter().map(String::len).sum::<usize>() <= 4096;
        (!self.lacks_category && !all.is_empty() && is_small).then(|| all.into_iter().collect())
    }
}
