//! A client's proposal of a limit on itself or on a person. It leads to the guardrail's id.

use std::time::Duration;

use sayso_bounds::Guardrail;
use sayso_bounds::Types;
use sayso_db::Sql;
use sayso_protocol::{Identifier, secret};

use super::authenticate::AuthenticatedClient;
use super::interaction::Interaction;
use super::server::Server;
use super::{approve, guardrails, tokens, works};
use crate::model::approval::{Approval, Kind, Request};
use crate::model::error::{Error, Result, invalid_request};
use crate::model::guardrail::{NewGuardrail, Proposed, Reach, Replaced, StoredGuardrail};
use crate::model::params::Params;
use crate::model::party::Party;
use crate::model::policy::question::{Action, Question};
use crate::model::policy::{Ruling, Verdict};
use crate::model::settings::SelfLimits;
use crate::store::locks::{Locked, on_conflict};
use crate::store::{self, attempts, locks, people};

const RATE_WINDOW: Duration = Duration::from_secs(3600);
/// Every review reads them all.
const MAX_STANDING: usize = 50;

pub async fn propose(
    server: &Server,
    client: &AuthenticatedClient,
    params: &Params,
) -> Result<String> {
    client.require_confidential()?;
    let (sub, resource) = match params.get("subject_token") {
        Some(token) => tokens::person_of(server, client, token).await?,
        None => (None, server.issuer.clone()),
    };
    client.require_standing(sub.as_deref())?;
    let written = params.require_json("guardrail")?;
    let asked = ["applies_to", "replaces"].map(|it| params.get(it).unwrap_or_default());
    let who = [client.id.as_str(), sub.as_deref().unwrap_or_default(), &written.to_string()];
    let interaction = Interaction::new(client, who.into_iter().chain(asked));
    if let Some((tx, approval)) = interaction.resume(server).await? {
        tx.commit().await?;
        return Ok(approval.id);
    }

    // Counted before it is judged, since a refusal tells the client where a ceiling is.
    let mut tx = server.db.write().await?;
    let (name, limit) = (["guardrail", &client.id], server.limits.guardrail_proposals_per_client);
    let wait = attempts::count(&mut tx, &name, limit, RATE_WINDOW).await?;
    tx.commit().await?;
    if let Some(wait) = wait {
        return Err(Error::SlowDown("this client has proposed too many guardrails", wait));
    }

    let guardrail = server.types.guardrail(&written)?;
    let through = (sub.as_deref(), &resource);
    on_conflict(|| judge(server, client, params, &interaction, &guardrail, through)).await
}

/// `through` is the person and the resource of `subject_token`.
async fn judge(
    server: &Server,
    client: &AuthenticatedClient,
    params: &Params,
    interaction: &Interaction<'_>,
    guardrail: &Guardrail,
    through: (Option<&str>, &Identifier),
) -> Result<String> {
    let (sub, resource) = through;
    let reach = reach(client, params, sub)?;
    // A client's own limit is its owner's to decide, whoever it happens to be acting for.
    let sub = sub.filter(|_| matches!(reach, Reach::Person(_)));
    let principal = sub.or(client.owner.as_deref());
    let mut tx = locks::reach(&server.db, &reach, &client.id, principal.as_slice()).await?;
    let peers = peers(&mut tx, client, guardrail, &reach).await?;
    let replaces = params.get("replaces").map(|id| replaced(&server.types, &peers, id, guardrail));
    let replaces = replaces.transpose()?;
    if replaces.is_none() && peers.len() >= MAX_STANDING {
        let limit = format!("{MAX_STANDING} such guardrails are in effect; name one in `replaces`");
        return Err(invalid_request(limit));
    }
    let new = NewGuardrail {
        id: secret::id(),
        guardrail,
        reach: &reach,
        proposer: Some(&client.id),
        approver: &Party::Client(client.id.clone()),
        replaces: params.get("replaces"),
    };
    guardrails::check_new(&mut tx, &new, &server.types).await?;
    let is_relaxing = replaces.as_ref().is_some_and(|old| old.is_relaxed);
    match (&reach, server.guardrails.self_limits) {
        (Reach::Client(_), SelfLimits::Refuse) => {
            return Err(invalid_request("this server does not let a client limit itself"));
        }
        (Reach::Client(_), SelfLimits::Accept)
            if !is_relaxing && !has_rule(server, &mut tx, client, guardrail).await? =>
        {
            guardrails::take_effect(&mut tx, &new, &server.types, &server.guardrails).await?;
            tx.commit().await?;
            return Ok(new.id);
        }
        _ => {}
    }

    let standing = approve::principal_for(&mut tx, client, sub, resource).await?;
    let kind = Kind::Guardrail(Proposed { guardrail: guardrail.to_json(), reach, replaces });
    let request = Request::new(client, kind);
    let expires_at = server.now() + server.lifetimes.approval.get();
    let approval = Approval::new(
        client,
        sub.map(str::to_owned),
        standing,
        &server.issuer,
        request,
        expires_at,
    );
    let (tx, approval) = interaction.begin(server, tx, approval).await?;
    tx.commit().await?;
    Ok(approval.id)
}

/// Whether a rule wants a say in a limit that a client sets on itself.
async fn has_rule(
    server: &Server,
    sql: &mut Sql,
    client: &AuthenticatedClient,
    guardrail: &Guardrail,
) -> Result<bool> {
    let question = Question::new(Action::Guardrail, &server.issuer, server.now());
    let questions = question.about(&server.types, &[], &[guardrail.to_json()])?;
    let (name, owner) = (&client.registration.name, client.owner.as_deref());
    let requester = people::requester(sql, &client.id, name, owner).await?;
    let Verdict { outcome, rule, .. } = server.policy.review(&requester, &questions);
    Ok(outcome == Ruling::Refuse || (rule.is_some() && outcome != Ruling::Approve))
}

fn reach(client: &AuthenticatedClient, params: &Params, sub: Option<&str>) -> Result<Reach> {
    match (params.require("applies_to")?, sub.or(client.owner.as_deref())) {
        ("client", _) => Ok(Reach::Client(client.id.clone())),
        ("person", Some(person)) => Ok(Reach::Person(person.to_owned())),
        ("person", None) => Err(invalid_request("`subject_token` is required, to name the person")),
        _ => Err(invalid_request("`applies_to` must be client or person")),
    }
}

/// The guardrails of the same type and reach that this client has proposed.
async fn peers(
    tx: &mut Locked,
    client: &AuthenticatedClient,
    guardrail: &Guardrail,
    reach: &Reach,
) -> Result<Vec<StoredGuardrail>> {
    let type_id = guardrail.schema_type().id();
    works::require_type(client, type_id)?;
    let (person, _) = reach.parties();
    let mut peers = store::guardrails::in_effect(tx, type_id, Some(&client.id), person).await?;
    peers.retain(|it| it.applies_to == *reach && it.proposer.as_ref() == Some(&client.id));
    Ok(peers)
}

fn replaced(
    types: &Types,
    peers: &[StoredGuardrail],
    id: &str,
    new: &Guardrail,
) -> Result<Replaced> {
    let old = peers.iter().find(|peer| peer.id == id).ok_or_else(|| {
        invalid_request(
            "`replaces` must name a guardrail in effect that this client proposed, with the same \
             type and `applies_to`",
        )
    })?;
    let standing = old.read(types)?;
    // A guardrail lapses with its window, so a shorter one lifts the limit sooner.
    let is_relaxed = new.within(&standing).is_err() || new.ends_at() != standing.ends_at();
    Ok(Replaced { id: old.id.clone(), guardrail: old.guardrail.clone(), is_relaxed })
}
