//! `sayso login`

use std::env;

use anyhow::{Context, Result};
use clap::Args;
use sayso_protocol::Identifier;

use crate::callback::Callback;
use crate::output;
use crate::shell::{CredentialsFile, Enrolment, LoginOptions};

const SECRET: &str = "SAYSO_CLIENT_SECRET";

#[derive(Args)]
pub struct Login {
    /// The API's address
    #[arg(value_name = "URL")]
    resource: Identifier,
    /// Use this client, with the secret in SAYSO_CLIENT_SECRET [default: register a new one]
    #[arg(long = "client", value_name = "CLIENT_ID", env = "SAYSO_CLIENT_ID", requires = "issuer")]
    client_id: Option<String>,
    /// The authorization server that the client belongs to
    #[arg(long, value_name = "URL", env = "SAYSO_ISSUER")]
    issuer: Option<Identifier>,
    /// Let the client act as itself, with its owner approving. Needs no browser
    #[arg(long, requires = "client_id")]
    as_itself: bool,
    /// Bind tokens to a key, even if the API does not require it
    #[arg(long)]
    dpop: bool,
    #[command(flatten)]
    options: LoginOptions,
    #[command(flatten)]
    credentials: CredentialsFile,
}

impl Login {
    pub async fn run(self) -> Result<()> {
        // A file that cannot be used is better found before the person has done their part.
        drop(self.credentials.open()?);
        let extra_ca = self.options.extra_ca()?;
        let enrolment = Enrolment::discover(&self.resource, self.issuer.clone(), extra_ca).await?;
        let callback = Callback::listen().await?;
        let mut account = match self.client_id.clone() {
            Some(id) => {
                let secret = env::var(SECRET).context(format!("put its secret in {SECRET}"))?;
                let account = enrolment.account(id, secret);
                let tried = enrolment.try_secret(&account).await;
                tried.context(format!("cannot log in with this --client and {SECRET}"))?;
                account
            }
            None => enrolment.register("Sayso command line", &callback.url()).await?,
        };
        account.uses_dpop |= self.dpop;
        if !self.as_itself {
            account.refresh_token =
                Some(enrolment.connect(&account, callback, !self.options.no_browser).await?);
        }
        self.credentials.open()?.save(account)?;
        output::line(format!("Saved. `sayso call` can now reach {}.", self.resource))
    }
}
