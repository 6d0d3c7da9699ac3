//! Clients that no operator added. They say who they are, and get nothing until a person consents.

mod document;
mod dynamic;
mod metadata;
mod settings;

use std::sync::Arc;
use std::time::Duration;

pub use document::read_document;
pub use dynamic::register;
use quick_cache::sync::Cache;
use sayso_db::Tx;
use sayso_net::{Keys, Outbound, Peer};
pub use settings::SelfRegistration;

use super::Client;
use crate::error::{Error, Result, invalid_request, unauthorized_client};
use crate::{Server, attempts};

const MAX_METADATA_BYTES: usize = 16 * 1024;
const CACHED_KEY_SETS: usize = 256;
const HOUR: Duration = Duration::from_secs(3600);

pub struct Registrar {
    pub settings: SelfRegistration,
    /// For URLs that a client chose.
    pub(super) outbound: Outbound,
    pub(super) key_sets: Cache<String, Arc<Keys>>,
}

impl Registrar {
    pub fn new(settings: SelfRegistration, outbound: &Outbound) -> Self {
        let outbound =
            outbound.for_strangers(MAX_METADATA_BYTES, settings.dangerously_fetch_from_loopback);
        Self { settings, outbound, key_sets: Cache::new(CACHED_KEY_SETS) }
    }
}

/// The client that an authorization request names, if today's settings would let it in.
pub async fn seeking_consent(server: &Server, id: &str, peer: Peer) -> Result<Client> {
    read_document(server, id, peer).await?;
    let client = super::find(&mut server.db.read(), id).await?;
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

/// Saves a client from pruning, since a person's records are about to name it.
pub async fn keep(tx: &mut Tx, client: &Client) -> Result<()> {
    let keep = "UPDATE clients SET unused_until = NULL WHERE id = $1";
    if client.registration.self_registered && tx.execute(keep, &[&client.id]).await? == 0 {
        return Err(invalid_request("this registration has lapsed; start again from the agent"));
    }
    Ok(())
}

async fn count_for_address(server: &Server, tx: &mut Tx, peer: Peer) -> Result<()> {
    let name = ["registrations from", &peer.network().to_string()];
    match attempts::count(tx, &name, server.limits.registrations_per_address, HOUR).await? {
        Some(wait) => Err(Error::SlowDown("too many registrations from this address", wait)),
        None => Ok(()),
    }
}

/// Bounds the table, however many addresses a flood comes from.
async fn count_in_all(server: &Server, tx: &mut Tx) -> Result<()> {
    match attempts::count(tx, &["registrations"], server.limits.registrations, HOUR).await? {
        Some(wait) => Err(Error::SlowDown("too many clients have registered this hour", wait)),
        None => Ok(()),
    }
}
