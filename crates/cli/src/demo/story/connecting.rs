//! The person connects the agent, by the authorization code flow.

use anyhow::Result;

use super::scene::{Scene, say};
use crate::callback::Callback;

pub async fn tell(scene: &mut Scene) -> Result<()> {
    scene.chapter("Alice connects her agent to the shop")?;
    let callback = Callback::listen().await?;
    let login = scene.agent.login(&scene.resource, &callback.url()).await?;
    say("The agent sends Alice to Sayso to log in. It never sees her password.")?;
    scene.person.ask(login.url(), "Concierge").await?;
    login.finish(callback.arrival().await?).await?;
    say("Alice agrees. The agent may now do what the shop calls harmless, and nothing else.")
}
