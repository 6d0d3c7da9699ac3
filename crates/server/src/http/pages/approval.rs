//! Showing an approval to those who may see it, and taking their answer.

use askama::Template;
use axum::Extension;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, StatusCode};
use sayso_net::Peer;
use sayso_protocol::descriptions::{Risk, ScopeDescription};
use sayso_protocol::ending::EndReason;

use super::budget::Offer;
use super::error::PageError;
use super::fields::Rows;
use super::{Frame, Page, budget};
use crate::flows::budgets::Connect;
use crate::flows::decide::Decider;
use crate::flows::server::Server;
use crate::flows::{answer, login, overview};
use crate::http::{Shared, pages};
use crate::model::approval::{Approval, ApprovalState, Kind, Role};
use crate::model::error::{Error, Result, invalid_request};
use crate::model::guardrail::Reach;
use crate::model::params::Params;
use crate::model::party::Party;
use crate::model::paths;
use crate::model::person::Ways;
use crate::model::session::{Arrival, LoginRefusal, Proof, Session};
use crate::model::wording::{Bounds, Permission};
use crate::store::locks::on_conflict;
use crate::store::{approvals, instances, people, requests};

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
    let fields = requests::fields(&mut server.db.read(), &approval)
        .await?
        .filter(|_| approval.step().is_some());
    let (fields, frame) =
        (fields.ok_or(PageError::NotFound)?, Frame::of(&server.issuer, &session, &approval.page()));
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
    let go = |next: Option<String>| {
        Ok(Redirect::to(&next.unwrap_or_else(|| approval.url(&server.issuer))).into_response())
    };
    let approved = match (form.get("decision"), role) {
        (Some("approve"), Role::Approver) => true,
        (Some("approve"), Role::Principal) => return go(None),
        (Some("deny"), _) => false,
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
    let mut proof = session.proof(&approval.page(), server.now());
    if approved && approval.needs_confirming(session, server.now()) {
        proof = match login::again(&server, session, peer, &approval.page(), &form).await? {
            Ok(it) => Proof { method: it.method.as_str(), time: it.time, fresh: true },
            Err(LoginRefusal { status, message }) => {
                let page = ApprovalPage::new(&server, &visit, Some(message)).await?;
                return Ok((status, pages::render(&page)?).into_response());
            }
        };
    }

    let party = Party::Person(session.person.sub.clone());
    let decider = Decider::at_page(&party, session, proof, visit.languages.clone());
    if approved
        && form.get("budget") == Some("give")
        && let Some(mut offer) = budget::offer_with(&server, approval, &session.person).await?
        && offer.give(&server, session, &decider, &form, Connect::Now).await?.is_none()
    {
        let page = ApprovalPage::new(&server, &visit, None).await?.offering(offer);
        return Ok((StatusCode::BAD_REQUEST, pages::render(&page)?).into_response());
    }
    go(on_conflict(|| answer::by_person(&server, session, approval, &decider, approved)).await?)
}

/// Somebody else's approval looks the same as one that does not exist.
async fn open(server: &Server, id: &str, headers: &HeaderMap) -> Result<Visit, PageError> {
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
        &server.issuer,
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

    /// Whether a client is still waiting for this browser, after another's decision.
    pub fn can_continue(&self) -> bool {
        let Approval { request, state, connection_id, approver, principal, .. } = &self.approval;
        self.is_own()
            && matches!(request.kind, Kind::Consent(_))
            && matches!(state, ApprovalState::Approved | ApprovalState::Denied)
            && approver.as_ref().is_some_and(|it| !it.is_person(principal))
            && connection_id.is_none()
    }
}

#[derive(Template)]
#[template(path = "approval.html")]
pub struct ApprovalPage<'a> {
    frame: Frame,
    visit: &'a Visit,
    approval: &'a Approval,
    csrf: String,
    seconds_left: u64,
    /// How the visitor can show who they are, if they must to approve.
    confirm_by: Option<Ways>,
    problem: Option<String>,
    bounds: Bounds,
    ends_exceeding_works: bool,
    /// The principal's name, when the visitor is somebody else.
    acts_for: Option<String>,
    /// Who has decided or has yet to, when that is not the visitor alone.
    other_approver: Option<String>,
    offer: Option<Offer>,
    /// How its works ended, once all of them have.
    ending: Option<EndReason>,
    /// `None` if a step's detail has been pruned.
    rows: Option<Rows>,
}

/// Every field of a step, however long.
#[derive(Template)]
#[template(path = "approval/detail.html")]
pub struct DetailPage<'a> {
    pub frame: Frame,
    pub approval: &'a Approval,
    pub rows: Rows,
}

impl<'a> ApprovalPage<'a> {
    pub async fn new(server: &Server, visit: &'a Visit, problem: Option<String>) -> Result<Self> {
        let (Visit { session, approval, role, .. }, mut sql) = (visit, server.db.read());
        let other = match (&approval.approver, role) {
            (Some(approver), _) => Some(approver).filter(|it| !it.is_person(&session.person.sub)),
            (None, Role::Approver) => approval.next_assignee.as_ref(),
            (None, Role::Principal) => Some(&approval.assignee),
        };
        Ok(Self {
            frame: Frame::of(&server.issuer, session, &approval.page()),
            visit,
            approval,
            csrf: session.csrf_token(),
            seconds_left: server.db.clock().until(approval.expires_at).as_secs(),
            confirm_by: match approval.needs_confirming(session, server.now()) {
                true => Some(server.logins.ways_of(&mut sql, &session.person.sub).await?),
                false => None,
            },
            problem,
            bounds: overview::bounds(server, approval, &session.person.zone())?,
            ends_exceeding_works: server.guardrails.end_exceeding_works,
            acts_for: match visit.is_own() {
                true => None,
                false => Some(people::get(&mut sql, &approval.principal).await?.username),
            },
            other_approver: match other {
                Some(party) => Some(people::name_of(&mut sql, party).await?),
                None => None,
            },
            rows: requests::fields(&mut sql, approval)
                .await?
                .map(|fields| Rows::for_one_page(&fields)),
            offer: budget::offer_with(server, approval, &session.person).await?,
            ending: match approval.request.kind {
                Kind::Step(_) => None,
                _ => instances::ending_of_all_from(&mut sql, &approval.id).await?,
            },
        })
    }

    pub fn offering(self, offer: Offer) -> Self {
        Self { offer: Some(offer), ..self }
    }

    fn can_withdraw(&self) -> bool {
        let is_given =
            matches!(self.approval.state, ApprovalState::Approved | ApprovalState::Consumed);
        is_given && self.ending.is_none() && self.visit.may_withdraw()
    }

    /// Only whoever decides can give a budget.
    fn shown_offer(&self) -> Option<&Offer> {
        self.offer.as_ref().filter(|_| self.visit.role == Role::Approver)
    }

    fn permissions(&self) -> Vec<Permission<'a>> {
        self.approval.request.descriptions.values().map(|it| self.localized(it)).collect()
    }

    fn localized<'d>(&self, description: &'d ScopeDescription) -> Permission<'d> {
        Permission::new(description, &self.visit.languages)
    }
}
