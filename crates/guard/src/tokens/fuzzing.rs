//! For the targets in `fuzz/`. These can change in any release.

use http::HeaderMap;
use sayso_protocol::detail::Field;

pub use super::unchecked_caller;
use crate::Step;

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    super::possession::presented(headers).ok().map(|(_, token)| token)
}

pub fn reason_and_fields(step: &Step) -> (&str, &[Field]) {
    (&step.reason, &step.fields)
}
