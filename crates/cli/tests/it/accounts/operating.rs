//! What an operator does, and where a credential must never be.

use super::service::MARK;
use super::*;
use crate::gateway::visit::add_note;
use crate::operation::nodes;
use crate::world::eventually;

#[tokio::test]
async fn no_credential_is_in_a_response_a_page_a_log_a_record_or_the_database() {
    let mut stage = Stage::by_oauth("").await;
    let running = stage.visit.world.serve_from_binary().await;
    stage.link(&stage.person, "alice-dev").await;
    let mut seen = Vec::new();
    for step in 0..3 {
        match step {
            0 => seen.push(stage.send_approved(&add_note("Tea")).await.ok().body),
            1 => stage.service.end_access_tokens(),
            _ => stage.service.set_grants_over(true),
        }
        seen.push(format!("{:?}", stage.send(&call("GET /user")).await));
    }
    assert!(seen[1].contains("Bearer ******"), "{seen:?}");
    for page in ["/", "/accounts", "/history"] {
        seen.push(stage.person.open(&stage.world.url(page)).await.html);
    }
    for command in [&["account", "list"][..], &["account", "list", "--json"], &["audit", "export"]]
    {
        seen.push(stage.world.sayso(command).await.stdout);
        assert!(seen.last().unwrap().contains("alice-dev"), "{command:?}");
    }
    for file in stage.world.folder.path().read_dir().unwrap() {
        seen.push(
            String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).into_owned(),
        );
    }
    assert!(running.log().contains("invalid_grant"));
    seen.iter().for_each(|it| assert!(!it.contains(MARK), "{it}"));
}

#[tokio::test]
async fn unlinking_resetting_and_disabling_each_revoke_at_the_service() {
    for command in ["account unlink", "user reset", "user disable"] {
        let stage = Stage::by_oauth("").await;
        let listed = stage.listed().await;
        let whom = if command.starts_with("user") {
            "alice"
        } else {
            listed[0]["account_id"].as_str().unwrap()
        };
        let done = stage.world.sayso(&Vec::from_iter(command.split(' ').chain([whom]))).await;
        assert_eq!(done.code, Some(0), "{done:?}");
        eventually(async || stage.world.rows("accounts").await == 0).await;
        assert_eq!(stage.service.books().revoked, ["refresh_token", "access_token"]);
        assert!(stage.service.live_grants().is_empty());
    }
}

#[tokio::test]
async fn a_refresh_while_the_master_key_changes_is_kept() {
    let mut stage = Stage::by_oauth("").await;
    assert_eq!(stage.world.sayso(&["key", "change-master", "new.key"]).await.code, Some(0));
    stage.world.advance(301);
    stage.acts_as().await;
    stage.world.edit("\"master.key\"", "\"new.key\"");
    stage.visit.world.restart().await;
    stage.world.advance(301);
    assert_eq!((stage.acts_as().await.as_str(), stage.refreshes()), ("alice-dev", 2));
}

#[tokio::test]
async fn a_backup_carries_accounts_in_sqlite() {
    let mut stage = Stage::by_oauth("").await;
    assert_eq!(stage.world.sayso(&["backup", "copy.db"]).await.code, Some(0));
    stage.world.edit("\"sayso.db\"", "\"copy.db\"");
    stage.visit.world.restart().await;
    stage.visit.token =
        stage.client.connect(&stage.person, &[]).await.text("access_token").to_owned();
    assert_eq!(stage.acts_as().await, "alice-dev");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn moving_the_database_carries_accounts() {
    let (setup, service) = setup(&format!("{API}{OAUTH}"));
    let mut world = setup.start().await;
    let postgres = world.database();
    world.edit(&postgres, "sayso.db");
    world.restart().await;
    let mut stage = Stage::on(world, service).await;
    stage.visit.world.stop().await;
    let target = crate::world::fresh_database().await;
    stage.world.write("url", &target);
    eventually(async || {
        stage.world.sayso(&["move-database", "--to-file", "url"]).await.code == Some(0)
    })
    .await;
    stage.world.edit("sayso.db", &target);
    stage.visit.world.restart().await;
    assert_eq!(stage.acts_as().await, "alice-dev");
}

#[tokio::test]
async fn a_token_is_not_sent_to_an_upstream_that_it_was_not_given_for() {
    let stage = Stage::by_oauth("").await;
    let (world, other) =
        (&stage.world, crate::world::Upstream::start(stage.service.router()).await);
    world.edit(&format!("{}/api", world.upstream.url), &format!("{}/api", other.url));
    world.reload().await.unwrap();
    assert_sends_to_link(world, &stage.send(&call("GET /user")).await);
    stage.accounts().await.shows("another address");
    assert!(other.received().is_empty());
}

#[tokio::test]
async fn apart_a_gateway_gets_only_the_access_tokens_of_its_own_apis() {
    let (setup, service) = setup("");
    let mut world =
        setup.foreign_toml("account = { kind = 'token', upstream = '$foreign' }").start().await;
    let World { issuer, gateway, upstream, .. } = &world;
    let filled = |text: &str| text.replace("$gateway", gateway).replace("$upstream", &upstream.url);
    let (whole, database) = (world.read("sayso.toml"), nodes::another_database("gateway").await);
    let (server, rest) = whole.split_once("[gateway]").unwrap();
    let (listen, foreign) = rest.split_once("[[resource]]").unwrap();
    let resource = "id = '$gateway'\nscopes = ['notes.write']\n[resource.account]\nupstream = '$upstream/api'\n";
    world.write(
        "sayso.toml",
        &filled(&format!(
            "role = 'server'\n{server}[[resource]]{foreign}[[resource]]\n{resource}{LOOKUP}{OAUTH}"
        )),
    );
    let head = format!(
        "issuer = '{issuer}'\nrole = 'gateway'\ndatabase = '{database}'\nmaster_key.file = 'gateway.key'\n"
    );
    world.write("gateway.toml", &filled(&format!("{head}[gateway]{listen}{API}kind = 'oauth'")));
    world.write("gateway.key", &sayso_db::MasterKey::generate().unwrap());
    world.restart().await;
    let _gateway = nodes::start(&world, "gateway.toml").await;

    let stage = Stage::on(world, service).await;
    stage.world.advance(301);
    assert_eq!((stage.acts_as().await.as_str(), stage.refreshes()), ("alice-dev", 1));

    let asking = [
        ("sub", stage.person.sub.as_str()),
        ("destination", &stage.world.foreign.id),
        ("resource", &stage.world.gateway),
    ];
    let mut form = stage.world.foreign.credentials();
    form.extend(asking.map(|(name, value)| (name, value.to_owned())));
    let answer =
        Reply::to(stage.world.http.post(stage.world.url("/accounts/credential")).form(&form))
            .await
            .ok();
    assert_eq!(answer.json, serde_json::json!({"state": "missing"}));
    stage.client.post("/accounts/credential", &asking).await.refused(400, "unauthorized_client");

    stage.change("unlink").await;
    stage.until_sent_to_link().await;

    // The two files now differ on where tokens go.
    stage.world.edit(
        &format!("'{}/api'", stage.world.upstream.url),
        &format!("'{}/api'", stage.world.upstream.url.replace("127.0.0.1", "localhost")),
    );
    stage.world.reload().await.unwrap();
    stage.link(&stage.person, "alice-dev").await;
    stage.send(&call("GET /user")).await.refused(503, "temporarily_unavailable");
}
