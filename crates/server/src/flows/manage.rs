//! An operator's changes to clients, and the record of those that other parts make.

use sayso_db::{Db, Sql, Tx};
use sayso_protocol::ending::EndReason;
use sayso_protocol::{secret, text};

use super::end;
use crate::model::audit::{Entry, Event, Noun, Verb};
use crate::model::client::{
    self, Client, Credential, MAX_NAME_CHARS, Registration, StoredCredential,
};
use crate::model::error::{AdminError, Result};
use crate::model::party::Party;
use crate::store::locks::on_conflict;
use crate::store::{approvals, audit, clients, connections, endings, instances, locks, people};

pub struct NewClient {
    /// A user name.
    pub owner: Option<String>,
    pub credential: Credential,
    pub registration: Registration,
}

/// Returns the client's id, and its secret if it has one. The secret is not kept.
pub async fn add_client(
    db: &Db,
    by: &Party,
    new: NewClient,
) -> Result<(String, Option<String>), AdminError> {
    check(&new.registration).map_err(AdminError::Refused)?;
    let (credential, client_secret) = match new.credential {
        Credential::None => (StoredCredential::None, None),
        Credential::Keys(text) => {
            (StoredCredential::Keys(client::public_keys(&text).map_err(AdminError::Refused)?), None)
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
    let client = Client { id: secret::id(), owner, credential, registration: new.registration };
    clients::insert(&mut tx, &client, None).await?;
    record(&mut tx, Verb::Added, by, &client.id, &client.registration.name).await?;
    tx.commit().await?;
    Ok((client.id, client_secret))
}

fn check(registration: &Registration) -> Result<(), String> {
    let name = &registration.name;
    if name.is_empty() || text::plain(name, MAX_NAME_CHARS) != *name {
        return Err(format!(
            "a client's name is one line of 1 to {MAX_NAME_CHARS} visible characters"
        ));
    }
    registration.redirect_uris.iter().try_for_each(|uri| {
        client::check_redirect(uri).map_err(|problem| format!("the redirect URI `{uri}` {problem}"))
    })
}

/// Ends everything that the client holds.
pub async fn remove_client(db: &Db, by: &Party, id: &str) -> Result<(), AdminError> {
    on_conflict(|| async {
        let mut tx = locks::whole_client(db, id).await?;
        if !clients::remove(&mut tx, id).await? {
            return Err(unknown(id));
        }
        approvals::close_for_client(&mut tx, id).await?;
        for held in instances::topmost_held_by(&mut tx, id).await? {
            end::instance_as(&mut tx, &held, (EndReason::Terminated, EndReason::Revoked), by, None)
                .await?;
        }
        for connection in connections::of_client(&mut tx, id).await? {
            end::connection(&mut tx, &connection.id, by).await?;
        }
        endings::announce(&mut tx, id, None, EndReason::Revoked);
        let name = clients::name_of(&mut tx, id).await?;
        record(&mut tx, Verb::Removed, by, id, &name).await?;
        Ok(tx.commit().await?)
    })
    .await
}

/// Lists `delegate` as one that `id` may hand work to, or takes it off the list. What it holds
/// already stays until that ends.
pub async fn set_delegate(
    db: &Db,
    by: &Party,
    id: &str,
    delegate: &str,
    is_listed: bool,
) -> Result<(), AdminError> {
    let mut tx = locks::whole_client(db, id).await?;
    let mut registration = added_by_operator(&mut tx, id).await?.registration;
    let count = registration.delegates.len();
    registration.delegates.retain(|listed| listed != delegate);
    if is_listed {
        require_confidential(&mut tx, delegate).await?;
        registration.delegates.push(delegate.to_owned());
    } else if registration.delegates.len() == count {
        return Err(AdminError::Refused(format!("`{delegate}` is not a delegate of `{id}`")));
    }
    clients::set_registration(&mut tx, id, &registration).await?;
    let verb = if is_listed { Verb::DelegateAdded } else { Verb::DelegateRemoved };
    record(&mut tx, verb, by, id, delegate).await?;
    Ok(tx.commit().await?)
}

async fn record(tx: &mut Tx, verb: Verb, by: &Party, id: &str, name: &str) -> Result<()> {
    audit::record(tx, Entry::new(Noun::Client, verb, by, id).about(None, Some(id)).naming(name))
}

async fn require_confidential(sql: &mut Sql, id: &str) -> Result<(), AdminError> {
    if added_by_operator(sql, id).await?.is_public() {
        return Err(AdminError::Refused(format!("`{id}` is public, so it cannot be a delegate")));
    }
    Ok(())
}

/// Delegation passes a work on with no new consent, so it is only among clients that are known.
async fn added_by_operator(sql: &mut Sql, id: &str) -> Result<Client, AdminError> {
    let client = clients::find(sql, id).await?.ok_or_else(|| unknown(id))?;
    if client.registration.self_registered {
        let problem = format!("`{id}` registered itself, so it can take no part in delegation");
        return Err(AdminError::Refused(problem));
    }
    Ok(client)
}

fn unknown(id: &str) -> AdminError {
    AdminError::Refused(format!("no client has the id `{id}`; see `sayso client list`"))
}

/// For a change to a key or a charge.
pub async fn record_change(
    db: &Db,
    by: &Party,
    Event(noun, verb): Event,
    subject: &str,
    name: &str,
) -> Result<(), AdminError> {
    let mut tx = db.write().await?;
    audit::record(&mut tx, Entry::new(noun, verb, by, subject).naming(name))?;
    Ok(tx.commit().await?)
}
