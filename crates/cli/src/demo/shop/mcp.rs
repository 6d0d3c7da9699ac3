//! The same shop as an MCP server without sessions. Each tool is one of its routes.

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tower::ServiceExt;

const STATELESS: &str = "2026-07-28";
const WITH_SESSIONS: [&str; 2] = ["2025-11-25", "2025-06-18"];

struct Tool {
    name: &'static str,
    description: &'static str,
    /// A path that ends in a slash is followed by the first argument.
    route: (&'static str, &'static str),
    /// Each with its JSON type.
    arguments: &'static [(&'static str, &'static str)],
}

const TOOLS: &[Tool] = &[
    Tool {
        name: "list_products",
        description: "List what the shop sells.",
        route: ("GET", "/products"),
        arguments: &[],
    },
    Tool {
        name: "get_product",
        description: "Get one product's name, price and category.",
        route: ("GET", "/products/"),
        arguments: &[("sku", "string")],
    },
    Tool {
        name: "list_orders",
        description: "List your orders.",
        route: ("GET", "/orders"),
        arguments: &[],
    },
    Tool {
        name: "place_order",
        description: "Buy a product.",
        route: ("POST", "/orders"),
        arguments: &[("sku", "string"), ("quantity", "integer")],
    },
    Tool {
        name: "list_reservations",
        description: "List your restaurant reservations.",
        route: ("GET", "/reservations"),
        arguments: &[],
    },
    Tool {
        name: "book_table",
        description: "Book a table at a restaurant.",
        route: ("POST", "/reservations"),
        arguments: &[("restaurant", "string"), ("guests", "integer"), ("time", "string")],
    },
    Tool {
        name: "cancel_reservation",
        description: "Give up a table that you booked.",
        route: ("DELETE", "/reservations/"),
        arguments: &[("id", "integer")],
    },
];

pub fn routes(shop: Router) -> Router {
    Router::new().route("/mcp", post(answer)).with_state(shop)
}

async fn answer(
    State(shop): State<Router>,
    headers: HeaderMap,
    Json(message): Json<Value>,
) -> Response {
    let Some(id) = message.get("id") else { return StatusCode::ACCEPTED.into_response() };
    let text = |pointer| message.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let error = |code: i64, words: &str| {
        let error = json!({"code": code, "message": words});
        Json(json!({"jsonrpc": "2.0", "id": id, "error": error})).into_response()
    };
    let capabilities = json!({"tools": {}});
    let mut result = match text("/method") {
        "initialize" => {
            let ([newest, _], asked) = (WITH_SESSIONS, text("/params/protocolVersion"));
            json!({
                "protocolVersion": if WITH_SESSIONS.contains(&asked) { asked } else { newest },
                "capabilities": capabilities,
                "serverInfo": {"name": "Corner Shop", "version": env!("CARGO_PKG_VERSION")},
            })
        }
        "server/discover" => {
            json!({"supportedVersions": [STATELESS], "capabilities": capabilities})
        }
        "ping" => json!({}),
        "tools/list" => json!({"tools": Value::from_iter(TOOLS.iter().map(Tool::json))}),
        "tools/call" => {
            let Some(tool) = TOOLS.iter().find(|tool| tool.name == text("/params/name")) else {
                return error(-32602, "Unknown tool");
            };
            let arguments = message.pointer("/params/arguments").unwrap_or(&Value::Null);
            let done = tool.call(shop, &headers, arguments).await;
            let (is_error, words) = done.unwrap_or((true, "the arguments are wrong".to_owned()));
            json!({"content": [{"type": "text", "text": words}], "isError": is_error})
        }
        _ => return error(-32601, "Method not found"),
    };
    let is_stateless = headers.get("mcp-protocol-version").is_some_and(|it| it == STATELESS);
    if let Some(members) = result.as_object_mut().filter(|_| is_stateless) {
        members.insert("resultType".to_owned(), "complete".into());
        if text("/method") != "tools/call" {
            members.insert("ttlMs".to_owned(), 0.into());
            members.insert("cacheScope".to_owned(), "private".into());
        }
    }
    Json(json!({"jsonrpc": "2.0", "id": id, "result": result})).into_response()
}

impl Tool {
    fn json(&self) -> Value {
        let arguments = self.arguments.iter();
        let properties: Value =
            arguments.clone().map(|(name, kind)| (*name, json!({"type": kind}))).collect();
        let required: Value = arguments.map(|(name, _)| *name).collect();
        let schema = json!({"type": "object", "properties": properties, "required": required});
        json!({"name": self.name, "description": self.description, "inputSchema": schema})
    }

    /// Whether the shop refused, and what it said.
    async fn call(
        &self,
        shop: Router,
        headers: &HeaderMap,
        arguments: &Value,
    ) -> Option<(bool, String)> {
        let (method, path) = self.route;
        let key = match self.arguments.first().filter(|_| path.ends_with('/')) {
            Some((name, _)) => arguments.get(name)?.to_string().replace('"', ""),
            None => String::new(),
        };
        let request = Request::builder().method(method).uri(format!("{path}{key}"));
        let mut request = request.body(Body::from(arguments.to_string())).ok()?;
        *request.headers_mut() = headers.clone();
        let Ok(response) = shop.oneshot(request).await;
        let is_error = !response.status().is_success();
        let body = to_bytes(response.into_body(), usize::MAX).await.ok()?;
        let words = if body.is_empty() { "Done.".into() } else { String::from_utf8_lossy(&body) };
        Some((is_error, words.into_owned()))
    }
}
