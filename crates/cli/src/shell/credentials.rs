//! The file in which logins are kept.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use sayso_agent::{Agent, AgentBuilder, Credential, SigningKey};
use sayso_protocol::Identifier;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::files;

#[derive(Args, Clone)]
pub struct CredentialsFile {
    /// Where logins are kept [default: ~/.sayso/credentials.json]
    #[arg(long = "credentials", value_name = "FILE", env = "SAYSO_CREDENTIALS")]
    path: Option<PathBuf>,
}

/// The file's contents, which no other process reads or changes until this is dropped. Two that
/// used one refresh token would look like a theft, and end the connection.
pub struct Opened {
    path: PathBuf,
    contents: Contents,
    _lock: File,
}

#[derive(Default, Serialize, Deserialize)]
struct Contents {
    accounts: Vec<Account>,
}

/// All that it takes to call one API.
#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub resource: Identifier,
    pub issuer: Identifier,
    pub client_id: String,
    pub client_secret: String,
    /// `None` if the client acts as itself.
    pub refresh_token: Option<String>,
    /// In PEM.
    pub extra_ca: Option<String>,
    pub uses_dpop: bool,
}

impl CredentialsFile {
    pub fn open(&self) -> Result<Opened> {
        let usual = || Some(std::env::home_dir()?.join(".sayso/credentials.json"));
        let path = self.path.clone().or_else(usual);
        let path = std::path::absolute(path.context("there is no home; give --credentials")?)?;
        files::create_directory(path.parent().unwrap_or(&path))?;
        // Not the file itself, which each change replaces.
        let lock = File::create(path.with_added_extension("lock"));
        let lock = lock.and_then(|file| file.lock().map(|()| file));
        let _lock = lock.with_context(|| format!("cannot lock {}", path.display()))?;
        let contents = if path.exists() { files::read_json(&path)? } else { Contents::default() };
        Ok(Opened { path, contents, _lock })
    }
}

impl Opened {
    /// The account at the innermost resource that holds `url`.
    pub fn covering(&self, url: &Url) -> Option<&Account> {
        let accounts = self.contents.accounts.iter().filter(|it| it.resource.covers(url));
        accounts.max_by_key(|it| it.resource.path().len())
    }

    pub fn save(&mut self, account: Account) -> Result<()> {
        self.contents.accounts.retain(|other| other.resource != account.resource);
        self.contents.accounts.push(account);
        files::replace(&self.path, &serde_json::to_string_pretty(&self.contents)?)
    }
}

impl Account {
    pub fn agent(&self) -> Result<AgentBuilder> {
        let credential = Credential::secret(&self.client_secret);
        let mut builder = Agent::builder(self.issuer.as_str(), &self.client_id, credential);
        if let Some(pem) = &self.extra_ca {
            builder = builder.extra_ca(pem);
        }
        // No access token outlives the process, so neither need its key.
        Ok(if self.uses_dpop { builder.dpop(SigningKey::generate()?) } else { builder })
    }
}
