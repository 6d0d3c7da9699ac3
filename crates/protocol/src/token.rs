//! Access tokens (RFC 9068) and the responses that carry them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::dpop::DPOP;
use crate::ending::EndReason;
use crate::jose::{Audience, numeric_date};
use crate::{Identifier, Scope, secret};

/// The `typ` of an access token.
pub const ACCESS_TOKEN_TYPE: &str = "at+jwt";

/// No access token lives longer, so no ending needs to be remembered for longer.
pub const MAX_ACCESS_LIFETIME: Duration = Duration::from_secs(3600);

/// The claims of an access token, and the members of an active introspection response.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AccessClaims {
    pub iss: String,
    pub aud: Audience,
    /// The person, or the client itself under client credentials.
    pub sub: String,
    pub client_id: String,
    pub scope: Scope,
    #[serde(with = "numeric_date")]
    pub iat: Timestamp,
    #[serde(with = "numeric_date")]
    pub exp: Timestamp,
    pub jti: String,
    /// The person's language, as a BCP 47 tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub locale: Option<String>,
    /// What the token descends from. It ends when any of these does.
    #[serde(rename = "sayso_from", default, skip_serializing_if = "Vec::is_empty")]
    pub descends_from: Vec<String>,
    /// Present when the token came from the approval of one step.
    #[serde(rename = "sayso_step", default, skip_serializing_if = "Option::is_none")]
    pub step: Option<ApprovedStep>,
    /// The approved instances (RFC 9396), unless `schema_ref` stands in for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub authorization_details: Vec<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_ref: Option<String>,
    /// One for each instance, in the same order.
    #[serde(rename = "sayso_chains", default, skip_serializing_if = "Vec::is_empty")]
    pub lineages: Vec<LineageClaim>,
    /// The token expires because an instance does, so a refresh will not help.
    #[serde(rename = "sayso_last", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_last: bool,
    /// The agents that the work was handed through (RFC 8693, section 4.1).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub act: Option<Value>,
    /// The key without which the token is of no use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cnf: Option<Confirmation>,
}

/// A token that is bound in any other way than by DPoP cannot be read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confirmation {
    jkt: String,
}

impl From<String> for Confirmation {
    fn from(thumbprint: String) -> Self {
        Self { jkt: thumbprint }
    }
}

/// Where an instance stands in its tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LineageClaim {
    /// The work first and the instance itself last, as this resource's ledger knows them.
    pub refs: Vec<String>,
    /// Whether a person approved the work.
    pub confirmed: bool,
    /// When the work expires, in seconds since 1970. Its totals can be forgotten after that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<i64>,
}

impl LineageClaim {
    pub fn new(refs: Vec<String>, confirmed: bool, until: Timestamp) -> Self {
        Self { refs, confirmed, until: Some(until.as_second()) }
    }
}

/// What introspection tells a resource, beside the token's own claims (RFC 7662).
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Introspection {
    pub active: bool,
    /// Why an inactive token's instance ended, if that is the cause.
    #[serde(rename = "sayso_ended")]
    pub ended: Option<EndReason>,
    /// Every instance in the token's lineages, by reference.
    #[serde(rename = "sayso_instances", default)]
    pub instances: BTreeMap<String, Value>,
    /// Only if the resource asks for it.
    #[serde(rename = "sayso_person")]
    pub person: Option<Person>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Person {
    pub username: String,
    pub email: Option<String>,
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovedStep {
    /// Copied from the challenge. With it, the token is good for that request only, once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The approval's id, by which a resource reports what came of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Copied from the challenge.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delegators: Vec<String>,
}

impl ApprovedStep {
    pub fn new(digest: Option<String>) -> Self {
        Self { digest, id: None, delegators: Vec::new() }
    }
}

impl AccessClaims {
    /// Claims for a client acting as itself.
    pub fn new(
        issuer: &Identifier,
        resource: &Identifier,
        client_id: &str,
        scope: Scope,
        now: Timestamp,
        exp: Timestamp,
    ) -> Self {
        Self {
            iss: issuer.to_string(),
            aud: resource.into(),
            sub: client_id.to_owned(),
            client_id: client_id.to_owned(),
            scope,
            iat: now,
            exp,
            jti: secret::id(),
            locale: None,
            descends_from: Vec::new(),
            step: None,
            authorization_details: Vec::new(),
            schema_ref: None,
            lineages: Vec::new(),
            is_last: false,
            act: None,
            cnf: None,
        }
    }

    /// The thumbprint of the key that the token is bound to.
    pub fn key(&self) -> Option<&str> {
        self.cnf.as_ref().map(|it| it.jkt.as_str())
    }

    pub fn token_type(&self) -> &'static str {
        if self.cnf.is_some() { DPOP } else { "Bearer" }
    }

    /// The person that the token acts for, if any. Otherwise `sub` is this client, or the one that
    /// handed it the work.
    pub fn person(&self) -> Option<&str> {
        let mut actors = std::iter::successors(self.act.as_ref(), |actor| actor.get("act"));
        let is_client = self.sub == self.client_id
            || actors.any(|actor| actor.get("sub").is_some_and(|sub| *sub == *self.sub));
        (!is_client).then_some(&self.sub)
    }

    /// Every id whose ending ends this token. Instances come first, as theirs say why.
    pub fn ended_by(&self) -> Vec<&str> {
        let instances = self.lineages.iter().flat_map(|lineage| &lineage.refs);
        let others = [&self.jti, &self.client_id].into_iter().chain(&self.descends_from);
        instances.chain(others).map(String::as_str).collect()
    }
}

/// A successful token response (RFC 6749, section 5.1).
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TokenResponse {
    pub access_token: String,
    pub token_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_in: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refresh_token: Option<String>,
    /// RFC 9396.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub authorization_details: Vec<Value>,
    /// RFC 8693.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issued_token_type: Option<String>,
}

impl TokenResponse {
    pub fn new(access_token: String, claims: AccessClaims, expires_in: u64) -> Self {
        Self {
            access_token,
            token_type: claims.token_type().to_owned(),
            expires_in: Some(expires_in),
            scope: Some(claims.scope),
            refresh_token: None,
            authorization_details: Vec::new(),
            issued_token_type: None,
        }
    }
}

impl fmt::Debug for TokenResponse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("TokenResponse")
            .field("expires_in", &self.expires_in)
            .field("scope", &self.scope)
            .finish_non_exhaustive()
    }
}
