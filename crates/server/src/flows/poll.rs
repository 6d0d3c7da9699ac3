//! Waiting for an approval and collecting it: by a poll, a repeated request, a push channel or a
//! held call.

use std::time::Duration;

use jiff::Timestamp;
use sayso_db::{Db, Subscription};

use super::issue;
use super::server::Server;
use crate::model::approval::Approval;
use crate::model::error::{Error, Result};
use crate::store::locks::Locked;
use crate::store::{approvals, locks};

/// Refuses a poll that comes too soon after the last. Gives the interval.
pub fn pace(server: &Server, approval: &Approval) -> Result<Duration> {
    let interval = server.lifetimes.poll_interval.get();
    server.pacing.poll(&approval.id, interval, server.now()).map(|()| interval)
}

/// Consumes an approval. Every caller but the one that wins also gets it as it now stands.
pub async fn consume(db: &Db, approval: &Approval) -> Result<(Locked, Option<Approval>)> {
    let mut tx =
        locks::deferred_client_for(db, &approval.client_id, &[&approval.principal]).await?;
    issue::prefetch(&mut tx, &approval.client_id, &approval.resource, approval.sub.as_deref())?;
    if approvals::consume(&mut tx, &approval.id).await? {
        return Ok((tx, None));
    }
    let current = approvals::by_id(&mut tx, &approval.id).await?.ok_or(Error::Expired)?;
    Ok((tx, Some(current)))
}

pub enum Woken {
    /// It may have been decided, or have expired.
    Look,
    TimedOut,
    Shutdown,
}

/// `changes` is a subscription to the approval. Safe to cancel.
pub async fn wait(
    server: &Server,
    changes: &mut Subscription,
    expires_at: Timestamp,
    deadline: Timestamp,
) -> Woken {
    tokio::select! {
        biased;
        () = changes.changed() => Woken::Look,
        () = server.db.clock().sleep_until(expires_at) => Woken::Look,
        () = server.shutdown.begun.cancelled() => Woken::Shutdown,
        () = server.db.clock().sleep_until(deadline) => Woken::TimedOut,
    }
}
