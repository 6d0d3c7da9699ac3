//! Keeping a token fresh, against a service that punishes a second use of a refresh token.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::Semaphore;

use super::service::MARK;
use super::*;
use crate::operation::nodes::Inside;
use crate::world::{Upstream, eventually};

#[tokio::test]
async fn two_hundred_calls_on_two_nodes_at_expiry_cause_one_refresh_and_all_succeed() {
    let stage = Stage::by_oauth("").await;
    let (world, inside) = (&stage.world, Inside::new());
    let _node = inside.node(world).await;
    let clients = [world.http.clone(), inside.http(world)];
    for (round, seconds) in [(0, 0), (1, 301), (2, 241)] {
        world.advance(seconds);
        let calls = clients.iter().cycle().take(200).map(|http| {
            Reply::to(http.post(format!("{}/stars", world.gateway)).bearer_auth(&stage.token))
        });
        for reply in join_all(calls).await {
            assert_eq!(reply.ok().text("login"), "alice-dev");
        }
        assert_eq!(stage.refreshes(), round);
    }
}

#[tokio::test]
async fn an_answer_with_no_refresh_token_keeps_the_old_one() {
    let stage = Stage::by_oauth("").await;
    stage.service.books().keeps_refresh_token = true;
    for round in 1..=2 {
        stage.world.advance(301);
        assert_eq!((stage.acts_as().await.as_str(), stage.refreshes()), ("alice-dev", round));
    }
}

#[tokio::test]
async fn a_service_that_fails_is_tried_less_and_less_often_and_unlinks_nobody() {
    for failure in
        [(503, Value::Null), (401, json!({"error": "invalid_client"})), (200, json!("<html>"))]
    {
        let stage = Stage::by_oauth("").await;
        stage.service.books().failure = Some(failure);
        stage.world.advance(241);
        assert_eq!(stage.acts_as().await, "alice-dev");
        for _ in 0..6 {
            stage.world.advance(60);
            stage.send(&call("GET /user")).await.refused(503, "temporarily_unavailable");
        }
        // The wait is now a minute.
        let tried = stage.refreshes();
        stage.send(&call("GET /user")).await.refused(503, "temporarily_unavailable");
        assert_eq!((tried, stage.refreshes()), (7, 7));
        stage.accounts().await.shows("Cannot be renewed");

        stage.service.books().failure = None;
        stage.world.advance(60);
        assert_eq!(stage.acts_as().await, "alice-dev");
        stage.accounts().await.shows("Linked");
    }
}

#[tokio::test]
async fn a_refused_grant_marks_the_account_tells_the_person_once_and_gives_the_agent_the_link() {
    let receiver = Upstream::start(axum::Router::new().fallback(async || ())).await;
    let hook = format!(
        "[[server.notify.webhook]]\nname = 'hook'\nurl = '{}'\nsecret.file = 'hook.key'\n",
        receiver.url
    );
    let (setup, service) = setup(&format!("{API}{LOOKUP}{OAUTH}{hook}"));
    let stage =
        Stage::on(setup.file("hook.key", crate::notifications::SECRET).start().await, service)
            .await;
    stage.service.set_grants_over(true);
    for request in [call("DELETE /notes"), call("POST /stars"), call("GET /user")] {
        assert_sends_to_link(&stage.world, &stage.send(&request).await);
    }
    assert_eq!(stage.refreshes(), 1);
    stage.accounts().await.shows("Not working");
    stage.person.open(&stage.world.url("/")).await.shows("Your account at Forge no longer works");

    eventually(async || !receiver.received().is_empty() && stage.world.rows("outbox").await == 0)
        .await;
    let [message] = receiver.received().try_into().unwrap();
    let message: Value = serde_json::from_slice(&message.body).unwrap();
    assert_eq!(
        (&message["type"], &message["data"]["url"]),
        (&json!("account.lapsed"), &json!(connect_url(&stage.world)))
    );
    assert!(!message.to_string().contains(MARK));

    stage.link(&stage.person, "alice-dev").await;
    assert_eq!(stage.acts_as().await, "alice-dev");
}

#[tokio::test]
async fn one_401_leads_to_one_refresh_and_only_a_read_is_sent_again() {
    let stage = Stage::by_oauth("").await;
    let sent = |line: &str| stage.received().iter().filter(|it| *it == line).count();
    stage.service.end_access_tokens();
    stage.send(&call("GET /notes")).await.ok();
    assert_eq!((sent("GET /api/notes"), stage.refreshes()), (2, 1));

    stage.service.end_access_tokens();
    assert!(
        stage
            .send(&call("POST /stars"))
            .await
            .refused(503, "temporarily_unavailable")
            .contains("renewed")
    );
    assert_eq!((sent("POST /api/stars"), stage.refreshes()), (1, 2));
    stage.send(&call("POST /stars")).await.ok();

    for _ in 0..20 {
        stage.send(&call("GET /closed")).await.refused(502, "server_error");
    }
    assert_eq!((stage.acts_as().await.as_str(), stage.refreshes()), ("alice-dev", 10));
}

/// Holds back the answer to a refresh that has been made, and leaves its call.
async fn begin_refresh(stage: &Stage) -> Arc<Semaphore> {
    let gate = Arc::new(Semaphore::new(0));
    stage.service.books().gate = Some(Arc::clone(&gate));
    stage.world.advance(301);
    let request = call("GET /user");
    tokio::select! {
        reply = stage.send(&request) => panic!("{reply:?}"),
        () = eventually(async || stage.refreshes() == 1) => stage.service.books().gate = None,
    }
    gate
}

#[tokio::test]
async fn a_rotated_token_outlasts_an_agent_that_hangs_up_and_a_node_that_stops() {
    let mut stage = Stage::by_oauth("").await;
    let gate = begin_refresh(&stage).await;
    let answering = async {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        gate.add_permits(1);
    };
    tokio::join!(stage.visit.world.restart(), answering);
    stage.world.advance(301);
    assert_eq!((stage.acts_as().await.as_str(), stage.refreshes()), ("alice-dev", 2));
}

#[tokio::test]
async fn a_refresh_that_outlasts_its_lease_is_not_made_again() {
    let stage = Stage::by_oauth("").await;
    let gate = begin_refresh(&stage).await;
    stage.world.advance(30);
    let answering = async {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        gate.add_permits(1);
    };
    let (login, ()) = tokio::join!(stage.acts_as(), answering);
    assert_eq!((login.as_str(), stage.refreshes()), ("alice-dev", 1));
}

#[tokio::test]
async fn two_agents_of_one_person_do_not_share_an_idempotency_key() {
    let stage = Stage::by_oauth("").await;
    let other = stage.world.client(&stage.person).await.connect(&stage.person, &[]).await;
    let url = format!("{}/stars", stage.world.gateway);
    stage.world.edit(
        "/stars\", safe = true",
        "/stars\", safe = true, when.'body.id' = { one_of = [1] }, only = []",
    );
    stage.world.reload().await.unwrap();
    for token in [&stage.token, other.text("access_token")] {
        let request =
            stage.world.http.post(&url).bearer_auth(token).header("idempotency-key", "order-1");
        Reply::to(request.json(&json!({"id": 1}))).await.ok();
    }
    let received = stage.world.upstream.received();
    let keys = Vec::from_iter(received.iter().filter_map(|it| it.headers.get("idempotency-key")));
    assert!(keys.len() == 2 && keys[0] != keys[1], "{keys:?}");
}

#[tokio::test]
async fn unlinking_during_a_refresh_revokes_the_new_token() {
    let stage = Stage::by_oauth("").await;
    let gate = begin_refresh(&stage).await;
    stage.change("unlink").await;
    gate.add_permits(1);
    eventually(async || stage.service.live_grants().is_empty()).await;
    stage.until_sent_to_link().await;
}

#[tokio::test]
async fn slack_nests_a_persons_token_and_refuses_with_200() {
    let keys = "kind = 'oauth'\npreset = 'slack'\nsite = '$upstream'\nclient_id = 'app'\n\
                client_secret.file = 'client.secret'\nscopes = ['chat:write', 'search:read']";
    let (setup, service) = setup(&format!("{API}{keys}"));
    service.books().answers_like_slack = true;
    let stage = Stage::on(setup.start().await, service).await;
    assert!(stage.received()[0].contains("user_scope=chat%3Awrite%2Csearch%3Aread"));
    stage.accounts().await.shows("as alice-dev");
    stage.world.advance(301);
    assert_eq!((stage.acts_as().await.as_str(), stage.refreshes()), ("alice-dev", 1));
    stage.service.set_grants_over(true);
    stage.world.advance(301);
    stage.until_sent_to_link().await;
}
