use serde_json::json;

use crate::world::{Scene, World};

#[tokio::test]
async fn the_metadata_names_the_endpoints_and_what_they_support() {
    let world = World::start().await;
    let metadata = world.get(&world.url("/.well-known/oauth-authorization-server")).await.ok();
    let methods = ["client_secret_basic", "client_secret_post", "private_key_jwt", "none"];
    for (member, expected) in [
        ("issuer", json!(world.issuer)),
        ("authorization_endpoint", json!(world.url("/authorize"))),
        ("token_endpoint", json!(world.url("/token"))),
        ("introspection_endpoint", json!(world.url("/introspect"))),
        ("revocation_endpoint", json!(world.url("/revoke"))),
        ("jwks_uri", json!(world.url("/jwks"))),
        ("response_types_supported", json!(["code"])),
        ("code_challenge_methods_supported", json!(["S256"])),
        ("authorization_response_iss_parameter_supported", json!(true)),
        ("token_endpoint_auth_methods_supported", json!(methods)),
    ] {
        assert_eq!(metadata.json[member], expected, "{member}");
    }
    assert!(metadata.header("cache-control").contains("max-age"));
}

#[tokio::test]
async fn an_issuer_with_a_path_has_its_metadata_below_well_known_and_works() {
    let scene = World::setup().issuer_path("/tenant/one").scene().await;
    let Scene { world, alice, client } = &scene;
    let url = world.issuer.replace("/tenant", "/.well-known/oauth-authorization-server/tenant");
    let metadata = world.get(&url).await.ok();
    assert_eq!(
        [metadata.text("issuer"), metadata.text("token_endpoint")],
        [&world.issuer, &world.url("/token")]
    );
    client.connect(alice, &[]).await;
    client.poll(&scene.approved().await.code).await.ok();
    assert!(alice.open(&world.issuer).await.html.contains("/tenant/one/assets/sayso.css"));
    world.get(&world.url("/assets/sayso.css")).await.ok();
}
