//! Putting an agent's request before a person, without letting it pester them.

use std::time::Duration;

use sayso_db::Tx;

use super::Approval;
use crate::Server;
use crate::error::{Error, Result};

const RETRY_WHEN_FULL: Duration = Duration::from_secs(10);
const RETRY_WHEN_IGNORED: Duration = Duration::from_secs(600);
const IGNORED_WINDOW: Duration = Duration::from_secs(3600);

/// Refuses a request that was just denied, or that would be one too many. The caller has locked
/// the principal.
pub(super) async fn admit(
    server: &Server,
    tx: &mut Tx,
    approval: &Approval,
    fingerprint: &str,
) -> Result<()> {
    let now = server.now();
    let denied = "SELECT id FROM approvals
                  WHERE state = 'denied' AND fingerprint = $1 AND decided_at > $2 LIMIT 1";
    let since = now - server.lifetimes.denial.get();
    if tx.optional::<String>(denied, &[&fingerprint, &since]).await?.is_some() {
        return Err(Error::Denied("this same request was denied a moment ago"));
    }
    let outstanding = "SELECT COUNT(*), COUNT(CASE WHEN client_id = $3 THEN 1 END) FROM approvals
                       WHERE state = 'pending' AND principal = $1 AND expires_at > $2
                           AND fingerprint IS NOT NULL";
    let (from_all, from_this): (i64, i64) =
        tx.one(outstanding, &[&approval.principal, &now, &approval.client_id]).await?;
    let limits = &server.limits;
    if from_this >= limits.prompts_per_client.into() || from_all >= limits.prompts_per_person.into()
    {
        let description = "too many requests are already waiting for this person";
        return Err(Error::SlowDown(description, RETRY_WHEN_FULL));
    }
    // Requests with a short timeout would stay under those limits, and each sends a notification.
    let ignored = "SELECT COUNT(*) FROM approvals
                   WHERE state = 'pending' AND principal = $1 AND client_id = $2
                       AND expires_at > $3 AND expires_at <= $4 AND fingerprint IS NOT NULL";
    let since = now - IGNORED_WINDOW;
    let ignored: i64 =
        tx.one(ignored, &[&approval.principal, &approval.client_id, &since, &now]).await?;
    if ignored >= limits.ignored_per_client.into() {
        let description = "too many of this client's requests have expired unanswered";
        return Err(Error::SlowDown(description, RETRY_WHEN_IGNORED));
    }
    Ok(())
}
