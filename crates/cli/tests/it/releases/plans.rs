//! A plan, and how much of it has been used.

use serde_json::json;

use super::money::plain_token;
use super::site::Site;
use crate::gateway::visit::call;

async fn book(site: &Site, place: &str) -> u16 {
    let booking =
        call("POST /bookings").header("prefer", "scope-challenge").json(json!({"place": place}));
    site.send_with(&plain_token(site).await, &booking).await.status
}

pub async fn write(site: &Site) {
    let line = json!({"call": "POST /bookings", "times": 2, "where": {"body.place": {"one_of": ["the planned inn"]}}});
    site.work(&json!({"type": "api_calls", "boundary": {"calls": [line]}})).await;
    assert_eq!(book(site, "the planned inn").await, 201);
    site.keep("plan", "the planned inn");
}

pub async fn read(site: &Site) {
    if site.has_kept("plan") {
        let place = site.kept("plan");
        assert_eq!(
            [book(site, "elsewhere").await, book(site, &place).await, book(site, &place).await],
            [403, 201, 403]
        );
    }
}
