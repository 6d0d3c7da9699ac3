//! What a client holds between requests. It is in the database, so that any node can take it up.

use std::time::Duration;

use sayso_db::{Db, Json, Result};
use sayso_guard::internal::Receipt;
use sayso_protocol::{Identifier, secret};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::rules::named::MAX_CALL;
use crate::upstream::Agent;
use crate::upstream::mcp::Session;

const SESSION: &str = "session";
const SESSION_LIFETIME: Duration = Duration::from_hours(30 * 24);
const CONTINUATION: &str = "continuation";
const CONTINUATION_LIFETIME: Duration = Duration::from_mins(10);
const QUESTION: &str = "question";
/// In place of a `requestState`, for a call that its client makes again as it was.
pub const AGAIN: &str = "again";
/// Of each kind, for one owner. A new one ends the oldest.
const MAX_HELD: i64 = 100;

#[derive(Serialize, Deserialize)]
pub struct Continuation {
    /// The server's own `requestState`.
    pub state: Option<Value>,
    /// With the charge that the call's last answer will settle.
    #[serde(flatten)]
    pub receipt: Receipt,
    /// In seconds since 1970, however many rounds follow.
    pub ends_at: i64,
}

pub struct Handles<'a> {
    pub db: &'a Db,
    pub resource: &'a Identifier,
    pub owner: &'a Agent,
}

impl Handles<'_> {
    pub async fn open_session(&self, session: &Session) -> Result<()> {
        self.keep(SESSION, &[&session.handle], serde_json::json!(session), SESSION_LIFETIME).await
    }

    pub async fn session(&self, handle: &str) -> Result<Option<Session>> {
        let query = "SELECT content FROM mcp_handles WHERE hash = $1 AND expires_at > $2";
        let (hash, now) = (self.hash(SESSION, &[handle]), self.db.clock().now());
        let found: Option<Json<Session>> = self.db.read().optional(query, &[&hash, &now]).await?;
        Ok(found.map(|Json(session)| Session { handle: handle.to_owned(), ..session }))
    }

    pub async fn close_session(&self, handle: &str) -> Result<()> {
        let mut tx = self.db.write().await?;
        let hash = self.hash(SESSION, &[handle]);
        tx.execute("DELETE FROM mcp_handles WHERE hash = $1", &[&hash]).await?;
        tx.commit().await
    }

    /// Gives the `requestState` with which `call`, and no other, can be continued.
    pub async fn suspend(&self, call: &str, continuation: &Continuation) -> Result<String> {
        let (handle, content) = (secret::generate(), serde_json::json!(continuation));
        self.keep(CONTINUATION, &[call, &handle], content, CONTINUATION_LIFETIME).await?;
        Ok(handle)
    }

    /// Lets `call` be made once more on the permit that it had.
    pub async fn allow_again(&self, call: &str, continuation: &Continuation) -> Result<()> {
        self.keep(
            CONTINUATION,
            &[call, AGAIN],
            serde_json::json!(continuation),
            CONTINUATION_LIFETIME,
        )
        .await
    }

    /// For a server without sessions, where nothing else says whom it has asked. `call` is the one
    /// whose rule judges the answer, if any.
    pub async fn note_question(&self, id: &Value, call: Option<&str>) -> Result<()> {
        self.keep(QUESTION, &[&id.to_string()], call.into(), CONTINUATION_LIFETIME).await
    }

    /// Finds it once.
    pub async fn take_question(&self, id: &Value) -> Result<Option<Option<String>>> {
        self.take(self.hash(QUESTION, &[&id.to_string()])).await
    }

    /// Finds it, and leaves it there.
    pub async fn peek(&self, call: &str, handle: &str) -> Result<Option<Continuation>> {
        let query = "SELECT content FROM mcp_handles WHERE hash = $1 AND expires_at > $2";
        let (hash, now) = (self.hash(CONTINUATION, &[call, handle]), self.db.clock().now());
        let found: Option<Json<Continuation>> =
            self.db.read().optional(query, &[&hash, &now]).await?;
        Ok(found.map(|Json(continuation)| continuation))
    }

    /// Finds it once.
    pub async fn resume(&self, call: &str, handle: &str) -> Result<Option<Continuation>> {
        self.take(self.hash(CONTINUATION, &[call, handle])).await
    }

    async fn take<T: DeserializeOwned>(&self, hash: String) -> Result<Option<T>> {
        let take = "DELETE FROM mcp_handles WHERE hash = $1 AND expires_at > $2 RETURNING content";
        let mut tx = self.db.write().await?;
        let found: Option<Json<T>> = tx.optional(take, &[&hash, &self.db.clock().now()]).await?;
        tx.commit().await?;
        Ok(found.map(|Json(content)| content))
    }

    pub async fn begin_judged_call(&self, session: &str, id: &str) -> Result<()> {
        self.keep(&calls_in(session), &[id], id.into(), MAX_CALL).await
    }

    /// With `lingers`, it counts as running for that much longer.
    pub async fn end_judged_call(
        &self,
        session: &str,
        id: &str,
        lingers: Option<Duration>,
    ) -> Result<()> {
        let (mut tx, hash) = (self.db.write().await?, self.hash(&calls_in(session), &[id]));
        let shorten = "UPDATE mcp_handles SET expires_at = $2 WHERE hash = $1";
        match lingers.map(|time| tx.now() + time) {
            Some(until) => tx.execute(shorten, &[&hash, &until]).await?,
            None => tx.execute("DELETE FROM mcp_handles WHERE hash = $1", &[&hash]).await?,
        };
        tx.commit().await
    }

    /// The ids of those that are running in a session, at any node.
    pub async fn judged_calls(&self, session: &str) -> Result<Vec<String>> {
        let query = "SELECT content FROM mcp_handles WHERE holder = $1 AND expires_at > $2";
        let (holder, now) = (self.hash(&calls_in(session), &[]), self.db.clock().now());
        let found: Vec<Json<String>> = self.db.read().all(query, &[&holder, &now]).await?;
        Ok(found.into_iter().map(|Json(id)| id).collect())
    }

    async fn keep(&self, kind: &str, name: &[&str], content: Value, time: Duration) -> Result<()> {
        let (holder, hash) = (self.hash(kind, &[]), self.hash(kind, name));
        let mut tx = self.db.write().await?;
        tx.lock(&holder).await?;
        tx.execute(
            "DELETE FROM mcp_handles WHERE holder = $1 AND hash NOT IN
             (SELECT hash FROM mcp_handles WHERE holder = $1 ORDER BY expires_at DESC LIMIT $2)",
            &[&holder, &(MAX_HELD - 1)],
        )
        .await?;
        tx.execute(
            "INSERT INTO mcp_handles (hash, holder, content, expires_at) VALUES ($1, $2, $3, $4)
             ON CONFLICT (hash) DO UPDATE SET content = $3, expires_at = $4",
            &[&hash, &holder, &Json(content), &(self.db.clock().now() + time)],
        )
        .await?;
        tx.commit().await
    }

    fn hash(&self, kind: &str, name: &[&str]) -> String {
        let Agent { client_id, subject } = self.owner;
        secret::hash_parts([kind, self.resource.canonical(), client_id, subject].iter().chain(name))
    }
}

fn calls_in(session: &str) -> String {
    format!("judged calls in {session}")
}
