//! What follows from how a mail server behaves.

use sayso_server::admin::{self, Profile};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::setup;
use crate::world::Scene;

/// A request that this many people are to be mailed about.
async fn asked(server: &TcpListener, security: &str, managers: usize) -> Scene {
    let port = server.local_addr().unwrap().port();
    let toml = format!(
        "[server.notify.email]\nhost = \"127.0.0.1\"\nport = {port}\n\
         security = \"{security}\"\nfrom = \"sayso@example.com\""
    );
    let rule = r#"@id("all") @ask_group("managers") permit (principal, action, resource);"#;
    let scene = setup(&toml).policy(rule).scene().await;
    for name in (0..managers).map(|number| format!("manager{number}")) {
        scene.world.member(&name, "managers").await;
        let profile = Profile { email: Some(format!("{name}@example.com")), ..Profile::default() };
        admin::set_profile(scene.world.db(), &admin::Party::Operator, &name, &profile)
            .await
            .unwrap();
    }
    scene.ask().await;
    scene
}

#[tokio::test]
async fn a_mail_server_gets_three_connections_at_a_time() {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let scene = asked(&server, "none", 5).await;
    let mut open = Vec::new();
    for untried in [2, 1, 0] {
        while open.len() < 3 {
            open.push(server.accept().await.unwrap().0);
        }
        assert_eq!(scene.world.outbox_rows("attempts = 0").await, untried);
        open.remove(0).write_all(b"554 no\r\n").await.unwrap();
    }
}

#[tokio::test]
async fn mail_for_a_server_without_starttls_is_dropped_unsent() {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let scene = asked(&server, "starttls", 1).await;
    let (from, mut to) = server.accept().await.unwrap().0.into_split();
    let mut commands = BufReader::new(from).lines();
    to.write_all(b"220 ready\r\n").await.unwrap();
    assert_eq!(commands.next_line().await.unwrap().unwrap(), "EHLO example.com");
    to.write_all(b"250 mail.example\r\n").await.unwrap();
    assert_eq!(commands.next_line().await.unwrap(), None);
    scene.world.until_outbox_is_empty().await;
}
