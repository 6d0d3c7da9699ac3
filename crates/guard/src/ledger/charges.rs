//! The row of a charge. It is reserved before its operation is forwarded, and then settled.

use jiff::Timestamp;
use sayso_bounds::Money;
use sayso_db::{FromRow, Json, Result, Row, Sql};
use sayso_protocol::Identifier;
use sayso_protocol::allowance::Tags;
use sayso_protocol::usage::{self, ChargeState, Level, Refunded};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::decide::bill::Account;

pub struct Charge {
    pub id: String,
    pub resource: Identifier,
    pub record: Record,
    /// `open`, `kept` or `released`.
    pub state: String,
    pub created_at: Timestamp,
    pub answer_by: Timestamp,
    /// `None` for one of release 0.1, until it is adopted.
    pub principal: Option<String>,
    pub tags: Tags,
    pub currency: Option<String>,
    pub amount: i64,
    pub spent: i64,
    pub reference: Option<String>,
    pub version: i64,
}

/// What no query needs. It is stored, so its members are part of the data format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub client_id: String,
    pub subject: String,
    pub request: String,
    /// All that was reserved, in words.
    pub amount: String,
    pub lines: Vec<(Account, i64)>,
    /// The lines that hold its money, and so follow `spent`.
    pub paid: Vec<usize>,
    pub reserved: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrun: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refunds: Vec<Refunded>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<Level>,
    /// The lines that are not `paid` have been given back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cancelled: bool,
    /// The API has confirmed it, so only its amount is unknown.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_made: bool,
    /// How to ask the API what came of it, in a form that only its maker reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Value>,
}

macro_rules! columns {
    () => {
        "id, resource, detail, state, created_at, answer_by, principal, tags, currency, amount, spent,
         reference, version"
    };
}
pub(super) use columns;

impl FromRow for Charge {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self {
            id: row.take()?,
            resource: row.take()?,
            record: row.take::<Json<_>>()?.0,
            state: row.take()?,
            created_at: row.take()?,
            answer_by: row.take()?,
            principal: row.take()?,
            tags: row.take::<Option<Json<_>>>()?.map(|it| it.0).unwrap_or_default(),
            currency: row.take()?,
            amount: row.take()?,
            spent: row.take()?,
            reference: row.take()?,
            version: row.take()?,
        })
    }
}

/// Ids start with the time, so that new rows land together, and a period is a range of ids.
pub fn first_id_at(time: Timestamp) -> String {
    format!("{:011x}", time.as_millisecond().clamp(0, 0xfff_ffff_ffff))
}

impl Charge {
    pub async fn find(sql: &mut Sql, id: &str) -> Result<Option<Self>> {
        sql.optional(concat!("SELECT ", columns!(), " FROM charges WHERE id = $1"), &[&id]).await
    }

    pub fn money(&self, millionths: i64) -> Option<Money> {
        Money::from_millionths(millionths, self.currency.as_ref()?).ok()
    }

    pub fn state_at(&self, now: Timestamp) -> ChargeState {
        match self.state.as_str() {
            "kept" => ChargeState::Kept,
            "released" => ChargeState::Released,
            _ if self.answer_by <= now => ChargeState::Unknown,
            _ => ChargeState::Reserved,
        }
    }

    pub fn report(self, now: Timestamp) -> usage::Charge {
        let (state, record) = (self.state_at(now), self.record);
        usage::Charge {
            id: self.id,
            version: self.version,
            created_at: self.created_at,
            client_id: record.client_id,
            subject: record.subject,
            tags: self.tags,
            work: record.work,
            approval: record.approval,
            description: record.description.unwrap_or(record.request),
            state,
            currency: self.currency,
            reserved: record.reserved,
            amount: self.amount,
            spent: self.spent,
            overrun: record.overrun,
            refunds: record.refunds,
            levels: record.levels,
        }
    }
}
