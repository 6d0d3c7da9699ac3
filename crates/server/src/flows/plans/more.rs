//! What a person can do from a step's page about plans: allow more calls like it, or end the plan that it departs from.

use sayso_protocol::Scope;
use sayso_protocol::ending::EndReason;
use serde_json::Value;

use crate::flows::decide::{self, Decider};
use crate::flows::server::Server;
use crate::flows::works::Applicant;
use crate::flows::{answer, approve, end, resources};
use crate::model::approval::{Approval, ApprovalState, Kind, Request};
use crate::model::error::{DISCONNECTED, Error, Result};
use crate::model::session::Session;
use crate::store::{approvals, clients, instances};

/// Approves the step and the plan together, or neither. The plan is an approval like any other, which
/// the person asks for and decides at once. A step that is decided already is left alone.
pub async fn allow(
    server: &Server,
    session: &Session,
    step: &Approval,
    decider: &Decider<'_>,
    plan: &Value,
) -> Result<()> {
    let client = clients::find(&mut server.db.read(), &step.client_id)
        .await?
        .ok_or(Error::Denied(DISCONNECTED))?;
    let (resource, scope) =
        (server.resources.choose(&client, Some(step.resource.as_str()))?, &Scope::minimal());
    let applicant = Applicant {
        client: &client,
        subject: step.sub.as_deref().into(),
        resource: &resource,
        scope,
    };
    let plan = applicant.review_offer(server, &mut server.db.read(), plan).await?;
    let request =
        resources::request_at(&client, &resource, scope, Kind::Plan { is_given: true }).await?;
    let mut request = Request { instances: vec![plan], ..request };
    super::put_into_words(server, &client, &mut request).await?;

    let mut tx = answer::lock(&server.db, session, step).await?;
    let present = approvals::by_id(&mut tx, &step.id).await?;
    let Some(mut present) =
        present.filter(|it| it.state == ApprovalState::Pending && it.assignee == step.assignee)
    else {
        return Ok(());
    };
    let standing =
        approve::principal_for(&mut tx, &client, step.sub.as_deref(), resource.id()).await?;
    let expires_at = server.now() + server.lifetimes.approval.get();
    let given =
        Approval::new(&client, step.sub.clone(), standing, resource.id(), request, expires_at);
    let (mut tx, given) = approve::submit(server, tx, given, None).await?;
    decide::decide(server, &mut tx, &given, decider, true).await?;
    if let Kind::Step(step) = &mut present.request.kind {
        step.given_plan = Some(given.id);
    }
    approvals::set_request(&mut tx, &present).await?;
    decide::decide(server, &mut tx, &present, decider, true).await?;
    tx.commit().await
}

/// Ends the plans that a request departs from, also if it has been decided meanwhile.
pub async fn end_departed(server: &Server, session: &Session, approval: &Approval) -> Result<()> {
    let mut plans = Vec::new();
    for id in approval.request.outside.iter().flat_map(|it| &it.plans) {
        let found = instances::find(&mut server.db.read(), id).await?;
        plans.extend(found.filter(|it| {
            it.own.principal == approval.principal && super::is_plan(&it.own.content)
        }));
    }
    end::lineages(&server.db, &session.party(), &plans, EndReason::Withdrawn).await
}
