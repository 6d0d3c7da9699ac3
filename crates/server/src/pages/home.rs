//! The page at the issuer's own address: what waits for this person, and what they have allowed.

use askama::Template;
use axum::extract::State;
use http::HeaderMap;
use sayso_db::Clock;

use super::{Frame, Page, PageError};
use crate::approvals::{self, Approval, Bounds};
use crate::people::Session;
use crate::works::{self, Overview};
use crate::{Shared, guardrails, routes};

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage<'a> {
    frame: Frame,
    csrf: String,
    clock: &'a Clock,
    /// Each with its summary.
    pending: Vec<(Approval, String)>,
    works: Vec<Overview>,
    /// The id and headline of each guardrail on this person.
    limits: Vec<(String, String)>,
}

pub async fn home(State(server): Shared, headers: HeaderMap) -> Page {
    let session = Session::find(&server, &headers).await?;
    let session = session.ok_or_else(|| PageError::LoginNeeded("/".to_owned()))?;
    let (sub, zone, mut sql) = (&session.person.sub, session.person.zone(), server.db.read());
    let pending = approvals::pending_for(&mut sql, sub).await?.into_iter().filter_map(|approval| {
        let summary = approval.summary(&Bounds::of(&server, &approval, &zone).ok()?);
        Some((approval, summary))
    });
    let pending = pending.collect();
    let works = works::open_works(&mut sql, &server.types, sub, &zone).await?;
    let limits = guardrails::of_person(&mut sql, sub).await?.into_iter().map(|standing| {
        let headline = match server.types.guardrail(&standing.guardrail) {
            Ok(guardrail) => guardrail.describe(server.now(), &zone).headline,
            Err(_) => "A limit of a type that has changed or is no longer configured".to_owned(),
        };
        (standing.id, headline)
    });
    super::render(&HomePage {
        frame: Frame::of(&server, &session, "/"),
        csrf: session.csrf_token(),
        clock: server.db.clock(),
        pending,
        works,
        limits: limits.collect(),
    })
}
