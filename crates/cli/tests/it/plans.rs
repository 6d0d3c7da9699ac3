//! Plans at an HTTP API, asked for by `authorization_details`: with tasks, guardrails, money and policy.

use serde_json::{Value, json};

use crate::gateway::visit::{Call, call, challenge_in};
use crate::works::shop::{Held, Shop, assert_invalid, cap, exchange, narrow, prompt};
use crate::world::{World, claims, eventually};

const API: &str = r#"
[[api]]
resource = "$gateway"
name = "Post"
upstream = "$upstream"
scope.mail = { title = "Send mail", description = "In your name.", risk = "low" }
scope.grave = { title = "Close it", description = "For good.", risk = "high" }

[[api.route]]
match = "POST /boxes/{box}/mail"
hide = ["body.password"]
ask = { scope = "mail", reason = "Send mail to {body.to}" }

[[api.route]]
match = "POST /stamps"
amount = { price = "{body.price}", currency = "USD" }
ask = { scope = "mail", reason = "Buy a stamp for {amount}" }

[[api.route]]
match = "POST /parcels"
when."body.to".domain = "abroad.example"
ask = { scope = "mail", reason = "Send a parcel abroad" }

[[api.route]]
match = "POST /parcels"
ask = { scope = "mail", reason = "Send a parcel" }

[[api.route]]
match = "POST /drafts"
ask = { scope = "mail", reason = "Save a draft", allow_reuse = true }

[[api.route]]
match = "DELETE /account"
ask = { scope = "grave", reason = "Close the account" }

[[api.route]]
match = "GET /mail"
safe = true

[[api.route]]
match = "POST /admin"
hidden = true
"#;
const SEND: &str = "POST /boxes/{box}/mail";

async fn post(rules: &str) -> Shop {
    let setup = World::setup().toml(API).upstream(axum::Router::new().fallback(async || "{}"));
    Shop::on(if rules.is_empty() { setup } else { setup.policy(rules) }).await
}

fn plan(calls: Value) -> Value {
    json!({"type": "api_calls", "boundary": {"calls": calls, "minutes": 30}})
}

fn mails(times: u32, to: &[&str]) -> Value {
    plan(
        json!([{"call": SEND, "times": times, "where": {"path.box": {"one_of": ["work"]}, "body.to": {"one_of": to}}}]),
    )
}

fn mail(to: &str) -> Call {
    call("POST /boxes/work/mail").json(json!({"to": to, "size": 3, "password": "sesame"}))
}

fn outside(reply: &crate::world::Reply) -> String {
    claims(&challenge_in(reply))["sayso_plan"]["outside"]["words"]
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

#[tokio::test]
async fn a_plan_serves_its_own_token_and_its_agents_others() {
    let shop = post("").await;
    let work = shop.work_for_person(&mails(3, &["ana"])).await;
    shop.spend(&work, &mail("ana")).await.ok();
    shop.send(&mail("ana")).await.ok();
    assert!(outside(&shop.send(&mail("eve")).await).contains("This call has “eve”"));
    let elsewhere = call("POST /boxes/home/mail").json(json!({"to": "ana"}));
    assert!(outside(&shop.spend(&work, &elsewhere).await).contains("path.box"));
    let overridden = call("POST /boxes/work/mail?box=home").json(json!({"to": "ana"}));
    assert!(outside(&shop.send(&overridden).await).contains("cannot be checked"));
    shop.work_page(&work).await.shows("Send mail to …").shows("path.box: only “work”");
    assert_eq!(shop.received().len(), 2);
}

#[tokio::test]
async fn only_a_call_that_asks_and_is_not_high_risk_can_be_planned() {
    let shop = post("").await;
    for (name, words) in [
        ("DELETE /account", "one call at a time"),
        ("GET /mail", "needs no approval"),
        ("POST /admin", "is not a call of this API"),
        ("POST /nothing", "is not a call of this API"),
    ] {
        assert_invalid(&shop.request(&plan(json!([{"call": name}]))).await, words);
    }
    assert_invalid(
        &shop.request(&json!([mails(1, &["ana"]), mails(1, &["bo"])])).await,
        "one plan",
    );
}

#[tokio::test]
async fn a_task_and_a_delegate_get_less_and_share_the_count() {
    let shop = post("").await;
    let work = shop.work_for_person(&mails(3, &["ana", "bo"])).await;
    assert_invalid(&narrow(&shop.client, &work, &mails(1, &["eve"])).await, "boundary.calls[0]");
    assert_invalid(&narrow(&shop.client, &work, &mails(4, &["bo"])).await, "`times`");
    let task = shop.copy(&work, &mails(3, &["bo"])).await;
    let handed =
        Held::from(exchange(&shop.delegate_of(&shop.client).await, &task.token, &[]).await);
    for holder in [&task, &handed] {
        assert!(!outside(&shop.spend(holder, &mail("ana")).await).is_empty());
        shop.spend(holder, &mail("bo")).await.ok();
    }
    shop.spend(&work, &mail("ana")).await.ok();
    assert!(outside(&shop.spend(&handed, &mail("bo")).await).contains("none is left"));
}

#[tokio::test]
async fn a_guardrail_bounds_new_plans_and_ends_those_beyond_it() {
    let shop = post("").await;
    let work = shop.work(&mails(3, &["ana", "eve"])).await;
    let mut limit = mails(5, &["ana", "bo"]);
    limit["boundary"]["minutes"] = 45.into();
    assert_eq!(shop.add_guardrail(&limit, "").await.code, Some(0));
    shop.work_page(&work).await.shows("Terminated");
    assert_invalid(&shop.request(&mails(3, &["eve"])).await, "guardrail");
    let mut unending = mails(3, &["ana"]);
    unending["boundary"].as_object_mut().unwrap().remove("minutes");
    assert_eq!(shop.work(&unending).await.instance["boundary"]["minutes"], 45);
}

#[tokio::test]
async fn an_allowance_still_holds_and_the_page_says_that_the_cost_is_open() {
    let shop = post("").await;
    shop.allow("5 USD", "--user alice").await;
    let stamps = plan(json!([{"call": "POST /stamps", "times": 9}]));
    shop.person
        .open(prompt(&shop.request(&stamps).await))
        .await
        .shows("Left open: how much money it costs");
    shop.work_for_person(&stamps).await;
    let stamp = call("POST /stamps").json(json!({"price": 3}));
    shop.send(&stamp).await.ok();
    assert!(
        shop.send(&stamp).await.refused(403, "insufficient_authorization").contains("allowance")
    );
}

#[tokio::test]
async fn more_calls_that_cost_money_are_counted_and_cost_no_more_each() {
    let shop = post("").await;
    let stamp = |price| call("POST /stamps").json(json!({"price": price}));
    let form = shop
        .page(&stamp(3))
        .await
        .shows("Each call costs at most 3.00 USD")
        .form_with("more")
        .unwrap()
        .clone();
    shop.person.submit(&form, &[("lasting", "day")]).await.shows("Nothing was approved");
    shop.person.submit(&form, &[("fixed.0", "")]).await;
    assert!(outside(&shop.send(&stamp(4)).await).contains("This call costs 4.00 USD"));
    shop.send(&stamp(2)).await.ok();
    assert!(outside(&shop.send(&stamp(2)).await).contains("none is left"));
}

#[tokio::test]
async fn policy_sees_each_call_within_a_plan_and_can_refuse_it_or_have_a_manager_asked() {
    let shop = post(r#"
        @id("rivals") forbid (principal, action == Action::"step", resource)
        when { context has call && context.call.rule like "POST /boxes/*" && context.call.arguments.hasTag("body.to")
            && context.call.arguments.getTag("body.to").contains("rival") };
        @id("leak") forbid (principal, action == Action::"step", resource)
        when { context has call && context.call.texts.hasTag("body.password") };
        @id("board") @ask_person("boss") permit (principal, action == Action::"step", resource)
        when { context.within_plan && context has call && context.call.texts.hasTag("body.to")
            && context.call.texts.getTag("body.to") like "board*" && context.call.numbers.hasTag("body.size")
            && context.call.numbers.getTag("body.size").greaterThan(decimal("2.0")) };
        @id("strays") forbid (principal, action == Action::"step", resource)
        when { context.outside_plan && context has amount && context.amount.value.greaterThan(decimal("1.0")) };"#).await;
    let boss = shop.world.person("boss").await;
    shop.work_for_person(&mails(9, &["ana", "rival", "board"])).await;
    shop.send(&mail("ana")).await.ok();
    for refused in [mail("rival"), call("POST /stamps").json(json!({"price": 2}))] {
        let reply = shop.client.ask(&challenge_in(&shop.send(&refused).await), &[]).await;
        assert!(reply.body.contains("policy refuses"), "{reply:?}");
    }
    let url = shop.page(&mail("board")).await.shows("Waiting for boss").url.to_string();
    assert!(boss.open(&url).await.form_with("more").is_none());
    assert_eq!(shop.received().len(), 1);
}

#[tokio::test]
async fn only_a_rule_that_names_plans_approves_one() {
    let general =
        post(r#"@id("all") @approve permit (principal, action == Action::"work", resource);"#)
            .await;
    prompt(&general.request(&mails(1, &["ana"])).await);
    let named = post(r#"@id("mail") @approve permit (principal, action == Action::"work", resource)
        when { context.risk == "low" && context.bounds has api_calls && context.bounds.api_calls has calls
            && ["POST /boxes/{box}/mail"].containsAll(context.bounds.api_calls.calls) };"#).await;
    named.request(&mails(1, &["ana"])).await.ok();
    prompt(&named.request(&plan(json!([{"call": "POST /stamps"}]))).await);
}

#[tokio::test]
async fn a_bound_that_could_not_be_applied_is_refused() {
    let shop = post("").await;
    for (line, words) in [
        (json!({"call": SEND, "cost": "1.00 USD"}), "counts no money"),
        (json!({"call": SEND, "where": {"cc": {"one_of": [null]}}}), "as in `body.cc`"),
        (json!({"call": SEND, "open": ["subject"]}), "as in `body.subject`"),
        (json!({"call": SEND, "where": {"body.file": {"prefix": "/notes/*"}}}), "final `*`"),
    ] {
        assert_invalid(&shop.request(&plan(json!([line]))).await, words);
    }
}

#[tokio::test]
async fn a_file_whose_name_has_a_hash_is_inside_its_folder() {
    let shop = post("").await;
    shop.work_for_person(&plan(
        json!([{"call": SEND, "times": 9, "where": {"body.to": {"prefix": "/notes"}}}]),
    ))
    .await;
    for inside in ["/notes/issue #12.md", "/notes/C#/why?.md"] {
        shop.send(&mail(inside)).await.ok();
    }
    for leaving in ["/notes/..#", "/notes/..?/a", "/notes/a#/../../b"] {
        assert!(
            outside(&shop.send(&mail(leaving)).await).contains("could lead elsewhere"),
            "{leaving}"
        );
    }
}

#[tokio::test]
async fn more_is_not_offered_where_it_would_cover_another_rule() {
    let shop = post("").await;
    assert!(shop.page(&mail("ana")).await.form_with("more").is_some());
    assert!(
        shop.page(&call("POST /parcels").json(json!({"to": "ana@home.example"})))
            .await
            .form_with("more")
            .is_none()
    );
}

#[tokio::test]
async fn what_policy_approves_by_its_values_is_not_reused_for_others() {
    let shop = post(r#"
        @id("own") @approve permit (principal, action == Action::"step", resource)
        when { context has call && context.call.texts.hasTag("body.to") && context.call.texts.getTag("body.to") == "me" };"#).await;
    let draft = |to| call("POST /drafts").json(json!({"to": to}));
    let challenge = challenge_in(&shop.send(&draft("me")).await);
    assert!(claims(&challenge)["sayso_digest"].is_string(), "{}", claims(&challenge));
}

#[tokio::test]
async fn an_agents_requests_scan_no_table_that_grows_in_sqlite() {
    let mut shop = post("").await;
    for _ in 0..3 {
        shop.send_approved(&mail("ana")).await.ok();
    }
    shop.add_guardrail(&cap(50), "").await.json();
    shop.limit_works_of(&shop.person, "40").await.shows("40.00 USD");
    let running = shop.world.serve_from_binary().await;
    let work = shop.work_for_person(&mails(2, &["ana"])).await;
    shop.spend(&work, &mail("ana")).await.ok();
    shop.send_approved(&mail("eve")).await.ok();
    // By then its charges have been reported and marked.
    let file = rusqlite::Connection::open(shop.world.folder.path().join("sayso.db")).unwrap();
    let unreported = "SELECT 1 FROM charges WHERE is_reported = 0";
    eventually(async || !file.prepare(unreported).unwrap().exists([]).unwrap()).await;
    shop.person.open(&shop.world.url("/")).await;
    let log = running.log();
    let scans = Vec::from_iter(log.lines().filter(|it| it.contains("SQLite scanned a table")));
    // At its start it reads the few rows of Sayso's own.
    assert!(!scans.is_empty());
    for table in ["activity", "approvals", "audit", "charges", "guardrails", "instances", "totals"]
    {
        let uses = ["FROM", "JOIN", "UPDATE"].map(|word| format!("{word} {table}"));
        assert!(!scans.iter().any(|it| uses.iter().any(|used| it.contains(used))), "{scans:#?}");
    }
}
