//! What a resource publishes: its metadata (RFC 9728), keys, scope descriptions and profiles.

use std::collections::BTreeSet;

use axum::response::Response;
use http::{Method, Request};
use sayso_net::public_document;
use sayso_protocol::MINIMAL_SCOPE;
use sayso_protocol::jose::ALGORITHMS;
use sayso_protocol::metadata::ResourceMetadata;
use sayso_protocol::plan::PLAN_TYPE;
use serde_json::{Value, json};

use super::Guard;
use crate::decide::settings::{self, Settings};

impl Guard {
    /// The answer to a request for one of the guard's own documents, which needs no token.
    pub fn document<B>(&self, request: &Request<B>) -> Option<Response> {
        let (enforcer, path) = (&self.enforcer, request.uri().path());
        if !path.starts_with("/.well-known/")
            || ![Method::GET, Method::HEAD].contains(request.method())
        {
            return None;
        }
        let resource = &enforcer.settings.resource;
        if path == ResourceMetadata::path(resource) {
            return Some(public_document(metadata(&enforcer.settings)));
        }
        match path.strip_prefix(&settings::folder(resource))? {
            "jwks.json" => Some(public_document(enforcer.keys.public_keys())),
            "scopes.json" if !enforcer.settings.scopes.is_empty() => {
                Some(public_document(json!({"scope_descriptions": enforcer.settings.scopes})))
            }
            "call.json" => {
                let mut query = form_urlencoded::parse(request.uri().query()?.as_bytes());
                Some(public_document(enforcer.settings.calls.as_ref()?(
                    &query.find(|(key, _)| key == "name")?.1,
                )))
            }
            other => enforcer
                .settings
                .profiles
                .get(other.strip_prefix("profiles/")?)
                .map(public_document),
        }
    }
}

fn metadata(settings: &Settings) -> Value {
    let profiles: Vec<_> =
        settings.profiles.keys().map(|name| settings.profile_url(name)).collect();
    let of_profiles = settings.profiles.values().map(|it| it.schema_type.as_str());
    let types: BTreeSet<_> =
        of_profiles.chain(settings.calls.as_ref().map(|_| PLAN_TYPE)).collect();
    let descriptions = (!settings.scopes.is_empty()).then(|| settings.document_url("scopes.json"));
    let mut metadata = json!({
        "resource": settings.resource,
        "resource_name": settings.name,
        "authorization_servers": [settings.issuer],
        "jwks_uri": settings.document_url("jwks.json"),
        "resource_signing_alg_values_supported": ["ES256"],
        "bearer_methods_supported": ["header"],
        "dpop_signing_alg_values_supported": ALGORITHMS,
        "dpop_bound_access_tokens_required": settings.requires_dpop,
        // Clients ask for everything listed here, and only this can be had up front.
        "scopes_supported": [MINIMAL_SCOPE],
        "scope_descriptions_uri": descriptions,
        "sayso_default_work": settings.default_work,
        "sayso_shared_account": settings.has_shared_account.then_some(true),
        "sayso_call_uri": settings.calls.as_ref().map(|_| settings.document_url("call.json")),
        "schema_profiles": profiles,
        "authorization_details_types_supported": types,
    });
    if let Some(members) = metadata.as_object_mut() {
        members.retain(|_, value| !value.is_null() && *value != json!([]));
    }
    metadata
}
