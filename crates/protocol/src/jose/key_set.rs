//! The public keys of another party.

use jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::Value;

use super::JoseError;

/// The usable signature keys of a JWK Set. Others are skipped (RFC 7517, section 5).
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Document")]
pub struct KeySet(Vec<PublicKey>);

#[derive(Deserialize)]
struct Document {
    keys: Vec<Value>,
}

#[derive(Clone, Debug)]
struct PublicKey {
    id: Option<String>,
    algorithm: Option<String>,
    key: DecodingKey,
}

impl From<Document> for KeySet {
    fn from(document: Document) -> Self {
        Self(document.keys.iter().filter_map(PublicKey::read).collect())
    }
}

impl KeySet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn verify(
        &self,
        id: Option<&str>,
        algorithm: &str,
        message: &[u8],
        signature: &Vec<u8>,
    ) -> Result<(), JoseError> {
        let mut named =
            self.0.iter().filter(|key| id.is_none() || key.id.as_deref() == id).peekable();
        named.peek().ok_or(JoseError::UnknownKey)?;
        let verified = named.any(|key| key.verifies(algorithm, message, signature));
        verified.then_some(()).ok_or(JoseError::Signature)
    }
}

impl PublicKey {
    fn read(jwk: &Value) -> Option<Self> {
        let member = |name| jwk.get(name).and_then(Value::as_str);
        if member("kty")? == "oct" || member("use").is_some_and(|purpose| purpose != "sig") {
            return None;
        }
        Some(Self {
            id: member("kid").map(str::to_owned),
            algorithm: member("alg").map(|name| family_name(name).to_owned()),
            key: DecodingKey::from_jwk(&Jwk::deserialize(jwk).ok()?).ok()?,
        })
    }

    fn verifies(&self, algorithm: &str, message: &[u8], signature: &Vec<u8>) -> bool {
        let name = family_name(algorithm);
        // The provider is named because the process-wide default panics in a program that also
        // enables jsonwebtoken's other backend.
        self.algorithm.as_ref().is_none_or(|own| own == name)
            && name
                .parse::<Algorithm>()
                .and_then(|algorithm| (DEFAULT_PROVIDER.verifier_factory)(&algorithm, &self.key))
                .is_ok_and(|verifier| verifier.verify(message, signature).is_ok())
    }
}

/// One public key, and its thumbprint (RFC 7638).
pub(super) fn alone(jwk: &Value) -> Option<(KeySet, String)> {
    let required: &[&str] = match jwk.get("kty")?.as_str()? {
        "EC" => &["crv", "kty", "x", "y"],
        "OKP" => &["crv", "kty", "x"],
        "RSA" => &["e", "kty", "n"],
        _ => return None,
    };
    let members = required.iter().map(|&name| Some((name, jwk.get(name)?.clone())));
    let members: Value = members.collect::<Option<_>>()?;
    // From these members only, so that the key that verifies is the key that the thumbprint names.
    let key = PublicKey::read(&members).filter(|_| jwk.get("d").is_none())?;
    Some((KeySet(vec![key]), crate::secret::hash(members.to_string())))
}

/// RFC 9864 renames `EdDSA` over Curve25519.
fn family_name(algorithm: &str) -> &str {
    if algorithm == "Ed25519" { "EdDSA" } else { algorithm }
}
