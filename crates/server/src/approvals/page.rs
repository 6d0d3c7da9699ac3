//! Showing an approval to its approver, and taking their decision.

use axum::Extension;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::HeaderMap;
use sayso_net::Peer;

use super::view::ApprovalPage;
use super::{Approval, Kind, store};
use crate::error::{Result, invalid_request};
use crate::pages::{self, Frame, Page, PageError};
use crate::params::Params;
use crate::people::{self, Session};
use crate::{Server, Shared, consent, guardrails, routes};

pub async fn show(State(server): Shared, Path(id): Path<String>, headers: HeaderMap) -> Page {
    let (session, approval) = open(&server, &id, &headers).await?;
    pages::render(&ApprovalPage::new(&server, &session, &approval, &headers, None)?)
}

pub async fn decide(
    State(server): Shared,
    Path(id): Path<String>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let form = form?;
    let (session, approval) = open(&server, &id, &headers).await?;
    session.check_form(&server, &headers, &form)?;
    let approved = match form.get("decision") {
        Some("approve") => true,
        Some("deny") => false,
        _ => return Err(invalid_request("`decision` must be approve or deny").into()),
    };
    if approved && approval.needs_password(&session, server.now()) {
        let (username, password) = (&session.person.username, form.get("password"));
        let verdict = people::check_password(&server, peer, username, password.unwrap_or_default());
        if let Err(rejection) = verdict.await? {
            let problem = Some(rejection.message("That password is not right."));
            let page = ApprovalPage::new(&server, &session, &approval, &headers, problem)?;
            return Ok((rejection.status(), pages::render(&page)?).into_response());
        }
    }

    let mut tx = server.db.write().await?;
    let mut next = approval.url(&server);
    if store::record_decision(&mut tx, &id, approved).await? {
        match &approval.request.kind {
            Kind::Consent(consent) => {
                next = consent::conclude(&server, &mut tx, &approval, consent, approved).await?;
            }
            Kind::Work { return_to: Some(client) } => next = client.to_string(),
            Kind::Guardrail(proposed) if approved => {
                guardrails::adopt(&server, &mut tx, &approval, proposed).await?;
            }
            Kind::Step(_) | Kind::Work { .. } | Kind::Guardrail(_) => {}
        }
    }
    tx.commit().await?;
    Ok(Redirect::to(&next).into_response())
}

/// Somebody else's approval looks the same as one that does not exist.
async fn open(
    server: &Server,
    id: &str,
    headers: &HeaderMap,
) -> Result<(Session, Approval), PageError> {
    let session = pages::session_for(server, headers, routes::APPROVALS, id).await?;
    let page = format!("{}/{id}", routes::APPROVALS);
    match store::by_id(&mut server.db.read(), id).await? {
        Some(approval) if approval.approver == session.person.sub => Ok((session, approval)),
        _ => Err(PageError::NotYours(Frame::of(server, &session, &page))),
    }
}
