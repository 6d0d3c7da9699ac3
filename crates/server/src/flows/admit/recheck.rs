//! Ending what was given under earlier rules, and would be refused today.

use std::sync::Arc;

use sayso_db::Sql;
use sayso_protocol::Identifier;
use sayso_protocol::ending::EndReason;
use tokio_util::sync::DropGuard;

use super::{Candidate, Obstacle};
use crate::flows::server::Server;
use crate::flows::{admit, end, review};
use crate::model::approval::Approval;
use crate::model::error::{AdminError, RETRY_WHEN_UNAVAILABLE, Result};
use crate::model::grant::Connection;
use crate::model::instance::Outline;
use crate::model::party::Party;
use crate::model::settings::Allow;
use crate::store::connections::ResourceRecord;
use crate::store::locks::on_conflict;
use crate::store::people::TOPIC;
use crate::store::{approvals, connections, instances, locks, people};

/// Applies a server's rules to what exists already. Run it once that server takes the requests.
pub struct Recheck(pub Arc<Server>);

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
                let known = ResourceRecord::of(&mut server.db.read(), resource.id()).await?;
                known.has_shared_account == Some(true)
            }
        };
    }
    Ok(has_any)
}

pub async fn everyone(server: &Server) -> Result<()> {
    for sub in people::with_agents(&mut server.db.read()).await? {
        person(server, Some(&sub)).await?;
        // SQLite's reads never wait, and other requests need this thread too.
        tokio::task::yield_now().await;
    }
    person(server, None).await
}

/// Follows [`people::note_change`] until the guard is dropped.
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
    for (sub, changes) in people::unchecked(&mut server.db.read()).await? {
        person(server, Some(&sub)).await?;
        let mut tx = server.db.write().await?;
        people::mark_checked(&mut tx, &sub, changes).await?;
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
    on_conflict(|| end_forbidden(server, sub)).await
}

async fn end_forbidden(server: &Server, sub: Option<&str>) -> Result<()> {
    let mut tx = locks::person(&server.db, sub).await?;
    for (thing, by) in forbidden(server, &mut tx, sub).await? {
        match thing {
            Forbidden::Request(id) => approvals::close_one(&mut tx, &id).await?,
            Forbidden::Instance(it) => {
                end::instance(&mut tx, &it, EndReason::Terminated, &by).await?
            }
            Forbidden::Connection(id) => end::connection(&mut tx, &id, &by).await?,
            Forbidden::ClientConnection(id) => {
                end::own_connection(&mut tx, &id, sub, &by).await?;
            }
        }
    }
    tx.commit().await
}

/// Each with the party in whose name it is to be ended.
async fn forbidden(
    server: &Server,
    sql: &mut Sql,
    person: Option<&str>,
) -> Result<Vec<(Forbidden, Party)>> {
    let mut found = Vec::new();
    for (id, client_id, resource) in connections::of_owner(sql, person).await? {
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
    for instance in instances::topmost_for(sql, sub).await? {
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
    for Connection { id, client_id, resource, .. } in connections::of_person(sql, sub).await? {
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
        match admit::obstacle(server, sql, candidate, &resource).await? {
            None | Some(Obstacle::Unknown) => {}
            Some(Obstacle::Policy(rule)) => return Ok(Some(Party::Policy(rule))),
            Some(_) => return Ok(Some(Party::Server)),
        }
    }
    Ok(None)
}

async fn refusing_rule(server: &Server, sql: &mut Sql, it: &Approval) -> Result<Option<Party>> {
    Ok(review::forbidding_rule(server, sql, it).await?.map(Party::Policy))
}
