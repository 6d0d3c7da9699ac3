//! The Scope Challenge: a resource's signed account of the step that needs approval.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::jose::{Audience, numeric_date};
use crate::{Identifier, Scope, secret};

/// The `typ` of a challenge.
pub const CHALLENGE_TYPE: &str = "scope-challenge+jwt";

const LIFETIME: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Challenge {
    pub iss: String,
    pub aud: Audience,
    #[serde(with = "numeric_date")]
    pub iat: Timestamp,
    #[serde(with = "numeric_date")]
    pub exp: Timestamp,
    pub jti: String,
    pub client_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sub: Option<String>,
    pub scope: Scope,
    pub reason: String,
    /// Binds the approved token to one request. Only the resource knows how it is computed.
    #[serde(rename = "sayso_digest", default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// What the request holds beyond what the reason says.
    #[serde(rename = "sayso_fields", default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
    /// The instance that this step is inside. It bounds the approved token too.
    #[serde(rename = "sayso_instance", default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    /// For a held call beyond the agent's work: an instance that covers this call alone.
    #[serde(rename = "sayso_one_use", default, skip_serializing_if = "Option::is_none")]
    pub one_use: Option<serde_json::Value>,
}

/// One named value of a request, as a person will see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    pub name: String,
    pub value: String,
}

impl Field {
    pub fn new(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.into() }
    }
}

impl Challenge {
    /// A fresh challenge, good for five minutes.
    pub fn new(
        resource: &Identifier,
        issuer: &Identifier,
        client_id: &str,
        scope: Scope,
        reason: String,
        now: Timestamp,
    ) -> Self {
        Self {
            iss: resource.to_string(),
            aud: issuer.into(),
            iat: now,
            exp: now + LIFETIME,
            jti: secret::id(),
            client_id: client_id.to_owned(),
            sub: None,
            scope,
            reason,
            digest: None,
            fields: Vec::new(),
            instance: None,
            one_use: None,
        }
    }
}
