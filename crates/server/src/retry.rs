//! Running a transaction again when PostgreSQL has undone it in favour of another.

use crate::error::{AdminError, Error};
use crate::pages::PageError;

const MAX_RETRIES: usize = 3;

pub trait Retryable {
    fn is_conflict(&self) -> bool;
}

/// `attempt` must be safe to repeat when its last transaction has been undone.
pub async fn on_conflict<T, E: Retryable, F>(mut attempt: impl FnMut() -> F) -> Result<T, E>
where
    F: Future<Output = Result<T, E>>,
{
    for _ in 0..MAX_RETRIES {
        match attempt().await {
            Err(error) if error.is_conflict() => tracing::warn!("retrying a transaction"),
            outcome => return outcome,
        }
    }
    attempt().await
}

impl Retryable for Error {
    fn is_conflict(&self) -> bool {
        matches!(self, Self::Database(sayso_db::Error::Conflict(_)))
    }
}

impl Retryable for AdminError {
    fn is_conflict(&self) -> bool {
        matches!(self, Self::Database(sayso_db::Error::Conflict(_)))
    }
}

impl Retryable for PageError {
    fn is_conflict(&self) -> bool {
        matches!(self, Self::Conflict)
    }
}
