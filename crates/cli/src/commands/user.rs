//! `sayso user`

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use sayso_server::admin;
use serde_json::json;

use super::ConfigFile;
use crate::output;

/// Well above the longest password, which the server limits.
const MAX_INPUT_BYTES: u64 = 16 * 1024;

#[derive(Args)]
pub struct User {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Add a person who logs in with a password
    Add {
        name: String,
        #[command(flatten)]
        password: PasswordInput,
        /// Print {"sub": …}
        #[arg(long)]
        json: bool,
    },
    /// List the people
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Set a person's password, log them out everywhere, and lift a lockout
    Password {
        name: String,
        #[command(flatten)]
        password: PasswordInput,
    },
}

#[derive(Args)]
struct PasswordInput {
    /// Read the password from a pipe or file on standard input
    #[arg(long, required = true)]
    password_stdin: bool,
}

impl User {
    pub async fn run(self) -> Result<()> {
        let db = self.config.database().await?;
        match self.action {
            Action::Add { name, password, json } => {
                let sub = admin::add_person(&db, &name, &password.read()?).await?;
                match json {
                    true => output::json(&json!({"sub": sub})),
                    false => output::line(format!("Added {name}, with the sub {sub}.")),
                }
            }
            Action::List { json: true } => output::json(&admin::list_people(&db).await?),
            Action::List { json: false } => {
                let people = admin::list_people(&db).await?.into_iter();
                output::table(["SUB", "NAME"], people.map(|person| [person.sub, person.username]))
            }
            Action::Password { name, password } => {
                admin::set_password(&db, &name, &password.read()?).await?;
                output::line(format!("Set the password of {name}, who must log in again."))
            }
        }
    }
}

impl PasswordInput {
    fn read(self) -> Result<String> {
        ensure!(
            !io::stdin().is_terminal(),
            "a terminal would show the password; pipe it in, or add `< FILE`"
        );
        let mut bytes = Vec::new();
        io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut bytes)?;
        let text = str::from_utf8(&bytes).ok().context("the password is not one line of UTF-8")?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).to_owned())
    }
}
