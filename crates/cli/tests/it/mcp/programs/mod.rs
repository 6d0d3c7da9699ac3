//! A server that Sayso runs, and speaks to over its standard streams.

mod bounds;
#[cfg(target_os = "linux")]
mod confinement;
mod exposure;
mod notices;

use std::process::{Command, Stdio};

use reqwest::Method;
use sayso_cli::Config;
use serde_json::json;

use super::client::{Mcp, done, failed};
use super::{API, Stage};
use crate::world::{Reply, Setup, World, eventually};

/// It exits at `server/discover`, as some older servers do.
const SERVER: &str = r#"
echo 'A banner, which is no message'
greeted=no
while read -r line; do
    id=${line#*'"id":"'}
    answer() { printf '{"jsonrpc":"2.0","id":"%s","result":%s}\n' "${id%%'"'*}" "$1"; }
    say() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
    case $line in
        *'"initialize"'*) answer '{"protocolVersion":"2025-11-25"}' ;;
        *'"notifications/initialized"'*) greeted=yes ;;
        *'"pid"'*) say $$ ;;
        *'"state"'*) say "$greeted $SAYSO_SUBJECT $COLOUR $TOKEN ${CARGO_PKG_NAME:-none}" ;;
        *'"flood"'*) head -c 17000000 /dev/zero ;;
        *'"ask"'*)
            echo '{"jsonrpc":"2.0","id":1,"method":"elicitation/create"}'
            echo '{"jsonrpc":"2.0","method":"notifications/message"}'
            sleep 4
            say Thanks ;;
        *'"hang"'*) sleep 600 ;;
        *'"linger"'*)
            trap 'echo > tidied; exit' TERM
            say $$
            sleep 600 & wait ;;
        *'"check"'*)
            echo '{"jsonrpc":"2.0","id":2,"method":"ping"}'
            read -r reply
            answer "{\"content\":[],\"reply\":$reply}" ;;
        *'"subscriptions/listen"'*)
            cancel='{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"%s"}}'
            printf "$cancel\n" "${id%%'"'*}" ;;
        *'"die"'* | *'"server/discover"'*) exit 1 ;;
    esac
done
"#;

/// Its one tool runs a `script` that needs no escapes in JSON. Descriptor 3 leads to the client.
const SHELL: &str = r#"
exec 3>&1
while read -r line; do
    id=${line#*'"id":"'}
    script=${line#*'"script":"'}
    case $line in
        *'"initialize"'*) result='{"protocolVersion":"2025-11-25"}' ;;
        *'"run"'*)
            said=$(eval "${script%%'"'*}" </dev/null)
            result="{\"content\":[{\"type\":\"text\",\"text\":\"$(echo $said)\"}]}" ;;
        *) continue ;;
    esac
    printf '{"jsonrpc":"2.0","id":"%s","result":%s}\n' "${id%%'"'*}" "$result"
done
"#;

/// `arguments` start with a comma.
fn shell_setup(arguments: &str, keys: &str) -> Setup {
    let rule = "[[api.tool]]\nmatch = \"run\"\nsafe = true";
    let toml = format!("{API}command = [\"sh\", \"server.sh\"{arguments}]\n{keys}\n{rule}");
    World::setup().toml(&toml).file("server.sh", SHELL)
}

async fn shell(arguments: &str, keys: &str) -> Stage {
    Stage::on(shell_setup(arguments, keys).start().await).await
}

async fn run(client: &Mcp, script: &str) -> String {
    done(&client.call("run", json!({"script": script})).await).to_owned()
}

async fn start(keys: &str) -> Stage {
    let rules = ["pid", "state", "flood", "ask", "hang", "linger", "check", "die"]
        .map(|name| format!("[[api.tool]]\nmatch = {name:?}\nsafe = true\n"));
    let toml = format!("{API}command = [\"sh\", \"server.sh\"]\n{keys}\n{}", rules.concat());
    let setup = World::setup().toml(&toml).file("server.sh", SERVER).file("token", "sesame\n");
    Stage::on(setup.start().await).await
}

async fn pid(client: &Mcp) -> String {
    done(&client.call("pid", json!({})).await).to_owned()
}

async fn until_gone(pid: &str) {
    let mut probe = Command::new("sh");
    probe.args(["-c", &format!("kill -0 {pid}")]).stderr(Stdio::null());
    eventually(async || !probe.status().unwrap().success()).await;
}

#[tokio::test]
async fn no_two_people_or_sessions_share_a_process() {
    let stage = start(r#"allow = "everyone""#).await;
    let own = stage.stateless().await;
    let same_client = stage.world.existing_client(&own.oauth.id, None);
    let bobs = Mcp::through(same_client, &stage.world.person("bob").await, &[]).await;
    let mut pids = vec![pid(&own).await, pid(&bobs).await];
    assert_eq!(pid(&own).await, pids[0]);
    let first = own.initialize("2025-11-25").await;
    pids.push(pid(&first).await);
    pids.push(pid(&first.initialize("2025-11-25").await).await);
    assert_eq!(std::collections::HashSet::<_>::from_iter(&pids).len(), 4, "{pids:?}");
}

#[tokio::test]
async fn a_process_gets_its_callers_name_and_its_own_secrets_but_not_saysos_environment() {
    let stage = start(r#"env = { COLOUR = "green", TOKEN = { file = "token" } }"#).await;
    let state = stage.in_session().await.call("state", json!({})).await;
    assert_eq!(done(&state), format!("yes {} green ****** none", stage.alice.sub));
}

#[tokio::test]
async fn a_process_that_dies_or_hangs_fails_its_call_and_is_restarted() {
    let stage = start("timeout = 3").await;
    let client = stage.in_session().await;
    for (tool, cause) in [("die", "stopped without an answer"), ("hang", "did not answer in time")]
    {
        let old = pid(&client).await;
        let words = format!("{cause}, and will be restarted; it may have acted");
        failed(&client.call(tool, json!({})).await, -32603, &words);
        assert!(done(&client.call("state", json!({})).await).starts_with("yes"));
        assert_ne!(pid(&client).await, old);
        until_gone(&old).await;
    }
}

#[tokio::test]
async fn a_process_that_has_asked_the_client_may_wait_although_it_logs_meanwhile() {
    let stage = start("timeout = 3").await;
    assert_eq!(done(&stage.in_session().await.call("ask", json!({})).await), "Thanks");
}

#[tokio::test]
async fn a_process_that_sends_too_large_a_message_is_restarted() {
    let stage = start("").await;
    let client = stage.in_session().await;
    let old = pid(&client).await;
    failed(&client.call("flood", json!({})).await, -32603, "too large");
    assert_ne!(pid(&client).await, old);
}

#[tokio::test]
async fn a_program_that_exits_at_discovery_is_taken_for_an_older_one() {
    let stage = start("").await;
    let client = stage.stateless().await;
    let reply = client.send("server/discover", json!({})).await;
    assert_eq!(reply.status, 400);
    failed(&reply.json, -32600, "needs `initialize`");
    pid(&client.initialize("2025-11-25").await).await;
}

#[tokio::test]
async fn a_process_ends_with_its_session_at_a_reload_and_when_sayso_stops() {
    let mut stage = start("").await;
    let (first, second) = (stage.in_session().await, stage.in_session().await);
    let deleted = pid(&first).await;
    Reply::to(first.http(Method::DELETE, &[])).await.ok();
    until_gone(&deleted).await;

    let reloaded = pid(&second).await;
    stage.world.app().reload(Config::load(stage.world.config())).await.unwrap();
    until_gone(&reloaded).await;

    let stopped = pid(&second).await;
    stage.world.stop().await;
    until_gone(&stopped).await;
}

#[tokio::test]
async fn an_idle_process_ends_and_its_session_goes_on() {
    let stage = start("idle = 1").await;
    let client = stage.in_session().await;
    until_gone(&pid(&client).await).await;
    assert!(done(&client.call("state", json!({})).await).starts_with("yes"));
}

#[tokio::test]
async fn beyond_the_limit_on_processes_another_caller_is_told_to_wait() {
    let stage = start("processes = 1").await;
    let (first, second) = (stage.stateless().await, stage.stateless().await);
    let running = pid(&first).await;
    let reply = second.send("tools/call", json!({"name": "pid"})).await;
    assert_eq!((reply.status, reply.header("retry-after")), (503, "2"));
    failed(&reply.json, -32603, "no room");
    assert_eq!(pid(&first).await, running);
}

#[tokio::test]
async fn a_process_that_ignores_the_end_of_its_input_can_tidy_up_before_it_is_killed() {
    let stage = start("").await;
    let client = stage.in_session().await;
    let pid = done(&client.call("linger", json!({})).await).to_owned();
    Reply::to(client.http(Method::DELETE, &[])).await.ok();
    until_gone(&pid).await;
    let mut files = walkdir::WalkDir::new(&stage.world.folder).into_iter().flatten();
    assert!(files.any(|it| it.file_name() == "tidied"));
}

#[tokio::test]
async fn a_ping_that_no_client_hears_is_answered() {
    let stage = start("").await;
    let response = stage.stateless().await.call("check", json!({})).await;
    assert_eq!(response["result"]["reply"], json!({"jsonrpc": "2.0", "id": 2, "result": {}}));
}

#[tokio::test]
async fn a_subscription_that_a_process_cancels_is_closed() {
    let stage = start("").await;
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let closed = stage.stateless().await.ask("subscriptions/listen", filter).await;
    assert_eq!(closed["result"]["resultType"], "complete", "{closed}");
    assert_eq!(closed["result"]["_meta"]["io.modelcontextprotocol/subscriptionId"], closed["id"]);
}

#[tokio::test]
async fn a_program_that_fails_has_its_status_and_last_line_in_the_log_but_not_in_the_answer() {
    let mut stage = start("").await;
    stage
        .world
        .write("server.sh", "read -r line; printf 'Hello\\nNo such folder\\n\\n' >&2; exit 3");
    let client = stage.stateless().await;
    let running = stage.world.serve_from_binary().await;
    let response = client.call("pid", json!({})).await;
    failed(&response, -32603, "stopped without an answer");
    assert!(!response.to_string().contains("folder"), "{response}");
    eventually(async || running.log().contains("the MCP server stopped, or")).await;
    let log = running.log();
    let warning = log.lines().find(|it| it.contains("the MCP server stopped, or")).unwrap();
    for words in ["WARN", "exit status: 3", "No such folder"] {
        assert!(warning.contains(words), "{warning}");
    }
}
