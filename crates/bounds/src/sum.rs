//! What the works of one request add up to. One decision gives them all, so it is judged on this.

use serde_json::Value;

use crate::constraint::limit::{Limit, Reach};
use crate::constraint::{Constraint, Operator};
use crate::money::ONE;
use crate::schema::Field;
use crate::{Guardrail, Instance, Invalid, MAX_AMOUNT, Row, SchemaType};

const MAX_MILLIONTHS: i64 = MAX_AMOUNT as i64 * ONE;

/// From here on, an amount with a fraction can have more digits than a JSON number carries.
const MAX_EXACT_MILLIONTHS: i64 = 10_i64.pow(15);

/// Several works. Totals and rates add up within a type; a ceiling is for each action, and does not.
pub struct Sum<'a>(Vec<&'a Instance>);

/// One total or rate, over the works of one type.
struct FieldSum {
    /// One for each currency. A rate is over the longest period that any work has.
    parts: Vec<Limit>,
    /// A work sets no limit.
    is_open: bool,
}

impl<'a> Sum<'a> {
    /// Leaves out tasks, which spend their work's budget, and instances that permit nothing.
    pub fn of(instances: impl IntoIterator<Item = &'a Instance>) -> Self {
        Self(instances.into_iter().filter(|instance| adds_up(instance)).collect())
    }

    /// Whether the totals and rates are within `guardrail`, which each work must fit by itself too.
    pub fn within_guardrail(&self, guardrail: &Guardrail) -> Result<(), Invalid> {
        for (field, constraint) in guardrail.boundary.iter() {
            let Constraint::Limit(outer) = constraint else { continue };
            let works = self.works(guardrail.schema_type());
            let limits = works.filter_map(|work| limit(work, field));
            let sum = limits.fold(0_i64, |sum, it| sum.saturating_add(it.most_in(outer.period)));
            if is_cumulative(field) && sum > outer.millionths {
                let most = outer.words();
                let problem = format!("must come to at most {most} over all instances together");
                return Err(Invalid::new(&field.path, problem));
            }
        }
        Ok(())
    }

    /// `instance` with the sums in its own currencies. If no one amount can say a sum, as with
    /// several currencies or a total that recurs, a second form follows that leaves the field open.
    pub fn in_place_of(&self, instance: &Instance) -> Vec<Value> {
        let (mut summed, mut unsaid) = (instance.to_json(), Vec::new());
        let sums = if adds_up(instance) { self.sums(instance.schema_type()) } else { Vec::new() };
        for (field, FieldSum { parts, is_open }) in sums {
            let own = limit(instance, field).map(|own| &own.unit);
            let Some(part) = parts.iter().find(|part| Some(&part.unit) == own) else { continue };
            let millionths = match part.millionths.min(MAX_MILLIONTHS) {
                exact @ ..MAX_EXACT_MILLIONTHS => exact,
                large => (large + ONE - 1) / ONE * ONE,
            };
            let value = Limit { millionths, ..part.clone() }.to_json();
            crate::instance::put(&mut summed, &field.path, value);
            if is_open || parts.len() > 1 || part.millionths > MAX_MILLIONTHS {
                unsaid.push(&field.name);
            }
        }
        // A rule that is written for a total must not take one that recurs for its amount.
        for field in instance.schema_type().0.boundary.iter() {
            let value =
                summed.get_mut("boundary").and_then(|it| it.get_mut(&field.name)?.as_object_mut());
            if matches!(field.operator, Operator::Limit(Reach::Total, _))
                && value.and_then(|it| it.remove("period")).is_some()
            {
                unsaid.push(&field.name);
            }
        }
        let mut open = summed.clone();
        if let Some(Value::Object(boundary)) = open.get_mut("boundary") {
            boundary.retain(|name, _| !unsaid.contains(&name));
        }
        if unsaid.is_empty() { vec![summed] } else { vec![summed, open] }
    }

    /// A row for each total and rate of a type that has several works.
    pub fn describe(&self) -> Vec<Row> {
        let mut types: Vec<&SchemaType> = Vec::new();
        for schema in self.0.iter().map(|work| work.schema_type()) {
            if types.iter().all(|seen| seen.id() != schema.id()) {
                types.push(schema);
            }
        }
        let mut rows = Vec::new();
        for schema in &types {
            for (field, sum) in self.sums(schema) {
                let label = match types.len() {
                    1 => field.label.clone(),
                    _ => format!("{} ({})", field.label, schema.title()),
                };
                rows.push(Row { path: field.path.clone(), label, words: sum.words() });
            }
        }
        rows
    }

    fn works(&self, schema: &SchemaType) -> impl Iterator<Item = &'a Instance> {
        self.0.iter().copied().filter(move |work| work.schema_type().id() == schema.id())
    }

    /// Empty unless there are several works of the type.
    fn sums<'s>(&self, schema: &'s SchemaType) -> Vec<(&'s Field, FieldSum)> {
        let works: Vec<_> = self.works(schema).collect();
        let fields = schema.0.boundary.iter().filter(|it| works.len() > 1 && is_cumulative(it));
        let sums = fields.map(|field| (&**field, FieldSum::of(&works, field)));
        sums.filter(|(_, sum)| !sum.parts.is_empty()).collect()
    }
}

impl FieldSum {
    fn of(works: &[&Instance], field: &Field) -> Self {
        let limits: Vec<_> = works.iter().filter_map(|work| limit(work, field)).collect();
        let period = limits.iter().filter_map(|limit| limit.period).max_by_key(|it| it.seconds);
        let mut parts: Vec<Limit> = Vec::new();
        for &limit in &limits {
            let millionths = limit.most_in(period);
            match parts.iter_mut().find(|part| part.unit == limit.unit) {
                Some(part) => part.millionths = part.millionths.saturating_add(millionths),
                None => parts.push(Limit { millionths, period, ..limit.clone() }),
            }
        }
        Self { parts, is_open: limits.len() < works.len() }
    }

    fn words(&self) -> String {
        if self.is_open {
            return "No limit, as one of the works has none".to_owned();
        }
        if let Some(part) = self.parts.iter().find(|part| part.millionths > MAX_MILLIONTHS) {
            let most = Limit { millionths: MAX_MILLIONTHS, ..part.clone() };
            return format!("More than {} in all", most.words());
        }
        let amounts: Vec<_> = self.parts.iter().map(Limit::words).collect();
        format!("Up to {} in all", amounts.join(" plus "))
    }
}

fn adds_up(instance: &Instance) -> bool {
    instance.work_id().is_none() && !instance.boundary().is_empty()
}

fn is_cumulative(field: &Field) -> bool {
    matches!(field.operator, Operator::Limit(Reach::Total | Reach::Rate, _))
}

fn limit<'a>(instance: &'a Instance, field: &Field) -> Option<&'a Limit> {
    match instance.boundary().get(&field.name)? {
        Constraint::Limit(limit) => Some(limit),
        _ => None,
    }
}
