//! An owner's hold on a client that acts as itself.
//!
//! Its tokens have no connection to end, and an ending of the client's id could not be taken back.
//! So they descend from a *run*, which lasts until the owner next stops the client.

use jiff::Timestamp;
use sayso_db::{Json, Sql, Tx};
use sayso_protocol::ending::EndReason;

use super::Registration;
use crate::audit::Entry;
use crate::error::{Result, unauthorized_client};
use crate::party::Party;
use crate::{approvals, endings, works};

pub struct Owned {
    pub id: String,
    pub name: String,
    pub stopped_at: Option<Timestamp>,
}

/// Public clients are left out, as they cannot act as themselves.
pub async fn owned_by(sql: &mut Sql, owner: &str) -> Result<Vec<Owned>> {
    let query = r#"SELECT id, registration, stopped_at FROM clients
                   WHERE owner = $1 AND removed_at IS NULL AND credential <> '"none"'
                   ORDER BY created_at, id"#;
    let rows: Vec<(_, Json<Registration>, _)> = sql.all(query, &[&owner]).await?;
    let owned = |(id, Json(Registration { name, .. }), stopped_at)| Owned { id, name, stopped_at };
    Ok(rows.into_iter().map(owned).collect())
}

fn run_id(client_id: &str, number: i64) -> String {
    format!("{client_id}.{number}")
}

/// The id that a client's own tokens descend from. An error while it is stopped.
pub async fn current_run(sql: &mut Sql, id: &str) -> Result<String> {
    let query = "SELECT run FROM clients WHERE id = $1 AND stopped_at IS NULL";
    let number = sql.optional(query, &[&id]).await?.ok_or_else(|| {
        unauthorized_client("this client is stopped, until its owner resumes it on their home page")
    })?;
    Ok(run_id(id, number))
}

/// Ends what the client holds as itself. What it does for other people goes on.
pub async fn stop(tx: &mut Tx, id: &str, owner: &str, by: &Party) -> Result<()> {
    let stop = "UPDATE clients SET stopped_at = $3
                WHERE id = $1 AND owner = $2 AND stopped_at IS NULL RETURNING run";
    let now = tx.now();
    let Some(number) = tx.optional(stop, &[&id, &owner, &now]).await? else { return Ok(()) };
    approvals::close_for_client_itself(tx, id).await?;
    for work in works::open_works_of(tx, owner).await? {
        if work.client_id == id && work.sub.is_none() {
            works::end(tx, &work, EndReason::Withdrawn, by).await?;
        }
    }
    endings::announce(tx, &run_id(id, number), None, EndReason::Revoked);
    Entry::ending(tx, "client.stopped", by, id).about(Some(owner), Some(id)).record(tx).await
}

/// Lets the client get tokens again. Those of earlier runs stay ended.
pub async fn resume(tx: &mut Tx, id: &str, owner: &str) -> Result<()> {
    let resume = "UPDATE clients SET stopped_at = NULL, run = run + 1
                  WHERE id = $1 AND owner = $2 AND stopped_at IS NOT NULL";
    if tx.execute(resume, &[&id, &owner]).await? == 0 {
        return Ok(());
    }
    let entry = Entry::change(tx, "client.resumed", &Party::Person(owner.to_owned()), id);
    entry.about(Some(owner), Some(id)).record(tx).await
}
