//! Sealing private keys and other secrets.

use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sayso_protocol::jose::SigningKey;

use crate::{Error, Result};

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

    /// The purpose is authenticated, so that what is sealed cannot be moved to another use.
    pub fn seal(&self, mut content: Vec<u8>, purpose: &str) -> Result<String> {
        let nonce = self.0.seal_in_place_append_tag(Aad::from(purpose), &mut content);
        Ok(STANDARD.encode([nonce.map_err(|_| Error::Key)?.as_ref(), content.as_slice()].concat()))
    }

    pub fn unseal(&self, sealed: &str, purpose: &str) -> Option<Vec<u8>> {
        let mut bytes = STANDARD.decode(sealed).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        Some(self.0.open_in_place(nonce, Aad::from(purpose), sealed).ok()?.to_vec())
    }

    pub(super) fn seal_key(&self, key: &SigningKey, purpose: &str) -> Result<String> {
        self.seal(key.to_pkcs8().map_err(|_| Error::Key)?, purpose)
    }

    pub(super) fn unseal_key(&self, sealed: &str, purpose: &str) -> Option<SigningKey> {
        SigningKey::from_pkcs8(&self.unseal(sealed, purpose)?).ok()
    }
}
