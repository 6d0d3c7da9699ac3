//! The one way in for every request: review policy, and then a refusal, an approval or a prompt.

use std::time::Duration;

use sayso_bounds::Types;
use sayso_db::Sql;
use sayso_protocol::Identifier;

use super::accounts;
use super::admit::Candidate;
use super::decide::Decider;
use super::server::Server;
use super::{admit, decide, issue, notify, plans, review};
use crate::flows::activity;
use crate::model::approval::{Approval, ApprovalState, Handle, Kind};
use crate::model::audit::Verb;
use crate::model::client::Client;
use crate::model::error::{Error, Result, access_denied, invalid_request, invalid_scope};
use crate::model::party::Party;
use crate::model::policy::{Ruling, Verdict};
use crate::store::locks::Locked;
use crate::store::{approvals, attempts, clients, connections, instances, people};

const REFUSAL_WINDOW: Duration = Duration::from_secs(3600);
const RETRY_WHEN_FULL: Duration = Duration::from_secs(10);
const RETRY_WHEN_IGNORED: Duration = Duration::from_secs(600);
const IGNORED_WINDOW: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// Whose authority is asked for, and through which connection: the person acted for, or else the
/// client's owner. `tx` has locked them, so stopping the agent also ends what it goes on to make.
pub async fn principal_for(
    tx: &mut Locked,
    client: &Client,
    sub: Option<&str>,
    resource: &Identifier,
) -> Result<(String, Option<String>)> {
    match (sub, &client.owner) {
        (Some(sub), _) => {
            Ok((sub.to_owned(), Some(connections::require(tx, sub, &client.id, resource).await?)))
        }
        (None, Some(owner)) => {
            clients::current_run(tx, &client.id).await?;
            Ok((owner.clone(), None))
        }
        (None, None) => Err(invalid_scope("this client has no owner who could approve for it")),
    }
}

/// Asks for what [`submit`] is likely to read.
pub fn prefetch(
    server: &Server,
    tx: &mut Locked,
    client_id: &str,
    resource: &Identifier,
    principal: &str,
) -> Result<()> {
    let judged = Some(principal).filter(|_| !server.policy.is_empty());
    issue::prefetch(tx, client_id, resource, judged)?;
    instances::prefetch_plans(tx, principal, client_id)?;
    judged.map_or(Ok(()), |sub| people::prefetch_groups(tx, sub))
}

/// Stores the approval as pending or as approved, for the caller to commit. A refusal is committed
/// here. There is no `handle` when the person started the request in their own browser.
///
/// `tx` must hold the principal's row lock, under which prompts and policy's quotas are counted.
pub async fn submit(
    server: &Server,
    tx: Locked,
    approval: Approval,
    handle: Option<Handle<'_>>,
) -> Result<(Locked, Approval)> {
    submit_within(server, tx, approval, handle, None).await
}

/// The same for an agent that has said how long it will wait.
pub async fn submit_within(
    server: &Server,
    mut tx: Locked,
    mut approval: Approval,
    handle: Option<Handle<'_>>,
    timeout: Option<Duration>,
) -> Result<(Locked, Approval)> {
    clients::require_present(&mut tx, &approval.client_id).await?;
    for place in approval.places() {
        let Some(resource) = server.resources.find(place.as_str()) else { continue };
        let candidate = Candidate::acting_for(&approval.client_id, &approval.principal);
        admit::require_allowed(&server.logins, &mut tx, candidate, &resource).await?;
        if let Some(sub) = approval.sub.as_ref().filter(|_| place == approval.resource) {
            let member =
                approval.step().and_then(|it| resource.member(it.placing.server.as_ref()?));
            let account = accounts::usable(&mut tx, sub, member.unwrap_or(&resource)).await?;
            approval.request.account = account.and_then(|it| it.name);
        }
    }
    plans::place(server, &mut tx, &mut approval).await?;
    let Verdict { outcome, rule, problem } = assign(server, &mut tx, &mut approval).await?;
    if approval.needs_manager() {
        let lifetime =
            server.lifetimes.manager_approval.get().min(timeout.unwrap_or(Duration::MAX));
        approval.expires_at = approval.expires_at.max(server.now() + lifetime);
    }
    let policy = Party::Policy(rule.unwrap_or_default());
    let decider = Decider { note: problem.as_deref(), ..Decider::unattended(&policy) };
    match outcome {
        Ruling::Refuse => {
            // Each refusal is kept as evidence, and costs the agent nothing.
            let name = ["refused", &approval.client_id, &approval.principal];
            let limit = server.limits.refusals_per_client;
            if let Some(wait) = attempts::count(&mut tx, &name, limit, REFUSAL_WINDOW).await? {
                let description =
                    "the server's policy has refused too many of this client's requests";
                return Err(Error::SlowDown(description, wait));
            }
            if let Some(problem) = &problem {
                tracing::warn!(rule = approval.rule, problem, "the review policy failed");
            }
            decide::record_evidence(server, &mut tx, &approval, &decider, Verb::Refused).await?;
            tx.commit().await?;
            let why = "the server's policy refuses this request";
            return Err(match approval.request.kind {
                Kind::Step(_) => Error::Denied(why),
                Kind::Consent(_) if approval.request.instances.is_empty() => {
                    access_denied(admit::FORBIDDEN)
                }
                // The schemas draft has this code for an instance that fails review.
                _ => invalid_request(why),
            });
        }
        Ruling::Approve => {
            (approval.state, approval.approver) = (ApprovalState::Approved, Some(policy.clone()));
            approvals::insert(&mut tx, &approval, handle)?;
            decide::conclude(server, &mut tx, &approval, &decider, true).await?;
        }
        _ => {
            if let Some(Handle { fingerprint, .. }) = handle {
                limit_prompts(server, &mut tx, &approval, fingerprint).await?;
            }
            approvals::insert(&mut tx, &approval, handle)?;
            if handle.is_some() {
                notify::enqueue(server, &mut tx, &approval, &approval.assignee).await?;
                activity::expect_answer(server, &mut tx, &approval).await?;
            }
        }
    }
    Ok((tx, approval))
}

/// Refuses a request that was just denied, or that would be one too many.
pub async fn limit_prompts(
    server: &Server,
    tx: &mut Locked,
    approval: &Approval,
    fingerprint: &str,
) -> Result<()> {
    let now = server.now();
    if approvals::was_denied(tx, fingerprint, now - server.lifetimes.denial.get()).await? {
        return Err(Error::Denied("this same request was denied a moment ago"));
    }
    let (from_all, from_this, ignored) =
        approvals::count_prompts(tx, approval, now - IGNORED_WINDOW).await?;
    let limits = &server.limits;
    if from_this >= limits.prompts_per_client.into() || from_all >= limits.prompts_per_person.into()
    {
        let description = "too many requests are already waiting for this person";
        return Err(Error::SlowDown(description, RETRY_WHEN_FULL));
    }
    // Requests with a short timeout would stay under those limits, and each sends a notification.
    if ignored >= limits.ignored_per_client.into() {
        let description = "too many of this client's requests have expired unanswered";
        return Err(Error::SlowDown(description, RETRY_WHEN_IGNORED));
    }
    Ok(())
}

/// Asks the policy, and assigns the approval as it says.
pub async fn assign(server: &Server, tx: &mut Locked, approval: &mut Approval) -> Result<Verdict> {
    let mut verdict = review::ask_policy(server, tx, approval).await?;
    approval.rule.clone_from(&verdict.rule);
    // A plan stands in for the person's prompts, which a rule about works in general must not give away.
    let is_theirs = match approval.request.kind {
        Kind::Plan { is_given: true } => true,
        _ => {
            approval.request.plan().is_some() && !server.policy.names_plans(verdict.rule.as_deref())
        }
    };
    let other = match &verdict.outcome {
        Ruling::Refuse | Ruling::Ask => return Ok(verdict),
        Ruling::Approve => {
            if is_theirs
                || needs_principal(&server.types, tx, approval).await?
                || !is_within_quota(server, tx, approval).await?
            {
                verdict.outcome = Ruling::Ask;
            }
            return Ok(verdict);
        }
        Ruling::AskProgram(name) => Party::Program(name.clone()),
        Ruling::AskGroup(name) => Party::Group(name.clone()),
        Ruling::AskPerson(name) => match people::named(tx, name).await? {
            Some(person) if person.disabled_at.is_none() => Party::Person(person.sub),
            _ => return Ok(Verdict::failed(verdict.rule, format!("there is no user `{name}`"))),
        },
    };
    if let Party::Group(name) = &other
        && people::deciding(tx, &other, &approval.principal).await?.is_empty()
    {
        return Ok(Verdict::failed(verdict.rule, format!("nobody else is in the group `{name}`")));
    }
    if other != approval.assignee
        && (is_theirs || needs_principal(&server.types, tx, approval).await?)
    {
        approval.next_assignee = Some(other);
    } else {
        approval.assignee = other;
    }
    Ok(verdict)
}

/// Nobody else can connect an agent to a person's account, limit them, or loosen a limit.
async fn needs_principal(types: &Types, sql: &mut Sql, approval: &Approval) -> Result<bool> {
    let sub = match (&approval.request.kind, &approval.sub) {
        (Kind::Consent(_) | Kind::Budget, _) => return Ok(true),
        // No rule can know what such a request costs.
        (Kind::Step(step), _) => return Ok(step.is_uncounted),
        (Kind::Guardrail(proposed), _) => return Ok(proposed.needs_consent()),
        (Kind::Work { .. }, Some(sub)) => sub,
        _ => return Ok(false),
    };
    for json in &approval.request.instances {
        for location in types.instance(json)?.locations().unwrap_or_default() {
            match connections::require(sql, sub, &approval.client_id, location).await {
                Err(Error::Refused(..)) => return Ok(true),
                connected => drop(connected?),
            }
        }
    }
    Ok(false)
}

/// Whether policy may still approve this. A rule judges one request at a time, so without a quota
/// an agent could ask for any number.
pub async fn is_within_quota(
    server: &Server,
    tx: &mut Locked,
    approval: &Approval,
) -> Result<bool> {
    let (limits, works) = (&server.limits, approval.new_works());
    if works > 0 {
        let so_far =
            approvals::count_policy_works(tx, &approval.principal, server.now() - DAY).await?;
        return Ok(so_far + works <= limits.policy_works_per_person.into());
    }
    let Kind::Step(_) = approval.request.kind else { return Ok(true) };
    let name = ["steps by policy", &approval.principal];
    Ok(attempts::count(tx, &name, limits.policy_steps_per_person, DAY).await?.is_none())
}
