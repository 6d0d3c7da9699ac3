//! What policy says of connections, and of what was given under an earlier policy.

use serde_json::json;

use super::allow::{browse, consent_page, until_dead};
use super::shop_under;
use crate::works::shop::*;

const NO_BOB: &str =
    r#"@id("no-bob") forbid (principal, action, resource) when { context.person.name == "bob" };"#;

#[tokio::test]
async fn a_person_to_whom_everything_is_forbidden_cannot_connect_an_agent() {
    let shop = shop_under(NO_BOB).await;
    let bob = shop.world.person("bob").await;
    let bobs = shop.world.client(&bob).await;
    assert_eq!(consent_page(&bobs, &bob).await.shows("policy does not let").status, 403);
    assert_eq!(shop.world.evidence("connection.refused").await["rule"], "no-bob");
    bobs.client_credentials(&[]).await.refused(400, "access_denied");

    shop.world.write(
        "sample.json",
        &json!({"action": "connect", "user": "bob", "resource": shop.outlet()}).to_string(),
    );
    assert_eq!(shop.sayso("policy explain sample.json --json").await.json()["rule"], "no-bob");
}

#[tokio::test]
async fn a_permit_neither_gives_a_connection_nor_takes_it_from_the_person() {
    for annotation in ["@approve", r#"@ask_group("nobody")"#] {
        let rule = format!(r#"@id("all") {annotation} permit (principal, action, resource);"#);
        let shop = shop_under(&rule).await;
        shop.send(&browse()).await.ok();
        let page = consent_page(&shop.world.public_client().await, &shop.person).await;
        assert!(page.form_with("decision").is_some());
    }
}

#[tokio::test]
async fn a_rule_that_could_only_be_a_mistake_about_connections_is_refused() {
    let shop = shop_under("").await;
    for (rule, words) in [
        (
            r#"@approve permit (principal, action == Action::"connect", resource);"#,
            "only the person",
        ),
        (
            "forbid (principal, action, resource) unless { context.bounds has transaction_authority };",
            r#"write `action in [Action::"step""#,
        ),
    ] {
        shop.world.write("policy.cedar", &format!(r#"@id("a") {rule}"#));
        let error = shop.world.reload().await.unwrap_err();
        assert!(error.contains(words), "{error}");
    }
    shop.send(&browse()).await.ok();
}

#[tokio::test]
async fn a_reload_or_a_start_ends_what_policy_has_come_to_forbid() {
    for is_restart in [false, true] {
        let mut shop = shop_under("").await;
        let bob = shop.world.person("bob").await;
        let bobs = shop.world.client(&bob).await;
        let connected = bobs.connect(&bob, &[]).await;
        let (own, helper) =
            (bobs.client_credentials(&[]).await, shop.delegate_of(&shop.client).await);
        let (small, large) = (shop.work(&budget(5)).await, shop.work(&budget(500)).await);
        let handed: Held = exchange(&helper, &small.token, &[]).await.into();

        let more = r#"
            @id("no-helper") forbid (principal, action == Action::"connect", resource)
            when { principal.name == "Helper" };
            @id("small-only") forbid (principal, action, resource) when {
                context.bounds has transaction_authority.total_amount_limit &&
                context.bounds.transaction_authority.total_amount_limit.value.greaterThan(decimal("100.0"))
            };"#;
        shop.world.write("policy.cedar", &format!("{NO_BOB}{more}"));
        match is_restart {
            true => shop.world.restart().await,
            false => shop.world.reload().await.unwrap(),
        }
        until_dead(&shop, connected.text("access_token")).await;
        until_dead(&shop, own.text("access_token")).await;
        bobs.refresh(connected.text("refresh_token"), &[]).await.refused(400, "invalid_grant");
        assert_eq!(shop.until_refused(&large).await.json["sayso_ended"], "terminated");
        assert!(!helper.is_active(&handed.token).await);
        exchange(&helper, &small.token, &[]).await.refused(400, "access_denied");
        assert!(shop.client.is_active(&small.token).await);
        let ended = shop.world.audit(&["--event", "work.terminated"]).await;
        assert_eq!(ended[0]["actor"], "policy:small-only");
    }
}

#[tokio::test]
async fn joining_a_forbidden_group_ends_a_persons_connections() {
    let rule = r#"@id("left") forbid (principal, action, resource)
        when { context.person in Group::"former" };"#;
    let shop = shop_under(rule).await;
    shop.send(&browse()).await.ok();
    shop.world.join(&shop.person, "former").await;
    until_dead(&shop, &shop.token).await;
}
