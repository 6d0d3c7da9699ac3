//! `sayso account`, and the use of a person's account by another command.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use sayso_db::Clock;
use sayso_gateway::Api;
use sayso_server::admin::{self, AccountState};
use serde_json::json;

use super::ConfigFile;
use crate::{Config, output};

#[derive(Args)]
pub struct Account {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the accounts that people have linked, and those that wait to be revoked
    List {
        /// Only this person's
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Stop using an account, and have the server revoke it at its service
    Unlink { id: String },
}

impl Account {
    pub async fn run(self) -> Result<()> {
        let db = self.config.database().await?;
        match self.action {
            Action::List { user, json } => {
                let accounts = admin::list_accounts(&db, user.as_deref()).await?.into_iter();
                if json {
                    return output::json(&Vec::from_iter(accounts.map(|(username, it)| {
                        json!({
                            "account_id": it.id,
                            "sub": it.sub,
                            "username": username,
                            "resource": it.resource,
                            "name": it.name,
                            "state": it.state,
                            "failures": it.failures,
                            "linked_at": output::time(it.linked_at),
                        })
                    })));
                }
                let rows = accounts.map(|(username, it)| {
                    let state = match (it.state, it.failures) {
                        (AccountState::Linked, 0) => "linked",
                        (AccountState::Linked, _) => "cannot be renewed",
                        (AccountState::Lapsed, _) => "lapsed",
                        (AccountState::Unlinked, _) => "to be revoked",
                    };
                    [
                        it.id,
                        username,
                        it.resource.to_string(),
                        it.name.unwrap_or("-".to_owned()),
                        state.to_owned(),
                    ]
                });
                output::table(["ACCOUNT ID", "USER", "API", "NAME THERE", "STATE"], rows)
            }
            Action::Unlink { id } => {
                let (username, account) =
                    admin::unlink_account(&db, &admin::Party::Operator, &id).await?;
                sayso_db::let_others_notice().await;
                output::line(format!("Unlinked the account of {username} at {}.", account.resource))
            }
        }
    }
}

/// The `sub` and the token of the person whose account a command asks the API with.
pub async fn borrow(config: &Config, api: &Api, username: &str) -> Result<(String, String)> {
    let mut resources =
        config.settings.resources.iter().flat_map(|it| it.members.iter().chain([it]));
    ensure!(
        resources.any(|it| it.id == api.own_id() && it.account.is_some()),
        "--user needs an API with [api.account], and a `role` with the server"
    );
    config.database.must_exist()?;
    let db = config.database.open(config.role, Clock::default()).await?;
    let parts = (db, &config.master, &config.outbound);
    Ok(admin::borrow_token(parts, config.settings.clone(), &api.own_id(), username).await?)
}
