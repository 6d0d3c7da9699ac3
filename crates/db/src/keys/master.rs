//! Sealing private keys.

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

    /// The purpose is authenticated, so that a key cannot be moved to another use.
    pub(super) fn seal(&self, key: &SigningKey, purpose: &str) -> Result<String> {
        let mut sealed = key.to_pkcs8().map_err(|_| Error::Key)?;
        let nonce = self.0.seal_in_place_append_tag(Aad::from(purpose), &mut sealed);
        Ok(STANDARD.encode([nonce.map_err(|_| Error::Key)?.as_ref(), sealed.as_slice()].concat()))
    }

    pub(super) fn unseal(&self, sealed: &str, purpose: &str) -> Option<SigningKey> {
        let mut bytes = STANDARD.decode(sealed).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        SigningKey::from_pkcs8(self.0.open_in_place(nonce, Aad::from(purpose), sealed).ok()?).ok()
    }
}
