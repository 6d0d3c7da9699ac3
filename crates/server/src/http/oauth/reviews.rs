//! Where a program reads a request and answers it.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use sayso_net::read_body;
use sayso_protocol::{json, secret, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::flows::answer;
use crate::flows::channels::Courier;
use crate::flows::decide::Decider;
use crate::flows::server::Server;
use crate::http::Shared;
use crate::model::approval::Approval;
use crate::model::error::{Error, Result, invalid_request};
use crate::model::party::Party;
use crate::model::session::Proof;
use crate::store::approvals;

const MAX_BODY_BYTES: usize = 32 * 1024;
const MAX_NOTE_CHARS: usize = 2000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    decision: Decision,
    note: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Approve,
    Deny,
    Pass,
}

pub enum ReviewError {
    Unknown,
    NotAssigned,
    Settled,
    Other(Error),
}

pub async fn show(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>, ReviewError> {
    let approval = assigned(&server, &headers, &id).await?;
    Ok(Json(answer::describe(&server, &approval).await?))
}

pub async fn answer(
    State(server): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, ReviewError> {
    let approval = assigned(&server, &headers, &id).await?;
    let Answer { decision, note } = read_answer(body).await?;
    let decider = Decider {
        proof: Some(Proof { method: "credential", time: server.now(), fresh: true }),
        note: note.as_deref(),
        ..Decider::unattended(&approval.assignee)
    };
    let is_first = match decision {
        Decision::Pass => answer::pass_to_person(&server, &approval, &decider).await?,
        _ => {
            answer::by_program(&server, &approval, &decider, decision == Decision::Approve).await?
        }
    };
    is_first.then(|| Json(json!({"id": id, "decision": decision}))).ok_or(ReviewError::Settled)
}

async fn read_answer(body: Body) -> Result<Answer, Error> {
    let body = read_body(body, MAX_BODY_BYTES).await?;
    let value: Value =
        json::parse(&body).map_err(|why| invalid_request(format!("the body {why}")))?;
    let Answer { decision, note } =
        serde_json::from_value(value).map_err(|why| invalid_request(why.to_string()))?;
    if note.as_ref().is_some_and(|it| it.chars().count() > MAX_NOTE_CHARS) {
        return Err(invalid_request(format!("`note` is longer than {MAX_NOTE_CHARS} characters")));
    }
    Ok(Answer { decision, note: note.map(|it| text::plain(&it, MAX_NOTE_CHARS)) })
}

/// Another's request looks the same as one that does not exist.
async fn assigned(server: &Server, headers: &HeaderMap, id: &str) -> Result<Approval, ReviewError> {
    let program = caller(&server.courier, headers).ok_or(ReviewError::Unknown)?;
    if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(ReviewError::NotAssigned);
    }
    let approval = approvals::by_id(&mut server.db.read(), id).await?;
    approval.filter(|it| it.assignee == program).ok_or(ReviewError::NotAssigned)
}

fn caller(courier: &Courier, headers: &HeaderMap) -> Option<Party> {
    let (scheme, credential) =
        headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let hash = scheme.eq_ignore_ascii_case("bearer").then(|| secret::hash(credential.trim()))?;
    let mut approvers = courier.settings.approvers.iter();
    let approver = approvers.find(|it| secret::equal(&it.credential_hash, &hash))?;
    Some(Party::Program(approver.name.clone()))
}

impl<E: Into<Error>> From<E> for ReviewError {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl IntoResponse for ReviewError {
    fn into_response(self) -> Response {
        let (status, error, description) = match self {
            Self::Other(error) => return error.into_response(),
            Self::Unknown => (
                StatusCode::UNAUTHORIZED,
                "invalid_token",
                "send an approver's own credential as a bearer token",
            ),
            Self::NotAssigned => {
                (StatusCode::NOT_FOUND, "not_found", "no such request is assigned to this approver")
            }
            Self::Settled => (
                StatusCode::CONFLICT,
                "not_pending",
                "the request has been decided or passed on, or has expired",
            ),
        };
        let challenge = [(header::WWW_AUTHENTICATE, r#"Bearer realm="sayso""#)];
        let body = Json(json!({"error": error, "error_description": description}));
        (status, (status == StatusCode::UNAUTHORIZED).then_some(challenge), body).into_response()
    }
}
