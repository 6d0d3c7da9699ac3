//! Withdrawing the approvals that are still open when what they rest on ends.

use sayso_db::{Event, Tx};
use sayso_protocol::Identifier;

use super::Kind;
use super::store::{self, TOPIC};
use crate::error::Result;
use crate::party::Party;

macro_rules! withdraw {
    ($condition:literal) => {
        concat!(
            "UPDATE approvals SET state = 'withdrawn'
             WHERE state IN ('pending', 'approved') AND expires_at > $2 AND ",
            $condition,
            " RETURNING id, principal, assignee"
        )
    };
}

/// The steps inside a work or any of its tasks, found without going through the tasks.
pub async fn close_for_work(tx: &mut Tx, work_id: &str) -> Result<()> {
    let update = withdraw!(
        "(SELECT work_id FROM instances WHERE instances.id = approvals.instance_id) = $1"
    );
    close(tx, update, work_id).await.map(drop)
}

/// The steps inside an instance, or inside any below it.
pub async fn close_for_instance(tx: &mut Tx, instance_id: &str) -> Result<()> {
    let update = withdraw!(
        "instance_id IN (
             WITH RECURSIVE below (link) AS (
                 SELECT id FROM instances WHERE id = $1
                 UNION ALL
                 SELECT id FROM below JOIN instances ON parent_id = link
             )
             SELECT link FROM below
         )"
    );
    close(tx, update, instance_id).await.map(drop)
}

pub async fn close_for_connection(tx: &mut Tx, connection_id: &str) -> Result<()> {
    close(tx, withdraw!("connection_id = $1"), connection_id).await.map(drop)
}

/// The works that were asked for elsewhere and also name `resource`. Each would connect the agent
/// there again, perhaps on somebody else's word.
pub async fn close_works_at(
    tx: &mut Tx,
    client_id: &str,
    sub: &str,
    resource: &Identifier,
) -> Result<()> {
    for approval in store::open_between(tx, client_id, sub).await? {
        let is_work = matches!(approval.request.kind, Kind::Work { .. });
        if is_work && approval.places().contains(resource) {
            close_one(tx, &approval.id).await?;
        }
    }
    Ok(())
}

pub async fn close_one(tx: &mut Tx, id: &str) -> Result<()> {
    close(tx, withdraw!("id = $1"), id).await.map(drop)
}

pub async fn close_for_client(tx: &mut Tx, client_id: &str) -> Result<()> {
    close(tx, withdraw!("client_id = $1"), client_id).await.map(drop)
}

/// Leaves what the client has asked on behalf of a person.
pub async fn close_for_client_itself(tx: &mut Tx, client_id: &str) -> Result<()> {
    close(tx, withdraw!("client_id = $1 AND sub IS NULL"), client_id).await.map(drop)
}

pub async fn close_for_principal(tx: &mut Tx, sub: &str) -> Result<()> {
    close(tx, withdraw!("principal = $1"), sub).await.map(drop)
}

/// Takes back an approval that the agent has not collected. False if that is too late.
pub async fn take_back(tx: &mut Tx, id: &str) -> Result<bool> {
    close(tx, withdraw!("id = $1 AND state = 'approved'"), id).await
}

/// Whether there was any to withdraw.
async fn close(tx: &mut Tx, update: &str, key: &str) -> Result<bool> {
    let now = tx.now();
    let closed: Vec<(String, String, Party)> = tx.all(update, &[&key, &now]).await?;
    for (id, principal, assignee) in &closed {
        store::wake_pages(tx, principal, assignee);
        tx.announce(Event::changed(TOPIC, id, now));
    }
    Ok(!closed.is_empty())
}
