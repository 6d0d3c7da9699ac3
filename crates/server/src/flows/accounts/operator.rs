//! What an operator does with people's accounts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sayso_db::{Db, MasterKey};
use sayso_net::{Outbound, Shutdown};
use sayso_protocol::Identifier;
use sayso_protocol::account::{Loan, connect_page};

use super::{lend, unlink};
use crate::flows::server::{Server, Settings, open_keys};
use crate::model::account::Account;
use crate::model::error::AdminError;
use crate::model::party::Party;
use crate::store::{accounts, locks, people};

/// Each with its person's user name.
pub async fn list_accounts(
    db: &Db,
    username: Option<&str>,
) -> Result<Vec<(String, Account)>, AdminError> {
    let mut sql = db.read();
    let sub = match username {
        Some(name) => Some(people::require_named(&mut sql, name).await?.sub),
        None => None,
    };
    let found = accounts::all(&mut sql, sub.as_deref()).await?;
    let people = people::list_people(db).await?.into_iter();
    let names: HashMap<_, _> = people.map(|it| (it.sub, it.username)).collect();
    let named = |it: Account| (names.get(&it.sub).cloned().unwrap_or_default(), it);
    Ok(found.into_iter().map(named).collect())
}

/// Gives the account, with its person's user name.
pub async fn unlink_account(
    db: &Db,
    by: &Party,
    id: &str,
) -> Result<(String, Account), AdminError> {
    let found = list_accounts(db, None).await?.into_iter().find(|(_, it)| it.id == id);
    let unknown =
        || AdminError::Refused(format!("no account has the id `{id}`; see `sayso account list`"));
    let (username, account) = found.ok_or_else(unknown)?;
    let mut tx = locks::person(db, Some(&account.sub)).await?;
    unlink::one(&mut tx, &account, by).await?;
    tx.commit().await?;
    Ok((username, account))
}

/// A person's `sub` and access token, for a command that must ask the API itself.
pub async fn borrow_token(
    (db, master, outbound): (Db, &MasterKey, &Outbound),
    settings: Settings,
    resource: &Identifier,
    username: &str,
) -> Result<(String, String), AdminError> {
    let sub = people::require_named(&mut db.read(), username).await?.sub;
    let (keys, shutdown) =
        (open_keys(&db, master, &settings.notifications).await?, Shutdown::default());
    let server = Arc::new(Server::new(settings, db, keys, outbound, shutdown.clone(), 1));
    let loan = match server.resources.with_account_at(resource.as_str()) {
        Some(resource) => lend::lend(&server, &resource, &sub, None).await,
        None => Ok(Loan::Missing),
    };
    shutdown.run(Duration::ZERO).await;
    match loan? {
        Loan::Linked { token, .. } => Ok((sub, token)),
        Loan::Unavailable => Err(AdminError::Refused(format!(
            "the account of {username} cannot be renewed just now"
        ))),
        Loan::Missing | Loan::Lapsed => Err(AdminError::Refused(format!(
            "{username} has no working account there; they can link one at {}",
            server.issuer.join(&connect_page(resource))
        ))),
    }
}
