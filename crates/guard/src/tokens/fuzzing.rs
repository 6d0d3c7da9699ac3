//! For the targets in `fuzz/`. These can change in any release.

use std::sync::Arc;

use http::HeaderMap;
use sayso_protocol::challenge::Field;
use sayso_protocol::token::AccessClaims;
use tokio::sync::OnceCell;

use super::{Caller, Token};
use crate::Step;

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    super::possession::presented(headers).ok().map(|(_, token)| token)
}

pub fn unchecked_caller(claims: AccessClaims) -> Caller {
    Caller(Arc::new(Token {
        compact: "".into(),
        claims,
        lineages: OnceCell::new(),
        default_work: Default::default(),
    }))
}

pub fn reason_and_fields(step: &Step) -> (&str, &[Field]) {
    (&step.reason, &step.fields)
}
