//! Putting a request to the review policy, and trying the policy on a sample.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;

use sayso_bounds::Money;
use sayso_db::{Db, Sql};
use sayso_protocol::descriptions::Risk;
use sayso_protocol::plan::CallValues;
use sayso_protocol::{Identifier, Scope};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::server::{Server, Settings};
use crate::model::approval::{Approval, Kind, Request};
use crate::model::error::{AdminError, Error, Result};
use crate::model::policy::question::{Action, Question, Requester};
use crate::model::policy::step::StepContext;
use crate::model::policy::{Ruling, Verdict};
use crate::store::{clients, people};

pub async fn ask_policy(server: &Server, sql: &mut Sql, approval: &Approval) -> Result<Verdict> {
    let Request { client_name, scope, descriptions, instances, kind, .. } = &approval.request;
    if server.policy.is_empty() {
        return Ok(server.policy.review(&Requester::default(), &[]));
    }
    let principal = Some(approval.principal.as_str());
    let requester = people::requester(sql, &approval.client_id, client_name, principal).await?;
    for place in approval.places().iter().filter(|_| server.policy.can_forbid()) {
        let Some(resource) = server.resources.find(place.as_str()) else { continue };
        if let Some(refusal) = server.policy.on_connection(&requester, resource.id(), sql.now()) {
            return Ok(refusal);
        }
    }
    let (actions, bounds): (&[Action], _) = match kind {
        Kind::Step(step) if step.is_beyond_budget => {
            (&[Action::Step, Action::Work], &instances[..])
        }
        Kind::Step(_) => (&[Action::Step], instances),
        Kind::Consent(_) if instances.is_empty() && *scope == Scope::minimal() => (&[], instances),
        Kind::Consent(_) if instances.is_empty() => (&[Action::Connect], instances),
        Kind::Consent(_) | Kind::Work { .. } | Kind::Budget | Kind::Plan { .. } => {
            (&[Action::Work], instances)
        }
        Kind::Guardrail(proposed) => (&[Action::Guardrail], slice::from_ref(&proposed.guardrail)),
    };
    // A scope with no stated risk must not pass under cover of one that is low.
    let mut risks = vec![approval.risk()];
    risks.extend(descriptions.values().map(|it| it.risk).find(Option::is_none));
    // To policy, a plan has the scopes and the risks of its calls.
    let Request { glossary, planned_risks, outside, .. } = &approval.request;
    if !planned_risks.is_empty() {
        risks.retain(|_| !descriptions.is_empty());
        risks.extend(planned_risks);
    }
    let scopes =
        Vec::from_iter(glossary.values().flat_map(|it| it.scope.iter()).chain(scope.iter()));
    let scope = &scopes.join(" ").parse().unwrap_or_default();
    risks.dedup();
    let step = approval.step();
    let calls =
        Vec::from_iter(step.iter().flat_map(|it| &it.calls).map(|it| Some(Arc::new(it.clone()))));
    let context = StepContext {
        amount: step.and_then(|it| it.amount.as_ref()?.parse().ok()),
        is_within_plan: step.is_some_and(|it| it.placing.is_within),
        is_outside_plan: outside.is_some(),
        call: None,
    };
    // As the configuration spells it, which is how rules name it.
    let resource = server.policy_resources.iter().find(|it| **it == approval.resource);
    let resource = resource.unwrap_or(&approval.resource);
    let mut questions = Vec::new();
    for &action in actions {
        for &risk in &risks {
            let question = Question::new(action, resource, server.now());
            let question = question.for_scope(scope, risk);
            for call in if calls.is_empty() { &[None][..] } else { &calls } {
                let question =
                    question.clone().of_step(StepContext { call: call.clone(), ..context.clone() });
                questions.extend(question.about(
                    &server.types,
                    &server.policy_resources,
                    bounds,
                )?);
            }
        }
    }
    Ok(server.policy.review(&requester, &questions))
}

/// The `forbid` that would refuse this request if it were made today.
pub async fn forbidding_rule(
    server: &Server,
    sql: &mut Sql,
    approval: &Approval,
) -> Result<Option<String>> {
    if !server.policy.can_forbid() {
        return Ok(None);
    }
    match ask_policy(server, sql, approval).await {
        Ok(Verdict { outcome: Ruling::Refuse, rule, problem: None }) => Ok(rule),
        // A refusal here is of a type that is no longer configured.
        Ok(_) | Err(Error::Refused(..)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The client and the user need not exist. If they do, their own id and groups are filled in.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    action: Action,
    /// A client's id or name.
    #[serde(default)]
    client: String,
    self_registered: Option<bool>,
    #[serde(default)]
    user: String,
    groups: Option<Vec<String>>,
    resource: Option<Identifier>,
    #[serde(default)]
    scope: Scope,
    risk: Option<Risk>,
    /// Instances, or a guardrail.
    #[serde(default)]
    bounds: Vec<Value>,
    amount: Option<Money>,
    call: Option<SampleCall>,
    #[serde(default)]
    within_plan: bool,
    #[serde(default)]
    outside_plan: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SampleCall {
    name: String,
    rule: Option<String>,
    #[serde(default)]
    facts: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    arguments: Map<String, Value>,
}

pub async fn explain(db: &Db, settings: &Settings, sample: Sample) -> Result<Verdict, AdminError> {
    let refused = |problem: &str| AdminError::Refused(problem.to_owned());
    let resources = settings.policy_resources();
    let resource = match (sample.action, &sample.resource, settings.resources.as_slice()) {
        (Action::Guardrail, ..) => Some(&settings.issuer),
        (_, Some(named), _) => resources.iter().find(|it| *it == named),
        (_, None, [only]) => Some(&only.id),
        (_, None, _) => None,
    };
    let resource = resource.ok_or_else(|| refused("`resource` must be a configured resource"))?;
    if sample.bounds.is_empty() && !matches!(sample.action, Action::Connect | Action::Step) {
        return Err(refused("`bounds` must list the work's instances, or the guardrail"));
    }
    let now = db.clock().now();
    let question = match sample.action {
        Action::Connect if sample.scope.is_empty() => Question::connection(resource, now),
        action => Question::new(action, resource, now).for_scope(&sample.scope, sample.risk),
    };
    let call = sample.call.map(|SampleCall { name, rule, facts, arguments }| {
        Arc::new(CallValues {
            rule: rule.unwrap_or_else(|| name.clone()),
            name,
            facts,
            arguments: arguments.into(),
        })
    });
    let question = question.of_step(StepContext {
        amount: sample.amount,
        is_within_plan: sample.within_plan,
        is_outside_plan: sample.outside_plan,
        call,
    });
    let questions = question.about(&settings.types, &resources, &sample.bounds);
    let questions = questions.map_err(|why| refused(&format!("in `bounds`, {why}")))?;

    let mut sql = db.read();
    let client = clients::list_clients(db).await?.into_iter();
    let mut client = client.map(|it| (it.id.clone(), it.label()));
    let client = client.find(|(id, name)| [id, name].contains(&&sample.client));
    let (id, name) = client.unwrap_or((sample.client.clone(), sample.client));
    let sub = people::named(&mut sql, &sample.user).await?.map(|person| person.sub);
    let mut requester = people::requester(&mut sql, &id, &name, sub.as_deref()).await?;
    if sub.is_none() {
        requester.username = sample.user;
    }
    requester.is_self_registered = sample.self_registered.unwrap_or(requester.is_self_registered);
    requester.groups = sample.groups.unwrap_or(requester.groups);
    Ok(settings.policy.review(&requester, &questions))
}
