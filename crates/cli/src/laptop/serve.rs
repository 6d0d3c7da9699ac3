//! What `sayso up` does in the terminal while it serves: progress, the invitation, pairing, and requests.

use std::collections::HashSet;
use std::convert::Infallible;
use std::io::IsTerminal;
use std::time::Duration;
use std::{env, process};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use qrcode::QrCode;
use qrcode::render::unicode::Dense1x2;
use sayso_db::Db;
use sayso_protocol::tools::TOOLS_PATH;
use sayso_protocol::{Identifier, text};
use sayso_server::admin::{self, Inviter, Listed, Party, Person};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::record::Record;
use super::{READY, State, health};
use crate::{Config, files, output};

/// After this, it is ready without the servers that are still starting.
const READY_WITHIN: Duration = Duration::from_secs(10);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
/// A first start may download a package.
const START_PATIENCE: Duration = Duration::from_secs(180);
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
const PAIRING_LIFETIME: Duration = Duration::from_mins(10);
const OPENER: &str = "invitation.html";

pub struct Terminal<'a> {
    pub state: &'a State,
    pub config: &'a Config,
    pub db: &'a Db,
    pub mcp: &'a str,
    pub opens_browser: bool,
    /// Whether to pair a phone, though one has been.
    pub pairs_again: bool,
}

/// The first one, since this is one person's Sayso.
pub async fn person(db: &Db) -> Result<Option<Listed>> {
    Ok(admin::list_users(db)
        .await?
        .into_iter()
        .filter(|it| it.person.disabled_at.is_none())
        .min_by_key(|it| it.person.sub.clone()))
}

impl Terminal<'_> {
    /// Goes on until it fails.
    pub async fn run(&self) -> Result<Infallible> {
        let (person, invitation) = self.invite().await?;
        let started = Notify::new();
        let talking = async {
            let _ = timeout(READY_WITHIN, started.notified()).await;
            self.welcome(&person, invitation).await?;
            tokio::try_join!(self.pair(&person), self.show_requests(&person))
                .map(|((), never)| never)
        };
        let starting = async { self.start_servers(&person).await.map(|()| started.notify_one()) };
        tokio::try_join!(starting, talking).map(|((), never)| never)
    }

    fn inviter(&self) -> Inviter {
        Inviter {
            issuer: self.config.settings.issuer.clone(),
            lifetime: self.config.settings.lifetimes.invitation.get(),
        }
    }

    /// Gives a link unless the person can log in on this machine.
    async fn invite(&self) -> Result<(Person, Option<String>)> {
        let invitation = match person(self.db).await? {
            Some(it) if it.login.password => return Ok((it.person, None)),
            Some(it) => {
                admin::invite_person(
                    self.db,
                    &Party::Operator,
                    &it.person.username,
                    &self.inviter(),
                )
                .await?
            }
            None => {
                let name = ["USER", "USERNAME"]
                    .iter()
                    .find_map(|it| env::var(it).ok())
                    .map(|it| text::plain(&it, 60))
                    .filter(|it| !it.is_empty());
                admin::add_invited(
                    self.db,
                    &Party::Operator,
                    name.as_deref().unwrap_or("me"),
                    &self.inviter(),
                )
                .await?
            }
        };
        Ok((
            person(self.db).await?.context("the person has been removed")?.person,
            Some(invitation.link),
        ))
    }

    async fn start_servers(&self, person: &Person) -> Result<()> {
        let (mut starting, mut checks) = (
            health::names(self.config),
            health::check(self.config, self.db, person, START_PATIENCE, true),
        );
        output::line(format!("Starting {}", starting.join(", ")))?;
        loop {
            match timeout(PROGRESS_INTERVAL, checks.next()).await {
                Ok(Some(health)) => {
                    starting.retain(|it| *it != health.server);
                    output::line(format!("  {}", health.line()))?;
                }
                Ok(None) => return Ok(()),
                Err(_) => output::line(format!("  … still waiting for {}", starting.join(", ")))?,
            }
        }
    }

    /// Returns once the person has a password.
    async fn welcome(&self, person: &Person, invitation: Option<String>) -> Result<()> {
        let issuer = &self.config.settings.issuer;
        let describe = |invitation: Option<&String>| {
            let mut all = json!({"issuer": issuer, "mcp": self.mcp, "username": person.username, "pid": process::id()});
            all.as_object_mut()
                .into_iter()
                .zip(invitation)
                .for_each(|(all, link)| drop(all.insert("invitation".to_owned(), json!(link))));
            files::replace(&self.state.path(READY), &format!("{all:#}\n"))
        };
        output::line(format!(
            "\nYour pages    {issuer}\nFor clients   {}\nStop with Ctrl-C.\n",
            self.mcp
        ))?;
        if let Some(link) = &invitation {
            output::line(format!(
                "Choose a password for {}. Give this link to no agent:\n  {link}\n",
                person.username
            ))?;
            self.open(link)?;
            describe(Some(link))?;
            self.until(|it| it.login.password).await?;
        }
        files::remove(&self.state.path(OPENER))?;
        describe(None)?;
        match admin::unreviewed_tools(self.db, &person.sub).await? {
            0 => Ok(()),
            count => {
                output::line(format!("Tools to review: {count}, at {}", issuer.join(TOOLS_PATH)))
            }
        }
    }

    /// By way of a file, since any process can read a browser's command line.
    fn open(&self, link: &str) -> Result<()> {
        let has_screen =
            ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"].iter().any(|it| env::var_os(it).is_some());
        if self.opens_browser && (has_screen || !cfg!(target_os = "linux")) {
            let (path, link) =
                (self.state.path(OPENER), html_escape::encode_double_quoted_attribute(link));
            files::replace(
                &path,
                &format!(
                    r#"<!doctype html><title>Sayso</title><meta http-equiv="refresh" content="0;url={link}">"#
                ),
            )?;
            // Not a task, since a text browser blocks until it is closed.
            std::thread::spawn(move || webbrowser::open(&path.display().to_string()));
        }
        Ok(())
    }

    async fn until(&self, is_so: impl Fn(&Listed) -> bool) -> Result<Listed> {
        loop {
            if let Some(listed) = person(self.db).await?.filter(&is_so) {
                return Ok(listed);
            }
            sleep(LOOK_INTERVAL).await;
        }
    }

    async fn pair(&self, person: &Person) -> Result<()> {
        let Some(url) = &self.config.settings.public_url else { return Ok(()) };
        let listener =
            self.config.public.as_ref().map(|it| it.address().to_string()).unwrap_or_default();
        output::line(format!("Lead your tunnel from {url} to http://{listener}"))?;
        let (mut record, passkeys) =
            (Record::read(self.state)?, self.until(|_| true).await?.login.passkeys);
        // A passkey holds for one host name, which many tunnels change at each start.
        if record.paired.as_deref() == Some(url.as_str()) && passkeys > 0 && !self.pairs_again {
            return Ok(());
        }
        let inviter = Inviter { issuer: Identifier::clone(url), lifetime: PAIRING_LIFETIME };
        let link =
            admin::invite_person(self.db, &Party::Operator, &person.username, &inviter).await?.link;
        output::line(
            "\nTo pair your phone, scan this within ten minutes, add a passkey, and turn on notifications:",
        )?;
        output::verbatim(&qr_code(&link)?)?;
        output::line(format!("  {link}\n"))?;
        if self.until(|it| it.invited_until.is_none()).await?.login.passkeys <= passkeys {
            return output::line("No phone was paired. Run this again for a new code.");
        }
        record.paired = Some(url.to_string());
        record.save(self.state)?;
        output::line("Your phone is paired.")
    }

    async fn show_requests(&self, person: &Person) -> Result<Infallible> {
        let mut shown = HashSet::new();
        loop {
            // Serving goes on while the database is busy, or the terminal gone.
            if let Ok(waiting) =
                admin::list_waiting(self.db, &self.config.settings, &person.sub).await
            {
                for it in waiting.iter().filter(|it| !shown.contains(&it.url)) {
                    let _ = output::line(format!("{}\n  {}", it.line(), it.url));
                }
                shown = waiting.into_iter().map(|it| it.url).collect();
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
}

/// Black on white whatever the terminal's colours, since some cameras read no other.
fn qr_code(link: &str) -> Result<String> {
    let code = QrCode::new(link)?.render::<Dense1x2>().build();
    let coloured = |line: &str| {
        if std::io::stdout().is_terminal() {
            format!("\x1b[30;107m{line}\x1b[0m")
        } else {
            line.to_owned()
        }
    };
    Ok(Vec::from_iter(code.lines().map(coloured)).join("\n"))
}
