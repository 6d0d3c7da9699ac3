//! The bounds on fetching a URL that a stranger chose. Every URL here is a test's own server.

use std::convert::Infallible;
use std::future::pending;

use axum::body::Body;
use axum::response::Redirect;
use axum::routing::get;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use sayso_net::{Listener, Shutdown, TlsIdentity};
use sayso_protocol::jose::SigningKey;
use serde_json::json;

use super::metadata;
use super::publisher::{ALLOW_LOOPBACK, Publisher};
use crate::world::{Port, World};

#[tokio::test]
async fn by_default_no_connection_is_made_to_loopback_by_address_or_by_name() {
    let world = World::start().await;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    for host in ["127.0.0.1", "localhost", "[::ffff:7f00:1]"] {
        let url = format!("https://{host}:{port}/client.json");
        world.turns_away(&url, "its host has no public address").await;

        let signing = json!({"token_endpoint_auth_method": "private_key_jwt", "jwks_uri": url});
        let mut client = world.registered(signing).await;
        client.key = Some(SigningKey::generate().unwrap());
        let reply = client.redeem("a code", &[]).await;
        assert!(reply.refused(401, "invalid_client").contains("no public address"), "{reply:?}");
    }
    world.turns_away(&format!("http://127.0.0.1:{port}/client.json"), "must be https").await;
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn the_servers_own_routes_and_inside_addresses_are_no_way_in() {
    let (site, port) = (Publisher::start().await, Port::free());
    let public = format!("https://localhost:{}", port.number);
    let toml = format!("[internal]\n\"{public}\" = \"{}\"", site.url(""));
    let world = World::setup().tls().toml(&toml).start().await;
    for id in [world.url("/jwks"), format!("{public}/client.json")] {
        world.turns_away(&id, "its host has no public address").await;
    }
    assert_eq!(site.fetches(), 0);
}

#[tokio::test]
async fn over_tls_the_certificate_must_be_trusted() {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let (certificate, key, port) =
        (made.cert.pem(), made.signing_key.serialize_pem(), Port::free());
    let id = format!("https://localhost:{}/client.json", port.number);
    let tls = TlsIdentity::from_pem(certificate.as_bytes(), key.as_bytes()).unwrap();
    let site = Router::new().route("/client.json", get(Json(metadata(json!({"client_id": id})))));
    let listener = Listener::bind(([127, 0, 0, 1], port.number).into(), Some(tls), &[]).unwrap();
    listener.serve(site, &Shutdown::default());

    World::setup().toml(ALLOW_LOOPBACK).start().await.turns_away(&id, "certificate").await;
    let trusting = World::setup().toml("extra_ca = \"ca.pem\"").file("ca.pem", &certificate);
    let world = trusting.toml(ALLOW_LOOPBACK).start().await;
    world.existing_client(&id, None).connect(&world.person("alice").await, &[]).await;
}

#[tokio::test]
async fn a_redirect_an_endless_answer_and_a_silent_one_are_given_up() {
    let spaces = || stream::repeat(Ok::<_, Infallible>("        "));
    let stalled = move || spaces().take(1).chain(stream::pending());
    let routes = Router::new()
        .route("/moved", get(async || Redirect::temporary("/target")))
        .route("/endless", get(async move || Body::from_stream(spaces())))
        .route("/stalled", get(async move || Body::from_stream(stalled())))
        .route("/silent", get(pending::<()>))
        .route("/page", get("<html>"));
    let site = Publisher::with(routes).await;
    site.publish("/target", json!({"client_id": site.url("/moved")}));
    site.publish("/large", json!({"padding": "a".repeat(16 * 1024)}));
    let world = World::setup().toml(ALLOW_LOOPBACK).start().await;
    let cases = [
        ("/moved", "the answer was 307"),
        ("/missing", "the answer was 404"),
        ("/large", "larger than 16384 bytes"),
        ("/endless", "larger than 16384 bytes"),
        ("/stalled", "no answer came in time"),
        ("/silent", "no answer came in time"),
        ("/page", "malformed"),
    ];
    let urls = cases.map(|(path, words)| (site.url(path), words));
    futures_util::future::join_all(urls.iter().map(|(url, it)| world.turns_away(url, it))).await;
    assert_eq!(site.fetches(), cases.len());
}
