//! The configuration, compiled: what each API takes, and what each operation there needs.

pub mod api;
pub mod coding;
pub mod condition;
pub mod config;
pub mod confinement;
pub mod headers;
pub mod mask;
pub mod money;
pub mod named;
pub mod pattern;
pub mod plans;
pub mod route;
pub mod template;
pub mod tree;
pub mod warnings;
