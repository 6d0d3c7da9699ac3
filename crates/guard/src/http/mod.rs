//! The guard for HTTP: requests become operations, and refusals become responses.

pub mod builder;
pub mod charges;
pub mod documents;
pub mod layer;

use std::fmt::Write;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Request, StatusCode, header};
use sayso_protocol::ErrorCode;
use sayso_protocol::dpop::DPOP;
use sayso_protocol::usage::REMAINING_HEADER;
use serde_json::json;
use tokio_util::sync::DropGuard;

use crate::decide::caller::Caller;
use crate::decide::refusal::Refusal;
use crate::decide::rule::Rule;
use crate::decide::settings::Settings;
use crate::decide::step::Operation;
use crate::ledger::Billing;
use crate::ledger::{Outcome, RELEASED_ON};
use crate::permit::hold::{Pending, Stop};
use crate::permit::tokens::Scheme;
use crate::permit::{Enforcer, StartError};

/// Guards one resource. Clones share everything; the background work stops with the last.
#[derive(Clone)]
pub struct Guard {
    enforcer: Arc<Enforcer>,
    _running: Arc<DropGuard>,
}

/// A guard that shares `parts` with others, and is not yet [connected](Enforcer::connect).
pub async fn assemble(
    settings: Settings,
    parts: &crate::permit::Parts,
) -> Result<Guard, StartError> {
    let enforcer = Arc::new(Enforcer::new(settings, parts).await?);
    Ok(Guard { _running: Arc::new(enforcer.shutdown.begun.clone().drop_guard()), enforcer })
}

pub fn enforcer(guard: &Guard) -> &Arc<Enforcer> {
    &guard.enforcer
}

impl Guard {
    /// Checks the request's token, and its DPoP proof if it needs one. [`Guard::layer`] does this for you.
    pub async fn authenticate(&self, head: &Parts) -> Result<Caller, Refusal> {
        let (settings, presented) = (&self.enforcer.settings, presented(&head.headers));
        let is_dpop = settings.requires_dpop || matches!(presented, Ok((Scheme::Dpop, _)));
        let checked = async {
            let (scheme, token) = presented?;
            let caller = self.enforcer.authenticate(token).await?;
            self.enforcer.require_possession(&caller, scheme, head).await.map(|()| caller)
        };
        checked.await.map_err(|it| if is_dpop { it.for_dpop() } else { it }.by(&settings.resource))
    }

    /// Applies `rule`, and calls `forward` only if it allows the request.
    ///
    /// A charge is settled by the response's status, or by an [`Outcome`] and a [`Billing`] in its
    /// extensions. All of this goes on even if the agent hangs up.
    pub async fn enforce<F, Answer>(
        &self,
        caller: Caller,
        request: Request<Bytes>,
        rule: Rule,
        forward: F,
    ) -> Response
    where
        F: FnOnce(Request<Bytes>) -> Answer + Send + 'static,
        Answer: Future<Output = Response> + Send,
    {
        let enforcer = Arc::clone(&self.enforcer);
        let attempt = async move {
            let permit = enforcer.permit(&caller, &Operation::from(&request), &rule).await?;
            let mut response = forward(request).await;
            let by_status = Outcome::of_status(response.status(), RELEASED_ON);
            let outcome = *response.extensions().get().unwrap_or(&by_status);
            let billing: Billing = response.extensions_mut().remove().unwrap_or_default();
            tell_remaining(&mut response, enforcer.finish(permit, outcome, billing).await);
            Ok::<_, Stop>(response)
        };
        self.enforcer.run_detached(attempt).await.into_response()
    }
}

/// The API's own header of that name must not pass for the ledger's.
pub fn tell_remaining(response: &mut Response, remaining: Option<serde_json::Value>) {
    match remaining.and_then(|it| HeaderValue::try_from(it.to_string()).ok()) {
        Some(value) => response.headers_mut().insert(REMAINING_HEADER, value),
        None => response.headers_mut().remove(REMAINING_HEADER),
    };
}

impl From<&Request<Bytes>> for Operation {
    fn from(request: &Request<Bytes>) -> Self {
        let content_type = request.headers().get(header::CONTENT_TYPE);
        Self {
            method: request.method().clone(),
            target: request.uri().path_and_query().map_or("", |it| it.as_str()).to_owned(),
            content_type: content_type.map_or(Vec::new(), |it| it.as_bytes().to_vec()),
            body: request.body().clone(),
        }
    }
}

/// The token in `Authorization`, and how it is presented.
pub fn presented(headers: &HeaderMap) -> Result<(Scheme, &str), Refusal> {
    let mut values = headers.get_all(header::AUTHORIZATION).into_iter();
    let value = values.next().ok_or_else(Refusal::no_token)?;
    if values.next().is_some() {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "send one `Authorization` header"));
    }
    let (name, token) = value.to_str().unwrap_or_default().split_once(' ').unwrap_or_default();
    let schemes = [("Bearer", Scheme::Bearer), (DPOP, Scheme::Dpop)];
    let found = schemes.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, scheme)| (scheme, token.trim_start())).ok_or_else(Refusal::no_token)
}

/// In the extensions of every refusal, so that the gateway can put it in an API's own error shape.
#[derive(Clone)]
pub struct Advice {
    pub code: ErrorCode,
    pub message: String,
    /// The page at which the person can help.
    pub url: Option<String>,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response =
            (self.0.status, [(header::CACHE_CONTROL, "no-store")], Json(&self.0)).into_response();
        let url = self.budget_uri().map(str::to_owned);
        let help =
            url.iter().map(|url| format!(". The person can give or renew a budget at {url}"));
        let message = self.description().to_owned() + &String::from_iter(help);
        let url = url.or(self.interaction_uri().map(str::to_owned));
        response.extensions_mut().insert(Advice { code: self.0.error.error, message, url });
        let mut challenge = String::new();
        for (name, value) in &self.0.bearer {
            let lead = if challenge.is_empty() { self.0.scheme } else { "," };
            let _ = write!(challenge, r#"{lead} {name}="{value}""#);
        }
        if let Some(challenge) = HeaderValue::try_from(challenge).ok().filter(|it| !it.is_empty()) {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        if self.0.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, 2.into());
        }
        response
    }
}

impl IntoResponse for Stop {
    fn into_response(self) -> Response {
        let description = self.to_string();
        match self {
            Self::Refused(refusal) | Self::Challenged { refusal, .. } => refusal.into_response(),
            Self::Denied(_) => Refusal::new(StatusCode::FORBIDDEN, description).into_response(),
            Self::Used => Refusal::new(StatusCode::CONFLICT, description).into_response(),
            // Not 202, which a client would take for success.
            Self::Pending(Pending { url, expires_in, .. }) => {
                let body = json!({
                    "error": ErrorCode::InteractionRequired,
                    "error_description": description,
                    "interaction_uri": url,
                    "expires_in": expires_in,
                });
                let advice =
                    Advice { code: ErrorCode::InteractionRequired, message: description, url };
                (
                    StatusCode::FORBIDDEN,
                    [(header::CACHE_CONTROL, "no-store")],
                    Extension(advice),
                    Json(body),
                )
                    .into_response()
            }
        }
    }
}
