//! A connection is a person's consent to one agent at one resource. Every token for that person
//! descends from one.

use sayso_db::{FromRow, Row, Sql, Tx};
use sayso_protocol::ending::EndReason;
use sayso_protocol::{Identifier, secret};

use crate::admission::{self, Candidate};
use crate::audit::Entry;
use crate::error::{Result, invalid_scope};
use crate::party::Party;
use crate::resources::Resource;
use crate::{Server, approvals, endings, works};

pub struct Connection {
    pub id: String,
    pub sub: String,
    pub resource: Identifier,
}

impl FromRow for Connection {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        Ok(Self { id: row.take()?, sub: row.take()?, resource: row.take()? })
    }
}

/// The id of the live connection, which is made if there is none.
pub async fn open(
    server: &Server,
    tx: &mut Tx,
    sub: &str,
    client_id: &str,
    resource: &Resource,
) -> Result<String> {
    admission::admit(server, tx, Candidate::acting_for(client_id, sub), resource).await?;
    let (now, resource) = (tx.now(), resource.id());
    tx.execute(
        "INSERT INTO connections (id, sub, client_id, resource, created_at)
         VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
        &[&secret::id(), &sub, &client_id, resource, &now],
    )
    .await?;
    require(tx, sub, client_id, resource).await
}

/// The id of the live connection, without which nobody is prompted.
pub async fn require(
    sql: &mut Sql,
    sub: &str,
    client_id: &str,
    resource: &Identifier,
) -> Result<String> {
    let query = "SELECT id FROM connections
                 WHERE sub = $1 AND client_id = $2 AND resource = $3 AND ended_at IS NULL";
    sql.optional(query, &[&sub, &client_id, resource]).await?.ok_or_else(|| {
        invalid_scope("that person has not connected this client to the resource; have them log in")
    })
}

pub async fn live(sql: &mut Sql, id: &str) -> Result<Option<Connection>> {
    let query = "SELECT id, sub, resource FROM connections WHERE id = $1 AND ended_at IS NULL";
    Ok(sql.optional(query, &[&id]).await?)
}

/// The id, client and resource of each of a person's live connections.
pub async fn of_person(sql: &mut Sql, sub: &str) -> Result<Vec<(String, String, Identifier)>> {
    let query = "SELECT id, client_id, resource FROM connections
                 WHERE sub = $1 AND ended_at IS NULL ORDER BY id";
    Ok(sql.all(query, &[&sub]).await?)
}

/// Ends a connection with its tokens, works and open approvals. The caller has locked its person.
pub async fn end(tx: &mut Tx, id: &str, by: &Party) -> Result<()> {
    let live =
        "SELECT sub, client_id, resource FROM connections WHERE id = $1 AND ended_at IS NULL";
    let found: Option<(String, String, Identifier)> = tx.optional(live, &[&id]).await?;
    let Some((sub, client_id, resource)) = found else { return Ok(()) };
    approvals::close_for_connection(tx, id).await?;
    approvals::close_works_at(tx, &client_id, &sub, &resource).await?;
    let (end, now) =
        ("UPDATE connections SET ended_at = $2 WHERE id = $1 AND ended_at IS NULL", tx.now());
    if tx.execute(end, &[&id, &now]).await? == 1 {
        works::end_for_connection(tx, &sub, id, by).await?;
        endings::announce(tx, id, Some(&resource), EndReason::Revoked);
        let entry =
            Entry::ending(tx, "connection.ended", by, id).about(Some(&sub), Some(&client_id));
        entry.saying(resource.as_str()).record(tx).await?;
    }
    Ok(())
}
