//! The agent authorization endpoint.

use std::num::IntErrorKind;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use http::HeaderMap;
use sayso_protocol::challenge::Field;
use sayso_protocol::{grant, secret, text};
use serde_json::{Value, json};

use super::challenge::VerifiedChallenge;
use crate::approvals::{self, Approval, Handle, Kind, Request, Step};
use crate::clients::Presented;
use crate::error::{Result, invalid_request, unsupported_grant_type};
use crate::params::Params;
use crate::works::Line;
use crate::{Server, Shared, routes};

/// Nobody reads and decides faster.
const MIN_TIMEOUT_SECONDS: u64 = 5;
const MAX_SHOWN_CHARS: usize = 2000;

pub async fn request(
    State(server): Shared,
    headers: HeaderMap,
    params: Params,
) -> Result<Json<Value>> {
    let presented = Presented::read(&headers, &params)?;
    let client = presented.client(&server, routes::AGENT_AUTHORIZATION).await?;
    client.require_confidential()?;
    if params.require("grant_type")? != grant::AGENT_AUTHORIZATION {
        let description = format!("`grant_type` must be {}", grant::AGENT_AUTHORIZATION);
        return Err(unsupported_grant_type(description));
    }
    let compact = params.require("scope_challenge")?;
    let lifetime = lifetime(&server, params.get("timeout"))?;
    let challenge = VerifiedChallenge::new(&server, &client, compact).await?;
    let resource = challenge.resource();
    let within = challenge.within(&server).await?;
    let kind = Kind::Step(step(&challenge, within.as_ref()));
    let mut request = Request::describing(&client, resource, &challenge.scope, kind).await?;
    request.instances.extend(within.as_ref().map(|line| line.own.content.clone()));

    let mut tx = server.db.write().await?;
    challenge.use_up(&mut tx).await?;
    let standing = match within {
        // A delegate has no connection of its own, and the instance carries its work's.
        Some(line) => (line.own.principal, None),
        None => {
            approvals::principal_for(&mut tx, &client, challenge.person(), resource.id()).await?
        }
    };
    let (sub, expires_at) = (challenge.person().map(str::to_owned), server.now() + lifetime);
    let approval = Approval::new(&client, sub, standing, resource.id(), request, expires_at);
    let request_code = secret::generate();
    let handle = Handle { secret: &request_code, fingerprint: &fingerprint(&challenge) };
    let (tx, approval) = approvals::submit(&server, tx, approval, Some(handle)).await?;
    tx.commit().await?;

    let issuer = &server.issuer;
    let mut response = json!({
        "request_code": request_code,
        "token_endpoint": issuer.join(routes::TOKEN),
        "expires_in": lifetime.as_secs(),
        "poll_interval": server.lifetimes.poll_interval.get().as_secs(),
        "poll_sse_endpoint": issuer.join(routes::AGENT_EVENTS),
        "poll_ws_endpoint": issuer.join(routes::AGENT_SOCKET).replacen("http", "ws", 1),
    });
    // A request that policy has approved needs nobody's attention.
    if let (Some(members), approvals::State::Pending) = (response.as_object_mut(), approval.state) {
        members.insert("user_approval_endpoint".to_owned(), approval.url(&server).into());
    }
    Ok(Json(response))
}

fn lifetime(server: &Server, timeout: Option<&str>) -> Result<Duration> {
    let longest = server.lifetimes.approval.get();
    match timeout.map(str::parse::<u64>) {
        None => Ok(longest),
        Some(Ok(seconds @ MIN_TIMEOUT_SECONDS..)) => Ok(longest.min(Duration::from_secs(seconds))),
        Some(Err(error)) if *error.kind() == IntErrorKind::PosOverflow => Ok(longest),
        Some(_) => Err(invalid_request(format!(
            "`timeout` must be a whole number, and the minimum is {MIN_TIMEOUT_SECONDS} seconds"
        ))),
    }
}

/// Another vendor's resource may have put the agent's text in the reason as it came.
fn step(challenge: &VerifiedChallenge, within: Option<&Line>) -> Step {
    let shown = |words| text::plain(words, MAX_SHOWN_CHARS);
    let fields = challenge.fields.iter().map(|it| Field::new(shown(&it.name), shown(&it.value)));
    Step {
        reason: shown(&challenge.reason),
        fields: fields.collect(),
        digest: challenge.digest.clone(),
        instance_id: within.map(|line| line.own.id.clone()),
    }
}

/// By what the person would see, not by the digest, which a space in the body would change.
fn fingerprint(challenge: &VerifiedChallenge) -> String {
    let (resource, scope) = (challenge.resource().id().canonical(), challenge.scope.to_string());
    let person = challenge.person().unwrap_or_default();
    let fields = challenge.fields.iter().flat_map(|field| [field.name.as_str(), &field.value]);
    let parts = [challenge.client_id.as_str(), person, resource, &scope, &challenge.reason];
    secret::hash_parts(parts.into_iter().chain(fields))
}
