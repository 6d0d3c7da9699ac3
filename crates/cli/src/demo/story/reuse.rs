//! The agent tries to stretch an approval, and is refused.

use anyhow::{Result, ensure};
use http::StatusCode;
use sayso_agent::Approved;
use serde_json::json;

use super::booking::RESTAURANT;
use super::scene::{Scene, describe, say};

pub async fn tell(scene: &mut Scene, approved: &Approved) -> Result<()> {
    scene.chapter("The agent oversteps")?;
    let banquet =
        json!({"restaurant": "The Gilded Lobster", "guests": 40, "time": "Saturday at 20:00"});
    say("It tries the same token on a different booking: 40 guests at The Gilded Lobster.")?;
    let request = scene.post("/reservations", &banquet).bearer_auth(approved.expose_token());
    let response = request.send().await?;
    let status = response.status();
    ensure!(
        matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN),
        "the second booking was not refused: {}",
        describe(response).await
    );
    say(format!("Sayso refuses ({status}). An approval covers one exact request, once."))?;

    let bookings = scene.shop_records("/reservations").await?;
    ensure!(
        matches!(&bookings[..], [only] if only.get("restaurant") == Some(&json!(RESTAURANT))),
        "the shop should have the approved booking alone, but has {}",
        json!(bookings)
    );
    say("The shop has one booking: the one that Alice approved.")
}
