//! The kinds of input, and the way between what is typed in each and its JSON.

use std::collections::BTreeMap;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use sayso_protocol::json;
use serde_json::{Map, Value, json};

use crate::model::error::Result;
use crate::model::typed;

pub const PARTS: [&str; 8] =
    ["items", "none", "value", "currency", "period", "start", "end", "allowed"];

/// The text of a field's inputs, by part.
pub type Typed = BTreeMap<&'static str, String>;

pub enum Shape {
    List,
    /// A rate has `periods`. For a total that may recur, the first is empty.
    Amount {
        is_money: bool,
        periods: Vec<String>,
    },
    Window,
    Flag,
}

impl Shape {
    pub fn of(schema: &Value) -> Self {
        let has = |member| schema.get("properties").is_some_and(|it| it.get(member).is_some());
        match schema.get("type").and_then(Value::as_str) {
            Some("array") => Self::List,
            Some("boolean") => Self::Flag,
            _ if has("start") => Self::Window,
            _ => Self::Amount {
                is_money: has("currency"),
                periods: {
                    let mut periods = strings(schema.pointer("/properties/period/enum"));
                    let is_optional = !periods.is_empty()
                        && !strings(schema.get("required")).iter().any(|it| it == "period");
                    periods.sort_by_key(|it| it != "day");
                    periods.splice(..0, is_optional.then(String::new));
                    periods
                },
            },
        }
    }

    pub fn write(&self, value: &Value, zone: &TimeZone) -> Typed {
        let member = |name| value.get(name).and_then(Value::as_str).unwrap_or_default().to_owned();
        let local = |name, mode| {
            let seconds = TimestampRound::new().smallest(Unit::Second).mode(mode);
            let time = member(name).parse().and_then(|it: Timestamp| it.round(seconds));
            time.map(|it| zone.to_datetime(it).to_string()).unwrap_or_else(|_| member(name))
        };
        match self {
            Self::List => match strings(Some(value)).as_slice() {
                [] => [("none", "yes".to_owned())].into(),
                items => [("items", items.join("\n"))].into(),
            },
            Self::Amount { .. } => {
                let number = value.get("value").unwrap_or(value);
                let exact = number.as_number().and_then(json::decimal);
                let digits = exact.map_or(number.to_string(), typed::written);
                [("value", digits), ("currency", member("currency")), ("period", member("period"))]
                    .into()
            }
            Self::Window => [
                ("start", local("start", RoundMode::Ceil)),
                ("end", local("end", RoundMode::Floor)),
            ]
            .into(),
            Self::Flag => [("allowed", value.to_string())].into(),
        }
    }

    /// `None` for a field that is left blank. The value is not yet validated.
    pub fn read(
        &self,
        typed: &Typed,
        zone: &TimeZone,
        own_currency: Option<&str>,
        now: Timestamp,
    ) -> Result<Option<Value>, String> {
        let part = |name: &str| typed.get(name).map_or("", |text| text.trim());
        Ok(Some(match self {
            Self::List => match (part("items"), part("none")) {
                ("", "") => return Ok(None),
                (items, "") | (items @ "", _) => lines(items).collect(),
                _ => return Err("Empty the list, or untick the box.".into()),
            },
            Self::Amount { .. } if part("value").is_empty() => return Ok(None),
            Self::Amount { is_money, periods } => {
                let value = json::parse(typed::number(part("value"))?.to_string().as_bytes())
                    .map_err(|_| "That number is too long.")?;
                let mut members = Map::new();
                if *is_money {
                    members.insert(
                        "currency".into(),
                        typed::currency(part("currency"), own_currency)?.into(),
                    );
                }
                if periods
                    .first()
                    .is_some_and(|first| !first.is_empty() || !part("period").is_empty())
                {
                    members.insert("period".into(), part("period").into());
                }
                if members.is_empty() {
                    return Ok(Some(value));
                }
                members.insert("value".into(), value);
                members.into()
            }
            Self::Window => match (part("start"), part("end")) {
                ("", "") => return Ok(None),
                (_, "") => return Err("Give an end as well.".into()),
                (start, end) => window(start, end, zone, now)
                    .map_err(|_| "Give a date and a time, such as 2027-01-08T18:00.")?,
            },
            Self::Flag => match part("allowed") {
                "" => return Ok(None),
                choice => choice.parse::<bool>().map_err(|_| "Choose one of these.")?.into(),
            },
        }))
    }
}

pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

fn strings(array: Option<&Value>) -> Vec<String> {
    let items = array.and_then(Value::as_array).into_iter().flatten();
    items.filter_map(Value::as_str).map(str::to_owned).collect()
}

/// Where a change of the clocks leaves a choice, the window is the shorter one.
fn window(start: &str, end: &str, zone: &TimeZone, now: Timestamp) -> Result<Value, jiff::Error> {
    let local = |text: &str| text.parse().map(|it: DateTime| zone.to_ambiguous_timestamp(it));
    let start = match start {
        "" => now.round(TimestampRound::new().smallest(Unit::Minute).mode(RoundMode::Floor))?,
        written => local(written)?.later()?,
    };
    Ok(json!({"start": start, "end": local(end)?.earlier()?}))
}
