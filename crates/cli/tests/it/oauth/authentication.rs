//! How clients prove who they are.

use sayso_protocol::jose::{ASSERTION_TYPE, SigningKey};
use sayso_protocol::secret;
use serde_json::json;

use crate::world::{Reply, Scene, World, assertion};

async fn token_by(world: &World, credentials: &[(&str, String)]) -> Reply {
    let form = [credentials, &[("grant_type", "client_credentials".to_owned())]].concat();
    Reply::to(world.http.post(world.url("/token")).form(&form)).await
}

#[tokio::test]
async fn a_secret_works_by_basic_or_in_the_body_but_not_both() {
    let Scene { world, client, .. } = Scene::start().await;
    let secret = client.secret.as_deref().unwrap();
    let in_body =
        |secret: &str| [("client_id", client.id.clone()), ("client_secret", secret.to_owned())];
    token_by(&world, &in_body(secret)).await.ok();
    token_by(&world, &in_body("wrong")).await.refused(401, "invalid_client");
    client.client_credentials(&[("client_id", &client.id)]).await.ok();
    client.client_credentials(&[("client_id", "another")]).await.refused(401, "invalid_client");
    client.client_credentials(&[("client_secret", secret)]).await.refused(400, "invalid_request");
}

#[tokio::test]
async fn a_client_must_use_the_method_that_it_registered() {
    let Scene { world, alice, client } = Scene::start().await;
    let (keyed, public) = (world.client_with_key(&alice).await, world.public_client().await);
    let mut signing = world.existing_client(&client.id, None);
    signing.key = Some(SigningKey::generate().unwrap());
    let secret = client.secret.as_deref();
    let others = [(&keyed.id, secret), (&keyed.id, None), (&public.id, secret), (&client.id, None)];
    for wrong in
        others.map(|(id, secret)| world.existing_client(id, secret)).iter().chain([&signing])
    {
        let reply = wrong.post("/revoke", &[("token", "any")]).await;
        reply.refused(401, "invalid_client");
        assert_ne!(reply.header("www-authenticate"), "");
    }
}

#[tokio::test]
async fn an_assertion_is_good_once_with_the_right_key_and_claims() {
    let Scene { world, alice, .. } = Scene::start().await;
    let client = world.client_with_key(&alice).await;
    let sign = |key, changes| assertion(key, &client.id, &world.issuer, &world.clock, changes);
    let (key, now) = (client.key.as_ref().unwrap(), world.now());
    for changes in [json!({}), json!({"aud": [world.url("/token")]})] {
        let good = sign(key, changes);
        token_by(&world, &good).await.ok();
        token_by(&world, &good).await.refused(401, "invalid_client");
    }
    for changes in [
        json!({"aud": "https://other.example"}),
        json!({"iss": "another"}),
        json!({"exp": now}),
        json!({"exp": now + 86400}),
        json!({"nbf": now + 3600}),
        json!({"jti": null}),
        json!({"sub": "a\0", "iss": "a\0"}),
    ] {
        token_by(&world, &sign(key, changes)).await.refused(401, "invalid_client");
    }
    let impostor = SigningKey::generate().unwrap().with_id(key.id());
    token_by(&world, &sign(&impostor, json!({}))).await.refused(401, "invalid_client");
    token_by(&world, &sign(key, json!({}))[1..]).await.refused(401, "invalid_client");
}

#[tokio::test]
async fn an_assertion_names_no_other_server_and_a_typed_one_names_the_issuer_alone() {
    let Scene { world, alice, .. } = Scene::start().await;
    let client = world.client_with_key(&alice).await;
    let (issuer, endpoint) = (&world.issuer, world.url("/token"));
    for (aud, untyped, typed) in [
        (json!(issuer), 200, 200),
        (json!([issuer]), 200, 200),
        (json!(endpoint), 200, 401),
        (json!([issuer, endpoint]), 200, 401),
        (json!([issuer, "https://other.example"]), 401, 401),
        (json!(["https://other.example/token", endpoint]), 401, 401),
        (json!([]), 401, 401),
    ] {
        for (kind, status) in [
            ("JWT", untyped),
            ("client-authentication+jwt", typed),
            ("application/Client-Authentication+JWT", typed),
        ] {
            let (id, jti, exp) = (&client.id, secret::id(), world.now() + 60);
            let claims = json!({"iss": id, "sub": id, "aud": aud, "jti": jti, "exp": exp});
            let signed = client.key.as_ref().unwrap().sign(kind, &claims).unwrap();
            let form =
                [("client_assertion_type", ASSERTION_TYPE.into()), ("client_assertion", signed)];
            assert_eq!(token_by(&world, &form).await.status, status, "{kind} {aud}");
        }
    }
}

#[tokio::test]
async fn basic_with_an_empty_secret_names_a_client_and_proves_nothing() {
    let Scene { world, alice, client } = Scene::start().await;
    let public = world.existing_client(&world.public_client().await.id, Some(""));
    let tokens = public.connect(&alice, &[]).await;
    let tokens = public.refresh(tokens.text("refresh_token"), &[("client_id", &public.id)]).await;
    let token = ("token", tokens.text("refresh_token"));
    public
        .post("/revoke", &[token, ("client_id", &client.id)])
        .await
        .refused(401, "invalid_client");
    public.post("/revoke", &[token]).await.ok();

    let keyed = world.client_with_key(&alice).await;
    let by_name = |id| world.existing_client(id, Some(""));
    for id in [&client.id, &keyed.id, &world.foreign.id] {
        by_name(id).post("/introspect", &[token]).await.refused(401, "invalid_client");
    }
    let in_form = [("client_secret", client.secret.as_deref().unwrap())];
    by_name(&client.id).client_credentials(&in_form).await.ok();
}
