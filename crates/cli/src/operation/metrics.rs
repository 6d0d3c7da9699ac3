//! Prometheus metrics. No label holds anything that a caller chose.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use prometheus_client::encoding::text::encode;
use prometheus_client::encoding::{EncodeLabelSet, EncodeLabelValue, LabelValueEncoder};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Node;
use crate::logging;

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The library writes a value as it is, and a route's name can hold a quote.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Text(Arc<str>);

impl EncodeLabelValue for Text {
    fn encode(&self, encoder: &mut LabelValueEncoder) -> std::fmt::Result {
        EncodeLabelValue::encode(&self.0.replace(['"', '\\', '\n'], "_"), encoder)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Route {
    part: &'static str,
    route: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Answer {
    status: u16,
    #[prometheus(flatten)]
    route: Route,
}

pub struct Metrics {
    requests: Family<Answer, Counter>,
    durations: Family<Route, Histogram>,
    reload_failed: Gauge,
    pub(super) pruned: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.00025, 4.0, 9))
            }),
            reload_failed: Gauge::default(),
            pruned: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn reloaded(&self, succeeded: bool) {
        self.reload_failed.set((!succeeded).into());
    }

    pub(super) fn answered(
        &self,
        part: &'static str,
        route: Arc<str>,
        status: u16,
        took: Duration,
    ) {
        let route = Route { part, route: Text(route) };
        self.durations.get_or_create(&route).observe(took.as_secs_f64());
        self.requests.get_or_create(&Answer { status, route }).inc();
    }
}

pub async fn scrape(State(node): State<Arc<Node>>) -> Response {
    let (Metrics { requests, durations, reload_failed, pruned }, db) = (&node.metrics, &node.db);
    let mut registry = Registry::with_prefix("sayso");
    registry.register("requests", "Requests answered", requests.clone());
    registry.register("request_seconds", "Time until the response began", durations.clone());
    registry.register("reload_failed", "1 if the last reload was refused", reload_failed.clone());
    registry.register("pruned_rows", "Expired rows that this node deleted", pruned.clone());
    let dropped = ConstCounter::new(logging::dropped_lines());
    registry.register("dropped_log_lines", "Lines that the log's reader was too slow for", dropped);

    let is_up = node.database_check.problem(db).await.is_none();
    let mut gauges =
        vec![("database_up", "1 if the database can be read and written", is_up.into())];
    let room = "How many more requests can be in progress";
    if node.role.has_server() {
        gauges.push(("server_requests_free", room, node.server_admission.free()));
        if is_up {
            gauges.extend(sayso_server::census(db).await.unwrap_or_default());
        }
    }
    let gateway = node.parts.borrow().gateway.clone();
    if let Some(gateway) = gateway {
        gauges.push(("gateway_requests_free", room, node.gateway_admission.free()));
        let help = "APIs that lack the stream of endings, and so introspect each request";
        gauges.push(("apis_introspecting", help, gateway.introspecting() as i64));
        if is_up && let Ok(count) = sayso_gateway::count_unknown(db).await {
            gauges.push(("unknown_charges", "Charges that wait for an operator", count));
        }
    }
    for (name, help, value) in gauges {
        registry.register(name, help, ConstGauge::new(value));
    }

    let mut text = String::new();
    match encode(&mut text, &registry) {
        Ok(()) => ([(header::CONTENT_TYPE, MEDIA_TYPE)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
