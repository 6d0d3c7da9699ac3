//! The JWT with which a client or resource proves who it is (RFC 7523).

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Audience, numeric_date};
use crate::{Identifier, secret};

/// The `client_assertion_type` of `private_key_jwt`.
pub const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Assertion {
    pub iss: String,
    pub sub: String,
    pub aud: Audience,
    pub jti: String,
    #[serde(with = "numeric_date")]
    pub exp: Timestamp,
    #[serde(default, deserialize_with = "numeric_date::optional", skip_serializing)]
    pub nbf: Option<Timestamp>,
}

impl Assertion {
    /// An assertion by `client_id` about itself, good for a minute.
    pub fn new(client_id: &str, issuer: &Identifier, now: Timestamp) -> Self {
        Self {
            iss: client_id.to_owned(),
            sub: client_id.to_owned(),
            aud: issuer.into(),
            jti: secret::id(),
            exp: now + Duration::from_secs(60),
            nbf: None,
        }
    }
}
