//! Whether an answer says that the call was done, which settles its charge.

use sayso_guard::Outcome;

use crate::mcp::wire::{Event, Fault, code};

pub fn outcome(event: &Event, error_is_refusal: bool) -> Outcome {
    let result = event.get("result");
    let is_complete =
        result.is_object() && result.get("resultType").is_none_or(|it| it == "complete");
    let is_error = result.get("isError").is_some_and(|it| *it == true);
    let is_refusal = is_error || event.error_code() == Some(code::INVALID_PARAMS);
    if is_refusal && error_is_refusal {
        Outcome::Refused
    } else if is_complete && !is_error {
        Outcome::Done
    } else {
        Outcome::Unknown
    }
}

/// A tool can raise any other code after it has acted, and its server picks the HTTP status by the
/// code. In a session, a server may also pass on the code with which the client answered it.
pub fn never_ran(event: &Event, is_stateless: bool) -> bool {
    is_stateless
        && matches!(event.error_code(), Some(code::HEADER_MISMATCH | code::UNSUPPORTED_VERSION))
}

/// For a call that got no JSON-RPC answer.
pub fn of_fault(fault: &Fault, released_on: &[u16]) -> Outcome {
    let is_refused = match fault.answered {
        Some(status) => released_on.contains(&status.as_u16()),
        None => !fault.may_have_acted,
    };
    if is_refused { Outcome::Refused } else { Outcome::Unknown }
}
