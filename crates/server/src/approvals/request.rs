//! What an approval is for, as it is stored.

use std::collections::BTreeMap;

use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::detail::Field;
use sayso_protocol::{MINIMAL_SCOPE, Scope};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::clients::{Client, Unverified};
use crate::consent::Consent;
use crate::error::Result;
use crate::guardrails::Proposed;
use crate::resources::Resource;

/// All that the approver sees, fixed when the request is made.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub client_name: String,
    /// The parts of `client_name`, if the client registered itself.
    pub unverified: Option<Unverified>,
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
            client_name: client.label(),
            unverified: client.unverified(),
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
    /// A connection's default work, which the person gives unasked.
    Budget,
    Guardrail(Proposed),
}

#[derive(Serialize, Deserialize)]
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
    /// The thumbprint of the key that was proved when it was asked for.
    pub key: Option<String>,
    /// The resource asked, and alone collects the token.
    pub is_held: bool,
    /// Its instance is new, covers this step alone, and is approved with it.
    pub is_beyond_budget: bool,
}
