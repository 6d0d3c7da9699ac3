//! Clients that no operator added. They say who they are, and get nothing until a person consents.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use sayso_db::Tx;
use sayso_net::{Peer, fetch_document, read_body};
use sayso_protocol::{ErrorCode, grant, json, secret};
use serde_json::{Value, json};
use url::Url;

use super::server::{MAX_METADATA_BYTES, Server};
use crate::model::client::{Client, Registration, StoredCredential};
use crate::model::error::{Error, Result, invalid_request, unauthorized_client};
use crate::model::registration::{self, Metadata, SelfRegistration};
use crate::model::settings::Limits;
use crate::store::{attempts, clients};

const HOUR: Duration = Duration::from_secs(3600);
const MAX_ID_BYTES: usize = 512;
/// One login comes by several times, and should not cost a fetch each time.
const MIN_FRESHNESS: Duration = Duration::from_secs(60);

/// The client that an authorization request names, if today's settings would let it in.
pub async fn seeking_consent(server: &Server, id: &str, peer: Peer) -> Result<Client> {
    read_document(server, id, peer).await?;
    let client = clients::find(&mut server.db.read(), id).await?;
    let client = client.ok_or_else(|| {
        invalid_request(
            "`client_id` names no known client; one that registered itself must do so again",
        )
    })?;
    if client.registration.self_registered && client.document_url().is_none() {
        let admitted = server.registrar.settings.admit_dynamic(&client.registration);
        admitted.map_err(unauthorized_client)?;
    }
    Ok(client)
}

async fn count_for_address(limits: &Limits, tx: &mut Tx, peer: Peer) -> Result<()> {
    let name = ["registrations from", &peer.network().to_string()];
    match attempts::count(tx, &name, limits.registrations_per_address, HOUR).await? {
        Some(wait) => Err(Error::SlowDown("too many registrations from this address", wait)),
        None => Ok(()),
    }
}

/// Bounds the table, however many addresses a flood comes from.
async fn count_in_all(limits: &Limits, tx: &mut Tx) -> Result<()> {
    match attempts::count(tx, &["registrations"], limits.registrations, HOUR).await? {
        Some(wait) => Err(Error::SlowDown("too many clients have registered this hour", wait)),
        None => Ok(()),
    }
}

/// Dynamic client registration (RFC 7591).
pub async fn register(server: &Server, peer: Peer, body: Body) -> Result<Value> {
    let settings = &server.registrar.settings;
    if !settings.dynamic {
        return Err(Error::Denied("dynamic registration is off; ask the operator for a client id"));
    }
    let written = json::parse(&read_body(body, MAX_METADATA_BYTES).await?);
    let metadata =
        Metadata::new(written.map_err(|why| registration::invalid(format!("the body {why}")))?)?;
    let registration = metadata.registration()?;
    settings.admit_dynamic(&registration).map_err(registration::bad_redirect)?;
    let method = metadata.text("token_endpoint_auth_method")?.unwrap_or("client_secret_basic");
    let (credential, client_secret) = match method {
        "none" => (StoredCredential::None, None),
        "client_secret_basic" | "client_secret_post" => StoredCredential::new_secret(),
        "private_key_jwt" => (metadata.keys(settings)?, None),
        _ => {
            return Err(registration::invalid(
                "`token_endpoint_auth_method` must be none, client_secret_basic, \
                 client_secret_post or private_key_jwt",
            ));
        }
    };
    let grant_types = usable_grants(&metadata.list("grant_types")?, method);

    let mut tx = server.db.write().await?;
    count_for_address(&server.limits, &mut tx, peer).await?;
    count_in_all(&server.limits, &mut tx).await?;
    let (id, now) = (secret::id(), tx.now());
    let unused_until = now + server.lifetimes.unused_registration.get();
    let client = Client { id, owner: None, credential, registration };
    clients::insert(&mut tx, &client, Some(unused_until)).await?;
    tx.commit().await?;
    let Client { id, registration, .. } = client;
    tracing::Span::current().record("client_id", &id);

    let mut reply = json!({
        "client_id": id,
        "client_id_issued_at": now.as_second(),
        "client_secret": client_secret,
        "client_secret_expires_at": client_secret.as_ref().map(|_| 0),
        "client_name": registration.name,
        "redirect_uris": registration.redirect_uris,
        "token_endpoint_auth_method": method,
        "grant_types": grant_types,
        "dpop_bound_access_tokens": registration.requires_dpop.then_some(true),
        "response_types": ["code"],
        "scope": registration.direct_scopes,
        "jwks": metadata.get("jwks").filter(|_| method == "private_key_jwt"),
        "jwks_uri": metadata.get("jwks_uri").filter(|_| method == "private_key_jwt"),
    });
    if let Some(members) = reply.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    Ok(reply)
}

/// The two that every client has, and those of the others that its credential allows.
fn usable_grants(asked: &[&str], method: &str) -> Vec<&'static str> {
    let others = [
        (grant::TOKEN_EXCHANGE, true),
        (grant::AGENT_AUTHORIZATION, method != "none"),
        (grant::JWT_BEARER, method == "private_key_jwt"),
    ];
    let others = others.into_iter().filter(|(name, is_usable)| *is_usable && asked.contains(name));
    ["authorization_code", "refresh_token"].into_iter().chain(others.map(|it| it.0)).collect()
}

/// If `id` is a URL, brings that client's row up to date with its document.
pub async fn read_document(server: &Server, id: &str, peer: Peer) -> Result<()> {
    let Ok(url) = Url::parse(id) else { return Ok(()) };
    check_id(server, id, &url).map_err(refused)?;
    let known = clients::freshness(&mut server.db.read(), id).await?;
    match known {
        Some((_, Some(_))) => return Err(refused("the operator has removed this client")),
        Some((fresh_until, None)) if server.now() < fresh_until => return Ok(()),
        _ => {}
    }
    // Counted first, since a fetch that fails costs as much as one that does not.
    let mut tx = server.db.write().await?;
    count_for_address(&server.limits, &mut tx, peer).await?;
    if known.is_none() {
        count_in_all(&server.limits, &mut tx).await?;
    }
    tx.commit().await?;

    let fetched = fetch_document(&server.registrar.outbound, id, server.now()).await;
    let (json, freshness) = fetched
        .map_err(|why| refused(format!("the document at `client_id` cannot be read: {why}")))?;
    let (credential, registration) =
        describe(&server.registrar.settings, id, Arc::unwrap_or_clone(json))
            .map_err(|why| refused(format!("in the document at `client_id`, {why}")))?;

    let (mut tx, now) = (server.db.write().await?, server.now());
    let fresh_until = now + freshness.max(MIN_FRESHNESS);
    let unused_until = fresh_until + server.lifetimes.unused_registration.get();
    let client = Client { id: id.to_owned(), owner: None, credential, registration };
    clients::refresh(&mut tx, &client, fresh_until, unused_until).await?;
    Ok(tx.commit().await?)
}

fn check_id(server: &Server, id: &str, url: &Url) -> Result<(), String> {
    let settings = &server.registrar.settings;
    if !settings.metadata_documents {
        return Err("this server does not take a URL as `client_id`".to_owned());
    }
    // One spelling for each client, which also rules out dot segments.
    if id.len() > MAX_ID_BYTES
        || url.as_str() != id
        || url.path() == "/"
        || !registration::can_fetch(settings, url)
    {
        return Err(format!(
            "a URL as `client_id` must be https, in normal form, with a path, with no login or \
             fragment, and at most {MAX_ID_BYTES} bytes long"
        ));
    }
    if server.resources.find(id).is_some() {
        return Err("`client_id` is a resource, not a client".to_owned());
    }
    settings.admit(url)
}

fn describe(
    settings: &SelfRegistration,
    id: &str,
    json: Value,
) -> Result<(StoredCredential, Registration)> {
    let metadata = Metadata::new(json)?;
    if metadata.text("client_id")? != Some(id) {
        return Err(registration::invalid("`client_id` must be the document's own URL"));
    }
    if metadata.get("client_secret").is_some() {
        return Err(registration::invalid(
            "there must be no `client_secret`, since anyone can read it",
        ));
    }
    let credential = match metadata.text("token_endpoint_auth_method")? {
        None | Some("none") => StoredCredential::None,
        Some("private_key_jwt") => metadata.keys(settings)?,
        Some(_) => {
            return Err(registration::invalid(
                "`token_endpoint_auth_method` must be none or private_key_jwt",
            ));
        }
    };
    Ok((credential, metadata.registration()?))
}

fn refused(description: impl Into<String>) -> Error {
    Error::Refused(ErrorCode::InvalidClient, description.into())
}
