//! Approvals: whatever a person is asked to decide goes through this one state machine.
//!
//! ```text
//! pending ──▶ approved ──▶ consumed
//!    ├──▶ denied   └──▶ expired
//!    └──▶ expired
//! ```
//!
//! Each arrow is a conditional write, except expiry, which follows from the time alone.

mod bounds;
mod interaction;
mod page;
mod prompt;
mod store;
mod view;

use std::collections::BTreeMap;

pub use bounds::Bounds;
pub use interaction::{GrantAssertion, Interaction};
use jiff::Timestamp;
pub use page::{decide, show};
pub use prompt::{approver_for, prompt};
use sayso_protocol::challenge::Field;
use sayso_protocol::descriptions::{Risk, ScopeDescription};
use sayso_protocol::{Identifier, MINIMAL_SCOPE, Scope};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use store::{
    TOPIC, attach_code, by_handle, by_id, close_for_client, close_for_connection,
    close_for_instance, consume, insert, pending_for,
};
use url::Url;

use crate::clients::Client;
use crate::consent::Consent;
use crate::error::{Error, Result};
use crate::guardrails::Proposed;
use crate::resources::Resource;
use crate::{Server, routes};

pub const DISCONNECTED: &str = "the agent was disconnected, or its work has ended";

pub struct Approval {
    /// Appears in the page's URL, and grants nothing without a login.
    pub id: String,
    pub client_id: String,
    /// The person that the client acts for; `None` when it acts as itself.
    pub sub: Option<String>,
    pub approver: String,
    pub connection_id: Option<String>,
    pub resource: Identifier,
    pub request: Request,
    pub state: State,
    pub expires_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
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

/// All that the approver sees, fixed when the request is made.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub client_name: String,
    pub resource_name: Option<String>,
    pub scope: Scope,
    pub descriptions: BTreeMap<String, ScopeDescription>,
    /// The instances to approve; for a step, the one that it is inside.
    pub instances: Vec<Value>,
    pub kind: Kind,
}

impl Request {
    pub fn new(client: &Client, kind: Kind) -> Self {
        Self {
            client_name: client.registration.name.clone(),
            resource_name: None,
            scope: Scope::default(),
            descriptions: BTreeMap::new(),
            instances: Vec::new(),
            kind,
        }
    }

    /// With what `resource` says of itself and of `scope`, which may take a fetch.
    pub async fn describing(
        client: &Client,
        resource: &Resource,
        scope: &Scope,
        kind: Kind,
    ) -> Result<Self> {
        let mut beyond_minimal = scope.clone();
        beyond_minimal.remove(MINIMAL_SCOPE);
        Ok(Self {
            descriptions: resource.describe(&beyond_minimal).await?,
            resource_name: resource.name().await,
            scope: scope.clone(),
            ..Self::new(client, kind)
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// One step, which the resource described in a challenge.
    Step(Step),
    /// Connecting an agent, by the authorization code flow.
    Consent(Consent),
    /// A bounded work, asked for without a browser.
    Work {
        return_to: Option<Url>,
    },
    Guardrail(Proposed),
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub reason: String,
    pub fields: Vec<Field>,
    pub digest: Option<String>,
    pub instance_id: Option<String>,
}

impl Approval {
    /// The path of its page, below the issuer.
    pub fn page(&self) -> String {
        format!("{}/{}", routes::APPROVALS, self.id)
    }

    pub fn url(&self, server: &Server) -> String {
        server.issuer.join(&self.page())
    }

    pub fn risk(&self) -> Option<Risk> {
        self.request.descriptions.values().filter_map(|description| description.risk).max()
    }

    /// The error for an approval that can no longer give a token.
    pub fn require_open(&self) -> Result<()> {
        match self.state {
            State::Pending | State::Approved => Ok(()),
            State::Consumed => Err(Error::Consumed),
            State::Denied => Err(Error::Denied("the person denied the request")),
            State::Withdrawn => Err(Error::Denied(DISCONNECTED)),
            State::Expired => Err(Error::Expired),
        }
    }
}
