//! How a guard learns of revocations, seen from a relay between it and the server.

use std::fs;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use http::StatusCode;
use tokio::sync::watch;

use super::{declare, serve};
use crate::gateway::visit::{Visit, call};
use crate::world::{Upstream, eventually};

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Open,
    /// The stream of endings stays connected, but carries nothing.
    Silent,
    /// The stream of endings is closed, and cannot be opened.
    Cut,
    Down,
}

struct Relayed {
    visit: Visit,
    relay: Upstream,
    line: watch::Sender<Line>,
}

async fn pass_on(
    server: reqwest::RequestBuilder,
    is_stream: bool,
    mut line: watch::Receiver<Line>,
) -> Response {
    let state = *line.borrow();
    if state == Line::Down || (is_stream && state != Line::Open) {
        return StatusCode::BAD_GATEWAY.into_response();
    }
    let answer = server.send().await.unwrap();
    let (status, headers) = (answer.status(), answer.headers().clone());
    if !is_stream {
        return (status, headers, answer.bytes().await.unwrap()).into_response();
    }
    let after = line.clone();
    let chunks = answer
        .bytes_stream()
        .take_until(async move { line.wait_for(|line| *line != Line::Open).await.is_ok() });
    let silence = stream::pending().take_until(async move {
        if *after.borrow() == Line::Silent {
            std::future::pending::<()>().await;
        }
    });
    (status, headers, Body::from_stream(chunks.chain(silence))).into_response()
}

impl Relayed {
    /// Returns once the guard is following the stream.
    async fn start() -> Self {
        let (mut world, socket) = declare().await;
        let (line, state) = watch::channel(Line::Open);
        let (http, server) = (world.http.clone(), world.issuer.clone());
        let relay = Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let request = http.request(head.method, format!("{server}{}", head.uri));
            let request =
                request.headers(head.headers).body(to_bytes(body, usize::MAX).await.unwrap());
            pass_on(request, head.uri == "/endings", state).await
        });
        let relay = Upstream::start(relay).await;
        let config = fs::read_to_string(world.config()).unwrap();
        fs::write(world.config(), config.replace(&world.issuer, &relay.url)).unwrap();
        world.restart().await;
        serve(&world, socket, &relay.url).await;

        let person = world.person("alice").await;
        let client = world.client(&person).await;
        let this =
            Self { visit: Visit { world, person, client, token: String::new() }, relay, line };
        this.until_introspecting(false).await;
        this
    }

    async fn token(&self) -> String {
        self.visit.client.client_credentials(&[]).await.text("access_token").to_owned()
    }

    async fn status(&self, token: &str) -> u16 {
        self.visit.send_with(token, &call("GET /notes")).await.status
    }

    fn introspections(&self) -> usize {
        self.relay.received().iter().filter(|it| it.target == "/introspect").count()
    }

    async fn until_introspecting(&self, wanted: bool) {
        let token = self.token().await;
        eventually(async || {
            let before = self.introspections();
            self.status(&token).await == 200 && (self.introspections() > before) == wanted
        })
        .await;
    }
}

#[tokio::test]
async fn a_revocation_is_pushed_and_no_request_needs_introspection() {
    let guarded = Relayed::start().await;
    let (before, revoked, kept) =
        (guarded.introspections(), guarded.token().await, guarded.token().await);
    assert_eq!(guarded.status(&revoked).await, 200);
    guarded.visit.revoke(&revoked).await;
    eventually(async || guarded.status(&revoked).await == 401).await;
    assert_eq!(guarded.status(&kept).await, 200);
    assert_eq!(guarded.introspections(), before);
}

#[tokio::test]
async fn without_the_stream_the_guard_introspects_and_later_catches_up() {
    for trouble in [Line::Cut, Line::Silent] {
        let guarded = Relayed::start().await;
        let token = guarded.token().await;
        guarded.line.send_replace(trouble);
        guarded.until_introspecting(true).await;
        assert_eq!(guarded.status(&token).await, 200);
        guarded.visit.revoke(&token).await;
        assert_eq!(guarded.status(&token).await, 401);

        guarded.line.send_replace(Line::Open);
        guarded.until_introspecting(false).await;
        assert_eq!(guarded.status(&token).await, 401);
    }
}

#[tokio::test]
async fn without_the_server_the_guard_answers_503() {
    let guarded = Relayed::start().await;
    let token = guarded.token().await;
    assert_eq!(guarded.status(&token).await, 200);
    guarded.line.send_replace(Line::Down);
    eventually(async || guarded.status(&token).await != 200).await;
    let reply = guarded.visit.send_with(&token, &call("GET /notes")).await;
    reply.refused(503, "temporarily_unavailable");
    assert_eq!(reply.header("retry-after"), "2");
}
