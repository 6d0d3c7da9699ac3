//! What an operator decides about the server.

use std::collections::BTreeMap;
use std::time::Duration;

use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::token::MAX_ACCESS_LIFETIME;
use sayso_protocol::{Identifier, MINIMAL_SCOPE, Scope, secret};
use serde::Deserialize;

use super::service::AccountSettings;
use crate::model::error::Result;

const DAY: u64 = 24 * 3600;

/// An API that the server issues tokens for.
#[derive(Clone)]
pub struct ResourceSettings {
    pub id: Identifier,
    /// Shown in place of the name in its metadata.
    pub name: Option<String>,
    pub scopes: Scope,
    /// Used in place of the descriptions that it publishes.
    pub descriptions: BTreeMap<String, ScopeDescription>,
    pub introspection_secret: Option<String>,
    /// Equal for resources that count totals in one database.
    pub ledger: String,
    pub allow: Allow,
    /// Set if each person has an account of their own there.
    pub account: Option<AccountSettings>,
    /// The servers of a group at which people have accounts. No token is for one of them.
    pub members: Vec<ResourceSettings>,
}

impl ResourceSettings {
    pub fn id(&self) -> &Identifier {
        &self.id
    }

    pub fn scopes(&self) -> &Scope {
        &self.scopes
    }

    pub fn ledger(&self) -> &str {
        &self.ledger
    }

    pub fn allow(&self) -> &Allow {
        &self.allow
    }

    pub fn offers(&self, scope: &str) -> bool {
        scope == MINIMAL_SCOPE || self.scopes().contains(scope)
    }

    pub fn has_secret(&self, presented: &str) -> bool {
        let own = self.introspection_secret.as_ref();
        own.is_some_and(|own| secret::equal(&secret::hash(own), &secret::hash(presented)))
    }
}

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
    pub users: Vec<String>,
    pub groups: Vec<String>,
    /// The ids of clients with no owner, for when they act as themselves.
    pub clients: Vec<String>,
}

impl AllowList {
    pub fn is_empty(&self) -> bool {
        self.users.is_empty() && self.groups.is_empty() && self.clients.is_empty()
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GuardrailSettings {
    /// Whether a new guardrail also ends the active instances that it would not have approved.
    pub end_exceeding_works: bool,
    pub self_limits: SelfLimits,
}

impl Default for GuardrailSettings {
    fn default() -> Self {
        Self { end_exceeding_works: true, self_limits: SelfLimits::Accept }
    }
}

/// What happens when a client proposes a guardrail on itself.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SelfLimits {
    Accept,
    /// Its owner decides.
    Ask,
    Refuse,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lifetimes {
    pub access_token: Seconds<10, { MAX_ACCESS_LIFETIME.as_secs() }>,
    pub approved_token: Seconds<10, 60>,
    pub refresh_token: Seconds<60, { 366 * DAY }>,
    /// For a work that sets no end of its own.
    pub work: Seconds<60, { 366 * DAY }>,
    pub approval: Seconds<5, DAY>,
    /// For a request that another person than its principal decides.
    pub manager_approval: Seconds<5, { 7 * DAY }>,
    pub denial: Seconds<0, DAY>,
    pub session: Seconds<60, { 90 * DAY }>,
    pub invitation: Seconds<60, { 30 * DAY }>,
    pub unused_registration: Seconds<600, { 90 * DAY }>,
    pub poll_interval: Seconds<1, 60>,
}

impl Default for Lifetimes {
    fn default() -> Self {
        Self {
            access_token: Seconds(900),
            approved_token: Seconds(60),
            refresh_token: Seconds(30 * DAY),
            work: Seconds(30 * DAY),
            approval: Seconds(300),
            manager_approval: Seconds(DAY),
            denial: Seconds(300),
            session: Seconds(DAY / 2),
            invitation: Seconds(3 * DAY),
            unused_registration: Seconds(DAY),
            poll_interval: Seconds(2),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub prompts_per_client: u32,
    pub prompts_per_person: u32,
    pub ignored_per_client: u32,
    /// By policy, in an hour, for one person.
    pub refusals_per_client: u32,
    /// That policy alone approves, in a trailing day. Then the person is asked.
    pub policy_works_per_person: u32,
    /// The same for steps, in a day.
    pub policy_steps_per_person: u32,
    /// Of access tokens, in an hour, for one person.
    pub revocations_per_client: u32,
    pub streams_per_request: u32,
    pub streams_per_client: u32,
    pub failed_logins_per_person: u32,
    pub failed_logins_per_address: u32,
    pub logins_begun_per_address: u32,
    pub instances_per_work: u32,
    /// In an hour.
    pub guardrail_proposals_per_client: u32,
    /// In an hour. Fetching a metadata document counts as one.
    pub registrations_per_address: u32,
    /// In an hour, from all addresses.
    pub registrations: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            prompts_per_client: 10,
            prompts_per_person: 50,
            ignored_per_client: 30,
            refusals_per_client: 100,
            policy_works_per_person: 10,
            policy_steps_per_person: 1000,
            revocations_per_client: 100,
            streams_per_request: 8,
            streams_per_client: 256,
            failed_logins_per_person: 10,
            failed_logins_per_address: 100,
            logins_begun_per_address: 2000,
            instances_per_work: 10_000,
            guardrail_proposals_per_client: 20,
            registrations_per_address: 100,
            registrations: 2000,
        }
    }
}

/// A number of seconds from `MIN` to `MAX`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u64")]
pub struct Seconds<const MIN: u64, const MAX: u64>(u64);

impl<const MIN: u64, const MAX: u64> Seconds<MIN, MAX> {
    pub fn get(self) -> Duration {
        Duration::from_secs(self.0)
    }
}

impl<const MIN: u64, const MAX: u64> TryFrom<u64> for Seconds<MIN, MAX> {
    type Error = String;

    fn try_from(seconds: u64) -> Result<Self, String> {
        let fits = (MIN..=MAX).contains(&seconds);
        fits.then_some(Self(seconds)).ok_or(format!("give a number of seconds from {MIN} to {MAX}"))
    }
}

/// The ledger that every API behind the gateway shares.
pub const GATEWAY_LEDGER: &str = "gateway";
