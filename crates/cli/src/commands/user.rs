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
        #[command(flatten)]
        profile: ProfileInput,
        /// Print {"sub": …}
        #[arg(long)]
        json: bool,
    },
    /// Change where a person is notified, or their groups
    Set {
        name: String,
        #[command(flatten)]
        profile: ProfileInput,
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

#[derive(Args)]
struct ProfileInput {
    /// Where to mail requests. An empty value clears it
    #[arg(long)]
    email: Option<String>,
    /// Where to text requests, like +15555550100. An empty value clears it
    #[arg(long)]
    phone: Option<String>,
    /// A group that policy can name. Repeat it to give all their groups; an empty value is none
    #[arg(long = "group", value_name = "NAME")]
    groups: Option<Vec<String>>,
}

impl ProfileInput {
    /// `None` if nothing was given.
    fn read(self) -> Result<Option<admin::Profile>> {
        let Self { email, phone, groups } = self;
        let groups = groups.map(|all| all.into_iter().filter(|name| !name.is_empty()).collect());
        let is_given = email.is_some() || phone.is_some() || groups.is_some();
        let profile = admin::Profile { email, phone, groups };
        profile.check()?;
        Ok(is_given.then_some(profile))
    }
}

impl User {
    pub async fn run(self) -> Result<()> {
        let db = self.config.database().await?;
        match self.action {
            Action::Add { name, password, profile, json } => {
                let profile = profile.read()?;
                let sub = admin::add_person(&db, &name, &password.read()?).await?;
                if let Some(profile) = profile {
                    admin::set_profile(&db, &name, &profile).await?;
                }
                match json {
                    true => output::json(&json!({"sub": sub})),
                    false => output::line(format!("Added {name}, with the sub {sub}.")),
                }
            }
            Action::Set { name, profile } => {
                let profile = profile.read()?.context("give --email, --phone or --group")?;
                admin::set_profile(&db, &name, &profile).await?;
                output::line(format!("Changed {name}."))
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
