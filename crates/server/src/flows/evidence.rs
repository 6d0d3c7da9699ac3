//! Checking the signed record of a decision.

use sayso_db::{Db, MasterKey};
use sayso_protocol::jose::{Jwt, KeySet};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::audit::{Entry, EntryKind};
use crate::model::error::{AdminError, Result};

pub const KEY_PURPOSE: &str = "evidence";
pub const RECORD_TYPE: &str = "sayso-evidence+jwt";

/// Every key that has signed records, also those that have been rotated out.
pub struct EvidenceKeys {
    document: Value,
    trusted: KeySet,
    leaked: KeySet,
}

#[derive(Deserialize)]
struct Record {
    entry: Entry,
}

impl EvidenceKeys {
    /// The master key vouches for them, so that writing to the database cannot add one.
    pub async fn stored(db: &Db, master: &MasterKey) -> Result<Self, AdminError> {
        let (trusted, leaked) = sayso_db::past_and_present_keys(db, master, KEY_PURPOSE).await?;
        Self::new(json!({"keys": trusted}), &json!({"keys": leaked}))
    }

    /// From a JWK Set that [`document`](Self::document) gave.
    pub fn exported(document: Value) -> Result<Self, AdminError> {
        Self::new(document, &json!({"keys": []}))
    }

    fn new(document: Value, leaked: &Value) -> Result<Self, AdminError> {
        let read = |set| {
            let problem = r#"a JWK Set has the form {"keys": […]}"#;
            KeySet::deserialize(set).map_err(|_| AdminError::Refused(problem.to_owned()))
        };
        Ok(Self { trusted: read(&document)?, leaked: read(leaked)?, document })
    }

    pub fn document(&self) -> &Value {
        &self.document
    }

    /// Whether the entry is a signed one. The error says why it cannot be believed.
    pub fn verify(&self, entry: &Entry) -> Result<bool, String> {
        // Calling a decision something else must not excuse it from having a record.
        let is_decision = [entry.kind, entry.event.kind()].contains(&EntryKind::Decision);
        let compact = match &entry.evidence {
            Some(compact) => compact,
            None if is_decision => return Err("the record is missing".to_owned()),
            None => return Ok(false),
        };
        let problem = |error| format!("the record {error}");
        let jwt = Jwt::parse_within(compact, usize::MAX).map_err(problem)?;
        if jwt.verify(&self.leaked).is_ok() {
            return Err("the record was signed by a key that has since leaked".to_owned());
        }
        jwt.verify(&self.trusted).map_err(problem)?;
        let Record { entry: signed } = jwt.unverified_claims().map_err(problem)?;
        let is_same = entry.line() == signed.summary
            && Entry { evidence: entry.evidence.clone(), detail: entry.detail.clone(), ..signed }
                == *entry;
        if !jwt.has_type(RECORD_TYPE) || !is_same {
            return Err("the entry differs from its signed record".to_owned());
        }
        Ok(true)
    }
}
