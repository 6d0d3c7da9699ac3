//! A received JWT, before and while its signature is checked.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::{ALGORITHMS, JoseError, KeySet, MAX_JWT_BYTES, key_set};

/// A JWS in compact form. Nothing in it can be trusted until [`Jwt::verify`] has passed.
pub struct Jwt<'a> {
    header: Header,
    payload: Vec<u8>,
    signed: &'a str,
    signature: Vec<u8>,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    typ: Option<String>,
    kid: Option<String>,
    jwk: Option<Value>,
    crit: Option<IgnoredAny>,
}

impl<'a> Jwt<'a> {
    /// Reads a JWT of up to 16 KiB, and checks its form.
    pub fn parse(compact: &'a str) -> Result<Self, JoseError> {
        Self::parse_within(compact, MAX_JWT_BYTES)
    }

    /// For a JWT that comes from storage and not from the network.
    pub fn parse_within(compact: &'a str, max_bytes: usize) -> Result<Self, JoseError> {
        if compact.len() > max_bytes {
            return Err(JoseError::TooLong);
        }
        let decode = |part| URL_SAFE_NO_PAD.decode(part).map_err(|_| JoseError::Malformed);
        let (signed, signature) = compact.rsplit_once('.').ok_or(JoseError::Malformed)?;
        let (header, payload) = signed.split_once('.').ok_or(JoseError::Malformed)?;
        let header: Header = read(&decode(header)?).map_err(|_| JoseError::Malformed)?;
        if !ALGORITHMS.contains(&header.alg.as_str()) {
            return Err(JoseError::Algorithm);
        }
        if header.crit.is_some() {
            return Err(JoseError::Critical);
        }
        Ok(Self { header, payload: decode(payload)?, signed, signature: decode(signature)? })
    }

    pub fn algorithm(&self) -> &str {
        &self.header.alg
    }

    /// Compares `typ` as a media type, whose `application/` is optional (RFC 7515, section 4.1.9).
    pub fn has_type(&self, expected: &str) -> bool {
        self.header.typ.as_ref().is_some_and(|typ| {
            let typ = typ.to_ascii_lowercase();
            typ.strip_prefix("application/").unwrap_or(&typ) == expected
        })
    }

    /// The claims as the sender wrote them, whether or not the signature holds.
    pub fn unverified_claims<T: DeserializeOwned>(&self) -> Result<T, JoseError> {
        read(&self.payload)
    }

    /// Checks the signature against the key in its own header, and gives that key's thumbprint.
    pub(crate) fn verify_by_own_key(&self) -> Result<String, JoseError> {
        let Header { alg, jwk, .. } = &self.header;
        let (key, thumbprint) = jwk.as_ref().and_then(key_set::alone).ok_or(JoseError::OwnKey)?;
        key.verify(None, alg, self.signed.as_bytes(), &self.signature).map(|()| thumbprint)
    }

    /// Checks the signature, and nothing else.
    pub fn verify(&self, keys: &KeySet) -> Result<(), JoseError> {
        let Header { alg, kid, .. } = &self.header;
        keys.verify(kid.as_deref(), alg, self.signed.as_bytes(), &self.signature)
    }
}

fn read<T: DeserializeOwned>(part: &[u8]) -> Result<T, JoseError> {
    if !crate::json::is_object(part).map_err(JoseError::Payload)? {
        return Err(JoseError::Malformed);
    }
    serde_json::from_slice(part).map_err(JoseError::Claims)
}
