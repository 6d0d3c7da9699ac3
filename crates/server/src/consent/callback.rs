//! Sending the browser back to the client.

use axum::response::{IntoResponse, Redirect};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::Server;
use crate::clients::{self, Client};
use crate::error::{Error, Result, invalid_request};
use crate::pages::Page;
use crate::params::Params;

const MAX_STATE_BYTES: usize = 4096;

/// One of the client's registered redirect URIs, and the `state` to return there.
#[derive(Clone, Serialize, Deserialize)]
pub struct Callback {
    uri: Url,
    state: Option<String>,
}

impl Callback {
    pub(super) fn read(client: &Client, params: &Params) -> Result<Self> {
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
        clients::destination(&self.uri)
    }

    pub fn is_loopback(&self) -> bool {
        matches!(self.uri.scheme(), "http" | "https") && sayso_protocol::is_loopback(&self.uri)
    }

    /// Answers a request that no person has seen. Anyone can register any site, so sending the
    /// browser there would make this an open redirector (RFC 9700, section 4.11.2).
    pub(super) fn refuse(&self, server: &Server, client: &Client, error: Error) -> Page {
        if client.registration.self_registered && !self.is_loopback() {
            return Err(error.into());
        }
        Ok(Redirect::to(&self.with_error(server, &error)).into_response())
    }

    /// Every response names the issuer (RFC 9207).
    pub(super) fn with(&self, server: &Server, params: &[(&str, &str)]) -> String {
        let mut uri = self.uri.clone();
        uri.query_pairs_mut()
            .extend_pairs(params)
            .extend_pairs(self.state.iter().map(|state| ("state", state)))
            .append_pair("iss", server.issuer.as_str());
        uri.into()
    }

    pub(super) fn with_error(&self, server: &Server, error: &Error) -> String {
        let (_, body) = error.to_wire();
        let code = body.error.to_string();
        self.with(server, &[("error", &code), ("error_description", &body.error_description)])
    }
}
