//! What Sayso's parts say to one another: wire types, JOSE profiles and error codes.
//!
//! This crate does no I/O and never reads the clock; callers pass the time in.
//!
//! A resource signs a [`Challenge`](challenge::Challenge) for a step that needs approval. The server
//! believes it only once it verifies with that resource's keys:
//!
//! ```
//! use sayso_protocol::challenge::{CHALLENGE_TYPE, Challenge};
//! use sayso_protocol::jose::{Jwt, KeySet, SigningKey};
//!
//! let (shop, issuer) = ("https://shop.example".parse()?, "https://auth.example".parse()?);
//! let (scope, now) = ("reservations.write".parse()?, "2027-01-04T12:00:00Z".parse()?);
//! let challenge = Challenge::new(&shop, &issuer, "concierge", scope, "Book a table".into(), now);
//! let key = SigningKey::generate()?;
//! let signed = key.sign(CHALLENGE_TYPE, &challenge)?;
//!
//! let keys: KeySet = serde_json::from_value(serde_json::json!({"keys": [key.public_jwk()]}))?;
//! let jwt = Jwt::parse(&signed)?;
//! jwt.verify(&keys)?;
//! assert!(jwt.has_type(CHALLENGE_TYPE));
//! assert_eq!(jwt.unverified_claims::<Challenge>()?.reason, "Book a table");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! What an agent wrote is read strictly, and made safe before a person sees it:
//!
//! ```
//! use sayso_protocol::{json, text};
//!
//! let twice = json::parse(br#"{"amount": 1, "amount": 900}"#);
//! assert_eq!(twice.unwrap_err().to_string(), "repeats the key `amount`");
//! assert_eq!(text::plain("Pay\u{202e}\n Alice at once", 9), "Pay Alice… [8 more]");
//! ```

pub mod account;
pub mod allowance;
pub mod basic;
pub mod calendar;
pub mod challenge;
pub mod descriptions;
pub mod detail;
pub mod dpop;
pub mod ending;
mod error;
pub mod grant;
pub mod held;
mod identifier;
pub mod jose;
pub mod json;
pub mod metadata;
pub mod plan;
mod scope;
pub mod secret;
pub mod text;
pub mod token;
pub mod tools;
pub mod usage;

pub use error::{ErrorCode, ErrorResponse};
pub use identifier::{Identifier, InvalidIdentifier, is_loopback};
pub use scope::{InvalidScope, MINIMAL_SCOPE, Scope};
