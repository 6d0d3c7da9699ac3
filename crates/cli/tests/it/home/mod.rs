//! The person's own pages: home, limits and history.

mod agents;
mod budgets;
mod history;
mod limits;
mod live;
mod races;

use crate::works::shop::Shop;
use crate::world::{Form, Page, Person};

impl Shop {
    pub async fn home(&self) -> Page {
        self.person.open(&self.world.url("/")).await
    }

    pub async fn limit_works_of(&self, person: &Person, dollars: &str) -> Page {
        let page = person.open(&self.world.url("/limits?type=transaction_authority")).await;
        let limit = [
            ("boundary.total_amount_limit.value", dollars),
            ("boundary.total_amount_limit.currency", "USD"),
        ];
        person.submit(page.form_with("type").unwrap(), &limit).await
    }

    pub async fn stop_all(&self) -> Page {
        self.person.submit(self.home().await.form_with("stop").unwrap(), &[]).await
    }
}

/// The form that is sent to a path which ends so.
pub fn form_to<'a>(page: &'a Page, end: &str) -> &'a Form {
    page.forms.iter().find(|form| form.action.path().ends_with(end)).unwrap()
}

pub fn csrf(page: &Page) -> (&'static str, &str) {
    let values = &form_to(page, "/logout").values;
    ("csrf", &values.iter().find(|(name, _)| name == "csrf").unwrap().1)
}
