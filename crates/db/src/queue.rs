//! Queueing for the database, within limits.

use std::time::Duration;

use tokio::sync::Semaphore;

use crate::{Error, Result};

const MAX_WAITING: usize = 1024;
const MAX_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Queue(Semaphore);

impl Default for Queue {
    fn default() -> Self {
        Self(Semaphore::new(MAX_WAITING))
    }
}

impl Queue {
    pub async fn wait_for<T>(&self, turn: impl Future<Output = Result<T>>) -> Result<T> {
        let _place = self.0.try_acquire().map_err(|_| Error::Overloaded)?;
        tokio::time::timeout(MAX_WAIT, turn).await.map_err(|_| Error::Timeout)?
    }
}
