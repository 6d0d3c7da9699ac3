//! Discovery documents: the members that Sayso reads, and where each document lives.

use serde::Deserialize;

use crate::Identifier;

/// Authorization server metadata (RFC 8414).
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct ServerMetadata {
    pub issuer: Identifier,
    pub token_endpoint: String,
    pub authorization_endpoint: Option<String>,
    pub pushed_authorization_request_endpoint: Option<String>,
    pub agent_authorization_endpoint: Option<String>,
    pub jwks_uri: Option<String>,
    pub registration_endpoint: Option<String>,
    pub introspection_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    #[serde(rename = "sayso_endings_endpoint")]
    pub endings_endpoint: Option<String>,
    #[serde(rename = "sayso_account_endpoint")]
    pub account_endpoint: Option<String>,
    #[serde(rename = "sayso_allowance_endpoint")]
    pub allowance_endpoint: Option<String>,
    #[serde(rename = "sayso_charge_endpoint")]
    pub charge_endpoint: Option<String>,
    #[serde(rename = "sayso_usage_endpoint")]
    pub usage_endpoint: Option<String>,
    #[serde(rename = "sayso_detail_endpoint")]
    pub detail_endpoint: Option<String>,
    #[serde(rename = "sayso_held_call_endpoint")]
    pub held_call_endpoint: Option<String>,
    #[serde(rename = "sayso_default_work_endpoint")]
    pub default_work_endpoint: Option<String>,
    #[serde(rename = "sayso_plan_endpoint")]
    pub plan_endpoint: Option<String>,
    #[serde(rename = "sayso_call_review_endpoint")]
    pub call_review_endpoint: Option<String>,
    #[serde(rename = "sayso_tool_endpoint")]
    pub tool_endpoint: Option<String>,
    #[serde(rename = "sayso_completion_endpoint")]
    pub completion_endpoint: Option<String>,
    #[serde(rename = "sayso_guardrail_endpoint")]
    pub guardrail_endpoint: Option<String>,
    pub authorization_details_types_metadata_endpoint: Option<String>,
}

impl ServerMetadata {
    /// The path on the issuer's origin (RFC 8414, section 3.1).
    pub fn path(issuer: &Identifier) -> String {
        format!("/.well-known/oauth-authorization-server{}", issuer.path())
    }

    pub fn url(issuer: &Identifier) -> String {
        issuer.origin() + &Self::path(issuer)
    }
}

/// Protected resource metadata (RFC 9728).
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct ResourceMetadata {
    pub resource: Identifier,
    pub resource_name: Option<String>,
    pub authorization_servers: Option<Vec<String>>,
    pub jwks_uri: Option<String>,
    pub resource_signing_alg_values_supported: Option<Vec<String>>,
    pub scope_descriptions_uri: Option<String>,
    pub dpop_bound_access_tokens_required: Option<bool>,
    /// The instance that a person is offered when they connect an agent that asks for none.
    #[serde(rename = "sayso_default_work")]
    pub default_work: Option<serde_json::Value>,
    /// Every agent acts there as one account, so the server must not let just anyone connect.
    #[serde(rename = "sayso_shared_account", default)]
    pub has_shared_account: bool,
    /// With `?name=`, says what a call of a plan does.
    #[serde(rename = "sayso_call_uri")]
    pub call_uri: Option<String>,
}

impl ResourceMetadata {
    /// The path on the resource's origin (RFC 9728, section 3.1).
    pub fn path(resource: &Identifier) -> String {
        let path = Some(resource.url().path()).filter(|&path| path != "/");
        format!("/.well-known/oauth-protected-resource{}", path.unwrap_or_default())
    }

    pub fn url(resource: &Identifier) -> String {
        resource.origin() + &Self::path(resource)
    }
}
