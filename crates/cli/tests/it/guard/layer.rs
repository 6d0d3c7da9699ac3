use super::{MASTER_KEY, builder, declare, serve};
use crate::gateway::visit::{Visit, call, challenge_in};
use crate::world::Reply;

async fn start() -> Visit {
    let (world, socket) = declare().await;
    serve(&world, socket, &world.issuer).await;
    Visit::begin(world).await
}

#[tokio::test]
async fn the_layer_lets_a_safe_request_through_with_its_caller() {
    let visit = start().await;
    assert_eq!(visit.send(&call("GET /notes")).await.ok().body, visit.person.sub);
    Reply::to(visit.without_token(&call("GET /notes"))).await.refused(401, "invalid_token");
}

#[tokio::test]
async fn the_layer_holds_a_step_until_it_is_approved_and_then_passes_it_once() {
    let visit = start().await;
    let note = |text| call("POST /notes").body("text/plain", text);
    let pending = visit.client.ask(&challenge_in(&visit.send(&note("Tea")).await), &[]).await.ok();
    let page = visit.person.open(pending.text("user_approval_endpoint")).await;
    page.shows("Jotter").shows("Write notes").shows("Add the note “Tea”").shows("Inbox");

    let token = visit.approval(&note("Milk")).await;
    challenge_in(&visit.send_with(&token, &note("Beer")).await);
    assert_eq!(visit.send_with(&token, &note("Milk")).await.ok().body, "Milk");
    visit.send_with(&token, &note("Milk")).await.refused(401, "invalid_token");
}

#[tokio::test]
async fn a_step_that_names_its_call_can_be_allowed_again() {
    let visit = start().await;
    let note = |text| call("POST /notes").body("text/plain", text);
    let pending = visit.client.ask(&challenge_in(&visit.send(&note("Tea")).await), &[]).await.ok();
    let page = visit.person.open(pending.text("user_approval_endpoint")).await;
    visit.person.submit(page.form_with("more").unwrap(), &[]).await;
    assert_eq!(visit.send(&note("Tea")).await.ok().body, "Tea");
    challenge_in(&visit.send(&note("Beer")).await);
}

#[tokio::test]
async fn the_layer_refuses_what_its_rules_refuse_or_cannot_describe() {
    let visit = start().await;
    let refused = visit.send(&call("DELETE /notes")).await;
    assert_eq!(refused.refused(403, "access_denied"), "agents cannot do this");
    visit.send(&call("PUT /notes")).await.refused(503, "temporarily_unavailable");
}

#[tokio::test]
async fn a_guard_does_not_start_on_settings_that_are_unsafe() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("guard.db"), "").unwrap();
    for (resource, file, key, cause) in [
        ("http://notes.example", "guard.db", MASTER_KEY, "must be https"),
        ("http://127.0.0.1:9", "guard.db", "too short", "master key"),
        ("http://127.0.0.1:9", "gaurd.db", MASTER_KEY, "there is no database at"),
    ] {
        let database = folder.path().join(file);
        let started =
            builder(resource, "http://127.0.0.1:9").start(database.to_str().unwrap(), key);
        let error = started.await.err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
