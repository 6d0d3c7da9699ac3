//! What stands in for a token's prompts, and whether policy lets it.

use sayso_protocol::plan::{ActivePlan, Cover, Reusable, Review};
use sayso_protocol::token::AccessClaims;

use crate::flows::resources::{self, Resource};
use crate::flows::server::Server;
use crate::flows::{review, tokens};
use crate::model::approval::{Approval, Kind, Step};
use crate::model::client::Client;
use crate::model::error::{Result, invalid_scope};
use crate::model::instance::Lineage;
use crate::model::policy::Ruling;
use crate::store::{approvals, instances};

pub async fn of_token(server: &Server, resource: &Resource, token: &str) -> Result<Cover> {
    let (claims, client) = tokens::shown_at(server, resource.id(), token).await?;
    let mut sql = server.db.read();
    let held = instances::of_token(&mut sql, &claims).await?;
    let principal = principal(&claims, &client, &held)?;
    let active = |lineage: &Lineage, is_given| ActivePlan {
        id: lineage.own.work_id.clone(),
        instances: lineage.instances(resource.id()).collect(),
        expires_at: lineage.own.expires_at,
        is_given,
    };
    let mut cover = Cover {
        scopes: client.registration.approvable_scopes.clone(),
        is_reviewed: server.policy.can_stop_steps(),
        reads_calls: server.policy.reads_calls(),
        ..Cover::default()
    };
    // A task is to do no more than it says.
    if held.iter().any(|it| it.depth() > 0) {
        cover.plans.extend(
            held.iter().filter(|it| super::is_plan(&it.own.content)).map(|it| active(it, false)),
        );
        return Ok(cover);
    }
    for (plan, is_given) in
        super::recent(&mut sql, &client.id, (&principal, claims.person()), resource).await?
    {
        cover
            .plans
            .extend(plan.end_reason.is_none().then(|| active(&Lineage::new(None, plan), is_given)));
    }
    let is_own = |it: &Approval| {
        let is_connected =
            it.connection_id.as_ref().is_none_or(|id| claims.descends_from.contains(id));
        it.client_id == client.id
            && it.sub.as_deref() == claims.person()
            && it.resource == *resource.id()
            && is_connected
    };
    for (approval, until) in
        approvals::reusable(&mut sql, &principal).await?.into_iter().filter(|(it, _)| is_own(it))
    {
        cover.reusable.push(Reusable {
            approval: approval.id,
            scope: approval.request.scope,
            until,
        });
    }
    if !cover.plans.is_empty() || !cover.reusable.is_empty() {
        let open = approvals::open_for(&mut sql, &principal).await?;
        cover.asked.extend(
            open.iter()
                .filter(|it| is_own(it))
                .filter_map(|it| it.step().filter(|it| it.is_held)?.digest.clone()),
        );
    }
    Ok(cover)
}

fn principal(claims: &AccessClaims, client: &Client, held: &[Lineage]) -> Result<String> {
    let of_work = held.first().map(|it| it.own.principal.as_str());
    let principal = of_work.or(claims.person()).or(client.owner.as_deref());
    principal.map(str::to_owned).ok_or_else(|| invalid_scope("this client has no owner"))
}

/// Within a plan, any rule that does not approve the step sends it the ordinary way. An approval
/// that is reused has had its person, so only a refusal or another approver does.
pub async fn review(server: &Server, resource: &Resource, review: Review) -> Result<bool> {
    let Review { token, scope, amount, calls, instance, is_planned } = review;
    let (claims, client) = tokens::shown_at(server, resource.id(), &token).await?;
    let mut step = Step { amount, calls, ..Step::default() };
    step.placing.is_within = is_planned;
    let mut request = resources::request_at(&client, resource, &scope, Kind::Step(step)).await?;
    let mut sql = server.db.read();
    if let Some(reference) = instance {
        request.instances.extend(
            instances::at(&mut sql, &reference, resource.id()).await?.map(|it| it.own.content),
        );
    }
    let standing =
        (principal(&claims, &client, &instances::of_token(&mut sql, &claims).await?)?, None);
    let approval = Approval::new(
        &client,
        claims.person().map(str::to_owned),
        standing,
        resource.id(),
        request,
        server.now(),
    );
    let verdict = review::ask_policy(server, &mut sql, &approval).await?;
    Ok(match verdict.outcome {
        Ruling::Refuse => false,
        Ruling::Approve => true,
        Ruling::Ask => verdict.rule.is_none() || !is_planned,
        _ => false,
    })
}
