//! An MCP server with a login of its own, of which only the URL is known.

use serde_json::json;

use super::*;
use crate::mcp::client::{Mcp, done, failed, not_done};
use crate::world::eventually;

const SERVER: &str = r#"
[[api]]
resource = "$gateway/mcp"
name = "Notebook"
mcp = true
upstream = "$upstream/rpc"
account.kind = "oauth"
tool = [{ match = "read_*", safe = true }]
"#;

async fn start(with: impl FnOnce(Setup) -> Setup) -> (World, Service, Person) {
    let (setup, service) = setup(SERVER);
    let mut world = with(setup).start().await;
    world.resource = format!("{}/mcp", world.gateway);
    let alice = world.person("alice").await;
    (world, service, alice)
}

async fn begin(world: &World, person: &Person) -> Page {
    person.submit(&person.open(&connect_url(world)).await.forms[0], &[]).await
}

#[tokio::test]
async fn its_401_leads_to_a_registration_and_a_token_for_that_resource() {
    let (world, service, alice) = start(|it| it).await;
    let login = begin(&world, &alice).await;
    assert_eq!(login.param("resource").unwrap(), format!("{}/rpc", world.upstream.url));
    assert_eq!(login.param("scope").unwrap(), "notes");
    alice.visit(&log_in_there(&world, &login, "alice-dev").await).await.shows("Linked");

    let client = Mcp::log_in(&world, &alice, &[]).await;
    done(&client.call("read_note", json!({})).await);
    service.end_access_tokens();
    assert!(!client.list("tools/list", "tools", "name").await.is_empty());
    service.end_access_tokens();
    not_done(&client.call("read_note", json!({})).await, "has now been renewed");
    done(&client.call("read_note", json!({})).await);

    let drafted = world.sayso(&["import", "mcp", "--api", "Notebook", "--user", "alice"]).await;
    assert!(drafted.stdout.contains("add_note"), "{drafted:?}");

    service.set_grants_over(true);
    for _ in 0..2 {
        not_done(&client.call("read_note", json!({})).await, &connect_url(&world));
    }
    failed(&client.ask("tools/list", json!({})).await, -31403, &connect_url(&world));
}

#[tokio::test]
async fn a_held_call_is_not_sent_once_its_account_is_unlinked() {
    let (world, service, alice) = start(|it| it).await;
    let page = link(&world, &service, &alice, "alice-dev").await;
    let client = Mcp::log_in(&world, &alice, &[]).await;
    let (_held, approval) = client.waiting_call("add_note", json!({"title": "Tea"})).await;
    alice.submit(page.form_with("account").unwrap(), &[("change", "unlink")]).await;
    eventually(async || client.call("read_note", json!({})).await["result"]["isError"] == true)
        .await;
    assert!(alice.open(&approval).await.form_with("decision").is_none());
    not_done(&client.call("add_note", json!({"title": "Tea"})).await, &connect_url(&world));
    assert!(
        world
            .upstream
            .received()
            .iter()
            .all(|it| !String::from_utf8_lossy(&it.body).contains("Tea"))
    );
}

#[tokio::test]
async fn metadata_that_cannot_be_trusted_begins_no_login() {
    let (world, service, alice) = start(|it| it).await;
    // Beginning a login calls neither of those two endpoints, so none of these is ever connected to.
    let cases = [
        (0, json!({"resource": "https://other.example/mcp"})),
        (1, json!({"issuer": "https://other.example"})),
        (1, json!({"code_challenge_methods_supported": ["plain"]})),
        (1, json!({"token_endpoint": "https://192.0.2.1/token"})),
        (1, json!({"authorization_endpoint": "https://[2001:db8::1]/authorize"})),
        (1, json!({"authorization_endpoint": "javascript:alert(1)"})),
        (1, json!({"registration_endpoint": null})),
    ];
    for (document, changes) in cases {
        service.books().metadata = Default::default();
        service.books().metadata[document] = changes.clone();
        assert_eq!(begin(&world, &alice).await.shows("cannot be used").status, 502, "{changes}");
    }
}

#[tokio::test]
async fn an_answer_from_another_issuer_is_not_redeemed() {
    let (world, service, alice) = start(|it| it).await;
    service.books().metadata[1] = json!({"authorization_response_iss_parameter_supported": true});
    for (iss, words) in [
        ("", "not from Notebook"),
        ("https://other.example", "not from Notebook"),
        (&world.upstream.url, "Linked"),
    ] {
        let back = log_in_there(&world, &begin(&world, &alice).await, "alice-dev").await;
        alice.visit(&format!("{back}&iss={iss}")).await.shows(words);
    }
    assert_eq!(service.live_grants().len(), 1);
}

#[tokio::test]
async fn a_server_that_takes_metadata_documents_is_given_one() {
    let (world, service, alice) = start(Setup::tls).await;
    service.books().metadata[1] =
        json!({"client_id_metadata_document_supported": true, "registration_endpoint": null});
    let login = begin(&world, &alice).await;
    let document = world.get(&login.param("client_id").unwrap()).await.ok();
    assert_eq!(document.json["client_id"], login.param("client_id").unwrap());
    assert_eq!(document.json["redirect_uris"], json!([login.param("redirect_uri")]));
    alice.visit(&log_in_there(&world, &login, "alice-dev").await).await.shows("Linked");
}
