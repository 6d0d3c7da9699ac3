//! Giving a resource a person's access token, and refreshing that when it is due.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use sayso_protocol::account::{Loan, connect_page};
use sayso_protocol::ending::EndReason;
use tokio::time::{Instant, sleep, timeout_at};

use super::service::{Granted, Service, Trouble};
use super::{LEASE, backed_off};
use crate::flows::notify;
use crate::flows::resources::Resource;
use crate::flows::server::Server;
use crate::model::account::{Account, AccountState, Secrets, Term};
use crate::model::audit::Verb;
use crate::model::error::{RETRY_WHEN_UNAVAILABLE, Result};
use crate::model::notification::Alert;
use crate::model::party::Party;
use crate::store::{accounts, attempts, audit, endings, locks};

/// Less than the time for which a resource waits.
const PATIENCE: Duration = Duration::from_secs(8);
/// Far less than the time for which an ending is remembered.
const MAX_LOAN: Duration = Duration::from_secs(600);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// An agent may know a request that always gets 401.
const REJECTIONS_PER_MINUTE: u32 = 10;
/// A node that outlasts its lease, as while the database is away, gets this long to store its tokens.
const GRACE: Duration = Duration::from_secs(3);
const ALERT_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// `rejected` is the id of a credential that the API has answered with 401.
pub async fn lend(
    server: &Arc<Server>,
    resource: &Arc<Resource>,
    sub: &str,
    rejected: Option<&str>,
) -> Result<Loan> {
    let mut changes = server.db.subscribe(accounts::TOPIC, Some(sub));
    let (deadline, mut first, mut has_tried) = (Instant::now() + PATIENCE, None, false);
    loop {
        let Some(account) = super::usable(&mut server.db.read(), sub, resource).await? else {
            return Ok(Loan::Missing);
        };
        if account.state != AccountState::Linked {
            return Ok(Loan::Lapsed);
        }
        let (id, now, Term { renew_at, expires_at }) =
            (account.credential_id(), server.now(), account.term);
        let (is_rejected, is_leased) = (rejected == Some(&id), account.leased_until > now);
        // One that was renewed during the wait is used, however short its life.
        let is_new = *first.get_or_insert_with(|| id.clone()) != id;
        let is_due = is_rejected || renew_at.is_some_and(|it| it <= now);
        if is_new || !(is_due || is_leased) {
            return loan(server, &account, renew_at);
        }
        let has_given_up = !is_leased && (has_tried || account.retry_at > now);
        if has_given_up || Instant::now() >= deadline {
            let is_in_doubt = is_rejected && (is_leased || account.failures > 0);
            if is_in_doubt || expires_at.is_some_and(|it| it <= now) {
                return Ok(Loan::Unavailable);
            }
            let retry_at = account.retry_at.max(account.leased_until);
            return loan(server, &account, expires_at.map(|it| it.min(retry_at)));
        }
        // A refresh ends the old token at some services, so that is not given out meanwhile.
        if is_leased {
            let wait = server.db.clock().sleep_until(account.leased_until);
            let either = async {
                tokio::select! { () = changes.changed() => {}, () = wait => {} }
            };
            let _ = timeout_at(deadline, either).await;
        } else {
            let is_early = renew_at.is_none_or(|it| now < it);
            has_tried = begin(server, resource, account, is_early).await?;
        }
    }
}

fn loan(server: &Server, account: &Account, until: Option<Timestamp>) -> Result<Loan> {
    let secrets: Secrets = server.sealer.unseal(&account.sealed, &account.owner())?;
    let keep = until.map_or(MAX_LOAN, |it| server.db.clock().until(it).min(MAX_LOAN));
    Ok(Loan::Linked {
        account_id: account.id.clone(),
        credential_id: account.credential_id(),
        token: secrets.access_token,
        keep_ms: keep.as_millis() as u64,
    })
}

/// False if another was first. The renewal goes on whoever hangs up, and a shutdown waits for it.
async fn begin(
    server: &Arc<Server>,
    resource: &Arc<Resource>,
    mut account: Account,
    is_early: bool,
) -> Result<bool> {
    let (own, resource) = (Arc::clone(server), Arc::clone(resource));
    let leasing = async move {
        let secrets: Secrets = own.sealer.unseal(&account.sealed, &account.owner())?;
        let is_taking_over = account.leased_until != Timestamp::UNIX_EPOCH;
        let mut tx = own.db.write().await?;
        let until = own.now() + if is_taking_over { LEASE + GRACE } else { LEASE };
        if !accounts::lease(&mut tx, &account, until).await? {
            return Ok(false);
        }
        let (name, minute) = (["rejections", &account.id], Duration::from_secs(60));
        if is_early
            && attempts::count(&mut tx, &name, REJECTIONS_PER_MINUTE, minute).await?.is_some()
        {
            return Ok(true);
        }
        tx.commit().await?;
        account.leased_until = until;
        let duties = own.shutdown.duties.clone();
        duties.spawn(async move {
            if !is_taking_over || is_abandoned(&own, &account).await {
                renew(&own, &resource, &account, &secrets, is_early).await;
            }
        });
        Ok(true)
    };
    server.shutdown.duties.spawn(leasing).await.map_err(crate::model::error::Error::internal)?
}

/// Whether the node that had the lease before stores nothing. A refresh token must be sent only once.
async fn is_abandoned(server: &Server, account: &Account) -> bool {
    sleep(GRACE).await;
    let present = accounts::live(&mut server.db.read(), &account.sub, &account.resource).await;
    present.is_ok_and(|it| it.is_some_and(|it| it.credential_id() == account.credential_id()))
}

async fn renew(
    server: &Server,
    resource: &Resource,
    account: &Account,
    secrets: &Secrets,
    is_early: bool,
) {
    let Some(service) = &resource.service else { return };
    let asked_at = server.now();
    let outcome = ask(service, secrets, is_early).await;
    if let Err(error) = &outcome {
        let (resource, sub) = (account.resource.as_str(), &account.sub);
        tracing::warn!(resource, sub, %error, "an account could not be renewed");
    }
    // Only this node has a rotated token, so it holds on to that until the database takes it.
    while let Err(error) = conclude(server, resource, account, (&outcome, asked_at)).await {
        tracing::error!(%error, "a renewal cannot be stored");
        if server.shutdown.begun.is_cancelled() && server.now() > account.leased_until {
            return;
        }
        sleep(RETRY_WHEN_UNAVAILABLE / 4).await;
    }
}

/// `None` if there is nothing to refresh with, and the service says that the token is good.
async fn ask(
    service: &Service,
    secrets: &Secrets,
    is_early: bool,
) -> Result<Option<Granted>, Trouble> {
    match secrets.client.as_ref().zip(secrets.refresh_token.as_ref()) {
        Some((client, token)) => service.refresh(client, token).await.map(Some),
        None if is_early && service.settings.lookup.is_some() => {
            service.name_of(&secrets.access_token).await.map(|_| None)
        }
        None if is_early => Err(Trouble::Refused("401".to_owned())),
        None => {
            Err(Trouble::Refused("with no refresh token, and its token has expired".to_owned()))
        }
    }
}

async fn conclude(
    server: &Server,
    resource: &Resource,
    account: &Account,
    (outcome, asked_at): (&Result<Option<Granted>, Trouble>, Timestamp),
) -> Result<()> {
    let place = resource.label().await;
    let mut tx = locks::person(&server.db, Some(&account.sub)).await?;
    let is_over = match outcome {
        Ok(Some(Granted { secrets, lifetime })) => {
            let sealed = server.sealer.seal(secrets, &account.owner())?;
            let term = Term::new(asked_at, *lifetime, true);
            accounts::replace_tokens(&mut tx, account, &sealed, term).await.map(|()| true)?
        }
        Ok(None) => accounts::release(&mut tx, account, None).await.map(|()| false)?,
        Err(Trouble::Failed(_)) => {
            let retry_at = backed_off(account, server.now(), LONGEST_BACKOFF);
            accounts::release(&mut tx, account, Some(retry_at)).await.map(|()| false)?
        }
        Err(Trouble::Refused(_)) => {
            accounts::release(&mut tx, account, None).await?;
            let has_lapsed = accounts::lapse(&mut tx, account).await?;
            if has_lapsed {
                audit::record(&mut tx, super::entry(Verb::Lapsed, &Party::Server, account))?;
                let alert = Alert {
                    event: "account.lapsed".to_owned(),
                    sub: account.sub.clone(),
                    title: format!("Link your account at {place} again"),
                    sentence: format!(
                        "{place} no longer accepts your account, so your agents cannot use it."
                    ),
                    page: connect_page(resource.id()),
                    expires_at: server.now() + ALERT_LIFETIME,
                };
                notify::alert(server, &mut tx, &account.id, &alert).await?;
            }
            has_lapsed
        }
    };
    if is_over {
        endings::announce(
            &mut tx,
            &account.credential_id(),
            Some(resource.id()),
            EndReason::Revoked,
        );
    }
    tx.commit().await
}
