//! What an API's owner decides, and the limits that follow from that alone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use sayso_bounds::{Behaviour, Charge, Guardrail, Profile, Types};
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::metadata::ResourceMetadata;
use sayso_protocol::plan::Listing;
use sayso_protocol::{Identifier, Scope, is_loopback};
use serde_json::Value;

use super::refusal::Refusal;

/// How long the instance that a denial suggests would last.
const SUGGESTION_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

pub type Catalogue = dyn Fn(&str) -> Listing + Send + Sync;

pub struct Settings {
    pub resource: Identifier,
    pub issuer: Identifier,
    pub name: Option<String>,
    pub scopes: BTreeMap<String, ScopeDescription>,
    pub types: Types,
    pub profiles: BTreeMap<String, Profile>,
    pub guardrails: Vec<Guardrail>,
    pub denied_actions: Vec<String>,
    /// The work that a person is offered when they connect an agent that asks for none.
    pub default_work: Option<Value>,
    pub requires_dpop: bool,
    /// Every agent acts here as one account, so the server must not let everyone connect.
    pub has_shared_account: bool,
    pub answer_timeout: Duration,
    /// What a plan can name. `None` at an API that has no plans.
    pub calls: Option<Arc<Catalogue>>,
}

impl Settings {
    pub fn new(resource: Identifier, issuer: Identifier) -> Self {
        Self {
            resource,
            issuer,
            name: None,
            scopes: [].into(),
            types: Types::builtin(),
            profiles: [].into(),
            guardrails: Vec::new(),
            denied_actions: Vec::new(),
            default_work: None,
            requires_dpop: false,
            has_shared_account: false,
            answer_timeout: Duration::from_secs(30),
            calls: None,
        }
    }

    pub(crate) fn guided(&self, denial: Refusal, profile: &str) -> Refusal {
        denial.param("schema_profile_uri", self.profile_url(profile))
    }

    pub fn check(&self) -> Result<(), String> {
        for id in [&self.issuer, &self.resource] {
            let is_local = is_loopback(id.url()) && is_loopback(self.issuer.url());
            if !(id.is_https() || is_local) {
                return Err(format!(
                    "{id} must be https, unless it and the issuer are on loopback"
                ));
            }
        }
        for (name, description) in &self.scopes {
            if !name.parse().is_ok_and(|scope: Scope| scope.contains(name)) {
                return Err(format!("`{name}` is not the name of one scope"));
            }
            description.check().map_err(|error| format!("in the scope `{name}`, {error}"))?;
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        match self.profiles.keys().find(|name| !name.bytes().all(is_plain)) {
            Some(name) => Err(format!("the profile name `{name}` cannot be part of a URL")),
            None => Ok(()),
        }
    }

    pub(crate) fn profile(&self, name: &str) -> Result<&Profile, Refusal> {
        let unknown = || Refusal::unavailable(format!("there is no profile `{name}`"));
        self.profiles.get(name).ok_or_else(unknown)
    }

    /// The resource's own rules. No token can lift them, so their refusal offers no guidance.
    pub(crate) fn own_limits(
        &self,
        behaviour: &Behaviour,
        now: Timestamp,
    ) -> Result<Vec<Charge>, Refusal> {
        let never = |why| Refusal::out_of_bounds(format!("this API never allows it: {why}"));
        if self.denied_actions.iter().any(|action| action == behaviour.action()) {
            return Err(never(format!("the action `{}` is denied", behaviour.action())));
        }
        let mut limits = Vec::new();
        for guardrail in &self.guardrails {
            limits
                .extend(guardrail.evaluate(behaviour, now).map_err(|why| never(why.to_string()))?);
        }
        match limits.iter().find(|charge| charge.amount > charge.limit) {
            Some(it) => {
                Err(never(format!("`boundary.{}` is at most {}", it.field, it.render(it.limit))))
            }
            None => Ok(limits),
        }
    }

    /// The narrowest instance that would clear the denial, if there is one.
    pub(crate) fn covering(
        &self,
        behaviour: &Behaviour,
        profile: &Profile,
        now: Timestamp,
    ) -> Option<Value> {
        let schema_type = self.types.get(behaviour.type_id())?;
        let instance = schema_type.covering(behaviour, now, SUGGESTION_LIFETIME)?;
        profile.check(&instance).ok().map(|()| instance.to_json())
    }

    pub fn document_url(&self, name: &str) -> String {
        let resource = &self.resource;
        format!("{}{}{name}", resource.origin(), folder(resource))
    }

    pub(crate) fn profile_url(&self, name: &str) -> String {
        self.document_url(&format!("profiles/{name}"))
    }
}

/// The other documents are kept out of the API's own paths.
pub fn folder(resource: &Identifier) -> String {
    format!("/.well-known/sayso{}/", resource.url().path().trim_end_matches('/'))
}

/// The start of every URL at which a guard for `resource` publishes something.
pub fn prefixes(resource: &Identifier) -> Vec<String> {
    vec![ResourceMetadata::url(resource), resource.origin() + &folder(resource)]
}
