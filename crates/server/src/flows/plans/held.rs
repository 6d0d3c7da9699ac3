//! A plan that a resource proposes for its agent, and holds like a step.

use std::time::Duration;

use sayso_protocol::ending::EndReason;
use sayso_protocol::held::Held;
use sayso_protocol::plan::Glossary;
use sayso_protocol::{Scope, secret};
use serde_json::Value;

use crate::flows::decide::{self, Decider};
use crate::flows::resources::{self, Resource};
use crate::flows::server::Server;
use crate::flows::works::{Applicant, create};
use crate::flows::{approve, end, poll, tokens};
use crate::model::approval::{Approval, ApprovalState, Handle, Kind, Request};
use crate::model::client::Client;
use crate::model::error::{DISCONNECTED, Error, Result, invalid_request};
use crate::model::party::Party;
use crate::store::locks::Locked;
use crate::store::{approvals, attempts, instances, locks};

/// They ask nobody, and each is kept as evidence.
const EMPTY_PLANS_AN_HOUR: u32 = 600;

/// Identical proposals share one approval. `joined` is the one that this has waited for.
pub async fn propose(
    server: &Server,
    resource: &Resource,
    token: &str,
    (plan, glossary): (&Value, &Glossary),
    joined: Option<&str>,
) -> Result<Held> {
    let (claims, client) = tokens::shown_at(server, resource.id(), token).await?;
    if claims.step.is_some()
        || claims.lineages.iter().any(|it| it.refs.len() > 1)
        || !super::is_plan(plan)
    {
        return Err(invalid_request(
            "only a plan can be proposed, and not with the token of a task or a step",
        ));
    }
    let (sub, scope) = (claims.person(), &Scope::minimal());
    let applicant = Applicant { client: &client, subject: sub.into(), resource, scope };
    let plan = applicant.review_offer(server, &mut server.db.read(), plan).await?;
    let is_empty = server.types.instance(&plan)?.planned_calls().is_empty();
    let handle = secret::hash_parts(["plan", &client.id, &claims.sub, &plan.to_string()]);
    let request =
        resources::request_at(&client, resource, scope, Kind::Plan { is_given: false }).await?;
    let mut request = Request { instances: vec![plan], glossary: glossary.clone(), ..request };
    super::put_into_words(server, &client, &mut request).await?;

    let mut tx = locks::client_for(&server.db, &client.id, applicant.person().as_slice()).await?;
    let (tx, approval) = match approvals::shared(&mut tx, &handle, &client.id, joined).await? {
        Some(earlier) => (tx, earlier),
        None => {
            let standing = approve::principal_for(&mut tx, &client, sub, resource.id()).await?;
            let expires_at = server.now() + server.lifetimes.approval.get();
            let approval = Approval::new(
                &client,
                sub.map(str::to_owned),
                standing,
                resource.id(),
                request,
                expires_at,
            );
            match is_empty {
                true => unasked(server, tx, approval).await?,
                false => {
                    approve::submit(
                        server,
                        tx,
                        approval,
                        Some(Handle { secret: &handle, fingerprint: &handle }),
                    )
                    .await?
                }
            }
        }
    };
    tx.commit().await?;
    collect(server, &client, approval).await
}

/// A plan with no call gives nothing, and only makes other calls stand out. So the agent's word is enough.
async fn unasked(
    server: &Server,
    mut tx: Locked,
    mut approval: Approval,
) -> Result<(Locked, Approval)> {
    let name = ["empty plans", &approval.client_id, &approval.principal];
    if let Some(wait) =
        attempts::count(&mut tx, &name, EMPTY_PLANS_AN_HOUR, Duration::from_hours(1)).await?
    {
        return Err(Error::SlowDown("this agent has begun too many plans in an hour", wait));
    }
    super::place(server, &mut tx, &mut approval).await?;
    let agent = Party::Client(approval.client_id.clone());
    (approval.state, approval.approver, approval.request.outside) =
        (ApprovalState::Approved, Some(agent.clone()), None);
    approvals::insert(&mut tx, &approval, None)?;
    decide::conclude(server, &mut tx, &approval, &Decider::unattended(&agent), true).await?;
    Ok((tx, approval))
}

/// Its minutes count from here.
async fn collect(server: &Server, client: &Client, approval: Approval) -> Result<Held> {
    approval.require_open()?;
    if approval.state == ApprovalState::Pending {
        let expires_in = server.db.clock().until(approval.expires_at).as_secs();
        return Ok(Held::Pending {
            url: server.url_for_agent(&approval),
            expires_in,
            id: approval.id,
        });
    }
    let (mut tx, lost) = poll::consume(&server.db, &approval).await?;
    if let Some(current) = lost {
        tx.commit().await?;
        return current.require_open().map(|()| Held::Used);
    }
    let work = create::create_approved(server, &mut tx, client, &approval).await?.pop();
    let work = work.ok_or(Error::Denied(DISCONNECTED))?.own;
    tx.commit().await?;
    Ok(Held::Planned {
        boundary: work.content.get("boundary").cloned().unwrap_or_default(),
        id: work.id,
    })
}

/// Safe to repeat. Another agent's plan looks the same as one that does not exist.
pub async fn complete(server: &Server, resource: &Resource, token: &str, id: &str) -> Result<Held> {
    let (claims, client) = tokens::shown_at(server, resource.id(), token).await?;
    let found = instances::find(&mut server.db.read(), id).await?.filter(|it| {
        let is_own = it.own.client_id == client.id && it.own.sub.as_deref() == claims.person();
        is_own && it.depth() == 0 && it.is_at(resource.id()) && super::is_plan(&it.own.content)
    });
    let plan = found.ok_or_else(|| invalid_request("there is no such plan"))?;
    end::lineages(&server.db, &Party::Client(client.id.clone()), &[plan], EndReason::Completed)
        .await?;
    Ok(Held::Used)
}
