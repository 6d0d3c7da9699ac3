//! The agent tries a step that needs approval, and gets it.

use anyhow::{Result, ensure};
use sayso_agent::{Approved, Channel};
use serde_json::json;

use super::scene::{Scene, say};

pub const RESTAURANT: &str = "Trattoria Roma";

pub async fn tell(scene: &mut Scene) -> Result<Approved> {
    scene.chapter("The agent tries to book a table")?;
    let booking = json!({"restaurant": RESTAURANT, "guests": 2, "time": "Friday at 19:30"});
    let agent = scene.agent.clone();
    // This one call is all that the agent's author writes. The rest happens inside it.
    let sending = agent.send(scene.post("/reservations", &booking));

    let approved = scene.step(sending, "/reservations", RESTAURANT).await?;
    say("Alice reads that, and approves.")?;
    ensure!(approved.channel() != Channel::Poll, "the token was not pushed");
    say("Sayso pushes a token to the waiting agent, which sends its request again.")?;
    say(format!("The shop books the table at {RESTAURANT} (201 Created)."))?;
    Ok(approved)
}
