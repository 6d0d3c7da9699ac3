//! An approval as its page presents it.

use askama::Template;
use http::HeaderMap;
use jiff::Timestamp;
use sayso_protocol::descriptions::{self, Risk, ScopeDescription};
use sayso_protocol::text;

use super::{Approval, Bounds, Kind, State};
use crate::Server;
use crate::error::Result;
use crate::guardrails::Reach;
use crate::pages::{self, Frame};
use crate::people::Session;

#[derive(Template)]
#[template(path = "approval.html")]
pub(super) struct ApprovalPage<'a> {
    frame: Frame,
    approval: &'a Approval,
    csrf: String,
    seconds_left: u64,
    needs_password: bool,
    problem: Option<String>,
    languages: Vec<String>,
    bounds: Bounds,
    ends_exceeding_works: bool,
}

/// A scope's description, in the best language that the resource offers.
struct Permission<'a> {
    title: String,
    description: String,
    language: Option<&'a String>,
    risk: Option<Risk>,
}

impl<'a> ApprovalPage<'a> {
    pub fn new(
        server: &Server,
        session: &Session,
        approval: &'a Approval,
        headers: &HeaderMap,
        problem: Option<String>,
    ) -> Result<Self> {
        let mut languages = pages::languages(headers);
        languages.extend(session.person.language.clone());
        Ok(Self {
            frame: Frame::of(server, session, &approval.page()),
            approval,
            csrf: session.csrf_token(),
            seconds_left: server.db.clock().until(approval.expires_at).as_secs(),
            needs_password: approval.needs_password(session, server.now()),
            problem,
            languages,
            bounds: Bounds::of(server, approval, &session.person.zone())?,
            ends_exceeding_works: server.guardrails.end_exceeding_works,
        })
    }

    fn permissions(&self) -> Vec<Permission<'a>> {
        self.approval.request.descriptions.values().map(|it| self.localized(it)).collect()
    }

    fn localized<'d>(&self, description: &'d ScopeDescription) -> Permission<'d> {
        let found = descriptions::lookup(&description.localizations, &self.languages);
        let wording = found.map_or(&description.wording, |(_, wording)| wording);
        Permission {
            title: text::plain(&wording.title, 100),
            description: text::plain(&wording.description, 500),
            language: found.map(|(language, _)| language),
            risk: description.risk,
        }
    }
}

impl Approval {
    /// High risk needs a login that was made for this very approval.
    pub(super) fn needs_password(&self, session: &Session, now: Timestamp) -> bool {
        self.state == State::Pending
            && self.risk() == Some(Risk::High)
            && !session.is_fresh_for(&self.page(), now)
    }

    /// The resource's address, which unlike its name cannot be made up.
    pub fn address(&self) -> String {
        pages::address(&self.resource)
    }

    pub fn place(&self) -> String {
        self.request.resource_name.clone().unwrap_or_else(|| self.address())
    }

    /// One line for a list.
    pub fn summary(&self, bounds: &Bounds) -> String {
        match (&self.request.kind, bounds.guardrail.as_ref().or(bounds.instances.first())) {
            (Kind::Step(step), _) => step.reason.clone(),
            (_, Some(description)) => description.headline.clone(),
            (_, None) => "Connect to your account".to_owned(),
        }
    }
}
