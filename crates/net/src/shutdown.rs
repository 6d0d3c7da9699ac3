//! Stopping without losing work.

use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// For the last answers to reach their clients.
const FLUSH: Duration = Duration::from_secs(1);

/// Tells work in progress to finish, and knows when it has.
#[derive(Clone, Default)]
pub struct Shutdown {
    pub begun: CancellationToken,
    /// Connections and background work, which are cut off when patience runs out.
    pub tasks: TaskTracker,
    /// Work that ends by a timeout of its own and is always waited for, such as settling a charge.
    pub duties: TaskTracker,
}

impl Shutdown {
    /// False if a connection had to be cut off.
    pub async fn run(&self, patience: Duration) -> bool {
        self.begun.cancel();
        self.tasks.close();
        self.duties.close();
        let _ = timeout(patience, self.tasks.wait()).await;
        self.duties.wait().await;
        timeout(FLUSH, self.tasks.wait()).await.is_ok()
    }
}
