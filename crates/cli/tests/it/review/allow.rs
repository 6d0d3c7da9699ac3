//! Who may connect to an API, above all to one where every agent acts as one account.

use std::fs;

use futures_util::future::join_all;
use sayso_protocol::secret;
use serde_json::json;

use crate::gateway::visit::{Call, call};
use crate::operation::nodes::{split, start};
use crate::works::shop::*;
use crate::works::upstream::setup;
use crate::world::{Client, METADATA, Page, Person, Reply, World, eventually};

const SHARED: &str = r#"credential = { header = "X-Key", secret = { file = "api.key" } }"#;
const EVERYONE: &str = r#"allow = "everyone""#;
const OFFER: &str = r#"default_work = { type = "transaction_authority", domain = "ecommerce", boundary.total_amount_limit = { value = 50, currency = "USD" } }"#;
const ASK_ALICE: &str = "alice connected first; ask alice";

/// Alice is connected to the API that has the credential. The outlet has none.
async fn shared_shop(keys: &str) -> Shop {
    Shop::on(setup(&format!("{SHARED}\n{keys}")).file("api.key", "the-owners-key")).await
}

pub fn browse() -> Call {
    call("GET /products/mouse")
}

pub async fn consent_page(client: &Client, person: &Person) -> Page {
    person.open(&client.authorize_url(&[])).await
}

pub async fn until_dead(shop: &Shop, token: &str) {
    eventually(async || shop.send_with(token, &browse()).await.status != 200).await;
}

async fn by_assertion(shop: &Shop, client: &Client, sub: &str, work: &serde_json::Value) -> Reply {
    let claims = json!({
        "iss": client.id, "sub": sub, "aud": shop.world.issuer, "jti": secret::id(),
        "exp": shop.world.now() + 300,
    });
    let assertion = client.key.as_ref().unwrap().sign("JWT", &claims).unwrap();
    let grant = ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
    let (outlet, work) = (shop.outlet(), details(work));
    let params = [grant, ("resource", &outlet), ("assertion", &assertion), (DETAILS, &work)];
    client.post("/token", &params).await
}

#[tokio::test]
async fn at_a_shared_account_a_second_person_gets_no_token_by_any_way_and_is_told_whom_to_ask() {
    let shop = shared_shop(OFFER).await;
    let (bob, outlet) = (shop.world.person("bob").await, shop.outlet());
    let bobs = shop.world.client_with_key(&bob).await;
    let page = consent_page(&bobs, &bob).await;
    assert_eq!(page.shows(ASK_ALICE).shows("add bob to users").status, 403);
    assert_eq!(consent_page(&shop.client, &bob).await.status, 403);
    assert_refused(&bobs.client_credentials(&[]).await, 400, "access_denied", ASK_ALICE);
    assert_refused(&request(&bobs, &budget(5)).await, 400, "access_denied", ASK_ALICE);

    bobs.connect(&bob, &[("resource", &outlet)]).await;
    let both = shop.budget_at_both(5);
    let by_code = bobs.authorize_url(&[("resource", &outlet), (DETAILS, &details(&both))]);
    bob.open(&by_code).await.shows(ASK_ALICE);
    let asserted = by_assertion(&shop, &bobs, &bob.sub, &both).await;
    assert_refused(&asserted, 400, "access_denied", ASK_ALICE);

    let ownerless = shop.world.client_with(|_| {}).await;
    assert_refused(&ownerless.client_credentials(&[]).await, 400, "access_denied", "`clients`");

    // Alice's other agents, and those to whom she hands work, are hers to choose.
    shop.world.public_client().await.connect(&shop.person, &[]).await;
    let (work, helper) = (shop.work(&budget(5)).await, shop.delegate_of(&shop.client).await);
    exchange(&helper, &work.token, &[]).await.ok();
}

#[tokio::test]
async fn the_first_person_stays_first_after_disconnecting_and_pruning() {
    let mut shop = shared_shop("").await;
    let home = shop.person.open(&shop.world.url("/")).await;
    shop.person.submit(home.form_with("stop").unwrap(), &[]).await;
    eventually(async || {
        shop.world.advance(100 * 24 * 3600);
        shop.world.rows("connections").await == 0
    })
    .await;
    shop.world.restart().await;
    consent_page(&shop.client, &shop.world.person("bob").await).await.shows(ASK_ALICE);
    shop.client.connect(&shop.person, &[]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn of_people_who_approve_at_once_one_is_first_with_or_without_a_budget() {
    let world =
        setup(&format!("{SHARED}\n{OFFER}")).file("api.key", "the-owners-key").start().await;
    let (client, mut visits) = (world.public_client().await, Vec::new());
    for (name, budget) in [("ann", "give"), ("bea", ""), ("cat", "give"), ("dot", "")] {
        let person = world.person(name).await;
        visits.push((consent_page(&client, &person).await, person, budget));
    }
    let approve = async |(page, person, budget): &(Page, Person, &str)| {
        let answers = [("decision", "approve"), ("budget", budget)];
        person.submit(page.form_with("decision").unwrap(), &answers).await
    };
    let pages = join_all(visits.iter().map(approve)).await;
    let told = pages.iter().filter(|page| page.text.contains("connected first")).count();
    assert_eq!((told, world.rows("connections").await), (3, 1));
}

#[tokio::test]
async fn allow_lists_users_groups_and_clients_and_follows_changes_to_a_person() {
    let shop = shared_shop(r#"allow = { users = ["Alice"], groups = ["staff"] }"#).await;
    let (world, ownerless) = (&shop.world, shop.world.client_with(|_| {}).await);
    consent_page(&shop.client, &world.person("eve").await).await.shows("add eve to users");
    ownerless.client_credentials(&[]).await.refused(400, "access_denied");
    world.edit("groups =", &format!("clients = [{:?}], groups =", ownerless.id));
    world.reload().await.unwrap();
    ownerless.client_credentials(&[]).await.ok();

    let bob = world.member("bob", "staff").await;
    let bobs = shop.client.connect(&bob, &[]).await;
    shop.send_with(bobs.text("access_token"), &browse()).await.ok();
    assert_eq!(shop.sayso("user set bob --group guests").await.code, Some(0));
    assert_eq!(shop.client.refresh(bobs.text("refresh_token"), &[]).await.status, 400);
    until_dead(&shop, bobs.text("access_token")).await;

    shop.send(&browse()).await.ok();
    assert_eq!(shop.sayso("user rename alice alicia").await.code, Some(0));
    until_dead(&shop, &shop.token).await;
}

#[tokio::test]
async fn a_reload_ends_what_allow_no_longer_covers_and_nothing_else() {
    let shop = shared_shop(EVERYONE).await;
    let (world, bob) = (&shop.world, shop.world.person("bob").await);
    let (bobs, outlet) = (world.client(&bob).await, shop.outlet());
    let ownerless = world.client_with(|_| {}).await;
    let work = [budget(5), shop.budget_at_both(6), budget(7)];
    bob.approve(prompt(&request(&bobs, &work[0]).await)).await;
    let uncollected = request(&bobs, &work[2]).await;
    let ended = [
        bobs.connect(&bob, &[]).await,
        bobs.client_credentials(&[]).await,
        request(&bobs, &work[0]).await,
        bobs.connect(&bob, &[("resource", &outlet), (DETAILS, &details(&work[1]))]).await,
    ];
    let its_own = ownerless.client_credentials(&[]).await;
    let elsewhere = bobs.client_credentials(&[("resource", &outlet)]).await;

    world.edit(EVERYONE, "");
    world.reload().await.unwrap();
    for reply in &ended {
        assert!(!bobs.is_active(reply.text("access_token")).await, "{reply:?}");
    }
    until_dead(&shop, ended[1].text("access_token")).await;
    until_dead(&shop, its_own.text("access_token")).await;
    bob.open(prompt(&uncollected)).await.shows("Withdrawn");
    assert!(bobs.is_active(elsewhere.text("access_token")).await);
    shop.send(&browse()).await.ok();
}

#[tokio::test]
async fn a_server_learns_of_a_shared_account_from_a_gateway_that_runs_apart() {
    let mut world = setup("# keys").file("api.key", "the-owners-key").start().await;
    split(&world, "").await;
    world.restart().await;
    let gateway = start(&world, "gateway.toml").await;
    let shop = Shop(crate::gateway::visit::Visit::begin(world).await);
    let bob = shop.world.person("bob").await;
    let bobs = shop.client.connect(&bob, &[]).await;
    shop.send_with(bobs.text("access_token"), &browse()).await.ok();

    gateway.stop().await;
    let file = fs::read_to_string(shop.world.folder.path().join("gateway.toml")).unwrap();
    shop.world.write("gateway.toml", &file.replace("# keys", SHARED));
    let _gateway = start(&shop.world, "gateway.toml").await;
    until_dead(&shop, bobs.text("access_token")).await;
    consent_page(&shop.client, &bob).await.shows(ASK_ALICE);
    shop.send(&browse()).await.ok();

    shop.world.write("gateway.toml", &file.replace("# keys", EVERYONE));
    let refused = sayso_cli::Config::load(shop.world.folder.path().join("gateway.toml"));
    assert!(refused.err().unwrap().to_string().contains("[[resource]] in the server's file"));
}

#[tokio::test]
async fn while_a_resource_cannot_say_whether_it_is_shared_only_the_first_gets_in() {
    let world = World::start().await;
    let first = world.client(&world.person("alice").await).await;
    let second = world.client(&world.person("bob").await).await;
    world.foreign.answer_with(METADATA, 503);
    first.client_credentials(&[]).await.ok();
    let unsure = second.client_credentials(&[]).await;
    assert_refused(&unsure, 503, "temporarily_unavailable", "`allow`");
    world.foreign.answer_with(METADATA, 404);
    second.client_credentials(&[]).await.ok();
}

#[tokio::test]
async fn a_wrong_allow_is_refused_with_the_forms_that_it_can_have() {
    let shop = shared_shop(EVERYONE).await;
    let file = fs::read_to_string(shop.world.config()).unwrap();
    for (value, words) in [
        (r#""alice""#, "is a table or"),
        ("{}", "names nobody"),
        (r#"{ user = ["alice"] }"#, "unknown field `user`"),
        (r#"{ users = "alice" }"#, "expected a sequence"),
    ] {
        shop.world.write("sayso.toml", &file.replace(EVERYONE, &format!("allow = {value}")));
        let error = shop.world.reload().await.unwrap_err();
        assert!(error.contains(words) && error.contains(EVERYONE), "{error}");
    }
}
