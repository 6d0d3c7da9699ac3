//! Proving possession of the key that the agent's tokens are bound to (RFC 9449).

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Request, Response};
use sayso_protocol::dpop::{DPOP, Use};
use sayso_protocol::jose::SigningKey;
use url::Origin;

use crate::Error;

pub(crate) struct Prover {
    key: SigningKey,
    /// The latest from each server that asks for one.
    nonces: Mutex<HashMap<Origin, String>>,
}

impl Prover {
    pub(crate) fn new(key: SigningKey) -> Self {
        Self { key, nonces: Mutex::default() }
    }

    /// Adds a proof for this very request, and for the bound token that it presents, if any.
    pub(crate) fn sign(&self, request: &mut Request) -> Result<(), Error> {
        let (url, nonces) = (request.url(), self.nonces.lock());
        let nonce = nonces.unwrap_or_else(PoisonError::into_inner).get(&url.origin()).cloned();
        let this = Use { method: request.method().as_str(), url, token: bound_token(request) };
        #[expect(clippy::disallowed_methods, reason = "the server checks real time")]
        let proof = this.prove(&self.key, nonce, Timestamp::now()).ok();
        let proof = proof.and_then(|it| HeaderValue::try_from(it).ok());
        let unsigned = || Error::InvalidInput("the DPoP proof cannot be signed".into());
        request.headers_mut().insert(DPOP, proof.ok_or_else(unsigned)?);
        Ok(())
    }

    /// Keeps the nonce in a response, and says whether it is new.
    pub(crate) fn learn(&self, response: &Response) -> bool {
        let nonce = response.headers().get("dpop-nonce").and_then(|it| it.to_str().ok());
        nonce.is_some_and(|nonce| {
            let mut nonces = self.nonces.lock().unwrap_or_else(PoisonError::into_inner);
            nonces.insert(response.url().origin(), nonce.to_owned()).as_deref() != Some(nonce)
        })
    }
}

pub(crate) fn bound_token(request: &Request) -> Option<&str> {
    request.headers().get(AUTHORIZATION)?.to_str().ok()?.strip_prefix(DPOP)?.strip_prefix(' ')
}
