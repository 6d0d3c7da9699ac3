//! What a person is told: who asks, why, and where to decide.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sayso_protocol::text;

use crate::approvals::{Approval, Bounds, Kind};
use crate::error::Result;
use crate::{Server, pages, people};

/// Keeps a message within a push service's 4 KiB, and Slack's 3,000 characters once escaped.
const MAX_REASON_CHARS: usize = 300;
const MAX_NAME_CHARS: usize = 80;

/// Each text is one line with no control characters.
pub(super) struct Notice {
    /// Holds nothing that an agent chose, so it can go in a header.
    pub title: String,
    pub agent: String,
    /// `agent` is then a label, with the name already in quotes.
    pub is_self_registered: bool,
    pub acts_for: String,
    pub reason: String,
    /// Grants nothing without a login.
    pub url: String,
    pub expires_at: Timestamp,
    pub zone: TimeZone,
}

impl Notice {
    pub async fn of(server: &Server, approval: &Approval, zone: TimeZone) -> Result<Self> {
        let mut reason = approval.summary(&Bounds::of(server, approval, &zone)?);
        // The headline alone does not say that a limit is at stake, or which way it would move.
        if let Kind::Guardrail(proposed) = &approval.request.kind {
            let change = match &proposed.replaces {
                Some(old) if old.is_relaxed => "Loosen a limit to",
                Some(_) => "Change a limit to",
                None => "Set a limit",
            };
            reason = format!("{change}: {reason}");
        }
        let principal = people::get(&mut server.db.read(), &approval.principal).await?;
        Ok(Self {
            title: format!("Approval needed at {}", text::plain(&approval.place(), MAX_NAME_CHARS)),
            agent: approval.request.client_name.clone(),
            is_self_registered: approval.request.unverified.is_some(),
            acts_for: principal.username,
            reason: text::shortened(&text::one_line(&reason), MAX_REASON_CHARS, MAX_REASON_CHARS),
            url: approval.url(server),
            expires_at: approval.expires_at,
            zone,
        })
    }

    /// Apps turn a URL in plain text into a link, which a person could take for ours.
    pub fn sentence(&self) -> String {
        let Self { agent, is_self_registered, acts_for, reason, .. } = self;
        let agent = if *is_self_registered { agent } else { &text::quoted(agent, usize::MAX) };
        format!("{agent}, acting for {acts_for}, asks: {reason}").replace("://", "[:]//")
    }

    /// The sentence, and below it the link.
    pub fn text(&self) -> String {
        let deadline = pages::moment(self.expires_at, &self.zone);
        format!("{}\n\nDecide by {deadline}:\n{}\n", self.sentence(), self.url)
    }
}
