//! What Sayso's parts say to one another: wire types, JOSE profiles and error codes.
//!
//! This crate does no I/O and never reads the clock; callers pass the time in.

pub mod basic;
pub mod challenge;
pub mod descriptions;
pub mod dpop;
pub mod ending;
mod error;
pub mod grant;
pub mod held;
mod identifier;
pub mod jose;
pub mod json;
pub mod metadata;
mod scope;
pub mod secret;
pub mod text;
pub mod token;
pub mod usage;

pub use error::{ErrorCode, ErrorResponse};
pub use identifier::{Identifier, InvalidIdentifier, is_loopback};
pub use scope::{InvalidScope, MINIMAL_SCOPE, Scope};
