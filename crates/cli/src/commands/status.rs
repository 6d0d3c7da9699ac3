//! `sayso status`

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures_util::StreamExt;
use sayso_db::Clock;
use sayso_protocol::plan::PLAN_TYPE;
use sayso_protocol::tools::TOOLS_PATH;
use sayso_server::admin;
use serde_json::json;

use crate::laptop::client::ClientFile;
use crate::laptop::record::Record;
use crate::laptop::{CONFIG, DirOption, State, health, serve};
use crate::{Config, output};

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    directory: DirOption,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let state = self.directory.state()?;
        state.must_exist()?;
        state.folder().read_dir().with_context(|| {
            format!(
                "{} is closed to this process; run this outside `sayso run`",
                state.folder().display()
            )
        })?;
        let (config, is_running) = (Config::load(state.path(CONFIG))?, state.lock()?.is_none());
        config.database.must_exist()?;
        let (db, issuer) =
            (config.database.open(config.role, Clock::default()).await?, &config.settings.issuer);
        let listed = serve::person(&db).await?.context("nobody can log in yet; run `sayso up`")?;
        let (person, say) =
            (&listed.person, |line: String| if self.json { Ok(()) } else { output::line(line) });
        let mcp = config
            .apis
            .iter()
            .find(|it| it.group().is_some())
            .map(|it| it.resource().to_string())
            .unwrap_or_default();
        say(format!("Your pages    {issuer}\nFor clients   {mcp}\n\nServers"))?;

        let (mut checks, mut servers) =
            (health::check(&config, &db, person, PATIENCE, false), Vec::new());
        while let Some(health) = checks.next().await {
            say(format!("  {}", health.line()))?;
            servers.push(health);
        }
        servers.sort_by(|one, other| one.server.cmp(&other.server));
        let requests = admin::list_waiting(&db, &config.settings, &person.sub).await?;
        say(section(
            "Waiting for you",
            requests.iter().map(|it| format!("{}\n    {}", it.line(), it.url)),
        ))?;
        let mut plans = admin::list_works(&db, &config.settings.types, false).await?;
        plans.retain(|it| it.instance.get("type").is_some_and(|it| it == PLAN_TYPE));
        let page = |id: &str| issuer.join(&format!("/works/{id}"));
        say(section(
            "Active plans",
            plans
                .iter()
                .map(|it| format!("{}: {}\n    {}", it.client_name, it.headline(), page(&it.id))),
        ))?;

        let unreviewed = admin::unreviewed_tools(&db, &person.sub).await?;
        let mut notes = unguarded(&state, &mcp)?;
        notes.extend((unreviewed > 0).then(|| {
            format!(
                "Tools that ask until you review them: {unreviewed}, at {}",
                issuer.join(TOOLS_PATH)
            )
        }));
        notes.extend(
            (!listed.login.password).then(|| {
                "You have no password yet; open the link that `sayso up` prints".to_owned()
            }),
        );
        notes.extend((!is_running).then(|| {
            "Sayso is not running, so clients reach none of these servers; run `sayso up`"
                .to_owned()
        }));
        say(section("To do", notes.iter().cloned()))?;
        if self.json {
            let plans = plans.iter().map(|it| json!({"id": it.id, "agent": it.client_name, "summary": it.headline(), "expires_at": output::time(it.expires_at), "url": page(&it.id)}));
            output::json(
                &json!({"running": is_running, "issuer": issuer, "mcp": mcp, "servers": servers, "requests": requests, "plans": Vec::from_iter(plans), "to_do": notes}),
            )?;
        }
        ensure!(
            is_running && servers.iter().all(|it| it.problem.is_none()),
            "not everything is being served"
        );
        Ok(())
    }
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let lines = Vec::from_iter(lines);
    format!(
        "\n{title}\n  {}",
        if lines.is_empty() { "None".to_owned() } else { lines.join("\n  ") }
    )
}

/// The servers that a client still reaches by itself.
fn unguarded(state: &State, mcp: &str) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for path in Record::read(state)?.files.iter().filter(|it| it.exists()) {
        match ClientFile::read(path) {
            Ok(file) => {
                let enabled = file
                    .entries(mcp)
                    .into_iter()
                    .filter(|(origin, entry)| !file.is_disabled(origin, entry));
                let names = Vec::from_iter(enabled.map(|(origin, _)| origin.name)).join(", ");
                notes.extend((!names.is_empty()).then(|| {
                    format!(
                        "{} reaches {names} without Sayso; `sayso up --yes` moves each, or says why it cannot",
                        path.display()
                    )
                }));
            }
            Err(why) => notes.push(format!("{why:#}")),
        }
    }
    Ok(notes)
}
