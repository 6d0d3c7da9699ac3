//! Ending what was given under earlier rules, and would be refused today.

use std::sync::Arc;

use sayso_db::{Event, Sql, Tx};
use sayso_protocol::Identifier;
use sayso_protocol::ending::EndReason;
use tokio_util::sync::DropGuard;

use super::record::Record;
use super::{Allow, Candidate, Obstacle};
use crate::approvals::{self, Approval};
use crate::error::{AdminError, RETRY_WHEN_UNAVAILABLE, Result};
use crate::party::Party;
use crate::works::{self, Outline};
use crate::{Server, client_connections, connections, locks, retry};

const TOPIC: &str = "account";

/// Applies a server's rules to what exists already. Run it once that server takes the requests.
pub struct Recheck(pub(crate) Arc<Server>);

impl Recheck {
    pub async fn run(self) -> Result<(), AdminError> {
        if has_restrictions(&self.0).await? {
            everyone(&self.0).await?;
        }
        Ok(())
    }
}

async fn has_restrictions(server: &Server) -> Result<bool> {
    let mut has_any = server.policy.can_forbid() || server.logins.company_restricts();
    for resource in server.resources.iter() {
        has_any |= match resource.allow() {
            Allow::Everyone => false,
            Allow::Listed(_) | Allow::FirstOnly => true,
            Allow::FirstOnlyIfShared => {
                let known = Record::of(&mut server.db.read(), resource.id()).await?;
                known.has_shared_account == Some(true)
            }
        };
    }
    Ok(has_any)
}

pub(super) async fn everyone(server: &Server) -> Result<()> {
    let query = "SELECT sub FROM connections WHERE ended_at IS NULL
                 UNION SELECT owner FROM clients WHERE owner IS NOT NULL AND removed_at IS NULL";
    for sub in server.db.read().all::<String>(query, &[]).await? {
        person(server, Some(&sub)).await?;
        // SQLite's reads never wait, and other requests need this thread too.
        tokio::task::yield_now().await;
    }
    person(server, None).await
}

/// Has the running servers recheck a person whose name or groups have changed. A command cannot
/// do that itself, as it need not have the rules that they run on.
pub async fn note_change(tx: &mut Tx, sub: &str) -> Result<()> {
    let note = "UPDATE people SET unchecked_changes = unchecked_changes + 1 WHERE sub = $1";
    tx.execute(note, &[&sub]).await?;
    let event = Event::changed(TOPIC, sub, tx.now());
    tx.announce(event);
    Ok(())
}

/// Follows [`note_change`] until the guard is dropped.
pub fn watch(server: &Arc<Server>) -> DropGuard {
    let (stop, watcher) = (server.shutdown.begun.child_token(), Arc::clone(server));
    server.shutdown.tasks.spawn(stop.clone().run_until_cancelled_owned(async move {
        let mut changes = watcher.db.subscribe(TOPIC, None);
        loop {
            match changed_people(&watcher).await {
                Ok(()) => changes.changed().await,
                Err(error) => {
                    tracing::warn!(%error, "a changed account cannot be checked");
                    tokio::time::sleep(RETRY_WHEN_UNAVAILABLE).await;
                }
            }
        }
    }));
    stop.drop_guard()
}

async fn changed_people(server: &Server) -> Result<()> {
    let query = "SELECT sub, unchecked_changes FROM people WHERE unchecked_changes > 0";
    for (sub, changes) in server.db.read().all::<(String, i64)>(query, &[]).await? {
        person(server, Some(&sub)).await?;
        let mut tx = server.db.write().await?;
        let done = "UPDATE people SET unchecked_changes = 0
                    WHERE sub = $1 AND unchecked_changes = $2";
        tx.execute(done, &[&sub, &changes]).await?;
        tx.commit().await?;
    }
    Ok(())
}

enum Forbidden {
    Request(String),
    Instance(Box<Outline>),
    Connection(String),
    ClientConnection(String),
}

/// With no `sub`, the clients that have no owner.
async fn person(server: &Server, sub: Option<&str>) -> Result<()> {
    if forbidden(server, &mut server.db.read(), sub).await?.is_empty() {
        return Ok(());
    }
    retry::on_conflict(|| end_forbidden(server, sub)).await
}

async fn end_forbidden(server: &Server, sub: Option<&str>) -> Result<()> {
    let mut tx = server.db.write().await?;
    if let Some(sub) = sub {
        locks::person(&mut tx, sub).await?;
    }
    for (thing, by) in forbidden(server, &mut tx, sub).await? {
        match thing {
            Forbidden::Request(id) => approvals::close_one(&mut tx, &id).await?,
            Forbidden::Instance(it) => works::end(&mut tx, &it, EndReason::Terminated, &by).await?,
            Forbidden::Connection(id) => connections::end(&mut tx, &id, &by).await?,
            Forbidden::ClientConnection(id) => {
                client_connections::end(&mut tx, &id, sub, &by).await?;
            }
        }
    }
    Ok(tx.commit().await?)
}

/// Each with the party in whose name it is to be ended.
async fn forbidden(
    server: &Server,
    sql: &mut Sql,
    person: Option<&str>,
) -> Result<Vec<(Forbidden, Party)>> {
    let mut found = Vec::new();
    for (id, client_id, resource) in client_connections::of_owner(sql, person).await? {
        let by =
            barred(server, sql, Candidate { client_id: &client_id, person }, &[resource]).await?;
        found.extend(by.map(|by| (Forbidden::ClientConnection(id), by)));
    }
    let Some(sub) = person else { return Ok(found) };
    for approval in approvals::open_for(sql, sub).await? {
        let candidate = Candidate::acting_for(&approval.client_id, sub);
        let by = match barred(server, sql, candidate, &approval.places()).await? {
            None => refusing_rule(server, sql, &approval).await?,
            by => by,
        };
        found.extend(by.map(|by| (Forbidden::Request(approval.id), by)));
    }
    for instance in works::topmost_for(sql, sub).await? {
        let candidate = Candidate::acting_for(&instance.client_id, sub);
        let places = Vec::from_iter(instance.places.iter().map(|it| it.resource.clone()));
        let mut by = barred(server, sql, candidate, &places).await?;
        if by.is_none()
            && instance.parent_id.is_none()
            && let Some(approval) = approvals::by_id(sql, &instance.evidence_ref).await?
        {
            by = refusing_rule(server, sql, &approval).await?;
        }
        found.extend(by.map(|by| (Forbidden::Instance(Box::new(instance)), by)));
    }
    for (id, client_id, resource) in connections::of_person(sql, sub).await? {
        let by = barred(server, sql, Candidate::acting_for(&client_id, sub), &[resource]).await?;
        found.extend(by.map(|by| (Forbidden::Connection(id), by)));
    }
    Ok(found)
}

/// Who keeps the candidate out of any of `places`. An ending is final, so doubt ends nothing.
async fn barred(
    server: &Server,
    sql: &mut Sql,
    candidate: Candidate<'_>,
    places: &[Identifier],
) -> Result<Option<Party>> {
    for place in places {
        let Some(resource) = server.resources.find(place.as_str()) else { continue };
        match super::obstacle(server, sql, candidate, &resource).await? {
            None | Some(Obstacle::Unknown) => {}
            Some(Obstacle::Policy(rule)) => return Ok(Some(Party::Policy(rule))),
            Some(_) => return Ok(Some(Party::Server)),
        }
    }
    Ok(None)
}

async fn refusing_rule(server: &Server, sql: &mut Sql, it: &Approval) -> Result<Option<Party>> {
    Ok(approvals::forbidding_rule(server, sql, it).await?.map(Party::Policy))
}
