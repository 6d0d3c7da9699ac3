//! The person ends the work, and with it the slice.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use sayso_agent::{EndReason, Error, Work};
use tokio::time::{sleep, timeout};

use super::person::PATIENCE;
use super::scene::{Scene, say};

/// The longest that the gateway may take to learn of an ending.
const NOTICE: Duration = Duration::from_secs(5);
const GLANCE: Duration = Duration::from_millis(100);

pub async fn tell(scene: &mut Scene, work: &Work, errand: &Work) -> Result<()> {
    scene.chapter("Alice calls the job off")?;
    say("The work has a page where she sees what it has spent, and can withdraw it.")?;
    let page = format!("{}/works/{}", scene.issuer, work.id());
    scene.person.decide(&page, "1,000.00 USD", "withdraw").await?;
    let (patience, too_late) = match scene.person.is_real() {
        true => (PATIENCE, Error::Expired.into()),
        false => (NOTICE, anyhow!("the gateway did not learn of the withdrawal")),
    };
    timeout(patience, until_ended(scene, work)).await.or(Err(too_late))??;

    for each in [work, errand] {
        let refusal = scene.be_refused(each, "sticker").await?;
        ensure!(
            matches!(refusal, Error::Ended { reason: EndReason::Withdrawn, .. }),
            "a sticker should be refused as withdrawn, but {refusal}"
        );
    }
    say("She withdraws it. The next purchase by either agent, a 0.10 USD sticker, is refused.")?;
    scene.expect_orders(&["mouse", "laptop", "mouse"]).await?;
    say("The shop has three orders: two mice and one laptop.")
}

/// A real person takes their time, and nothing else tells the story that they have pressed.
async fn until_ended(scene: &Scene, work: &Work) -> Result<()> {
    loop {
        match work.send(scene.get("/products")).await {
            Err(Error::Ended { .. }) => return Ok(()),
            other => drop(other?),
        }
        sleep(GLANCE).await;
    }
}
