//! An MCP server behind Sayso, for a client that can only run programs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::body::Body;
use axum::response::Response;
use futures_util::StreamExt;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header};
use sayso_gateway::{SESSION_HEADER, VERSION_HEADER, mcp_headers};
use sayso_net::{FetchError, Outbound, media_type, read_body};
use sayso_protocol::{Identifier, text};
use serde_json::{Value, json};
use sse_stream::SseByteStream;
use tokio::sync::Mutex;

use super::{CredentialsFile, Enrolment};
use crate::callback::Callback;
use crate::output;

/// More than the gateway passes.
const MAX_ANSWER_BYTES: usize = 32 * 1024 * 1024;
const RECONNECT_AFTER: Duration = Duration::from_secs(2);

pub struct Bridge {
    resource: Identifier,
    extra_ca: Option<String>,
    credentials: CredentialsFile,
    opens_browser: bool,
    outbound: Outbound,
    token: Mutex<Option<String>>,
    /// Those that `initialize` gave.
    session: Mutex<HeaderMap>,
}

impl Bridge {
    pub fn new(
        resource: Identifier,
        extra_ca: Option<String>,
        credentials: CredentialsFile,
        opens_browser: bool,
    ) -> Result<Arc<Self>> {
        let outbound = Outbound::new(&resource, extra_ca.as_deref().map(str::as_bytes))?;
        outbound.require_allowed(resource.url())?;
        Ok(Arc::new(Self {
            resource,
            extra_ca,
            credentials,
            opens_browser,
            outbound,
            token: Mutex::default(),
            session: Mutex::default(),
        }))
    }

    /// Passes on one line of the client's, and prints all that comes of it. A request always gets an answer.
    pub async fn pass(&self, line: String, message: &Value) {
        let id = message.get("id").filter(|_| message.get("method").is_some());
        let problem = match self.exchange(line, message).await {
            Ok(true) => return,
            Ok(false) if id.is_none() => return,
            Ok(false) => {
                "the connection to Sayso broke before its answer; the call may have been made"
                    .to_owned()
            }
            Err(error) => format!("{error:#}"),
        };
        output::note(&problem);
        if let Some(id) = id {
            print(
                &json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": problem}})
                    .to_string(),
            );
        }
    }

    /// Whether an answer was printed.
    async fn exchange(&self, line: String, message: &Value) -> Result<bool> {
        let is_greeting = message.get("method").is_some_and(|it| it == "initialize");
        let mut headers =
            if is_greeting { HeaderMap::new() } else { self.session.lock().await.clone() };
        headers.extend(mcp_headers(line.as_bytes()));
        let response = self.send(Method::POST, headers, line, true).await?;
        let opened = response.headers().get(SESSION_HEADER).cloned();
        let mut is_answered = false;
        let mut texts = messages(response).await?;
        while let Some(text) = texts.next().await {
            let mut said: Value = serde_json::from_str(&text).unwrap_or_default();
            if let Some(version) = said
                .pointer("/result/protocolVersion")
                .filter(|_| is_greeting)
                .and_then(|it| HeaderValue::try_from(it.as_str()?).ok())
            {
                let mut session = self.session.lock().await;
                session.clear();
                session.insert(VERSION_HEADER, version);
                opened.iter().for_each(|it| drop(session.insert(SESSION_HEADER, it.clone())));
            }
            is_answered |= said.get("method").is_none();
            match said
                .as_object_mut()
                .filter(|it| !it.contains_key("id") && !it.contains_key("method"))
            {
                // An error of the transport has no id.
                Some(error) => {
                    error.insert("id".to_owned(), message.get("id").cloned().unwrap_or_default());
                    print(&said.to_string());
                }
                None => print(&text),
            }
        }
        Ok(is_answered)
    }

    /// Prints what the server says outside any request, for as long as it has a stream for that.
    pub async fn listen(self: Arc<Self>) {
        loop {
            let headers = self.session.lock().await.clone();
            match self.send(Method::GET, headers, String::new(), false).await {
                Ok(response) if response.status().is_client_error() => return,
                Ok(response) if response.status().is_success() => {
                    let Ok(texts) = messages(response).await else { return };
                    texts.for_each(|it| async move { print(&it) }).await;
                }
                _ => {}
            }
            tokio::time::sleep(RECONNECT_AFTER).await;
        }
    }

    /// Ends the session, and with it the servers' processes.
    pub async fn close(&self) {
        let headers = self.session.lock().await.clone();
        if headers.contains_key(SESSION_HEADER) {
            let _ = tokio::time::timeout(
                RECONNECT_AFTER,
                self.send(Method::DELETE, headers, String::new(), false),
            )
            .await;
        }
    }

    /// Sayso has done nothing with a request that got 401, so that is sent again.
    async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: String,
        may_log_in: bool,
    ) -> Result<Response> {
        let mut rejected = None;
        loop {
            let token = self.token(rejected.as_ref(), may_log_in).await?;
            let mut request = Request::builder()
                .method(&method)
                .uri(self.resource.as_str())
                .header(header::AUTHORIZATION, format!("Bearer {token}"))
                .header(header::ACCEPT, "application/json, text/event-stream")
                .header(header::CONTENT_TYPE, "application/json")
                .body(Body::from(body.clone()))?;
            request.headers_mut().extend(headers.clone());
            match self.outbound.forward_once(request).await {
                Ok(response)
                    if response.status() == StatusCode::UNAUTHORIZED && rejected.is_none() =>
                {
                    rejected = Some(token)
                }
                Err(FetchError::NotSent(_)) => bail!(self.not_running()),
                other => return other.context("the call may have been made"),
            }
        }
    }

    fn not_running(&self) -> String {
        format!("Sayso cannot be reached at {}; start it, as with `sayso up`", self.resource)
    }

    async fn token(&self, rejected: Option<&String>, may_log_in: bool) -> Result<String> {
        let mut held = self.token.lock().await;
        if let Some(token) = held.as_ref().filter(|it| Some(*it) != rejected) {
            return Ok(token.clone());
        }
        let enrolment = Enrolment::discover(&self.resource, None, self.extra_ca.clone()).await;
        let enrolment = enrolment.map_err(|why| {
            if why.is::<FetchError>() { why.context(self.not_running()) } else { why }
        })?;
        let mut token = self.refresh(&enrolment).await?;
        if token.is_none() && may_log_in {
            let callback = Callback::listen().await?;
            let mut account =
                enrolment.register("MCP client, by sayso stdio", &callback.url()).await?;
            ensure!(!account.uses_dpop, "{} requires DPoP, which this bridge lacks", self.resource);
            account.refresh_token =
                Some(enrolment.connect(&account, callback, self.opens_browser).await?);
            self.credentials.open()?.save(account)?;
            token = self.refresh(&enrolment).await?;
        }
        Ok(held.insert(token.context("the login has ended")?).clone())
    }

    /// Under the file's lock, and from the token that is there now, since other bridges share it.
    async fn refresh(&self, enrolment: &Enrolment) -> Result<Option<String>> {
        let credentials = self.credentials.clone();
        let mut file = tokio::task::spawn_blocking(move || credentials.open()).await??;
        let Some(mut account) =
            file.covering(self.resource.url()).filter(|it| it.resource == self.resource).cloned()
        else {
            return Ok(None);
        };
        let token = enrolment.refresh(&mut account).await?;
        file.save(account).map(|()| token)
    }
}

/// Each JSON-RPC message in a response.
async fn messages(response: Response) -> Result<futures_util::stream::BoxStream<'static, String>> {
    let (head, body) = response.into_parts();
    if media_type(&head.headers).is_some_and(|it| it.essence_str() == "text/event-stream") {
        let events = SseByteStream::new(body.into_data_stream())
            .take_while(|it| std::future::ready(it.is_ok()));
        return Ok(events
            .filter_map(|it| {
                std::future::ready(it.ok().and_then(|it| it.data).filter(|it| !it.is_empty()))
            })
            .boxed());
    }
    let body = String::from_utf8_lossy(&read_body(body, MAX_ANSWER_BYTES).await?).into_owned();
    let is_message =
        serde_json::from_str::<Value>(&body).is_ok_and(|it| it.get("jsonrpc").is_some());
    ensure!(
        is_message || head.status.is_success(),
        "Sayso answered {}: {}",
        head.status,
        text::plain(&body, 500)
    );
    Ok(futures_util::stream::iter(is_message.then_some(body)).boxed())
}

/// In JSON, a line break can only be white space. A client that has gone closes the input too.
fn print(message: &str) {
    let _ = output::verbatim(&message.replace(['\n', '\r'], " "));
}
