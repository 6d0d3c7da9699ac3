//! The one way in for every request: review policy, and then a refusal, an approval or a prompt.

use std::time::Duration;

use sayso_db::Tx;
use sayso_protocol::Identifier;

use super::decision::Decider;
use super::{Approval, Kind, State, assignment, decision, evidence, prompt, store};
use crate::admission::{self, Candidate};
use crate::clients::Client;
use crate::error::{Error, Result, access_denied, invalid_request, invalid_scope};
use crate::party::Party;
use crate::policy::{Outcome, Verdict};
use crate::{Server, attempts, clients, connections, locks, notifications};

const REFUSAL_WINDOW: Duration = Duration::from_secs(3600);

/// How an agent comes back to its request.
#[derive(Clone, Copy)]
pub struct Handle<'a> {
    pub secret: &'a str,
    /// Equal for requests that ask the same of the same person.
    pub fingerprint: &'a str,
}

/// Whose authority is asked for, and through which connection: the person acted for, or else the
/// client's owner. Whoever stops the agent takes the same lock, and so sees what `tx` goes on to make.
pub async fn principal_for(
    tx: &mut Tx,
    client: &Client,
    sub: Option<&str>,
    resource: &Identifier,
) -> Result<(String, Option<String>)> {
    match (sub, &client.owner) {
        (Some(sub), _) => {
            locks::client_for(tx, &client.id, &[sub]).await?;
            Ok((sub.to_owned(), Some(connections::require(tx, sub, &client.id, resource).await?)))
        }
        (None, Some(owner)) => {
            locks::client_for(tx, &client.id, &[owner]).await?;
            clients::current_run(tx, &client.id).await?;
            Ok((owner.clone(), None))
        }
        (None, None) => Err(invalid_scope("this client has no owner who could approve for it")),
    }
}

/// Stores the approval as pending or as approved, for the caller to commit. A refusal is committed
/// here. There is no `handle` when the person started the request in their own browser.
pub async fn submit(
    server: &Server,
    mut tx: Tx,
    mut approval: Approval,
    handle: Option<Handle<'_>>,
) -> Result<(Tx, Approval)> {
    approval.lock(&mut tx, None).await?;
    clients::require_present(&mut tx, &approval.client_id).await?;
    for place in approval.places() {
        let Some(resource) = server.resources.find(place.as_str()) else { continue };
        let candidate = Candidate::acting_for(&approval.client_id, &approval.principal);
        admission::require_allowed(server, &mut tx, candidate, &resource).await?;
    }
    let Verdict { outcome, rule, problem } =
        assignment::review(server, &mut tx, &mut approval).await?;
    let policy = Party::Policy(rule.unwrap_or_default());
    let decider = Decider { note: problem.as_deref(), ..Decider::unattended(&policy) };
    match outcome {
        Outcome::Refuse => {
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
            evidence::record(server, &mut tx, &approval, &decider, evidence::REFUSED).await?;
            tx.commit().await?;
            let why = "the server's policy refuses this request";
            return Err(match approval.request.kind {
                Kind::Step(_) => Error::Denied(why),
                Kind::Consent(_) if approval.request.instances.is_empty() => {
                    access_denied(admission::FORBIDDEN)
                }
                // The schemas draft has this code for an instance that fails review.
                _ => invalid_request(why),
            });
        }
        Outcome::Approve => {
            (approval.state, approval.approver) = (State::Approved, Some(policy.clone()));
            store::insert(&mut tx, &approval, handle).await?;
            decision::conclude(server, &mut tx, &approval, &decider, true).await?;
        }
        _ => {
            if let Some(Handle { fingerprint, .. }) = handle {
                prompt::admit(server, &mut tx, &approval, fingerprint).await?;
            }
            store::insert(&mut tx, &approval, handle).await?;
            if handle.is_some() {
                notifications::enqueue(server, &mut tx, &approval, &approval.assignee).await?;
            }
        }
    }
    Ok((tx, approval))
}
