//! Starting the peers.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::Value;

use crate::Bench;
use crate::deployment::Deployment;
use crate::process::{Process, free_port, pinned};
use crate::program::ARGUMENT;

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");
const PACKAGES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/node_modules/.bin");

/// How the SubjectPublicKeyInfo of every P-256 key begins, up to the point's coordinates.
const P256_PREFIX: &str = "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE";

pub async fn oidc_provider(bench: &Bench) -> Result<Process> {
    let (port, mut node) = (free_port()?, pinned(&bench.options.node));
    node.arg(Path::new(FILES).join("oidc-provider.js")).arg(port.to_string());
    node.env("NODE_ENV", "production");
    let probe = Some("/.well-known/openid-configuration");
    Process::start(&mut node, bench.directory.path(), port, probe).await
}

/// With a process for each session. Stateless, it would start one for each call.
pub async fn supergateway(bench: &Bench, program: &str) -> Result<Process> {
    let (port, mut node) = (free_port()?, pinned(&bench.options.node));
    node.arg("--import")
        .arg(Path::new(FILES).join("loopback.js"))
        .arg(Path::new(PACKAGES).join("supergateway"));
    node.args(["--stdio", &format!("'{program}' {ARGUMENT}"), "--port", &port.to_string()]);
    node.args(["--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none"]);
    Process::start(node.env("NODE_ENV", "production"), bench.directory.path(), port, None).await
}

pub async fn mcp_proxy(bench: &Bench, program: &str) -> Result<Process> {
    let (port, mut node) = (free_port()?, pinned(&bench.options.node));
    node.arg(Path::new(PACKAGES).join("mcp-proxy")).args([
        "--host",
        "127.0.0.1",
        "--port",
        &port.to_string(),
    ]);
    node.args(["--server", "stream", "--no-eventStore", "--", program, ARGUMENT]);
    Process::start(node.env("NODE_ENV", "production"), bench.directory.path(), port, None).await
}

/// It accepts the tokens that `sayso` issues for its own gateway.
pub async fn haproxy(bench: &Bench, sayso: &Deployment) -> Result<Process> {
    let keys: Value = sayso.browser()?.get(sayso.issuer.join("/jwks")).send().await?.json().await?;
    let mut der = STANDARD.decode(P256_PREFIX)?;
    for coordinate in ["/keys/0/x", "/keys/0/y"] {
        let encoded = keys.pointer(coordinate).and_then(Value::as_str).context("no key")?;
        URL_SAFE_NO_PAD.decode_vec(encoded, &mut der)?;
    }
    let pem =
        format!("-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----\n", STANDARD.encode(der));
    fs::write(bench.directory.path().join("key.pem"), pem)?;

    let (port, mut haproxy) = (free_port()?, pinned("haproxy"));
    haproxy.args(["-db", "-f"]).arg(Path::new(FILES).join("haproxy.cfg"));
    haproxy.env("PORT", port.to_string()).env("UPSTREAM", bench.upstream.port.to_string());
    haproxy.env("ISSUER", sayso.issuer.as_str()).env("AUDIENCE", sayso.api());
    Process::start(&mut haproxy, bench.directory.path(), port, None).await
}

pub async fn nginx(bench: &Bench) -> Result<Process> {
    let (port, directory) = (free_port()?, bench.directory.path());
    let config = include_str!("../peers/nginx.conf")
        .replace("{port}", &port.to_string())
        .replace("{upstream}", &bench.upstream.port.to_string());
    fs::write(directory.join("nginx.conf"), config)?;
    let mut nginx = pinned("nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory);
    Process::start(&mut nginx, directory, port, None).await
}
