//! Who decides a request, and who else may see it.

use std::slice;

use sayso_db::{Sql, Tx};
use sayso_protocol::Scope;

use super::{Approval, Kind, Request, quota};
use crate::error::{Error, Result};
use crate::party::Party;
use crate::policy::{Action, Outcome, Question, Requester, Verdict};
use crate::{Server, connections, people};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Approver,
    /// Another decides. The person can still watch, and say no.
    Principal,
}

/// Asks the policy, and assigns the approval as it says.
pub(super) async fn review(
    server: &Server,
    tx: &mut Tx,
    approval: &mut Approval,
) -> Result<Verdict> {
    let mut verdict = ask_policy(server, tx, approval).await?;
    approval.rule.clone_from(&verdict.rule);
    let other = match &verdict.outcome {
        Outcome::Refuse | Outcome::Ask => return Ok(verdict),
        Outcome::Approve => {
            if needs_principal(server, tx, approval).await?
                || !quota::take(server, tx, approval).await?
            {
                verdict.outcome = Outcome::Ask;
            }
            return Ok(verdict);
        }
        Outcome::AskProgram(name) => Party::Program(name.clone()),
        Outcome::AskGroup(name) => Party::Group(name.clone()),
        Outcome::AskPerson(name) => match people::named(tx, name).await? {
            Some(person) if person.disabled_at.is_none() => Party::Person(person.sub),
            _ => return Ok(Verdict::failed(verdict.rule, format!("there is no user `{name}`"))),
        },
    };
    if let Party::Group(name) = &other
        && people_for(tx, &other, &approval.principal).await?.is_empty()
    {
        return Ok(Verdict::failed(verdict.rule, format!("nobody else is in the group `{name}`")));
    }
    if other != approval.assignee && needs_principal(server, tx, approval).await? {
        approval.next_assignee = Some(other);
    } else {
        approval.assignee = other;
    }
    Ok(verdict)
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
        Ok(Verdict { outcome: Outcome::Refuse, rule, problem: None }) => Ok(rule),
        // A refusal here is of a type that is no longer configured.
        Ok(_) | Err(Error::Refused(..)) => Ok(None),
        Err(error) => Err(error),
    }
}

async fn ask_policy(server: &Server, sql: &mut Sql, approval: &Approval) -> Result<Verdict> {
    let Request { client_name, scope, descriptions, instances, kind, .. } = &approval.request;
    if server.policy.is_empty() {
        return Ok(server.policy.review(&Requester::default(), &[]));
    }
    let principal = Some(approval.principal.as_str());
    let requester = Requester::find(sql, &approval.client_id, client_name, principal).await?;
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
        Kind::Consent(_) | Kind::Work { .. } | Kind::Budget => (&[Action::Work], instances),
        Kind::Guardrail(proposed) => (&[Action::Guardrail], slice::from_ref(&proposed.guardrail)),
    };
    // A scope with no stated risk must not pass under cover of one that is low.
    let mut risks = vec![approval.risk()];
    risks.extend(descriptions.values().map(|it| it.risk).find(Option::is_none));
    risks.dedup();
    // As the configuration spells it, which is how rules name it.
    let resource = server.policy_resources.iter().find(|it| **it == approval.resource);
    let resource = resource.unwrap_or(&approval.resource);
    let mut questions = Vec::new();
    for &action in actions {
        for &risk in &risks {
            let question = Question::new(action, resource, server.now());
            let question = question.for_scope(scope, risk);
            questions.extend(question.about(&server.types, &server.policy_resources, bounds)?);
        }
    }
    Ok(server.policy.review(&requester, &questions))
}

/// Nobody else can connect an agent to a person's account, limit them, or loosen a limit.
async fn needs_principal(server: &Server, sql: &mut Sql, approval: &Approval) -> Result<bool> {
    let sub = match (&approval.request.kind, &approval.sub) {
        (Kind::Consent(_) | Kind::Budget, _) => return Ok(true),
        // No rule can know what such a request costs.
        (Kind::Step(step), _) => return Ok(step.is_uncounted),
        (Kind::Guardrail(proposed), _) => return Ok(proposed.needs_consent()),
        (Kind::Work { .. }, Some(sub)) => sub,
        _ => return Ok(false),
    };
    for json in &approval.request.instances {
        for location in server.types.instance(json)?.locations().unwrap_or_default() {
            match connections::require(sql, sub, &approval.client_id, location).await {
                Err(Error::Refused(..)) => return Ok(true),
                connected => drop(connected?),
            }
        }
    }
    Ok(false)
}

/// The people who can decide as `assignee`. Nobody approves their own request for a group.
pub async fn people_for(sql: &mut Sql, assignee: &Party, principal: &str) -> Result<Vec<String>> {
    Ok(match assignee {
        Party::Person(sub) if people::get(sql, sub).await?.disabled_at.is_none() => {
            vec![sub.clone()]
        }
        Party::Group(name) => {
            people::members(sql, name).await?.into_iter().filter(|sub| sub != principal).collect()
        }
        _ => Vec::new(),
    })
}

impl Approval {
    /// `None` for a person who may not even see it.
    pub async fn role_of(&self, sql: &mut Sql, sub: &str) -> Result<Option<Role>> {
        let approvers = people_for(sql, &self.assignee, &self.principal).await?;
        if approvers.iter().any(|it| it == sub) {
            return Ok(Some(Role::Approver));
        }
        Ok((self.principal == sub).then_some(Role::Principal))
    }
}
