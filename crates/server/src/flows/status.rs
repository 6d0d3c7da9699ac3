//! What waits for a person, for the terminal.

use jiff::Timestamp;
use sayso_db::Db;
use sayso_protocol::text;
use serde::Serialize;

use super::server::Settings;
use crate::model::error::AdminError;
use crate::model::wording;
use crate::model::wording::Bounds;
use crate::store::{approvals, people};

const MAX_CHARS: usize = 300;

#[derive(Serialize)]
pub struct Waiting {
    pub agent: String,
    pub summary: String,
    pub is_outside_plan: bool,
    pub url: String,
    pub expires_at: Timestamp,
}

impl Waiting {
    /// An agent chooses its own name, and a terminal makes a link of any address.
    pub fn line(&self) -> String {
        let summary = text::shortened(&text::one_line(&self.summary), MAX_CHARS, MAX_CHARS);
        let lead = if self.is_outside_plan { "Outside the plan. " } else { "" };
        format!("{lead}{} asks: {summary}", self.agent).replace("://", "[:]//")
    }
}

pub async fn list_waiting(
    db: &Db,
    settings: &Settings,
    sub: &str,
) -> Result<Vec<Waiting>, AdminError> {
    let (zone, now) = (people::get(&mut db.read(), sub).await?.zone(), db.clock().now());
    let pending = approvals::pending_for(&mut db.read(), sub).await?.into_iter().map(|approval| {
        let instances =
            approval.request.instances.iter().filter_map(|it| settings.types.instance(it).ok());
        let instances = instances
            .map(|it| wording::describe(&it, &approval.request.glossary, now, &zone))
            .collect();
        let summary = approval.summary(&Bounds { instances, ..Bounds::default() });
        Waiting {
            summary,
            is_outside_plan: approval.request.outside.is_some(),
            url: approval.url(&settings.issuer),
            expires_at: approval.expires_at,
            agent: approval.request.client_name,
        }
    });
    Ok(pending.collect())
}
