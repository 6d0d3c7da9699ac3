//! Which resources are on the host that a request names, and the other places where MCP clients
//! look there for metadata.

use std::future::ready;

use axum::body::Body;
use axum::response::{IntoResponse, Redirect, Response};
use http::{Method, Request, header};
use sayso_net::Handler;
use sayso_protocol::Identifier;
use sayso_protocol::metadata::{ResourceMetadata, ServerMetadata};

use crate::rules::api::Api;

const RESOURCE: &str = "/.well-known/oauth-protected-resource";
const SERVER: [&str; 2] =
    ["/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"];

/// Then the host need not be looked at, so a proxy may rewrite it.
pub fn share_origin<'a>(resources: impl Iterator<Item = &'a Identifier>) -> bool {
    resources.is_sorted_by(|a, b| a.origin() == b.origin())
}

pub fn is_for_host<B>(resource: &Identifier, request: &Request<B>) -> bool {
    let named = request.uri().authority().map(|authority| authority.as_str());
    let host = named.or_else(|| request.headers().get(header::HOST)?.to_str().ok());
    let own = resource.url();
    host.and_then(|host| url::Url::parse(&format!("{}://{host}", own.scheme())).ok())
        .is_some_and(|named| named.origin() == own.origin())
}

pub struct Aliases {
    resources: Vec<Identifier>,
    server_metadata: String,
}

impl Aliases {
    pub fn new(apis: &[Api], issuer: &Identifier) -> Self {
        let resources = apis.iter().map(|api| api.resource.clone()).collect();
        Self { resources, server_metadata: ServerMetadata::url(issuer) }
    }

    pub fn around(self, gateway: Handler) -> Handler {
        Handler::new(move |mut request| match redirect(&self, &mut request) {
            Some(elsewhere) => Box::pin(ready(elsewhere)),
            None => gateway.answer(request),
        })
    }

    fn on_host(&self, request: &Request<Body>) -> Vec<&Identifier> {
        let has_one_origin = share_origin(self.resources.iter());
        self.resources.iter().filter(|it| has_one_origin || is_for_host(it, request)).collect()
    }
}

/// Sends the client to the server's metadata, or else points the request at the resource's own.
fn redirect(aliases: &Aliases, request: &mut Request<Body>) -> Option<Response> {
    let path = request.uri().path();
    if !path.contains("/.well-known/") || ![Method::GET, Method::HEAD].contains(request.method()) {
        return None;
    }
    let here = aliases.on_host(request);
    // Clients of revision 2025-03-26 take the API's host for the authorization server.
    let is_for_server = |resource: &&Identifier| {
        SERVER.iter().any(|name| path == *name || is_beside(path, name, resource))
    };
    if here.iter().any(is_for_server) {
        let anyone = [(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")];
        return Some((anyone, Redirect::temporary(&aliases.server_metadata)).into_response());
    }
    let own = meant(&here, path).map(ResourceMetadata::path);
    let own = own.map(|path| match request.uri().authority() {
        Some(authority) => format!("https://{authority}{path}"),
        None => path,
    });
    if let Some(uri) = own.and_then(|it| it.parse().ok()) {
        *request.uri_mut() = uri;
    }
    None
}

/// The resource whose metadata `path` asks for, when it is not that resource's own path for it.
fn meant<'a>(here: &[&'a Identifier], path: &str) -> Option<&'a Identifier> {
    match here {
        _ if here.iter().any(|it| ResourceMetadata::path(it) == path) => None,
        [only] if path == RESOURCE => Some(only),
        _ => here.iter().copied().find(|it| is_beside(path, RESOURCE, it)),
    }
}

/// Whether `path` is the well-known `name` before or after the resource's path.
fn is_beside(path: &str, name: &str, resource: &Identifier) -> bool {
    let path = path.strip_suffix('/').unwrap_or(path);
    [path.strip_prefix(name), path.strip_suffix(name)].contains(&Some(resource.path()))
}
