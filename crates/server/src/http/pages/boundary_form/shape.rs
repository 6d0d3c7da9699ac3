//! The kinds of input, and the way between what is typed in each and its JSON.

use std::collections::BTreeMap;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use sayso_bounds::Decimal;
use sayso_protocol::json;
use serde_json::{Map, Value, json};

use crate::model::error::Result;

pub const PARTS: [&str; 8] =
    ["items", "none", "value", "currency", "period", "start", "end", "allowed"];

/// The text of a field's inputs, by part.
pub type Typed = BTreeMap<&'static str, String>;

pub enum Shape {
    List,
    /// A rate has `periods`.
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
                periods: strings(schema.pointer("/properties/period/enum")),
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
                let digits = exact.map_or(number.to_string(), |it| it.normalize().to_string());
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
        now: Timestamp,
    ) -> Result<Option<Value>, &'static str> {
        let part = |name: &str| typed.get(name).map_or("", |text| text.trim());
        Ok(Some(match self {
            Self::List => match (part("items"), part("none")) {
                ("", "") => return Ok(None),
                (items, "") | (items @ "", _) => lines(items).collect(),
                _ => return Err("Empty the list, or untick the box."),
            },
            Self::Amount { .. } if part("value").is_empty() => return Ok(None),
            Self::Amount { is_money, periods } => {
                let value = number(part("value"))
                    .ok_or("Write a number in digits alone, such as 1000 or 19.99.")?;
                let mut members = Map::new();
                if *is_money {
                    members.insert("currency".into(), currency(part("currency"))?.into());
                }
                if !periods.is_empty() {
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
                (_, "") => return Err("Give an end as well."),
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

/// Some phones offer only a comma for cents. One that may separate thousands is not guessed at.
fn number(text: &str) -> Option<Value> {
    let digits = match text.split_once(',') {
        Some((whole, cents)) if cents.len() <= 2 => format!("{whole}.{cents}"),
        _ => text.to_owned(),
    };
    let exact = Decimal::from_str_exact(&digits).ok()?;
    json::parse(exact.normalize().to_string().as_bytes()).ok()
}

fn currency(text: &str) -> Result<String, &'static str> {
    let is_code = text.len() == 3 && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_code.then(|| text.to_uppercase()).ok_or("Give the currency in three letters, such as USD.")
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
