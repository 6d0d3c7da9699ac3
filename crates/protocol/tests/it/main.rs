//! The parsers that untrusted input meets first.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod json;
mod jwt;
mod names;
mod text;
