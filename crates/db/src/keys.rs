//! Signing keys, stored encrypted under the master key.

use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sayso_protocol::jose::{KeySet, SigningKey};
use serde_json::{Value, json};

use crate::{Db, Error, Result};

/// The AES-256-GCM key that seals private keys. It is never stored in the database.
#[derive(Clone)]
pub struct MasterKey(Arc<RandomizedNonceKey>);

impl FromStr for MasterKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = STANDARD.decode(text.trim()).map_err(|_| Error::MalformedMasterKey)?;
        let key = RandomizedNonceKey::new(&AES_256_GCM, &bytes);
        Ok(Self(Arc::new(key.map_err(|_| Error::MalformedMasterKey)?)))
    }
}

impl MasterKey {
    /// A new key, in the form that [`MasterKey::from_str`] reads.
    pub fn generate() -> Result<String> {
        let mut bytes = [0; 32];
        aws_lc_rs::rand::fill(&mut bytes).map_err(|_| Error::Key)?;
        Ok(STANDARD.encode(bytes))
    }

    /// The purpose is authenticated, so that a key cannot be moved to another use.
    fn seal(&self, key: &SigningKey, purpose: &str) -> Result<String> {
        let mut sealed = key.to_pkcs8().map_err(|_| Error::Key)?;
        let nonce = self.0.seal_in_place_append_tag(Aad::from(purpose), &mut sealed);
        Ok(STANDARD.encode([nonce.map_err(|_| Error::Key)?.as_ref(), sealed.as_slice()].concat()))
    }

    fn unseal(&self, sealed: &str, purpose: &str) -> Option<SigningKey> {
        let mut bytes = STANDARD.decode(sealed).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        SigningKey::from_pkcs8(self.0.open_in_place(nonce, Aad::from(purpose), sealed).ok()?).ok()
    }
}

/// The keys for one purpose, such as access tokens or one resource's challenges.
pub struct Keyring {
    key: Arc<SigningKey>,
    key_set: Arc<KeySet>,
}

impl Keyring {
    /// Loads the keys for `purpose`, making the first if there is none.
    pub async fn open(db: &Db, master: &MasterKey, purpose: &str) -> Result<Self> {
        let mut tx = db.write().await?;
        tx.lock("signing keys").await?;
        let stored: Vec<(String, String)> =
            tx.all("SELECT purpose, sealed FROM signing_keys", &[]).await?;
        let mut own = None;
        // Every key is tried, so that a wrong master key cannot add one beside the others.
        for (its_purpose, sealed) in stored {
            let key = master.unseal(&sealed, &its_purpose).ok_or(Error::WrongMasterKey)?;
            own = own.or((its_purpose == purpose).then_some(key));
        }
        let key = match own {
            Some(key) => key,
            None => {
                let (key, now) = (SigningKey::generate().map_err(|_| Error::Key)?, tx.now());
                tx.execute(
                    "INSERT INTO signing_keys (id, purpose, sealed, created_at)
                     VALUES ($1, $2, $3, $4)",
                    &[&key.id(), &purpose, &master.seal(&key, purpose)?, &now],
                )
                .await?;
                key
            }
        };
        tx.commit().await?;
        let key_set = serde_json::from_value(json!({"keys": [key.public_jwk()]}));
        Ok(Self { key: Arc::new(key), key_set: Arc::new(key_set.map_err(|_| Error::Key)?) })
    }

    pub fn signer(&self) -> Arc<SigningKey> {
        Arc::clone(&self.key)
    }

    /// For checking our own signatures.
    pub fn key_set(&self) -> Arc<KeySet> {
        Arc::clone(&self.key_set)
    }

    /// The JWK Set to publish.
    pub fn public_keys(&self) -> Value {
        json!({"keys": [self.key.public_jwk()]})
    }
}
