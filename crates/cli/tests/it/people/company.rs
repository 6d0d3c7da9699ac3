use sayso_protocol::jose::SigningKey;
use sayso_protocol::secret;

use super::provider::{Provider, set_out};
use super::*;
use crate::world::PASSWORD;

async fn start(more: &str) -> (Provider, World, Person) {
    let provider = Provider::start().await;
    let world = provider.setup(more).start().await;
    let carol = world.browser_for("carol", "");
    (provider, world, carol)
}

#[tokio::test]
async fn an_account_follows_the_subject_and_its_groups_follow_each_login() {
    let (provider, world, carol) = start("groups_claim = \"/access/roles\"").await;
    let email = "carol@example.com";
    let first = json!({"access": {"roles": ["b", "a"]}, "email": email, "email_verified": true});
    provider.log_in(&world, &carol, first).await;
    assert!(is_logged_in(&world, &carol).await);
    let mut account = accounts(&world).await[0].take();
    assert_eq!((&account["groups"], &account["email"]), (&json!(["a", "b"]), &json!(email)));

    provider.change(json!({"userinfo": {"email_verified": true}}));
    let second = json!({"preferred_username": "caz", "email": "unverified@example.com"});
    provider.log_in(&world, &carol, second).await;
    account["groups"] = json!([]);
    assert_eq!(accounts(&world).await, json!([account]));
    assert_eq!(changes(&world).await, ["user.added", "user.changed", "user.changed"]);
}

#[tokio::test]
async fn an_address_is_taken_however_a_well_known_provider_says_that_it_is_verified() {
    let (provider, world, carol) = start("").await;
    for (name, mut token, mut userinfo) in [
        (
            "auth0",
            json!({"email_verified": true, "updated_at": "2026-01-02T03:04:05.678Z"}),
            json!({}),
        ),
        ("cognito", json!({"email_verified": "true"}), json!({})),
        ("entra", json!({"xms_edov": true}), json!({})),
        ("okta", json!({}), json!({"email_verified": true})),
        ("text", json!({}), json!({"email_verified": "true"})),
    ] {
        let email = json!(format!("{name}@example.com"));
        (token["email"], token["groups"], userinfo["email"]) =
            (email.clone(), json!([]), email.clone());
        provider.change(json!({"userinfo": userinfo}));
        provider.log_in(&world, &carol, token).await;
        assert_eq!(accounts(&world).await[0]["email"], email);
    }
    provider.change(json!({"userinfo": {"email": null}}));
    provider.log_in(&world, &carol, json!({"email": "other@example.com", "xms_edov": false})).await;
    assert_eq!(accounts(&world).await[0]["email"], "text@example.com");
}

#[tokio::test]
async fn groups_that_are_only_referred_to_refuse_the_login_also_when_a_pointer_names_them() {
    let (provider, world, carol) = start("groups_claim = \"/groups\"").await;
    let overage = json!({"_claim_names": {"groups": "src1"}});
    assert_eq!(provider.log_in(&world, &carol, overage).await.status, 502);
}

#[tokio::test]
async fn the_log_has_the_cause_of_a_failure_in_the_providers_own_words() {
    let (mut provider, mut world, carol) = start("").await;
    let running = world.serve_from_binary().await;
    provider.key = SigningKey::generate().unwrap();
    provider.log_in(&world, &carol, json!({})).await;
    let back = provider.answer(&world, &set_out(&world, &carol).await, json!({}));
    carol
        .visit(&back.replace("code=c", "error=access_denied&error_description=Not+assigned"))
        .await;
    let back = provider.answer(&world, &set_out(&world, &carol).await, json!({}));
    provider.change(json!({"token": {"error": "invalid_client", "error_description": "Expired"}}));
    carol.visit(&back).await;
    for cause in ["No matching key", "Not assigned", "invalid_client: Expired"] {
        assert!(running.log().contains(cause), "{cause}: {}", running.log());
    }
}

#[tokio::test]
async fn a_provider_that_throttles_is_only_out_of_reach_for_now() {
    let (provider, world, carol) = start("").await;
    let busy = axum::Router::new().fallback(async || http::StatusCode::TOO_MANY_REQUESTS);
    let busy = crate::world::Upstream::start(busy).await;
    provider.change(json!({".well-known/openid-configuration": {"token_endpoint": busy.url}}));
    let page = provider.log_in(&world, &carol, json!({})).await;
    assert_eq!(page.shows("Try again in a moment").status, 503);
}

#[tokio::test]
async fn a_person_with_no_user_name_at_the_provider_is_named_by_their_address_or_name() {
    let (provider, world, visitor) = start("").await;
    for (claims, name) in [
        (
            json!({"sub": "1", "preferred_username": null, "email": "Dana@acme.example", "name": "Dana"}),
            "dana@acme.example#",
        ),
        (json!({"sub": "2", "preferred_username": " ", "name": "Erin Ito"}), "erin ito#"),
    ] {
        provider.change(json!({"userinfo": {"sub": claims["sub"]}}));
        provider.log_in(&world, &visitor, claims).await;
        visitor.visit(&world.url("/account")).await.shows(name);
    }
    provider.server.assert_all_name_sayso();
}

#[tokio::test]
async fn a_chosen_name_takes_neither_an_account_nor_a_name_that_policy_expects() {
    let provider = Provider::start().await;
    let rule = r#"@id("boss") @ask_person("carol") permit (principal, action, resource);"#;
    let scene = provider.setup("").policy(rule).scene().await;
    let (world, visitor) = (&scene.world, scene.world.browser_for("", ""));
    user(world, "set alice --email alice@example.com").await;
    let as_alice = json!({
        "sub": scene.alice.sub, "preferred_username": "alice", "groups": [],
        "email": "alice@example.com", "email_verified": true,
    });
    provider.log_in(world, &visitor, as_alice).await;
    visitor.visit(&world.url("/account")).await.shows("alice#");
    provider.log_in(world, &visitor, json!({})).await;
    scene.submit(json!({})).await.refused(403, "access_denied");

    let name = accounts(world).await[2]["username"].take();
    user(world, &format!("rename {} carol", name.as_str().unwrap())).await;
    visitor.approve(&scene.ask().await.page).await.shows("Approved");
    let proof = &world.evidence("step.approved").await["authentication"];
    assert_eq!((&proof["method"], &proof["fresh"]), (&json!("company"), &json!(false)));
}

#[tokio::test]
async fn an_answer_counts_once_in_the_browser_that_set_out_and_is_redeemed_with_pkce() {
    let (provider, mut world, carol) = start("").await;
    let (other, asked) = (world.browser_for("", ""), set_out(&world, &carol).await);
    set_out(&world, &other).await;
    let back = provider.answer(&world, &asked, json!({}));
    other.visit(&back).await.shows("another browser");
    world.restart().await;
    assert_eq!(carol.visit(&back).await.url.path(), "/");
    carol.visit(&back).await.shows("was used");

    let mut received = provider.server.received();
    received.retain(|request| request.target == "/token");
    let mut sent = url::form_urlencoded::parse(&received[0].body);
    let (_, verifier) = sent.find(|(name, _)| name == "code_verifier").unwrap();
    assert_eq!(
        (received.len(), asked.param("code_challenge")),
        (1, Some(secret::hash(&*verifier)))
    );
}

#[tokio::test]
async fn a_wrong_answer_logs_nobody_in() {
    let (mut provider, world, carol) = start("").await;
    for wrong in [
        json!({"nonce": "other"}),
        json!({"nonce": null}),
        json!({"aud": "other"}),
        json!({"azp": "other"}),
        json!({"iss": "https://other.example"}),
        json!({"exp": world.now() - 1}),
        json!({"sub": "not the one in UserInfo"}),
        json!({"groups": [1]}),
        json!({"groups": ["managers\u{200b}"]}),
        json!({"_claim_names": {"groups": "elsewhere"}}),
    ] {
        assert_eq!(provider.log_in(&world, &carol, wrong.clone()).await.status, 502, "{wrong}");
    }
    for (from, to, words) in [
        ("iss=", "iss=x", "not from Acme"),
        ("iss=", "other=", "not from Acme"),
        ("code=c", "error=access_denied", "access_denied"),
    ] {
        let back = provider.answer(&world, &set_out(&world, &carol).await, json!({}));
        carol.visit(&back.replace(from, to)).await.shows(words);
    }
    provider.key = SigningKey::generate().unwrap().with_id(provider.key.id());
    assert_eq!(provider.log_in(&world, &carol, json!({})).await.status, 502);
    assert_eq!(accounts(&world).await, json!([]));

    provider.change(json!({"keys": {"keys": [provider.key.public_jwk()]}}));
    assert_eq!(provider.log_in(&world, &carol, json!({})).await.status, 200);
}

#[tokio::test]
async fn high_risk_needs_a_new_login_at_the_provider_by_the_same_person_for_that_request() {
    let (provider, world, carol) = start("").await;
    provider.log_in(&world, &carol, json!({"auth_time": world.now()})).await;
    let name = accounts(&world).await[0]["username"].as_str().map(str::to_owned);
    let client = world.client_with(|new| new.owner = name).await;
    let (first, second) = (high_risk(&world, &client).await, high_risk(&world, &client).await);
    let confirm = async |claims| {
        let page = carol.visit(&first.page).await;
        let asked = carol.submit(form(&page, "decision"), &[("decision", "confirm")]).await;
        assert_eq!(
            [asked.param("prompt").unwrap(), asked.param("max_age").unwrap()],
            ["login", "0"]
        );
        carol.visit(&provider.answer(&world, &asked, claims)).await
    };
    confirm(json!({})).await.shows("just logged in");
    confirm(json!({"auth_time": world.now() - 60})).await.shows("just logged in");
    let ahead = world.now() + 600;
    let by_fast_clock = json!({"auth_time": ahead - 300, "iat": ahead, "exp": ahead + 60});
    confirm(by_fast_clock).await.shows("just logged in");
    let other = json!({"auth_time": world.now() + 60, "sub": "u-2", "groups": [], "email": "a@example.com", "email_verified": true});
    confirm(other).await.shows("somebody else");
    assert_eq!(carol.approve(&first.page).await.status, 403);

    confirm(json!({"auth_time": world.now() + 60})).await;
    assert_eq!(carol.approve(&second.page).await.status, 403);
    carol.approve(&first.page).await.shows("Approved");
    let proof = &world.evidence("step.approved").await["authentication"];
    assert_eq!((&proof["method"], &proof["fresh"]), (&json!("company"), &json!(true)));
}

#[tokio::test]
async fn a_company_account_gets_no_other_way_in_and_can_be_disabled() {
    let (provider, world, carol) = start("").await;
    let page = carol.visit(&world.url("/account")).await;
    let asked = carol.submit(form(&page, "way"), &[("way", "company")]).await;
    let page =
        carol.visit(&provider.answer(&world, &asked, json!({"auth_time": world.now()}))).await;
    let mut form = form(page.shows("You log in with Acme"), "csrf").clone();
    form.action = world.url("/account").parse().unwrap();
    let set = [("change", "set_password"), CHOSEN[0], CHOSEN[1]];
    carol.submit(&form, &set).await.shows("managed by your company");
    let name = accounts(&world).await[0]["username"].as_str().unwrap().to_owned();
    for command in [&["invite"][..], &["reset"], &["password", "--password-stdin"]] {
        let refused =
            world.sayso_with_input(&[&["user"], command, &[&name]].concat(), PASSWORD).await;
        assert!(refused.stderr.contains("no other way"), "{refused:?}");
    }
    user(&world, &format!("disable {name}")).await;
    assert!(!is_logged_in(&world, &carol).await);
    provider.log_in(&world, &carol, json!({})).await.shows("is disabled");
}

#[tokio::test]
async fn a_provider_that_is_down_stops_only_its_own_logins() {
    let mut provider = Provider::start().await;
    provider.server.stop().await;
    let scene = provider.setup("").scene().await;
    let page = set_out(&scene.world, &scene.alice).await;
    assert_eq!(page.shows("Acme cannot be reached").status, 503);
    scene.approved().await;
}

#[tokio::test]
async fn metadata_for_another_issuer_is_refused() {
    let (provider, world, carol) = start("").await;
    provider
        .change(json!({".well-known/openid-configuration": {"issuer": "https://other.example"}}));
    assert_eq!(set_out(&world, &carol).await.shows("cannot be used").status, 502);
}

#[tokio::test]
async fn a_change_of_provider_logs_out_those_who_came_by_the_old_one() {
    let (old, mut world, carol) = start("").await;
    old.log_in(&world, &carol, json!({})).await;
    assert!(is_logged_in(&world, &carol).await);
    let (new, config) = (Provider::start().await, fs::read_to_string(world.config()).unwrap());
    fs::write(world.config(), config.replace(&old.server.url, &new.server.url)).unwrap();
    world.restart().await;
    assert!(!is_logged_in(&world, &carol).await);
}
