//! Naming and publishing schema types.

use std::fs;

use sayso_cli::{App, Config};
use serde_json::json;

use super::shop::*;
use crate::world::{Scene, World};

const PARKING: &str = r#"id = "$issuer/types/parking"
title = "Parking"
description = "Where an agent may park."

[boundary.zones]
operator = "allowlist"
fact = "zone"
label = "Zones"
open = "Any zone is allowed."
"#;

async fn hosting() -> Scene {
    World::setup().tls().toml(r#"types = ["p.toml"]"#).file("p.toml", PARKING).scene().await
}

fn edit(world: &World, old: &str, new: &str) {
    let path = world.folder.path().join("p.toml");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace(old, new)).unwrap();
}

#[tokio::test]
async fn a_type_is_matched_byte_for_byte() {
    let Scene { world, client, .. } = hosting().await;
    let ask = async |id: &str| request(&client, &json!({"type": id, "boundary": {}})).await;
    let uri = world.url("/types/parking");
    prompt(&ask(&uri).await);
    for near in [format!("{uri}/"), uri.replace("https", "HTTPS"), SHOPPING.to_uppercase()] {
        assert_invalid(&ask(&near).await, "`type`");
    }
}

#[tokio::test]
async fn each_schema_is_served_in_the_metadata_and_at_its_own_uri() {
    let world = hosting().await.world;
    let metadata = world.get(&world.url("/.well-known/oauth-authorization-server")).await;
    let uri = world.url("/types/parking");
    let types = world.get(metadata.text("authorization_details_types_metadata_endpoint")).await;
    for id in [SHOPPING, &uri] {
        let supported = metadata.json["authorization_details_types_supported"].as_array().unwrap();
        assert!(supported.contains(&json!(id)));
        assert_eq!(types.json[id]["schema"]["properties"]["type"]["const"], id);
    }
    assert_eq!(world.get(&uri).await.ok().json, types.json[&uri]["schema"]);
    assert_eq!(world.get(&world.url("/types/other")).await.status, 404);
}

#[tokio::test]
async fn the_schema_that_a_request_points_to_is_never_fetched() {
    let Scene { world, client, .. } = hosting().await;
    let instance = json!({"type": format!("{}/type", world.foreign.id), "boundary": {}});
    assert_invalid(&request(&client, &instance).await, "`type`");
    assert_eq!(world.foreign.fetches("/type"), 0);
}

#[tokio::test]
async fn a_uri_can_change_its_words_but_not_its_meaning() {
    let mut world = hosting().await.world;
    edit(&world, "Zones", "Districts");
    world.restart().await;
    world.stop().await;
    edit(&world, "boundary.zones", "boundary.streets");
    let started = App::start(Config::load(world.config()).unwrap(), world.clock.clone()).await;
    assert!(started.err().unwrap().to_string().contains("meaning cannot change"));
}

#[tokio::test]
async fn a_wrong_type_file_stops_the_check_at_its_line() {
    let world = hosting().await.world;
    assert!(world.sayso(&["check"]).await.stdout.contains("/types/parking"));
    edit(&world, "allowlist", "regex");
    let checked = world.sayso(&["check"]).await;
    assert_eq!(checked.code, Some(1));
    assert!(checked.stderr.contains("p.toml:6: "), "{checked:?}");
}
