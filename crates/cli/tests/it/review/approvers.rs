//! Requests that policy sends to somebody else.

use serde_json::json;

use super::{EXAMPLE, shop_under};
use crate::works::shop::*;
use crate::world::World;

#[tokio::test]
async fn a_manager_decides_above_the_threshold_and_is_recorded_on_the_work() {
    let shop = shop_under(EXAMPLE).await;
    let (boss, stranger) =
        (shop.world.member("bob", "managers").await, shop.world.person("eve").await);
    shop.world.join(&shop.person, "managers").await;
    let small = shop.request(&budget(1000)).await;
    assert_eq!(boss.open(prompt(&small)).await.status, 404);

    let large = shop.request(&budget(1001)).await;
    assert_eq!(stranger.open(prompt(&large)).await.status, 404);
    assert!(!stranger.open(&shop.world.url("/")).await.text.contains("1,001"));
    // She is a manager too, but not of her own agent.
    shop.person.approve(prompt(&large)).await.shows("Waiting for the group managers");
    boss.open(&shop.world.url("/")).await.shows("1,001.00 USD");
    boss.approve(prompt(&large)).await.shows("Approved").shows("acting for alice");
    shop.person.open(prompt(&large)).await.shows("Approved by bob");

    let work: Held = shop.request(&budget(1001)).await.into();
    let shown = shop.sayso(&format!("work show {} --json", work.work_id)).await.json();
    assert_eq!(shown[0]["approver"], format!("person:{}", boss.sub));
    shop.withdraw(&work).await.shows("Withdrawn");
}

#[tokio::test]
async fn a_work_with_no_limit_goes_to_the_manager_and_the_person_can_still_deny_it() {
    let shop = shop_under(EXAMPLE).await;
    let boss = shop.world.member("bob", "managers").await;
    let open = json!({"type": SHOPPING, "domain": "ecommerce", "boundary": {"category": ["maps"]}});
    let asked = shop.request(&open).await;
    shop.person.deny(prompt(&asked)).await.shows("Denied");
    assert!(boss.open(prompt(&asked)).await.form_with("decision").is_none());
    shop.request(&open).await.refused(400, "access_denied");
}

#[tokio::test]
async fn one_who_leaves_the_group_can_no_longer_decide() {
    let shop = shop_under(EXAMPLE).await;
    let boss = shop.world.member("bob", "managers").await;
    let asked = shop.request(&budget(2000)).await;
    let page = boss.open(prompt(&asked)).await;
    shop.sayso("user set bob --group sales").await;
    let form = page.form_with("decision").unwrap();
    assert_eq!(boss.submit(form, &[("decision", "approve")]).await.status, 404);
}

#[tokio::test]
async fn a_request_that_nobody_could_decide_is_refused() {
    let shop = shop_under(EXAMPLE).await;
    shop.world.join(&shop.person, "managers").await;
    shop.request(&budget(2000)).await.refused(400, "invalid_request");
    let record = shop.world.evidence("work.refused").await;
    assert_eq!(record["note"], "nobody else is in the group `managers`");
}

#[tokio::test]
async fn overlapping_approvals_of_a_consent_do_not_stand_for_the_managers() {
    let shop = shop_under(EXAMPLE).await;
    let boss = shop.world.member("bob", "managers").await;
    for dollars in 2000..2005 {
        let url = shop.client.authorize_url(&[(DETAILS, &details(&budget(dollars)))]);
        let page = shop.person.open(&url).await;
        let form = page.form_with("decision").unwrap();
        let taps = (0..8).map(|_| shop.person.submit(form, &[("decision", "approve")]));
        for answer in futures_util::future::join_all(taps).await {
            answer.shows("Waiting for the group managers");
        }
        // Until she has returned to the client, she can still say no.
        boss.approve(page.url.as_str()).await;
        let denied = shop.person.submit(form, &[("decision", "deny")]).await;
        assert_eq!(denied.param("error").unwrap(), "access_denied");
    }
}

#[tokio::test]
async fn in_the_code_flow_the_person_consents_first_and_alone_gets_the_code() {
    let shop = shop_under(EXAMPLE).await;
    let boss = shop.world.member("bob", "managers").await;
    let url = shop.client.authorize_url(&[(DETAILS, &details(&budget(2000)))]);
    let first = shop.person.open(&url).await;
    first.shows("After you, the group managers must approve too");
    let (page, form) = (first.url.as_str(), first.form_with("decision").unwrap());
    assert_eq!(boss.open(page).await.status, 404);

    shop.person.approve(page).await.shows("Waiting for the group managers");
    assert!(shop.person.submit(form, &[("decision", "continue")]).await.param("code").is_none());
    let theirs = boss.open(page).await;
    assert!(boss.approve(page).await.param("code").is_none());
    let pressed = boss.submit(theirs.form_with("decision").unwrap(), &[("decision", "continue")]);
    assert!(pressed.await.param("code").is_none());

    shop.person.open(page).await.shows("Return to");
    let code = shop.person.submit(form, &[("decision", "continue")]).await.param("code").unwrap();
    let again = async || shop.person.submit(form, &[("decision", "continue")]).await.param("code");
    assert_eq!(again().await, Some(code.clone()));
    let work: Held = shop.client.redeem(&code, &[]).await.into();
    assert_eq!(again().await, None);
    let trail = shop.world.audit(&["--id", work.instance["evidence_ref"].as_str().unwrap()]).await;
    let events: Vec<_> = trail.iter().map(|entry| entry["event"].as_str().unwrap()).collect();
    assert_eq!(events, ["work.endorsed", "work.approved"]);
}

#[tokio::test]
async fn a_step_can_go_to_a_named_person() {
    let rules = r#"@id("bobs") @ask_person("Bob") permit (principal, action, resource);"#;
    let scene = World::setup().policy(rules).scene().await;
    scene.submit(json!({})).await.refused(403, "access_denied");
    let bob = scene.world.person("bob").await;
    let asked = scene.ask().await;
    bob.deny(&asked.page).await.shows("Denied");
    let denied = scene.client.poll(&asked.code).await;
    assert_eq!(denied.refused(403, "access_denied"), "the approver denied the request");
}

#[tokio::test]
async fn an_agent_cannot_choose_its_approver_by_bundling() {
    let rules = r#"
        @id("a") @ask_person("bob") permit (principal, action, resource == Resource::"$gateway");
        @id("b") @ask_person("eve") permit (principal, action, resource == Resource::"$gateway/outlet");"#;
    let shop = shop_under(rules).await;
    let _ = (shop.world.person("bob").await, shop.world.person("eve").await);
    prompt(&shop.request(&budget(5)).await);
    shop.request(&shop.budget_at_both(5)).await.refused(400, "invalid_request");
}

#[tokio::test]
async fn the_manager_who_approved_a_work_sees_and_withdraws_that_one_alone() {
    let shop = shop_under(EXAMPLE).await;
    let boss = shop.world.member("bob", "managers").await;
    let peer = shop.world.member("eve", "managers").await;
    let small = shop.work(&budget(77)).await;
    boss.approve(prompt(&shop.request(&budget(2000)).await)).await;
    let large: Held = shop.request(&budget(2000)).await.into();
    let url = |work: &Held| shop.world.url(&format!("/works/{}", work.work_id));
    assert_eq!(boss.open(&url(&small)).await.status, 404);
    assert_eq!(peer.open(&url(&large)).await.status, 404);

    let home = boss.open(&shop.world.url("/")).await;
    home.shows("Errand Runner, for alice").shows("2,000.00 USD");
    assert!(!home.text.contains("77.00"), "{}", home.text);
    let withdrawn = boss.submit(home.form_with("decision").unwrap(), &[("decision", "withdraw")]);
    withdrawn.await.shows("Withdrawn").shows("acting for alice");
    assert_eq!(shop.until_refused(&large).await.json["sayso_ended"], "withdrawn");
    shop.person.open(&shop.world.url("/history")).await.shows("bob withdrew a work");
}

#[tokio::test]
async fn of_two_approvers_the_first_in_the_file_decides_whatever_a_comment_repeats() {
    let rule = |name| {
        format!(r#"@id("{name}") @ask_person("{name}") permit (principal, action, resource);"#)
    };
    let rules = format!("{}\n{}\n// {0}", rule("bob"), rule("eve"));
    let scene = World::setup().policy(&rules).scene().await;
    let _ = (scene.world.person("bob").await, scene.world.person("eve").await);
    scene.alice.open(&scene.ask().await.page).await.shows("Waiting for bob");
}
