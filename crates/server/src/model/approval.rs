//! Approvals: whatever a person is asked to decide goes through this one state machine.
//!
//! ```text
//! pending ──▶ approved ──▶ consumed
//!    │           └──▶ expired, withdrawn
//!    └──▶ denied, expired, withdrawn
//! ```
//!
//! Each arrow is a conditional write, except expiry, which follows from the time alone.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use sayso_protocol::descriptions::{Risk, ScopeDescription};
use sayso_protocol::detail::Field;
use sayso_protocol::plan::{CallValues, Glossary, Outside, PLAN_TYPE, Placing};
use sayso_protocol::{Identifier, Scope};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::audit::Noun;
use super::client::{Client, Unverified};
use super::consent::Consent;
use super::error::{DISCONNECTED, Error, Result};
use super::guardrail::Proposed;
use super::party::Party;
use super::session::Session;
use super::{audit, paths};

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
    pub state: ApprovalState,
    pub expires_at: Timestamp,
    /// For the agent, from whoever denied it.
    pub note: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalState {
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
            id: audit::new_id(),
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
            state: ApprovalState::Pending,
            expires_at,
            note: None,
        }
    }

    /// The path of its page, below the issuer.
    pub fn page(&self) -> String {
        format!("{}/{}", paths::APPROVALS, self.id)
    }

    pub fn url(&self, issuer: &Identifier) -> String {
        issuer.join(&self.page())
    }

    /// Every resource at which it would give a token.
    pub fn places(&self) -> Vec<Identifier> {
        let mut places = vec![self.resource.clone()];
        match self.request.kind {
            Kind::Guardrail(_) => return Vec::new(),
            Kind::Step(_) => return places,
            Kind::Consent(_) | Kind::Work { .. } | Kind::Budget | Kind::Plan { .. } => {}
        }
        let lists = self.request.instances.iter().filter_map(|it| it.get("locations")?.as_array());
        for location in lists.flatten().filter_map(|it| it.as_str()?.parse().ok()) {
            if !places.contains(&location) {
                places.push(location);
            }
        }
        places
    }

    pub fn risk(&self) -> Option<Risk> {
        self.request.descriptions.values().filter_map(|description| description.risk).max()
    }

    /// The error for an approval that can no longer give a token.
    pub fn require_open(&self) -> Result<()> {
        match self.state {
            ApprovalState::Pending | ApprovalState::Approved => Ok(()),
            ApprovalState::Consumed => Err(Error::Consumed),
            ApprovalState::Denied
                if self.approver.as_ref().is_some_and(|it| it.is_person(&self.principal)) =>
            {
                Err(Error::Denied("the person denied the request").noted(self.note.as_deref()))
            }
            ApprovalState::Denied => {
                Err(Error::Denied("the approver denied the request").noted(self.note.as_deref()))
            }
            ApprovalState::Withdrawn => Err(Error::Denied(DISCONNECTED)),
            ApprovalState::Expired => Err(Error::Expired),
        }
    }

    pub fn step(&self) -> Option<&Step> {
        if let Kind::Step(step) = &self.request.kind { Some(step) } else { None }
    }

    /// Whether a person other than the principal has it, or will.
    pub fn needs_manager(&self) -> bool {
        let mut assignees = self.next_assignee.iter().chain([&self.assignee]);
        assignees.any(|it| {
            matches!(it, Party::Person(_) | Party::Group(_)) && !it.is_person(&self.principal)
        })
    }

    /// Changes when its instances are narrowed.
    pub fn terms(&self) -> String {
        sayso_protocol::secret::hash(json!(self.request.instances).to_string())
    }

    /// A task names its work, and so does the instance that a step is inside.
    pub fn new_works(&self) -> i64 {
        self.request.instances.iter().filter(|it| it.get("work_id").is_none()).map(|_| 1).sum()
    }

    pub fn noun(&self) -> Noun {
        match self.request.kind {
            Kind::Step(_) => Noun::Step,
            Kind::Consent(_) if self.request.instances.is_empty() => Noun::Connection,
            Kind::Consent(_) | Kind::Work { .. } | Kind::Budget | Kind::Plan { .. } => Noun::Work,
            Kind::Guardrail(_) => Noun::Guardrail,
        }
    }

    /// All that approving allows, with the keys of every object in order.
    pub fn asked_for(&self) -> Value {
        let (operation_digest, guardrail) = match &self.request.kind {
            Kind::Step(step) => (step.digest.as_ref(), None),
            Kind::Guardrail(proposed) => (None, Some(proposed)),
            Kind::Consent(_) | Kind::Work { .. } | Kind::Budget | Kind::Plan { .. } => (None, None),
        };
        let mut request = json!({
            "client_id": self.client_id,
            "sub": self.sub,
            "resource": self.resource,
            "scope": self.request.scope,
            "operation_digest": operation_digest,
            "authorization_details": self.request.instances,
            "guardrail": guardrail,
        });
        request.sort_all_objects();
        request
    }

    /// High risk needs a login that was made for this very approval.
    pub fn needs_confirming(&self, session: &Session, now: Timestamp) -> bool {
        self.state == ApprovalState::Pending
            && self.risk() == Some(Risk::High)
            && !session.proof(&self.page(), now).fresh
    }
}

/// All that the approver sees, fixed when the request is made.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub client_name: String,
    /// The parts of `client_name`, if the client registered itself.
    pub unverified: Option<Unverified>,
    pub resource_name: Option<String>,
    /// The name of the person's account there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    pub scope: Scope,
    pub descriptions: BTreeMap<String, ScopeDescription>,
    /// The instances to approve; for a step, the one that it is inside.
    pub instances: Vec<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub narrowed: Option<Narrowed>,
    /// For a plan, its API's words for each call.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub glossary: Glossary,
    /// Those of the scopes of its calls.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub planned_risks: BTreeSet<Option<Risk>>,
    /// How it departs from the plans that its agent has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outside: Option<Outside>,
    /// A plan of its agent has just been completed or withdrawn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_plan: bool,
    pub kind: Kind,
}

/// What a request's instances were before an approver gave less.
#[derive(Clone, Serialize, Deserialize)]
pub struct Narrowed {
    pub asked: Vec<Value>,
    /// The assignee who narrowed them last, and what that one was given to decide.
    pub by: Party,
    pub from: Vec<Value>,
}

impl Request {
    pub fn new(client: &Client, kind: Kind) -> Self {
        Self {
            client_name: client.label(),
            unverified: client.unverified(),
            resource_name: None,
            account: None,
            scope: Scope::default(),
            descriptions: BTreeMap::new(),
            instances: Vec::new(),
            narrowed: None,
            glossary: Glossary::new(),
            planned_risks: BTreeSet::new(),
            outside: None,
            follows_plan: false,
            kind,
        }
    }

    /// The new plan among its instances. There is at most one.
    pub fn plan(&self) -> Option<&Value> {
        self.instances.iter().find(|it| {
            it.get("type").is_some_and(|it| it == PLAN_TYPE) && it.get("work_id").is_none()
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "most approvals are of steps")]
pub enum Kind {
    /// One step, which the resource described in a challenge.
    Step(Step),
    /// Connecting an agent, by the authorization code flow.
    Consent(Consent),
    /// A bounded work, asked for without a browser.
    Work {
        return_to: Option<Url>,
    },
    /// A connection's default work, which the person gives unasked.
    Budget,
    /// A plan that no token holds.
    Plan {
        /// The person made it from a step. Otherwise a resource asked, and alone collects it.
        is_given: bool,
    },
    Guardrail(Proposed),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Step {
    pub reason: String,
    pub fields: Vec<Field>,
    /// The hash of the detail that the resource left.
    pub detail: Option<String>,
    /// The detail is too large to be among `fields`.
    #[serde(default)]
    pub is_detail_apart: bool,
    /// The request has a field that its amount leaves out.
    #[serde(default)]
    pub is_uncounted: bool,
    pub digest: Option<String>,
    pub instance_id: Option<String>,
    #[serde(default)]
    pub delegators: Vec<String>,
    /// Like `19.99 USD`.
    #[serde(default)]
    pub amount: Option<String>,
    /// The thumbprint of the key that was proved when it was asked for.
    pub key: Option<String>,
    /// The resource asked, and alone collects the token.
    pub is_held: bool,
    /// Its instance is new, covers this step alone, and is approved with it.
    pub is_beyond_budget: bool,
    /// Once it is collected, like steps pass for as long as its token lasts.
    #[serde(default)]
    pub is_reusable: bool,
    #[serde(default, skip_serializing_if = "Placing::is_empty")]
    pub placing: Placing,
    /// The id of the approval by which the person allowed more like it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given_plan: Option<String>,
    /// For policy. Large ones are judged once, and not kept.
    #[serde(default, skip_serializing_if = "is_not_kept")]
    pub calls: Vec<CallValues>,
}

fn is_not_kept(calls: &[CallValues]) -> bool {
    calls.is_empty() || json!(calls).to_string().len() > 8 * 1024
}

/// How an agent comes back to its request.
#[derive(Clone, Copy)]
pub struct Handle<'a> {
    pub secret: &'a str,
    /// Equal for requests that ask the same of the same person.
    pub fingerprint: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Approver,
    /// Another decides. The person can still watch, and say no.
    Principal,
}
