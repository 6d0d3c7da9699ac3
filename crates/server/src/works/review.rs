//! Reviewing `authorization_details`. Each check is necessary, and none stands in for another.

use std::sync::Arc;

use jiff::Timestamp;
use sayso_bounds::{Instance, Invalid};
use sayso_db::Sql;
use sayso_protocol::{ErrorCode, Scope};
use serde_json::Value;

use super::Line;
use crate::admission::{self, Candidate};
use crate::clients::Client;
use crate::error::{Error, Result, invalid_request, invalid_scope, invalid_target};
use crate::resources::Resource;
use crate::{Server, guardrails};

/// The most instances above any one.
const MAX_DEPTH: usize = 8;

/// Who is asking, and for what token.
pub struct Applicant<'a> {
    pub client: &'a Client,
    pub subject: Subject<'a>,
    pub resource: &'a Resource,
    pub scope: &'a Scope,
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// Nobody has logged in yet. The review is repeated once they have.
    Unknown,
    Person(&'a str),
    /// The client acts as itself.
    Client,
    /// Whoever these instances are for. Only narrowed copies of them can be had.
    OfToken(&'a [Line]),
}

impl<'a> From<Option<&'a str>> for Subject<'a> {
    fn from(sub: Option<&'a str>) -> Self {
        sub.map_or(Self::Client, Self::Person)
    }
}

/// An instance that has passed every check but consent.
pub struct Proposal {
    pub(super) instance: Instance,
    /// `None` for a new work, which needs consent.
    pub(super) parent: Option<Line>,
    pub(super) locations: Vec<Arc<Resource>>,
}

impl Proposal {
    pub fn needs_consent(&self) -> bool {
        self.parent.is_none()
    }

    /// With omitted fields filled in. Reviewing this again gives the same proposal.
    pub fn to_json(&self) -> Value {
        self.instance.to_json()
    }
}

/// `end` is that of an instance's or a guardrail's window on the clock.
pub fn require_unexpired(end: Option<Timestamp>, now: Timestamp) -> Result<()> {
    if end.is_some_and(|end| end <= now) {
        return Err(invalid_request("`boundary` has a time window that has already ended"));
    }
    Ok(())
}

impl Applicant<'_> {
    pub async fn review(
        &self,
        server: &Server,
        sql: &mut Sql,
        details: &[Value],
    ) -> Result<Vec<Proposal>> {
        let mut proposals = Vec::new();
        // A refusal would tell a work's bounds to whoever knows its id, so tasks wait for the login.
        let has_task = details.iter().any(|it| it.get("work_id").is_some());
        if has_task && matches!(self.subject, Subject::Unknown) {
            return Ok(proposals);
        }
        for (index, detail) in details.iter().enumerate() {
            let reviewed = self.review_one(server, sql, detail).await;
            proposals.push(reviewed.map_err(|error| match error {
                Error::Refused(code, why) if details.len() > 1 => {
                    Error::Refused(code, format!("in `authorization_details[{index}]`, {why}"))
                }
                other => other,
            })?);
        }
        let mut locations = proposals.iter().flat_map(|proposal| &proposal.locations);
        if !details.is_empty() && !locations.any(|it| it.id() == self.resource.id()) {
            return Err(invalid_target("`resource` must be among the `locations` of an instance"));
        }
        let instances = Vec::from_iter(proposals.iter().map(|proposal| &proposal.instance));
        guardrails::check_sum(server, sql, &instances, &self.client.id, self.person()).await?;
        Ok(proposals)
    }

    /// Finds out what admission needs to know of each resource, which a transaction cannot.
    pub async fn learn(&self, server: &Server, proposals: &[Proposal]) -> Result<()> {
        let candidate = Candidate { client_id: &self.client.id, person: self.person() };
        let mut seen = vec![self.resource.id()];
        admission::learn(server, candidate, self.resource).await?;
        for proposal in proposals {
            for resource in &proposal.locations {
                if !seen.contains(&resource.id()) {
                    seen.push(resource.id());
                    admission::learn(server, candidate, resource).await?;
                }
            }
        }
        Ok(())
    }

    /// For an instance that a resource or a person made, who could not know what guardrails require.
    pub async fn review_offer(
        &self,
        server: &Server,
        sql: &mut Sql,
        offer: &Value,
    ) -> Result<Value> {
        let mut instance = server.types.instance(offer)?;
        instance.set_work_id(None);
        instance.set_locations(std::slice::from_ref(self.resource.id()))?;
        instance.fill_from(
            &guardrails::over(server, sql, &instance, &self.client.id, self.person()).await?,
        )?;
        Ok(self.review_one(server, sql, &instance.to_json()).await?.to_json())
    }

    /// Whose authority a new work would use.
    pub fn person(&self) -> Option<&str> {
        match self.subject {
            Subject::Person(sub) => Some(sub),
            Subject::Client => self.client.owner.as_deref(),
            Subject::Unknown | Subject::OfToken(_) => None,
        }
    }

    async fn review_one(&self, server: &Server, sql: &mut Sql, detail: &Value) -> Result<Proposal> {
        if detail.get("work_ref").is_some() {
            return Err(invalid_request("`work_ref` is assigned by the server; leave it out"));
        }
        let (mut instance, parent) = match (self.subject, detail.get("work_id")) {
            (Subject::OfToken(held), _) => self.narrow_any(server, detail, held)?,
            (_, Some(Value::String(work_id))) => {
                let work = self.own_work(sql, work_id).await?;
                (self.narrow(server, detail, &work)?, Some(work))
            }
            _ => (server.types.instance(detail)?, None),
        };
        instance.set_evidence_ref(None);
        let locations = self.check_registration(server, &mut instance)?;
        check_enforceable(server, &instance, &locations)?;
        let person = parent.as_ref().map(|it| it.own.principal.as_str()).or(self.person());
        guardrails::check(server, sql, &instance, &self.client.id, person).await?;
        Ok(Proposal { instance, parent, locations })
    }

    /// Somebody else's work looks the same as one that does not exist.
    async fn own_work(&self, sql: &mut Sql, work_id: &str) -> Result<Line> {
        let is_own = |work: &Line| {
            let is_for_subject = match self.subject {
                Subject::Unknown => false,
                Subject::Person(sub) => work.own.sub.as_deref() == Some(sub),
                Subject::Client | Subject::OfToken(_) => work.own.sub.is_none(),
            };
            work.depth() == 0 && work.own.client_id == self.client.id && is_for_subject
        };
        Line::find(sql, work_id).await?.filter(is_own).ok_or_else(|| {
            invalid_request("`work_id` must name a work of this client, for the same subject")
        })
    }

    /// The first of the token's instances that `detail` is a subset of.
    fn narrow_any(
        &self,
        server: &Server,
        detail: &Value,
        held: &[Line],
    ) -> Result<(Instance, Option<Line>)> {
        let agrees = |line: &&Line, name| {
            detail.get(name).is_none_or(|value| line.own.content.get(name) == Some(value))
        };
        let mut refusal = None;
        for parent in held.iter().filter(|it| agrees(it, "type") && agrees(it, "work_id")) {
            match self.narrow(server, detail, parent) {
                Ok(instance) => return Ok((instance, Some(parent.clone()))),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        Err(refusal.unwrap_or_else(|| {
            invalid_request("`type` and `work_id` must be those of an instance in `subject_token`")
        }))
    }

    fn narrow(&self, server: &Server, detail: &Value, parent: &Line) -> Result<Instance> {
        parent.require_active(server.now(), ErrorCode::InvalidRequest)?;
        if parent.depth() >= MAX_DEPTH {
            let limit = format!("a work can be narrowed at most {MAX_DEPTH} times in a row");
            return Err(invalid_request(limit));
        }
        if parent.own.place(self.resource.id()).is_some_and(|it| !it.scope.covers(self.scope)) {
            return Err(invalid_scope("`scope` must be no wider than that of the work"));
        }
        let outer = server.types.instance(&parent.own.content)?;
        Ok(server.types.derived(detail, &outer)?)
    }
}

/// The server's own policy: nobody is asked to approve what could not be used or kept to.
fn check_enforceable(server: &Server, instance: &Instance, at: &[Arc<Resource>]) -> Result<()> {
    let Some(first) = at.first() else {
        return Err(invalid_request("`locations` must name at least one resource"));
    };
    require_unexpired(instance.ends_at(), server.now())?;
    match at.iter().find(|other| other.ledger() != first.ledger()) {
        Some(other) if instance.is_cumulative() => Err(invalid_request(format!(
            "`locations` has {} and {}, which share no ledger, so no total or rate can span them",
            first.id(),
            other.id()
        ))),
        _ => Ok(()),
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        invalid_request(invalid.to_string())
    }
}
