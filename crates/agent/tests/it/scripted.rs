//! A real HTTP server that answers from a script and records what it is sent.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::extract::{FromRequestParts, Request, State};
use axum::http::HeaderMap;
use axum::response::Response;
use axum::serve::Listener;
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use url::form_urlencoded;

#[derive(Clone, Default)]
pub struct Answer {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
    socket: Option<Vec<Message>>,
    stays_open: bool,
    gate: Option<Arc<Notify>>,
}

pub fn status(status: u16) -> Answer {
    Answer { status, ..Answer::default() }
}

pub fn document(code: u16, body: Value) -> Answer {
    Answer { body: body.to_string(), ..status(code) }.header("content-type", "application/json")
}

pub fn events(body: impl Into<String>) -> Answer {
    Answer { body: body.into(), ..status(200) }.header("content-type", "text/event-stream")
}

/// Sends `messages`, waiting for an answer to each ping, and then listens until the agent leaves.
pub fn socket(messages: impl IntoIterator<Item = Message>) -> Answer {
    Answer { socket: Some(messages.into_iter().collect()), ..status(101) }
}

impl Answer {
    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn staying_open(self) -> Self {
        Self { stays_open: true, ..self }
    }

    pub fn held_until(self, gate: &Arc<Notify>) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }
}

#[derive(Clone)]
pub struct Seen {
    pub at: Instant,
    pub method: String,
    pub headers: HeaderMap,
    pub query: HashMap<String, String>,
    pub form: HashMap<String, String>,
    pub body: String,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

#[derive(Default)]
struct Script {
    answers: HashMap<String, VecDeque<Answer>>,
    seen: HashMap<String, Vec<Seen>>,
    frames: Vec<Message>,
}

#[derive(Clone)]
pub struct Scripted {
    pub origin: String,
    script: Arc<Mutex<Script>>,
}

impl Scripted {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self::serve("http", listener)
    }

    pub fn serve(scheme: &str, listener: impl Listener<Addr = std::net::SocketAddr>) -> Self {
        let origin = format!("{scheme}://{}", listener.local_addr().unwrap());
        let server = Self { origin, script: Arc::default() };
        let router = Router::new().fallback(respond).with_state(server.clone());
        tokio::spawn(async { axum::serve(listener, router).await });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// Answers `path` with each in turn, and with the last from then on. Other paths get 404.
    pub fn on(&self, path: &str, answers: impl IntoIterator<Item = Answer>) {
        self.script.lock().unwrap().answers.insert(path.into(), answers.into_iter().collect());
    }

    pub fn seen(&self, path: &str) -> Vec<Seen> {
        self.script.lock().unwrap().seen.get(path).cloned().unwrap_or_default()
    }

    pub fn count(&self, path: &str) -> usize {
        self.seen(path).len()
    }

    /// The `Authorization` header of each request to `path`.
    pub fn tokens(&self, path: &str) -> Vec<String> {
        self.seen(path).iter().map(|seen| seen.header("authorization").to_owned()).collect()
    }

    /// The milliseconds between one request to `path` and the next.
    pub fn gaps(&self, path: &str) -> Vec<u128> {
        self.seen(path).windows(2).map(|pair| (pair[1].at - pair[0].at).as_millis()).collect()
    }

    /// What the agent sent over WebSockets.
    pub fn frames(&self) -> Vec<Message> {
        self.script.lock().unwrap().frames.clone()
    }
}

pub async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap();
}

async fn respond(State(server): State<Scripted>, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    let pairs = |bytes: &[u8]| form_urlencoded::parse(bytes).into_owned().collect();
    let seen = Seen {
        at: Instant::now(),
        method: parts.method.to_string(),
        headers: parts.headers.clone(),
        query: pairs(parts.uri.query().unwrap_or_default().as_bytes()),
        form: pairs(&body),
        body: String::from_utf8_lossy(&body).into_owned(),
    };
    let answer = {
        let mut script = server.script.lock().unwrap();
        script.seen.entry(parts.uri.path().into()).or_default().push(seen);
        match script.answers.get_mut(parts.uri.path()) {
            Some(answers) if answers.len() > 1 => answers.pop_front().unwrap(),
            Some(answers) => answers[0].clone(),
            None => status(404),
        }
    };
    if let Some(gate) = &answer.gate {
        gate.notified().await;
    }
    let mut response = match answer.socket {
        Some(messages) => {
            let upgrade = WebSocketUpgrade::from_request_parts(&mut parts, &()).await.unwrap();
            converse(server, upgrade, messages)
        }
        None if answer.stays_open => {
            let first = stream::iter([Ok::<_, std::io::Error>(answer.body)]);
            Response::new(Body::from_stream(first.chain(stream::pending())))
        }
        None => Response::new(answer.body.into()),
    };
    *response.status_mut() = answer.status.try_into().unwrap();
    for (name, value) in answer.headers {
        response.headers_mut().append(name, value.parse().unwrap());
    }
    response
}

fn converse(server: Scripted, upgrade: WebSocketUpgrade, messages: Vec<Message>) -> Response {
    upgrade.on_upgrade(async move |mut socket| {
        let record = |frame| server.script.lock().unwrap().frames.push(frame);
        for message in messages {
            let is_ping = matches!(message, Message::Ping(_));
            if socket.send(message).await.is_ok() && is_ping {
                record(socket.recv().await.unwrap().unwrap());
            }
        }
        while let Some(Ok(frame)) = socket.recv().await {
            record(frame);
        }
    })
}
