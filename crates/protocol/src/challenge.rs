//! The Scope Challenge: a resource's signed account of the step that needs approval.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::detail::Field;
use crate::jose::{Audience, numeric_date};
use crate::plan::Placing;
use crate::{Identifier, Scope, secret};

/// The `typ` of a challenge.
pub const CHALLENGE_TYPE: &str = "scope-challenge+jwt";

const LIFETIME: Duration = Duration::from_secs(300);

/// The claims of a challenge.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Challenge {
    /// The resource that asks.
    pub iss: String,
    /// The authorization server that is asked.
    pub aud: Audience,
    /// When it was made.
    #[serde(with = "numeric_date")]
    pub iat: Timestamp,
    /// When it stops being accepted.
    #[serde(with = "numeric_date")]
    pub exp: Timestamp,
    /// Its unique id, by which the server accepts it only once.
    pub jti: String,
    /// The agent that may submit it.
    pub client_id: String,
    /// The person that the agent acts for, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sub: Option<String>,
    /// What the step needs.
    pub scope: Scope,
    /// The step, in words for the person.
    pub reason: String,
    /// Binds the approved token to one request. Only the resource knows how it is computed.
    #[serde(rename = "sayso_digest", default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The hash of the detail, which the resource has given the server.
    #[serde(rename = "sayso_detail", default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The request has a field that its amount leaves out, so only a person can approve it.
    #[serde(rename = "sayso_uncounted", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_uncounted: bool,
    /// In place of a detail, for a resource whose fields are few and short.
    #[serde(rename = "sayso_fields", default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
    /// The instance that this step is inside. It bounds the approved token too.
    #[serde(rename = "sayso_instance", default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    /// What the step costs, like `19.99 USD`.
    #[serde(rename = "sayso_amount", default, skip_serializing_if = "Option::is_none")]
    pub amount: Option<String>,
    /// The agents that delegated to this one, whose allowances count the step too.
    #[serde(rename = "sayso_delegators", default, skip_serializing_if = "Vec::is_empty")]
    pub delegators: Vec<String>,
    /// For a held call beyond the agent's work: an instance that covers this call alone.
    #[serde(rename = "sayso_one_use", default, skip_serializing_if = "Option::is_none")]
    pub one_use: Option<serde_json::Value>,
    /// How it stands to the agent's plans.
    #[serde(rename = "sayso_plan", default, skip_serializing_if = "Placing::is_empty")]
    pub placing: Placing,
    /// The hash of a second detail, which has its calls as policy reads them.
    #[serde(rename = "sayso_calls", default, skip_serializing_if = "Option::is_none")]
    pub calls: Option<String>,
    /// Although it has a digest, its approval also lets like steps pass for a while.
    #[serde(rename = "sayso_reusable", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_reusable: bool,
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
            detail: None,
            is_uncounted: false,
            fields: Vec::new(),
            instance: None,
            one_use: None,
            placing: Placing::default(),
            calls: None,
            is_reusable: false,
            amount: None,
            delegators: Vec::new(),
        }
    }
}
