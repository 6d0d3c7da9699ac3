//! Runs on SQLite, or on PostgreSQL when `SAYSO_TEST_POSTGRES` is set (see `.ci/postgres.sh`).

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, reason = "tests")]

mod batches;
#[cfg(unix)]
mod certificates;
mod deferring;
mod events;
mod keys;
mod memory;
mod migrations;
mod moving;
#[cfg(unix)]
mod pgbouncer;
mod place;
#[cfg(unix)]
mod pooler;
mod postgres;
mod proxy;
mod pruning;
mod queries;
mod sqlite;
mod tls;
mod transactions;
