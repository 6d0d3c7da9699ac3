//! What an agent did, or was kept from doing, as a person reads it afterwards.

use jiff::Timestamp;
use sayso_bounds::Money;
use sayso_protocol::Identifier;
use sayso_protocol::allowance::{Pause, Tags};
use sayso_protocol::usage::Blocker;
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct Deed {
    pub id: String,
    pub principal: String,
    pub time: Timestamp,
    pub kind: DeedKind,
    pub state: DeedState,
    pub client_id: String,
    pub resource: Identifier,
    pub work_id: Option<String>,
    /// Its values are quoted as in a reason.
    pub description: String,
    pub ledger: String,
    pub tags: Option<Tags>,
    pub currency: Option<String>,
    /// In millionths. `spent` is what still counts of it.
    pub amount: i64,
    pub spent: i64,
    pub version: i64,
    /// Until when it may need the person.
    pub open_until: Option<Timestamp>,
    pub detail: DeedDetail,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeedKind {
    /// As a ledger reported it. It may cost nothing.
    Charge,
    Refund,
    /// One that no ledger has reported on. It has its approval's id.
    Step,
    /// It has its approval's id.
    Request,
    Work,
    /// A refusal for lack of money.
    Block,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeedState {
    Kept,
    Released,
    Unknown,
    Approved,
    Denied,
    Expired,
}

/// It is stored, so its members are part of the data format.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DeedDetail {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// What the API billed and what was reserved, in words, if the first is more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrun: Option<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocker: Option<Blocker>,
}

impl Deed {
    /// `who` is the principal and the agent.
    pub fn new(
        id: &str,
        (kind, state): (DeedKind, DeedState),
        who: (&str, &str),
        resource: &Identifier,
        time: Timestamp,
    ) -> Self {
        Self {
            id: id.to_owned(),
            principal: who.0.to_owned(),
            time,
            kind,
            state,
            client_id: who.1.to_owned(),
            resource: resource.clone(),
            work_id: None,
            description: String::new(),
            ledger: String::new(),
            tags: None,
            currency: None,
            amount: 0,
            spent: 0,
            version: 0,
            open_until: None,
            detail: DeedDetail::default(),
        }
    }

    pub fn time(&self) -> Timestamp {
        self.time
    }

    pub fn money(&self, millionths: i64) -> Option<Money> {
        Money::from_millionths(millionths, self.currency.as_ref()?).ok()
    }

    pub fn is_pausing(&self) -> bool {
        self.detail.pause.as_ref().is_some_and(|it| !it.is_lifted)
    }
}

/// A deed must match every field that is given.
#[derive(Clone, Default)]
pub struct DeedFilter {
    pub principal: String,
    /// The agent, or one that delegated to it.
    pub client_id: Option<String>,
    pub resource: Option<Identifier>,
    pub work_id: Option<String>,
    pub since: Option<Timestamp>,
    pub words: Option<String>,
    pub is_uncertain: bool,
}

/// What one sort of charge adds up to.
pub struct Sum {
    pub ledger: String,
    pub currency: String,
    pub tags: Tags,
    pub amount: i64,
}
