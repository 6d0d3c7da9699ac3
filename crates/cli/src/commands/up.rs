//! `sayso up` and `sayso down`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use sayso_db::Clock;
use sayso_protocol::Identifier;

use crate::config::public_url_problem;
use crate::laptop::client::{self, ClientFile};
use crate::laptop::draft::Draft;
use crate::laptop::record::{Origin, Record};
use crate::laptop::serve::Terminal;
use crate::laptop::{CONFIG, DirOption, READY, State};
use crate::signals::Signals;
use crate::{App, Config, files, output};

#[derive(Args)]
pub struct Up {
    /// The MCP configuration of Claude Desktop, Claude Code, Cursor or VS Code [default: the last one, or all that are found]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    directory: DirOption,
    /// The port of your pages; clients get the next, and a tunnel the one after [default: the last one, or 8400]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=65533))]
    port: Option<u16>,
    /// Point the client at Sayso without asking. `sayso down` undoes that
    #[arg(long)]
    yes: bool,
    /// The https address of a tunnel, at which your pages are also served, for a phone
    #[arg(long, value_name = "URL")]
    public_url: Option<Identifier>,
    /// Show a code for one more phone
    #[arg(long, requires = "public_url")]
    pair: bool,
    /// Only print the invitation
    #[arg(long, env = "SAYSO_NO_BROWSER", value_parser = clap::builder::FalseyValueParser::new())]
    no_browser: bool,
}

impl Up {
    pub async fn run(self) -> Result<()> {
        if let Some(url) = &self.public_url
            && let Some(problem) =
                public_url_problem(url).or((!url.path().is_empty()).then_some("leave out its path"))
        {
            bail!("{url} cannot be the --public-url; {problem}");
        }
        let state = self.directory.state()?;
        let running = || {
            format!(
                "`sayso up` is running on {} already; see `sayso status`",
                state.folder().display()
            )
        };
        let lock = state
            .path(CONFIG)
            .exists()
            .then(|| state.create().and_then(|()| state.lock()?.with_context(running)))
            .transpose()?;
        let mut record = Record::read(&state)?;
        let clients = self.clients(&record)?;
        let mut draft = Draft::open(&state, self.port, self.public_url.as_ref())?;
        let is_chosen = self.yes || self.file.is_some() || record.files.is_empty();
        let may_run = |Origin { name, file, .. }: &Origin| {
            Ok(is_chosen
                || ask(&format!("{name} is new in {}. Run it behind Sayso?", file.display()))?
                    .unwrap_or(true))
        };
        draft.take_in(&state, &clients, &mut record, may_run).await?;
        let pointing = self.consent(&clients, &draft, &record)?;

        state.create()?;
        let _lock = lock.map_or_else(|| state.lock()?.with_context(running), Ok)?;
        let (signals, path) = (Signals::listen()?, state.path(CONFIG));
        files::remove(&state.path(READY))?;
        draft.write(&state)?;
        record.files = clients.into_iter().map(|it| it.path).collect();
        record.save(&state)?;
        state.prepare_home();
        let config = Config::load(&path)?;
        let app = App::start(Config::load(&path)?, Clock::default())
            .await
            .context("Sayso cannot start; if its port is taken, give another --port")?;
        let terminal = Terminal {
            state: &state,
            config: &config,
            db: app.db(),
            mcp: &draft.mcp,
            opens_browser: !self.no_browser,
            pairs_again: self.pair,
        };
        let serving = async {
            pointing.into_iter().try_for_each(|(file, moved)| {
                point(&state, &mut record, file, moved, &draft.mcp)
            })?;
            terminal.run().await.map(|never| match never {})
        };
        let outcome = tokio::select! {
            failed = serving => failed,
            () = signals.reload_until_stopped(&app, &path) => Ok(()),
        };
        let removed = files::remove(&state.path(READY));
        app.stop().await;
        outcome.and(removed)
    }

    fn clients(&self, record: &Record) -> Result<Vec<ClientFile>> {
        if let Some(path) = &self.file {
            return Ok(vec![ClientFile::read(path)?]);
        } else if !record.files.is_empty() {
            let others = client::find()?.into_iter().filter_map(|it| ClientFile::read(&it).ok());
            for file in
                others.filter(|it| !record.files.contains(&it.path) && !it.entries("").is_empty())
            {
                output::note(format!(
                    "{} has servers that are not behind Sayso; to add them, name it.",
                    file.path.display()
                ));
            }
            return record
                .files
                .iter()
                .filter(|it| it.exists())
                .map(|it| ClientFile::read(it))
                .collect();
        }
        let mut found = Vec::new();
        for path in client::find()? {
            let file = ClientFile::read(&path)?;
            let names = Vec::from_iter(file.entries("").into_iter().map(|(origin, _)| origin.name))
                .join(", ");
            if !names.is_empty() {
                output::line(format!("Found {names} in {}", path.display()))?;

                let is_wanted =
                    self.yes || ask("Run these behind Sayso?")?.unwrap_or(file.is_users());
                if !is_wanted {
                    output::note("They are left out. To run them, name the file or add --yes.");
                }
                found.extend(is_wanted.then_some(file));
            }
        }
        ensure!(
            !found.is_empty(),
            "there are no MCP servers of Claude Desktop, Claude Code, Cursor or VS Code to run; name the file"
        );
        Ok(found)
    }

    /// The files to point at Sayso, each with the entries that leave it.
    fn consent(
        &self,
        clients: &[ClientFile],
        draft: &Draft,
        record: &Record,
    ) -> Result<Vec<(PathBuf, Vec<Origin>)>> {
        let mut agreed = Vec::new();
        for file @ ClientFile { path, .. } in clients {
            let moved = Vec::from_iter(draft.served.iter().filter(|it| it.file == *path).cloned());
            let (names, shown) = (
                Vec::from_iter(moved.iter().map(|it| it.name.as_str())).join(", "),
                path.display(),
            );
            let question =
                format!("Replace {names} in {shown} by Sayso? `sayso down` puts the file back.");
            if file.has_namesake(&moved) {
                output::note(format!(
                    "{shown} is left as it is, because it has another server named sayso; rename that."
                ));
            } else if !moved.is_empty() && (self.yes || ask(&question)?.unwrap_or(false)) {
                agreed.push((path.clone(), moved));
            } else if !moved.is_empty() {
                output::note(format!(
                    "{shown} is left as it is, so its client still reaches {names} without asking you. To change that, add --yes."
                ));
            }
        }
        // Their port may have changed.
        let others = Vec::from_iter(
            record
                .pointed
                .keys()
                .filter(|it| it.exists() && agreed.iter().all(|(path, _)| path != *it))
                .cloned(),
        );
        agreed.extend(others.into_iter().map(|path| (path, Vec::new())));
        Ok(agreed)
    }
}

/// `None` without a terminal.
fn ask(question: &str) -> Result<Option<bool>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    output::note(format!("{question} [y/N]"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(Some(["y", "yes"].contains(&answer.trim().to_lowercase().as_str())))
}

/// The original is on disk before the file changes, and each is written whole or not at all.
fn point(
    state: &State,
    record: &mut Record,
    path: PathBuf,
    moved: Vec<Origin>,
    mcp: &str,
) -> Result<()> {
    let file = ClientFile::read(&path)?;
    let (text, pointed) = file.pointed(mcp, moved, record.pointed.get(&path))?;
    if text == file.text {
        return Ok(());
    }
    record.pointed.insert(path.clone(), pointed);
    record.save(state)?;
    files::rewrite(&path, &text)?;
    output::line(format!("{} now points at Sayso. Restart its client.", path.display()))
}

#[derive(Args)]
pub struct Down {
    #[command(flatten)]
    directory: DirOption,
}

impl Down {
    pub async fn run(self) -> Result<()> {
        let state = self.directory.state()?;
        state.must_exist()?;
        let _lock = stop(&state).await?;
        let (mut record, mut failures) = (Record::read(&state)?, Vec::new());
        if record.pointed.is_empty() {
            return output::line("No client's file points at Sayso.");
        }
        for path in Vec::from_iter(record.pointed.keys().cloned()) {
            let Some(pointed) = record.pointed.get(&path) else { continue };
            let text = match path.exists() {
                true => ClientFile::read(&path).and_then(|it| it.restored(pointed)),
                false => files::create_directory(path.parent().unwrap_or(&path))
                    .map(|()| pointed.original.clone()),
            };
            match text.and_then(|text| files::rewrite(&path, &text)) {
                Ok(()) => {
                    record.pointed.remove(&path);
                    record.save(&state)?;
                    output::line(format!(
                        "{} has its servers back. Restart its client.",
                        path.display()
                    ))?;
                }
                Err(why) => failures
                    .push(format!("{why:#}; mend the file, or remove it to get the original")),
            }
        }
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    }
}

/// Stops a running `sayso up`, and gives its lock.
async fn stop(state: &State) -> Result<std::fs::File> {
    let mut is_told = false;
    for _ in 0..600 {
        if let Some(lock) = state.lock()? {
            return Ok(lock);
        }
        #[cfg(unix)]
        if let (false, Ok(ready)) =
            (is_told, files::read_json::<serde_json::Value>(&state.path(READY)))
            && let Some(pid) = ready
                .get("pid")
                .and_then(|it| rustix::process::Pid::from_raw(it.as_i64()?.try_into().ok()?))
        {
            rustix::process::kill_process(pid, rustix::process::Signal::TERM)
                .context("cannot stop `sayso up`")?;
            is_told = true;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bail!("`sayso up` is still running; stop it with Ctrl-C, and run this again")
}
