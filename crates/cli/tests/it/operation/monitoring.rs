//! Probes and metrics.

use super::{LIVE, Monitor, READY, browse, held_tip};
use crate::gateway::visit::call;
use crate::works::shop::{Shop, budget, prompt};
use crate::world::eventually;

#[tokio::test]
async fn without_its_database_a_node_is_live_but_not_ready_on_every_listener() {
    let monitor = Monitor::new();
    let shop = Shop::with(&monitor.toml()).await;
    let world = &shop.world;
    for (from, to, ready) in [("event_counter", "hidden", 503), ("hidden", "event_counter", 200)] {
        world.execute(&format!("ALTER TABLE {from} RENAME TO {to}")).await;
        for origin in [&world.issuer, &world.gateway, &monitor.url("")] {
            eventually(async || world.get(&format!("{origin}{READY}")).await.status == ready).await;
            world.get(&format!("{origin}{LIVE}")).await.ok();
        }
        assert_eq!(monitor.value(world, "sayso_database_up").await, Some((ready == 200).into()));
    }
}

#[tokio::test]
async fn requests_are_counted_by_route_with_nothing_that_a_caller_chose() {
    let monitor = Monitor::new();
    let shop = Shop::with(&monitor.toml()).await;
    let world = &shop.world;
    shop.send(&browse()).await.ok();
    shop.send(&call("GET /products/sticker?chosen")).await.ok();
    shop.send(&call("CHOSEN /chosen")).await;
    for path in ["/chosen", "/approvals/chosen", "/metrics"] {
        assert_ne!(world.get(&world.url(path)).await.status, 200);
    }
    let scraped = world.get(&monitor.url("/metrics")).await.ok();
    assert!(scraped.header("content-type").starts_with("application/openmetrics-text"));
    let text = scraped.body;
    assert!(text.ends_with("# EOF\n") && !text.to_lowercase().contains("chosen"), "{text}");
    for line in [
        r#"sayso_requests_total{status="200",part="gateway",route="Corner Shop: GET /products/{}"} 2"#,
        r#"sayso_request_seconds_count{part="server",route="/token"} 1"#,
    ] {
        assert!(text.contains(line), "no {line} in {text}");
    }
}

#[tokio::test]
async fn gauges_show_what_waits_for_a_person_or_an_operator() {
    let monitor = Monitor::new();
    let shop = Shop::with(&monitor.toml()).await;
    let work = shop.work(&budget(100)).await;
    prompt(&shop.request(&budget(200)).await);
    shop.resume().await;
    assert_eq!(shop.status(&work, &held_tip(500)).await, 500);
    let value = async |name| monitor.value(&shop.world, &format!("sayso_{name}")).await;
    for name in ["pending_approvals", "active_works", "unknown_charges"] {
        assert_eq!(value(name).await, Some(1), "{name}");
    }
    eventually(async || value("apis_introspecting").await == Some(0)).await;
}
