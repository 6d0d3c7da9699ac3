//! Plans that a stock client proposes, and those that a person makes from a prompt.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::Stage;
use super::client::{Mcp, answer, done, link, not_done};
use crate::operation::nodes::Inside;
use crate::world::{Page, Params, eventually};

const SHORT: &str = "hold = 1";

fn notes(times: u32) -> Value {
    json!({"calls": [{"call": "add_note", "times": times, "where": {"to": {"one_of": ["ana"]}}}], "minutes": 30})
}

fn note(to: &str, title: &str) -> Value {
    json!({"title": title, "to": to})
}

impl Stage {
    /// Gives the plan's id.
    async fn planned(&self, client: &Mcp, plan: Value) -> String {
        let (call, page) = client.waiting_call("sayso_plan", plan).await;
        self.alice.approve(&page).await;
        answer(call).await["result"]["structuredContent"]["plan"].as_str().unwrap().to_owned()
    }

    async fn asked(&self, client: &Mcp, tool: &str, arguments: Value) -> Page {
        self.alice.open(&client.waiting_call(tool, arguments).await.1).await
    }

    async fn allow_more(
        &self,
        client: &Mcp,
        tool: &str,
        arguments: Value,
        changes: Params<'_>,
    ) -> Page {
        let (call, page) = client.waiting_call(tool, arguments).await;
        let form = self.alice.open(&page).await.form_with("more").unwrap().clone();
        let (page, _) =
            tokio::join!(self.alice.submit(&form, changes), self.alice.submit(&form, changes));
        done(&answer(call).await);
        page
    }
}

#[tokio::test]
async fn one_prompt_covers_the_calls_of_a_plan_in_any_session_until_they_are_used_up() {
    let stage = Stage::start("", "").await;
    let client = stage.in_session().await;
    assert_eq!(
        client.list("tools/list", "tools", "name").await[..2],
        ["sayso_plan", "sayso_plan_done"]
    );
    let (call, page) = client.waiting_call("sayso_plan", notes(2)).await;
    let shown = stage.alice.open(&page).await;
    shown
        .shows("up to 2 calls, for 30 minutes")
        .shows("Add the note …")
        .shows("to: only “ana”")
        .shows("Left open: title, anything else");
    stage.alice.approve(&page).await;
    done(&answer(call).await);

    done(&client.call("add_note", note("ana", "One")).await);
    let client = client.initialize("2025-06-18").await;
    done(&client.call("add_note", note("ana", "Two")).await);
    stage
        .asked(&client, "add_note", note("ana", "Three"))
        .await
        .shows("Outside the plan")
        .shows("none is left");
    assert_eq!(stage.calls("add_note").len(), 2);
    eventually(async || {
        stage.alice.open(&stage.world.url("/activity")).await.text.contains("“Two”")
    })
    .await;
    eventually(async || {
        stage.alice.open(&stage.world.url("/")).await.text.contains("2 calls used of 2 calls")
    })
    .await;
    assert_eq!(
        stage.world.evidence("work.approved").await["shown"]["bounds"]["instances"][0]["lines"][0]
            ["title"],
        "Add the note …"
    );
}

#[tokio::test]
async fn a_call_outside_the_plan_says_so_first_and_one_tap_denies_it_and_ends_the_plan() {
    let stage = Stage::start("", "").await;
    let client = stage.stateless().await;
    stage.planned(&client, notes(5)).await;
    let (call, url) = client.waiting_call("add_note", note("eve", "Secrets")).await;
    let page = stage.alice.open(&url).await;
    assert!(
        page.text.starts_with(
            "Outside the plan For to, the plan allows only “ana”. This call has “eve”."
        ),
        "{}",
        page.text
    );
    stage.alice.open(&stage.world.url("/")).await.shows("Outside the plan");
    stage.asked(&client, "rename", json!({})).await.shows("The plan has no call of this kind");
    stage
        .asked(&client, "sayso_plan", notes(9))
        .await
        .shows("Outside the plan")
        .shows("asks for more");

    stage.alice.submit(page.form_with("decision").unwrap(), &[("decision", "stop")]).await;
    not_done(&answer(call).await, "denied");
    stage.alice.open(&url).await.shows("its plan has been withdrawn");
    assert!(!stage.asked(&client, "add_note", note("ana", "Fine")).await.text.contains("Outside"));
    assert!(stage.calls("add_note").is_empty());
}

#[tokio::test]
async fn a_plan_that_only_reads_asks_nobody_and_makes_every_write_stand_out() {
    let stage = Stage::start("", "").await;
    let client = stage.stateless().await;
    let begun = client.call("sayso_plan", json!({"calls": [{"call": "read_note"}]})).await;
    assert!(done(&begun).contains("These need no plan: read_note"), "{begun}");
    stage.asked(&client, "add_note", note("eve", "A")).await.shows("Outside the plan");

    let plan = json!({"plan": begun["result"]["structuredContent"]["plan"]});
    not_done(
        &stage.stateless().await.call("sayso_plan_done", plan.clone()).await,
        "must be the id",
    );
    done(&client.call("sayso_plan_done", plan).await);
    stage.asked(&client, "add_note", note("eve", "B")).await.shows("plan has just ended");
}

#[tokio::test]
async fn a_plan_is_for_one_agent_and_person_and_ends_when_it_is_done_or_its_time_is_up() {
    let stage = Stage::start(SHORT, "").await;
    let (client, other) = (stage.stateless().await, stage.stateless().await);
    let same_client = stage.world.existing_client(&client.oauth.id, None);
    let bobs = Mcp::through(same_client, &stage.world.person("bob").await, &[]).await;
    let page = link(&client.call("sayso_plan", notes(9)).await);
    stage.alice.approve(&page).await.shows("The plan has not begun");
    let plan =
        client.call("sayso_plan", notes(9)).await["result"]["structuredContent"]["plan"].clone();
    done(&client.call("add_note", note("ana", "A")).await);
    for stranger in [other, bobs] {
        link(&stranger.call("add_note", note("ana", "A")).await);
    }
    done(&client.call("sayso_plan_done", json!({"plan": plan})).await);
    link(&client.call("add_note", note("ana", "B")).await);

    let brief = json!({"calls": [{"call": "add_note", "times": 9}], "minutes": 1});
    stage.alice.approve(&link(&client.call("sayso_plan", brief.clone()).await)).await;
    done(&client.call("sayso_plan", brief).await);
    done(&client.call("add_note", note("bo", "C")).await);
    stage.world.advance(61);
    link(&client.call("add_note", note("bo", "D")).await);
}

#[tokio::test]
async fn a_mistake_gets_a_result_that_says_how_to_correct_it() {
    let rules = r#"
        [api.scope.grave]
        title = "Grave"
        description = "Cannot be undone."
        risk = "high"
        [[api.tool]]
        match = "read_slowly"
        ask = { scope = "grave", reason = "Read slowly" }"#;
    let stage = Stage::start("", rules).await;
    let client = stage.stateless().await;
    for (line, words) in [
        (json!({"call": "add_notes"}), "no tool `add_notes`; a plan can have add_note, rename"),
        (json!({"call": "wipe"}), "no tool `wipe`"),
        (json!({"call": "read_slowly"}), "approved one call at a time"),
        (
            json!({"call": "rename", "where": {"args.to": {"one_of": ["a"]}}}),
            "no argument `args.to`; it has to, dry-run",
        ),
        (
            json!({"call": "rename", "where": {"to": ["a"]}}),
            "`calls[0].where.to` must be an object; its fields are `one_of`",
        ),
    ] {
        not_done(&client.call("sayso_plan", json!({"calls": [line]})).await, words);
    }
    not_done(&client.call("sayso_plan", json!({})).await, "`calls` is required");
    stage.alice.open(&stage.world.url("/")).await.shows("Nothing needs your say-so");
}

#[tokio::test]
async fn a_person_strikes_and_narrows_lines_and_the_agent_is_told() {
    let stage = Stage::start("", "").await;
    let client = stage.stateless().await;
    let first = json!({"call": "add_note", "times": 5, "where": {"to": {"one_of": ["ana", "bo"]}}});
    let (call, page) =
        client.waiting_call("sayso_plan", json!({"calls": [first, {"call": "rename"}]})).await;
    let form =
        stage.alice.open(&format!("{page}/narrow")).await.form_with("narrow").unwrap().clone();
    assert!(!stage.alice.submit(&form, &[]).await.text.contains("less than it asked"));
    stage.alice.submit(&form, &[("line.0.0", "6")]).await.shows("give no more than was asked for");
    let less = [("line.1", ""), ("line.0.0", "2"), ("line.0.1.1", ""), ("line.0.2", "Lunch")];
    stage
        .alice
        .submit(&form, &less)
        .await
        .shows("This is less than it asked for")
        .shows("title: only “Lunch”");
    stage.alice.approve(&page).await;
    assert!(done(&answer(call).await).contains("less than you asked"));

    done(&client.call("add_note", note("ana", "Lunch")).await);
    for (tool, arguments) in
        [("add_note", note("bo", "Lunch")), ("add_note", note("ana", "Tea")), ("rename", json!({}))]
    {
        stage.asked(&client, tool, arguments).await.shows("Outside the plan");
    }
}

#[tokio::test]
async fn overlapping_lines_are_each_used_and_a_total_adds_up() {
    let stage = Stage::start("", "").await;
    let client = stage.stateless().await;
    let total = json!({"call": "add_note", "times": 9, "where": {"n": {"total": 10}}});
    stage.planned(&client, json!({"calls": [{"call": "add_note"}, total]})).await;
    for (title, n) in [("A", 6), ("B", 4), ("C", 1)] {
        done(&client.call("add_note", json!({"title": title, "n": n})).await);
    }
    stage.asked(&client, "add_note", json!({"title": "D", "n": 1})).await.shows("Outside the plan");
}

#[tokio::test]
async fn of_a_hundred_raced_calls_on_two_nodes_a_plan_for_three_forwards_three() {
    let (stage, inside) = (Stage::start(SHORT, "").await, Inside::new());
    let _node = inside.node(&stage.world).await;
    let client = stage.stateless().await;
    stage.alice.approve(&link(&client.call("sayso_plan", notes(3)).await)).await;
    done(&client.call("sayso_plan", notes(3)).await);
    let there = Mcp {
        oauth: inside.client(&stage.world, &client.oauth),
        token: client.token.clone(),
        version: client.version,
        session: String::new(),
    };
    let nodes = [&client, &there];
    let params = |at: usize| json!({"name": "add_note", "arguments": note("ana", &at.to_string())});
    join_all((0..100).map(|at| nodes[at % 2].send("tools/call", params(at)))).await;
    assert_eq!(stage.calls("add_note").len(), 3);
}

#[tokio::test]
async fn allowing_more_fixes_the_telling_values_and_is_listed_and_withdrawn() {
    let stage = Stage::start("", "").await;
    let client = stage.stateless().await;
    let file = |path: &str, title: &str| json!({"title": title, "to": "ana", "path": path});
    stage
        .allow_more(&client, "add_note", file("/work/src/a.rs", "A"), &[("folder.0", "/work")])
        .await
        .shows("You also allowed more like it");
    done(&client.call("add_note", file("/work/docs/b.md", "B")).await);

    let mut copied = file("/work/c", "C");
    copied["bcc"] = "eve".into();
    stage.asked(&client, "add_note", copied).await.shows("This call also has “bcc”");
    stage
        .asked(&client, "add_note", file("/work/../etc/passwd", "D"))
        .await
        .shows("only inside “/work”");
    assert!(!stage.asked(&client, "rename", json!({})).await.text.contains("Outside"));

    let home = stage.alice.open(&stage.world.url("/")).await;
    assert_eq!(home.text.matches("for 1 hour: Add the note").count(), 1, "{}", home.text);
    stage.alice.submit(home.form_with("decision").unwrap(), &[("decision", "withdraw")]).await;
    let asks = async || {
        let params = json!({"name": "add_note", "arguments": file("/work/e", "E")});
        let reply =
            crate::world::Reply::to(client.request("tools/call", params, &[("prefer", "wait=0")]))
                .await;
        reply.json["result"]["isError"] == true
    };
    eventually(asks).await;
}

#[tokio::test]
async fn a_rule_names_the_telling_arguments_or_forbids_more() {
    let rule = |name, keys| {
        format!(
            "[[api.tool]]\nmatch = '{name}'\nask = {{ scope = 'notes.write', reason = 'Do it', {keys} }}\n"
        )
    };
    let telling = r#"telling = { "args.to" = "exact", "args.cc" = "exact" }"#;
    let stage = Stage::start(
        "",
        &[
            rule("rename", telling),
            rule("read_note", telling),
            rule("read_slowly", "every_time = true"),
        ]
        .concat(),
    )
    .await;
    let client = stage.stateless().await;
    let two = [("lasting", "calls"), ("calls", "2"), ("also.0", "yes")];
    stage.allow_more(&client, "rename", json!({"to": "ana", "n": 1}), &two).await;
    stage
        .asked(&client, "rename", json!({"to": "ana", "cc": "eve"}))
        .await
        .shows("For cc, the plan allows none");
    for tool in ["rename", "rename", "read_note"] {
        done(&client.call(tool, json!({"to": "ana", "n": 2})).await);
    }
    stage.asked(&client, "rename", json!({"to": "ana"})).await.shows("none is left");
    assert!(stage.asked(&client, "read_slowly", json!({})).await.form_with("more").is_none());
}

#[tokio::test]
async fn allow_reuse_saves_a_stock_clients_prompts_for_a_minute() {
    let rule = "[[api.tool]]\nmatch = 'rename'\nask = { scope = 'notes.write', reason = 'Rename', allow_reuse = true }";
    let stage = Stage::start("", rule).await;
    let client = stage.stateless().await;
    let (call, page) = client.waiting_call("rename", json!({"to": "a"})).await;
    stage.alice.open(&page).await.shows("use this permission for up to a minute");
    stage.alice.approve(&page).await;
    done(&answer(call).await);
    done(&client.call("rename", json!({"to": "b"})).await);
    stage.asked(&client, "add_note", note("ana", "A")).await;
    stage.asked(&stage.stateless().await, "rename", json!({"to": "b"})).await;
    stage.world.advance(61);
    stage.asked(&client, "rename", json!({"to": "c"})).await;
    assert_eq!(stage.calls("rename").len(), 2);
}

#[tokio::test]
async fn ending_the_plan_ends_it_behind_any_number_of_empty_ones_and_later_calls_say_so() {
    let stage = Stage::start("", "").await;
    let client = stage.stateless().await;
    stage.planned(&client, notes(5)).await;
    for minutes in 1..=11 {
        done(&client.call("sayso_plan", json!({"calls": [], "minutes": minutes})).await);
    }
    let page = stage.asked(&client, "add_note", note("eve", "Secrets")).await;
    stage
        .alice
        .submit(page.form_with("decision").unwrap(), &[("decision", "stop")])
        .await
        .shows("has been withdrawn");
    stage.world.advance(5);
    stage
        .asked(&client, "add_note", note("ana", &"long ".repeat(400)))
        .await
        .shows("Not part of the plan");
    assert!(stage.calls("add_note").is_empty());
}
