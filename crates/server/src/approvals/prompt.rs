//! Putting an agent's request before a person, without letting it pester them.

use std::time::Duration;

use sayso_db::{Sql, Tx};
use sayso_protocol::Identifier;

use super::{Approval, store};
use crate::clients::Client;
use crate::error::{Error, Result, invalid_scope};
use crate::{Server, connections};

const RETRY_WHEN_FULL: Duration = Duration::from_secs(10);

/// Who decides, and through which connection: the person acted for, or else the client's owner.
pub async fn approver_for(
    sql: &mut Sql,
    client: &Client,
    sub: Option<&str>,
    resource: &Identifier,
) -> Result<(String, Option<String>)> {
    match (sub, &client.owner) {
        (Some(sub), _) => {
            Ok((sub.to_owned(), Some(connections::require(sql, sub, &client.id, resource).await?)))
        }
        (None, Some(owner)) => Ok((owner.clone(), None)),
        (None, None) => Err(invalid_scope("this client has no owner who could approve for it")),
    }
}

/// `fingerprint` is equal for requests that ask the same of the same person.
pub async fn prompt(
    server: &Server,
    tx: &mut Tx,
    approval: &Approval,
    handle: &str,
    fingerprint: &str,
) -> Result<()> {
    let now = server.now();
    tx.lock(&approval.approver).await?;
    let denied = "SELECT id FROM approvals
                  WHERE state = 'denied' AND fingerprint = $1 AND decided_at > $2 LIMIT 1";
    let since = now - server.lifetimes.denial.get();
    if tx.optional::<String>(denied, &[&fingerprint, &since]).await?.is_some() {
        return Err(Error::Denied("the person denied this same request a moment ago"));
    }
    let outstanding = "SELECT COUNT(*), COUNT(CASE WHEN client_id = $3 THEN 1 END) FROM approvals
                       WHERE state = 'pending' AND approver = $1 AND expires_at > $2
                           AND fingerprint IS NOT NULL";
    let (from_all, from_this): (i64, i64) =
        tx.one(outstanding, &[&approval.approver, &now, &approval.client_id]).await?;
    let limits = &server.limits;
    if from_this >= limits.prompts_per_agent.into() || from_all >= limits.prompts_per_person.into()
    {
        let description = "too many requests are already waiting for this person";
        return Err(Error::SlowDown(description, RETRY_WHEN_FULL));
    }
    store::insert(tx, approval, Some(handle), Some(fingerprint)).await
}
