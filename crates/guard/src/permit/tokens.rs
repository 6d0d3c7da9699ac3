//! Who is calling: is the token genuine, for this resource, unexpired and not ended?

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::request::Parts;
use jiff::Timestamp;
use sayso_db::Memory;
use sayso_protocol::dpop::{DPOP, Use};
use sayso_protocol::ending::EndReason;
use sayso_protocol::jose::Jwt;
use sayso_protocol::token::{ACCESS_TOKEN_TYPE, AccessClaims, Introspection};

use super::Enforcer;
use super::endings::Endings;
use crate::decide::caller::Caller;
use crate::decide::refusal::Refusal;

pub const SPENT: &str = "was good for one request, and has been used";
const REMEMBERED_TOKENS: usize = 10_000;
/// A signature is checked again after this long, in case its key has been withdrawn.
const SIGNATURE_MEMORY: Duration = Duration::from_secs(60);
/// How soon an answer that is still streaming is cut off.
pub const TOKEN_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Tokens {
    /// Only the signature is remembered. Expiry and endings are checked on every request.
    verified: Memory<(Caller, Timestamp)>,
    pub endings: Endings,
}

impl Default for Tokens {
    fn default() -> Self {
        Self { verified: Memory::new(REMEMBERED_TOKENS), endings: Endings::default() }
    }
}

impl Enforcer {
    /// Whether a token that was authenticated would still be.
    pub async fn is_live(&self, caller: &Caller) -> bool {
        self.require_live(caller).await.is_ok()
    }

    /// Returns once the token is ended. Its expiry is no ending, since an answer may outlast it.
    pub async fn until_ended(&self, caller: &Caller) {
        let has_expired = || self.now() >= caller.claims().exp;
        while self.tokens.endings.vouch_for(caller.claims()).is_ok()
            && (self.is_live(caller).await || has_expired())
        {
            tokio::time::sleep(TOKEN_CHECK_INTERVAL).await;
        }
    }

    /// Returns once the token is ended or has expired.
    pub async fn until_unusable(&self, caller: &Caller) {
        while self.is_live(caller).await {
            tokio::time::sleep(TOKEN_CHECK_INTERVAL).await;
        }
    }

    pub(crate) async fn authenticate(&self, token: &str) -> Result<Caller, Refusal> {
        let now = self.now();
        let remembered = self.tokens.verified.get(token);
        let caller = match remembered {
            Some((caller, until)) if now < until => caller,
            earlier => {
                let verified = Box::pin(self.verify(token)).await?;
                // The earlier one may hold instances that took an introspection to get.
                let caller = earlier.map_or(verified, |(caller, _)| caller);
                let entry = (caller.clone(), now + SIGNATURE_MEMORY);
                let (token, expires) = (Arc::clone(&caller.0.compact), caller.claims().exp);
                self.tokens.verified.insert(token, entry, expires, now);
                caller
            }
        };
        self.require_live(&caller).await?;
        if let Some(id) = caller.one_use_id()
            && self.db.read().was_used(&id).await.map_err(Refusal::unavailable)?
        {
            return Err(Refusal::invalid_token(SPENT));
        }
        Ok(caller)
    }

    pub(crate) async fn require_live(&self, caller: &Caller) -> Result<(), Refusal> {
        let claims = caller.claims();
        if self.now() >= claims.exp {
            return Err(match claims.is_last {
                true => Refusal::ended(EndReason::Expired),
                false => Refusal::invalid_token("has expired"),
            });
        }
        if !self.tokens.endings.vouch_for(claims).map_err(Refusal::ended)? {
            Box::pin(self.introspect(caller)).await?;
        }
        Ok(())
    }

    /// RFC 9068, section 4.
    pub(crate) async fn verify(&self, token: &str) -> Result<Caller, Refusal> {
        let jwt = Jwt::parse(token).map_err(Refusal::invalid_token)?;
        if !jwt.has_type(ACCESS_TOKEN_TYPE) {
            return Err(Refusal::invalid_token("is not an access token"));
        }
        let claims: AccessClaims = jwt.unverified_claims().map_err(Refusal::invalid_token)?;
        if !self.settings.issuer.is(&claims.iss) {
            return Err(Refusal::invalid_token("comes from an issuer that is not trusted here"));
        }
        if !claims.aud.includes(&self.settings.resource) {
            return Err(Refusal::invalid_token("is for another resource"));
        }
        self.issuer
            .verify(token, &jwt, claims.exp)
            .await
            .map_err(Refusal::unavailable)?
            .map_err(Refusal::invalid_token)?;
        Ok(Caller::new(token, claims))
    }

    /// Succeeds only for an active token.
    pub(crate) async fn introspect(&self, caller: &Caller) -> Result<Introspection, Refusal> {
        let answer =
            self.issuer.introspect(&caller.0.compact).await.map_err(Refusal::unavailable)?;
        if !answer.active {
            return Err(Refusal::ended(answer.ended.unwrap_or(EndReason::Revoked)));
        }
        Ok(answer)
    }

    pub(crate) async fn require_possession(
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    Bearer,
    Dpop,
}
