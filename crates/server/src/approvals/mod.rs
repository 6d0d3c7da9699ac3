//! Approvals: whatever a person is asked to decide goes through this one state machine.
//!
//! ```text
//! pending ──▶ approved ──▶ consumed
//!    │           └──▶ expired, withdrawn
//!    └──▶ denied, expired, withdrawn
//! ```
//!
//! Each arrow is a conditional write, except expiry, which follows from the time alone.

mod assignment;
mod bounds;
mod decision;
mod detail;
mod evidence;
mod interaction;
mod page;
mod prompt;
mod quota;
mod request;
mod store;
mod submit;
mod view;
mod withdraw;

pub use assignment::{Role, forbidding_rule, people_for};
pub use bounds::Bounds;
pub use decision::{Decider, decide, pass};
pub use evidence::{PASSED, is_decision};
pub use interaction::{GrantAssertion, Interaction};
use jiff::Timestamp;
pub use page::{answer, show, show_detail};
pub use request::{Kind, Request, Step};
use sayso_db::Tx;
use sayso_protocol::Identifier;
use sayso_protocol::descriptions::Risk;
use serde::{Deserialize, Serialize};
pub use store::{
    TOPIC, attach_code, attach_connection, by_handle, by_id, consume, open_for, pending_for,
    release_handle,
};
pub use submit::{Handle, principal_for, submit};
pub use withdraw::{
    close_for_client, close_for_client_itself, close_for_connection, close_for_instance,
    close_for_principal, close_for_work, close_one, close_works_at, take_back,
};

use crate::clients::Client;
use crate::error::{Error, Result};
use crate::party::Party;
use crate::{Server, locks, routes};

pub const DISCONNECTED: &str = "the agent was disconnected, or its work has ended";

pub struct Approval {
    /// Appears in the page's URL, and grants nothing without a login.
    pub id: String,
    pub client_id: String,
    /// The person that the client acts for; `None` when it acts as itself.
    pub sub: Option<String>,
    /// The person whose authority is asked for: `sub`, or else the client's owner.
    pub principal: String,
    /// Who is to decide: the principal, unless policy says otherwise.
    pub assignee: Party,
    /// Who must approve too, after the assignee.
    pub next_assignee: Option<Party>,
    /// The rule of the review policy that applied.
    pub rule: Option<String>,
    /// Who decided.
    pub approver: Option<Party>,
    pub connection_id: Option<String>,
    pub resource: Identifier,
    pub request: Request,
    pub state: State,
    pub expires_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pending,
    Approved,
    Consumed,
    Denied,
    /// Its connection, client or work ended first. To the agent this is a denial.
    Withdrawn,
    Expired,
}

impl Approval {
    /// `standing` is the principal, and the connection that the request comes through.
    pub fn new(
        client: &Client,
        sub: Option<String>,
        standing: (String, Option<String>),
        resource: &Identifier,
        request: Request,
        expires_at: Timestamp,
    ) -> Self {
        let (principal, connection_id) = standing;
        Self {
            // Its decision is logged under this id.
            id: crate::audit::new_id(),
            client_id: client.id.clone(),
            sub,
            assignee: Party::Person(principal.clone()),
            principal,
            next_assignee: None,
            rule: None,
            approver: None,
            connection_id,
            resource: resource.clone(),
            request,
            state: State::Pending,
            expires_at,
        }
    }

    /// The path of its page, below the issuer.
    pub fn page(&self) -> String {
        format!("{}/{}", routes::APPROVALS, self.id)
    }

    pub fn url(&self, server: &Server) -> String {
        server.issuer.join(&self.page())
    }

    /// `None` if the operator keeps it from agents.
    pub fn url_for_agent(&self, server: &Server) -> Option<String> {
        (!server.courier.settings.hide_approval_url).then(|| self.url(server))
    }

    /// Every resource at which it would give a token.
    pub fn places(&self) -> Vec<Identifier> {
        let mut places = vec![self.resource.clone()];
        match self.request.kind {
            Kind::Guardrail(_) => return Vec::new(),
            Kind::Step(_) => return places,
            Kind::Consent(_) | Kind::Work { .. } | Kind::Budget => {}
        }
        let lists = self.request.instances.iter().filter_map(|it| it.get("locations")?.as_array());
        for location in lists.flatten().filter_map(|it| it.as_str()?.parse().ok()) {
            if !places.contains(&location) {
                places.push(location);
            }
        }
        places
    }

    /// Takes the locks that deciding it needs, and that of a person who decides for another.
    pub async fn lock(&self, tx: &mut Tx, approver: Option<&str>) -> Result<()> {
        let subs = [&self.principal, approver.unwrap_or(&self.principal)];
        match &self.request.kind {
            Kind::Guardrail(proposed) => proposed.reach.lock(tx, &self.client_id, &subs).await,
            _ => locks::client_for(tx, &self.client_id, &subs).await,
        }
    }

    pub fn risk(&self) -> Option<Risk> {
        self.request.descriptions.values().filter_map(|description| description.risk).max()
    }

    /// The error for an approval that can no longer give a token.
    pub fn require_open(&self) -> Result<()> {
        match self.state {
            State::Pending | State::Approved => Ok(()),
            State::Consumed => Err(Error::Consumed),
            State::Denied
                if self.approver.as_ref().is_some_and(|it| it.is_person(&self.principal)) =>
            {
                Err(Error::Denied("the person denied the request"))
            }
            State::Denied => Err(Error::Denied("the approver denied the request")),
            State::Withdrawn => Err(Error::Denied(DISCONNECTED)),
            State::Expired => Err(Error::Expired),
        }
    }
}
