//! A private ES256 key.

use std::fmt;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde_json::{Value, json};

use super::JoseError;
use crate::secret;

/// An ES256 key pair. Its `kid` is its RFC 7638 thumbprint unless it is given another.
pub struct SigningKey {
    pair: EcdsaKeyPair,
    id: String,
    x: String,
    y: String,
}

#[derive(Serialize)]
struct Header<'a> {
    alg: &'a str,
    typ: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    kid: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    jwk: Option<Value>,
}

impl SigningKey {
    /// A new random key.
    pub fn generate() -> Result<Self, JoseError> {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING);
        Self::new(pair.map_err(|_| JoseError::PrivateKey)?)
    }

    /// Reads a P-256 private key from PKCS #8 DER.
    pub fn from_pkcs8(der: &[u8]) -> Result<Self, JoseError> {
        let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, der);
        Self::new(pair.map_err(|_| JoseError::PrivateKey)?)
    }

    fn new(pair: EcdsaKeyPair) -> Result<Self, JoseError> {
        // An uncompressed point: a marker byte, then both coordinates.
        let point = pair.public_key().as_ref();
        let (x, y) = point.get(1..33).zip(point.get(33..)).ok_or(JoseError::PrivateKey)?;
        let (x, y) = (URL_SAFE_NO_PAD.encode(x), URL_SAFE_NO_PAD.encode(y));
        let id = secret::hash(format!(r#"{{"crv":"P-256","kty":"EC","x":"{x}","y":"{y}"}}"#));
        Ok(Self { pair, id, x, y })
    }

    /// Uses the `kid` under which this key is registered.
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The private key as PKCS #8 DER, to save.
    pub fn to_pkcs8(&self) -> Result<Vec<u8>, JoseError> {
        Ok(self.pair.to_pkcs8v1().map_err(|_| JoseError::PrivateKey)?.as_ref().to_vec())
    }

    /// The public key as an uncompressed point (SEC 1).
    pub fn public_point(&self) -> &[u8] {
        self.pair.public_key().as_ref()
    }

    /// The public key, for a JWK Set.
    pub fn public_jwk(&self) -> Value {
        json!({
            "kty": "EC", "crv": "P-256", "x": self.x, "y": self.y,
            "kid": self.id, "use": "sig", "alg": "ES256",
        })
    }

    /// Signs `claims` as a compact JWT with the given `typ`.
    pub fn sign(&self, typ: &str, claims: &impl Serialize) -> Result<String, JoseError> {
        self.sign_under(&Header { alg: "ES256", typ, kid: Some(&self.id), jwk: None }, claims)
    }

    pub(crate) fn sign_with_public_key(
        &self,
        typ: &str,
        claims: &impl Serialize,
    ) -> Result<String, JoseError> {
        let jwk = json!({"kty": "EC", "crv": "P-256", "x": self.x, "y": self.y});
        self.sign_under(&Header { alg: "ES256", typ, kid: None, jwk: Some(jwk) }, claims)
    }

    fn sign_under(&self, header: &Header, claims: &impl Serialize) -> Result<String, JoseError> {
        let header = serde_json::to_vec(header).map_err(JoseError::Claims)?;
        let mut jwt = URL_SAFE_NO_PAD.encode(header);
        jwt.push('.');
        let payload = serde_json::to_vec(claims).map_err(JoseError::Claims)?;
        URL_SAFE_NO_PAD.encode_string(payload, &mut jwt);
        // The parsed key pair signs; jsonwebtoken would parse the key again for every token.
        let signature = self.pair.sign(&SystemRandom::new(), jwt.as_bytes());
        jwt.push('.');
        URL_SAFE_NO_PAD.encode_string(signature.map_err(|_| JoseError::PrivateKey)?, &mut jwt);
        Ok(jwt)
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SigningKey").field("id", &self.id).finish_non_exhaustive()
    }
}
