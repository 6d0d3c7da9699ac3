//! Days, weeks and months in a time zone. A week starts on Monday.

use std::collections::BTreeMap;
use std::fmt;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Day,
    Week,
    Month,
}

/// From its start up to but not including its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Window {
    pub fn contains(&self, time: Timestamp) -> bool {
        (self.start..self.end).contains(&time)
    }
}

impl Period {
    pub const ALL: [Self; 3] = [Self::Day, Self::Week, Self::Month];

    pub fn around(self, time: Timestamp, zone: &TimeZone) -> Window {
        let date = zone.to_datetime(time).date();
        let (first, length) = match self {
            Self::Day => (date, 1.day()),
            Self::Week => {
                (date.saturating_sub(date.weekday().to_monday_zero_offset().days()), 1.week())
            }
            Self::Month => (date.first_of_month(), 1.month()),
        };
        let midnight = |date: jiff::civil::Date, or| zone.to_timestamp(date.into()).unwrap_or(or);
        let start = midnight(first, Timestamp::MIN);
        Window { start, end: midnight(first.saturating_add(length), Timestamp::MAX) }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl std::str::FromStr for Period {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|it| it.to_string() == name)
            .ok_or("a period is day, week or month")
    }
}

/// The periods around a change of time zone. Without them, a change would start a new period early.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bridges(BTreeMap<Period, [Window; 2]>);

impl Bridges {
    pub fn window(&self, period: Period, now: Timestamp, zone: &TimeZone) -> Window {
        let bridge = self.0.get(&period).into_iter().flatten().find(|it| it.contains(now));
        bridge.copied().unwrap_or_else(|| period.around(now, zone))
    }

    /// The running period stays as it is, and the next runs from its end to one of the new zone's.
    pub fn after_change(&self, now: Timestamp, old: &TimeZone, new: &TimeZone) -> Self {
        let bridge = |period| {
            let running = self.window(period, now, old);
            // No two zones are two days apart, and no day is shorter than 22 hours.
            let least = SignedDuration::from_hours(if period == Period::Day { 22 } else { 48 });
            let end =
                period.around(running.end.saturating_add(least).unwrap_or(running.end), new).end;
            (period, [running, Window { start: running.end, end }])
        };
        Self(Period::ALL.map(bridge).into())
    }
}
