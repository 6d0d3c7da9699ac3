//! The `sayso` binary: its commands, its configuration file and the demo.
//!
//! This crate is internal. Its items can change in any release.

mod app;
mod callback;
mod commands;
mod config;
mod demo;
mod files;
mod laptop;
mod logging;
mod operation;
mod output;
mod recovery;
mod shell;
mod signals;

pub use app::App;
pub use commands::{command, run};
pub use config::Config;
