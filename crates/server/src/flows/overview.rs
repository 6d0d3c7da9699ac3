//! Works and requests as a person or an operator sees them: in words, with what has been spent.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_bounds::{Description, Instance, Sum, Types};
use sayso_db::{Db, Sql};
use sayso_protocol::ending::EndReason;
use sayso_protocol::plan::Glossary;
use sayso_protocol::usage;
use sayso_protocol::{Identifier, text};
use serde_json::Value;

use super::server::Server;
use crate::model::activity::Deed;
use crate::model::approval::{Approval, Kind};
use crate::model::error::{AdminError, Result};
use crate::model::instance::StoredInstance;
use crate::model::party::Party;
use crate::model::wording::{self, Bounds};
use crate::store::activity;
use crate::store::{approvals, clients, instances, people};

pub struct Overview {
    pub id: String,
    pub work_id: String,
    pub parent_id: Option<String>,
    /// `active`, or how it ended.
    pub state: String,
    pub client_id: String,
    pub client_name: String,
    pub sub: Option<String>,
    pub principal: String,
    pub principal_name: String,
    pub approver: Party,
    pub approver_name: String,
    pub evidence_ref: String,
    pub locations: Vec<Identifier>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    pub instance: Value,
    /// `None` if its type is no longer configured.
    pub description: Option<Description>,
    pub spending: Vec<Spending>,
    /// The charges that have paused it.
    pub pausing: Vec<Deed>,
    /// Tasks and narrowed copies, oldest first. Empty in a list of works.
    pub derived: Vec<Overview>,
}

/// One total, as its ledger last reported it.
pub struct Spending {
    pub field: String,
    /// For a plan, the line that it counts, and its words.
    line: Option<usize>,
    pub label: Option<String>,
    pub spent: String,
    pub limit: String,
    pub left: String,
    /// The same three, in the shape that the field has in an instance.
    pub values: [Value; 3],
    pub percent: i128,
    millionths: i64,
    /// For one that recurs.
    pub renews_at: Option<Timestamp>,
}

/// The same before it is approved, with the end that the server will give it.
pub fn describe_new(
    server: &Server,
    instance: &Instance,
    glossary: &Glossary,
    zone: &TimeZone,
) -> Description {
    let mut description = wording::describe(instance, glossary, server.now(), zone);
    if instance.ends_at().is_none() && instance.lifetime().is_none() && instance.work_id().is_none()
    {
        let end = wording::moment(server.now() + server.lifetimes.work.get(), zone);
        description.open.push(format!("Unless you withdraw it, it lasts until {end}."));
    }
    description
}

impl Overview {
    pub fn is_active(&self) -> bool {
        self.state == "active"
    }

    pub fn headline(&self) -> &str {
        self.description.as_ref().map_or("A type that is no longer configured", |it| &it.headline)
    }

    /// `above` is how the instances above it ended, if they have.
    pub async fn new(
        sql: &mut Sql,
        types: &Types,
        record: StoredInstance,
        above: Option<EndReason>,
        zone: &TimeZone,
    ) -> Result<Self> {
        let now = sql.now();
        let instance = types.instance(&record.content).ok();
        let ending = record.end_reason.or(above).or(record.ending(now));
        let approval = match instance.as_ref().is_some_and(|it| it.schema_type().is_plan()) {
            true => approvals::by_id(sql, &record.evidence_ref).await?,
            false => None,
        };
        let glossary = approval.map(|it| it.request.glossary).unwrap_or_default();
        let description = instance.as_ref().map(|it| wording::describe(it, &glossary, now, zone));
        let mut spending = spending(sql, types, &record).await?;
        for total in &mut spending {
            let title = total.line.and_then(|it| Some(&description.as_ref()?.lines.get(it)?.title));
            let argument = total
                .field
                .split_once("].")
                .map(|(_, it)| format!(" ({})", text::quoted(it, 60)))
                .unwrap_or_default();
            total.label = title.map(|it| format!("{it}{argument}"));
        }
        Ok(Self {
            state: ending.map_or("active".to_owned(), |reason| reason.to_string()),
            client_name: clients::name_of(sql, &record.client_id).await?,
            principal_name: people::get(sql, &record.principal).await?.username,
            approver_name: people::name_of(sql, &record.approver).await?,
            description,
            spending,
            pausing: match (ending, &record.parent_id) {
                (None, None) => activity::pausing(sql, &record.id, &record.principal).await?,
                _ => Vec::new(),
            },
            locations: record.places.into_iter().map(|place| place.resource).collect(),
            id: record.id,
            work_id: record.work_id,
            parent_id: record.parent_id,
            client_id: record.client_id,
            sub: record.sub,
            principal: record.principal,
            approver: record.approver,
            evidence_ref: record.evidence_ref,
            created_at: record.created_at,
            expires_at: record.expires_at,
            instance: record.content,
            derived: Vec::new(),
        })
    }

    /// A work with the latest `most` of the instances below it.
    pub async fn of_work(
        sql: &mut Sql,
        types: &Types,
        work: StoredInstance,
        zone: &TimeZone,
        most: usize,
    ) -> Result<Self> {
        let mut overview = Self::new(sql, types, work, None, zone).await?;
        for record in instances::below(sql, &overview.id, most).await?.into_iter().rev() {
            let above = instances::find(sql, &record.id).await?.and_then(|it| it.ending(sql.now()));
            overview.derived.push(Self::new(sql, types, record, above, zone).await?);
        }
        Ok(overview)
    }
}

/// Grows with each charge, and falls with each refund.
pub fn sum(totals: &[Spending]) -> i64 {
    totals.iter().fold(0, |sum, it| sum.saturating_add(it.millionths))
}

pub async fn spending(
    sql: &mut Sql,
    types: &Types,
    record: &StoredInstance,
) -> Result<Vec<Spending>> {
    // An instance with a total has one ledger, and so one reference.
    let reference = record.places.first().map(|place| &place.reference);
    let limits = types
        .instance(&record.content)
        .map(|instance| instance.limits(sql.now()))
        .unwrap_or_default();
    let mut spending = Vec::new();
    for total in limits.into_iter().filter(|limit| limit.trailing().is_none()) {
        let period =
            total.period.map(|(start, end)| (start.as_millisecond(), end.as_millisecond()));
        let spent = instances::spent(
            sql,
            reference,
            &usage::field_in(&total.field, period.unwrap_or_default()),
        )
        .await?;
        let left = (total.limit - spent).max(0);
        spending.push(Spending {
            spent: total.render(spent),
            limit: total.render(total.limit),
            left: total.render(left),
            values: [spent, total.limit, left].map(|it| total.to_json(it)),
            percent: (i128::from(spent) * 100).checked_div(total.limit.into()).unwrap_or(100),
            millionths: spent,
            renews_at: total.period.map(|(_, end)| end),
            line: total.line(),
            label: None,
            field: total.field,
        });
    }
    Ok(spending)
}

/// Fails for a type that is no longer configured: what cannot be shown cannot be approved.
pub fn bounds(server: &Server, approval: &Approval, zone: &TimeZone) -> Result<Bounds> {
    let (mut bounds, now) = (Bounds::default(), server.now());
    let instances = approval.request.instances.iter().map(|json| server.types.instance(json));
    let instances = instances.collect::<Result<Vec<_>, _>>()?;
    bounds.together = Sum::of(&instances).describe();
    for instance in &instances {
        bounds.instances.push(describe_new(server, instance, &approval.request.glossary, zone));
        let others = instance.locations().unwrap_or_default().iter();
        let others = others.filter(|it| **it != approval.resource && approval.sub.is_some());
        bounds.also_connects.extend(others.map(wording::address));
    }
    bounds.also_connects.sort();
    bounds.also_connects.dedup();
    if let Kind::Guardrail(proposed) = &approval.request.kind {
        let describe = |json: &Value| server.types.guardrail(json).map(|it| it.describe(now, zone));
        bounds.guardrail = Some(describe(&proposed.guardrail)?);
        let old = proposed.replaces.as_ref();
        bounds.replaced = old.map(|old| describe(&old.guardrail)).transpose()?;
    }
    Ok(bounds)
}

/// The newest first.
pub async fn list_works(
    db: &Db,
    types: &Types,
    with_ended: bool,
) -> Result<Vec<Overview>, AdminError> {
    let (mut sql, mut listed) = (db.read(), Vec::new());
    for work in instances::works(&mut sql, with_ended).await? {
        listed.push(Overview::new(&mut sql, types, work, None, &TimeZone::UTC).await?);
    }
    Ok(listed)
}

/// By `work_id`, or by `evidence_ref`, which several works can share.
pub async fn find_works(db: &Db, types: &Types, name: &str) -> Result<Vec<Overview>, AdminError> {
    let (mut sql, mut found) = (db.read(), Vec::new());
    for work in instances::works_named(&mut sql, name).await? {
        found.push(Overview::of_work(&mut sql, types, work, &TimeZone::UTC, usize::MAX).await?);
    }
    if found.is_empty() { Err(unknown(name)) } else { Ok(found) }
}

pub fn unknown(id: &str) -> AdminError {
    let id = text::shortened(&text::one_line(id), 80, 80);
    AdminError::Refused(format!("no work has the id `{id}`; see `sayso work list --all`"))
}
