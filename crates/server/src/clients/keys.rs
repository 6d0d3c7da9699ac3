//! Checking what a client has signed.

use std::sync::Arc;

use sayso_protocol::jose::{Jwt, KeySet};
use serde::Deserialize;

use super::{Client, StoredCredential};
use crate::Server;
use crate::error::{Error, Result};

impl Client {
    pub(super) fn has_keys(&self) -> bool {
        matches!(self.credential, StoredCredential::Keys(_) | StoredCredential::KeysAt(_))
    }

    /// The inner error says why this client cannot be taken to have signed `jwt`.
    pub(super) async fn verify(
        &self,
        server: &Server,
        jwt: &Jwt<'_>,
    ) -> Result<Result<(), String>> {
        let verdict = match &self.credential {
            StoredCredential::Keys(keys) => {
                jwt.verify(&KeySet::deserialize(keys).map_err(Error::internal)?)
            }
            StoredCredential::KeysAt(url) => {
                let (registrar, url) = (&server.registrar, url.as_str());
                let keys = registrar
                    .key_sets
                    .get_or_insert_with(url, || Ok::<_, Error>(Arc::default()))?;
                match keys.verify(jwt, &registrar.outbound, url, server.now()).await {
                    Ok(verdict) => verdict,
                    Err(why) => return Ok(Err(format!("has keys that cannot be read: {why}"))),
                }
            }
            _ => return Ok(Err("is from a client with no keys".to_owned())),
        };
        Ok(verdict.map_err(|problem| problem.to_string()))
    }
}
