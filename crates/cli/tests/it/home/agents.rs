//! Disconnecting, stopping and resuming agents.

use super::{csrf, form_to};
use crate::works::shop::*;
use crate::works::upstream::tip;
use crate::world::{Client, Form, Page, eventually};

fn connection_form<'a>(shop: &Shop, home: &'a Page) -> &'a Form {
    let is_own = |form: &Form| form.action.path().ends_with(&shop.client.id);
    home.forms.iter().find(|it| it.has("change") && !is_own(it)).unwrap()
}

async fn own_token(client: &Client) -> String {
    client.client_credentials(&[]).await.text("access_token").to_owned()
}

#[tokio::test]
async fn one_button_ends_connections_works_requests_and_an_owned_clients_tokens() {
    let shop = Shop::start().await;
    let (own_work, work) = (shop.work(&budget(10)).await, shop.work_for_person(&budget(20)).await);
    let login = shop.client.connect(&shop.person, &[]).await;
    let (pending, own) = (shop.request(&budget(30)).await, own_token(&shop.client).await);
    assert_eq!(shop.send_with(&own, &tip(0)).await.status, 403);

    shop.stop_all().await.shows("All stopped");
    for held in [own_work, work] {
        assert_eq!(shop.until_refused(&held).await.json["sayso_ended"], "withdrawn");
    }
    for token in [&own, login.text("access_token")] {
        eventually(async || shop.send_with(token, &tip(0)).await.status == 401).await;
    }
    shop.person.open(prompt(&pending)).await.shows("Withdrawn");
    shop.client.refresh(login.text("refresh_token"), &[]).await.refused(400, "invalid_grant");
    for reply in [shop.client.client_credentials(&[]).await, shop.request(&budget(40)).await] {
        assert_refused(&reply, 400, "unauthorized_client", "stopped");
    }
    assert_eq!(shop.world.audit(&["--event", "agents.stopped"]).await.len(), 1);
}

#[tokio::test]
async fn a_resumed_client_gets_new_tokens_and_its_old_ones_stay_ended() {
    let shop = Shop::start().await;
    let page = shop.home().await;
    let form = form_to(&page, &shop.client.id);
    for _ in 0..2 {
        let old = own_token(&shop.client).await;
        assert!(shop.client.is_active(&old).await);
        shop.person.submit(form, &[("change", "stop")]).await.shows("Stopped");
        shop.person.submit(form, &[("change", "resume")]).await.shows("Can act on its own");
        assert!(!shop.client.is_active(&old).await);
    }
    assert_eq!(shop.status(&shop.work(&budget(5)).await, &tip(1)).await, 201);
    let claimed = shop.person.open(&shop.world.url("/?done=stop")).await;
    assert!(!claimed.text.contains("All stopped"));
}

#[tokio::test]
async fn disconnecting_ends_only_what_the_agent_does_for_the_person() {
    let shop = Shop::start().await;
    let (own_work, work) = (shop.work(&budget(10)).await, shop.work_for_person(&budget(20)).await);
    let page = shop.home().await;
    let after = shop.person.submit(connection_form(&shop, &page), &[("change", "disconnect")]);
    assert!(!after.await.shows("10.00 USD").text.contains("20.00 USD"));
    assert!(!shop.client.is_active(&work.token).await);
    assert!(shop.client.is_active(&own_work.token).await);
}

#[tokio::test]
async fn stopping_leaves_what_an_owned_client_does_for_others() {
    let shop = Shop::start().await;
    let bob = shop.world.person("bob").await;
    let login = shop.client.connect(&bob, &[]).await;
    shop.stop_all().await;
    assert!(shop.client.is_active(login.text("access_token")).await);
    shop.client.refresh(login.text("refresh_token"), &[]).await.ok();
}

#[tokio::test]
async fn nobody_sees_or_changes_anothers_agents() {
    let shop = Shop::start().await;
    let (own_work, work) = (shop.work(&budget(10)).await, shop.work_for_person(&budget(20)).await);
    shop.request(&budget(30)).await;
    let (page, bob) = (shop.home().await, shop.world.person("bob").await);
    let his = bob.open(&shop.world.url("/")).await;
    assert!(!his.text.contains("Errand Runner") && !his.text.contains("USD"), "{}", his.text);
    for form in page.forms.iter().filter(|form| form.has("change") || form.has("stop")) {
        for change in [("change", "disconnect"), ("change", "stop")] {
            assert_eq!(bob.submit(form, &[change, csrf(&his)]).await.status, 200);
            assert_eq!(shop.person.submit(form, &[change, csrf(&his)]).await.status, 403);
        }
    }
    for held in [own_work, work] {
        assert!(shop.client.is_active(&held.token).await);
    }
    shop.stop_all().await;
    bob.submit(form_to(&page, &shop.client.id), &[("change", "resume"), csrf(&his)]).await;
    shop.client.client_credentials(&[]).await.refused(400, "unauthorized_client");
}

#[tokio::test]
async fn ending_reads_neither_other_peoples_works_nor_any_task() {
    for button in ["disconnect", "stop", "remove"] {
        let shop = Shop::start().await;
        let (world, work) = (&shop.world, shop.work_for_person(&budget(100)).await);
        let task = shop.copy(&work, &budget(10)).await;
        let bob = world.person("bob").await;
        shop.client.connect(&bob, &[(DETAILS, &details(&budget(5)))]).await;
        let home = shop.home().await;
        // Whatever reads one of these fails.
        let mut tx = world.db().write().await.unwrap();
        let spoil =
            "UPDATE instances SET content = 'unreadable' WHERE parent_id IS NOT NULL OR sub = $1";
        assert_eq!(tx.execute(spoil, &[&bob.sub]).await.unwrap(), 2);
        tx.commit().await.unwrap();

        let pressed = match button {
            "disconnect" => {
                shop.person.submit(connection_form(&shop, &home), &[("change", button)]).await
            }
            "stop" => shop.person.submit(home.form_with("stop").unwrap(), &[]).await,
            _ => {
                sayso_server::admin::remove_client(
                    world.db(),
                    &sayso_server::admin::Party::Operator,
                    &shop.client.id,
                )
                .await
                .unwrap();
                shop.home().await
            }
        };
        assert_eq!(pressed.status, 200, "{button}");
        assert!(shop.until_refused(&task).await.status < 500, "{button}");
    }
}

#[tokio::test]
async fn an_open_page_can_stop_all_after_many_logins_elsewhere() {
    let shop = Shop::start().await;
    let home = shop.home().await;
    for _ in 0..11 {
        shop.world.advance(1);
        shop.world.browser_for("alice", &shop.person.sub).open(&shop.world.url("/")).await;
    }
    shop.person.submit(home.form_with("stop").unwrap(), &[]).await.shows("All stopped");
}
