//! Reviewing `authorization_details`. Each check is necessary, and none stands in for another.

pub mod create;

use std::sync::Arc;

use sayso_bounds::{Guardrail, Instance};
use sayso_db::Db;
use sayso_db::Sql;
use sayso_protocol::MINIMAL_SCOPE;
use sayso_protocol::plan::PLAN_TYPE;
use sayso_protocol::{ErrorCode, Identifier, Scope, text};
use serde_json::{Value, json};

use super::admit::Candidate;
use super::resources::Resource;
use super::server::Server;
use super::{admit, guardrails};
use crate::flows::resources::Resources;
use crate::model::client::Client;
use crate::model::error::{Error, Result, invalid_request, invalid_scope, invalid_target};
use crate::model::instance::{self, Lineage};
use crate::model::params::Params;
use crate::store::instances;

/// The most instances above any one.
const MAX_DEPTH: usize = 8;
const PLAN_MINUTES: u64 = 60;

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
    OfToken(&'a [Lineage]),
}

impl<'a> From<Option<&'a str>> for Subject<'a> {
    fn from(sub: Option<&'a str>) -> Self {
        sub.map_or(Self::Client, Self::Person)
    }
}

/// An instance that has passed every check but consent.
pub struct Proposal {
    pub instance: Instance,
    /// `None` for a new work, which needs consent.
    pub parent: Option<Lineage>,
    pub locations: Vec<Arc<Resource>>,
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
        if proposals
            .iter()
            .filter(|it| it.needs_consent() && it.instance.schema_type().is_plan())
            .count()
            > 1
        {
            return Err(invalid_request("a request can have one plan; join their calls"));
        }
        let mut locations = proposals.iter().flat_map(|proposal| &proposal.locations);
        if !details.is_empty() && !locations.any(|it| it.id() == self.resource.id()) {
            return Err(invalid_target("`resource` must be among the `locations` of an instance"));
        }
        let instances = Vec::from_iter(proposals.iter().map(|proposal| &proposal.instance));
        guardrails::check_sum(&server.types, sql, &instances, &self.client.id, self.person())
            .await?;
        Ok(proposals)
    }

    /// Finds out what admission needs to know of each resource, which a transaction cannot.
    pub async fn learn(&self, server: &Server, proposals: &[Proposal]) -> Result<()> {
        let candidate = Candidate { client_id: &self.client.id, person: self.person() };
        let mut seen = vec![self.resource.id()];
        admit::learn(server, candidate, self.resource).await?;
        for proposal in proposals {
            for resource in &proposal.locations {
                if !seen.contains(&resource.id()) {
                    seen.push(resource.id());
                    admit::learn(server, candidate, resource).await?;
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
        let mut locations = vec![self.resource.id().clone()];
        for other in
            instance.locations().filter(|_| self.scope.contains(MINIMAL_SCOPE)).unwrap_or_default()
        {
            let Ok(resource) = usable(&server.resources, self.client, other.as_str()) else {
                continue;
            };
            let candidate = Candidate { client_id: &self.client.id, person: self.person() };
            // A budget for several APIs is given for those that this agent and person can use.
            if !locations.contains(other)
                && resource.ledger() == self.resource.ledger()
                && admit::require_allowed(&server.logins, sql, candidate, &resource).await.is_ok()
            {
                locations.push(other.clone());
            }
        }
        instance.set_locations(&locations)?;
        instance.fill_from(
            &guardrails::over(&server.types, sql, &instance, &self.client.id, self.person())
                .await?,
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
        if instance.schema_type().is_plan() && instance.lifetime().is_none() {
            instance.fill_from(&self.lifetime_bounds(server, sql, &instance).await?)?;
        }
        let locations = self.check_registration(&server.resources, &mut instance)?;
        check_enforceable(&server.db, &instance, &locations)?;
        let person = parent.as_ref().map(|it| it.own.principal.as_str()).or(self.person());
        guardrails::check(&server.types, sql, &instance, &self.client.id, person).await?;
        Ok(Proposal { instance, parent, locations })
    }

    /// A plan that states no `minutes` lasts for the least of these.
    async fn lifetime_bounds(
        &self,
        server: &Server,
        sql: &mut Sql,
        plan: &Instance,
    ) -> Result<Vec<Guardrail>> {
        let mut all =
            guardrails::over(&server.types, sql, plan, &self.client.id, self.person()).await?;
        all.push(
            server
                .types
                .guardrail(&json!({"type": PLAN_TYPE, "boundary": {"minutes": PLAN_MINUTES}}))?,
        );
        Ok(all)
    }

    /// Somebody else's work looks the same as one that does not exist.
    async fn own_work(&self, sql: &mut Sql, work_id: &str) -> Result<Lineage> {
        let is_own = |work: &Lineage| {
            let is_for_subject = match self.subject {
                Subject::Unknown => false,
                Subject::Person(sub) => work.own.sub.as_deref() == Some(sub),
                Subject::Client | Subject::OfToken(_) => work.own.sub.is_none(),
            };
            work.depth() == 0 && work.own.client_id == self.client.id && is_for_subject
        };
        instances::find(sql, work_id).await?.filter(is_own).ok_or_else(|| {
            invalid_request("`work_id` must name a work of this client, for the same subject")
        })
    }

    /// The first of the token's instances that `detail` is a subset of.
    fn narrow_any(
        &self,
        server: &Server,
        detail: &Value,
        held: &[Lineage],
    ) -> Result<(Instance, Option<Lineage>)> {
        let agrees = |lineage: &&Lineage, name| {
            detail.get(name).is_none_or(|value| lineage.own.content.get(name) == Some(value))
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

    fn narrow(&self, server: &Server, detail: &Value, parent: &Lineage) -> Result<Instance> {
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

    /// Also fills in the common fields that the instance omits.
    pub fn check_registration(
        &self,
        resources: &Resources,
        instance: &mut Instance,
    ) -> Result<Vec<Arc<Resource>>> {
        require_type(self.client, instance.schema_type().id())?;
        match (&self.client.registration.actions, instance.actions()) {
            (None, _) => {}
            (Some(allowed), None) => {
                let beyond = |why| invalid_scope(format!("{why}, of those this client may use"));
                instance.set_actions(allowed).map_err(beyond)?;
            }
            (Some(allowed), Some(asked)) => {
                let beyond = asked.iter().enumerate().find(|(_, it)| !allowed.contains(it));
                if let Some((index, action)) = beyond {
                    return Err(unregistered(&format!("actions[{index}]"), action));
                }
            }
        }
        if instance.locations().is_none() {
            instance.set_locations(std::slice::from_ref(self.resource.id()))?;
        }
        let mut locations: Vec<Arc<Resource>> = Vec::new();
        for location in instance.locations().unwrap_or_default() {
            if locations.iter().all(|listed| listed.id() != location) {
                locations.push(usable(resources, self.client, location.as_str())?);
            }
        }
        Ok(locations)
    }
}

/// The server's own policy: nobody is asked to approve what could not be used or kept to.
fn check_enforceable(db: &Db, instance: &Instance, at: &[Arc<Resource>]) -> Result<()> {
    let Some(first) = at.first() else {
        return Err(invalid_request("`locations` must name at least one resource"));
    };
    instance::require_unexpired(instance.ends_at(), db.clock().now())?;
    match at.iter().find(|other| other.ledger() != first.ledger()) {
        Some(other) if instance.is_cumulative() => Err(invalid_request(format!(
            "`locations` has {} and {}, which share no ledger, so no total or rate can span them",
            first.id(),
            other.id()
        ))),
        _ => Ok(()),
    }
}

/// The resource that a token is asked for: the one named, or else the first of the `locations`.
pub fn target(
    resources: &Resources,
    client: &Client,
    params: &Params,
    details: &[Value],
) -> Result<Arc<Resource>> {
    let first = details.iter().find_map(|it| it.pointer("/locations/0")?.as_str());
    match (params.get("resource"), first) {
        (None, Some(location)) if location.parse::<Identifier>().is_ok() => {
            usable(resources, client, location)
        }
        (named, _) => resources.choose(client, named),
    }
}

fn usable(resources: &Resources, client: &Client, location: &str) -> Result<Arc<Resource>> {
    resources.choose(client, Some(location)).map_err(|_| unregistered("locations", location))
}

pub fn require_type(client: &Client, type_id: &str) -> Result<()> {
    if client.may_use_type(type_id) { Ok(()) } else { Err(unregistered("type", type_id)) }
}

fn unregistered(path: &str, value: &str) -> Error {
    let value = text::plain(value, 100);
    invalid_scope(format!("`{path}` names `{value}`, which this client may not use"))
}
