//! The agent hands a slice of its work to another, which cannot widen it.

use anyhow::{Result, bail};
use sayso_agent::{Error, ErrorCode, Work};
use serde_json::json;

use super::orders::usd;
use super::scene::{Scene, say};

pub async fn tell(scene: &mut Scene, work: &Work) -> Result<Work> {
    scene.chapter("The agent hands an errand to a second agent")?;
    let narrower =
        json!({"boundary": {"total_amount_limit": usd(30), "category": ["accessories"]}});
    let token = work.task(narrower).await?.hand_over().await?;
    let errand = scene.courier.accept(&token).await?;
    say("It gives Courier a slice of the work: 30 USD, for accessories only. Alice is not asked.")?;

    scene.buy(&errand, "mouse").await?;
    say("Courier buys a spare mouse for 25 USD, which also comes out of Alice's 1,000.")?;
    scene.overspend(&errand, "mouse", 5).await?;
    say("It tries another, and is refused: its slice has 5 USD left.")?;

    match errand.task(json!({"boundary": {"total_amount_limit": usd(50)}})).await {
        Err(Error::Refused { code: ErrorCode::InvalidRequest, description, .. })
            if description.contains("total_amount_limit") => {}
        other => bail!("widening the slice was not refused: {other:?}"),
    }
    say("It asks Sayso to raise the slice to 50 USD, and is refused. A slice can only shrink.")?;
    Ok(errand)
}
