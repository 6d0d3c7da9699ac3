//! From a verified challenge to the approval that a person will see.

use std::time::Duration;

use sayso_protocol::detail::Field;
use sayso_protocol::plan::Outside;
use sayso_protocol::{detail, secret};
use serde_json::Value;

use super::challenge::VerifiedChallenge;
use crate::flows::authenticate::AuthenticatedClient;
use crate::flows::server::Server;
use crate::flows::works::Applicant;
use crate::flows::{approve, resources};
use crate::model::approval::{Approval, ApprovalState, Handle, Kind, Request, Step};
use crate::model::error::{Result, invalid_request};
use crate::model::instance::Lineage;
use crate::store::locks::Locked;
use crate::store::{locks, requests};

const MAX_SHOWN_CHARS: usize = 2000;

/// All that can be found out before the transaction.
pub struct Opening<'a> {
    client: &'a AuthenticatedClient,
    challenge: &'a VerifiedChallenge,
    within: Option<Lineage>,
    request: Request,
}

impl<'a> Opening<'a> {
    pub async fn new(
        server: &Server,
        client: &'a AuthenticatedClient,
        challenge: &'a VerifiedChallenge,
        is_held: bool,
    ) -> Result<Self> {
        let within = challenge.within(&server.db).await?;
        let small = match &challenge.detail {
            Some(hash) => {
                requests::small_detail(&mut server.db.read(), &challenge.detail_owner(), hash)
                    .await?
            }
            None => Some(Vec::new()),
        };
        let mut step = step(challenge, small, within.as_ref(), client.key.clone(), is_held);
        if let Some(hash) = &challenge.calls {
            step.calls =
                requests::calls(&mut server.db.read(), &challenge.detail_owner(), hash).await?;
        }
        let (outside, kind) = (step.placing.outside.take(), Kind::Step(step));
        let (resource, scope) = (challenge.resource(), &challenge.scope);
        let mut request = resources::request_at(client, resource, scope, kind).await?;
        request.outside = outside.map(|it| Outside {
            words: detail::heading(&it.words, MAX_SHOWN_CHARS, MAX_SHOWN_CHARS).0,
            ..it
        });
        request.instances = match (&within, &challenge.one_use) {
            (_, None) => Vec::from_iter(within.as_ref().map(|lineage| lineage.own.content.clone())),
            (None, Some(one_use)) if is_held => {
                vec![reviewed(server, client, challenge, one_use).await?]
            }
            _ => return Err(invalid_request("`sayso_one_use` is only for a held call in no work")),
        };
        Ok(Self { client, challenge, within, request })
    }

    /// Locks the person who will be the approval's principal in [`submit`](Self::submit).
    pub async fn lock(&self, server: &Server) -> Result<Locked> {
        let Self { client, challenge, within, .. } = self;
        let of_work = within.as_ref().map(|it| it.own.principal.as_str());
        let principal = of_work.or(challenge.person()).or(client.owner.as_deref());
        let mut tx =
            locks::deferred_client_for(&server.db, &client.id, principal.as_slice()).await?;
        if let Some(principal) = principal {
            approve::prefetch(server, &mut tx, &client.id, challenge.resource().id(), principal)?;
        }
        Ok(tx)
    }

    /// `handle` is what the approval will be found by.
    pub async fn submit(
        self,
        server: &Server,
        mut tx: Locked,
        handle: &str,
        timeout: Option<Duration>,
    ) -> Result<(Locked, Approval)> {
        let Self { client, challenge, within, request } = self;
        let (person, resource) = (challenge.person(), challenge.resource().id());
        challenge.use_up(&mut tx).await?;
        let standing = match within {
            // A delegate has no connection of its own, and the instance carries its work's.
            Some(lineage) => (lineage.own.principal, None),
            None => approve::principal_for(&mut tx, client, person, resource).await?,
        };
        let (sub, expires_at) = (
            person.map(str::to_owned),
            server.now() + server.lifetimes.approval.get().min(timeout.unwrap_or(Duration::MAX)),
        );
        let approval = Approval::new(client, sub, standing, resource, request, expires_at);
        let handle = Handle { secret: handle, fingerprint: &fingerprint(challenge) };
        let (mut tx, approval) =
            approve::submit_within(server, tx, approval, Some(handle), timeout).await?;
        if approval.state == ApprovalState::Pending
            && approval.step().is_some_and(|it| it.is_detail_apart)
        {
            requests::copy_detail(
                &mut tx,
                &challenge.detail_owner(),
                challenge.detail.as_deref(),
                &approval,
            )
            .await?;
        }
        Ok((tx, approval))
    }
}

async fn reviewed(
    server: &Server,
    client: &AuthenticatedClient,
    challenge: &VerifiedChallenge,
    one_use: &Value,
) -> Result<Value> {
    let (resource, scope) = (challenge.resource(), &challenge.scope);
    let applicant = Applicant { client, subject: challenge.person().into(), resource, scope };
    applicant.review_offer(server, &mut server.db.read(), one_use).await
}

/// Another vendor's resource may have put the agent's text in the reason as it came.
fn step(
    challenge: &VerifiedChallenge,
    small_detail: Option<Vec<Field>>,
    within: Option<&Lineage>,
    key: Option<String>,
    is_held: bool,
) -> Step {
    let (reason, rest) = detail::heading(&challenge.reason, MAX_SHOWN_CHARS, MAX_SHOWN_CHARS);
    let fields = rest.into_iter().chain(challenge.fields.iter().cloned());
    Step {
        reason,
        is_detail_apart: small_detail.is_none(),
        fields: fields.chain(small_detail.into_iter().flatten()).collect(),
        detail: challenge.detail.clone(),
        is_uncounted: challenge.is_uncounted,
        digest: challenge.digest.clone(),
        delegators: challenge.delegators.clone(),
        amount: challenge.amount.clone(),
        instance_id: within.map(|lineage| lineage.own.id.clone()),
        key,
        is_held,
        is_beyond_budget: challenge.one_use.is_some(),
        is_reusable: challenge.digest.is_none() || challenge.is_reusable,
        placing: challenge.placing.clone(),
        calls: Vec::new(),
        given_plan: None,
    }
}

/// By what the person would see, not by the digest, which a space in the body would change.
fn fingerprint(challenge: &VerifiedChallenge) -> String {
    let (resource, scope) = (challenge.resource().id().canonical(), challenge.scope.to_string());
    let person = challenge.person().unwrap_or_default();
    let fields = challenge.fields.iter().flat_map(|field| [field.name.as_str(), &field.value]);
    let parts = [challenge.client_id.as_str(), person, resource, &scope, &challenge.reason];
    secret::hash_parts(parts.into_iter().chain(fields).chain(challenge.detail.as_deref()))
}
