//! A resource's `allow` setting.

use sayso_db::Sql;
use serde::Deserialize;

use super::Candidate;
use crate::error::Result;
use crate::people;

#[derive(Clone)]
pub enum Allow {
    Everyone,
    Listed(AllowList),
    /// Not set, where every agent acts as one account.
    FirstOnly,
    /// Not set, for a resource that runs elsewhere. Its metadata says which of the two applies.
    FirstOnlyIfShared,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AllowList {
    users: Vec<String>,
    groups: Vec<String>,
    /// The ids of clients with no owner, for when they act as themselves.
    clients: Vec<String>,
}

impl AllowList {
    pub fn is_empty(&self) -> bool {
        self.users.is_empty() && self.groups.is_empty() && self.clients.is_empty()
    }

    pub(super) async fn has(&self, sql: &mut Sql, candidate: Candidate<'_>) -> Result<bool> {
        let Some(sub) = candidate.person else {
            return Ok(self.clients.iter().any(|id| id == candidate.client_id));
        };
        let username = people::get(sql, sub).await?.username;
        Ok(self.users.iter().any(|name| people::normalized(name) == username)
            || people::groups(sql, sub).await?.iter().any(|group| self.groups.contains(group)))
    }
}
