//! A program that decides, passes, or fails to answer.

use serde_json::{Value, json};

use super::{Receiver, setup};
use crate::works::shop::{DETAILS, budget, details};
use crate::world::{Asked, REASON, Reply, Scene, eventually};

const CREDENTIAL: &str = "the-credential-of-the-reviewing-program";
const OTHER_CREDENTIAL: &str = "the-credential-of-some-other-program";
const RULE: &str =
    r#"@id("screen") @ask_program("reviewer") permit (principal, action, resource);"#;

struct Review {
    scene: Scene,
    program: Receiver,
    person: Receiver,
}

impl Review {
    async fn with_webhook_answering(status: u16) -> Self {
        let (program, person) = (Receiver::answering(status).await, Receiver::answering(200).await);
        let approver = |name| {
            format!(
                "[[server.approver]]\nname = \"{name}\"\nurl = \"{}\"\ntimeout = 200\n\
                 secret = {{ file = \"hook.key\" }}\ncredential = {{ file = \"{name}\" }}\n",
                program.server.url
            )
        };
        let lifetime = "[server.lifetimes]\napproval = 1000\n".to_owned();
        let toml = [approver("reviewer"), approver("other"), person.webhook("hook", ""), lifetime];
        let setup =
            setup(&toml.concat()).file("reviewer", CREDENTIAL).file("other", OTHER_CREDENTIAL);
        Self { scene: setup.policy(RULE).scene().await, program, person }
    }

    async fn read(&self, asked: &Asked, credential: &str) -> Reply {
        Reply::to(self.scene.world.http.get(url(asked)).bearer_auth(credential)).await
    }

    async fn answer(&self, asked: &Asked, credential: &str, body: Value) -> Reply {
        Reply::to(self.scene.world.http.post(url(asked)).bearer_auth(credential).json(&body)).await
    }

    /// The person hears of it and decides. Gives the record of its passing.
    async fn reaches_the_person(&self, asked: &Asked) -> Value {
        assert_eq!(self.person.json(0).await["data"]["url"], asked.page);
        self.answer(asked, CREDENTIAL, approve()).await.refused(404, "not_found");
        self.scene.alice.approve(&asked.page).await.shows("Approved");
        self.scene.client.poll(&asked.code).await.ok().text("access_token");
        self.scene.world.evidence("step.passed").await
    }
}

fn url(asked: &Asked) -> String {
    asked.page.replace("/approvals/", "/reviews/")
}

fn approve() -> Value {
    json!({"decision": "approve"})
}

#[tokio::test]
async fn a_program_hears_of_a_request_reads_it_and_approves_once() {
    let review = Review::with_webhook_answering(204).await;
    let (scene, asked) = (&review.scene, review.scene.ask().await);
    let event = review.program.json(0).await;
    assert_eq!(
        (&event["type"], &event["data"]["url"]),
        (&json!("review.requested"), &json!(url(&asked)))
    );
    assert_eq!(event["data"]["shown"]["reason"], REASON);
    assert_eq!(review.read(&asked, CREDENTIAL).await.ok().json, event["data"]);

    review
        .answer(&asked, CREDENTIAL, json!({"decision": "approve", "note": "Routine."}))
        .await
        .ok();
    review
        .answer(&asked, CREDENTIAL, json!({"decision": "deny"}))
        .await
        .refused(409, "not_pending");
    scene.client.poll(&asked.code).await.ok().text("access_token");
    let record = scene.world.evidence("step.approved").await;
    assert_eq!(
        (&record["entry"]["actor"], &record["note"]),
        (&json!("program:reviewer"), &json!("Routine."))
    );
    scene.world.advance(200);
    scene.world.until_outbox_is_empty().await;
    assert_eq!(review.person.count(), 0);
}

#[tokio::test]
async fn a_program_denies() {
    let review = Review::with_webhook_answering(204).await;
    let asked = review.scene.ask().await;
    review.answer(&asked, CREDENTIAL, json!({"decision": "deny"})).await.ok();
    review.scene.client.poll(&asked.code).await.refused(403, "access_denied");
}

#[tokio::test]
async fn a_program_passes_to_the_person() {
    let review = Review::with_webhook_answering(204).await;
    let asked = review.scene.ask().await;
    review.answer(&asked, CREDENTIAL, json!({"decision": "pass", "note": "Unsure."})).await.ok();
    assert_eq!(review.reaches_the_person(&asked).await["note"], "Unsure.");
}

#[tokio::test]
async fn a_silent_program_loses_the_request_to_the_person() {
    let review = Review::with_webhook_answering(204).await;
    let asked = review.scene.ask().await;
    review.program.message(0).await;
    review.scene.world.advance(200);
    assert_eq!(review.reaches_the_person(&asked).await["entry"]["actor"], "server");
}

#[tokio::test]
async fn a_program_never_has_more_than_half_of_the_time() {
    let review = Review::with_webhook_answering(204).await;
    let Scene { world, client, .. } = &review.scene;
    let challenge = world.foreign.challenge(client, json!({}));
    let asked = client.ask(&challenge, &[("timeout", "180")]).await.into();
    world.advance(90);
    assert_eq!(
        review.reaches_the_person(&asked).await["note"],
        "the program did not decide in time"
    );
}

#[tokio::test]
async fn a_dead_webhook_loses_the_request_to_the_person() {
    for (status, attempts) in [(404, 1), (503, 3)] {
        let review = Review::with_webhook_answering(status).await;
        let asked = review.scene.ask().await;
        for attempt in 1..attempts {
            review.scene.world.until_put_back(attempt).await;
            review.scene.world.advance(4);
        }
        let record = review.reaches_the_person(&asked).await;
        assert!(record["note"].as_str().unwrap().contains(&status.to_string()), "{record}");
        assert_eq!(review.program.count(), attempts as usize);
    }
}

#[tokio::test]
async fn only_the_assigned_programs_own_credential_works() {
    let review = Review::with_webhook_answering(204).await;
    let (Scene { world, client, alice }, asked) = (&review.scene, review.scene.ask().await);
    let (token, secret) = (client.client_credentials(&[]).await, client.secret.as_deref().unwrap());
    for credential in [token.text("access_token"), secret, &asked.code, super::SECRET] {
        review.read(&asked, credential).await.refused(401, "invalid_token");
        review.answer(&asked, credential, approve()).await.refused(401, "invalid_token");
    }
    let as_client = world.http.post(url(&asked)).basic_auth(&client.id, Some(secret));
    Reply::to(as_client.json(&approve())).await.refused(401, "invalid_token");
    alice.open(&asked.page).await.shows("Waiting for the program reviewer");
    Reply::to(alice.browser.post(url(&asked)).json(&approve())).await.refused(401, "invalid_token");

    review.read(&asked, OTHER_CREDENTIAL).await.refused(404, "not_found");
    review.answer(&asked, OTHER_CREDENTIAL, approve()).await.refused(404, "not_found");
    assert_eq!(review.read(&asked, CREDENTIAL).await.text("state"), "pending");
}

#[tokio::test]
async fn an_answer_that_is_unclear_decides_nothing() {
    let review = Review::with_webhook_answering(204).await;
    let asked = review.scene.ask().await;
    let long = json!({"decision": "approve", "note": "x".repeat(2001)});
    for body in
        [json!({}), json!({"decision": "yes"}), json!({"decision": "approve", "if": 1}), long]
    {
        review.answer(&asked, CREDENTIAL, body).await.refused(400, "invalid_request");
    }
    assert_eq!(review.read(&asked, CREDENTIAL).await.text("state"), "pending");
}

#[tokio::test]
async fn a_program_hears_of_a_consent_only_once_the_person_has_given_it() {
    let review = Review::with_webhook_answering(204).await;
    let work = json!([{"type": "transaction_authority", "domain": "ecommerce", "boundary": {"category": ["maps"]}}]);
    let url = review.scene.client.authorize_url(&[("authorization_details", &work.to_string())]);
    review.scene.alice.open(&url).await.shows("maps");
    assert_eq!(review.scene.world.outbox_rows("TRUE").await, 0);
    review.scene.alice.approve(&url).await.shows("Waiting for the program reviewer");
    eventually(async || review.program.count() == 1).await;
    assert_eq!(review.program.json(0).await["data"]["kind"], "work");
}

#[tokio::test]
async fn a_consent_that_a_program_passes_back_is_on_the_home_page() {
    let review = Review::with_webhook_answering(204).await;
    let Scene { world, alice, client } = &review.scene;
    let url = client.authorize_url(&[(DETAILS, &details(&budget(55)))]);
    let asked = Asked { code: String::new(), page: alice.approve(&url).await.url.into() };
    review.answer(&asked, CREDENTIAL, json!({"decision": "pass"})).await.ok();
    alice.open(&world.url("/")).await.shows("55.00 USD");
}
