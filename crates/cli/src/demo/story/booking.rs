//! The agent tries a step that needs approval, and gets it.

use std::pin::pin;

use anyhow::{Context, Result, bail, ensure};
use http::StatusCode;
use sayso_agent::{Approved, Channel};
use serde_json::json;

use super::scene::{Scene, describe, say};

pub const RESTAURANT: &str = "Trattoria Roma";

pub async fn tell(scene: &mut Scene) -> Result<Approved> {
    scene.chapter("The agent tries to book a table")?;
    let booking = json!({"restaurant": RESTAURANT, "guests": 2, "time": "Friday at 19:30"});
    // This one call is all that the agent's author writes. The rest happens inside it.
    let mut sending = pin!(scene.agent.send(scene.post("/reservations", &booking)));

    let waiting = tokio::select! {
        waiting = scene.waits.recv() => waiting.context("the agent stopped")?,
        response = &mut sending => bail!("the booking was not challenged: {}", describe(response?).await),
    };
    ensure!(scene.shop_records("/reservations").await?.is_empty(), "the shop booked unasked");
    say("Sayso stops the request and challenges it. The words are the shop's, not the agent's:")?;
    say(format!("    {}", waiting.reason()))?;

    let page = waiting.url().context("the server gave no approval page")?;
    let (response, ()) =
        tokio::try_join!(async { Ok(sending.await?) }, scene.person.ask(page, RESTAURANT))?;
    let approved = scene.approvals.try_recv().context("the agent got no approved token")?;
    say("Alice reads that, and approves.")?;
    ensure!(approved.channel() != Channel::Poll, "the token was not pushed");
    say("Sayso pushes a token to the waiting agent, which sends its request again.")?;

    ensure!(
        response.status() == StatusCode::CREATED,
        "the booking got {}",
        describe(response).await
    );
    say(format!("The shop books the table at {RESTAURANT} ({}).", response.status()))?;
    Ok(approved)
}
