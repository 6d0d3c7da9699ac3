//! `sayso call`

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use http::Method;
use sayso_agent::{Agent, AgentBuilder, Error};
use sayso_bounds::Types;
use url::Url;

use super::content::Content;
use crate::callback::Callback;
use crate::shell::{Account, CredentialsFile, NoLogin, Opened, Spinner, Unsuccessful};
use crate::{files, output};

#[derive(Args)]
#[command(after_help = "Exit status: 3 denied, 4 expired, 5 out of bounds, 6 login needed, \
                        22 any other answer than 2xx")]
pub struct Call {
    #[arg(value_parser = |text: &str| text.to_uppercase().parse::<Method>())]
    method: Method,
    url: Url,
    #[command(flatten)]
    content: Content,
    /// Print the status and the headers before the body
    #[arg(short, long)]
    include: bool,
    /// The longest to wait for an approval [default: as long as the server allows]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(5..))]
    timeout: Option<u64>,
    /// If the call is out of bounds, ask for a work that covers it, within this JSON instance
    #[arg(long, value_name = "FILE")]
    ceiling: Option<PathBuf>,
    /// First have this JSON plan approved, so that the calls that it covers need no prompt
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Only print the approval link
    #[arg(long, env = "SAYSO_NO_BROWSER", value_parser = clap::builder::FalseyValueParser::new())]
    no_browser: bool,
    #[command(flatten)]
    credentials: CredentialsFile,
}

impl Call {
    pub async fn run(self) -> Result<()> {
        let (headers, body) = self.content.read()?;
        let spinner = Arc::new(Mutex::new(None));
        if let Some(path) = &self.plan {
            let proposed = self.propose(path, &spinner).await;
            drop(spinner.lock().map(|mut shown| shown.take()));
            proposed?;
        }
        let agent = self.agent(&spinner)?;
        let origin = self.url.origin().ascii_serialization();
        let mut request = agent.http().request(self.method, self.url);
        if let Some(body) = body {
            request = request.body(body);
        }
        let sent = agent.send(request.headers(headers)).await;
        drop(spinner.lock().map(|mut shown| shown.take()));

        let mut response = sent.map_err(with_advice)?;
        if wants_another_key(&response) {
            return Err(NoLogin(origin).into());
        }
        if self.include {
            output::line(format!("{:?} {}", response.version(), response.status()))?;
            for (name, value) in response.headers() {
                output::line(format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())))?;
            }
            output::line("")?;
        }
        let (mut is_mid_line, mut printer) = (false, BodyPrinter::new());
        while let Some(chunk) = response.chunk().await.context("the response broke off")? {
            printer.print(&chunk)?;
            is_mid_line = chunk.last().map_or(is_mid_line, |last| *last != b'\n');
        }
        printer.finish()?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        if is_mid_line {
            // The two streams often end up together, and the body must stay as it came.
            output::note("");
        }
        Err(Unsuccessful(status).into())
    }

    /// A plan serves every token of its agent, so nothing of it needs to be saved.
    async fn propose(&self, path: &Path, spinner: &Arc<Mutex<Option<Spinner>>>) -> Result<()> {
        let (plan, account) = (files::read_json(path)?, self.account(&self.credentials.open()?)?);
        let plan = serde_json::Value::get(&plan, "boundary").cloned().unwrap_or(plan);
        let request =
            self.builder(&account, spinner)?.build()?.plan(account.resource.as_str(), plan);
        let work = match account.refresh_token {
            None => request.start().await,
            Some(_) => {
                let callback = Callback::listen().await?;
                let login = request.login(&callback.url()).await.map_err(with_advice)?;
                let url = login.url().to_owned();
                output::note(format!("Decide on the plan at {url}"));
                if !self.no_browser {
                    // Not a task, since a text browser blocks until it is closed.
                    std::thread::spawn(move || webbrowser::open(&url));
                }
                login.finish(callback.arrival().await?).await
            }
        };
        output::note(format!("The plan {} has begun.", work.map_err(with_advice)?.id()));
        Ok(())
    }

    fn account(&self, file: &Opened) -> Result<Account> {
        Ok(file
            .covering(&self.url)
            .cloned()
            .ok_or_else(|| NoLogin(self.url.origin().ascii_serialization()))?)
    }

    fn builder(
        &self,
        account: &Account,
        spinner: &Arc<Mutex<Option<Spinner>>>,
    ) -> Result<AgentBuilder> {
        let spinner = Arc::clone(spinner);
        let mut builder = account
            .agent()?
            .open_browser(!self.no_browser)
            .on_note(|it| crate::output::note(format!("\nThey wrote: {it}")))
            .on_waiting(move |it| {
                if let Ok(mut shown) = spinner.lock() {
                    *shown = None;
                    *shown = Some(Spinner::start(it));
                }
            });
        if let Some(seconds) = self.timeout {
            builder = builder.approval_timeout(Duration::from_secs(seconds));
        }
        if let Some(path) = &self.ceiling {
            let ceiling = Types::builtin().instance(&files::read_json(path)?);
            builder = builder.ceiling(ceiling.with_context(|| path.display().to_string())?);
        }
        Ok(builder)
    }

    fn agent(&self, spinner: &Arc<Mutex<Option<Spinner>>>) -> Result<Agent> {
        let file = self.credentials.open()?;
        let account = self.account(&file)?;
        let builder = self.builder(&account, spinner)?;
        let Some(refresh_token) = account.refresh_token.clone() else {
            return Ok(builder.build()?);
        };

        // The file stays locked until the first refresh is saved, and not while a person decides.
        let (resource, locked) = (account.resource.clone(), Mutex::new(Some(file)));
        let credentials = self.credentials.clone();
        let agent = builder.on_refresh(move |_, token| {
            let account = Account { refresh_token: Some(token.to_owned()), ..account.clone() };
            let file = locked.lock().ok().and_then(|mut file| file.take());
            if let Err(error) =
                file.map_or_else(|| credentials.open(), Ok).and_then(|mut it| it.save(account))
            {
                output::note(format!("{error:#}; the next call will need `sayso login`"));
            }
        });
        let agent = agent.build()?;
        agent.restore_login(resource.as_str(), refresh_token)?;
        Ok(agent)
    }
}

/// A program gets the body as it came. A terminal would obey the control characters in it.
struct BodyPrinter {
    is_terminal: bool,
    /// The start of a character, or of a line ending, that the next chunk completes.
    unfinished: Vec<u8>,
}

impl BodyPrinter {
    fn new() -> Self {
        Self { is_terminal: io::stdout().is_terminal(), unfinished: Vec::new() }
    }

    fn print(&mut self, chunk: &[u8]) -> Result<()> {
        if !self.is_terminal {
            return output::bytes(chunk);
        }
        self.unfinished.extend(chunk);
        let broken = self.unfinished.utf8_chunks().last().map_or(0, |it| it.invalid().len());
        let waiting = broken + usize::from(self.unfinished.ends_with(b"\r"));
        let rest = self.unfinished.split_off(self.unfinished.len() - waiting);
        self.finish()?;
        self.unfinished = rest;
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        let text = String::from_utf8_lossy(&self.unfinished).replace("\r\n", "\n");
        output::bytes(output::visible(&text).as_bytes())
    }
}

/// The agent has tried a fresh token already, so only a new login can help.
fn wants_another_key(response: &reqwest::Response) -> bool {
    let demand = response.headers().get(http::header::WWW_AUTHENTICATE);
    response.status() == http::StatusCode::UNAUTHORIZED
        && demand.is_some_and(|it| it.as_bytes().starts_with(b"DPoP "))
}

fn with_advice(error: Error) -> anyhow::Error {
    match error {
        Error::LoginRequired { resource, .. } => NoLogin(resource).into(),
        // Its text has the cause already.
        Error::Transport(_) => anyhow::anyhow!("{error}"),
        other => other.into(),
    }
}
