//! Ordinary requests that other servers have been known to refuse.

use reqwest::Method;

use crate::world::{Reply, Scene, World, claims};

#[tokio::test]
async fn percent_encoded_basic_credentials_are_decoded() {
    let Scene { world, client, .. } = Scene::start().await;
    let secret = client.secret.as_ref().unwrap();
    assert!(secret.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)));
    let encoded = |text: &str| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    let encoding = world.existing_client(&encoded(&client.id), Some(&encoded(secret)));
    encoding.client_credentials(&[]).await.ok();
}

#[tokio::test]
async fn a_charset_in_the_content_type_changes_nothing() {
    let Scene { world, client, .. } = Scene::start().await;
    for kind in [
        "application/x-www-form-urlencoded;charset=UTF-8",
        "Application/X-WWW-Form-Urlencoded; charset=\"utf-8\"",
    ] {
        let request =
            world.http.post(world.url("/token")).basic_auth(&client.id, client.secret.as_ref());
        Reply::to(request.header("content-type", kind).body("grant_type=client_credentials"))
            .await
            .ok();
    }
}

#[tokio::test]
async fn a_loopback_callback_takes_any_port_and_an_app_scheme_matches_exactly() {
    let Scene { world, alice, .. } = Scene::start().await;
    let registered = ["http://127.0.0.1/back", "http://localhost/back", "editor://agent/back"];
    let client = world
        .client_with(|new| new.registration.redirect_uris = registered.map(String::from).into())
        .await;
    for uri in ["http://127.0.0.1:50123/back", "http://localhost:8/back", "editor://agent/back"] {
        let callback = alice.approve(&client.authorize_url(&[("redirect_uri", uri)])).await;
        assert!(callback.url.as_str().starts_with(&format!("{uri}?")), "{}", callback.url);
        client.redeem(&callback.param("code").unwrap(), &[("redirect_uri", uri)]).await.ok();
    }
    for uri in ["http://127.0.0.1:50123/other", "editor://agent:1/back", "editor://agent/back/", ""]
    {
        assert_eq!(world.get(&client.authorize_url(&[("redirect_uri", uri)])).await.status, 400);
    }
}

#[tokio::test]
async fn a_final_slash_matters_only_after_a_path() {
    let ids = ["https://bare.example", "https://slash.example/", "https://path.example/mcp"];
    let declared = ids.map(|id| format!("[[resource]]\nid = \"{id}\"\nscopes = []\n")).concat();
    let Scene { world, alice, client } = World::setup().toml(&declared).scene().await;
    for (named, id) in [("https://bare.example/", ids[0]), ("https://slash.example", ids[1])] {
        let issued = client.client_credentials(&[("resource", named)]).await;
        assert_eq!(claims(issued.text("access_token"))["aud"], id);
    }
    let reply = client.client_credentials(&[("resource", "https://path.example/mcp/")]).await;
    reply.refused(400, "invalid_target");
    let code = client.code(&alice, &[]).await;
    client.redeem(&code, &[("resource", &format!("{}/", world.resource))]).await.ok();
}

#[tokio::test]
async fn no_scope_or_offline_access_gives_the_minimal_scope_and_a_refresh_token() {
    let Scene { world: _running, alice, client } = Scene::start().await;
    for scope in ["", "offline_access", "offline_access ai-agent-minimal"] {
        let tokens = client.connect(&alice, &[("scope", scope)]).await;
        assert_eq!(tokens.text("scope"), "ai-agent-minimal");
        client.refresh(tokens.text("refresh_token"), &[("scope", scope)]).await.ok();
    }
}

#[tokio::test]
async fn a_browser_client_passes_preflight_and_can_read_why_it_was_refused() {
    let world = World::start().await;
    let from_browser = |method, path| {
        world.http.request(method, world.url(path)).header("origin", "https://agent.example")
    };
    for path in [
        "/token",
        "/revoke",
        "/jwks",
        "/agent/authorize",
        "/.well-known/oauth-authorization-server",
    ] {
        let preflight = from_browser(Method::OPTIONS, path)
            .header("access-control-request-method", "POST")
            .header("access-control-request-headers", "authorization");
        let reply = Reply::to(preflight).await.ok();
        assert_eq!(reply.header("access-control-allow-origin"), "*");
        assert_eq!(reply.header("access-control-allow-headers"), "authorization");
    }
    let refusal = Reply::to(from_browser(Method::POST, "/token")).await;
    assert!(refusal.header("access-control-expose-headers").contains("www-authenticate"));
    let page = Reply::to(from_browser(Method::GET, "/login")).await;
    assert_eq!(page.header("access-control-allow-origin"), "");
}
