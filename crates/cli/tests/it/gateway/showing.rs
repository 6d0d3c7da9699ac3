//! The page has every value whole, and as it was sent.

use std::collections::HashSet;

use axum::Router;
use sayso_protocol::secret;
use serde_json::{Value, json};

use super::visit::{Call, Visit, add_note, call, challenge_in};
use super::{start, start_with};
use crate::world::{Page, Reply, claims, eventually};

fn script(value: impl Into<Value>) -> Call {
    call("POST /notes").json(json!({"title": "Run", "script": value.into()}))
}

/// The text of each fixed-width block, with its white space.
fn blocks(page: &Page) -> Vec<String> {
    let inner =
        page.html.split("<pre><code>").skip(1).map(|it| it.split("</code>").next().unwrap());
    let untagged = |html: &str| String::from_iter(html.split(['<', '>']).step_by(2));
    inner.map(|html| html_escape::decode_html_entities(&untagged(html)).into()).collect()
}

async fn whole(visit: &Visit, page: &Page) -> Page {
    let path = format!("{}/detail", page.url.path());
    assert!(page.shows("Read the whole request").html.contains(&path));
    visit.person.open(&visit.world.url(&path)).await
}

async fn last_record(visit: &Visit) -> Value {
    let export = visit.world.sayso(&["audit", "export", "--event", "step.approved"]).await.stdout;
    let entry: Value = serde_json::from_str(export.lines().last().unwrap()).unwrap();
    claims(entry["evidence"].as_str().unwrap())
}

#[tokio::test]
async fn different_values_never_read_alike() {
    let visit = start().await;
    let texts = [
        r#"echo "$(x)""#,
        "echo ''$(x)''",
        "echo '$(x)'",
        "echo hello",
        "echo hello\u{e0072}\u{e006d}",
        "false",
        "null",
    ];
    let values = texts.map(Value::from).into_iter().chain([
        json!(false),
        json!(null),
        json!(["echo hello"]),
    ]);
    let calls = values.map(script).chain(texts[..5].iter().map(|it| add_note(it)));
    let mut seen = HashSet::new();
    for call in calls {
        let page = visit.page(&call).await;
        visit.person.deny(page.url.as_str()).await;
        assert!(
            !page.html.contains('\u{e0072}') && seen.insert(page.text.clone()),
            "{}",
            page.text
        );
    }
    assert!(seen.iter().any(|it| it.contains(r#"Add the note “echo "$(x)"”"#)));
    assert!(seen.iter().any(|it| it.contains("Add the note “echo hello⟦U+E0072⟧⟦U+E006D⟧”")));
}

#[tokio::test]
async fn code_keeps_its_lines_quotes_and_indentation() {
    let code = "\nif a < b:\n\tprint(\"“x”\",  'C:\\new') # </code>\n  ";
    let visit = start().await;
    assert_eq!(blocks(&visit.page(&script(code)).await), [code]);
    assert_eq!(blocks(&visit.page(&add_note(code)).await), [code]);
    assert_eq!(blocks(&visit.page(&script("a\r\n\u{202e}b")).await), ["a⟦U+000D⟧\n⟦U+202E⟧b"]);
}

#[tokio::test]
async fn a_long_script_can_be_read_to_its_end_and_is_in_the_evidence() {
    let (visit, code) = (start().await, "-- harmless\n".repeat(108) + "DROP TABLE users");
    let challenge = visit.challenge(&script(&*code)).await;
    assert!(!challenge.to_string().contains("harmless"), "the agent gets only the hash");
    let page = visit.page(&script(&*code)).await;
    assert_eq!(blocks(&page), [&*code]);
    visit.person.approve(page.url.as_str()).await;

    let shown = &last_record(&visit).await["shown"];
    let detail =
        format!(r#"{{"fields":[{{"name":"script","value":{},"kind":"text"}}]}}"#, json!(code));
    assert_eq!(shown["detail"], secret::hash(detail));
    assert!(shown["fields"][0]["value"].as_str().unwrap().ends_with("↵DROP TABLE users”"));
}

#[tokio::test]
async fn many_hunks_and_a_long_japanese_mail_are_shown_whole_and_approved() {
    let visit = start().await;
    let hunk =
        |n| json!({"old": format!("{}\nold {n}", "x".repeat(200)), "new": format!("a\nnew {n}")});
    let edit = script(Vec::from_iter((0..20).map(hunk)));
    assert_eq!(blocks(&visit.page(&edit).await).len(), 40);
    let text = "お世話になっております\u{3000}".repeat(100);
    let html = format!("<p>{text}</p>");
    let mail = script(json!({"text": text, "html": html}));
    assert_eq!(blocks(&visit.page(&mail).await), [html, text]);
    for call in [edit, mail] {
        visit.send_approved(&call).await.ok();
    }
}

#[tokio::test]
async fn a_body_at_the_limit_has_a_page_of_its_own_that_only_its_person_sees() {
    let (visit, code) = (start().await, "x".repeat(1_048_000) + "\nDROP TABLE");
    let page = visit.page(&script(&*code)).await;
    assert!(page.html.len() < 100_000);
    let all = whole(&visit, &page).await;
    assert!(blocks(&all) == [&*code]);
    assert_eq!(visit.world.person("bob").await.open(all.url.as_str()).await.status, 404);
    visit.send_approved(&script(&*code)).await.ok();
    assert!(last_record(&visit).await["shown"]["detail"].is_string());
}

#[tokio::test]
async fn any_number_of_fields_and_any_name_can_be_read() {
    let visit = start().await;
    let rows: Value = (0..150).map(|n| json!({"a": n, "b": n})).collect();
    whole(&visit, &visit.page(&script(rows)).await).await.shows("script[149].b 149");
    let name = "k".repeat(5000);
    let many: Value = (0..3000).map(|n| (format!("{n}"), json!(n))).collect();
    let page = visit.page(&script(json!({&name: many}))).await;
    page.shows(&format!("script.{name} (as JSON)"));
    assert_eq!(serde_json::from_str::<Value>(&blocks(&page)[0]).unwrap(), many);
}

#[tokio::test]
async fn a_looked_up_value_that_the_reason_shortens_is_below_it() {
    let title = "Long ".repeat(50) + "end";
    let note = axum::Json(json!({"title": title}));
    let visit = start_with("", Router::new().fallback(async move || note)).await;
    assert_eq!(blocks(&visit.page(&call("DELETE /notes/1")).await), [title]);
}

#[tokio::test]
async fn an_agent_has_a_quota_of_details_and_pushes_out_only_its_own() {
    let visit = start().await;
    let other = visit.world.client(&visit.person).await;
    let token = other.connect(&visit.person, &[]).await;
    let theirs = challenge_in(&visit.send_with(token.text("access_token"), &script("kept")).await);
    let page = visit.page(&script("y".repeat(70_000))).await;
    let first = challenge_in(&visit.send(&script("first")).await);
    visit.world.advance(1);
    for number in 0..100 {
        visit.challenge(&script(number)).await;
    }
    assert_eq!(visit.world.rows("details").await, 102);
    assert!(
        visit
            .client
            .ask(&first, &[])
            .await
            .refused(400, "invalid_scope_challenge")
            .contains("repeat")
    );
    other.ask(&theirs, &[]).await.ok();
    assert_eq!(blocks(&whole(&visit, &page).await)[0].len(), 70_000);
}

#[tokio::test]
async fn a_large_detail_is_kept_only_once_a_person_has_decided() {
    let visit = start().await;
    let decided = visit.page(&script("y".repeat(70_000))).await;
    let ignored = visit.page(&script("z".repeat(70_000))).await;
    visit.person.approve(decided.url.as_str()).await;
    visit.world.advance(3600);
    eventually(async || visit.world.rows("details").await == 1).await;
    whole(&visit, &visit.person.open(decided.url.as_str()).await).await.shows("yyy");
    visit.person.open(ignored.url.as_str()).await.shows("was not kept");
}

#[tokio::test]
async fn only_a_resource_can_leave_a_detail() {
    let visit = start().await;
    let post = || {
        visit
            .world
            .http
            .post(visit.world.url("/details?agent=a&subject=b"))
            .body(r#"{"fields":[]}"#)
    };
    assert_eq!(Reply::to(post()).await.status, 401);
    let as_client = post().basic_auth(&visit.client.id, visit.client.secret.as_ref());
    Reply::to(as_client).await.refused(400, "unauthorized_client");
    let assertion = || visit.world.foreign.credentials().remove(1).1;
    Reply::to(post().header("sayso-client-assertion", assertion())).await.ok();
    let nonsense = post().header("sayso-client-assertion", assertion()).body("[1]");
    Reply::to(nonsense).await.refused(400, "invalid_request");
}

#[tokio::test]
async fn a_value_with_quotes_is_also_in_a_fixed_width_block() {
    let visit = super::start().await;
    for title in [r#"echo "$(x)""#, "echo ''$(x)''"] {
        let page = visit.page(&call("POST /notes").json(json!({"title": title}))).await;
        assert!(page.html.contains("<pre"), "{}", page.html);
    }
}
