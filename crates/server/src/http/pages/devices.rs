//! Turning Web Push on and off in a browser.

use axum::Json;
use axum::extract::State;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::flows::channels::push;
use crate::flows::credentials;
use crate::flows::server::Server;
use crate::http::Shared;
use crate::model::error::{Error, Result};
use crate::model::params::Params;
use crate::model::session::Session;
use crate::store::outbox;

/// The key to subscribe with, which is null if there is no Web Push for this visitor.
pub async fn list(State(server): Shared, headers: HeaderMap) -> Result<Json<Value>> {
    let mut sql = server.db.read();
    if let Some(keys) = &server.courier.push_keys
        && let Some(Session { person, .. }) = Session::find(&server, &headers).await?
    {
        let (key, devices) = (keys.signer(), outbox::devices_of(&mut sql, &person.sub).await?);
        let list = json!({"key": push::public_key(&key), "key_id": key.id(), "devices": devices});
        return Ok(Json(list));
    }
    Ok(Json(json!({"key": null, "devices": []})))
}

async fn sender(server: &Server, headers: &HeaderMap, form: &Params) -> Result<Session> {
    match Session::find(server, headers).await? {
        Some(session) if session.check_form(server, headers, form).is_ok() => Ok(session),
        _ => Err(Error::LoggedOut),
    }
}

pub async fn subscribe(
    State(server): Shared,
    headers: HeaderMap,
    form: Params,
) -> Result<StatusCode> {
    credentials::subscribe(&server, &sender(&server, &headers, &form).await?, &form).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn unsubscribe(
    State(server): Shared,
    headers: HeaderMap,
    form: Params,
) -> Result<StatusCode> {
    let session = sender(&server, &headers, &form).await?;
    credentials::unsubscribe(&server.db, &session, form.require("id")?).await?;
    Ok(StatusCode::NO_CONTENT)
}
