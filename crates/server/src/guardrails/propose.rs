//! The endpoint at which a client proposes a limit on itself or on a person.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use http::HeaderMap;
use sayso_bounds::Guardrail;
use sayso_db::{Sql, Tx};
use sayso_protocol::{Identifier, secret};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{New, Reach, Standing, store};
use crate::approvals::{self, Approval, Interaction, Kind, Request};
use crate::clients::{AuthenticatedClient, Presented};
use crate::error::{Error, Result, invalid_request};
use crate::params::Params;
use crate::party::Party;
use crate::policy::{Action, Outcome, Question, Requester, Verdict};
use crate::settings::SelfLimits;
use crate::{Server, Shared, attempts, retry, routes, tokens, works};

const RATE_WINDOW: Duration = Duration::from_secs(3600);

/// Every review reads them all.
const MAX_STANDING: usize = 50;

/// A guardrail that waits for a person.
#[derive(Serialize, Deserialize)]
pub struct Proposed {
    pub guardrail: Value,
    pub reach: Reach,
    pub replaces: Option<Replaced>,
}

impl Proposed {
    /// Policy alone can only let a client tighten its own limits.
    pub fn needs_consent(&self) -> bool {
        matches!(self.reach, Reach::Person(_))
            || self.replaces.as_ref().is_some_and(|old| old.is_relaxed)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Replaced {
    id: String,
    pub guardrail: Value,
    /// The new one allows something that this does not.
    pub is_relaxed: bool,
}

pub async fn propose(
    State(server): Shared,
    headers: HeaderMap,
    params: Params,
) -> Result<Json<Value>> {
    let client = Presented::read(&headers, &params)?.client(&server, routes::GUARDRAILS).await?;
    client.require_confidential()?;
    let (sub, resource) = match params.get("subject_token") {
        Some(token) => tokens::person_of(&server, &client, token).await?,
        None => (None, server.issuer.clone()),
    };
    client.require_standing(sub.as_deref())?;
    let written = params.require_json("guardrail")?;
    let asked = ["applies_to", "replaces"].map(|it| params.get(it).unwrap_or_default());
    let who = [client.id.as_str(), sub.as_deref().unwrap_or_default(), &written.to_string()];
    let interaction = Interaction::new(&client, who.into_iter().chain(asked));
    if let Some((tx, approval)) = interaction.resume(&server).await? {
        tx.commit().await?;
        return Ok(Json(json!({"guardrail_id": approval.id})));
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
    retry::on_conflict(|| judge(&server, &client, &params, &interaction, &guardrail, through)).await
}

/// `through` is the person and the resource of `subject_token`.
async fn judge(
    server: &Server,
    client: &AuthenticatedClient,
    params: &Params,
    interaction: &Interaction<'_>,
    guardrail: &Guardrail,
    through: (Option<&str>, &Identifier),
) -> Result<Json<Value>> {
    let (sub, resource) = through;
    let reach = reach(client, params, sub)?;
    // A client's own limit is its owner's to decide, whoever it happens to be acting for.
    let sub = sub.filter(|_| matches!(reach, Reach::Person(_)));
    let mut tx = server.db.write().await?;
    reach.lock(&mut tx, &client.id, sub.or(client.owner.as_deref()).as_slice()).await?;
    let peers = peers(&mut tx, client, guardrail, &reach).await?;
    let replaces = params.get("replaces").map(|id| replaced(server, &peers, id, guardrail));
    let replaces = replaces.transpose()?;
    if replaces.is_none() && peers.len() >= MAX_STANDING {
        let limit = format!("{MAX_STANDING} such guardrails are in effect; name one in `replaces`");
        return Err(invalid_request(limit));
    }
    let new = New {
        id: secret::id(),
        guardrail,
        reach: &reach,
        proposer: Some(&client.id),
        approver: &Party::Client(client.id.clone()),
        replaces: params.get("replaces"),
    };
    new.check(&mut tx, &server.types).await?;
    let is_relaxing = replaces.as_ref().is_some_and(|old| old.is_relaxed);
    match (&reach, server.guardrails.self_limits) {
        (Reach::Client(_), SelfLimits::Refuse) => {
            return Err(invalid_request("this server does not let a client limit itself"));
        }
        (Reach::Client(_), SelfLimits::Accept)
            if !is_relaxing && !has_rule(server, &mut tx, client, guardrail).await? =>
        {
            new.take_effect(&mut tx, &server.types, &server.guardrails).await?;
            tx.commit().await?;
            return Ok(Json(json!({"guardrail_id": new.id})));
        }
        _ => {}
    }

    let standing = approvals::principal_for(&mut tx, client, sub, resource).await?;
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
    Ok(Json(json!({"guardrail_id": approval.id})))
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
    let requester = Requester::find(sql, &client.id, name, owner).await?;
    let Verdict { outcome, rule, .. } = server.policy.review(&requester, &questions);
    Ok(outcome == Outcome::Refuse || (rule.is_some() && outcome != Outcome::Approve))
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
    tx: &mut Tx,
    client: &AuthenticatedClient,
    guardrail: &Guardrail,
    reach: &Reach,
) -> Result<Vec<Standing>> {
    let type_id = guardrail.schema_type().id();
    works::require_type(client, type_id)?;
    let (person, _) = reach.parties();
    let mut peers = store::in_effect(tx, type_id, Some(&client.id), person).await?;
    peers.retain(|it| it.applies_to == *reach && it.proposer.as_ref() == Some(&client.id));
    Ok(peers)
}

fn replaced(server: &Server, peers: &[Standing], id: &str, new: &Guardrail) -> Result<Replaced> {
    let old = peers.iter().find(|peer| peer.id == id).ok_or_else(|| {
        invalid_request(
            "`replaces` must name a guardrail in effect that this client proposed, with the same \
             type and `applies_to`",
        )
    })?;
    let standing = old.read(&server.types)?;
    // A guardrail lapses with its window, so a shorter one lifts the limit sooner.
    let is_relaxed = new.within(&standing).is_err() || new.ends_at() != standing.ends_at();
    Ok(Replaced { id: old.id.clone(), guardrail: old.guardrail.clone(), is_relaxed })
}

/// Takes effect at the person's word, so that an agent cannot void a limit by not collecting it.
pub async fn adopt(
    server: &Server,
    tx: &mut Tx,
    approval: &Approval,
    proposed: &Proposed,
    approver: &Party,
) -> Result<()> {
    let new = New {
        id: approval.id.clone(),
        guardrail: &server.types.guardrail(&proposed.guardrail)?,
        reach: &proposed.reach,
        proposer: Some(&approval.client_id),
        approver,
        replaces: proposed.replaces.as_ref().map(|old| old.id.as_str()),
    };
    new.take_effect(tx, &server.types, &server.guardrails).await.map(drop)
}
