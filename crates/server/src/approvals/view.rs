//! An approval as its page presents it.

use askama::Template;
use jiff::Timestamp;
use sayso_protocol::descriptions::{self, Risk, ScopeDescription};
use sayso_protocol::ending::EndReason;
use sayso_protocol::text;
use serde::Serialize;

use super::assignment::Role;
use super::detail::Rows;
use super::{Approval, Bounds, Kind, State};
use crate::budgets::{self, Offer};
use crate::error::Result;
use crate::guardrails::Reach;
use crate::pages::{self, Frame};
use crate::people::{self, Session, Ways};
use crate::{Server, works};

/// A person at the page of an approval that they may see.
pub(super) struct Visit {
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
            && matches!(state, State::Approved | State::Denied)
            && approver.as_ref().is_some_and(|it| !it.is_person(principal))
            && connection_id.is_none()
    }
}

#[derive(Template)]
#[template(path = "approval.html")]
pub(super) struct ApprovalPage<'a> {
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
pub(super) struct DetailPage<'a> {
    pub frame: Frame,
    pub approval: &'a Approval,
    pub rows: Rows,
}

/// A scope's description, in the best language that the resource offers.
#[derive(Serialize)]
pub(super) struct Permission<'a> {
    title: String,
    description: String,
    language: Option<&'a String>,
    risk: Option<Risk>,
}

impl<'a> Permission<'a> {
    pub fn new(description: &'a ScopeDescription, languages: &[String]) -> Self {
        let found = descriptions::lookup(&description.localizations, languages);
        let wording = found.map_or(&description.wording, |(_, wording)| wording);
        Self {
            title: text::plain(&wording.title, 100),
            description: text::plain(&wording.description, 500),
            language: found.map(|(language, _)| language),
            risk: description.risk,
        }
    }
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
            frame: Frame::of(server, session, &approval.page()),
            visit,
            approval,
            csrf: session.csrf_token(),
            seconds_left: server.db.clock().until(approval.expires_at).as_secs(),
            confirm_by: match approval.needs_confirming(session, server.now()) {
                true => Some(server.logins.ways_of(&mut sql, &session.person.sub).await?),
                false => None,
            },
            problem,
            bounds: Bounds::of(server, approval, &session.person.zone())?,
            ends_exceeding_works: server.guardrails.end_exceeding_works,
            acts_for: match visit.is_own() {
                true => None,
                false => Some(people::get(&mut sql, &approval.principal).await?.username),
            },
            other_approver: match other {
                Some(party) => Some(party.name(&mut sql).await?),
                None => None,
            },
            rows: approval.fields(&mut sql).await?.map(|fields| Rows::for_one_page(&fields)),
            offer: budgets::offer_with(server, approval, &session.person).await?,
            ending: match approval.request.kind {
                Kind::Step(_) => None,
                _ => works::ending_of_all_from(&mut sql, &approval.id).await?,
            },
        })
    }

    pub fn offering(self, offer: Offer) -> Self {
        Self { offer: Some(offer), ..self }
    }

    fn can_withdraw(&self) -> bool {
        let is_given = matches!(self.approval.state, State::Approved | State::Consumed);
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

impl Approval {
    /// High risk needs a login that was made for this very approval.
    pub(super) fn needs_confirming(&self, session: &Session, now: Timestamp) -> bool {
        self.state == State::Pending
            && self.risk() == Some(Risk::High)
            && !session.proof(&self.page(), now).fresh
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
            (_, Some(first)) if bounds.instances.len() > 1 => {
                let sums =
                    bounds.together.iter().map(|row| format!("{}: {}. ", row.label, row.words));
                let (sums, others) = (sums.collect::<String>(), bounds.instances.len() - 1);
                format!("{sums}{}; and {others} more", first.headline)
            }
            (_, Some(only)) => only.headline.clone(),
            (_, None) => "Connect to your account".to_owned(),
        }
    }
}
