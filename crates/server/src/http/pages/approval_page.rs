//! What an approval's page shows.

use askama::Template;
use sayso_db::Sql;
use sayso_protocol::descriptions::{Risk, ScopeDescription};
use sayso_protocol::ending::EndReason;

use super::approval::Visit;
use super::budget::Offer;
use super::fields::Rows;
use super::more::MoreForm;
use super::{Frame, budget};
use crate::flows::allowances::{self, Headroom};
use crate::flows::server::Server;
use crate::flows::{answer, overview};
use crate::http::pages::home::Requests;
use crate::http::pages::limit::Ended;
use crate::http::pages::outcome::Outcome;
use crate::http::pages::views::Shown;
use crate::model::approval::{Approval, ApprovalState, Kind, Role};
use crate::model::error::{Error, Result};
use crate::model::guardrail::Reach;
use crate::model::person::Ways;
use crate::model::wording::{self, Bounds, Permission};
use crate::store::{instances, people, requests};

#[derive(Template)]
#[template(path = "approval.html")]
pub struct ApprovalPage<'a> {
    pub frame: Frame,
    visit: &'a Visit,
    approval: &'a Approval,
    csrf: String,
    seconds_left: u64,
    /// How the visitor can show who they are, if they must to approve.
    confirm_by: Option<Ways>,
    problem: Option<String>,
    bounds: Bounds,
    /// The works that a proposed limit would end, or has ended.
    ended: Option<Ended>,
    pub outcome: Option<Outcome>,
    /// Of the request that was decided just before, with its summary.
    pub earlier: Option<(Outcome, String)>,
    /// How many other requests wait for the visitor, and the page of the first.
    waiting: (usize, Option<String>),
    /// Why the agent could not start.
    obstacle: Option<String>,
    headroom: Option<Headroom>,
    /// What it asked for, if it is being given less.
    asked: Vec<String>,
    pub note: &'a str,
    /// The principal's name, when the visitor is somebody else.
    acts_for: Option<String>,
    /// Who has decided or has yet to, when that is not the visitor alone.
    other_approver: Option<String>,
    offer: Option<Offer>,
    pub more: Option<MoreForm>,
    /// Whether a plan that it departs from is still running.
    has_plan: bool,
    /// A tool of the step's server is not what it was when the visitor reviewed it.
    has_changed_tool: bool,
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
        let (zone, fields) = (session.person.zone(), requests::fields(&mut sql, approval).await?);
        let mut others = Requests::of(server, &mut sql, &session.person).await?.to_decide;
        others.retain(|it| it.id != approval.id);
        let asked = approval.request.narrowed.iter().flat_map(|it| &it.asked);
        Ok(Self {
            frame: Frame::of(&server.site, session, &approval.page()),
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
            ended: Ended::by_proposal(server, &mut sql, approval, &session.person).await?,
            outcome: Outcome::of(server, visit).await?,
            earlier: None,
            more: MoreForm::of(server, visit),
            has_changed_tool: match approval.step().and_then(|it| it.placing.server.clone()) {
                Some(name) => crate::store::tools::unreviewed(&mut sql, &session.person.sub)
                    .await?
                    .contains(&(name, true)),
                None => false,
            },
            has_plan: has_plan(&mut sql, approval).await?,
            waiting: (others.len(), others.first().map(|it| it.page.clone())),
            obstacle: match approval.state == ApprovalState::Pending
                && approval.step().is_none()
                && !approval.request.instances.is_empty()
            {
                true => answer::obstacle(server, approval).await?,
                false => None,
            },
            headroom: allowances::headroom(server, &mut sql, approval).await?,
            asked: asked
                .filter_map(|it| {
                    Some(
                        wording::describe(
                            &server.types.instance(it).ok()?,
                            &approval.request.glossary,
                            server.now(),
                            &zone,
                        )
                        .headline,
                    )
                })
                .collect(),
            note: "",
            acts_for: match visit.is_own() {
                true => None,
                false => Some(people::get(&mut sql, &approval.principal).await?.username),
            },
            other_approver: match other {
                Some(party) => Some(people::name_of(&mut sql, party).await?),
                None => None,
            },
            rows: tokio::task::spawn_blocking(move || {
                fields.map(|it| Rows::for_one_page(&it, &zone))
            })
            .await
            .map_err(Error::internal)?,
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

    /// Changes when the page must be shown anew.
    fn stage(&self) -> String {
        let outcome =
            self.outcome.as_ref().map(|it| format!("{}{:?}{}", it.title, it.by, it.words));
        let ended = self.ended.as_ref().map(Ended::digest);
        sayso_protocol::secret::hash(format!(
            "{outcome:?}{:?}{:?}{:?}{ended:?}{}",
            self.headroom.as_ref().map(|it| it.is_enough),
            self.other_approver,
            self.obstacle,
            self.approval.terms()
        ))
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

async fn has_plan(sql: &mut Sql, approval: &Approval) -> Result<bool> {
    for id in approval.request.outside.iter().flat_map(|it| &it.plans) {
        if instances::find(sql, id).await?.is_some_and(|it| it.ending(sql.now()).is_none()) {
            return Ok(true);
        }
    }
    Ok(false)
}
