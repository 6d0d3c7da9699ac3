//! Windows of time.

use jiff::Timestamp;
use serde_json::Value;

use super::WRONG_KIND;
use crate::read::{self, Object};
use crate::{Fact, Invalid, InvalidValue, Violation};

#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) start: Timestamp,
    pub(crate) end: Timestamp,
}

impl Window {
    pub(super) fn read(value: &Value, path: &str) -> Result<Self, Invalid> {
        let moment = |value, path: &str| {
            timestamp(read::string(value, path)?).map_err(|problem| Invalid::new(path, problem))
        };
        let object = Object::new(value, path, &["start", "end"])?;
        let (start, end) = (object.required("start", moment)?, object.required("end", moment)?);
        if start >= end {
            return Err(Invalid::new(&object.path_of("end"), "must be later than `start`"));
        }
        Ok(Self { start, end })
    }

    pub(super) fn within(&self, outer: &Self, path: &str) -> Result<(), Invalid> {
        if self.start < outer.start {
            Err(Invalid::new(&format!("{path}.start"), format!("must be {} or later", outer.start)))
        } else if self.end > outer.end {
            Err(Invalid::new(&format!("{path}.end"), format!("must be {} or earlier", outer.end)))
        } else {
            Ok(())
        }
    }

    pub(crate) fn check_clock(&self, now: Timestamp, path: &str) -> Result<(), Violation> {
        if now < self.start {
            Err(Violation::new(path, format!("allows nothing before {}", self.start)))
        } else if now >= self.end {
            Err(Violation::new(path, format!("ended at {}", self.end)))
        } else {
            Ok(())
        }
    }

    /// Includes the end, so that an event may finish just as the window does.
    pub(crate) fn check(&self, fact: &Fact, path: &str) -> Result<(), Violation> {
        let Self { start, end } = self;
        match fact {
            Fact::Times(times) if times.iter().all(|time| (start..=end).contains(&time)) => Ok(()),
            Fact::Times(_) => {
                Err(Violation::new(path, format!("allows only times from {start} to {end}")))
            }
            _ => Err(Violation::new(path, WRONG_KIND)),
        }
    }
}

/// RFC 3339 without leap seconds. On its own, `jiff` takes most of ISO 8601 as well.
pub(crate) fn timestamp(text: &str) -> Result<Timestamp, InvalidValue> {
    let shape = text.replace(|it: char| it.is_ascii_digit(), "0").to_ascii_uppercase();
    let zone = shape
        .strip_prefix("0000-00-00T00:00:00")
        .map(|rest| rest.strip_prefix(".0").map_or(rest, |rest| rest.trim_start_matches('0')));
    let offset_hours = text.get(text.len().saturating_sub(5)..);
    let is_rfc_3339 = match zone {
        Some("Z") => true,
        Some("+00:00" | "-00:00") => offset_hours < Some("24"),
        _ => false,
    };
    let time = text.parse().ok().filter(|_| is_rfc_3339 && text.get(17..19) != Some("60"));
    time.ok_or(InvalidValue("must be an RFC 3339 time, such as `2027-01-04T18:00:00Z`"))
}
