//! Using a passkey. Each challenge is for one page, so an assertion can approve nothing else.

use axum::Extension;
use axum::extract::State;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderMap;
use sayso_net::Peer;
use serde_json::json;
use webauthn_rs::prelude::{PublicKeyCredential, Uuid};

use super::{Options, credential, options, out_of_date, relying_party, stale, store};
use crate::error::Error;
use crate::params::Params;
use crate::people::Session;
use crate::people::browser::BrowserKey;
use crate::people::ceremony::Ceremony;
use crate::people::login::next_page;
use crate::people::ways::{Checked, Login, Method, Refusal};
use crate::{Server, Shared};

const PURPOSE: &str = "use a passkey";

pub(in crate::people) async fn challenge(
    State(server): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    form: Params,
) -> Options {
    let browser = &BrowserKey::of_form(&server, &headers, &form).map_err(out_of_date)?;
    let started = relying_party(&server)?.start_discoverable_authentication();
    let (request, state) = started.map_err(Error::internal)?;
    // So that a browser that confirms offers no other account's passkeys.
    let own = match (form.get("confirming"), Session::find(&server, &headers).await?) {
        (Some(_), Some(session)) => store::of(&mut server.db.read(), &session.person.sub).await?,
        _ => Vec::new(),
    };
    let own = own.iter().map(|it| URL_SAFE_NO_PAD.encode(it.key.cred_id()));
    let own: Vec<_> = own.map(|id| json!({"type": "public-key", "id": id})).collect();
    let ceremony = Ceremony { server: &server, browser, purpose: &[PURPOSE, next_page(&form)] };
    let handle = ceremony.begin(peer, state).await?;
    options(&handle, json!(request.public_key), json!({"allowCredentials": own}))
}

/// Whose passkey answered the challenge that this browser got for `page`. `expected` is the
/// person who is logged in already, if they are only confirming.
pub(in crate::people) async fn check(
    server: &Server,
    browser: &BrowserKey,
    page: &str,
    expected: Option<&str>,
    form: &Params,
) -> Checked<Login> {
    let party = relying_party(server)?;
    let answer: PublicKeyCredential = match credential(form) {
        Ok(answer) => answer,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let ceremony = Ceremony { server, browser, purpose: &[PURPOSE, page] };
    let Some(state) = ceremony.finish(form.get("ceremony")).await? else { return Ok(Err(stale())) };

    let refused = || Ok(Err(Refusal::forbidden("That passkey is not accepted here.")));
    let mut tx = server.db.write().await?;
    let Some((sub, epoch, mut passkey)) = store::hold(&mut tx, answer.get_credential_id()).await?
    else {
        return refused();
    };
    let owner = Uuid::parse_str(&sub).map_err(Error::internal)?;
    // Only where the person was named beforehand may it be absent (WebAuthn, section 7.2).
    let handle = answer.get_user_unique_id().filter(|it| !it.is_empty());
    if handle.map_or(expected.is_none(), |claimed| claimed != owner.as_bytes()) {
        return refused();
    }
    match party.finish_discoverable_authentication_v2(&answer, state, &passkey.key) {
        Ok(result) => passkey.key.update_credential(&result),
        Err(error) => {
            tracing::info!(%error, sub, "a passkey was refused");
            return refused();
        }
    };
    store::used(&mut tx, &passkey).await?;
    tx.commit().await?;
    Ok(Ok(Login { sub, epoch, method: Method::Passkey, time: server.now() }))
}
