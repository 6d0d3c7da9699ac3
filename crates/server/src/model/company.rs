//! Company login: who may come in, and what the provider says of a person.

use jiff::Timestamp;
use sayso_net::FetchError;
use sayso_protocol::{Identifier, Scope};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::person::Profile;
use super::session::Arrival;
use crate::model::error::Result;

const MAX_GROUPS: usize = 1000;
const MAX_SUBJECT_BYTES: usize = 255;

#[derive(Clone)]
pub struct CompanySettings {
    /// What people know the provider as.
    pub name: String,
    pub issuer: Identifier,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub scopes: Scope,
    pub name_claim: String,
    pub groups_claim: String,
    pub allow: CompanyAllow,
}

#[derive(Serialize, Deserialize)]
pub struct Trip {
    pub arrival: Arrival,
    pub nonce: String,
    pub verifier: String,
    pub began_at: Timestamp,
    /// The person who must log in again, for fresh authentication.
    pub confirming: Option<String>,
}

#[derive(Clone)]
pub enum CompanyAllow {
    Everyone,
    Listed(CompanyAllowList),
}

impl CompanyAllow {
    pub fn admits(&self, verified_email: Option<&str>, groups: &[String]) -> bool {
        let Self::Listed(list) = self else { return true };
        let domain = verified_email.and_then(|email| email.rsplit_once('@')).map(|(_, it)| it);
        domain.is_some_and(|domain| list.domains.iter().any(|it| it.eq_ignore_ascii_case(domain)))
            || groups.iter().any(|group| list.groups.contains(group))
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CompanyAllowList {
    pub domains: Vec<String>,
    pub groups: Vec<String>,
}

pub struct Claims {
    pub subject: String,
    pub auth_time: Option<Timestamp>,
    /// The ID token, and then UserInfo.
    pub sources: Vec<Value>,
}

impl Claims {
    /// A name that starts with a slash is a JSON Pointer.
    fn get(&self, name: &str) -> Option<&Value> {
        let found = self.sources.iter().filter_map(|source| match name.starts_with('/') {
            true => source.pointer(name),
            false => source.get(name),
        });
        found.into_iter().find(|value| !value.is_null())
    }

    pub fn are_complete(&self, settings: &CompanySettings) -> bool {
        let wanted = [&*settings.name_claim, &*settings.groups_claim];
        wanted.iter().all(|name| self.get(name).is_some()) && self.verified_email().is_some()
    }

    /// Groups that cannot be told refuse the login, because a rule may forbid by group.
    pub fn profile(&self, settings: &CompanySettings) -> Result<Profile, FetchError> {
        let claim = &settings.groups_claim;
        let refuse = |problem: &str| FetchError::Unusable(format!("its claim `{claim}` {problem}"));
        if !(1..=MAX_SUBJECT_BYTES).contains(&self.subject.len()) || self.subject.contains('\0') {
            return Err(FetchError::Unusable("its `sub` is malformed".to_owned()));
        }
        let mut groups: Vec<String> = match self.get(claim) {
            Some(Value::String(only)) => vec![only.clone()],
            Some(list) => serde_json::from_value(list.clone())
                .map_err(|_| refuse("is not a list of strings"))?,
            None if self.is_elsewhere(claim) => {
                return Err(refuse("is only referred to; have the provider send fewer groups"));
            }
            None => Vec::new(),
        };
        if groups.len() > MAX_GROUPS {
            return Err(refuse(&format!("has more than {MAX_GROUPS} groups")));
        }
        groups.sort();
        groups.dedup();
        let email = self.verified_email().filter(|it| it.parse::<lettre::Address>().is_ok());
        let profile =
            Profile { email: email.map(str::to_owned), phone: None, groups: Some(groups) };
        profile.check().map_err(|rule| refuse(&format!("is refused: {rule}")))?;
        Ok(profile)
    }

    /// Not every provider has user names; Google has none. The name proves nothing, so an address
    /// need not be verified to serve as one.
    pub fn name(&self, settings: &CompanySettings) -> &str {
        let claims = [&settings.name_claim, "preferred_username", "email", "name", "nickname"];
        let mut names = claims.into_iter().filter_map(|claim| self.get(claim)?.as_str());
        names.find(|name| !name.trim().is_empty()).unwrap_or_default()
    }

    /// Entra has no `email_verified`, but can say that the tenant owns the address's domain.
    /// Cognito's UserInfo has a string for a boolean.
    fn verified_email(&self) -> Option<&str> {
        let is_verified = |source: &&Value| {
            let said = source.get("email_verified").or_else(|| source.get("xms_edov"));
            said.is_some_and(|it| *it == true || *it == "true")
        };
        self.sources.iter().filter(is_verified).find_map(|it| it.get("email")?.as_str())
    }

    /// Whether the provider only says where the claim could be fetched (Core, section 5.6.2).
    fn is_elsewhere(&self, name: &str) -> bool {
        let top = name.strip_prefix('/').and_then(|it| it.split('/').next()).unwrap_or(name);
        self.get("_claim_names").is_some_and(|names| names.get(top).is_some())
    }
}
