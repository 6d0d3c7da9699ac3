//! A program that takes its person's token in a variable.

use serde_json::json;

use super::service::MARK;
use super::*;
use crate::mcp::client::{Mcp, done, not_done};
use crate::world::eventually;

/// Answers each call with what it was started with, and notes that in its folder.
const SCRIPT: &str = r#"
echo "started with $API_TOKEN" >&2
echo $$ > "$1/pid"
while read -r line; do
    id=$(printf %s "$line" | sed 's/.*"id":\("[^"]*"\).*/\1/')
    seen="$(printf %s "$API_TOKEN" | tail -c 5) $API_TOKEN $NOTES $(cat "$1"/../*/pid | wc -l)"
    printf '{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"%s"}]}}\n' "$id" "$seen"
done
"#;

const PROGRAM: &str = r#"
[[api]]
resource = "$gateway/mcp"
name = "Notebook"
mcp = true
command = ["sh", "server.sh", "data/{caller.sub}"]
env.NOTES = "notes of {caller.sub}"
account = { kind = "token", env = "API_TOKEN" }
tool = [{ match = "whoami", safe = true }]
"#;

#[tokio::test]
async fn each_person_has_a_process_with_their_token_and_folder_until_they_unlink() {
    let setup = World::setup().toml(PROGRAM).file("server.sh", SCRIPT).file("data/.keep", "");
    let mut world = setup.start().await;
    world.resource = format!("{}/mcp", world.gateway);
    let people = [world.person("alice").await, world.person("bob").await];
    let public = [world.public_client().await, world.public_client().await];
    let running = world.serve_from_binary().await;
    let paste = async |person: &Person, end: &str| {
        let page = person.open(&connect_url(&world)).await;
        person.submit(&page.forms[0], &[("token", &format!("{MARK}-{end}"))]).await
    };
    let mut clients = Vec::new();
    for ((person, oauth), end) in people.iter().zip(public).zip(["aaaaa", "bbbbb"]) {
        paste(person, end).await;
        clients.push(Mcp::through(oauth, person, &[]).await);
        let answer = clients.last().unwrap().call("whoami", json!({})).await;
        // Confined, it cannot list the folder that holds the other's.
        assert_eq!(done(&answer), format!("{end} ************ notes of {} 0", person.sub));
    }

    let page = paste(&people[0], "ccccc").await;
    eventually(async || clients[0].call("whoami", json!({})).await.to_string().contains("ccccc"))
        .await;
    let pid = world.read(&format!("data/{}/pid", people[0].sub));
    people[0].submit(page.form_with("account").unwrap(), &[("change", "unlink")]).await;
    let is_running = || {
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -0 {pid}")])
            .output()
            .unwrap()
            .status
            .success()
    };
    eventually(async || !is_running()).await;
    not_done(&clients[0].call("whoami", json!({})).await, &connect_url(&world));
    assert!(done(&clients[1].call("whoami", json!({})).await).starts_with("bbbbb"));
    assert!(running.log().contains("started with ****") && !running.log().contains(MARK));
}

#[tokio::test]
async fn a_program_that_cannot_keep_people_apart_is_for_the_first_alone() {
    let open = format!("{PROGRAM}dangerously_unconfined = true");
    for toml in [PROGRAM.replace("data/{caller.sub}", "data/{caller.sub}.db"), open] {
        let mut world = World::setup()
            .toml(&toml)
            .file("server.sh", SCRIPT)
            .file("data/.keep", "")
            .start()
            .await;
        world.resource = format!("{}/mcp", world.gateway);
        let (alice, bob) = (world.person("alice").await, world.person("bob").await);
        let page = alice.open(&connect_url(&world)).await;
        alice.submit(&page.forms[0], &[("token", MARK)]).await;
        world.public_client().await.connect(&alice, &[]).await;
        assert_eq!(bob.open(&connect_url(&world)).await.status, 403);
        world.edit("of {caller.sub}", "of {caller.user}");
        assert!(world.reload().await.unwrap_err().contains("only {caller.sub} is filled in"));
    }
}
