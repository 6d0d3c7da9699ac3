//! Showing an approval to those who may see it, and taking their answer.

use std::time::Duration;

use axum::Extension;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::Uri;
use http::{HeaderMap, StatusCode};
use sayso_net::Peer;
use sayso_protocol::detail::View;
use sayso_protocol::text;

use super::approval_page::{ApprovalPage, DetailPage};
use super::error::PageError;
use super::fields::Rows;
use super::{Frame, Page, budget};
use crate::flows::decide::Decider;
use crate::flows::plans::more;
use crate::flows::server::Server;
use crate::flows::{answer, login, overview};
use crate::http::pages::home::Requests;
use crate::http::pages::limit::Ended;
use crate::http::pages::outcome::Outcome;
use crate::http::pages::views::{self};
use crate::http::{Shared, pages};
use crate::model::approval::{Approval, ApprovalState, Kind, Role};
use crate::model::error::{Error, Result, invalid_request};
use crate::model::params::Params;
use crate::model::party::Party;
use crate::model::paths;
use crate::model::session::{Arrival, LoginRefusal, Proof, Session};
use crate::store::locks::on_conflict;
use crate::store::{approvals, people, requests};

/// How long a decision waits for a held call to take it, so that its page can say whether one did.
const PICKUP: (u32, Duration) = (8, Duration::from_millis(50));
const MAX_NOTE_CHARS: usize = 300;

pub async fn show(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    uri: Uri,
) -> Page {
    let (visit, query) = (open(&server, &id, &headers).await?, Params::from_query(&uri)?);
    let mut page = ApprovalPage::new(&server, &visit, None).await?;
    page.frame = page.frame.after(&query);
    if query.get("done") == Some("deny") {
        page.outcome = page.outcome.map(Outcome::too_late);
    }
    if let Some(id) = query.get("after")
        && let Ok(earlier) = open(&server, id, &headers).await
        && let Some(outcome) = Outcome::of(&server, &earlier).await?
    {
        let bounds = overview::bounds(&server, &earlier.approval, &visit.session.person.zone())?;
        page.earlier = Some((outcome, earlier.approval.summary(&bounds)));
    }
    pages::render(&page)
}

pub async fn show_image(
    State(server): Shared,
    Path((id, number)): Path<(String, String)>,
    headers: HeaderMap,
) -> Page {
    let Visit { approval, .. } = open(&server, &id, &headers).await?;
    let fields = requests::fields(&mut server.db.read(), &approval).await?.unwrap_or_default();
    let field = number
        .parse()
        .ok()
        .and_then(|it: usize| fields.get(it))
        .filter(|it| it.view == Some(View::Image));
    let (media_type, bytes) =
        field.and_then(|it| views::image(&it.value)).ok_or(PageError::NotFound)?;
    Ok(([(http::header::CONTENT_TYPE, media_type)], bytes).into_response())
}

pub async fn show_detail(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Page {
    let Visit { session, approval, .. } = open(&server, &id, &headers).await?;
    let fields = requests::fields(&mut server.db.read(), &approval)
        .await?
        .filter(|_| approval.step().is_some());
    let (fields, frame) =
        (fields.ok_or(PageError::NotFound)?, Frame::of(&server.site, &session, &approval.page()));
    let page = move || {
        pages::render(&DetailPage {
            frame,
            approval: &approval,
            rows: Rows::whole(&fields, &session.person.zone()),
        })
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
    let go = |next: Option<String>| {
        Ok(Redirect::to(
            &next.unwrap_or_else(|| format!("{}?done=yes", approval.url(&server.site))),
        )
        .into_response())
    };
    let refuse = async |status, problem: &str| {
        let mut page = ApprovalPage::new(&server, &visit, Some(problem.to_owned())).await?;
        page.note = form.get("note").unwrap_or_default();
        Ok((status, pages::render(&page)?).into_response())
    };
    let approved = match (form.get("decision"), role) {
        (Some("approve"), Role::Approver) => true,
        (Some("approve"), Role::Principal) => return go(None),
        (Some("deny"), _) => false,
        (Some("stop"), _) => {
            more::end_departed(&server, session, approval).await?;
            false
        }
        (Some("confirm"), _) => {
            let (arrival, sub) =
                (Arrival::at(&approval.page(), &headers, &form), &session.person.sub);
            return pages::login::to_company(&server, &session.key, peer, arrival, Some(sub)).await;
        }
        (Some("withdraw"), _) if visit.may_withdraw() => {
            on_conflict(|| answer::withdraw(&server.db, session, approval)).await?;
            return go(None);
        }
        (Some("continue"), _) if visit.can_continue() => {
            return go(on_conflict(|| answer::go_on(&server, session, approval)).await?);
        }
        (Some("withdraw" | "continue"), _) => return go(None),
        _ => return Err(invalid_request("`decision` must be approve or deny").into()),
    };
    let note = form
        .get("note")
        .map(|it| text::one_line(&Vec::from_iter(it.split_whitespace()).join(" ")))
        .filter(|it| !it.is_empty());
    if approval.state == ApprovalState::Pending {
        let ended =
            Ended::by_proposal(&server, &mut server.db.read(), approval, &session.person).await?;
        let is_changed = form.get("shown").is_some_and(|it| it != approval.terms())
            || form.get("ends").zip(ended).is_some_and(|(seen, now)| seen != now.digest());
        if approved && is_changed {
            return refuse(
                StatusCode::CONFLICT,
                "Nothing was approved, because it has been changed. Check it again.",
            )
            .await;
        } else if approved && note.is_some() {
            return refuse(
                StatusCode::BAD_REQUEST,
                "Nothing was approved. A note goes only with Deny, so clear it or deny.",
            )
            .await;
        } else if note.as_ref().is_some_and(|it| it.chars().count() > MAX_NOTE_CHARS) {
            return refuse(
                StatusCode::BAD_REQUEST,
                &format!("Nothing was denied yet. A note has at most {MAX_NOTE_CHARS} characters."),
            )
            .await;
        }
    }
    let mut proof = session.proof(&approval.page(), server.now());
    if approved && approval.needs_confirming(session, server.now()) {
        proof = match login::again(&server, session, peer, &approval.page(), &form).await? {
            Ok(it) => Proof { method: it.method.as_str(), time: it.time, fresh: true },
            Err(LoginRefusal { status, message }) => return refuse(status, &message).await,
        };
    }

    let party = Party::Person(session.person.sub.clone());
    let decider = Decider {
        note: note.as_deref(),
        ..Decider::at_page(&party, session, proof, visit.languages.clone())
    };
    if approved
        && let Some(mut offer) = budget::offer_with(&server, approval, &session.person).await?
        && !offer.answer_with_consent(&server, session, &decider, &form).await?
    {
        let page = ApprovalPage::new(&server, &visit, None).await?.offering(offer);
        return Ok((StatusCode::BAD_REQUEST, pages::render(&page)?).into_response());
    }
    match on_conflict(|| answer::by_person(&server, session, approval, &decider, approved)).await? {
        None => go(Some(after_decision(&server, &visit, approved).await?)),
        to_client => go(to_client),
    }
}

/// The next request that waits for this person, or else this one's own page.
pub async fn after_decision(
    server: &Server,
    Visit { session, approval, .. }: &Visit,
    approved: bool,
) -> Result<String> {
    let (mut sql, is_held) = (server.db.read(), approval.step().is_some_and(|it| it.is_held));
    let mut state = approvals::by_id(&mut sql, &approval.id).await?.map(|it| it.state);
    for _ in 0..PICKUP.0 {
        if is_held && approved && state == Some(ApprovalState::Approved) {
            tokio::time::sleep(PICKUP.1).await;
            state = approvals::by_id(&mut sql, &approval.id).await?.map(|it| it.state);
        }
    }
    let is_late =
        !approved && matches!(state, Some(ApprovalState::Approved | ApprovalState::Consumed));
    let needs_reading =
        is_late || matches!(approval.request.kind, Kind::Guardrail(_) | Kind::Consent(_));
    let waiting = Requests::of(server, &mut sql, &session.person).await?.to_decide;
    Ok(match waiting.first().filter(|it| !needs_reading && it.id != approval.id) {
        Some(next) => format!("{}?after={}", server.site.join(&next.page), approval.id),
        None => {
            format!("{}?done={}", approval.url(&server.site), if is_late { "deny" } else { "yes" })
        }
    })
}

/// Somebody else's approval looks the same as one that does not exist.
pub async fn open(server: &Server, id: &str, headers: &HeaderMap) -> Result<Visit, PageError> {
    let session = pages::session_for(server, headers, paths::APPROVALS, id).await?;
    let mut sql = server.db.read();
    if let Some(approval) = approvals::by_id(&mut sql, id).await?
        && let Some(role) = people::role_of(&mut sql, &approval, &session.person.sub).await?
    {
        let mut languages = pages::languages(headers);
        languages.extend(session.person.language.clone());
        return Ok(Visit { session, approval, role, languages });
    }
    Err(PageError::NotYours(Frame::of(
        &server.site,
        &session,
        &format!("{}/{id}", paths::APPROVALS),
    )))
}

/// A person at the page of an approval that they may see.
pub struct Visit {
    pub session: Session,
    pub approval: Approval,
    pub role: Role,
    pub languages: Vec<String>,
}

impl Visit {
    pub fn is_own(&self) -> bool {
        self.approval.principal == self.session.person.sub
    }

    /// Works are withdrawn by the person in whose name they are, or by whoever approved them.
    pub fn may_withdraw(&self) -> bool {
        let Approval { request, approver, .. } = &self.approval;
        let is_approver =
            approver.as_ref().is_some_and(|it| it.is_person(&self.session.person.sub));
        (self.is_own() || is_approver)
            && !matches!(request.kind, Kind::Step(_))
            && self.approval.new_works() > 0
    }

    pub fn may_narrow(&self) -> bool {
        let Approval { request, state, .. } = &self.approval;
        let has_boundary = request.instances.iter().any(|it| it.get("boundary").is_some());
        *state == ApprovalState::Pending
            && self.role == Role::Approver
            && has_boundary
            && !matches!(request.kind, Kind::Step(_))
    }

    /// Whether a client is still waiting for this browser, after another's decision.
    pub fn can_continue(&self) -> bool {
        let Approval { request, state, connection_id, approver, principal, .. } = &self.approval;
        self.is_own()
            && matches!(request.kind, Kind::Consent(_))
            && matches!(state, ApprovalState::Approved | ApprovalState::Denied)
            && approver.as_ref().is_some_and(|it| !it.is_person(principal))
            && (connection_id.is_none() || *state == ApprovalState::Approved)
    }
}
