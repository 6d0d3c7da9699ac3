//! Plans: works whose terms are an API's own calls. Each serves every token that its agent has for
//! that person there, so that a client which knows nothing of works can have one.

pub mod cover;
pub mod held;
pub mod more;

use std::time::Duration;

use sayso_db::Sql;
use sayso_protocol::descriptions::Risk;
use sayso_protocol::plan::{Listing, Outside, PLAN_TYPE, Unplannable};
use sayso_protocol::text;
use serde_json::Value;

use super::resources::Resource;
use super::server::Server;
use crate::model::approval::{Approval, Kind, Request};
use crate::model::client::Client;
use crate::model::error::{Error, Result, invalid_request, invalid_scope};
use crate::model::instance::StoredInstance;
use crate::store::{approvals, instances};

/// Of one agent for one person at one API. Each is read whenever a step is asked about.
const MAX_ACTIVE: usize = 50;
/// For this long after a plan was completed or withdrawn, its requests say so.
const JUST_DONE: Duration = Duration::from_mins(10);

pub fn is_plan(instance: &Value) -> bool {
    instance.get("type").is_some_and(|it| it == PLAN_TYPE)
}

/// Gives the request its API's words for each call of a new plan, or refuses a call that no plan can have.
pub async fn put_into_words(server: &Server, client: &Client, request: &mut Request) -> Result<()> {
    let Some(plan) = request.plan() else { return Ok(()) };
    let plan = server.types.instance(plan)?;
    let location = plan.locations().and_then(<[_]>::first);
    let resource = server.resources.choose(client, location.map(|it| it.as_str()))?;
    for (index, (call, _)) in plan.planned_calls().into_iter().enumerate() {
        let refused = |why| {
            invalid_request(format!(
                "`boundary.calls[{index}]`: `{}` {why}",
                text::plain(call, 100)
            ))
        };
        let words = match request.glossary.remove(call) {
            Some(words) => words,
            None => match resource.listing(call).await? {
                Listing::Call(words) => words,
                Listing::Unplannable(why) => return Err(refused(why)),
            },
        };
        if let Some(name) = words.scope.iter().find(|it| !client.may_seek(it, &resource)) {
            return Err(invalid_scope(format!(
                "this client may not seek `{name}` at this resource"
            )));
        }
        let described = resource.describe(&words.scope).await?;
        if described.values().any(|it| it.risk == Some(Risk::High)) {
            return Err(refused(Unplannable::EveryTime));
        }
        request.planned_risks.extend(described.values().map(|it| it.risk));
        request.glossary.insert(call.to_owned(), words);
    }
    plan.idle_bound(&request.glossary).map_or(Ok(()), |why| Err(invalid_request(why)))
}

/// Those that have not run out, whether or not they have ended. The oldest first.
async fn recent(
    sql: &mut Sql,
    client_id: &str,
    (principal, sub): (&str, Option<&str>),
    resource: &Resource,
) -> Result<Vec<(StoredInstance, bool)>> {
    let mut plans = Vec::new();
    for plan in instances::plans(sql, principal, client_id, sql.now() - JUST_DONE).await? {
        if plan.sub.as_deref() == sub && plan.place(resource.id()).is_some() {
            let approval = approvals::by_id(sql, &plan.evidence_ref).await?;
            plans.push((
                plan,
                approval.is_some_and(|it| matches!(it.request.kind, Kind::Plan { is_given: true })),
            ));
        }
    }
    Ok(plans)
}

/// Notes how a request stands to its agent's other plans, since a misled agent may finish its plan
/// early or propose another. `sql` has locked the principal.
pub async fn place(server: &Server, sql: &mut Sql, approval: &mut Approval) -> Result<()> {
    let is_proposal = approval.request.plan().is_some();
    let is_call = approval.step().is_some();
    let Some(resource) =
        server.resources.find(approval.resource.as_str()).filter(|_| is_proposal || is_call)
    else {
        return Ok(());
    };
    let whose = (approval.principal.as_str(), approval.sub.as_deref());
    let (active, done): (Vec<_>, Vec<_>) = recent(sql, &approval.client_id, whose, &resource)
        .await?
        .into_iter()
        .partition(|(it, _)| it.end_reason.is_none());
    if is_proposal && active.len() >= MAX_ACTIVE {
        let advice = "this agent has too many plans running; complete those that are finished";
        return Err(Error::SlowDown(advice, Duration::from_mins(1)));
    }
    let running =
        Vec::from_iter(active.into_iter().filter(|(_, is_given)| !is_given).map(|(it, _)| it.id));
    let is_given = matches!(approval.request.kind, Kind::Plan { is_given: true });
    if is_proposal && !is_given && !running.is_empty() {
        let words = "The agent has a plan running already, and now asks for more.".to_owned();
        approval.request.outside = Some(Outside { plans: running, words });
    } else if let Some(outside) = &mut approval.request.outside {
        // A challenge names only some, and ending the plan must end them all.
        let unnamed = Vec::from_iter(running.into_iter().filter(|it| !outside.plans.contains(it)));
        outside.plans.extend(unnamed);
    }
    approval.request.follows_plan = !is_given
        && approval.request.outside.is_none()
        && done.iter().any(|(_, is_given)| !is_given);
    Ok(())
}
