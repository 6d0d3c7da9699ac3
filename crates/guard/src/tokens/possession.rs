//! Whether the caller holds the key that its token is bound to (DPoP, RFC 9449, section 7).

use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use sayso_protocol::dpop::{DPOP, Use};

use super::Caller;
use crate::{Core, Refusal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    Bearer,
    Dpop,
}

/// The token in `Authorization`, and how it is presented.
pub fn presented(headers: &HeaderMap) -> Result<(Scheme, &str), Refusal> {
    let mut values = headers.get_all(header::AUTHORIZATION).into_iter();
    let value = values.next().ok_or_else(Refusal::no_token)?;
    if values.next().is_some() {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "send one `Authorization` header"));
    }
    let (name, token) = value.to_str().unwrap_or_default().split_once(' ').unwrap_or_default();
    let schemes = [("Bearer", Scheme::Bearer), (DPOP, Scheme::Dpop)];
    let found = schemes.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, scheme)| (scheme, token.trim_start())).ok_or_else(Refusal::no_token)
}

impl Core {
    pub(super) async fn require_possession(
        &self,
        caller: &Caller,
        scheme: Scheme,
        head: &Parts,
    ) -> Result<(), Refusal> {
        let problem = match (caller.claims().key(), scheme) {
            (Some(key), Scheme::Dpop) => return Box::pin(self.take_proof(caller, key, head)).await,
            (None, _) if self.settings.requires_dpop => "must be bound to a key here, by DPoP",
            (None, Scheme::Bearer) => return Ok(()),
            (None, Scheme::Dpop) => "is not bound to a key, so send it as `Bearer`",
            (Some(_), Scheme::Bearer) => "is bound to a key, so send it as `DPoP`, with a proof",
        };
        Err(Refusal::invalid_token(problem))
    }

    async fn take_proof(&self, caller: &Caller, key: &str, head: &Parts) -> Result<(), Refusal> {
        // The public origin, whatever a proxy has made of `Host`.
        let mut url = self.settings.resource.url().clone();
        url.set_path(head.uri.path());
        let request = Use { method: head.method.as_str(), url: &url, token: Some(caller.token()) };
        let values = head.headers.get_all(DPOP).into_iter().map(HeaderValue::as_bytes);
        let proof = request.check(values, self.now()).map_err(Refusal::bad_proof)?;
        let proof = proof.ok_or_else(|| Refusal::bad_proof("is missing"))?;
        if proof.key != key {
            return Err(Refusal::invalid_token("is bound to another key than the proof's"));
        }
        let use_up = async {
            let mut tx = self.db.write().await?;
            let is_new = tx.use_once(&proof.name(), proof.expires_at).await?;
            tx.commit().await.map(|()| is_new)
        };
        match use_up.await.map_err(Refusal::unavailable)? {
            true => Ok(()),
            false => Err(Refusal::bad_proof("has been used before; sign one for each request")),
        }
    }
}
