//! The agent against scripted servers on loopback.

#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod approval;
mod browser;
mod denials;
mod discovery;
mod job;
mod person;
mod polling;
mod push;
mod remediation;
mod scripted;
mod starting;
mod tokens;
mod transport;
mod working;
mod world;
