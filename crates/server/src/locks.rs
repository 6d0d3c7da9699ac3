//! The locks that a transaction takes before it writes. They always come in this order:
//!
//! 1. The administrative guardrails.
//! 2. One client.
//! 3. People, by `sub`. A person's lock covers the connections, works and approvals in their name.
//! 4. One grant.
//!
//! So transactions cannot wait for each other in a circle, and whatever gives authority comes
//! wholly before or after whatever ends it. Taking a lock again costs only the query.

use sayso_db::Tx;

use crate::error::Result;

const GUARDRAILS: &str = "guardrails";

/// To end, or change, what is in one person's name.
pub async fn person(tx: &mut Tx, sub: &str) -> Result<()> {
    // The row, since PostgreSQL has room for only a few thousand named locks.
    tx.execute("UPDATE people SET epoch = epoch WHERE sub = $1", &[&sub]).await?;
    Ok(())
}

/// To give a client something in a person's name. Other people's requests go on meanwhile.
pub async fn client_for(tx: &mut Tx, client_id: &str, subs: &[&str]) -> Result<()> {
    tx.lock_shared(GUARDRAILS).await?;
    tx.lock_shared(client_id).await?;
    people(tx, subs.iter().copied().map(str::to_owned).collect()).await
}

/// To end a client's works, whoever they are for. Also locks `subs`.
pub async fn works_of_client(tx: &mut Tx, client_id: &str, subs: &[&str]) -> Result<()> {
    let query = "SELECT DISTINCT principal FROM instances
                 WHERE client_id = $1 AND ended_at IS NULL AND expires_at > $2";
    client_and(tx, client_id, query, subs).await
}

/// To end all that a client holds or has asked for.
pub async fn whole_client(tx: &mut Tx, client_id: &str) -> Result<()> {
    let query = "SELECT principal FROM instances
                 WHERE client_id = $1 AND ended_at IS NULL AND expires_at > $2
                 UNION SELECT principal FROM approvals
                 WHERE client_id = $1 AND state IN ('pending', 'approved') AND expires_at > $2
                 UNION SELECT sub FROM connections WHERE client_id = $1 AND ended_at IS NULL
                 UNION SELECT owner FROM clients WHERE id = $1 AND owner IS NOT NULL";
    client_and(tx, client_id, query, &[]).await
}

/// To end anybody's works.
pub async fn all_works(tx: &mut Tx) -> Result<()> {
    tx.lock(GUARDRAILS).await?;
    let query = "SELECT DISTINCT principal FROM instances
                 WHERE parent_id IS NULL AND ended_at IS NULL AND expires_at > $1";
    let now = tx.now();
    let subs = tx.all(query, &[&now]).await?;
    people(tx, subs).await
}

/// To change a grant's refresh tokens.
pub async fn grant(tx: &mut Tx, id: &str) -> Result<()> {
    Ok(tx.lock(id).await?)
}

/// Once the client is locked, nobody can join the people whom `query` finds.
async fn client_and(tx: &mut Tx, client_id: &str, query: &str, more: &[&str]) -> Result<()> {
    tx.lock_shared(GUARDRAILS).await?;
    tx.lock(client_id).await?;
    let now = tx.now();
    let mut subs: Vec<String> = tx.all(query, &[&client_id, &now]).await?;
    subs.extend(more.iter().copied().map(str::to_owned));
    people(tx, subs).await
}

async fn people(tx: &mut Tx, mut subs: Vec<String>) -> Result<()> {
    subs.sort();
    subs.dedup();
    for sub in subs {
        person(tx, &sub).await?;
    }
    Ok(())
}
