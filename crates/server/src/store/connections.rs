//! Connections, and who came first at each resource. A client that acts as itself has a connection
//! of another kind at each, so that its tokens for one can be ended alone.

use sayso_db::{FromRow, Row, Sql, Tx};
use sayso_protocol::{Identifier, secret};

use super::instances;
use crate::model::error::{Result, invalid_scope};
use crate::model::grant::Connection;
use crate::model::instance::Lineage;
use crate::model::party::Party;

macro_rules! select {
    ($condition:literal) => {
        concat!(
            "SELECT id, sub, client_id, resource, created_at, default_work FROM connections WHERE ",
            $condition,
            " AND ended_at IS NULL ORDER BY created_at, id"
        )
    };
}

impl FromRow for Connection {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let ((id, sub, client_id), (resource, created_at, default_work)) = row.take()?;
        Ok(Self { id, sub, client_id, resource, created_at, default_work })
    }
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
    Ok(sql.optional(select!("id = $1"), &[&id]).await?)
}

/// Does nothing if there is a live one.
pub async fn insert(tx: &mut Tx, sub: &str, client_id: &str, resource: &Identifier) -> Result<()> {
    let insert = "INSERT INTO connections (id, sub, client_id, resource, created_at)
                  VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
    let now = tx.now();
    Ok(tx.execute(insert, &[&secret::id(), &sub, &client_id, resource, &now]).await.map(drop)?)
}

/// A person's live connections, the oldest first.
pub async fn of_person(sql: &mut Sql, sub: &str) -> Result<Vec<Connection>> {
    Ok(sql.all(select!("sub = $1"), &[&sub]).await?)
}

pub async fn of_client(sql: &mut Sql, client_id: &str) -> Result<Vec<Connection>> {
    Ok(sql.all(select!("client_id = $1"), &[&client_id]).await?)
}

/// False if it had ended already.
pub async fn end(tx: &mut Tx, id: &str) -> Result<bool> {
    let (end, now) =
        ("UPDATE connections SET ended_at = $2 WHERE id = $1 AND ended_at IS NULL", tx.now());
    Ok(tx.execute(end, &[&id, &now]).await? == 1)
}

pub async fn set_default_work(tx: &mut Tx, id: &str, work_id: &str) -> Result<()> {
    let update = "UPDATE connections SET default_work = $2 WHERE id = $1";
    Ok(tx.execute(update, &[&id, &work_id]).await.map(drop)?)
}

/// The connection's latest default work, which may have ended.
pub async fn default_work(sql: &mut Sql, connection_id: &str) -> Result<Option<Lineage>> {
    let query = "SELECT default_work FROM connections WHERE id = $1 AND default_work IS NOT NULL";
    match sql.optional::<String>(query, &[&connection_id]).await? {
        Some(work_id) => instances::find(sql, &work_id).await,
        None => Ok(None),
    }
}

pub async fn of_client_itself(
    sql: &mut Sql,
    client_id: &str,
    resource: &Identifier,
) -> Result<Option<String>> {
    let query = "SELECT id FROM client_connections WHERE client_id = $1 AND resource = $2";
    Ok(sql.look_up(query, &[&client_id, resource]).await?)
}

/// Gives its id, also if there was one.
pub async fn insert_own(tx: &mut Tx, client_id: &str, resource: &Identifier) -> Result<String> {
    let upsert = "INSERT INTO client_connections (id, client_id, resource) VALUES ($1, $2, $3)
                  ON CONFLICT (client_id, resource) DO UPDATE SET client_id = $2 RETURNING id";
    Ok(tx.one(upsert, &[&secret::id(), &client_id, resource]).await?)
}

pub async fn end_own(tx: &mut Tx, id: &str) -> Result<Option<(String, Identifier)>> {
    let end = "DELETE FROM client_connections WHERE id = $1 RETURNING client_id, resource";
    Ok(tx.optional(end, &[&id]).await?)
}

/// The id, client and resource of each. With `None`, those of the clients that have no owner.
pub async fn of_owner(
    sql: &mut Sql,
    owner: Option<&str>,
) -> Result<Vec<(String, String, Identifier)>> {
    let owned = "SELECT id, client_id, resource FROM client_connections
                 WHERE client_id IN (SELECT id FROM clients WHERE owner = $1)";
    let ownerless = "SELECT client_connections.id, client_id, resource
                     FROM client_connections JOIN clients ON clients.id = client_id
                     WHERE owner IS NULL";
    Ok(match owner {
        Some(owner) => sql.all(owned, &[&owner]).await?,
        None => sql.all(ownerless, &[]).await?,
    })
}

pub struct ResourceRecord {
    pub first_party: Option<Party>,
    pub has_shared_account: Option<bool>,
}

impl ResourceRecord {
    const BY_ID: &str = "SELECT first_party, has_shared_account FROM resources WHERE id = $1";

    pub fn prefetch(tx: &mut Tx, resource: &Identifier) -> Result<()> {
        Ok(tx.prefetch(Self::BY_ID, &[resource])?)
    }

    pub async fn of(sql: &mut Sql, resource: &Identifier) -> Result<Self> {
        let (first_party, has_shared_account) =
            sql.look_up(Self::BY_ID, &[resource]).await?.unwrap_or_default();
        Ok(Self { first_party, has_shared_account })
    }
}

/// Kept for every resource, since one can be given a credential later.
pub async fn claim_first(tx: &mut Tx, resource: &Identifier, party: &Party) -> Result<()> {
    if ResourceRecord::of(tx, resource).await?.first_party.is_none() {
        let claim = "INSERT INTO resources (id, first_party) VALUES ($1, $2)
                     ON CONFLICT (id) DO UPDATE SET first_party = COALESCE(resources.first_party, $2)";
        tx.execute(claim, &[resource, &party.to_string()]).await?;
    }
    Ok(())
}

pub async fn set_shared(tx: &mut Tx, resource: &Identifier, is_shared: bool) -> Result<()> {
    let upsert = "INSERT INTO resources (id, has_shared_account) VALUES ($1, $2)
                  ON CONFLICT (id) DO UPDATE SET has_shared_account = $2";
    Ok(tx.execute(upsert, &[resource, &is_shared]).await.map(drop)?)
}
