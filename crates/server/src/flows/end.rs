//! Ending instances, connections, grants and clients. Ended is final, and holds for everything below.

use sayso_db::{Db, Json, MasterKey};
use sayso_protocol::Identifier;
use sayso_protocol::ending::EndReason;

use super::overview;
use super::server::TOKEN_KEYS;
use crate::model::audit::{Entry, EntryDetail, Noun, Verb};
use crate::model::error::{AdminError, Result, invalid_request};
use crate::model::grant::Connection;
use crate::model::instance::{Lineage, Outline};
use crate::model::party::Party;
use crate::model::person::Person;
use crate::model::session::Session;
use crate::store::locks::{Locked, on_conflict};
use crate::store::{
    self, approvals, audit, clients, connections, endings, grants, instances, locks, people,
    sessions,
};

/// Does nothing to an instance that has ended already. `Revoked` is for one that goes with the
/// credential that held it.
pub async fn instance(tx: &mut Locked, it: &Outline, reason: EndReason, by: &Party) -> Result<()> {
    let recorded = if reason == EndReason::Revoked { EndReason::Withdrawn } else { reason };
    instance_as(tx, it, (recorded, reason), by, None).await
}

/// `recorded` is stored and audited. `announced` is what resources are told.
pub async fn instance_as(
    tx: &mut Locked,
    it: &Outline,
    (recorded, announced): (EndReason, EndReason),
    by: &Party,
    detail: Option<EntryDetail>,
) -> Result<()> {
    if !instances::end(tx, &it.id, recorded).await? {
        return Ok(());
    }
    let noun = match it.parent_id {
        None => approvals::close_for_work(tx, &it.id).await.map(|()| Noun::Work)?,
        Some(_) => approvals::close_for_instance(tx, &it.id).await.map(|()| Noun::Task)?,
    };
    instances::wake_other_approver(tx, it);
    for place in &it.places {
        endings::announce(tx, &place.reference, Some(&place.resource), announced);
    }
    let verb = match recorded {
        EndReason::Completed => Verb::Completed,
        EndReason::Withdrawn => Verb::Withdrawn,
        _ => Verb::Terminated,
    };
    let entry = Entry::new(noun, verb, by, &it.id).about(Some(&it.principal), Some(&it.client_id));
    let entry = audit::quoting(tx, Entry { detail, ..entry }, &it.evidence_ref).await?;
    audit::record(tx, entry)
}

/// Ends a connection with its tokens, works and open approvals.
pub async fn connection(tx: &mut Locked, id: &str, by: &Party) -> Result<()> {
    let Some(Connection { sub, client_id, resource, .. }) = connections::live(tx, id).await? else {
        return Ok(());
    };
    approvals::close_for_connection(tx, id).await?;
    approvals::close_works_at(tx, &client_id, &sub, &resource).await?;
    if !connections::end(tx, id).await? {
        return Ok(());
    }
    for work in instances::open_works_of(tx, &sub).await? {
        if work.places.iter().any(|place| place.connection_id.as_deref() == Some(id)) {
            instance(tx, &work, EndReason::Revoked, by).await?;
        }
    }
    let entry = Entry::new(Noun::Connection, Verb::Ended, by, id);
    revoke(tx, entry.about(Some(&sub), Some(&client_id)), resource).await
}

/// The same for a client that acts as itself.
pub async fn own_connection(
    tx: &mut Locked,
    id: &str,
    owner: Option<&str>,
    by: &Party,
) -> Result<()> {
    let Some((client_id, resource)) = connections::end_own(tx, id).await? else { return Ok(()) };
    let entry = Entry::new(Noun::Connection, Verb::Ended, by, id);
    revoke(tx, entry.about(owner, Some(&client_id)), resource).await
}

/// Ends the tokens that descend from the entry's subject, and records the entry.
async fn revoke(tx: &mut Locked, entry: Entry, resource: Identifier) -> Result<()> {
    endings::announce(tx, &entry.subject, Some(&resource), EndReason::Revoked);
    audit::record(tx, entry.with(EntryDetail::Resource(resource)))
}

/// Ends a grant with its tokens and instances. Its connection ends too if that was its last login,
/// or if the server ends it because a refresh token `is_stolen`.
pub async fn grant(
    db: &Db,
    id: &str,
    principal: Option<&str>,
    by: &Party,
    is_stolen: bool,
) -> Result<()> {
    let mut tx = locks::record(db, id, principal).await?;
    let Some((client_id, connection_id, resource, Json(held))) = grants::end(&mut tx, id).await?
    else {
        // A thief who revokes the grant just now must not save the connection by that.
        if is_stolen && let Some(id) = grants::connection_of(&mut tx, id).await? {
            connection(&mut tx, &id, by).await?;
        }
        return tx.commit().await;
    };
    let entry = Entry::new(Noun::Grant, Verb::Revoked, by, id).about(None, Some(&client_id));
    revoke(&mut tx, entry, resource).await?;
    // A token for another location holds one of the instances, and ends with that.
    for lineage in instances::all(&mut tx, &held).await?.unwrap_or_default() {
        instance(&mut tx, &lineage.own.outline(), EndReason::Revoked, by).await?;
    }
    if let Some(id) = connection_id
        && (is_stolen || grants::scopes_of(&mut tx, &id).await?.is_empty())
    {
        connection(&mut tx, &id, by).await?;
    }
    tx.commit().await
}

/// Ends what a client holds as itself. What it does for other people goes on.
async fn client_run(tx: &mut Locked, id: &str, owner: &str, by: &Party) -> Result<()> {
    let Some(run) = clients::stop(tx, id, owner).await? else { return Ok(()) };
    approvals::close_for_client_itself(tx, id).await?;
    for work in instances::open_works_of(tx, owner).await? {
        if work.client_id == id && work.sub.is_none() {
            instance(tx, &work, EndReason::Withdrawn, by).await?;
        }
    }
    endings::announce(tx, &run, None, EndReason::Revoked);
    let entry = Entry::new(Noun::Client, Verb::Stopped, by, id);
    audit::record(tx, entry.about(Some(owner), Some(id)))
}

/// Ends a person's open approvals, works and connections.
async fn authority(tx: &mut Locked, sub: &str, reason: EndReason, by: &Party) -> Result<()> {
    approvals::close_for_principal(tx, sub).await?;
    for work in instances::open_works_of(tx, sub).await? {
        instance(tx, &work, reason, by).await?;
    }
    for it in connections::of_person(tx, sub).await? {
        connection(tx, &it.id, by).await?;
    }
    Ok(())
}

/// Stops everything that agents do on a person's authority, also the clients that they own.
pub async fn agents(tx: &mut Locked, sub: &str, by: &Party) -> Result<()> {
    authority(tx, sub, EndReason::Withdrawn, by).await?;
    for client in clients::owned_by(tx, sub).await? {
        client_run(tx, &client.id, sub, by).await?;
    }
    audit::record(tx, Entry::new(Noun::Agents, Verb::Stopped, by, sub).about(Some(sub), None))
}

pub async fn stop_all(db: &Db, by: &Party, sub: &str) -> Result<()> {
    on_conflict(|| async {
        let mut tx = locks::person(db, Some(sub)).await?;
        agents(&mut tx, sub, by).await?;
        tx.commit().await
    })
    .await
}

/// An agent that is somebody else's is treated like one that is gone already.
pub async fn change_agent(
    db: &Db,
    session: &Session,
    id: &str,
    change: Option<&str>,
) -> Result<()> {
    let (sub, by) = (&session.person.sub, &session.party());
    let mut tx = locks::session(db, session).await?;
    let is_connected = connections::of_person(&mut tx, sub).await?.iter().any(|it| it.id == id);
    let is_owned = clients::owned_by(&mut tx, sub).await?.iter().any(|it| it.id == id);
    match change {
        Some("disconnect") if is_connected => connection(&mut tx, id, by).await?,
        Some("stop") if is_owned => {
            client_run(&mut tx, id, sub, by).await?;
            for it in
                connections::of_person(&mut tx, sub).await?.iter().filter(|it| it.client_id == id)
            {
                connection(&mut tx, &it.id, by).await?;
            }
            // What was handed to it by another agent.
            for held in
                instances::topmost_for(&mut tx, sub).await?.iter().filter(|it| it.client_id == id)
            {
                instance(&mut tx, held, EndReason::Withdrawn, by).await?;
            }
        }
        Some("resume") if is_owned && clients::resume(&mut tx, id, sub).await? => {
            let entry = Entry::new(Noun::Client, Verb::Resumed, by, id);
            audit::record(&mut tx, entry.about(Some(sub), Some(id)))?;
        }
        Some("disconnect" | "stop" | "resume") => {}
        _ => return Err(invalid_request("`change` must be disconnect, stop or resume")),
    }
    tx.commit().await
}

/// Ends those of one person's instances that are still active.
pub async fn lineages(db: &Db, by: &Party, all: &[Lineage], reason: EndReason) -> Result<()> {
    on_conflict(|| async {
        let mut tx = locks::person(db, all.first().map(|it| it.own.principal.as_str())).await?;
        for lineage in all.iter().filter(|it| it.ending(db.clock().now()).is_none()) {
            instance(&mut tx, &lineage.own.outline(), reason, by).await?;
        }
        tx.commit().await
    })
    .await
}

/// Returns how it had ended before, if it had.
pub async fn terminate(db: &Db, by: &Party, id: &str) -> Result<Option<EndReason>, AdminError> {
    let lineage =
        instances::find(&mut db.read(), id).await?.ok_or_else(|| overview::unknown(id))?;
    let earlier = lineage.ending(db.clock().now());
    lineages(db, by, &[lineage], EndReason::Terminated).await?;
    Ok(earlier)
}

/// A restored database has forgotten what was spent, used or ended since its backup. So this ends
/// every access token, work, open request, connection, login and invitation.
pub async fn end_restored(db: &Db, master: &MasterKey) -> Result<(), AdminError> {
    match sayso_db::rotate_keys_immediately(db, master, Some(TOKEN_KEYS)).await {
        // A server that never started has signed nothing.
        Ok(_) | Err(sayso_db::Error::NoSuchKeys(_)) => {}
        Err(error) => return Err(error.into()),
    }
    for Person { sub, .. } in people::list_people(db).await? {
        let mut tx = locks::person(db, Some(&sub)).await?;
        sessions::close_all(&mut tx, &sub, None).await?;
        authority(&mut tx, &sub, EndReason::Terminated, &Party::Server).await?;
        tx.commit().await?;
    }
    let mut tx = db.write().await?;
    store::forget_unfinished(&mut tx).await?;
    audit::record(&mut tx, Entry::new(Noun::Database, Verb::Restored, &Party::Server, ""))?;
    Ok(tx.commit().await?)
}
