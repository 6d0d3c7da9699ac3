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

#![warn(missing_docs)]

pub mod challenge;
pub mod descriptions;
pub mod ending;
mod error;
mod identifier;
pub mod jose;
pub mod json;
mod scope;
pub mod text;

pub use error::ErrorCode;
pub use identifier::{Identifier, InvalidIdentifier};
pub use scope::{InvalidScope, Scope};

// What is hidden, here and elsewhere, is for Sayso's other crates, and can change in any release.
#[doc(hidden)]
pub mod basic;
#[doc(hidden)]
pub mod detail;
#[doc(hidden)]
pub mod dpop;
#[doc(hidden)]
pub mod grant;
#[doc(hidden)]
pub mod held;
#[doc(hidden)]
pub mod metadata;
#[doc(hidden)]
pub mod secret;
#[doc(hidden)]
pub mod token;
#[doc(hidden)]
pub mod usage;

#[doc(hidden)]
pub use {error::ErrorResponse, identifier::is_loopback, scope::MINIMAL_SCOPE};
