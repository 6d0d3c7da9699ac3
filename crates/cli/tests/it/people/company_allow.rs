//! Whom company login lets in.

use super::provider::Provider;
use super::*;
use crate::world::{eventually, patched};

const EVERYONE: &str = r#"allow = "everyone""#;
const LISTED: &str = r#"allow = { domains = ["Acme.example"], groups = ["contractors"] }"#;
const REFUSED: &str = "Your Acme account has no access here";

async fn start(allow: &str) -> (Provider, World) {
    let provider = Provider::start().await;
    let world = provider.setup("").start().await;
    world.edit(EVERYONE, allow);
    world.reload().await.unwrap();
    (provider, world)
}

fn verified(email: &str) -> Value {
    json!({"email": email, "email_verified": true})
}

#[tokio::test]
async fn company_login_must_say_who_may_log_in() {
    let (_provider, world) = start(EVERYONE).await;
    let file = fs::read_to_string(world.config()).unwrap();
    for (allow, words) in [
        ("", r#"write allow = { domains = ["example.com"]"#),
        ("allow = {}", "names nobody"),
        (r#"allow = { domains = ["*.acme.example"] }"#, "is no domain"),
        (r#"allow = { domains = ["@acme.example"] }"#, "is no domain"),
        (r#"allow = { users = ["dana"] }"#, "unknown field `users`"),
    ] {
        world.write("sayso.toml", &file.replace(EVERYONE, allow));
        let checked = world.sayso(&["check"]).await;
        assert!(checked.code == Some(1) && checked.stderr.contains(words), "{checked:?}");
    }
}

#[tokio::test]
async fn only_a_verified_address_in_a_listed_domain_or_a_listed_group_gets_an_account() {
    let (provider, world) = start(LISTED).await;
    for stranger in [
        json!({"groups": ["guests"]}),
        json!({"email": "dana@acme.example", "email_verified": false}),
        verified("dana@notacme.example"),
        verified("dana@acme.example.org"),
        verified("\"dana@acme.example\"@other.example"),
    ] {
        let page = provider.log_in(&world, &world.browser_for("", ""), stranger).await;
        assert_eq!(page.shows(REFUSED).status, 403);
    }
    assert_eq!(accounts(&world).await, json!([]));
    for claims in [verified("dana@ACME.example"), json!({"groups": ["contractors"]})] {
        let person = world.browser_for("", "");
        provider.log_in(&world, &person, claims).await;
        assert!(is_logged_in(&world, &person).await);
    }
}

#[tokio::test]
async fn someone_who_is_no_longer_allowed_loses_their_sessions_and_connections() {
    let (provider, world) = start(EVERYONE).await;
    let client = world.client_with(|_| {}).await;
    let mut connected = Vec::new();
    for (subject, email) in [("u-1", "dana@acme.example"), ("u-2", "eve@other.example")] {
        let person = world.browser_for("", "");
        let claims = patched(verified(email), json!({"sub": subject, "groups": []}));
        provider.log_in(&world, &person, claims).await;
        connected.push((client.connect(&person, &[]).await, person));
    }
    let [(danas, dana), (eves, eve)] = &connected[..] else { panic!() };

    world.edit(EVERYONE, LISTED);
    world.reload().await.unwrap();
    assert!(!is_logged_in(&world, eve).await && !client.is_active(eves.text("access_token")).await);
    assert!(is_logged_in(&world, dana).await && client.is_active(danas.text("access_token")).await);

    provider.log_in(&world, &world.browser_for("", ""), json!({})).await.shows(REFUSED);
    assert!(!is_logged_in(&world, dana).await);
    eventually(async || !client.is_active(danas.text("access_token")).await).await;
}
