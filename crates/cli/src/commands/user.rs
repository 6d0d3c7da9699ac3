//! `sayso user`

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use sayso_server::admin;
use serde_json::{Value, json};

use super::ConfigFile;
use crate::config::inviter_named_in;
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
    /// Add a person, and print the link at which they set a passkey or a password
    Add {
        name: String,
        /// Instead, read their password from a pipe or file on standard input
        #[arg(long)]
        password_stdin: bool,
        #[command(flatten)]
        profile: ProfileInput,
        /// Print {"sub": …}, with the link as "invitation"
        #[arg(long)]
        json: bool,
    },
    /// Change where a person is notified, or their groups
    Set {
        name: String,
        #[command(flatten)]
        profile: ProfileInput,
    },
    /// List the people, with their state, groups and ways to log in
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Set a person's password, log them out everywhere, and lift a lockout
    Password {
        name: String,
        /// Read the password from a pipe or file on standard input
        #[arg(long, required = true)]
        password_stdin: bool,
    },
    /// Print a new link at which a person sets a passkey or a password
    Invite(Invitee),
    /// Remove a person's credentials, log them out, stop their agents, and print a new link
    Reset(Invitee),
    /// Log a person out, stop their agents, and let them neither log in nor be asked
    Disable { name: String },
    /// Let a disabled person log in again
    Enable { name: String },
    /// Change the name that a person, policy and commands use
    Rename { name: String, new_name: String },
}

#[derive(Args)]
struct Invitee {
    name: String,
    /// Print {"sub": …, "invitation": …, "invited_until": …}
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct ProfileInput {
    /// Where to mail requests. An empty value clears it
    #[arg(long)]
    email: Option<String>,
    /// Where to text requests, like +15555550100. An empty value clears it
    #[arg(long)]
    phone: Option<String>,
    /// A group that policy or `allow` can name. Repeat it to give all their groups; an empty value is none
    #[arg(long = "group", value_name = "GROUP")]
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
        let inviter = || inviter_named_in(&self.config.path);
        match self.action {
            Action::Add { name, password_stdin: false, profile, json } => {
                let profile = profile.read()?;
                let invitation =
                    admin::add_invited(&db, &admin::Party::Operator, &name, &inviter()?).await?;
                if let Some(profile) = profile {
                    admin::set_profile(&db, &admin::Party::Operator, &name, &profile).await?;
                }
                Invitee { name, json }.print("Added", &invitation)
            }
            Action::Add { name, password_stdin: true, profile, json } => {
                let profile = profile.read()?;
                let sub = admin::add_person(&db, &admin::Party::Operator, &name, &read_password()?)
                    .await?;
                if let Some(profile) = profile {
                    admin::set_profile(&db, &admin::Party::Operator, &name, &profile).await?;
                }
                match json {
                    true => output::json(&json!({"sub": sub})),
                    false => output::line(format!("Added {name}, with the sub {sub}.")),
                }
            }
            Action::Set { name, profile } => {
                let profile = profile.read()?.context("give --email, --phone or --group")?;
                admin::set_profile(&db, &admin::Party::Operator, &name, &profile).await?;
                sayso_db::let_others_notice().await;
                output::line(format!("Changed {name}."))
            }
            Action::List { json: true } => {
                output::json(&Vec::from_iter(admin::list_users(&db).await?.iter().map(to_json)))
            }
            Action::List { json: false } => {
                let rows = admin::list_users(&db).await?.into_iter().map(row);
                output::table(["SUB", "NAME", "STATE", "LOGIN", "GROUPS"], rows)
            }
            Action::Password { name, .. } => {
                admin::set_password(&db, &admin::Party::Operator, &name, &read_password()?).await?;
                output::line(format!("Set the password of {name}, who must log in again."))
            }
            Action::Invite(who) => who.print(
                "Invited",
                &admin::invite_person(&db, &admin::Party::Operator, &who.name, &inviter()?).await?,
            ),
            Action::Reset(who) => who.print(
                "Reset",
                &admin::reset_person(&db, &admin::Party::Operator, &who.name, &inviter()?).await?,
            ),
            Action::Disable { name } => {
                admin::disable_person(&db, &admin::Party::Operator, &name).await?;
                output::line(format!("Disabled {name}, and stopped their agents."))
            }
            Action::Enable { name } => {
                admin::enable_person(&db, &admin::Party::Operator, &name).await?;
                output::line(format!("Enabled {name}. Their agents stay stopped."))
            }
            Action::Rename { name, new_name } => {
                admin::rename_person(&db, &admin::Party::Operator, &name, &new_name).await?;
                sayso_db::let_others_notice().await;
                output::line(format!("Renamed {name} to {new_name}."))
            }
        }
    }
}

impl Invitee {
    fn print(&self, done: &str, invitation: &admin::Invitation) -> Result<()> {
        let (name, admin::Invitation { sub, link, expires_at }) = (&self.name, invitation);
        if self.json {
            let until = output::time(*expires_at);
            return output::json(&json!({"sub": sub, "invitation": link, "invited_until": until}));
        }
        output::line(format!(
            "{done} {name}. Give this link to them alone. It works once, until {expires_at:.0}.\n{link}"
        ))
    }
}

fn to_json(account: &admin::Listed) -> Value {
    let admin::Listed { person, login, .. } = account;
    json!({
        "sub": person.sub,
        "username": person.username,
        "state": account.state,
        "groups": account.groups,
        "email": person.email,
        "phone": person.phone,
        "language": person.language,
        "time_zone": person.time_zone,
        "login": {
            "password": login.password,
            "passkeys": login.passkeys,
            "company": login.company,
            "company_subject": login.company_subject,
        },
        "invited_until": account.invited_until.map(output::time),
        "disabled_at": person.disabled_at.map(output::time),
    })
}

fn row(admin::Listed { person, state, groups, login, .. }: admin::Listed) -> [String; 5] {
    let ways = [
        login.password.then(|| "password".to_owned()),
        (login.passkeys > 0).then(|| format!("passkeys: {}", login.passkeys)),
        login.company.map(|_| "company".to_owned()),
    ];
    let ways: Vec<_> = ways.into_iter().flatten().collect();
    [person.sub, person.username, state.to_owned(), ways.join(", "), groups.join(", ")]
}

fn read_password() -> Result<String> {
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
