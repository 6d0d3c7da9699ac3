//! What is stored about a resource: who came first, and whether it has one account for all.

use sayso_db::{Sql, Tx};
use sayso_net::FetchError;
use sayso_protocol::Identifier;

use super::{Allow, Candidate, recheck};
use crate::Server;
use crate::error::{Error, Result};
use crate::party::Party;
use crate::resources::Resource;

pub(super) struct Record {
    pub first_party: Option<Party>,
    pub has_shared_account: Option<bool>,
}

impl Record {
    pub async fn of(sql: &mut Sql, resource: &Identifier) -> Result<Self> {
        let query = "SELECT first_party, has_shared_account FROM resources WHERE id = $1";
        let (first_party, has_shared_account) =
            sql.optional(query, &[resource]).await?.unwrap_or_default();
        Ok(Self { first_party, has_shared_account })
    }
}

/// Kept for every resource, since one can be given a credential later.
pub(super) async fn claim(tx: &mut Tx, resource: &Identifier, party: &Party) -> Result<()> {
    if Record::of(tx, resource).await?.first_party.is_none() {
        let claim = "INSERT INTO resources (id, first_party) VALUES ($1, $2)
                     ON CONFLICT (id) DO UPDATE SET first_party = COALESCE(resources.first_party, $2)";
        tx.execute(claim, &[resource, &party.to_string()]).await?;
    }
    Ok(())
}

/// Reads the resource's metadata, if the candidate's admission may turn on it. Call this before
/// the transaction. While it cannot be read, only the first party gets in.
pub async fn learn(server: &Server, candidate: Candidate<'_>, resource: &Resource) -> Result<()> {
    if !matches!(resource.allow(), Allow::FirstOnlyIfShared) {
        return Ok(());
    }
    let known = Record::of(&mut server.db.read(), resource.id()).await?;
    if known.has_shared_account.is_some() || known.first_party == Some(candidate.party()) {
        return Ok(());
    }
    let is_shared = match resource.metadata_now().await {
        Ok(metadata) => metadata.has_shared_account,
        // It publishes nothing, so it is no gateway.
        Err(error @ FetchError::Status(_)) if !error.is_transient() => false,
        Err(_) => return Ok(()),
    };
    store(server, resource, is_shared).await
}

/// For a resource that has just started or reloaded, and may have been given a credential.
pub async fn learn_anew(server: &Server, resource: &Resource) -> Result<()> {
    if !matches!(resource.allow(), Allow::FirstOnlyIfShared) {
        return Ok(());
    }
    let metadata = resource.metadata_now().await;
    let metadata = metadata.map_err(|error| resource.unreadable(&error, Error::Unavailable))?;
    store(server, resource, metadata.has_shared_account).await
}

async fn store(server: &Server, resource: &Resource, is_shared: bool) -> Result<()> {
    let known = Record::of(&mut server.db.read(), resource.id()).await?;
    if known.has_shared_account != Some(is_shared) {
        let mut tx = server.db.write().await?;
        let store = "INSERT INTO resources (id, has_shared_account) VALUES ($1, $2)
                     ON CONFLICT (id) DO UPDATE SET has_shared_account = $2";
        tx.execute(store, &[resource.id(), &is_shared]).await?;
        tx.commit().await?;
    }
    // Also if that was known, as the last attempt may have failed from here on.
    if is_shared { Box::pin(recheck::everyone(server)).await } else { Ok(()) }
}
