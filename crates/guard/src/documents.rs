//! What a resource publishes: its metadata (RFC 9728), keys, scope descriptions and profiles.

use std::collections::BTreeSet;

use axum::response::Response;
use http::{Method, Request};
use sayso_net::public_document;
use sayso_protocol::jose::ALGORITHMS;
use sayso_protocol::metadata::ResourceMetadata;
use sayso_protocol::{Identifier, MINIMAL_SCOPE};
use serde_json::{Value, json};

use crate::{Core, Guard};

/// The other documents are kept out of the API's own paths.
fn folder(resource: &Identifier) -> String {
    format!("/.well-known/sayso{}/", resource.url().path().trim_end_matches('/'))
}

/// The start of every URL at which a guard for `resource` publishes something.
pub fn prefixes(resource: &Identifier) -> Vec<String> {
    vec![ResourceMetadata::url(resource), resource.origin() + &folder(resource)]
}

impl Guard {
    /// The answer to a request for one of the guard's own documents, which needs no token.
    pub fn document<B>(&self, request: &Request<B>) -> Option<Response> {
        let (core, path) = (&self.core, request.uri().path());
        if !path.starts_with("/.well-known/")
            || ![Method::GET, Method::HEAD].contains(request.method())
        {
            return None;
        }
        let resource = &core.settings.resource;
        if path == ResourceMetadata::path(resource) {
            return Some(public_document(core.metadata()));
        }
        match path.strip_prefix(&folder(resource))? {
            "jwks.json" => Some(public_document(core.keys.public_keys())),
            "scopes.json" if !core.settings.scopes.is_empty() => {
                Some(public_document(json!({"scope_descriptions": core.settings.scopes})))
            }
            other => {
                core.settings.profiles.get(other.strip_prefix("profiles/")?).map(public_document)
            }
        }
    }
}

impl Core {
    fn document_url(&self, name: &str) -> String {
        let resource = &self.settings.resource;
        format!("{}{}{name}", resource.origin(), folder(resource))
    }

    pub(crate) fn profile_url(&self, name: &str) -> String {
        self.document_url(&format!("profiles/{name}"))
    }

    fn metadata(&self) -> Value {
        let settings = &self.settings;
        let profiles: Vec<_> =
            settings.profiles.keys().map(|name| self.profile_url(name)).collect();
        let types: BTreeSet<_> = settings.profiles.values().map(|it| &it.schema_type).collect();
        let descriptions = (!settings.scopes.is_empty()).then(|| self.document_url("scopes.json"));
        let mut metadata = json!({
            "resource": settings.resource,
            "resource_name": settings.name,
            "authorization_servers": [self.issuer.id()],
            "jwks_uri": self.document_url("jwks.json"),
            "resource_signing_alg_values_supported": ["ES256"],
            "bearer_methods_supported": ["header"],
            "dpop_signing_alg_values_supported": ALGORITHMS,
            "dpop_bound_access_tokens_required": settings.requires_dpop,
            // Clients ask for everything listed here, and only this can be had up front.
            "scopes_supported": [MINIMAL_SCOPE],
            "scope_descriptions_uri": descriptions,
            "sayso_default_work": settings.default_work,
            "sayso_shared_account": settings.has_shared_account.then_some(true),
            "schema_profiles": profiles,
            "authorization_details_types_supported": types,
        });
        if let Some(members) = metadata.as_object_mut() {
            members.retain(|_, value| !value.is_null() && *value != json!([]));
        }
        metadata
    }
}
