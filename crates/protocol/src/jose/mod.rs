//! Signed JWTs. Sayso signs with ES256 and verifies the common asymmetric algorithms; `none` and
//! MACs are never accepted (RFC 8725).

mod assertion;
mod claims;
mod jwt;
mod key_set;
mod signing_key;

pub use assertion::{ASSERTION_TYPE, Assertion};
pub use claims::Audience;
pub(crate) use claims::numeric_date;
pub use jwt::Jwt;
pub use key_set::KeySet;
pub use signing_key::SigningKey;

/// The longest JWT that Sayso reads.
const MAX_JWT_BYTES: usize = 16 * 1024;

/// The signature algorithms that Sayso verifies.
pub const ALGORITHMS: &[&str] =
    &["ES256", "ES384", "EdDSA", "Ed25519", "PS256", "PS384", "PS512", "RS256", "RS384", "RS512"];

/// Why a JWT or key was refused. Each message completes a sentence that names the JWT.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum JoseError {
    #[error("is longer than {MAX_JWT_BYTES} bytes")]
    TooLong,
    #[error("is not a signed JWT")]
    Malformed,
    #[error("is not signed with one of {}", ALGORITHMS.join(", "))]
    Algorithm,
    #[error("is signed with an algorithm that its signer's metadata does not list")]
    UnlistedAlgorithm,
    #[error("has critical header parameters that are not supported")]
    Critical,
    #[error("has a payload that {0}")]
    Payload(crate::json::JsonError),
    #[error("has a missing or malformed claim: {0}")]
    Claims(serde_json::Error),
    #[error("names a key that its signer does not publish")]
    UnknownKey,
    #[error("has a signature that does not verify")]
    Signature,
    #[error("must have a public key, and no private one, in its header's `jwk`")]
    OwnKey,
    #[error("needs a P-256 private key in PKCS #8 form")]
    PrivateKey,
}
