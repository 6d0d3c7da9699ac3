//! Approved instances: a work, and the tree of tasks and narrowed copies below it.

use jiff::Timestamp;
use sayso_protocol::ending::EndReason;
use sayso_protocol::token::LineageClaim;
use sayso_protocol::{ErrorCode, Identifier, Scope};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::{Error, Result, invalid_request};
use super::party::Party;

/// One approved instance. A work's `id` is its `work_id`.
#[derive(Clone)]
pub struct StoredInstance {
    pub id: String,
    pub work_id: String,
    pub parent_id: Option<String>,
    /// The agent that holds it.
    pub client_id: String,
    /// The person that it acts for; `None` when the work's client acts as itself.
    pub sub: Option<String>,
    /// The person whose authority it uses: `sub`, or else the owner of the work's client.
    pub principal: String,
    pub approver: Party,
    /// The id of the approval that its work came from.
    pub evidence_ref: String,
    /// As approved, with `work_id` and `evidence_ref`.
    pub content: Value,
    pub places: Vec<Place>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    pub end_reason: Option<EndReason>,
}

/// What the record of a charge needs of its work.
#[derive(Clone)]
pub struct WorkHead {
    pub id: String,
    pub principal: String,
    pub expires_at: Timestamp,
}

/// An instance at one of its `locations`. Fixed when it is approved, so that a later change of
/// configuration cannot hand it a fresh budget.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub resource: Identifier,
    pub ledger: String,
    /// The name of its totals in that ledger.
    pub reference: String,
    /// The person's connection there, without which it gives no token.
    pub connection_id: Option<String>,
    pub scope: Scope,
}

impl StoredInstance {
    pub fn place(&self, resource: &Identifier) -> Option<&Place> {
        self.places.iter().find(|place| place.resource == *resource)
    }

    /// Its own ending, leaving aside those above it.
    pub fn ending(&self, now: Timestamp) -> Option<EndReason> {
        self.end_reason.or((self.expires_at <= now).then_some(EndReason::Expired))
    }

    pub fn outline(&self) -> Outline {
        Outline {
            id: self.id.clone(),
            parent_id: self.parent_id.clone(),
            client_id: self.client_id.clone(),
            sub: self.sub.clone(),
            principal: self.principal.clone(),
            approver: self.approver.clone(),
            evidence_ref: self.evidence_ref.clone(),
            places: self.places.clone(),
        }
    }
}

/// The fields are those of a [`StoredInstance`].
pub struct Outline {
    pub id: String,
    pub parent_id: Option<String>,
    pub client_id: String,
    pub sub: Option<String>,
    pub principal: String,
    pub approver: Party,
    pub evidence_ref: String,
    pub places: Vec<Place>,
}

#[derive(Clone)]
pub struct Lineage {
    /// The work first.
    pub above: Vec<StoredInstance>,
    pub own: StoredInstance,
}

impl Lineage {
    pub fn new(parent: Option<Self>, own: StoredInstance) -> Self {
        let above = parent.into_iter().flat_map(|it| it.above.into_iter().chain([it.own]));
        Self { above: above.collect(), own }
    }

    /// The work first.
    pub fn records(&self) -> impl Iterator<Item = &StoredInstance> {
        self.above.iter().chain([&self.own])
    }

    pub fn work(&self) -> &StoredInstance {
        self.above.first().unwrap_or(&self.own)
    }

    /// 0 for a work.
    pub fn depth(&self) -> usize {
        self.above.len()
    }

    pub fn ending(&self, now: Timestamp) -> Option<EndReason> {
        self.records().find_map(|record| record.ending(now))
    }

    /// `code` is the error that the request at hand gets if it has ended.
    pub fn require_active(&self, now: Timestamp, code: ErrorCode) -> Result<()> {
        self.ending(now).map_or(Ok(()), |reason| Err(Error::Ended(code, reason)))
    }

    pub fn is_at(&self, resource: &Identifier) -> bool {
        self.own.place(resource).is_some()
    }

    pub fn claim(&self, resource: &Identifier) -> LineageClaim {
        let references = self.instances(resource).map(|(reference, _)| reference);
        let is_by_person = matches!(self.work().approver, Party::Person(_));
        LineageClaim::new(references.collect(), is_by_person, self.work().expires_at)
    }

    /// Each instance in the lineage as `resource` sees it, under its reference there.
    pub fn instances(&self, resource: &Identifier) -> impl Iterator<Item = (String, Value)> {
        let work_ref = self.work().place(resource).map(|place| &place.reference);
        self.records().filter_map(move |record| {
            let mut content = record.content.clone();
            if let (Some(members), Some(_)) = (content.as_object_mut(), &record.parent_id) {
                members.insert("work_ref".to_owned(), json!(work_ref));
            }
            Some((record.place(resource)?.reference.clone(), content))
        })
    }

    /// Its element of `authorization_details` in a token for `resource`.
    pub fn details(&self, resource: &Identifier) -> Option<Value> {
        self.instances(resource).last().map(|(_, content)| content)
    }

    /// The token's `sub`: the person, or else the client whose work it is.
    pub fn subject(&self) -> &str {
        self.own.sub.as_ref().unwrap_or(&self.work().client_id)
    }

    /// The `act` claim, if it has changed hands: the holder outermost, and the first agent inmost.
    pub fn actors(&self) -> Option<Value> {
        let mut holders: Vec<_> = self.records().map(|record| &record.client_id).collect();
        holders.dedup();
        let (first, later) = holders.split_first().filter(|(_, later)| !later.is_empty())?;
        Some(later.iter().fold(json!({"sub": first}), |act, sub| json!({"sub": sub, "act": act})))
    }
}

/// `end` is that of an instance's or a guardrail's window on the clock.
pub fn require_unexpired(end: Option<Timestamp>, now: Timestamp) -> Result<()> {
    if end.is_some_and(|end| end <= now) {
        return Err(invalid_request("`boundary` has a time window that has already ended"));
    }
    Ok(())
}
