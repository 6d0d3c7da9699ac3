//! The key that a client's tokens are bound to (DPoP, RFC 9449).

use http::{HeaderMap, HeaderValue};
use sayso_protocol::ErrorCode;
use sayso_protocol::dpop::{DPOP, Use};

use super::AuthenticatedClient;
use crate::Server;
use crate::error::{Error, Result};

impl AuthenticatedClient {
    /// Takes the proof in a `POST` to `endpoint`, if it has one, and uses it up.
    pub async fn with_proof(
        mut self,
        server: &Server,
        headers: &HeaderMap,
        endpoint: &str,
    ) -> Result<Self> {
        if !headers.contains_key(DPOP) {
            return Ok(self);
        }
        let url = &server.issuer.join(endpoint).parse().map_err(Error::internal)?;
        let values = headers.get_all(DPOP).into_iter().map(HeaderValue::as_bytes);
        let proof = Use { method: "POST", url, token: None }.check(values, server.now());
        if let Some(proof) = proof.map_err(bad_proof)? {
            let mut tx = server.db.write().await?;
            if !tx.use_once(&proof.name(), proof.expires_at).await? {
                return Err(bad_proof("has been used before; sign a new one for each request"));
            }
            tx.commit().await?;
            self.key = Some(proof.key);
        }
        Ok(self)
    }

    /// For a request that leads to a token, before anybody is asked about it.
    pub fn require_proof_if_registered(&self) -> Result<()> {
        if self.registration.requires_dpop && self.key.is_none() {
            return Err(bad_proof("is missing, and this client is registered to send one"));
        }
        Ok(())
    }

    /// Refuses `what`, if it is bound to a key that this request has not proved.
    pub fn require_key(&self, bound_to: Option<&str>, what: &str) -> Result<()> {
        if bound_to.is_some() && bound_to != self.key.as_deref() {
            return Err(bad_proof(format!("must be sent, and by the key that {what} is bound to")));
        }
        Ok(())
    }
}

fn bad_proof(problem: impl std::fmt::Display) -> Error {
    Error::Refused(ErrorCode::InvalidDpopProof, format!("the DPoP proof {problem}"))
}
