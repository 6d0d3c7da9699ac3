//! The Agent Authorization Grant: a person approves one step that a resource described.

pub mod challenge;
pub mod opening;

use std::time::Duration;

use challenge::VerifiedChallenge;
use opening::Opening;
use sayso_db::Db;
use sayso_protocol::held::Held;
use sayso_protocol::secret;
use sayso_protocol::token::TokenResponse;

use super::authenticate::AuthenticatedClient;
use super::issue::Authority;
use super::poll::Woken;
use super::resources::Resource;
use super::server::Server;
use super::works::create;
use super::{poll, tokens};
use crate::model::approval::{Approval, ApprovalState, Kind, Step};
use crate::model::error::{DISCONNECTED, Error, Result, invalid_grant, invalid_request};
use crate::model::params::Params;
use crate::model::party::Party;
use crate::store::locks::on_conflict;
use crate::store::{approvals, connections, instances, locks, requests};

/// Gives the approval, and the code by which its client collects it.
pub async fn request(
    server: &Server,
    client: &AuthenticatedClient,
    challenge: &str,
    timeout: Option<Duration>,
) -> Result<(Approval, String)> {
    let challenge = VerifiedChallenge::new(server, client, challenge).await?;
    let opening = Opening::new(server, client, &challenge, false).await?;
    let (tx, request_code) = (opening.lock(server).await?, secret::generate());
    let (tx, approval) = opening.submit(server, tx, &request_code, timeout).await?;
    tx.commit().await.map(|()| (approval, request_code))
}

pub async fn leave_detail(db: &Db, owner: &str, hash: &str, content: &str) -> Result<()> {
    let mut tx = locks::record(db, owner, None).await?;
    requests::keep_waiting(&mut tx, owner, hash, content).await?;
    tx.commit().await
}

/// Identical calls share one approval. `joined` is the one that this call has waited for: if that
/// is over, the call learns how, where a later call would ask anew.
pub async fn hold(
    server: &Server,
    resource: &Resource,
    token: &str,
    challenge: &str,
    joined: Option<&str>,
) -> Result<Held> {
    let (claims, client) = tokens::shown_at(server, resource.id(), token).await?;
    let challenge = VerifiedChallenge::new(server, &client, challenge).await?;
    let is_for_token =
        challenge.resource().id() == resource.id() && challenge.person() == claims.person();
    let digest = challenge.digest.as_deref().filter(|_| is_for_token).ok_or_else(|| {
        invalid_request(
            "the challenge must be this resource's, for this `token`, with a `sayso_digest`",
        )
    })?;
    let cover = challenge.one_use.as_ref().map(|_| "one use").or(challenge.instance.as_deref());
    let (resource, cover) = (resource.id().canonical(), cover.unwrap_or_default());
    let handle = secret::hash_parts(["held", &client.id, &claims.sub, resource, digest, cover]);

    let opening = Opening::new(server, &client, &challenge, true).await?;
    // Identical calls have one principal, whose row lock lets only the first open an approval.
    let mut tx = opening.lock(server).await?;
    tx.flush().await?;
    let (tx, approval) = match approvals::shared(&mut tx, &handle, &client.id, joined).await? {
        Some(earlier) => (tx, earlier),
        None => opening.submit(server, tx, &handle, None).await?,
    };
    tx.commit().await?;
    Ok(match collect(server, &client, &approval).await? {
        Some(token) => Held::Approved { access_token: token.access_token },
        None => Held::Pending {
            url: server.url_for_agent(&approval),
            expires_in: server.db.clock().until(approval.expires_at).as_secs(),
            id: approval.id,
        },
    })
}

/// Whether it is still pending after `timeout`. Waiting consumes nothing.
pub async fn wait(
    server: &Server,
    resource: &Resource,
    id: &str,
    timeout: Duration,
) -> Result<bool> {
    let mut changes = server.db.subscribe(approvals::TOPIC, Some(id));
    let deadline = server.now() + timeout;
    loop {
        let found = approvals::by_id(&mut server.db.read(), id).await?;
        let pending =
            found.filter(|it| it.resource == *resource.id() && it.state == ApprovalState::Pending);
        let Some(approval) = pending else { return Ok(false) };
        match poll::wait(server, &mut changes, approval.expires_at, deadline).await {
            Woken::Look => {}
            Woken::TimedOut => return Ok(true),
            Woken::Shutdown => return Err(Error::Unavailable("the server is stopping".to_owned())),
        }
    }
}

/// The client's own request, if it can still give a token.
pub async fn find(db: &Db, client: &AuthenticatedClient, params: &Params) -> Result<Approval> {
    client.require_confidential()?;
    let request_code = params.require("request_code")?;
    let approval = approvals::by_handle(&mut db.read(), request_code, &client.id)
        .await?
        .filter(|approval| matches!(&approval.request.kind, Kind::Step(step) if !step.is_held))
        .ok_or_else(|| invalid_grant("this client has no request with that `request_code`"))?;
    approval.require_open()?;
    Ok(approval)
}

/// The token, for the one caller that gets there first. `None` while the person has not decided.
pub async fn collect(
    server: &Server,
    client: &AuthenticatedClient,
    approval: &Approval,
) -> Result<Option<TokenResponse>> {
    approval.require_open()?;
    let (ApprovalState::Approved, Kind::Step(step)) = (approval.state, &approval.request.kind)
    else {
        return Ok(None);
    };
    match on_conflict(|| issue(server, client, approval, step)).await {
        // The draft has only a denial for this, and a denial must be the answer from then on.
        Err(refusal @ (Error::Refused(..) | Error::Ended(..) | Error::Denied(_))) => {
            let mut tx = server.db.write().await?;
            approvals::take_back(&mut tx, &approval.id).await?;
            tx.commit().await?;
            Err(if step.is_held { refusal } else { Error::Denied(DISCONNECTED) })
        }
        other => other,
    }
}

async fn issue(
    server: &Server,
    client: &AuthenticatedClient,
    approval: &Approval,
    step: &Step,
) -> Result<Option<TokenResponse>> {
    let (mut tx, lost) = poll::consume(&server.db, approval).await?;
    if let Some(current) = lost {
        // Whoever won must be durable before anyone is told so.
        tx.commit().await?;
        return current.require_open().map(|()| None);
    }
    let connection = match &approval.connection_id {
        Some(id) => Some(connections::live(&mut tx, id).await?.ok_or(Error::Denied(DISCONNECTED))?),
        None => None,
    };
    let within = instances::all(&mut tx, step.instance_id.as_slice()).await?;
    let mut within = within.ok_or(Error::Denied(DISCONNECTED))?;
    if step.is_beyond_budget {
        within = Box::pin(create::create_approved(server, &mut tx, client, approval)).await?;
    }
    if within.iter().any(|lineage| lineage.ending(server.now()).is_some()) {
        return Err(Error::Denied(DISCONNECTED));
    }
    let token = Authority::new(client, &approval.resource, approval.request.scope.clone())
        .through(connection.as_ref())
        .bounded_by(within)
        .for_step(&approval.id, step)
        .issue(server, &mut tx)
        .await?;
    // Policy and programs approve the call that they saw, and no other.
    if step.is_reusable && matches!(approval.approver, Some(Party::Person(_))) {
        approvals::set_reusable(
            &mut tx,
            &approval.id,
            server.now() + server.lifetimes.approved_token.get(),
        )
        .await?;
    }
    if matches!(approval.approver, Some(Party::Person(_))) {
        approvals::wake_pages(&mut tx, &approval.principal, &approval.assignee);
    }
    tx.commit().await?;
    Ok(Some(token))
}
