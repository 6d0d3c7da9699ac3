//! What each kind of receiver gets, and whose requests it hears of.

use std::collections::HashMap;

use serde_json::json;

use super::{Receiver, setup};
use crate::works::shop::{cap, prompt};

const MARKUP: &str = "<!channel> *pay* <https://shop.example|here> & @everyone\r\nBcc: eve";

#[tokio::test]
async fn request_text_is_no_markup_or_mention_in_slack() {
    let slack = Receiver::answering(200).await;
    let scene = setup(&slack.webhook("room", "format = \"slack\"\neveryone = true")).scene().await;
    let asked = scene.ask_with(json!({"reason": MARKUP})).await;
    let body = slack.json(0).await;
    let said = &body["blocks"][1]["text"];
    assert_eq!(said["type"], "plain_text");
    let escaped = "&lt;!channel&gt; *pay* &lt;https[:]//shop.example|here&gt; &amp; @everyone⟦U+000D⟧↵Bcc: eve";
    assert!(said["text"].as_str().unwrap().ends_with(escaped), "{said}");
    assert_eq!(body.to_string().matches("pay").count(), 1);
    assert_eq!(body["blocks"][2]["text"]["text"], format!("<{}|Review the request>", asked.page));
}

#[tokio::test]
async fn a_call_outside_the_plan_says_so_first() {
    let ntfy = Receiver::answering(200).await;
    let scene = setup(&ntfy.webhook("topic", "format = \"ntfy\"\neveryone = true")).scene().await;
    let outside = json!({"outside": {"plans": [], "words": "It goes to “eve”."}});
    scene.ask_with(json!({"reason": "Send mail", "sayso_plan": outside})).await;
    let body = ntfy.json(0).await;
    assert!(body["title"].as_str().unwrap().starts_with("Outside the plan"), "{body}");
    assert!(body["message"].as_str().unwrap().starts_with("Outside the plan. It goes to “eve”."));
}

#[tokio::test]
async fn ntfy_gets_json_at_its_root() {
    let ntfy = Receiver::answering(200).await;
    let toml =
        ntfy.webhook("topic", "format = \"ntfy\"\neveryone = true\ntoken = { file = \"token\" }");
    let scene = setup(&toml).file("token", "tk_1").scene().await;
    let asked = scene.ask_with(json!({"reason": MARKUP})).await;
    let (message, body) = (ntfy.message(0).await, ntfy.json(0).await);
    assert_eq!(message.target, "/");
    assert_eq!(message.headers["authorization"], "Bearer tk_1");
    assert_eq!((&body["topic"], &body["click"]), (&json!("topic"), &json!(asked.page)));
    assert!(body["message"].as_str().unwrap().ends_with("& @everyone⟦U+000D⟧↵Bcc: eve"));
}

#[tokio::test]
async fn a_text_goes_only_to_a_person_with_a_phone() {
    let gateway = Receiver::answering(201).await;
    let more =
        "format = \"sms\"\nfrom = \"+15555550199\"\nusername = \"a\"\npassword = { file = \"pw\" }";
    let scene = setup(&gateway.webhook("texts", more)).file("pw", "b").scene().await;
    scene.ask().await;
    scene.give_alice_a_phone().await;
    let asked = scene.ask_with(json!({"reason": "Pay&To=+15555550111"})).await;

    let message = gateway.message(0).await;
    let form: HashMap<_, _> = url::form_urlencoded::parse(&message.body).into_owned().collect();
    assert_eq!((&*form["To"], &*form["From"]), ("+15555550100", "+15555550199"));
    assert!(form["Body"].contains("Pay&To=+15555550111") && form["Body"].ends_with(&asked.page));
    assert_eq!(message.headers["authorization"], "Basic YTpi");
}

#[tokio::test]
async fn a_channel_hears_only_of_its_own_people_and_a_room_hears_once() {
    let hooks = Receiver::answering(200).await;
    let toml = [
        hooks.webhook("each", ""),
        hooks.webhook("room", "format = \"slack\"\ngroups = [\"managers\"]"),
        hooks.webhook("bobs", r#"users = ["Bob"]"#),
        hooks.webhook("alices", r#"users = ["alice"]"#),
        hooks.webhook("sales", "format = \"slack\"\ngroups = [\"sales\"]"),
        hooks.webhook("nobodys", "users = []"),
    ];
    let rule = r#"@id("all") @ask_group("managers") permit (principal, action, resource);"#;
    let scene = setup(&toml.concat()).policy(rule).scene().await;
    for name in ["bob", "carol"] {
        scene.world.member(name, "managers").await;
    }
    scene.ask().await;
    scene.world.until_outbox_is_empty().await;
    let mut targets: Vec<_> = hooks.server.received().into_iter().map(|it| it.target).collect();
    targets.sort();
    assert_eq!(targets, ["/bobs", "/each", "/each", "/room"]);
}

#[tokio::test]
async fn the_approval_url_can_be_kept_from_agents() {
    let hook = Receiver::answering(200).await;
    let toml = format!("[server.notify]\nhide_approval_url = true\n{}", hook.webhook("hook", ""));
    let scene = setup(&toml).scene().await;
    let page = async |index| hook.json(index).await["data"]["url"].as_str().unwrap().to_owned();
    let id = |page: &str| page.rsplit('/').next().unwrap().to_owned();

    let step = scene.submit(json!({})).await.ok();
    assert!(
        step.json.get("user_approval_endpoint").is_none()
            && !step.body.contains(&id(&page(0).await))
    );
    scene.alice.approve(&page(0).await).await.shows("Approved");
    scene.client.poll(step.text("request_code")).await.ok();

    let guardrail =
        json!({"type": "transaction_authority", "boundary": {"category": ["maps"]}}).to_string();
    let params = [("guardrail", guardrail.as_str()), ("applies_to", "person")];
    let proposal = scene.client.post("/guardrails", &params).await;
    proposal.refused(400, "interaction_required");
    assert!(!proposal.body.contains(&id(&page(1).await)));
    scene.alice.open(proposal.text("interaction_uri")).await.shows("maps");
}

#[tokio::test]
async fn a_message_says_when_an_agent_would_loosen_a_limit() {
    let hook = Receiver::answering(200).await;
    let scene = setup(&hook.webhook("hook", "")).scene().await;
    let (small, large) = (cap(10).to_string(), cap(900).to_string());
    let params = [("guardrail", small.as_str()), ("applies_to", "person")];
    scene.alice.approve(prompt(&scene.client.post("/guardrails", &params).await)).await;
    scene.world.until_outbox_is_empty().await;
    let (adopted, sent) = (scene.client.post("/guardrails", &params).await, hook.count());

    let looser = [("guardrail", &*large), params[1], ("replaces", adopted.text("guardrail_id"))];
    prompt(&scene.client.post("/guardrails", &looser).await);
    let reason = hook.json(sent).await["data"]["reason"].to_string();
    assert!(reason.contains("Loosen a limit to: ") && reason.contains("900.00 USD"), "{reason}");
}
