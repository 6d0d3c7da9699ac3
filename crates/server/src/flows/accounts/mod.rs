//! People's own accounts at the services behind resources.

pub mod discover;
pub mod lend;
pub mod link;
pub mod operator;
pub mod service;
pub mod unlink;

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::Sql;

use super::resources::Resource;
use crate::model::account::Account;
use crate::model::audit::{Entry, EntryDetail, Noun, Verb};
use crate::model::error::Result;
use crate::model::party::Party;
use crate::store::accounts;

pub const KEY_PURPOSE: &str = "accounts";
/// Longer than the service is waited for. If its holder dies, another node goes on after this.
const LEASE: Duration = Duration::from_secs(25);

/// The person's account there, unless it was linked for another service than the present one.
pub async fn usable(sql: &mut Sql, sub: &str, resource: &Resource) -> Result<Option<Account>> {
    let Some(settings) = &resource.account else { return Ok(None) };
    let account = accounts::live(sql, sub, resource.id()).await?;
    Ok(account.filter(|it| it.service == settings.fingerprint()))
}

fn entry(verb: Verb, by: &Party, account: &Account) -> Entry {
    let (resource, name) = (account.resource.clone(), account.name.clone());
    let entry = Entry::new(Noun::Account, verb, by, &account.id).about(Some(&account.sub), None);
    entry.with(EntryDetail::Account { resource, name })
}

/// When to try again after one more failure.
fn backed_off(account: &Account, now: Timestamp, longest: Duration) -> Timestamp {
    now + Duration::from_secs(1 << account.failures.min(16)).min(longest)
}
