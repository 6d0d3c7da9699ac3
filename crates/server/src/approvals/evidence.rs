//! The signed record of a decision: what was shown, what it would allow, and who decided how.

use sayso_db::Tx;
use sayso_protocol::detail::Field;
use sayso_protocol::{secret, text};
use serde_json::{Value, json};

use super::decision::Decider;
use super::view::Permission;
use super::{Approval, Bounds, Kind};
use crate::Server;
use crate::audit::{self, Entry, EntryKind};
use crate::error::{Error, Result};
use crate::party::Party;

#[derive(Clone, Copy)]
pub struct Outcome {
    word: &'static str,
    is_final: bool,
}

pub const APPROVED: Outcome = Outcome { word: "approved", is_final: true };
pub const DENIED: Outcome = Outcome { word: "denied", is_final: true };
pub const REFUSED: Outcome = Outcome { word: "refused", is_final: true };
/// Approved by the first of two.
pub const ENDORSED: Outcome = Outcome { word: "endorsed", is_final: false };
/// Handed from a program to the person.
pub const PASSED: Outcome = Outcome { word: "passed", is_final: false };

/// Whether [`record`] is what writes this event of the audit log.
pub fn is_decision(event: &str) -> bool {
    let verb = event.rsplit('.').next();
    [APPROVED, DENIED, REFUSED, ENDORSED, PASSED].iter().any(|it| verb == Some(it.word))
}

pub(super) async fn record(
    server: &Server,
    tx: &mut Tx,
    approval: &Approval,
    decider: &Decider<'_>,
    outcome: Outcome,
) -> Result<()> {
    let bounds = Bounds::of(server, approval, &decider.zone)?;
    let event = format!("{}.{}", approval.noun(), outcome.word);
    let mut entry = Entry::new(tx, EntryKind::Decision, &event, decider.party, &approval.id)
        .about(Some(&approval.principal), Some(&approval.client_id))
        .saying(approval.summary(&bounds));
    if outcome.is_final {
        // This is what `evidence_ref` names.
        entry.id.clone_from(&approval.id);
    }
    if matches!(decider.party, Party::Person(_)) {
        approval.keep_detail(tx).await?;
    }
    let (request, fields) = (approval.asked_for(), approval.step().map(|it| it.fields.as_slice()));
    let claims = json!({
        "iss": server.issuer,
        "iat": entry.time.as_second(),
        "jti": entry.id,
        "entry": entry,
        "rule": approval.rule,
        "authentication": decider.proof,
        "note": decider.note,
        "shown": approval.shown(&bounds, fields, &decider.languages),
        "digest": secret::hash(request.to_string()),
        "request": request,
    });
    let signed = server.evidence_keys.signer().sign(audit::RECORD_TYPE, &claims);
    entry.evidence = Some(signed.map_err(Error::internal)?);
    entry.record(tx).await
}

impl Approval {
    pub fn noun(&self) -> &'static str {
        match self.request.kind {
            Kind::Step(_) => "step",
            Kind::Consent(_) if self.request.instances.is_empty() => "connection",
            Kind::Consent(_) | Kind::Work { .. } | Kind::Budget => "work",
            Kind::Guardrail(_) => "guardrail",
        }
    }

    /// All that approving allows, with the keys of every object in order.
    pub fn asked_for(&self) -> Value {
        let (operation_digest, guardrail) = match &self.request.kind {
            Kind::Step(step) => (step.digest.as_ref(), None),
            Kind::Guardrail(proposed) => (None, Some(proposed)),
            Kind::Consent(_) | Kind::Work { .. } | Kind::Budget => (None, None),
        };
        let mut request = json!({
            "client_id": self.client_id,
            "sub": self.sub,
            "resource": self.resource,
            "scope": self.request.scope,
            "operation_digest": operation_digest,
            "authorization_details": self.request.instances,
            "guardrail": guardrail,
        });
        request.sort_all_objects();
        request
    }

    /// The words of its page.
    pub fn shown(&self, bounds: &Bounds, fields: Option<&[Field]>, languages: &[String]) -> Value {
        let step = self.step();
        let shown = |it: &Field| json!({"name": text::one_line(&it.name), "value": it.line()});
        let permissions = self.request.descriptions.values();
        let permissions: Vec<_> = permissions.map(|it| Permission::new(it, languages)).collect();
        json!({
            "client_name": self.request.client_name,
            "resource_name": self.place(),
            "reason": step.map(|step| &step.reason),
            "fields": fields.map(|fields| Vec::from_iter(fields.iter().map(shown))),
            "detail": step.map(|step| &step.detail),
            "is_beyond_budget": step.map(|step| step.is_beyond_budget),
            "permissions": permissions,
            "bounds": bounds,
        })
    }
}
