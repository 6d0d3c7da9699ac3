//! The agent against scripted servers on loopback.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a test fails by panicking")]

mod approval;
mod browser;
mod discovery;
mod person;
mod polling;
mod push;
mod scripted;
mod tokens;
mod transport;
mod world;
