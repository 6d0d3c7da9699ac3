//! The entries of the audit log. They are stored as data, and worded when they are shown.

use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

use jiff::Timestamp;
use sayso_protocol::{Identifier, text};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::party::Party;
use super::person::Profile;
use crate::model::error::Result;

macro_rules! words {
    ($name:ident: $($word:ident)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Serialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($word),* }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(formatter)
            }
        }
    };
}

words! {
    Noun: Account Agents Allowance Charge Client Connection Database Grant Guardrail Key Passkey Step Task Tools User Work
}

words! {
    Verb: Added Approved Changed Completed DelegateAdded DelegateRemoved Denied Disabled Enabled
    Ended Endorsed InvitationAccepted Invited Lapsed Leaked Linked MasterChanged Passed PasswordRemoved
    PasswordSet Refunded Refused Removed Renamed Reset Restored Resumed Reviewed Revoked Rotated Settled Stopped
    Terminated Unlinked Withdrawn
}

/// What happened to what. It is written like `work.approved`.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Event(pub Noun, pub Verb);

impl Event {
    /// Every event that the log can hold, so that a mistyped filter is not taken for an empty log.
    pub fn all() -> impl Iterator<Item = Self> {
        use Verb::*;
        const DECISIONS: &[Verb] = &[Approved, Denied, Refused, Endorsed, Passed];
        let verbs: [(Noun, &[Verb]); 20] = [
            (Noun::Account, &[Linked, Lapsed, Resumed, Unlinked]),
            (Noun::Step, DECISIONS),
            (Noun::Work, DECISIONS),
            (Noun::Guardrail, DECISIONS),
            (Noun::Agents, &[Stopped]),
            (Noun::Allowance, &[Added, Removed]),
            (Noun::Charge, &[Settled, Refunded]),
            (Noun::Client, &[Added, Removed, Stopped, Resumed, DelegateAdded, DelegateRemoved]),
            (Noun::Connection, &[Approved, Denied, Refused, Ended]),
            (Noun::Database, &[Restored]),
            (Noun::Grant, &[Revoked]),
            (Noun::Guardrail, &[Added, Removed]),
            (Noun::Key, &[Rotated, Leaked, MasterChanged]),
            (Noun::Passkey, &[Added, Renamed, Removed]),
            (Noun::Step, &[Withdrawn]),
            (Noun::Task, &[Completed, Withdrawn, Terminated]),
            (Noun::Tools, &[Reviewed]),
            (Noun::User, &[Added, Changed, Renamed, Invited, InvitationAccepted]),
            (Noun::User, &[PasswordSet, PasswordRemoved, Reset, Disabled, Enabled]),
            (Noun::Work, &[Completed, Withdrawn, Terminated, Resumed]),
        ];
        verbs.into_iter().flat_map(|(noun, all)| all.iter().map(move |verb| Self(noun, *verb)))
    }

    pub fn kind(self) -> EntryKind {
        use Verb::*;
        match self.1 {
            Approved | Denied | Refused | Endorsed | Passed => EntryKind::Decision,
            Completed | Withdrawn | Terminated | Ended | Revoked | Stopped | Unlinked => {
                EntryKind::Ending
            }
            _ => EntryKind::Change,
        }
    }
}

impl From<Event> for String {
    fn from(Event(noun, verb): Event) -> Self {
        format!("{noun}.{verb}")
    }
}

impl TryFrom<String> for Event {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        static NAMES: LazyLock<HashMap<String, Event>> =
            LazyLock::new(|| Event::all().map(|it| (it.into(), it)).collect());
        NAMES.get(&written).copied().ok_or_else(|| format!("`{written}` is no event"))
    }
}

/// What an entry knows beside its event.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryDetail {
    /// The work is a connection's default work.
    Budget,
    /// It was one, and a new one took its place.
    Renewal,
    Name(String),
    Resource(Identifier),
    Passkey(String),
    Account {
        resource: Identifier,
        name: Option<String>,
    },
    Renamed {
        from: String,
        to: String,
    },
    FromProvider {
        name: String,
        issuer: Identifier,
    },
    Profile {
        name: String,
        changes: Profile,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    Decision,
    Ending,
    Change,
}

impl EntryKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Decision => "decision",
            Self::Ending => "ending",
            Self::Change => "change",
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    pub time: Timestamp,
    pub kind: EntryKind,
    pub event: Event,
    pub actor: Party,
    /// The person whose authority or account it concerns.
    pub principal: Option<String>,
    pub client_id: Option<String>,
    /// The id of what it happened to.
    pub subject: String,
    /// The words of a request or a guardrail as they were decided on, which a record signs.
    pub summary: String,
    #[serde(skip)]
    pub detail: Option<EntryDetail>,
    /// For a decision, its signed record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
}

impl Entry {
    pub fn about(self, principal: Option<&str>, client_id: Option<&str>) -> Self {
        let (principal, client_id) = (principal.map(Into::into), client_id.map(Into::into));
        Self { principal, client_id, ..self }
    }

    pub fn saying(self, summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), ..self }
    }

    /// It gets its time when it is recorded.
    pub fn new(noun: Noun, verb: Verb, actor: &Party, subject: &str) -> Self {
        let (event, time) = (Event(noun, verb), Timestamp::default());
        Self {
            id: new_id(),
            time,
            kind: event.kind(),
            event,
            actor: actor.clone(),
            principal: None,
            client_id: None,
            subject: subject.to_owned(),
            summary: String::new(),
            detail: None,
            evidence: None,
        }
    }

    /// A change to the account `sub`.
    pub fn of_user(verb: Verb, actor: &Party, sub: &str, name: &str) -> Self {
        Self::new(Noun::User, verb, actor, sub).about(Some(sub), None).naming(name)
    }

    pub fn with(self, detail: EntryDetail) -> Self {
        Self { detail: Some(detail), ..self }
    }

    pub fn naming(self, name: &str) -> Self {
        self.with(EntryDetail::Name(name.to_owned()))
    }

    /// One line for an operator.
    pub fn line(&self) -> String {
        match &self.detail {
            None | Some(EntryDetail::Budget) => self.summary.clone(),
            Some(EntryDetail::Renewal) => format!("Replaced by a renewal: {}", self.summary),
            Some(EntryDetail::Name(name)) => name.clone(),
            Some(EntryDetail::Resource(resource)) => resource.to_string(),
            Some(EntryDetail::Passkey(name)) => text::quoted(name, usize::MAX),
            Some(EntryDetail::Account { resource, name: None }) => resource.to_string(),
            Some(EntryDetail::Account { resource, name: Some(name) }) => {
                format!("{} at {resource}", text::quoted(name, usize::MAX))
            }
            Some(EntryDetail::Renamed { from, to }) => format!("{from} is now {to}"),
            Some(EntryDetail::FromProvider { name, issuer }) => format!("{name}, from {issuer}"),
            Some(EntryDetail::Profile { name, changes: Profile { email, phone, groups } }) => {
                let groups = &groups.as_ref().map(|it| it.join(", "));
                let all = [("email", email), ("phone", phone), ("groups", groups)].into_iter();
                let set = all.filter_map(|(what, it)| Some(format!("{what} “{}”", it.as_ref()?)));
                format!("{name}: {}", Vec::from_iter(set).join(", "))
            }
        }
    }
}

/// Entries of one millisecond are listed by id, so ids rise. They are no secret.
pub fn new_id() -> String {
    Uuid::now_v7().simple().to_string()
}

/// An entry must match every field that is given.
#[derive(Default)]
pub struct Filter {
    pub kind: Option<EntryKind>,
    pub event: Option<String>,
    /// A user name. Matches what concerns that person, and what they did.
    pub user: Option<String>,
    pub client_id: Option<String>,
    /// The id of an entry, or of what entries are about.
    pub id: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}
