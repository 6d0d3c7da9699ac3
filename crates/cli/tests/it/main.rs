//! The whole product, through its sockets. Runs on SQLite, or on PostgreSQL when
//! `SAYSO_TEST_POSTGRES` is set (see `.ci/postgres.sh`).

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "tests"
)]

mod accounts;
mod agent_works;
mod commands;
mod dpop;
mod gateway;
mod grant;
mod guard;
mod held;
mod home;
mod layers;
mod ledger;
mod manual;
mod mcp;
mod money;
mod notifications;
mod oauth;
mod operation;
mod pages;
mod people;
mod plans;
mod promises;
mod registration;
mod releases;
mod review;
mod works;
pub mod world;
