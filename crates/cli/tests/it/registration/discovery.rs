//! Every place where MCP clients look for metadata, also from a browser.

use axum::Router;
use reqwest::Method;
use serde_json::json;

use super::{METADATA, metadata};
use crate::world::{Reply, World};

const OPENID: &str = "/.well-known/openid-configuration";
const RESOURCE: &str = "/.well-known/oauth-protected-resource";

async fn start(top_level_keys: &str, api_paths: &[&str]) -> (World, String) {
    let api = |path| {
        format!(
            "[[api]]\nresource = \"$gateway{path}\"\nname = \"Tools\"\nupstream = \"$upstream\"\n\
             [[api.route]]\nmatch = \"GET /tools\"\nsafe = true\n"
        )
    };
    let setup = World::setup().issuer_path("/tenant").upstream(Router::new()).toml(top_level_keys);
    let world = setup.toml(&String::from_iter(api_paths.iter().map(api))).start().await;
    let origin = world.issuer.replace("/tenant", "");
    (world, origin)
}

fn from_browser(world: &World, method: Method, url: &str) -> reqwest::RequestBuilder {
    world.http.request(method, url).header("origin", "https://agent.example")
}

/// What a script gets that sends the header of MCP, and so needs a preflight.
async fn fetch(world: &World, url: &str) -> Reply {
    let preflight = from_browser(world, Method::OPTIONS, url)
        .header("access-control-request-method", "GET")
        .header("access-control-request-headers", "mcp-protocol-version");
    let allowed = Reply::to(preflight).await.ok();
    assert_eq!(allowed.header("access-control-allow-headers"), "mcp-protocol-version", "{url}");
    let reply = Reply::to(from_browser(world, Method::GET, url)).await;
    assert_eq!(reply.header("access-control-allow-origin"), "*", "{url}");
    reply
}

#[tokio::test]
async fn the_servers_metadata_is_before_after_and_in_place_of_the_issuers_path() {
    let (world, origin) = start("", &["/mcp"]).await;
    for name in [METADATA, OPENID] {
        for path in [format!("{name}/tenant"), format!("/tenant{name}"), name.to_owned()] {
            let found = fetch(&world, &format!("{origin}{path}")).await.ok();
            assert_eq!(found.text("issuer"), world.issuer);
            assert_eq!(found.text("registration_endpoint"), world.url("/register"));
            assert_eq!(found.json["subject_types_supported"].is_array(), name == OPENID);
        }
    }
    assert_eq!(world.get(&format!("{origin}{METADATA}/other")).await.status, 404);
}

#[tokio::test]
async fn an_apis_metadata_is_there_too_and_its_host_points_to_the_servers() {
    let (world, origin) = start("", &["/mcp"]).await;
    let paths = |name: &str| {
        [format!("{name}/mcp"), format!("{name}/mcp/"), format!("/mcp{name}"), name.to_owned()]
    };
    for path in paths(RESOURCE) {
        let found = fetch(&world, &format!("{}{path}", world.gateway)).await.ok();
        assert_eq!(found.text("resource"), format!("{}/mcp", world.gateway));
        assert_eq!(found.json["authorization_servers"], json!([world.issuer]));
    }
    for path in [METADATA, OPENID].into_iter().flat_map(paths) {
        let reply = fetch(&world, &format!("{}{path}", world.gateway)).await;
        let expected = format!("{origin}{METADATA}/tenant");
        assert_eq!((reply.status, reply.header("location")), (307, &*expected));
    }
    assert!(world.upstream.received().is_empty());
}

#[tokio::test]
async fn among_several_apis_none_is_guessed() {
    let (world, _) = start("", &["/one", "/two"]).await;
    assert_eq!(world.get(&format!("{}{RESOURCE}", world.gateway)).await.status, 404);
    let second = world.get(&format!("{}/two{RESOURCE}", world.gateway)).await;
    assert_eq!(second.text("resource"), format!("{}/two", world.gateway));
}

#[tokio::test]
async fn without_aliases_only_the_standard_paths_answer() {
    let (world, origin) = start("discovery_aliases = false", &["/mcp"]).await;
    let gateway = &world.gateway;
    for (url, status) in [
        (format!("{origin}{METADATA}/tenant"), 200),
        (format!("{gateway}{RESOURCE}/mcp"), 200),
        (format!("{origin}{METADATA}"), 404),
        (world.url(OPENID), 404),
        (format!("{gateway}{RESOURCE}"), 404),
        (format!("{gateway}{METADATA}"), 404),
    ] {
        assert_eq!(world.get(&url).await.status, status, "{url}");
    }
}

#[tokio::test]
async fn a_script_can_register_and_read_a_challenge_unless_cors_is_off() {
    for (setting, allowed) in [("", "*"), ("cors = false", "")] {
        let (world, _) = start(setting, &["/mcp"]).await;
        let (register, tools) = (world.url("/register"), format!("{}/mcp/tools", world.gateway));
        let preflight = |url| {
            from_browser(&world, Method::OPTIONS, url)
                .header("access-control-request-method", "POST")
        };
        for (request, status) in [
            (preflight(&register), 200),
            (preflight(&tools), 200),
            (from_browser(&world, Method::POST, &register).json(&metadata(json!({}))), 201),
            (from_browser(&world, Method::GET, &world.url(METADATA)), 200),
            (from_browser(&world, Method::GET, &tools), 401),
        ] {
            let reply = Reply::to(request).await;
            let seen = (reply.status, reply.header("access-control-allow-origin"));
            assert_eq!(seen, (status, allowed), "{reply:?}");
        }
    }
}
