//! The Agent Authorization Grant, against a resource that is not Sayso's own.

mod challenge;
pub mod channels;
mod descriptions;
mod endpoint;
mod failures;
mod keys;
mod page;
mod polling;
mod prompts;
mod push;
mod races;
mod sse;
mod websocket;
