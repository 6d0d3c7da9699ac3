//! The page at which a client sends a person to connect it.

use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, Uri};
use sayso_net::Peer;
use sayso_protocol::ErrorCode;
use sayso_protocol::Identifier;

use super::Page;
use super::error::PageError;
use super::linking;
use crate::flows::consent::AuthorizationRequest;
use crate::flows::works::Subject;
use crate::flows::{consent, register};
use crate::http::Shared;
use crate::model::client::Client;
use crate::model::consent::Callback;
use crate::model::error::Error;
use crate::model::params::Params;
use crate::model::paths;
use crate::model::session::Session;
use crate::store::requests;

pub async fn authorize(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    uri: Uri,
) -> Page {
    let query = Params::from_query(&uri)?;
    // Until the callback is known to be the client's own, errors stay on our page.
    let client = register::seeking_consent(&server, query.require("client_id")?, peer).await?;
    let request_uri = query.get("request_uri");
    let pushed = match request_uri {
        Some(request_uri) => {
            Some(requests::pushed(&mut server.db.read(), request_uri, &client.id).await?)
        }
        None => None,
    };
    let params = pushed.as_ref().unwrap_or(&query);
    let callback = Callback::read(&client, params)?;
    let answer = |error| refuse(&server.issuer, &callback, &client, error);
    let session = Session::find(&server, &headers).await?;
    let subject = session.as_ref().map_or(Subject::Unknown, |it| Subject::Person(&it.person.sub));
    let request = match AuthorizationRequest::read(&server, &client, params, subject).await {
        Ok(request) => request,
        Err(error) => return answer(error),
    };
    let here = format!("{}?{}", paths::AUTHORIZE, uri.query().unwrap_or_default());
    let Some(session) = session else { return Err(PageError::LoginNeeded(here)) };
    if query.get(linking::SKIPPED).is_none()
        && let Some(detour) =
            linking::if_needed(&server, &session, &request.resource, &here).await?
    {
        return Ok(detour);
    }
    match consent::begin(&server, &client, &session, request, callback.clone(), request_uri).await {
        Ok(approval) => Ok(Redirect::to(&approval.url(&server.site)).into_response()),
        // The agent can do nothing about this, and the person must read whom to ask.
        Err(error @ Error::Refused(ErrorCode::AccessDenied, _)) => Err(error.into()),
        Err(error) => answer(error),
    }
}

/// Answers a request that no person has seen. Anyone can register any site, so sending the
/// browser there would make this an open redirector (RFC 9700, section 4.11.2).
pub fn refuse(issuer: &Identifier, callback: &Callback, client: &Client, error: Error) -> Page {
    if client.registration.self_registered && !callback.is_loopback() {
        return Err(error.into());
    }
    Ok(Redirect::to(&callback.with_error(issuer, &error)).into_response())
}
