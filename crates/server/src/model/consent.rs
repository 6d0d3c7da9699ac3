//! A request to connect an agent, and the way back to its client.

use sayso_protocol::Identifier;
use sayso_protocol::descriptions::ScopeDescription;
use serde::{Deserialize, Serialize};
use url::Url;

use super::client::{self, Client};
use super::error::{Error, Result, invalid_request};
use super::params::Params;

const MAX_STATE_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct Consent {
    pub callback: Callback,
    pub code_challenge: String,
    /// The thumbprint of the only key with which the code can be redeemed.
    pub key: Option<String>,
    /// Things that the agent will have to ask for one at a time.
    pub examples: Vec<ScopeDescription>,
}

/// One of the client's registered redirect URIs, and the `state` to return there.
#[derive(Clone, Serialize, Deserialize)]
pub struct Callback {
    uri: Url,
    state: Option<String>,
}

impl Callback {
    pub fn read(client: &Client, params: &Params) -> Result<Self> {
        let uri = client.callback(params.get("redirect_uri")).ok_or_else(|| {
            invalid_request("`redirect_uri` must be one that is registered for this client")
        })?;
        let state = params.get("state").map(str::to_owned);
        if state.as_ref().is_some_and(|state| state.len() > MAX_STATE_BYTES) {
            return Err(invalid_request(format!("`state` is longer than {MAX_STATE_BYTES} bytes")));
        }
        Ok(Self { uri, state })
    }

    pub fn is(&self, uri: &str) -> bool {
        uri.parse().is_ok_and(|uri: Url| uri == self.uri)
    }

    pub fn destination(&self) -> String {
        client::destination(&self.uri)
    }

    pub fn is_loopback(&self) -> bool {
        matches!(self.uri.scheme(), "http" | "https") && sayso_protocol::is_loopback(&self.uri)
    }

    /// Every response names the issuer (RFC 9207).
    pub fn with(&self, issuer: &Identifier, params: &[(&str, &str)]) -> String {
        let mut uri = self.uri.clone();
        uri.query_pairs_mut()
            .extend_pairs(params)
            .extend_pairs(self.state.iter().map(|state| ("state", state)))
            .append_pair("iss", issuer.as_str());
        uri.into()
    }

    pub fn with_error(&self, issuer: &Identifier, error: &Error) -> String {
        let (_, body) = error.to_wire();
        let code = body.error.to_string();
        self.with(issuer, &[("error", &code), ("error_description", &body.error_description)])
    }
}
