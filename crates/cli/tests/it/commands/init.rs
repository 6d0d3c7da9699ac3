//! `sayso init`, and `sayso serve` on what it wrote.

use super::{Folder, assert_fails, printed};
use crate::world::Port;

#[cfg(unix)]
#[tokio::test]
async fn what_init_writes_is_served_on_the_issuers_port_until_a_signal() {
    let (folder, port) = (Folder::new(), Port::free());
    let issuer = format!("http://127.0.0.1:{}", port.number);
    printed(folder.sayso(&format!("init auth --issuer {issuer}")));
    let server = folder.start("serve --config auth/sayso.toml", "log", "ready").await;
    assert!(folder.read("log").contains("for development only"));

    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let metadata = http.get(format!("{issuer}/.well-known/oauth-authorization-server"));
    assert_eq!(crate::world::Reply::to(metadata).await.text("issuer"), issuer);
    assert_fails(&folder.sayso("serve --config auth/sayso.toml"), "free that port");
    server.terminate();
}

#[cfg(unix)]
#[test]
fn init_keeps_its_files_from_other_users() {
    use std::os::unix::fs::PermissionsExt;

    let folder = Folder::new();
    printed(folder.sayso("init . --issuer http://127.0.0.1:8400"));
    for name in ["sayso.toml", "master.key", "sayso.db"] {
        let mode = folder.0.path().join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }
}

#[test]
fn init_never_overwrites_and_refuses_plain_http_off_loopback() {
    let folder = Folder::new();
    assert_fails(&folder.sayso("init . --issuer http://auth.example"), "use https");
    printed(folder.sayso("init . --issuer https://auth.example"));
    let key = folder.read("master.key");
    assert_fails(&folder.sayso("init . --issuer https://auth.example"), "already exists");
    assert_eq!(folder.read("master.key"), key);
    assert_fails(&folder.sayso("check"), "cert.pem");
}

#[test]
fn the_examples_in_a_new_configuration_are_valid() {
    let folder = Folder::new();
    printed(folder.sayso("init . --issuer http://127.0.0.1:8400"));
    let written = folder.read("sayso.toml");
    let is_example = |line: &&str| line.starts_with('[') || line.contains(" = ");
    let lines =
        written.lines().map(|line| line.strip_prefix("# ").filter(is_example).unwrap_or(line));
    folder.write("sayso.toml", Vec::from_iter(lines).join("\n"));
    assert!(printed(folder.sayso("check")).contains("(Corner Shop), routes: 3"));
}

#[test]
fn serve_refuses_a_master_key_that_did_not_seal_the_database() {
    let (folder, port) = (Folder::new(), Port::free());
    printed(folder.sayso(&format!("init . --issuer http://127.0.0.1:{}", port.number)));
    folder.write("master.key", sayso_db::MasterKey::generate().unwrap());
    assert_fails(&folder.sayso("serve"), "master key");
}
