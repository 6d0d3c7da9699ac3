//! The public keys of another party.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, ParsedPublicKey};
use jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use serde::Deserialize;
use serde_json::Value;

use super::JoseError;
use crate::secret;

/// The usable signature keys of a JWK Set. Others are skipped (RFC 7517, section 5).
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Document")]
pub struct KeySet {
    keys: Vec<PublicKey>,
    fingerprint: String,
}

#[derive(Deserialize)]
struct Document {
    keys: Vec<Value>,
}

#[derive(Clone, Debug)]
struct PublicKey {
    id: Option<String>,
    algorithm: Option<String>,
    key: DecodingKey,
    /// For ES256, which every token uses. jsonwebtoken would parse the key again for each.
    parsed: Option<ParsedPublicKey>,
}

impl From<Document> for KeySet {
    fn from(document: Document) -> Self {
        let fingerprint = secret::hash_parts(document.keys.iter().map(Value::to_string));
        Self { keys: document.keys.iter().filter_map(PublicKey::read).collect(), fingerprint }
    }
}

impl KeySet {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The same for sets that were read from the same keys.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub(super) fn verify(
        &self,
        id: Option<&str>,
        algorithm: &str,
        message: &[u8],
        signature: &Vec<u8>,
    ) -> Result<(), JoseError> {
        let mut named =
            self.keys.iter().filter(|key| id.is_none() || key.id.as_deref() == id).peekable();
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
        let key = DecodingKey::from_jwk(&Jwk::deserialize(jwk).ok()?).ok()?;
        let point = key.try_get_as_bytes().ok().filter(|_| key.family() == AlgorithmFamily::Ec);
        Some(Self {
            id: member("kid").map(str::to_owned),
            algorithm: member("alg").map(|name| family_name(name).to_owned()),
            parsed: point.and_then(|it| ParsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, it).ok()),
            key,
        })
    }

    fn verifies(&self, algorithm: &str, message: &[u8], signature: &Vec<u8>) -> bool {
        let name = family_name(algorithm);
        if self.algorithm.as_ref().is_some_and(|own| own != name) {
            return false;
        }
        if let (Some(key), "ES256") = (&self.parsed, name) {
            return key.verify_sig(message, signature).is_ok();
        }
        // The provider is named because the process-wide default panics in a program that also
        // enables jsonwebtoken's other backend.
        name.parse::<Algorithm>()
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
    let thumbprint = secret::hash(members.to_string());
    Some((KeySet { keys: vec![key], fingerprint: thumbprint.clone() }, thumbprint))
}

/// RFC 9864 renames `EdDSA` over Curve25519.
fn family_name(algorithm: &str) -> &str {
    if algorithm == "Ed25519" { "EdDSA" } else { algorithm }
}
