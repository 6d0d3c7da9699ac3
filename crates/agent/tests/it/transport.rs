//! TLS, redirects and limits.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use sayso_agent::{Agent, Credential, Error};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::job::{pointing_at, with_ceiling};
use crate::scripted::{Scripted, document, status};
use crate::world::{RESOURCE_METADATA, World, agreed_socket, has_environment, token_message};

struct TlsListener(TcpListener, TlsAcceptor);

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

/// A world on https, and the certificate to trust.
async fn secure_world() -> (World, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key)
        .unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let start = async || {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Scripted::serve("https", TlsListener(listener, acceptor.clone()))
    };
    (World::of(start().await, start().await), made.cert.pem())
}

#[tokio::test]
async fn an_extra_ca_serves_https_and_wss_on_a_machine_with_no_system_roots() {
    let empty = tempfile::tempdir().unwrap();
    if !has_environment(&[("SSL_CERT_DIR", empty.path().as_os_str())]) {
        return;
    }
    assert!(rustls_native_certs::load_native_certs().certs.is_empty());
    let (world, ca) = secure_world().await;
    let untrusting = world.book().await.unwrap_err();
    assert!(matches!(untrusting, Error::Transport(_)));
    assert!(!format!("{untrusting} {untrusting:?}").contains("/book"));

    world.server.on("/ws", [agreed_socket([token_message()])]);
    world.expect_booked(world.builder().extra_ca(ca)).await;
    assert_eq!(world.server.count("/poll"), 0);
}

#[tokio::test]
async fn an_https_issuer_allows_no_plain_http_even_on_loopback() {
    let ((world, ca), plain) = (secure_world().await, Scripted::start().await);
    let (sse, ws) = (plain.url("/x"), plain.url("/x").replacen("http", "ws", 1));
    let pushes = world.pending(json!({"poll_sse_endpoint": sse, "poll_ws_endpoint": ws}));
    world.server.on("/ask", [pushes, world.pending(json!({"token_endpoint": plain.url("/x")}))]);
    world.expect_booked(world.builder().extra_ca(&ca)).await;

    let agent = world.builder().extra_ca(ca).build().unwrap();
    world.shop.on("/book", [world.no_token(), world.challenged()]);
    assert!(matches!(world.book_as(&agent).await, Err(Error::Untrusted(_))));
    assert!(matches!(
        agent.send(agent.http().get(plain.url("/x"))).await,
        Err(Error::Untrusted(_))
    ));
    assert_eq!(plain.count("/x"), 0);
}

#[tokio::test]
async fn the_profile_of_an_https_resource_is_never_fetched_without_tls() {
    let (world, ca) = secure_world().await;
    let agent = with_ceiling(world.builder().extra_ca(ca), &world.bounds(500));
    let work = world.work(&agent, []).await;
    world.shop.on("/orders", [pointing_at(&world.shop.url("/profile").replace("https", "http"))]);
    assert!(matches!(world.order(&work).await, Err(Error::Untrusted(_))));
}

/// Neither `build` nor `resume` sends anything.
#[tokio::test]
async fn unusable_settings_are_refused() {
    let world = World::start().await;
    let build = |issuer| Agent::builder(issuer, "concierge", Credential::secret("s")).build();
    assert!(matches!(build("http://auth.example"), Err(Error::Untrusted(_))));
    assert!(matches!(
        world.agent().restore_login("http://shop.example", "r"),
        Err(Error::Untrusted(_))
    ));
    for built in [
        build("auth.example"),
        world.builder().extra_ca("not a certificate").build(),
        world.builder().approval_timeout(Duration::ZERO).build(),
    ] {
        assert!(matches!(built, Err(Error::InvalidInput(_))));
    }
}

#[tokio::test]
async fn redirects_are_not_followed() {
    let world = World::start().await;
    let moved = || status(307).header("location", world.shop.url("/moved"));
    world.shop.on("/book", [world.no_token(), moved(), world.no_token()]);
    assert_eq!(world.book().await.unwrap().status(), 307);
    world.server.on("/token", [moved()]);
    assert!(matches!(world.book().await, Err(Error::Protocol(_))));
    assert_eq!(world.shop.count("/moved"), 0);
}

#[tokio::test]
async fn an_oversized_document_is_refused() {
    let world = World::start().await;
    let padded = json!({"resource": world.shop.origin, "padding": "x".repeat(300 * 1024)});
    world.shop.on(RESOURCE_METADATA, [document(200, padded).staying_open()]);
    assert!(matches!(world.book().await, Err(Error::Protocol(cause)) if cause.contains("bytes")));
}

#[tokio::test]
async fn every_request_has_a_user_agent() {
    let world = World::start().await;
    world.server.on("/ws", [agreed_socket([token_message()])]);
    world.expect_booked(world.builder()).await;
    let at_server = ["/token", "/ask", "/ws"].map(|path| world.server.seen(path));
    let at_shop = [RESOURCE_METADATA, "/book"].map(|path| world.shop.seen(path));
    for seen in at_server.iter().chain(&at_shop) {
        assert!(seen[0].header("user-agent").starts_with("sayso-agent/"));
    }
}

/// The proxy is served by other threads, while this one waits for the second process.
#[tokio::test(flavor = "multi_thread")]
async fn the_environments_proxy_is_used_for_all_but_loopback() {
    let proxy = Scripted::start().await;
    proxy.on("/far", [status(204)]);
    let variables = [("HTTP_PROXY", proxy.origin.as_ref()), ("RES_OPTIONS", "attempts:0".as_ref())];
    if !has_environment(&variables) {
        return;
    }
    let world = World::start().await;
    world.server.on("/ws", [agreed_socket([token_message()])]);
    world.expect_booked(world.builder()).await;
    let far = world.agent().http().get("http://api.test/far").send().await;
    assert_eq!(far.unwrap().status(), 204);
}
