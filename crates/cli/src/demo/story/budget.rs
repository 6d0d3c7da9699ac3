//! The person approves a whole job, once.

use std::time::Duration;

use anyhow::Result;
use sayso_agent::Work;
use sayso_db::Clock;
use serde_json::json;

use super::orders::usd;
use super::scene::{Scene, say};
use crate::callback::Callback;

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

pub async fn tell(scene: &mut Scene) -> Result<Work> {
    scene.chapter("Alice gives the agent a job and a budget")?;
    let now = Clock::default().now();
    let bounds = json!({
        "type": "transaction_authority",
        "domain": "ecommerce",
        "actions": ["purchase"],
        "locations": [scene.resource],
        "boundary": {
            "total_amount_limit": usd(1000),
            "category": ["computers", "accessories"],
            "time_window": {"start": now, "end": now + WEEK},
        },
    });
    let callback = Callback::listen().await?;
    let login = scene.agent.work(bounds).login(&callback.url()).await?;
    say(
        "To equip her desk, the agent asks for 1,000 USD, for computers and accessories, for a week.",
    )?;
    scene.person.ask(login.url(), "1,000.00 USD").await?;
    let work = login.finish(callback.arrival().await?).await?;
    say("Alice approves those bounds, once. Sayso calls such a job a work.")?;
    Ok(work)
}
