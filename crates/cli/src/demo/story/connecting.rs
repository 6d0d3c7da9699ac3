//! The person connects the agent, by the authorization code flow.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::get;
use http::Uri;
use sayso_agent::Error;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::scene::{Scene, say};
use crate::demo::setup;

/// An expired consent page sends the browser nowhere, so the wait needs an end of its own.
const PATIENCE: Duration = Duration::from_secs(600);

pub async fn tell(scene: &mut Scene) -> Result<()> {
    scene.chapter("Alice connects her agent to the shop")?;
    let listener = TcpListener::bind(setup::address(0)).await?;
    let origin = format!("http://{}", listener.local_addr()?);
    let (arrived, mut arrivals) = mpsc::channel(1);
    let callback = get(async move |uri: Uri| {
        let _ = arrived.try_send(uri);
        "The agent has your answer. Go back to the terminal."
    });
    tokio::spawn(axum::serve(listener, Router::new().route("/callback", callback)).into_future());

    let login = scene.agent.login(&scene.resource, &format!("{origin}/callback")).await?;
    say("The agent sends Alice to Sayso to log in. It never sees her password.")?;
    scene.person.ask(login.url(), "Concierge").await?;
    let arrival = tokio::time::timeout(PATIENCE, arrivals.recv()).await.or(Err(Error::Expired))?;
    login.finish(format!("{origin}{}", arrival.context("the callback stopped")?)).await?;
    say("Alice agrees. The agent may now do what the shop calls harmless, and nothing else.")
}
