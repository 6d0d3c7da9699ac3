//! `sayso import mcp`

use std::fs;

use serde_json::json;

use super::client::done;
use super::{Stage, server};
use crate::world::World;

#[tokio::test]
async fn imported_rules_can_be_served_and_every_one_asks() {
    let mut world = World::setup().upstream(server::router()).start().await;
    let (upstream, resource) =
        (world.upstream.url.clone() + "/rpc", world.gateway.clone() + "/mcp");
    let args = ["import", "mcp", &upstream, "--resource", &resource, "--name", "Notes"];
    let printed = world.sayso(&args).await;
    assert_eq!(printed.code, Some(0), "{printed:?}");
    assert!(printed.stdout.contains("# Arguments: args.to, args['dry-run']\n"), "{printed:?}");
    assert!(printed.stdout.contains("# The server says that it only reads."));
    let table: toml::Table = printed.stdout.parse().unwrap();
    let rules = table["api"][0]["tool"].as_array().unwrap();
    assert_eq!(rules.len(), 5);
    assert!(rules.iter().all(|rule| rule.get("ask").is_some() && rule.get("safe").is_none()));

    fs::write(world.config(), fs::read_to_string(world.config()).unwrap() + &printed.stdout)
        .unwrap();
    assert!(world.sayso(&args).await.stderr.contains("configured already"));
    world.restart().await;
    let stage = Stage::on(world).await;
    let (call, page) = stage.stateless().await.waiting_call("rename", json!({})).await;
    stage.alice.approve(&page).await;
    done(&super::client::answer(call).await);
}

#[tokio::test]
async fn a_configured_server_gets_only_the_rules_that_it_lacks() {
    let mut stage = Stage::start("", "").await;
    let printed = stage.world.sayso(&["import", "mcp", "--api", "Notebook"]).await;
    let matches = Vec::from_iter(printed.stdout.lines().filter(|line| line.starts_with("match")));
    assert_eq!(matches, ["match = \"rename\""], "{printed:?}");

    let config = fs::read_to_string(stage.world.config()).unwrap();
    let mistyped = "[[api.tool]]\nmatch = \"renmae\"\nhidden = true\n[[api.tool]]";
    fs::write(stage.world.config(), config.replacen("[[api.tool]]", mistyped, 1)).unwrap();
    let printed = stage.world.sayso(&["import", "mcp", "--api", "Notebook"]).await;
    assert!(printed.stdout.contains("# The rule `renmae` matches no tool.\n"), "{printed:?}");

    stage.world.upstream.stop().await;
    let failed = stage.world.sayso(&["import", "mcp", "--api", "Notebook"]).await;
    assert_eq!((failed.code, failed.stdout.as_str()), (Some(1), ""));
    assert!(failed.stderr.contains("could not be reached"), "{failed:?}");
}
