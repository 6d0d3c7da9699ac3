//! What the server publishes: its metadata (RFC 8414), keys and schema types.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use sayso_net::public_document;
use sayso_protocol::jose::ALGORITHMS;
use sayso_protocol::metadata::ServerMetadata;
use sayso_protocol::{Identifier, MINIMAL_SCOPE, grant};
use serde_json::{Map, Value, json};

use crate::flows::server::Server;
use crate::http::Shared;
use crate::model::paths;

/// Clients put the well-known name before the issuer's path, after it, or in its place.
pub fn routes(issuer: &Identifier, has_aliases: bool) -> Router<Arc<Server>> {
    let router = Router::new().without_v07_checks();
    if !has_aliases {
        return router.route(&ServerMetadata::path(issuer), get(metadata));
    }
    let names = [
        ("/.well-known/oauth-authorization-server", get(metadata)),
        ("/.well-known/openid-configuration", get(openid_metadata)),
    ];
    names.into_iter().fold(router, |router, (name, handler)| {
        let own = issuer.path();
        let paths =
            BTreeSet::from([format!("{name}{own}"), format!("{own}{name}"), name.to_owned()]);
        paths.iter().fold(router, |router, path| router.route(path, handler.clone()))
    })
}

async fn metadata(State(server): Shared) -> Response {
    public_document(describe(&server))
}

/// With the members that a reader of OpenID Connect metadata insists on. There are no ID tokens.
async fn openid_metadata(State(server): Shared) -> Response {
    let mut metadata = describe(&server);
    if let Some(members) = metadata.as_object_mut() {
        members.insert("subject_types_supported".to_owned(), json!(["public"]));
        members.insert("id_token_signing_alg_values_supported".to_owned(), json!([]));
    }
    public_document(metadata)
}

fn describe(server: &Server) -> Value {
    let (issuer, registration) = (&server.issuer, &server.registrar.settings);
    let confidential = ["client_secret_basic", "client_secret_post", "private_key_jwt"];
    let any_client = [confidential.as_slice(), &["none"]].concat();
    let scopes: BTreeSet<&str> =
        server.resources.iter().flat_map(|it| it.scopes().iter()).chain([MINIMAL_SCOPE]).collect();
    let mut metadata = json!({
        "issuer": issuer,
        "authorization_endpoint": issuer.join(paths::AUTHORIZE),
        "token_endpoint": issuer.join(paths::TOKEN),
        "agent_authorization_endpoint": issuer.join(paths::AGENT_AUTHORIZATION),
        "introspection_endpoint": issuer.join(paths::INTROSPECT),
        "revocation_endpoint": issuer.join(paths::REVOKE),
        "sayso_endings_endpoint": issuer.join(paths::ENDINGS),
        "pushed_authorization_request_endpoint": issuer.join(paths::PUSH),
        "authorization_details_types_metadata_endpoint": issuer.join(paths::TYPES),
        "authorization_details_types_supported": Vec::from_iter(server.types.iter().map(|it| it.id())),
        "sayso_completion_endpoint": issuer.join(paths::COMPLETE),
        "sayso_guardrail_endpoint": issuer.join(paths::GUARDRAILS),
        "sayso_account_endpoint": issuer.join(paths::ACCOUNT_CREDENTIAL),
        "sayso_allowance_endpoint": issuer.join(paths::STANDING),
        "sayso_charge_endpoint": issuer.join(paths::CHARGES),
        "sayso_usage_endpoint": issuer.join(paths::USAGE),
        "sayso_detail_endpoint": issuer.join(paths::DETAILS),
        "sayso_held_call_endpoint": issuer.join(paths::HELD),
        "sayso_default_work_endpoint": issuer.join(paths::DEFAULT_WORK),
        "sayso_tool_endpoint": issuer.join(paths::SURVEYS),
        "sayso_plan_endpoint": issuer.join(paths::PLANS),
        "sayso_call_review_endpoint": issuer.join(paths::CALL_REVIEWS),
        "client_id_metadata_document_supported": registration.metadata_documents,
        "jwks_uri": issuer.join(paths::JWKS),
        "scopes_supported": scopes,
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": [
            "authorization_code", "client_credentials", "refresh_token", grant::AGENT_AUTHORIZATION,
            grant::JWT_BEARER, grant::TOKEN_EXCHANGE,
        ],
        "dpop_signing_alg_values_supported": ALGORITHMS,
        "code_challenge_methods_supported": ["S256"],
        "authorization_response_iss_parameter_supported": true,
        "token_endpoint_auth_methods_supported": any_client,
        "token_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
        "revocation_endpoint_auth_methods_supported": any_client,
        "revocation_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
        "introspection_endpoint_auth_methods_supported": confidential,
        "introspection_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
    });
    if let Some(members) = metadata.as_object_mut().filter(|_| registration.dynamic) {
        members.insert("registration_endpoint".to_owned(), issuer.join(paths::REGISTER).into());
    }
    metadata
}

pub async fn keys(State(server): Shared) -> Response {
    public_document(server.keys.public_keys())
}

pub async fn types(State(server): Shared) -> Response {
    let entries = server.types.iter().map(|it| (it.id().to_owned(), it.metadata()));
    public_document(entries.collect::<Map<String, Value>>())
}
