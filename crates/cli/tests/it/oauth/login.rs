use futures_util::future::join_all;
use sayso_server::admin;
use serde_json::json;
use url::Url;

use crate::world::{PASSWORD, Page, Person, Scene, World};

const LOGGED_IN: &str = "Nothing needs your say-so";

async fn log_in(world: &World, person: &Person, username: &str, password: &str) -> Page {
    let page = person.visit(&world.url("/login")).await;
    person.submit(&page.forms[0], &[("username", username), ("password", password)]).await
}

async fn is_logged_in(world: &World, person: &Person) -> bool {
    person.visit(&world.url("/")).await.text.contains(LOGGED_IN)
}

#[tokio::test]
async fn a_wrong_password_and_an_unknown_name_look_the_same() {
    let Scene { world, alice, .. } = Scene::start().await;
    let wrong = log_in(&world, &alice, "alice", "a wrong guess").await;
    let unknown = log_in(&world, &alice, "nobody", PASSWORD).await;
    assert_eq!((wrong.status, &wrong.text), (403, &unknown.text));
    assert!(!is_logged_in(&world, &alice).await);
    log_in(&world, &alice, "Alice ", PASSWORD).await.shows(LOGGED_IN);
}

#[tokio::test(flavor = "multi_thread")]
async fn guesses_at_one_account_are_throttled_even_together_and_across_a_restart() {
    let limit = "[server.limits]\nfailed_logins_per_person = 3";
    let Scene { mut world, alice, .. } = World::setup().toml(limit).scene().await;
    alice.visit(&world.url("/login")).await;
    let guess = async |_| log_in(&world, &alice, "ALICE", "a wrong guess").await.status;
    let mut statuses = join_all((0..6).map(guess)).await;
    statuses.sort();
    assert_eq!(statuses, [403, 403, 403, 429, 429, 429]);
    world.restart().await;
    log_in(&world, &alice, "alice", PASSWORD).await.shows("Too many attempts");
    world.person("bob").await.open(&world.url("/")).await.shows(LOGGED_IN);
    world.advance(15 * 60);
    log_in(&world, &alice, "alice", PASSWORD).await.shows(LOGGED_IN);
}

#[tokio::test]
async fn guesses_from_one_address_are_throttled_whatever_it_claims_to_forward() {
    let limit = "[server.limits]\nfailed_logins_per_address = 2";
    let world = World::setup().toml(limit).scene().await.world;
    let attempts = [("alice", 200), ("alice", 200), ("bob", 403), ("carol", 403), ("alice", 429)];
    for (index, (username, status)) in attempts.into_iter().enumerate() {
        let mut alice = world.browser_for("alice", "");
        alice.headers.insert("x-forwarded-for", format!("192.0.2.{index}").parse().unwrap());
        assert_eq!(log_in(&world, &alice, username, PASSWORD).await.status, status, "{index}");
    }
}

#[tokio::test]
async fn a_strangers_guesses_do_not_lock_a_person_out_of_a_browser_that_they_have_used() {
    let limits = "[server.limits]\nfailed_logins_per_person = 2\nfailed_logins_per_address = 2";
    let scene = World::setup().toml(limits).scene().await;
    let Scene { world, alice, .. } = &scene;
    alice.open(&world.url("/")).await;
    world.advance(13 * 3600);
    let stranger = world.browser_for("alice", "");
    for status in [403, 403, 429] {
        assert_eq!(log_in(world, &stranger, "alice", "a wrong guess").await.status, status);
    }
    assert!(!is_logged_in(world, alice).await);
    log_in(world, alice, "alice", PASSWORD).await.shows(LOGGED_IN);
    let high_risk = scene.ask_with(json!({"scope": "notes.delete"})).await;
    alice.approve(&high_risk.page).await.shows("Approved");
    assert_eq!(log_in(world, &stranger, "alice", PASSWORD).await.status, 429);
}

#[tokio::test]
async fn guesses_in_a_known_browser_are_throttled_whoever_else_logs_in_there() {
    let limit = "[server.limits]\nfailed_logins_per_person = 2";
    let Scene { world, alice: shared, .. } = World::setup().toml(limit).scene().await;
    world.person("bob").await;
    log_in(&world, &shared, "alice", PASSWORD).await.shows(LOGGED_IN);
    for status in [403, 403, 429] {
        log_in(&world, &shared, "bob", PASSWORD).await.shows(LOGGED_IN);
        assert_eq!(log_in(&world, &shared, "alice", "a wrong guess").await.status, status);
    }
    log_in(&world, &world.browser_for("alice", ""), "alice", PASSWORD).await.shows(LOGGED_IN);
}

#[tokio::test]
async fn a_login_or_logout_from_another_site_is_refused() {
    let Scene { world, alice, .. } = Scene::start().await;
    let elsewhere = world.browser_for("alice", &alice.sub).visit(&world.url("/login")).await;
    for _without_and_with_a_cookie in 0..2 {
        let answers = [("username", "alice"), ("password", PASSWORD)];
        assert_eq!(alice.submit(&elsewhere.forms[0], &answers).await.status, 403);
        assert!(!is_logged_in(&world, &alice).await);
    }
    let home = alice.open(&world.url("/")).await;
    assert_eq!(alice.submit(&home.forms[0], &[("csrf", "guess")]).await.status, 403);
    assert!(is_logged_in(&world, &alice).await);
}

#[tokio::test]
async fn a_login_never_leads_to_another_site() {
    let Scene { world, alice, .. } = Scene::start().await;
    for next in [
        "https://other.example",
        "//other.example",
        "/\\other.example",
        "@other.example",
        "/\r\nx: y",
    ] {
        let url = Url::parse_with_params(&world.url("/login"), [("next", next)]).unwrap();
        let form = alice.visit(url.as_str()).await.forms.remove(0);
        let answers = [("username", "alice"), ("password", PASSWORD), ("next", next)];
        assert_eq!(alice.submit(&form, &answers).await.url.origin(), url.origin(), "{next}");
    }
}

#[tokio::test]
async fn a_session_ends_by_logout_by_time_and_by_a_new_password() {
    let Scene { world, alice, .. } = Scene::start().await;
    let home = async || {
        let page = alice.open(&world.url("/")).await;
        page.shows(LOGGED_IN).form_with("next").unwrap().clone()
    };
    alice.submit(&home().await, &[]).await;
    assert!(!is_logged_in(&world, &alice).await);
    home().await;
    world.advance(12 * 3600);
    assert!(!is_logged_in(&world, &alice).await);
    home().await;
    admin::set_password(world.db(), &admin::Party::Operator, "alice", "another password")
        .await
        .unwrap();
    assert!(!is_logged_in(&world, &alice).await);
}

#[tokio::test]
async fn the_cookie_is_guarded_and_one_from_before_the_login_stays_worthless() {
    let Scene { world, alice, .. } = World::setup().tls().scene().await;
    let page = alice.visit(&world.url("/login")).await;
    let cookie = page.headers["set-cookie"].to_str().unwrap();
    for guard in ["__Host-", "Secure", "HttpOnly", "SameSite=Lax"] {
        assert!(cookie.contains(guard), "{cookie}");
    }
    alice.open(&world.url("/")).await.shows(LOGGED_IN);
    let mut planter = world.browser_for("alice", &alice.sub);
    planter.headers.insert("cookie", cookie.split(';').next().unwrap().parse().unwrap());
    assert!(!is_logged_in(&world, &planter).await);
}
