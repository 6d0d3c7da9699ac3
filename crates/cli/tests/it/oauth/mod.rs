//! OAuth 2.1 itself.

mod authentication;
mod code;
mod discovery;
mod endings;
mod growth;
mod login;
mod malformed;
mod real_clients;
mod refresh;
mod scopes;
mod tokens;
