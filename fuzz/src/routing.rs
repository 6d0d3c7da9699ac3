//! Taking a request through the gateway's checks, in the order in which it serves one.

use std::path::Path;
use std::sync::LazyLock;

use axum::body::Body;
use http::Request;
use http::request::Parts;
use sayso_bounds::Types;
use sayso_gateway::fuzzing::{Route, below, refuse_overrides};
use sayso_gateway::{Api, ApiConfig};
use serde_json::{Map, Value};
use tokio::runtime::{Builder, Runtime};

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().expect("a runtime"));

static TYPES: LazyLock<Types> = LazyLock::new(Types::builtin);

/// An API with the scope `write`.
pub fn api(routes: &str) -> Option<Api> {
    // A credential's secret would be read from whatever file the input names.
    if routes.parse::<toml::Table>().ok()?.keys().any(|key| key != "route" && key != "graphql") {
        return None;
    }
    let file = format!(
        r#"resource = "https://shop.example"
name = "Shop"
upstream = "https://upstream.example"
scope.write = {{ title = "Write", description = "Change things." }}
{routes}"#
    );
    match toml::from_str::<ApiConfig>(&file).ok()?.compile(Path::new(""), &TYPES) {
        Ok(api) => Some(api),
        Err(error) => {
            assert!(file.get(error.span).is_some(), "an error points into the file");
            None
        }
    }
}

pub struct Routed<'a> {
    pub route: &'a Route,
    pub values: Map<String, Value>,
    pub head: Parts,
    pub body: Body,
}

/// `head` is `METHOD TARGET`, then a line of `name: value` for each header.
pub fn route<'a>(api: &'a Api, head: &str, body: &str) -> Option<Routed<'a>> {
    let mut lines = head.lines();
    let (method, target) = lines.next()?.split_once(' ')?;
    let request = lines
        .filter_map(|line| line.split_once(": "))
        .fold(Request::builder().method(method).uri(target), |it, (name, value)| {
            it.header(name, value)
        });
    let (head, body) = request.body(Body::from(body.to_owned())).ok()?.into_parts();
    below(api.resource(), head.uri.path())?;
    let (route, values) = sayso_gateway::fuzzing::route(api, &head).ok()?;
    refuse_overrides(api, &head, &body).ok()?;
    Some(Routed { route, values, head, body })
}
