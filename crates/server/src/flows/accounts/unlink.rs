//! Unlinking an account. It stops being used at once, and is then revoked at its service.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use sayso_protocol::ending::EndReason;
use tokio_util::sync::DropGuard;

use super::service::{Granted, Service, Trouble};
use super::{LEASE, backed_off};
use crate::flows::server::Server;
use crate::model::account::{Account, Secrets, Term};
use crate::model::approval::Kind;
use crate::model::audit::Verb;
use crate::model::error::{RETRY_WHEN_UNAVAILABLE, Result};
use crate::model::party::Party;
use crate::model::service::AccountSettings;
use crate::model::service::Revocation;
use crate::model::session::Session;
use crate::store::approvals;
use crate::store::locks::{self, Locked};
use crate::store::{accounts, audit, endings, outbox};

const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);
const AT_ONCE: usize = 8;

/// False if it was unlinked already.
pub async fn end(tx: &mut Locked, account: &Account) -> Result<bool> {
    let Some(serial) = accounts::unlink(tx, account).await? else { return Ok(false) };
    // Their pages name this account, and they hold for no other.
    for approval in approvals::open_for(tx, &account.sub).await? {
        let Kind::Step(step) = &approval.request.kind else { continue };
        let is_in_group = step
            .placing
            .server
            .as_ref()
            .is_some_and(|it| account.resource.is(&approval.resource.join(&format!("/{it}"))));
        if is_in_group || approval.places().contains(&account.resource) {
            approvals::close_one(tx, &approval.id).await?;
        }
    }
    endings::announce(
        tx,
        &account.credential_id_at(serial),
        Some(&account.resource),
        EndReason::Revoked,
    );
    Ok(true)
}

pub async fn one(tx: &mut Locked, account: &Account, by: &Party) -> Result<()> {
    if end(tx, account).await? {
        outbox::clear(tx, &account.id).await?;
        audit::record(tx, super::entry(Verb::Unlinked, by, account))?;
    }
    Ok(())
}

pub async fn all(tx: &mut Locked, sub: &str, by: &Party) -> Result<()> {
    for account in accounts::of_person(tx, sub).await? {
        one(tx, &account, by).await?;
    }
    Ok(())
}

/// An account that is somebody else's is treated like one that is gone already.
pub async fn own(server: &Server, session: &Session, id: &str) -> Result<()> {
    let mut tx = locks::session(&server.db, session).await?;
    let own = accounts::of_person(&mut tx, &session.person.sub).await?;
    if let Some(account) = own.iter().find(|it| it.id == id) {
        one(&mut tx, account, &session.party()).await?;
    }
    tx.commit().await
}

/// Revokes unlinked accounts, also those that a command unlinked, until the guard is dropped.
pub fn watch(server: &Arc<Server>) -> DropGuard {
    let (stop, own) = (server.shutdown.begun.child_token(), Arc::clone(server));
    server.shutdown.tasks.spawn(stop.clone().run_until_cancelled_owned(async move {
        let mut changes = own.db.subscribe(accounts::UNLINKED_TOPIC, None);
        loop {
            let next = revoke_due(&own).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "unlinked accounts cannot be revoked");
                own.now() + RETRY_WHEN_UNAVAILABLE
            });
            tokio::select! {
                () = changes.changed() => {}
                () = own.db.clock().sleep_until(next) => {}
            }
        }
    }));
    stop.drop_guard()
}

pub fn can_revoke(server: &Server, settings: &AccountSettings, account: &Account) -> bool {
    let secrets = server.sealer.unseal::<Secrets>(&account.sealed, &account.owner());
    let found = secrets.ok().and_then(|it| it.client?.revocation_endpoint);
    account.service == settings.fingerprint()
        && settings.oauth().is_some_and(|it| it.revocation_endpoint.is_some() || found.is_some())
}

/// Says when to look again.
async fn revoke_due(server: &Server) -> Result<Timestamp> {
    let (waiting, now) = (accounts::unlinked(&mut server.db.read()).await?, server.now());
    // A lease usually ends long before its time.
    let due_at = |it: &Account| it.retry_at.max(it.leased_until.min(now + Duration::from_secs(1)));
    let next = waiting.iter().map(due_at).min().unwrap_or(now + LONGEST_BACKOFF);
    let due = Vec::from_iter(waiting.into_iter().filter(|it| due_at(it) <= now));
    let tried = stream::iter(due).map(|it| revoke(server, it)).buffer_unordered(AT_ONCE);
    tried.collect::<Vec<_>>().await.into_iter().collect::<Result<()>>().map(|()| next)
}

async fn revoke(server: &Server, mut account: Account) -> Result<()> {
    let (mut tx, until) = (server.db.write().await?, server.now() + LEASE);
    if !accounts::lease(&mut tx, &account, until).await? {
        return Ok(());
    }
    tx.commit().await?;
    account.leased_until = until;
    let resource = server.resources.with_account_at(account.resource.as_str());
    let service = resource.as_ref().and_then(|it| it.service.as_ref());
    let revoked = match service.filter(|it| it.settings.fingerprint() == account.service) {
        Some(service) if shares_grant(server, service, &account).await? => Ok(()),
        Some(service) => {
            let secrets = server.sealer.unseal(&account.sealed, &account.owner())?;
            match live_tokens(server, service, &account, secrets).await? {
                Ok(secrets) => service.revoke(&secrets).await,
                Err(Trouble::Refused(_)) => Ok(()),
                Err(Trouble::Failed(error)) => Err(error),
            }
        }
        None => {
            let (resource, sub) = (account.resource.as_str(), &account.sub);
            tracing::warn!(resource, sub, "an account was not revoked, as its service has changed");
            Ok(())
        }
    };
    let mut tx = server.db.write().await?;
    match revoked {
        Ok(()) => accounts::delete(&mut tx, &account.id).await?,
        Err(error) => {
            let (resource, sub) = (account.resource.as_str(), &account.sub);
            tracing::warn!(resource, sub, %error, "an account could not be revoked, and will be tried again");
            let retry_at = backed_off(&account, server.now(), LONGEST_BACKOFF);
            accounts::release(&mut tx, &account, Some(retry_at)).await?;
        }
    }
    Ok(tx.commit().await?)
}

/// GitHub revokes only by an access token, and knows none that has expired.
async fn live_tokens(
    server: &Server,
    service: &Service,
    account: &Account,
    secrets: Secrets,
) -> Result<Result<Secrets, Trouble>> {
    let needs_live =
        service.settings.oauth().is_some_and(|it| matches!(it.revocation, Revocation::Github));
    let has_expired = account.term.renew_at.is_some_and(|it| it <= server.now());
    let renewal = secrets.client.as_ref().zip(secrets.refresh_token.as_ref());
    let Some((client, token)) = renewal.filter(|_| needs_live && has_expired) else {
        return Ok(Ok(secrets));
    };
    let Granted { secrets, lifetime } = match service.refresh(client, token).await {
        Ok(granted) => granted,
        Err(trouble) => return Ok(Err(trouble)),
    };
    let sealed = server.sealer.seal(&secrets, &account.owner())?;
    let mut tx = server.db.write().await?;
    accounts::replace_tokens(&mut tx, account, &sealed, Term::new(server.now(), lifetime, true))
        .await?;
    tx.commit().await?;
    Ok(Ok(secrets))
}

/// Whether revoking it would end an account that the person still has at another resource.
async fn shares_grant(server: &Server, service: &Service, account: &Account) -> Result<bool> {
    let Some(oauth) =
        service.settings.oauth().filter(|it| matches!(it.revocation, Revocation::WholeGrant))
    else {
        return Ok(false);
    };
    let has_same_client = |other: &Account| {
        let resource = server.resources.with_account_at(other.resource.as_str());
        resource.is_some_and(|it| {
            it.account.iter().filter_map(|it| it.oauth()).any(|it| it.client_id == oauth.client_id)
        })
    };
    let others = accounts::of_person(&mut server.db.read(), &account.sub).await?;
    Ok(others.iter().any(|it| it.name == account.name && has_same_client(it)))
}
