//! Proofs that a request comes from the holder of a key (DPoP, RFC 9449).

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use crate::jose::{JoseError, Jwt, SigningKey, numeric_date};
use crate::secret;

/// The name of the header, of the authentication scheme and of the `token_type`.
pub const DPOP: &str = "DPoP";

const PROOF_TYPE: &str = "dpop+jwt";

/// How far a proof's time may be from ours, either way.
const WINDOW: Duration = Duration::from_secs(60);

/// What a proof is for.
#[derive(Clone, Copy)]
pub struct Use<'a> {
    pub method: &'a str,
    pub url: &'a Url,
    /// The access token that the request presents.
    pub token: Option<&'a str>,
}

/// A proof that holds, unless it has been used before.
pub struct Proof {
    /// The key's thumbprint (RFC 7638).
    pub key: String,
    id: String,
    pub expires_at: Timestamp,
}

/// Each message completes a sentence that begins "the DPoP proof".
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProofError {
    #[error(transparent)]
    Jose(#[from] JoseError),
    #[error("must be sent in one `DPoP` header")]
    Repeated,
    #[error("must have {PROOF_TYPE} as its `typ`")]
    Type,
    #[error("must have {0} as its `htm`")]
    Method(String),
    #[error("must have {0} as its `htu`")]
    Target(String),
    #[error("must have an `iat` within {} seconds of now; check the clock", WINDOW.as_secs())]
    Time,
    #[error("must have the hash of the access token as its `ath`")]
    Token,
}

#[derive(Serialize, Deserialize)]
struct Claims {
    jti: String,
    htm: String,
    htu: Url,
    #[serde(with = "numeric_date")]
    iat: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ath: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    nonce: Option<String>,
}

impl Use<'_> {
    pub fn prove(
        self,
        key: &SigningKey,
        nonce: Option<String>,
        now: Timestamp,
    ) -> Result<String, JoseError> {
        let mut htu = self.url.clone();
        htu.set_query(None);
        htu.set_fragment(None);
        let (htm, ath) = (self.method.to_owned(), self.token.map(secret::hash));
        let claims = Claims { jti: secret::id(), htm, htu, iat: now, ath, nonce };
        key.sign_with_public_key(PROOF_TYPE, &claims)
    }

    /// Checks the values of the request's `DPoP` headers. `None` if it has none.
    pub fn check<'h>(
        self,
        mut headers: impl Iterator<Item = &'h [u8]>,
        now: Timestamp,
    ) -> Result<Option<Proof>, ProofError> {
        let Some(header) = headers.next() else { return Ok(None) };
        if headers.next().is_some() {
            return Err(ProofError::Repeated);
        }
        let jwt = Jwt::parse(str::from_utf8(header).or(Err(JoseError::Malformed))?)?;
        let Claims { jti, htm, htu, iat, ath, .. } = jwt.unverified_claims()?;
        let target = &self.url[..Position::AfterPath];
        if !jwt.has_type(PROOF_TYPE) {
            Err(ProofError::Type)
        } else if htm != self.method {
            Err(ProofError::Method(self.method.to_owned()))
        } else if htu[..Position::AfterPath] != *target {
            Err(ProofError::Target(target.to_owned()))
        } else if iat.duration_until(now).unsigned_abs() > WINDOW {
            Err(ProofError::Time)
        } else if self.token.is_some_and(|token| ath != Some(secret::hash(token))) {
            Err(ProofError::Token)
        } else {
            Ok(Some(Proof { key: jwt.verify_by_own_key()?, id: jti, expires_at: iat + WINDOW }))
        }
    }
}

impl Proof {
    /// The name under which it is used up. With the key in it, nobody can use up another's.
    pub fn name(&self) -> [&str; 3] {
        ["DPoP proof", &self.key, &self.id]
    }
}
