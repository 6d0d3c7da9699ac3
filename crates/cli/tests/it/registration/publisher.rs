//! A client's own web site, on loopback.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::response::IntoResponse;
use axum::{Json, Router};
use http::{StatusCode, Uri};
use serde_json::{Value, json};

use super::metadata;
use crate::world::{Upstream, patched};

pub const ALLOW_LOOPBACK: &str = "[server.registration]\ndangerously_fetch_from_loopback = true";

pub struct Publisher {
    server: Upstream,
    files: Arc<Mutex<HashMap<String, Value>>>,
}

impl Publisher {
    pub async fn start() -> Self {
        Self::with(Router::new()).await
    }

    /// With further `routes`.
    pub async fn with(routes: Router) -> Self {
        let files = Arc::<Mutex<HashMap<String, Value>>>::default();
        let served = Arc::clone(&files);
        let serve = async move |uri: Uri| match served.lock().unwrap().get(uri.path()) {
            Some(json) => ([("cache-control", "max-age=300")], Json(json)).into_response(),
            None => StatusCode::NOT_FOUND.into_response(),
        };
        Self { server: Upstream::start(routes.fallback(serve)).await, files }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.server.url)
    }

    /// Returns its URL.
    pub fn put(&self, path: &str, json: Value) -> String {
        self.files.lock().unwrap().insert(path.to_owned(), json);
        self.url(path)
    }

    /// A metadata document, [`patched`] by `changes`. Returns its URL.
    pub fn publish(&self, path: &str, changes: Value) -> String {
        self.put(path, patched(metadata(json!({"client_id": self.url(path)})), changes))
    }

    pub fn fetches(&self) -> usize {
        self.server.received().len()
    }
}
