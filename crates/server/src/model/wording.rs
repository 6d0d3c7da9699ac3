//! Approvals, instances and times in the words that a person reads.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_bounds::{Description, Instance, Row};
use sayso_protocol::descriptions::{Risk, ScopeDescription};
use sayso_protocol::detail::Field;
use sayso_protocol::plan::Glossary;
use sayso_protocol::{Identifier, descriptions, text};
use serde::Serialize;
use serde_json::{Value, json};

use super::approval::{Approval, Kind};

/// What an approval's page says about bounds.
#[derive(Default, Serialize)]
pub struct Bounds {
    pub instances: Vec<Description>,
    /// What the totals and rates of several works add up to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub together: Vec<Row>,
    pub guardrail: Option<Description>,
    pub replaced: Option<Description>,
    /// The other resources that an approval connects the agent to.
    pub also_connects: Vec<String>,
}

/// A scope's description, in the best language that the resource offers.
#[derive(Serialize)]
pub struct Permission<'a> {
    pub title: String,
    pub description: String,
    pub language: Option<&'a String>,
    pub risk: Option<Risk>,
}

impl<'a> Permission<'a> {
    pub fn new(description: &'a ScopeDescription, languages: &[String]) -> Self {
        let found = descriptions::lookup(&description.localizations, languages);
        let wording = found.map_or(&description.wording, |(_, wording)| wording);
        Self {
            title: text::plain(&wording.title, 100),
            description: text::plain(&wording.description, 500),
            language: found.map(|(language, _)| language),
            risk: description.risk,
        }
    }
}

impl Approval {
    /// The resource's address, which unlike its name cannot be made up.
    pub fn address(&self) -> String {
        address(&self.resource)
    }

    pub fn place(&self) -> String {
        self.request.resource_name.clone().unwrap_or_else(|| self.address())
    }

    /// One line for a list.
    pub fn summary(&self, bounds: &Bounds) -> String {
        match (&self.request.kind, bounds.guardrail.as_ref().or(bounds.instances.first())) {
            (Kind::Step(step), _) => step.reason.clone(),
            (_, Some(first)) if bounds.instances.len() > 1 => {
                let sums =
                    bounds.together.iter().map(|row| format!("{}: {}. ", row.label, row.words));
                let (sums, others) = (sums.collect::<String>(), bounds.instances.len() - 1);
                format!("{sums}{}; and {others} more", first.headline)
            }
            (_, Some(only)) => only.headline.clone(),
            (_, None) => "Connect to your account".to_owned(),
        }
    }

    /// The words of its page.
    pub fn shown(&self, bounds: &Bounds, fields: Option<&[Field]>, languages: &[String]) -> Value {
        let step = self.step();
        let shown = |it: &Field| json!({"name": text::one_line(&it.name), "value": it.line()});
        let permissions = self.request.descriptions.values();
        let permissions: Vec<_> = permissions.map(|it| Permission::new(it, languages)).collect();
        let mut shown = json!({
            "client_name": self.request.client_name,
            "resource_name": self.place(),
            "reason": step.map(|step| &step.reason),
            "fields": fields.map(|fields| Vec::from_iter(fields.iter().map(shown))),
            "detail": step.map(|step| &step.detail),
            "is_beyond_budget": step.map(|step| step.is_beyond_budget),
            "permissions": permissions,
            "bounds": bounds,
        });
        if let Some((members, outside)) = shown.as_object_mut().zip(self.request.outside.as_ref()) {
            members.insert("outside_plan".to_owned(), outside.words.clone().into());
        }
        if let Some((members, name)) = shown.as_object_mut().zip(self.request.account.clone()) {
            members.insert("account".to_owned(), name.into());
        }
        shown
    }
}

/// An instance in words, less the fields that mean nothing to a person.
pub fn describe(
    instance: &Instance,
    glossary: &Glossary,
    now: Timestamp,
    zone: &TimeZone,
) -> Description {
    if let Some(plan) = instance.describe_plan(glossary) {
        return plan;
    }
    let mut description = instance.describe(now, zone);
    let unshown = ["work_id", "work_ref", "evidence_ref"];
    description.rows.retain(|row| !unshown.contains(&row.path.as_str()));
    // The server gives every work an end, and that is said instead.
    description.open.retain(|sentence| !instance.schema_type().says_no_end(sentence));
    description
}

/// A resource's identifier without its scheme.
pub fn address(resource: &Identifier) -> String {
    resource.url()[url::Position::BeforeHost..].trim_end_matches('/').to_owned()
}

/// Like `Fri 8 Jan 2027, 18:00 CET`.
pub fn moment(time: Timestamp, zone: &TimeZone) -> String {
    time.to_zoned_datetime(zone.clone()).strftime("%a %-d %b %Y, %H:%M %Z").to_string()
}

/// Like `18:00` if that is today.
pub fn soon(time: Timestamp, now: Timestamp, zone: &TimeZone) -> String {
    let local = zone.to_datetime(time);
    if local.date() == zone.to_datetime(now).date() {
        local.strftime("%H:%M").to_string()
    } else {
        moment(time, zone)
    }
}

pub fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
