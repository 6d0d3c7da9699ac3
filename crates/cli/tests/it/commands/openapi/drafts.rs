//! The scopes and the hidden fields that are drafted.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::import;
use super::input::document;
use crate::commands::printed;
use crate::gateway::visit::{Visit, call};
use crate::world::World;

fn api(text: &str) -> Value {
    json!(text.parse::<toml::Table>().unwrap())["api"][0].take()
}

#[test]
fn tags_in_any_script_get_scopes_of_their_own() {
    let tags = ["注文", "顧客", "Bücher", "किताबें", "注文"];
    let paths = tags.iter().enumerate();
    let paths = paths.map(|(at, tag)| (format!("/things/{at}"), json!({"post": {"tags": [tag]}})));
    let api = api(&printed(import(document(paths.collect()).to_string())));
    let routes = api["route"].as_array().unwrap().iter();
    let scopes = Vec::from_iter(routes.map(|it| it["ask"]["scope"].as_str().unwrap()));
    for (scope, tag) in scopes.iter().zip(tags) {
        assert_eq!(api["scope"][scope]["title"], format!("{tag}: add or change"));
    }
    assert_eq!(HashSet::<_>::from_iter(&scopes).len(), 4, "{scopes:?}");
}

#[tokio::test]
async fn nested_passwords_are_hidden_from_the_person() {
    let password = json!({"type": "string", "format": "password"});
    let user = json!({"$ref": "#/components/schemas/User"});
    let taking = |kind: &str, schema| json!({"post": {"requestBody": {"content": {kind: {"schema": schema}}}}});
    let team = json!({"properties": {
        "staff": {"type": "array", "items": user},
        "api-keys": {"additionalProperties": password},
    }});
    let mut written = document(json!({
        "/teams": taking("application/json", team),
        "/users": taking("application/x-www-form-urlencoded", json!({"properties": {"user": user}})),
    }));
    written["components"]["schemas"]["User"] =
        json!({"properties": {"name": {"type": "string"}, "pin": password, "deputy": user}});
    let setup = World::setup().file("api.json", &written.to_string());
    let mut world = setup.upstream(axum::Router::new()).start().await;
    let (upstream, gateway) = (world.upstream.url.clone(), world.gateway.clone());
    let args = ["import", "openapi", "api.json", "--upstream", &upstream, "--resource", &gateway];
    let text = printed(world.sayso(&args).await);
    assert!(text.contains("# It may take passwords that `hide` does not list."), "{text}");
    let config = std::fs::read_to_string(world.config()).unwrap();
    std::fs::write(world.config(), config + &text).unwrap();
    world.restart().await;

    let visit = Visit::begin(world).await;
    let staff = json!([{"name": "Al", "pin": "1", "deputy": {"pin": "2"}}]);
    let team = call("POST /teams").json(json!({"staff": staff, "api-keys": {"ci": "3"}}));
    let expected = json!({
        "staff[0].name": "“Al”",
        "staff[0].pin": "(hidden)",
        "staff[0].deputy.pin": "(hidden)",
        "api-keys.ci": "(hidden)",
    });
    assert_eq!(visit.fields(&visit.challenge(&team).await).await, expected);
    let user = visit.challenge(&call("POST /users").form("user[pin]=1")).await;
    assert_eq!(visit.fields(&user).await, json!({"“user[pin]”": "(hidden)"}));
}

#[test]
fn schemas_with_countless_paths_through_them_still_import() {
    let level = |at: usize| json!({"$ref": format!("#/components/schemas/S{at}")});
    let content = json!({"application/json": {"schema": level(0)}});
    let mut written = document(json!({"/a": {"post": {"requestBody": {"content": content}}}}));
    for at in 0..60 {
        let next = level((at + 1) % 60);
        written["components"]["schemas"][format!("S{at}")] =
            json!({"properties": {"left": next, "right": next}});
    }
    assert!(printed(import(written.to_string())).contains("It may take passwords"));
}
