//! Requests that are under way as the person ends what they rest on.

use std::cell::Cell;

use futures_util::future::join_all;
use sayso_db::Tx;
use sayso_protocol::secret;
use serde_json::json;

use crate::review::{EXAMPLE, shop_under};
use crate::works::shop::*;
use crate::works::upstream::setup;
use crate::world::{Client, Reply, World, eventually};

/// Asks for a work in a connected person's name, by the JWT bearer grant.
async fn ask(shop: &Shop, client: &Client, work: &serde_json::Value) -> Reply {
    let (world, key) = (&shop.world, client.key.as_ref().unwrap());
    let claims = json!({
        "iss": client.id, "sub": shop.person.sub, "aud": world.issuer, "jti": secret::id(),
        "exp": world.now() + 300,
    });
    let assertion = key.sign("JWT", &claims).unwrap();
    let grant = ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
    let (resource, work) = (("resource", &*world.gateway), details(work));
    client.post("/token", &[grant, resource, ("assertion", &assertion), (DETAILS, &work)]).await
}

async fn waiting_on_locks(world: &World) -> i64 {
    let query = "SELECT COUNT(*) FROM pg_stat_activity
                 WHERE datname = current_database() AND wait_event_type = 'Lock'";
    world.db().read().one(query, &[]).await.unwrap()
}

/// Whatever gives or ends authority in anyone's name halts until this is committed.
async fn gate(world: &World) -> Tx {
    let mut gate = world.db().write().await.unwrap();
    gate.execute("UPDATE people SET epoch = epoch", &[]).await.unwrap();
    gate
}

#[tokio::test]
async fn a_managers_approval_does_not_undo_a_disconnection() {
    let shop = shop_under(EXAMPLE).await;
    let boss = shop.world.member("bob", "managers").await;
    let client = shop.world.client_with_key(&shop.person).await;
    client.connect(&shop.person, &[]).await;
    client.connect(&shop.person, &[("resource", &shop.outlet())]).await;
    let both = ask(&shop, &client, &shop.budget_at_both(2000)).await;
    let one = ask(&shop, &client, &budget(2000)).await;

    let home = shop.home().await;
    let connections = home.forms.iter().filter(|form| form.has("change"));
    let mut ids =
        connections.filter_map(|form| Some((form, form.action.path().rsplit('/').next()?)));
    let about = |id: &str| home.html.split(&format!("about-{id}")).nth(1).unwrap_or_default();
    let (outlet, _) =
        ids.find(|(_, id)| about(id).split(" since").next().unwrap().contains("/outlet")).unwrap();
    shop.person.submit(outlet, &[("change", "disconnect")]).await;

    boss.open(prompt(&both)).await.shows("Withdrawn");
    boss.approve(prompt(&one)).await.shows("Approved");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_work_that_policy_is_approving_does_not_outlive_the_stop_button() {
    let shop = shop_under(r#"@id("all") @approve permit (principal, action, resource);"#).await;
    let (world, client) = (&shop.world, shop.world.client_with_key(&shop.person).await);
    client.connect(&shop.person, &[]).await;
    let gate = gate(world).await;

    let (work, is_stopped) = (budget(5), Cell::new(false));
    let stop = async {
        eventually(async || waiting_on_locks(world).await > 0).await;
        shop.stop_all().await;
        is_stopped.set(true);
    };
    let release = async {
        eventually(async || is_stopped.get() || waiting_on_locks(world).await > 1).await;
        gate.commit().await.unwrap();
    };
    let (granted, (), ()) = tokio::join!(ask(&shop, &client, &work), stop, release);
    // PostgreSQL may let either of two that wait for a row go first.
    assert!(granted.status == 200 || granted.body.contains("has not connected"), "{granted:?}");
    let home = shop.home().await;
    assert!(!home.text.contains("Work in progress"), "{}", home.text);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_work_that_is_being_handed_over_does_not_slip_past_the_delegates_new_guardrail() {
    let shop = Shop::start().await;
    let (world, helper) = (&shop.world, shop.delegate_of(&shop.client).await);
    let work = shop.work(&budget(500)).await;
    // The exchange halts here, having found no guardrail.
    let mut gate = world.db().write().await.unwrap();
    gate.execute("UPDATE instances SET derived = derived", &[]).await.unwrap();

    let (guardrail, is_limited) = (cap(100).to_string(), Cell::new(false));
    let limit = async {
        eventually(async || waiting_on_locks(world).await > 0).await;
        let proposal = [("guardrail", &*guardrail), ("applies_to", "client")];
        helper.post("/guardrails", &proposal).await.ok();
        is_limited.set(true);
    };
    let release = async {
        eventually(async || is_limited.get() || waiting_on_locks(world).await > 1).await;
        gate.commit().await.unwrap();
    };
    let (handed, (), ()) = tokio::join!(exchange(&helper, &work.token, &[]), limit, release);
    assert!(!helper.is_active(&Held::from(handed).token).await);
    assert!(shop.client.is_active(&work.token).await);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_work_that_is_being_collected_does_not_outlive_its_client() {
    let (shop, work) = (Shop::start().await, budget(5));
    let world = &shop.world;
    shop.person.approve(prompt(&shop.request(&work).await)).await;
    let gate = gate(world).await;

    let remove = async {
        eventually(async || waiting_on_locks(world).await > 0).await;
        sayso_server::admin::remove_client(
            world.db(),
            &sayso_server::admin::Party::Operator,
            &shop.client.id,
        )
        .await
        .unwrap();
    };
    let release = async {
        eventually(async || waiting_on_locks(world).await > 1).await;
        gate.commit().await.unwrap();
    };
    let (granted, (), ()) = tokio::join!(shop.request(&work), remove, release);
    granted.ok();
    assert_eq!(shop.sayso("work list --json").await.json(), json!([]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_work_that_policy_is_approving_does_not_outlive_its_client() {
    let shop = shop_under(r#"@id("all") @approve permit (principal, action, resource);"#).await;
    let (world, work) = (&shop.world, budget(5));
    for (asks_after, removes_after, status) in [(0, 1, 200), (1, 0, 400)] {
        let client = world.client_with_key(&shop.person).await;
        client.connect(&shop.person, &[]).await;
        // Both halt here, and go on in the order in which they came.
        let gate = gate(world).await;
        let after =
            async |others| eventually(async || waiting_on_locks(world).await >= others).await;

        let request = async {
            after(asks_after).await;
            ask(&shop, &client, &work).await
        };
        let remove = async {
            after(removes_after).await;
            sayso_server::admin::remove_client(
                world.db(),
                &sayso_server::admin::Party::Operator,
                &client.id,
            )
            .await
            .unwrap();
        };
        let release = async {
            after(2).await;
            gate.commit().await.unwrap();
        };
        let (reply, (), ()) = tokio::join!(request, remove, release);
        assert_eq!(reply.status, status, "{reply:?}");
        assert_eq!(shop.sayso("work list --json").await.json(), json!([]));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_work_is_not_handed_to_a_delegate_that_is_being_removed() {
    let shop = Shop::start().await;
    let (world, helper) = (&shop.world, shop.delegate_of(&shop.client).await);
    let work = shop.work(&budget(500)).await;
    // The removal halts here, and the exchange behind it.
    let mut gate = world.db().write().await.unwrap();
    gate.execute("UPDATE clients SET run = run", &[]).await.unwrap();

    let remove = sayso_server::admin::remove_client(
        world.db(),
        &sayso_server::admin::Party::Operator,
        &helper.id,
    );
    let hand_over = async {
        eventually(async || waiting_on_locks(world).await > 0).await;
        exchange(&helper, &work.token, &[]).await
    };
    let release = async {
        eventually(async || waiting_on_locks(world).await > 1).await;
        gate.commit().await.unwrap();
    };
    let (removed, handed, ()) = tokio::join!(remove, hand_over, release);
    removed.unwrap();
    handed.refused(403, "access_denied");
    assert!(shop.client.is_active(&work.token).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn stopping_succeeds_while_the_agent_limits_itself_and_the_operator_steps_in() {
    let limit = "[server.limits]\npolicy_works_per_person = 1000";
    let rules = r#"@id("all") @approve permit (principal, action, resource);"#;
    let shop = Shop::on(setup("").toml(limit).policy(rules)).await;
    let (world, guardrail) = (&shop.world, cap(1).to_string());
    for round in 0..8 {
        let client = world.client(&shop.person).await;
        for dollars in 10..30 {
            request(&client, &budget(dollars)).await.ok();
        }
        let home = shop.home().await;
        let proposal = [("guardrail", &*guardrail), ("applies_to", "client")];
        let remove = async {
            if round % 2 == 1 {
                sayso_server::admin::remove_client(
                    world.db(),
                    &sayso_server::admin::Party::Operator,
                    &client.id,
                )
                .await
                .unwrap();
            }
        };
        let stop = shop.person.submit(home.form_with("stop").unwrap(), &[]);
        let (limited, stopped, ()) =
            tokio::join!(client.post("/guardrails", &proposal), stop, remove);
        assert!(limited.status < 500 && stopped.status == 200, "{limited:?} {}", stopped.text);
        assert_eq!(world.rows("instances WHERE ended_at IS NULL").await, 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_budget_that_is_being_renewed_does_not_outlive_the_stop_button() {
    let offer = r#"default_work = { type = "transaction_authority", domain = "ecommerce", boundary.total_amount_limit = { value = 50, currency = "USD" } }"#;
    let shop = Shop::on(setup(offer)).await;
    let path =
        sayso_protocol::held::budget_page(&shop.client.id, &shop.world.gateway.parse().unwrap());
    for _ in 0..8 {
        shop.client.connect(&shop.person, &[]).await;
        let (page, home) = (shop.person.open(&shop.world.url(&path)).await, shop.home().await);
        let (renew, stop) = (page.form_with("terms").unwrap(), home.form_with("stop").unwrap());
        let pages =
            join_all([renew, renew, stop, renew].map(|it| shop.person.submit(it, &[]))).await;
        assert!(pages.iter().all(|page| page.status < 500));
        assert_eq!(shop.world.rows("instances WHERE ended_at IS NULL").await, 0);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn stopping_is_tried_again_when_postgresql_undoes_it_for_a_deadlock() {
    let shop = Shop::start().await;
    let (world, work) = (&shop.world, shop.work_for_person(&budget(5)).await);
    // Something other than Sayso takes the same rows in the other order.
    let mut other = world.db().write().await.unwrap();
    other.execute("SET LOCAL deadlock_timeout = '1min'", &[]).await.unwrap();
    other.execute("UPDATE instances SET derived = derived", &[]).await.unwrap();
    let cross = async {
        eventually(async || waiting_on_locks(world).await > 0).await;
        other.execute("UPDATE people SET epoch = epoch", &[]).await.unwrap();
        other.commit().await.unwrap();
    };
    let (stopped, ()) = tokio::join!(shop.stop_all(), cross);
    assert_eq!(stopped.status, 200);
    assert!(!shop.client.is_active(&work.token).await);
}
