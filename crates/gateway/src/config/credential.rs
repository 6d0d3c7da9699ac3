//! An API's `credential`, and reading it.

use std::path::Path;

use http::HeaderValue;
use serde::Deserialize;

use super::Secret;
use crate::proxy::{Credential, Mask, secrets_in};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CredentialConfig {
    header: String,
    #[serde(default)]
    prefix: String,
    secret: Secret,
}

impl CredentialConfig {
    /// The header, and what keeps it out of answers.
    pub fn read(&self, directory: &Path) -> Result<Credential, String> {
        let name =
            self.header.parse().map_err(|_| format!("`{}` is not a header name", self.header))?;
        let secret = self.secret.read(directory)?;
        let value = HeaderValue::try_from(self.prefix.clone() + &secret);
        let mut value = value.map_err(|_| "the credential must be one line of text")?;
        value.set_sensitive(true);
        Ok(Credential { name, value, mask: Mask::new(secrets_in(&self.prefix, &secret))? })
    }
}
