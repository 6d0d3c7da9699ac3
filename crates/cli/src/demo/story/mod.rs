//! The story that `sayso demo` tells: a file for each chapter. Every line is checked before it is said.

mod booking;
mod browsing;
mod budget;
mod connecting;
mod delegating;
mod orders;
mod person;
mod planning;
mod reuse;
mod scene;
mod shopping;
mod step;
mod withdrawing;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use sayso_agent::Error;
use scene::Scene;

use super::stage::Stage;
use super::{Ports, Setup};
use crate::{output, signals};

/// So that a broken run fails, and does not hang a script.
const SCRIPTED_PATIENCE: Duration = Duration::from_secs(120);
/// The story learns of a decision before the person's browser has loaded the page that follows it.
const LAST_PAGE: Duration = Duration::from_secs(2);

pub async fn tell_story(interactive: bool) -> Result<()> {
    let stop_requested = signals::stop_requested()?;
    let directory = tempfile::Builder::new().prefix("sayso-demo-").tempdir();
    let directory = directory.context("cannot make a temporary directory")?;
    let setup = Setup {
        directory: directory.path().to_owned(),
        ports: Ports::free()?,
        tls: false,
        database: None,
    };
    let stage = Stage::start(&setup).await?;
    let courier = stage.cast.add_courier(stage.db()).await?;
    let mut scene = Scene::new(&setup, &stage.cast, &courier, interactive)?;
    let outcome = tokio::select! {
        outcome = chapters(&mut scene) => outcome,
        () = stop_requested => Err(anyhow!("it was interrupted")),
        () = tokio::time::sleep(SCRIPTED_PATIENCE), if !interactive => Err(anyhow!("it took too long")),
    };
    if interactive {
        tokio::time::sleep(LAST_PAGE).await;
    }
    stage.stop().await;

    let Err(error) = outcome else { return Ok(()) };
    let ending = match error.downcast_ref() {
        Some(Error::Denied) if interactive => "You said no, so the agent could not go on.",
        Some(Error::Expired) if interactive => "Time ran out, which counts as a no.",
        _ => return Err(error.context("the demo did not finish")),
    };
    output::line(format!("\n{ending} Run the demo again to see what a yes does."))
}

async fn chapters(scene: &mut Scene) -> Result<()> {
    output::line(
        "Alice has an AI agent, Concierge. The Corner Shop has an API that knows nothing of agents.\n\
         Sayso stands between them. All of it is running on this machine, in plain HTTP on loopback.",
    )?;
    output::line(scene.person.introduction())?;

    connecting::tell(scene).await?;
    browsing::tell(scene).await?;
    let approved = booking::tell(scene).await?;
    reuse::tell(scene, &approved).await?;
    let work = budget::tell(scene).await?;
    shopping::tell(scene, &work).await?;
    let errand = delegating::tell(scene, &work).await?;
    withdrawing::tell(scene, &work, &errand).await?;
    planning::tell(scene).await?;

    output::line(
        "\nThe agent did what was harmless freely, and what mattered only on Alice's say-so.\n\
         To try your own agent against this shop: sayso demo --serve --dir demo",
    )
}
