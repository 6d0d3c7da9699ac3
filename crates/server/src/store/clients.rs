//! The rows of clients.
//!
//! The tokens of a client that acts as itself have no connection to end, and an ending of its id
//! could not be taken back. So they descend from a *run*, which lasts until its owner next stops it.

use jiff::Timestamp;
use sayso_db::{Db, FromRow, Json, Row, Skipped, Sql, Tx};

use crate::model::client::{Client, Owned, Registration};
use crate::model::error::{
    AdminError, DISCONNECTED, Error, Result, invalid_request, unauthorized_client,
};

impl FromRow for Client {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let (id, owner, Json(credential), Json(registration)) = row.take()?;
        Ok(Self { id, owner, credential, registration })
    }
}

const BY_ID: &str = "SELECT id, owner, credential, registration, run, stopped_at, removed_at FROM clients WHERE id = $1";

/// With its run, when it was stopped, and when it was removed.
type Stored = (Client, i64, Option<Timestamp>, Option<Timestamp>);

async fn stored(sql: &mut Sql, id: &str) -> Result<Option<Stored>> {
    Ok(sql.look_up(BY_ID, &[&id]).await?)
}

pub fn prefetch(tx: &mut Tx, id: &str) -> Result<()> {
    Ok(tx.prefetch(BY_ID, &[&id])?)
}

pub async fn find(sql: &mut Sql, id: &str) -> Result<Option<Client>> {
    Ok(stored(sql, id).await?.filter(|(.., removed_at)| removed_at.is_none()).map(|it| it.0))
}

/// For a caller that holds the client's lock, and authenticated it before taking that.
pub async fn require_present(sql: &mut Sql, id: &str) -> Result<()> {
    let found: Option<(Skipped<4>, i64, Option<i64>, Option<i64>)> =
        sql.look_up(BY_ID, &[&id]).await?;
    found
        .filter(|(.., removed_at)| removed_at.is_none())
        .map(drop)
        .ok_or(Error::Denied(DISCONNECTED))
}

/// Also for a client that has been removed.
pub async fn is_self_registered(sql: &mut Sql, id: &str) -> Result<bool> {
    Ok(recorded(sql, id).await?.is_some_and(|it| it.registration.self_registered))
}

/// Its label, also for a client that has been removed.
pub async fn name_of(sql: &mut Sql, id: &str) -> Result<String> {
    Ok(on_record(sql, id).await?.label())
}

/// A client that may have been removed. It is for showing, and never for deciding.
pub async fn on_record(sql: &mut Sql, id: &str) -> Result<Client> {
    recorded(sql, id).await?.ok_or_else(|| Error::internal("a client is missing from the database"))
}

/// For an id that a resource gave, which may be no client's.
pub async fn recorded(sql: &mut Sql, id: &str) -> Result<Option<Client>> {
    Ok(stored(sql, id).await?.map(|it| it.0))
}

pub async fn list_clients(db: &Db) -> Result<Vec<Client>, AdminError> {
    let query = "SELECT id, owner, credential, registration FROM clients
                 WHERE removed_at IS NULL ORDER BY created_at, id";
    Ok(db.read().all(query, &[]).await?)
}

/// Public clients are left out, as they cannot act as themselves.
pub async fn owned_by(sql: &mut Sql, owner: &str) -> Result<Vec<Owned>> {
    let query = r#"SELECT id, stopped_at FROM clients
                   WHERE owner = $1 AND removed_at IS NULL AND credential <> '"none"'
                   ORDER BY created_at, id"#;
    let rows: Vec<(_, _)> = sql.all(query, &[&owner]).await?;
    Ok(rows.into_iter().map(|(id, stopped_at)| Owned { id, stopped_at }).collect())
}

fn run_id(client_id: &str, number: i64) -> String {
    format!("{client_id}.{number}")
}

/// The id that a client's own tokens descend from. An error while it is stopped.
pub async fn current_run(sql: &mut Sql, id: &str) -> Result<String> {
    let found: Option<(Skipped<4>, i64, Option<i64>)> = sql.look_up(BY_ID, &[&id]).await?;
    let (_, number, _) =
        found.filter(|(.., stopped_at)| stopped_at.is_none()).ok_or_else(|| {
            unauthorized_client(
                "this client is stopped, until its owner resumes it on their home page",
            )
        })?;
    Ok(run_id(id, number))
}

/// Saves a client from pruning, since a person's records are about to name it.
pub async fn keep(tx: &mut Tx, client: &Client) -> Result<()> {
    let keep = "UPDATE clients SET unused_until = NULL WHERE id = $1";
    if client.registration.self_registered && tx.execute(keep, &[&client.id]).await? == 0 {
        return Err(invalid_request("this registration has lapsed; start again from the agent"));
    }
    Ok(())
}

/// `unused_until` is for a client that is pruned unless a person connects it by then.
pub async fn insert(tx: &mut Tx, client: &Client, unused_until: Option<Timestamp>) -> Result<()> {
    let insert =
        "INSERT INTO clients (id, owner, credential, registration, created_at, unused_until)
                  VALUES ($1, $2, $3, $4, $5, $6)";
    let (Client { id, owner, credential, registration }, now) = (client, tx.now());
    tx.execute(insert, &[id, owner, &Json(credential), &Json(registration), &now, &unused_until])
        .await?;
    Ok(())
}

/// For a client whose id is a URL: until when its document is fresh, and when it was removed.
pub async fn freshness(sql: &mut Sql, id: &str) -> Result<Option<(Timestamp, Option<Timestamp>)>> {
    Ok(sql.optional("SELECT fresh_until, removed_at FROM clients WHERE id = $1", &[&id]).await?)
}

pub async fn refresh(
    tx: &mut Tx,
    client: &Client,
    fresh_until: Timestamp,
    unused_until: Timestamp,
) -> Result<()> {
    let upsert = "INSERT INTO clients (id, credential, registration, created_at, fresh_until, unused_until)
                  VALUES ($1, $2, $3, $4, $5, $6)
                  ON CONFLICT (id) DO UPDATE SET credential = $2, registration = $3, fresh_until = $5,
                      unused_until = CASE WHEN clients.unused_until IS NOT NULL THEN $6 END";
    let (credential, registration) = (Json(&client.credential), Json(&client.registration));
    let (id, now) = (&client.id, tx.now());
    tx.execute(upsert, &[id, &credential, &registration, &now, &fresh_until, &unused_until])
        .await?;
    Ok(())
}

pub async fn set_registration(tx: &mut Tx, id: &str, registration: &Registration) -> Result<()> {
    let update = "UPDATE clients SET registration = $2 WHERE id = $1";
    Ok(tx.execute(update, &[&id, &Json(registration)]).await.map(drop)?)
}

/// Its row stays, for the records that name it. False if there is no such client.
pub async fn remove(tx: &mut Tx, id: &str) -> Result<bool> {
    let remove = "UPDATE clients SET removed_at = $2, unused_until = NULL
                  WHERE id = $1 AND removed_at IS NULL";
    tx.execute("DELETE FROM client_connections WHERE client_id = $1", &[&id]).await?;
    let now = tx.now();
    Ok(tx.execute(remove, &[&id, &now]).await? == 1)
}

/// Gives the id of the run that this ends.
pub async fn stop(tx: &mut Tx, id: &str, owner: &str) -> Result<Option<String>> {
    let stop = "UPDATE clients SET stopped_at = $3
                WHERE id = $1 AND owner = $2 AND stopped_at IS NULL RETURNING run";
    let now = tx.now();
    Ok(tx.optional(stop, &[&id, &owner, &now]).await?.map(|number| run_id(id, number)))
}

/// Begins a new run. The tokens of earlier ones stay ended.
pub async fn resume(tx: &mut Tx, id: &str, owner: &str) -> Result<bool> {
    let resume = "UPDATE clients SET stopped_at = NULL, run = run + 1
                  WHERE id = $1 AND owner = $2 AND stopped_at IS NOT NULL";
    Ok(tx.execute(resume, &[&id, &owner]).await? == 1)
}
