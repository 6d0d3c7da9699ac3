//! Review policy, approvers other than the person, and the record of what was decided.

mod allow;
mod approvers;
mod audit;
mod connections;
mod files;
mod outcomes;
mod quotas;

use sayso_server::admin::{self, Profile};
use serde_json::Value;

use crate::works::shop::Shop;
use crate::works::upstream::setup;
use crate::world::{Person, World, claims};

pub const EXAMPLE: &str = include_str!("../../../../../examples/policy.cedar");

pub async fn shop_under(rules: &str) -> Shop {
    Shop::on(setup("").policy(rules)).await
}

impl World {
    pub async fn join(&self, person: &Person, group: &str) {
        let profile = Profile { groups: Some(vec![group.to_owned()]), ..Profile::default() };
        admin::set_profile(self.db(), &admin::Party::Operator, &person.username, &profile)
            .await
            .unwrap();
    }

    pub async fn member(&self, username: &str, group: &str) -> Person {
        let person = self.person(username).await;
        self.join(&person, group).await;
        person
    }

    /// What `sayso audit export` prints with these options.
    pub async fn audit(&self, options: &[&str]) -> Vec<Value> {
        let exported = self.sayso(&[&["audit", "export"], options].concat()).await;
        assert_eq!(exported.code, Some(0), "{exported:?}");
        exported.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The claims of the one signed record of this event.
    pub async fn evidence(&self, event: &str) -> Value {
        let entries = self.audit(&["--event", event]).await;
        assert_eq!(entries.len(), 1, "{entries:?}");
        claims(entries[0]["evidence"].as_str().unwrap())
    }
}
