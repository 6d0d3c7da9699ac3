//! Tests of the public API.

#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod amounts;
mod describe;
mod evaluate;
mod files;
mod generate;
mod guardrails;
mod narrow;
mod plans;
mod profiles;
mod properties;
mod samples;
mod validate;
