//! Being an agent from the shell: what `sayso login`, `call` and `stdio` share.

mod bridge;
mod credentials;
mod enrolment;
mod spinner;

use std::process::ExitCode;

pub use bridge::Bridge;
pub use credentials::{Account, CredentialsFile, Opened};
pub use enrolment::{Enrolment, LoginOptions};
use sayso_agent::Error;
pub use spinner::Spinner;

#[derive(Debug, thiserror::Error)]
#[error(
    "there is no login for this API, or it has ended; run `sayso login {0}`, \
     with --as-itself for a client that was added with no redirect URI"
)]
pub struct NoLogin(pub String);

/// An answer other than success. Nothing in it tells whether the API or a gateway gave it.
#[derive(Debug, thiserror::Error)]
#[error("the answer was {0}")]
pub struct Unsuccessful(pub http::StatusCode);

#[derive(Debug, thiserror::Error)]
#[error("cannot run {0}: {1}")]
pub struct NotRun(pub String, pub std::io::Error);

/// Lets a script tell the outcomes apart. 2 is clap's, and 22 is what `curl --fail` gives.
pub fn exit_code(error: &anyhow::Error) -> ExitCode {
    ExitCode::from(match error.downcast_ref() {
        Some(Error::Denied) => 3,
        Some(Error::Expired) => 4,
        Some(Error::OutOfBounds(_) | Error::Ended { .. }) => 5,
        _ if error.is::<NoLogin>() => 6,
        _ if error.is::<Unsuccessful>() => 22,
        _ if let Some(NotRun(_, why)) = error.downcast_ref() => {
            if why.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }
        }
        _ => 1,
    })
}
