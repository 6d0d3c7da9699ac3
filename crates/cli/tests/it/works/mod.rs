//! Bounded work at the server: asking, approving, narrowing, ending, and guardrails.

mod asking;
mod commands;
mod delegates;
mod endings;
mod guardrails;
mod interaction;
mod narrowing;
mod pages;
mod proposals;
mod review;
pub mod shop;
mod sums;
mod tokens;
mod types;
pub mod upstream;
