//! Client ID Metadata Documents: the client's id is a URL, and its metadata is found there.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use sayso_db::Json;
use sayso_net::{Peer, fetch_document};
use sayso_protocol::ErrorCode;
use serde_json::Value;
use url::Url;

use super::metadata::{Metadata, can_fetch, invalid};
use super::{SelfRegistration, count_for_address, count_in_all};
use crate::Server;
use crate::clients::{Registration, StoredCredential};
use crate::error::{Error, Result};

const MAX_ID_BYTES: usize = 512;

/// One login comes by several times, and should not cost a fetch each time.
const MIN_FRESHNESS: Duration = Duration::from_secs(60);

/// If `id` is a URL, brings that client's row up to date with its document.
pub async fn read_document(server: &Server, id: &str, peer: Peer) -> Result<()> {
    let Ok(url) = Url::parse(id) else { return Ok(()) };
    check_id(server, id, &url).map_err(refused)?;
    let query = "SELECT fresh_until, removed_at FROM clients WHERE id = $1";
    let known: Option<(Timestamp, Option<Timestamp>)> =
        server.db.read().optional(query, &[&id]).await?;
    match known {
        Some((_, Some(_))) => return Err(refused("the operator has removed this client")),
        Some((fresh_until, None)) if server.now() < fresh_until => return Ok(()),
        _ => {}
    }
    // Counted first, since a fetch that fails costs as much as one that does not.
    let mut tx = server.db.write().await?;
    count_for_address(server, &mut tx, peer).await?;
    if known.is_none() {
        count_in_all(server, &mut tx).await?;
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
    tx.execute(
        "INSERT INTO clients (id, credential, registration, created_at, fresh_until, unused_until)
         VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (id) DO UPDATE SET credential = $2, registration = $3, fresh_until = $5,
             unused_until = CASE WHEN clients.unused_until IS NOT NULL THEN $6 END",
        &[&id, &Json(credential), &Json(registration), &now, &fresh_until, &unused_until],
    )
    .await?;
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
        || !can_fetch(settings, url)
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
        return Err(invalid("`client_id` must be the document's own URL"));
    }
    if metadata.get("client_secret").is_some() {
        return Err(invalid("there must be no `client_secret`, since anyone can read it"));
    }
    let credential = match metadata.text("token_endpoint_auth_method")? {
        None | Some("none") => StoredCredential::None,
        Some("private_key_jwt") => metadata.keys(settings)?,
        Some(_) => {
            return Err(invalid("`token_endpoint_auth_method` must be none or private_key_jwt"));
        }
    };
    Ok((credential, metadata.registration()?))
}

fn refused(description: impl Into<String>) -> Error {
    Error::Refused(ErrorCode::InvalidClient, description.into())
}
