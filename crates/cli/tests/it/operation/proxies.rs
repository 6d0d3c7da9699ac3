//! Forwarded headers, which count only from a declared proxy.

use http::HeaderValue;

use crate::world::{Reply, World};

async fn behind(proxies: &str) -> World {
    let limit = "[server.limits]\nfailed_logins_per_address = 1";
    let mut world = World::setup().toml(limit).start().await;
    world.edit("[server]", &format!("[server]\nproxies = {proxies}"));
    world.restart().await;
    world
}

/// Whether the server has seen no wrong password from that address before.
async fn is_new(world: &World, forwarded_for: &[u8]) -> bool {
    let mut visitor = world.browser_for("nobody", "");
    visitor.headers.insert("x-forwarded-for", HeaderValue::from_bytes(forwarded_for).unwrap());
    match world.log_in(&visitor, "nobody", "a wrong guess").await.status {
        403 => true,
        429 => false,
        other => panic!("{other}"),
    }
}

#[tokio::test]
async fn the_client_is_the_last_address_that_a_declared_proxy_vouches_for() {
    let world = behind(r#"["127.0.0.1", "198.51.100.0/24"]"#).await;
    assert!(is_new(&world, b"192.0.2.1").await);
    for same in [
        &b"192.0.2.1"[..],
        b"192.0.2.9, 192.0.2.1",
        b"192.0.2.1, 198.51.100.7",
        b"\xff, 192.0.2.1",
        b"192.0.2.1:4711",
        b"::ffff:192.0.2.1",
    ] {
        assert!(!is_new(&world, same).await, "{}", same.escape_ascii());
    }
    assert!(is_new(&world, b"192.0.2.1, 192.0.2.2").await);
    assert!(is_new(&world, b"2001:db8::1").await);
    assert!(!is_new(&world, b"[2001:db8::2]:4711").await);
}

#[tokio::test]
async fn an_undeclared_sender_cannot_name_another_address() {
    let world = behind(r#"["198.51.100.7"]"#).await;
    assert!(is_new(&world, b"192.0.2.1").await);
    assert!(!is_new(&world, b"192.0.2.2, 198.51.100.7").await);
}

#[tokio::test]
async fn only_a_declared_proxy_sets_the_request_id_and_none_changes_the_issuer() {
    for (proxies, is_declared) in [(r#"["127.0.0.0/8"]"#, true), ("[]", false)] {
        let world = behind(proxies).await;
        for (id, is_plain) in [("edge-1", true), ("two words", false), (&"a".repeat(65), false)] {
            let request = world.http.get(world.url("/.well-known/oauth-authorization-server"));
            let request = request.header("x-forwarded-host", "other.example");
            let reply = Reply::to(request.header("x-request-id", id)).await.ok();
            assert_eq!(reply.header("x-request-id") == id, is_declared && is_plain);
            assert!(!reply.header("x-request-id").is_empty());
            assert_eq!(reply.text("token_endpoint"), world.url("/token"));
        }
    }
}
