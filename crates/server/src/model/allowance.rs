//! A cap on all that is spent in a person's name, or by an agent, in a day, week or month.

use sayso_bounds::Money;
use sayso_protocol::allowance::Cover;
use sayso_protocol::calendar::Period;
use sayso_protocol::text;

use crate::model::party::Party;

const MAX_CATEGORIES: usize = 50;
const MAX_CATEGORY_CHARS: usize = 100;

#[derive(Clone)]
pub struct StoredAllowance {
    pub id: String,
    /// A person, each member of a group, or a client.
    pub holder: Party,
    /// Its person set it, and can change it.
    pub is_own: bool,
    pub limit: Money,
    pub period: Period,
    pub ledger: String,
    pub cover: Cover,
}

impl StoredAllowance {
    /// Whether one takes the place of the other.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.holder, self.is_own, self.limit.currency(), self.period, &self.ledger, &self.cover)
            == (
                &other.holder,
                other.is_own,
                other.limit.currency(),
                other.period,
                &other.ledger,
                &other.cover,
            )
    }

    pub fn agent(&self) -> Option<&String> {
        if let Party::Client(id) = &self.holder { Some(id) } else { None }
    }

    /// Like `200.00 USD a month on “books”`.
    pub fn words(&self) -> String {
        let categories = Vec::from_iter(
            self.cover.categories.iter().map(|it| text::quoted(it, MAX_CATEGORY_CHARS)),
        );
        let on = if categories.is_empty() {
            String::new()
        } else {
            format!(" on {}", categories.join(", "))
        };
        format!("{} a {}{on}", self.limit, self.period)
    }
}

/// Each of `categories` may list several, with commas or line breaks between them.
pub fn cover(mut apis: Vec<String>, categories: &[String]) -> Result<Cover, String> {
    let names = categories
        .iter()
        .flat_map(|it| it.split([',', '，', '\n']))
        .map(|it| text::plain(it, usize::MAX).to_lowercase());
    let mut categories = Vec::from_iter(names.filter(|it| !it.is_empty()));
    if categories.len() > MAX_CATEGORIES
        || categories.iter().any(|it| it.chars().count() > MAX_CATEGORY_CHARS)
    {
        return Err(format!(
            "Give at most {MAX_CATEGORIES} categories, of {MAX_CATEGORY_CHARS} characters each."
        ));
    }
    for list in [&mut apis, &mut categories] {
        list.sort();
        list.dedup();
    }
    Ok(Cover { apis, categories })
}
