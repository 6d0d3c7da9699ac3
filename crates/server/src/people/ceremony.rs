//! What the server remembers between the two halves of a login: in the database, so that any
//! node can finish it, and for one use by one browser.

use std::time::Duration;

use sayso_db::Json;
use sayso_net::Peer;
use sayso_protocol::secret;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::browser::BrowserKey;
use super::password::THROTTLE_WINDOW;
use crate::error::{Error, Result};
use crate::{Server, attempts};

const LIFETIME: Duration = Duration::from_secs(600);

pub(super) struct Ceremony<'a> {
    pub server: &'a Server,
    pub browser: &'a BrowserKey,
    /// All that it may be finished for.
    pub purpose: &'a [&'a str],
}

impl Ceremony<'_> {
    /// Returns the handle with which to finish it.
    pub async fn begin(&self, peer: Peer, state: impl Serialize + Sync) -> Result<String> {
        let (handle, mut tx) = (secret::generate(), self.server.db.write().await?);
        let name = ["logins begun from", &peer.network().to_string()];
        let limit = self.server.limits.logins_begun_per_address;
        if let Some(wait) = attempts::count(&mut tx, &name, limit, THROTTLE_WINDOW).await? {
            return Err(Error::SlowDown("Too many attempts. Try again later.", wait));
        }
        tx.execute(
            "INSERT INTO ceremonies (handle_hash, state, expires_at) VALUES ($1, $2, $3)",
            &[&self.hash(&handle), &Json(state), &(self.server.now() + LIFETIME)],
        )
        .await?;
        tx.commit().await?;
        Ok(handle)
    }

    /// Uses it up, whatever then comes of it.
    pub async fn finish<T: DeserializeOwned>(&self, handle: Option<&str>) -> Result<Option<T>> {
        let (hash, mut tx) = (self.hash(handle.unwrap_or_default()), self.server.db.write().await?);
        let take =
            "DELETE FROM ceremonies WHERE handle_hash = $1 AND expires_at > $2 RETURNING state";
        let state: Option<Json<T>> = tx.optional(take, &[&hash, &self.server.now()]).await?;
        tx.commit().await?;
        Ok(state.map(|Json(state)| state))
    }

    fn hash(&self, handle: &str) -> String {
        secret::hash_parts([handle, &self.browser.hash()].iter().chain(self.purpose))
    }
}
