//! An entry as the commands print it. The names inside its signed record differ.

use jiff::Timestamp;
use sayso_server::admin::{Entry, EntryKind, Event, Party};
use serde::{Deserialize, Serialize, Serializer};

use crate::output;

#[derive(Serialize, Deserialize)]
pub struct Line {
    entry_id: String,
    #[serde(serialize_with = "write_time")]
    time: Timestamp,
    kind: EntryKind,
    event: Event,
    actor: Party,
    person: Option<String>,
    client_id: Option<String>,
    target: String,
    summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<String>,
}

fn write_time<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&output::time(*time))
}

impl From<Entry> for Line {
    fn from(entry: Entry) -> Self {
        let summary = entry.line();
        let Entry {
            id: entry_id,
            time,
            kind,
            event,
            actor,
            principal: person,
            client_id,
            subject: target,
            evidence,
            ..
        } = entry;
        Self { entry_id, time, kind, event, actor, person, client_id, target, summary, evidence }
    }
}

impl From<Line> for Entry {
    fn from(line: Line) -> Self {
        let Line {
            entry_id,
            time,
            kind,
            event,
            actor,
            person,
            client_id,
            target,
            summary,
            evidence,
        } = line;
        let (id, principal, subject) = (entry_id, person, target);
        Self {
            id,
            time,
            kind,
            event,
            actor,
            principal,
            client_id,
            subject,
            summary,
            detail: None,
            evidence,
        }
    }
}
