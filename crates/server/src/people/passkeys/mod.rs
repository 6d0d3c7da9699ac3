//! Passkeys (WebAuthn): discoverable, and always with user verification.

mod assertion;
mod enrolment;
pub(super) mod store;

pub(super) use assertion::{challenge, check};
use axum::Json;
pub(super) use enrolment::Enrolment;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use webauthn_rs::Webauthn;

use super::ways::Refusal;
use crate::Server;
use crate::error::{Error, Result, invalid_request};
use crate::params::Params;

/// What the page's script asks for before it calls the browser.
pub(super) type Options = Result<Json<Value>>;

/// For the script, which cannot show an error page.
pub(super) fn out_of_date<T>(_: T) -> Error {
    Error::Denied("This page is out of date. Reload it and try again.")
}

fn relying_party(server: &Server) -> Result<&Webauthn> {
    let off = "Passkeys are off, because this server's address has no domain name.";
    server.logins.passkeys.as_ref().ok_or_else(|| invalid_request(off))
}

/// `members` replace those that the library chose.
fn options(handle: &str, mut public_key: Value, members: Value) -> Options {
    if let (Some(all), Value::Object(members)) = (public_key.as_object_mut(), members) {
        all.extend(members);
    }
    Ok(Json(json!({"ceremony": handle, "publicKey": public_key})))
}

fn credential<T: DeserializeOwned>(form: &Params) -> Result<T, Refusal> {
    let read = form.require_json("credential").ok().and_then(|it| serde_json::from_value(it).ok());
    read.ok_or_else(|| Refusal::invalid("The browser sent no passkey. Passkeys need JavaScript."))
}

fn stale() -> Refusal {
    Refusal::forbidden("That passkey request has expired or was not for this page. Try again.")
}
