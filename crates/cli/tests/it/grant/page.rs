//! The approval page.

use serde_json::json;

use super::channels::{waiting_socket, waiting_stream};
use super::descriptions::describe_writing;
use crate::world::{Asked, METADATA, PASSWORD, REASON, Scene};

async fn is_pending(scene: &Scene, asked: &Asked) -> bool {
    scene.client.poll(&asked.code).await.status == 202
}

#[tokio::test]
async fn the_page_shows_who_asks_where_why_and_for_what() {
    let scene = Scene::start().await;
    let fields = json!([{"name": "shelf", "value": "Kitchen"}]);
    let asked =
        scene.ask_with(json!({"scope": "notes.read notes.write", "sayso_fields": fields})).await;
    let page = scene.alice.open(&asked.page).await;
    page.shows("AI agent Errand Runner").shows(REASON).shows("Kitchen");
    page.shows("Notebook").shows(scene.world.foreign.id.trim_start_matches("http://"));
    page.shows("Read notes").shows("See your notes.");
    page.shows("Write notes").shows("Add to your notebook.");
}

#[tokio::test]
async fn markup_and_direction_marks_are_shown_as_plain_text() {
    let Scene { world, alice, .. } = Scene::start().await;
    let markup = |name| format!("<em>{name}</em>");
    let client = world.client_with(|new| {
        (new.owner, new.registration.name) = (Some("alice".to_owned()), markup("client"));
    });
    let scene = Scene { client: client.await, world, alice };
    scene.world.foreign.publish(METADATA, json!({"resource_name": markup("resource")}));
    describe_writing(
        &scene,
        json!({"title": markup("title"), "description": markup("description")}),
    );
    let reason = format!("{}\u{202e}\0 “{}”", markup("reason"), markup("é"));
    let fields = json!([{"name": markup("name"), "value": markup("value")}]);
    let asked = scene.ask_with(json!({"reason": reason, "sayso_fields": fields})).await;

    let page = scene.alice.open(&asked.page).await;
    for name in ["client", "resource", "title", "description", "reason", "é", "name", "value"] {
        page.shows(&markup(name));
    }
    for page in [page, scene.alice.open(&scene.world.url("/")).await] {
        assert!(!page.html.contains("<em>") && !page.html.contains(['\u{202e}', '\0']));
    }
}

#[tokio::test]
async fn only_the_right_person_can_see_or_decide() {
    let scene = Scene::start().await;
    let (asked, bob) = (scene.ask().await, scene.world.person("bob").await);
    let mut form = bob.visit(&asked.page).await.shows("Log in").forms[0].clone();
    form.action = asked.page.parse().unwrap();
    bob.submit(&form, &[("decision", "approve")]).await.shows("Log in");

    let page = bob.open(&asked.page).await;
    assert_eq!((page.status, page.html.contains(REASON)), (404, false));
    // His own logout form holds a token that is valid for his session.
    form.values = page.forms[0].values.clone();
    assert_eq!(bob.submit(&form, &[("decision", "approve")]).await.status, 404);
    bob.open(&scene.world.url("/")).await.shows("Nothing needs your say-so");
    assert!(is_pending(&scene, &asked).await);
    scene.alice.open(&scene.world.url("/")).await.shows(REASON);
}

#[tokio::test]
async fn a_decision_needs_a_post_from_the_page_itself() {
    let mut scene = Scene::start().await;
    let asked = scene.ask().await;
    let page = scene.alice.open(&asked.page).await;
    let form = page.form_with("decision").unwrap();
    let approve = ("decision", "approve");

    let mut link = form.action.clone();
    link.query_pairs_mut().extend_pairs(&form.values).extend_pairs([approve]);
    scene.alice.visit(link.as_str()).await;
    assert_eq!(scene.alice.submit(form, &[]).await.status, 400);
    let other_browser = scene.world.browser_for("alice", &scene.alice.sub).open(&asked.page).await;
    for token in ["", "guess", &other_browser.forms[0].values[0].1] {
        assert_eq!(scene.alice.submit(form, &[approve, ("csrf", token)]).await.status, 403);
    }
    scene.alice.headers.insert("origin", "https://agent.example".parse().unwrap());
    assert_eq!(scene.alice.submit(form, &[approve]).await.status, 403);
    assert!(is_pending(&scene, &asked).await);

    scene.alice.headers.insert("origin", scene.world.issuer.parse().unwrap());
    scene.alice.submit(form, &[approve]).await.shows("Approved");
}

#[tokio::test]
async fn pages_cannot_be_framed_or_cached() {
    let scene = Scene::start().await;
    let asked = scene.ask().await;
    for page in [scene.alice.visit(&asked.page).await, scene.alice.open(&asked.page).await] {
        let header = |name| page.headers[name].to_str().unwrap();
        assert!(header("content-security-policy").contains("frame-ancestors 'none'"));
        assert_eq!((header("x-frame-options"), header("cache-control")), ("DENY", "no-store"));
    }
}

#[tokio::test]
async fn a_decision_cannot_be_changed() {
    let scene = Scene::start().await;
    let asked = scene.ask().await;
    let stale = scene.alice.open(&asked.page).await;
    scene.alice.deny(&asked.page).await;
    scene.alice.submit(&stale.forms[0], &[("decision", "approve")]).await.shows("Denied");
    scene.client.poll(&asked.code).await.refused(403, "access_denied");
}

#[tokio::test]
async fn high_risk_needs_the_password_again() {
    let scene = Scene::start().await;
    scene.approved().await;
    let asked = scene.ask_with(json!({"scope": "notes.delete"})).await;
    let page = scene.alice.open(&asked.page).await;
    let approve = async |password| {
        scene.alice.submit(&page.forms[0], &[("decision", "approve"), ("password", password)]).await
    };
    assert_eq!((approve("").await.status, approve("a wrong guess").await.status), (403, 403));
    assert!(is_pending(&scene, &asked).await);
    approve(PASSWORD).await.shows("Approved");
}

#[tokio::test]
async fn a_login_for_that_very_page_is_fresh_for_a_short_while_and_denying_needs_none() {
    let scene = Scene::start().await;
    let asked = scene.ask_with(json!({"scope": "notes.delete"})).await;
    assert!(scene.alice.open(&asked.page).await.shows("High risk").form_with("password").is_none());
    scene.world.advance(120);
    let page = scene.alice.open(&asked.page).await;
    let form = page.form_with("password").unwrap();
    scene.alice.submit(form, &[("decision", "deny")]).await.shows("Denied");
}

#[tokio::test]
async fn the_request_code_reaches_neither_the_browser_nor_the_log() {
    let mut scene = Scene::start().await;
    let served = scene.world.serve_from_binary().await;
    let Scene { world, alice, client } = &scene;
    let asked = scene.ask().await;
    let mut events = waiting_stream(client, &asked.code).await;
    let mut socket = waiting_socket(client, &asked.code).await;
    assert!(is_pending(&scene, &asked).await);
    let pages = [
        alice.visit(&asked.page).await,
        alice.open(&asked.page).await,
        alice.open(&world.url("/")).await,
        alice.approve(&asked.page).await,
    ];
    let _ = (events.event().await, socket.message().await);
    client.poll(&asked.code).await.refused(410, "invalid_grant");

    let log = served.log();
    assert!(log.contains(&world.issuer), "{log}");
    assert!(!format!("{pages:?}").contains(&asked.code));
    for secret in [&asked.code, client.secret.as_ref().unwrap(), PASSWORD, "eyJ"] {
        assert!(!log.contains(secret), "{secret} is in {log}");
    }
}
