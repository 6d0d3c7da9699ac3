//! Ceilings, totals and rates, of money or of things.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_protocol::calendar::{self, Window};
use sayso_protocol::json;
use serde_json::{Map, Value};

use super::WRONG_KIND;
use crate::money::{self, ONE};
use crate::read::{self, Object};
use crate::{Charge, Fact, Invalid, Violation};

/// Over which behaviours a limit adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Each,
    Total,
    Rate,
}

#[derive(Debug)]
pub(crate) enum Measure {
    Money,
    /// With the singular and plural of what is counted.
    Count([String; 2]),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Currency(String),
    Things([String; 2]),
}

/// Any minute or hour, or a day, week or month of the calendar in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Period {
    pub(crate) name: &'static str,
    /// At its longest.
    pub(crate) seconds: i64,
}

pub(crate) const DAY: Period = Period { name: "day", seconds: 86_400 };
const WEEK: Period = Period { name: "week", seconds: 7 * DAY.seconds };
const MONTH: Period = Period { name: "month", seconds: 31 * DAY.seconds };
pub(crate) const PERIODS: [Period; 5] = [
    Period { name: "minute", seconds: 60 },
    Period { name: "hour", seconds: 3_600 },
    DAY,
    WEEK,
    MONTH,
];
/// Those in which a total of money can recur.
pub(crate) const CALENDAR: [Period; 3] = [DAY, WEEK, MONTH];

impl Period {
    /// The most periods of this kind that one `outer` touches. Only weeks and months do not nest.
    fn times_in(self, outer: Self) -> i64 {
        match (self, outer) {
            (WEEK, MONTH) => 6,
            (MONTH, WEEK) => 2,
            _ => (outer.seconds / self.seconds).max(1),
        }
    }

    fn around(self, now: Timestamp) -> (Timestamp, Timestamp) {
        let calendar = match self {
            WEEK => calendar::Period::Week,
            MONTH => calendar::Period::Month,
            Self { seconds, .. } => {
                let start = now.as_second().div_euclid(seconds) * seconds;
                let (start, end) =
                    (Timestamp::from_second(start), Timestamp::from_second(start + seconds));
                return (start.unwrap_or(Timestamp::MIN), end.unwrap_or(Timestamp::MAX));
            }
        };
        let Window { start, end } = calendar.around(now, &TimeZone::UTC);
        (start, end)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Limit {
    pub(crate) millionths: i64,
    pub(crate) unit: Unit,
    pub(crate) reach: Reach,
    /// Present for a rate, and for a total that recurs.
    pub(crate) period: Option<Period>,
}

impl Unit {
    pub(crate) fn render(&self, millionths: i64) -> String {
        match self {
            Self::Currency(code) => {
                format!("{} {code}", money::grouped(millionths, money::places(code)))
            }
            Self::Things([_, many]) if many.is_empty() => money::grouped(millionths, 0),
            Self::Things([one, _]) if millionths == ONE => format!("1 {one}"),
            Self::Things([_, many]) => format!("{} {many}", money::grouped(millionths, 0)),
        }
    }
}

impl Limit {
    pub(super) fn read(
        reach: Reach,
        measure: &Measure,
        value: &Value,
        path: &str,
    ) -> Result<Self, Invalid> {
        let is_rate = reach == Reach::Rate;
        let members: &[&str] = match (measure, is_rate) {
            (Measure::Money, true) => &["value", "currency", "period"],
            (Measure::Money, false) if reach == Reach::Total => &["value", "currency", "period"],
            (Measure::Money, false) => &["value", "currency"],
            (Measure::Count(_), true) => &["value", "period"],
            (Measure::Count(noun), false) => {
                let (millionths, unit) = (count(value, path)?, Unit::Things(noun.clone()));
                return Ok(Self { millionths, unit, reach, period: None });
            }
        };
        let object = Object::new(value, path, members)?;
        let (millionths, unit) = match measure {
            Measure::Money => {
                (object.required("value", amount)?, object.required("currency", currency)?)
            }
            Measure::Count(noun) => (object.required("value", count)?, Unit::Things(noun.clone())),
        };
        let periods: &[Period] = if is_rate { &PERIODS } else { &CALENDAR };
        let has_period = is_rate || value.get("period").is_some();
        let period = has_period
            .then(|| object.required("period", |it, path| period(it, path, periods)))
            .transpose()?;
        Ok(Self { millionths, unit, reach, period })
    }

    pub(crate) fn to_json(&self) -> Value {
        let digits = money::decimal(self.millionths).to_string();
        let value = json::parse(digits.as_bytes()).unwrap_or(Value::String(digits));
        let mut object = Map::new();
        if let Unit::Currency(code) = &self.unit {
            object.insert("currency".into(), code.as_str().into());
        }
        if let Some(period) = self.period {
            object.insert("period".into(), period.name.into());
        }
        if object.is_empty() {
            return value;
        }
        object.insert("value".into(), value);
        object.into()
    }

    /// Like `1,000.00 USD` or `60 calls per hour`.
    pub(crate) fn words(&self) -> String {
        let amount = self.unit.render(self.millionths);
        match self.period {
            Some(period) => format!("{amount} per {}", period.name),
            None => amount,
        }
    }

    /// The most that it allows in one `period`. A rate over a shorter one is used up many times.
    /// With no `period`, it is the most over all time.
    pub(crate) fn most_in(&self, period: Option<Period>) -> i64 {
        let repeats = match (self.period, period) {
            (Some(own), Some(period)) => own.times_in(period),
            (Some(_), None) => i64::MAX,
            _ => 1,
        };
        self.millionths.saturating_mul(repeats)
    }

    pub(super) fn within(&self, outer: &Self, path: &str) -> Result<(), Invalid> {
        if let Unit::Currency(code) = &outer.unit
            && self.unit != outer.unit
        {
            return Err(Invalid::new(&format!("{path}.currency"), format!("must be `{code}`")));
        }
        if self.period.is_some() && outer.period.is_none() && self.millionths > 0 {
            let problem =
                format!("must not recur, as it must come to at most {} in all", outer.words());
            return Err(Invalid::new(path, problem));
        }
        if self.most_in(outer.period) > outer.millionths {
            return Err(Invalid::new(path, format!("must come to at most {}", outer.words())));
        }
        Ok(())
    }

    /// What `fact` uses of this limit. Only a ceiling can be judged without the ledger.
    pub(crate) fn check(&self, fact: &Fact, path: &str) -> Result<i64, Violation> {
        let amount = match (&self.unit, fact) {
            (Unit::Currency(code), Fact::Money(money)) if code == money.currency() => {
                money.millionths()
            }
            (Unit::Currency(code), Fact::Money(money)) => {
                let problem = format!("allows only {code}, and this is in {}", money.currency());
                return Err(Violation::new(path, problem));
            }
            (Unit::Things(_), Fact::Count(count)) => money::millionths((*count).into())
                .map_err(|_| Violation::new(path, format!("allows at most {}", self.words())))?,
            _ => return Err(Violation::new(path, WRONG_KIND)),
        };
        if self.reach == Reach::Each && amount > self.millionths {
            let (most, needed) = (self.words(), self.unit.render(amount));
            let problem = format!("allows at most {most} at a time, and this needs {needed}");
            return Err(Violation::new(path, problem));
        }
        Ok(amount)
    }

    /// `None` for a ceiling, which nothing adds up against.
    pub(crate) fn charge(&self, field: &str, amount: i64, now: Timestamp) -> Option<Charge> {
        let period = self.period.map(|it| it.around(now));
        (self.reach != Reach::Each).then(|| Charge {
            field: field.to_owned(),
            period,
            amount,
            limit: self.millionths,
            source: self.clone(),
        })
    }
}

pub(crate) fn amount(value: &Value, path: &str) -> Result<i64, Invalid> {
    let exact = value.as_number().and_then(json::decimal).ok_or_else(|| {
        Invalid::new(path, "must be a JSON number of at most 15 digits, such as 19.99")
    })?;
    money::millionths(exact).map_err(|problem| Invalid::new(path, problem))
}

fn count(value: &Value, path: &str) -> Result<i64, Invalid> {
    let whole = amount(value, path).ok().filter(|millionths| millionths % ONE == 0);
    whole.ok_or_else(|| Invalid::new(path, "must be a whole number from 0 to 1,000,000,000,000"))
}

fn currency(value: &Value, path: &str) -> Result<Unit, Invalid> {
    let code = money::currency_code(read::string(value, path)?);
    code.map(Unit::Currency).map_err(|problem| Invalid::new(path, problem))
}

fn period(value: &Value, path: &str, periods: &[Period]) -> Result<Period, Invalid> {
    let names = || Vec::from_iter(periods.iter().map(|it| format!("`{}`", it.name))).join(", ");
    let period = periods.iter().find(|period| value == period.name).copied();
    period.ok_or_else(|| Invalid::new(path, format!("must be one of {}", names())))
}
