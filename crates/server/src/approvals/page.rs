//! Showing an approval to those who may see it, and taking their answer.

use axum::Extension;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, StatusCode};
use sayso_db::Tx;
use sayso_net::Peer;
use sayso_protocol::ending::EndReason;

use super::assignment::Role;
use super::decision::{self, Decider};
use super::detail::Rows;
use super::view::{ApprovalPage, DetailPage, Visit};
use super::{Kind, store, withdraw};
use crate::audit::{self, Entry};
use crate::budgets::{self, Connect};
use crate::error::{Error, Result, invalid_request};
use crate::pages::{self, Frame, Page, PageError};
use crate::params::Params;
use crate::party::Party;
use crate::people::Refusal;
use crate::{Server, Shared, consent, retry, routes, works};

pub async fn show(State(server): Shared, Path(id): Path<String>, headers: HeaderMap) -> Page {
    let visit = open(&server, &id, &headers).await?;
    pages::render(&ApprovalPage::new(&server, &visit, None).await?)
}

pub async fn show_detail(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Page {
    let Visit { session, approval, .. } = open(&server, &id, &headers).await?;
    let fields =
        approval.fields(&mut server.db.read()).await?.filter(|_| approval.step().is_some());
    let (fields, frame) =
        (fields.ok_or(PageError::NotFound)?, Frame::of(&server, &session, &approval.page()));
    let page = move || {
        pages::render(&DetailPage { frame, approval: &approval, rows: Rows::whole(&fields) })
    };
    tokio::task::spawn_blocking(page).await.map_err(Error::internal)?
}

pub async fn answer(
    State(server): Shared,
    Path(id): Path<String>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: Result<Params>,
) -> Page {
    let form = form?;
    let visit = open(&server, &id, &headers).await?;
    let Visit { session, approval, role, .. } = &visit;
    session.check_form(&server, &headers, &form)?;
    let approved = match (form.get("decision"), role) {
        (Some("approve"), Role::Approver) => true,
        (Some("approve"), Role::Principal) => {
            return Ok(Redirect::to(&approval.url(&server)).into_response());
        }
        (Some("deny"), _) => false,
        (Some("confirm"), _) => {
            return session
                .confirm_at_company(&server, peer, &approval.page(), &headers, &form)
                .await;
        }
        (Some("withdraw"), _) => return retry::on_conflict(|| take_back(&server, &visit)).await,
        (Some("continue"), _) => return retry::on_conflict(|| go_on(&server, &visit)).await,
        _ => return Err(invalid_request("`decision` must be approve or deny").into()),
    };
    let mut proof = session.proof(&approval.page(), server.now());
    if approved && approval.needs_confirming(session, server.now()) {
        proof = match session.confirm(&server, peer, &approval.page(), &form).await? {
            Ok(proof) => proof,
            Err(Refusal { status, message }) => {
                let page = ApprovalPage::new(&server, &visit, Some(message)).await?;
                return Ok((status, pages::render(&page)?).into_response());
            }
        };
    }

    let party = Party::Person(session.person.sub.clone());
    let decider = Decider::at_page(&party, session, proof, visit.languages.clone());
    if approved
        && form.get("budget") == Some("give")
        && let Some(mut offer) = budgets::offer_with(&server, approval, &session.person).await?
        && offer.give(&server, session, &decider, &form, Connect::Now).await?.is_none()
    {
        let page = ApprovalPage::new(&server, &visit, None).await?.offering(offer);
        return Ok((StatusCode::BAD_REQUEST, pages::render(&page)?).into_response());
    }
    retry::on_conflict(|| decide(&server, &visit, &decider, approved)).await
}

async fn decide(server: &Server, visit: &Visit, decider: &Decider<'_>, approved: bool) -> Page {
    let (approval, mut tx) = (&visit.approval, write(server, visit).await?);
    let is_settled = decision::decide(server, &mut tx, approval, decider, approved).await?;
    // Only the principal's browser belongs to the client's flow.
    let next = match (&approval.request.kind, is_settled && visit.is_own()) {
        (Kind::Consent(consent), true) => {
            consent::conclude(server, &mut tx, approval, consent, approved).await?
        }
        (Kind::Work { return_to: Some(client) }, true) => client.to_string(),
        _ => approval.url(server),
    };
    tx.commit().await?;
    Ok(Redirect::to(&next).into_response())
}

/// A transaction with the approval's locks, for as long as the visitor is logged in.
async fn write(server: &Server, visit: &Visit) -> Result<Tx, PageError> {
    let mut tx = server.db.write().await?;
    visit.approval.lock(&mut tx, Some(&visit.session.person.sub)).await?;
    visit.session.lock(&mut tx).await?;
    Ok(tx)
}

/// Withdraws the approval or, if the agent has collected it meanwhile, the works that it made.
async fn take_back(server: &Server, visit: &Visit) -> Page {
    let Visit { session, approval, .. } = visit;
    if visit.may_withdraw() {
        let (mut tx, by) = (write(server, visit).await?, Party::Person(session.person.sub.clone()));
        if withdraw::take_back(&mut tx, &approval.id).await? {
            let summary = audit::summary_of(&mut tx, &approval.id).await?;
            let entry = Entry::ending(&tx, "work.withdrawn", &by, &approval.id).saying(summary);
            let entry = entry.about(Some(&approval.principal), Some(&approval.client_id));
            entry.record(&mut tx).await?;
        }
        for work in works::open_works_from(&mut tx, &approval.id).await? {
            works::end(&mut tx, &work, EndReason::Withdrawn, &by).await?;
        }
        tx.commit().await?;
    }
    Ok(Redirect::to(&approval.url(server)).into_response())
}

/// Takes the principal back to the client, once somebody else has decided.
async fn go_on(server: &Server, visit: &Visit) -> Page {
    let approval = &visit.approval;
    let (Kind::Consent(consent), true) = (&approval.request.kind, visit.can_continue()) else {
        return Ok(Redirect::to(&approval.url(server)).into_response());
    };
    let (mut tx, approved) =
        (write(server, visit).await?, approval.state == super::State::Approved);
    let next = consent::conclude(server, &mut tx, approval, consent, approved).await?;
    tx.commit().await?;
    Ok(Redirect::to(&next).into_response())
}

/// Somebody else's approval looks the same as one that does not exist.
async fn open(server: &Server, id: &str, headers: &HeaderMap) -> Result<Visit, PageError> {
    let session = pages::session_for(server, headers, routes::APPROVALS, id).await?;
    let mut sql = server.db.read();
    if let Some(approval) = store::by_id(&mut sql, id).await?
        && let Some(role) = approval.role_of(&mut sql, &session.person.sub).await?
    {
        let mut languages = pages::languages(headers);
        languages.extend(session.person.language.clone());
        return Ok(Visit { session, approval, role, languages });
    }
    Err(PageError::NotYours(Frame::of(server, &session, &format!("{}/{id}", routes::APPROVALS))))
}
