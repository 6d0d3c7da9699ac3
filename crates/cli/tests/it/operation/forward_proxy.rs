//! Requests that leave by a forward proxy. Only the proxy knows where the names under `.test` are.

use std::sync::{Arc, Mutex};

use axum::Router;
use sayso_net::{Listener, Shutdown, TlsIdentity};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use super::nodes::address;
use crate::gateway::visit::{Visit, call};
use crate::world::{Params, Port, Running, World, eventually};

const LOGIN: &str = "sayso:p%40ss";
const LOGIN_HEADER: &str = "proxy-authorization: Basic c2F5c286cEBzcw==";

/// Leads every request that has the right login to one address on loopback.
struct Proxy {
    address: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    async fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (heads, target) = (Arc::default(), target.to_owned());
        let kept = Arc::clone(&heads);
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(carry(near, target.clone(), Arc::clone(&kept)));
            }
        });
        Self { address, heads }
    }

    fn url(&self, login: &str) -> String {
        format!("http://{login}@{}", self.address)
    }

    /// The first line on each connection.
    fn lines(&self) -> Vec<String> {
        let heads = self.heads.lock().unwrap();
        heads.iter().map(|head| head.lines().next().unwrap().to_owned()).collect()
    }
}

async fn carry(mut near: TcpStream, target: String, heads: Arc<Mutex<Vec<String>>>) {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(near.read_u8().await.unwrap().into());
    }
    heads.lock().unwrap().push(head.clone());
    if !head.contains(LOGIN_HEADER) || !head.contains("user-agent: ") {
        return near.write_all(b"HTTP/1.1 407 No\r\nconnection: close\r\n\r\n").await.unwrap();
    }
    let mut far = TcpStream::connect(target).await.unwrap();
    match head.starts_with("CONNECT") {
        true => near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap(),
        false => far.write_all(head.as_bytes()).await.unwrap(),
    }
    let _ = copy_bidirectional(&mut near, &mut far).await;
}

fn api(path: &str, upstream: &str) -> String {
    format!(
        "[[api]]\nresource = '$gateway{path}'\nname = 'Notebook'\nupstream = '{upstream}'\n\
         route = [{{ match = 'GET /notes', safe = true }}]\n"
    )
}

/// `variables` in place of the machine's own, and a resolver that asks nobody.
fn environment<'a>(variables: Params<'a>) -> Vec<(&'a str, &'a str)> {
    let own = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"];
    [&own.map(|name| (name, ""))[..], &[("RES_OPTIONS", "attempts:0")], variables].concat()
}

async fn serve(world: &mut World, variables: Params<'_>) -> Running {
    world.serve_from_binary_with(&environment(variables)).await
}

async fn visit(toml: &str, ca: &str) -> Visit {
    let setup = World::setup().toml(toml).file("ca.pem", ca);
    Visit::begin(setup.upstream(Router::new().fallback(async || "notes")).start().await).await
}

#[tokio::test]
async fn an_https_upstream_is_reached_by_a_tunnel_and_must_still_prove_its_name() {
    let made = rcgen::generate_simple_self_signed(["api.test".to_owned()]).unwrap();
    let (certificate, key, port) =
        (made.cert.pem(), made.signing_key.serialize_pem(), Port::free());
    let tls = TlsIdentity::from_pem(certificate.as_bytes(), key.as_bytes()).unwrap();
    let site = Router::new().fallback(async |sent: http::HeaderMap| format!("{sent:?}"));
    let listener = Listener::bind(([127, 0, 0, 1], port.number).into(), Some(tls), &[]).unwrap();
    listener.serve(site, &Shutdown::default());
    let proxy = Proxy::to(&format!("127.0.0.1:{}", port.number)).await;
    let toml = format!("extra_ca = 'ca.pem'\n{}", api("", "https://api.test"));
    let mut visit = visit(&toml, &certificate).await;

    let running = serve(&mut visit.world, &[("https_proxy", &proxy.url(LOGIN))]).await;
    let sent = visit.send(&call("GET /notes")).await.ok().body;
    assert!(sent.contains(r#""host": "api.test""#) && !sent.contains("proxy-"), "{sent}");
    assert_eq!(proxy.lines(), ["CONNECT api.test:443 HTTP/1.1"]);
    assert!(!running.log().contains("p%40ss"));
    drop(running);

    visit.world.edit("//api.test", "//other.test");
    let running = serve(&mut visit.world, &[("HTTPS_PROXY", &proxy.url(LOGIN))]).await;
    assert_eq!(visit.send(&call("GET /notes")).await.status, 502);
    assert!(running.log().contains("not valid for name"), "{}", running.log());
}

#[tokio::test]
async fn a_plain_request_is_handed_to_the_proxy_whole_and_gets_a_warning() {
    let mut visit = visit(&api("", "http://api.test:3000"), "").await;
    let proxy = Proxy::to(address(&visit.world.upstream.url)).await;
    let running = serve(&mut visit.world, &[("HTTP_PROXY", &proxy.url(LOGIN))]).await;
    assert_eq!(visit.send(&call("GET /notes")).await.ok().body, "notes");
    assert_eq!(proxy.lines(), ["GET http://api.test:3000/notes HTTP/1.1"]);
    assert!(running.log().contains("can read all that goes to http://api.test:3000"));
}

#[tokio::test]
async fn a_proxy_that_refuses_is_named_in_the_log_and_is_not_taken_for_the_api() {
    for (upstream, variable) in
        [("http://api.test", "HTTP_PROXY"), ("https://api.test", "HTTPS_PROXY")]
    {
        let mut visit = visit(&api("", upstream), "").await;
        let proxy = Proxy::to(address(&visit.world.upstream.url)).await;
        let running = serve(&mut visit.world, &[(variable, &proxy.url("sayso:hunter2"))]).await;
        assert_eq!(visit.send(&call("GET /notes")).await.status, 502);
        let log = running.log();
        assert!(log.contains("proxy authorization required") && !log.contains("hunter2"), "{log}");
    }
}

#[tokio::test]
async fn loopback_and_what_no_proxy_lists_are_reached_directly() {
    let direct = ["a.corp.test", "b.lan.test", "10.1.2.3", "localhost", "shop.localhost", "[::1]"];
    let hosts = direct.into_iter().chain(["notcorp.test"]).enumerate();
    let others = hosts.map(|(index, host)| api(&format!("/{index}"), &format!("https://{host}")));
    let mut visit = visit(&(api("", "$upstream") + &String::from_iter(others)), "").await;
    let proxy = Proxy::to(address(&visit.world.upstream.url)).await;
    let url = proxy.url(LOGIN);
    for (exempt, proxied) in
        [("corp.test, *.lan.test,10.0.0.0/8", &["https://notcorp.test"][..]), ("*", &[])]
    {
        let variables = [("HTTP_PROXY", &*url), ("HTTPS_PROXY", &url), ("no_proxy", exempt)];
        let running = serve(&mut visit.world, &variables).await;
        visit.send(&call("GET /notes")).await.ok();
        let (log, start) = (running.log(), format!("http://{} for ", proxy.address));
        let listed = log.lines().filter_map(|line| Some(line.split_once(&start)?.1));
        assert_eq!(Vec::from_iter(listed), proxied);
    }
    assert!(proxy.lines().is_empty());
}

#[tokio::test]
async fn the_proxy_is_never_left_to_resolve_a_name_that_a_stranger_chose() {
    let mut world = World::start().await;
    let proxy = Proxy::to(address(&world.upstream.url)).await;
    let _running = serve(&mut world, &[("HTTPS_PROXY", &proxy.url(LOGIN))]).await;
    for id in ["https://inside.test/client.json", "https://localhost/client.json"] {
        world.turns_away(id, "its host has no public address").await;
    }
    assert!(proxy.lines().is_empty());
}

#[tokio::test]
async fn a_proxy_that_cannot_be_used_stops_the_start_without_showing_its_password() {
    let mut world = World::start().await;
    world.stop().await;
    for value in ["socks5://a:hunter2@proxy.test", "http://a:12/hunter2@proxy.test", "a hunter2"] {
        let mut running = world.spawn_serve(&environment(&[("HTTPS_PROXY", value)]));
        eventually(async || running.child.try_wait().unwrap().is_some()).await;
        let log = running.log();
        assert!(log.contains("HTTPS_PROXY is not the URL") && !log.contains("hunter2"), "{log}");
    }
}
