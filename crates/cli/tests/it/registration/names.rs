//! A name that a client gave itself is shown as unverified, beside its redirect host.

use axum::Router;
use serde_json::{Value, json};

use super::publisher::{ALLOW_LOOPBACK, Publisher};
use super::with_secret;
use crate::works::shop::{DETAILS, Shop, budget, details};
use crate::works::upstream::{setup, tip};
use crate::world::{CALLBACK, Scene, Upstream, World, eventually};

const LABEL: &str = "Unverified “Editor” (agent.example)";

#[tokio::test]
async fn the_consent_page_says_where_access_goes_whatever_else_is_registered() {
    let world = World::start().await;
    let alice = world.person("alice").await;
    let uris = ["https://famous.example/", CALLBACK, "http://[::1]/", "editor://famous.example/"];
    let client = world.registered(json!({"redirect_uris": uris})).await;
    for (uri, place) in [
        (uris[1], "agent.example."),
        (uris[2], "[::1], a program on this device."),
        (uris[3], "the app for editor: links."),
    ] {
        let page = alice.open(&client.authorize_url(&[("redirect_uri", uri)])).await;
        page.shows("Editor Unverified [::1], agent.example, famous.example, the app for editor:");
        page.shows(&format!("Access goes to {place}"));
    }
    let known = alice.open(&world.public_client().await.authorize_url(&[])).await;
    assert!(!known.html.to_lowercase().contains("unverified"));
}

#[tokio::test]
async fn a_name_is_cleaned_cut_and_quoted_and_a_host_is_ascii() {
    let world = World::start().await;
    let name = format!("<b>Bank</b>\u{202e}”\n(bank.example)\0{}", "!".repeat(100));
    let uri = "https://bank.example@bаnk.example/";
    let client = world.registered(json!({"client_name": name, "redirect_uris": [uri]})).await;
    let alice = world.person("alice").await;
    client.connect(&alice, &[("redirect_uri", uri)]).await;
    let home = alice.open(&world.url("/")).await;
    home.shows("Unverified “<b>Bank</b>⟦”⟧ (bank.example)!!!");
    home.shows("!… [47 more]” (xn--bnk-6cd.example)");
    assert!(!home.html.contains("<b>Bank"));
}

#[tokio::test]
async fn every_page_that_names_it_has_the_label() {
    let shop = Shop::start().await;
    let (world, alice) = (&shop.world, &shop.person);
    let client = world.registered(json!({})).await;
    let url = client.authorize_url(&[(DETAILS, &details(&budget(100)))]);
    let consent = alice.open(&url).await;
    consent.shows("Editor Unverified agent.example").shows("Access goes to agent.example");
    assert!(consent.html.contains(&format!("<title>{LABEL}")));
    let code = alice.approve(consent.url.as_str()).await.param("code").unwrap();
    let work = client.redeem(&code, &[]).await.into();

    let home = alice.open(&world.url("/")).await;
    for page in [&home, &alice.open(&world.url("/history")).await] {
        page.shows(LABEL);
        assert_eq!(page.html.matches("Editor").count(), page.html.matches(LABEL).count());
    }
    shop.work_page(&work).await.shows("AI agent Editor Unverified agent.example");
    assert_eq!(home.text.matches(LABEL).count(), 2, "as an agent, and for its work");
    assert_eq!(world.evidence("work.approved").await["shown"]["client_name"], LABEL);
}

#[tokio::test]
async fn a_client_with_a_url_as_its_id_spends_its_budget_and_has_the_label_on_renewal() {
    let work = r#"default_work.type = "transaction_authority"
        default_work.domain = "ecommerce"
        default_work.boundary.total_amount_limit = { value = 50, currency = "USD" }"#;
    let shop = Shop::on(setup(&format!("hold = 1\n{work}")).toml(ALLOW_LOOPBACK)).await;
    let site = Publisher::start().await;
    let client = shop.world.existing_client(&site.publish("/client.json", json!({})), None);
    let tokens = client.connect(&shop.person, &[]).await;
    let spend = async || shop.send_with(tokens.text("access_token"), &tip(30)).await;
    assert_eq!(spend().await.status, 201);
    let page = shop.person.open(spend().await.text("sayso_budget_uri")).await;
    page.shows("Renew its budget");
    page.shows("AI agent Editor Unverified agent.example published by 127.0.0.1");
}

#[tokio::test]
async fn a_request_and_its_notifications_have_the_label() {
    let receiver = Upstream::start(Router::new().fallback(async || "")).await;
    let webhook = |format| {
        let secret =
            if format == "json" { "secret.file = \"hook.key\"" } else { "everyone = true" };
        format!(
            "[[server.notify.webhook]]\nname = \"{format}\"\nformat = \"{format}\"\n\
             url = \"{}/{format}\"\n{secret}\n",
            receiver.url
        )
    };
    let setup = World::setup().toml(&["json", "ntfy"].map(webhook).concat());
    let known = setup.file("hook.key", crate::notifications::SECRET).scene().await;
    let scene = Scene { client: known.world.registered(with_secret()).await, ..known };
    let Scene { world, alice, client } = &scene;
    client.connect(alice, &[]).await;
    let asked = scene.ask_with(json!({"sub": alice.sub})).await;
    alice.open(&asked.page).await.shows("Editor Unverified agent.example");
    alice.open(&world.url("/")).await.shows(&format!("{LABEL} at Notebook"));

    eventually(async || receiver.received().len() == 2).await;
    for message in receiver.received() {
        let body: Value = serde_json::from_slice(&message.body).unwrap();
        match message.target.as_str() {
            "/json" => assert_eq!(body["data"]["agent"], LABEL),
            _ => assert!(body["message"].as_str().unwrap().starts_with(LABEL), "{body}"),
        }
    }
}

#[tokio::test]
async fn an_operator_sees_it_in_the_list_and_can_remove_it() {
    let Scene { world, alice, .. } = Scene::start().await;
    let client = world.registered(json!({})).await;
    let tokens = client.connect(&alice, &[]).await;
    let table = world.sayso(&["client", "list"]).await.stdout;
    assert!(table.lines().any(|it| it.starts_with(&client.id) && it.ends_with(LABEL)), "{table}");
    let listed = world.sayso(&["client", "list", "--json"]).await.json();
    for it in listed.as_array().unwrap() {
        assert_eq!(it["self_registered"], it["client_id"] == client.id, "{it}");
    }
    world.sayso(&["client", "remove", &client.id]).await;
    client.refresh(tokens.text("refresh_token"), &[]).await.refused(401, "invalid_client");
}
