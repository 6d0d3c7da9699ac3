//! Adding and removing clients.

use sayso_db::{Db, Json, Sql};
use sayso_protocol::ending::EndReason;
use sayso_protocol::{secret, text};

use super::keys::public_keys;
use super::name::MAX_NAME_CHARS;
use super::{Client, Credential, Registration, StoredCredential, redirect};
use crate::audit::Entry;
use crate::error::AdminError;
use crate::party::Party;
use crate::{approvals, client_connections, connections, endings, locks, people, retry, works};

pub struct NewClient {
    /// A user name.
    pub owner: Option<String>,
    pub credential: Credential,
    pub registration: Registration,
}

/// Returns the client's id, and its secret if it has one. The secret is not kept.
pub async fn add_client(db: &Db, new: NewClient) -> Result<(String, Option<String>), AdminError> {
    check(&new.registration).map_err(AdminError::Refused)?;
    let (credential, client_secret) = match new.credential {
        Credential::None => (StoredCredential::None, None),
        Credential::Keys(text) => {
            (StoredCredential::Keys(public_keys(&text).map_err(AdminError::Refused)?), None)
        }
        Credential::Secret => StoredCredential::new_secret(),
    };
    let mut tx = db.write().await?;
    let owner = match &new.owner {
        Some(username) => Some(people::require_named(&mut tx, username).await?.sub),
        None => None,
    };
    for delegate in &new.registration.delegates {
        require_confidential(&mut tx, delegate).await?;
    }
    let (id, now) = (secret::id(), tx.now());
    tx.execute(
        "INSERT INTO clients (id, owner, credential, registration, created_at)
         VALUES ($1, $2, $3, $4, $5)",
        &[&id, &owner, &Json(credential), &Json(&new.registration), &now],
    )
    .await?;
    change(&tx, "client.added", &id).saying(new.registration.name).record(&mut tx).await?;
    tx.commit().await?;
    Ok((id, client_secret))
}

fn check(registration: &Registration) -> Result<(), String> {
    let name = &registration.name;
    if name.is_empty() || text::plain(name, MAX_NAME_CHARS) != *name {
        return Err(format!(
            "a client's name is one line of 1 to {MAX_NAME_CHARS} visible characters"
        ));
    }
    registration.redirect_uris.iter().try_for_each(|uri| {
        redirect::check(uri).map_err(|problem| format!("the redirect URI `{uri}` {problem}"))
    })
}

pub async fn list_clients(db: &Db) -> Result<Vec<Client>, AdminError> {
    let query = "SELECT id, owner, credential, registration FROM clients
                 WHERE removed_at IS NULL ORDER BY created_at, id";
    Ok(db.read().all(query, &[]).await?)
}

/// Ends everything that the client holds. Its row stays, for the records that name it.
pub async fn remove_client(db: &Db, id: &str) -> Result<(), AdminError> {
    retry::on_conflict(|| try_remove(db, id)).await
}

async fn try_remove(db: &Db, id: &str) -> Result<(), AdminError> {
    let mut tx = db.write().await?;
    locks::whole_client(&mut tx, id).await?;
    let now = tx.now();
    let remove = "UPDATE clients SET removed_at = $2, unused_until = NULL
                  WHERE id = $1 AND removed_at IS NULL";
    if tx.execute(remove, &[&id, &now]).await? == 0 {
        return Err(unknown(id));
    }
    approvals::close_for_client(&mut tx, id).await?;
    works::end_for_client(&mut tx, id).await?;
    let live = "SELECT id FROM connections WHERE client_id = $1 AND ended_at IS NULL";
    for connection in tx.all::<String>(live, &[&id]).await? {
        connections::end(&mut tx, &connection, &Party::Operator).await?;
    }
    client_connections::forget(&mut tx, id).await?;
    endings::announce(&mut tx, id, None, EndReason::Revoked);
    let name = super::name_of(&mut tx, id).await?;
    change(&tx, "client.removed", id).saying(name).record(&mut tx).await?;
    Ok(tx.commit().await?)
}

/// Lists `delegate` as one that `id` may hand work to, or takes it off the list. What it holds
/// already stays until that ends.
pub async fn set_delegate(
    db: &Db,
    id: &str,
    delegate: &str,
    is_listed: bool,
) -> Result<(), AdminError> {
    let mut tx = db.write().await?;
    tx.lock(id).await?;
    let mut registration = added_by_operator(&mut tx, id).await?.registration;
    let count = registration.delegates.len();
    registration.delegates.retain(|listed| listed != delegate);
    if is_listed {
        require_confidential(&mut tx, delegate).await?;
        registration.delegates.push(delegate.to_owned());
    } else if registration.delegates.len() == count {
        return Err(AdminError::Refused(format!("`{delegate}` is not a delegate of `{id}`")));
    }
    let update = "UPDATE clients SET registration = $2 WHERE id = $1";
    tx.execute(update, &[&id, &Json(registration)]).await?;
    let event = if is_listed { "client.delegate_added" } else { "client.delegate_removed" };
    change(&tx, event, id).saying(delegate).record(&mut tx).await?;
    Ok(tx.commit().await?)
}

fn change(sql: &Sql, event: &str, id: &str) -> Entry {
    Entry::change(sql, event, &Party::Operator, id).about(None, Some(id))
}

async fn require_confidential(sql: &mut Sql, id: &str) -> Result<(), AdminError> {
    if added_by_operator(sql, id).await?.is_public() {
        return Err(AdminError::Refused(format!("`{id}` is public, so it cannot be a delegate")));
    }
    Ok(())
}

/// Delegation passes a work on with no new consent, so it is only among clients that are known.
async fn added_by_operator(sql: &mut Sql, id: &str) -> Result<Client, AdminError> {
    let client = super::find(sql, id).await?.ok_or_else(|| unknown(id))?;
    if client.registration.self_registered {
        let problem = format!("`{id}` registered itself, so it can take no part in delegation");
        return Err(AdminError::Refused(problem));
    }
    Ok(client)
}

fn unknown(id: &str) -> AdminError {
    AdminError::Refused(format!("no client has the id `{id}`; see `sayso client list`"))
}
