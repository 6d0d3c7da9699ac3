use reqwest::Method;
use sayso_protocol::grant::{ACCESS_TOKEN_URN, AGENT_AUTHORIZATION, TOKEN_EXCHANGE};
use url::Url;

use super::{CLIENT_CREDENTIALS, Holder};
use crate::gateway::visit::challenge_in;
use crate::works::shop::{DETAILS, Shop, budget, details};
use crate::works::upstream::order;
use crate::world::{Client, Reply, Scene, VERIFIER, claims};

async fn redeem(holder: &Holder<'_>, client: &Client, code: &str) -> Reply {
    let form = [("grant_type", "authorization_code"), ("code", code), ("code_verifier", VERIFIER)];
    holder.post(client, "/token", &form).await
}

async fn refresh(holder: &Holder<'_>, client: &Client, tokens: &Reply) -> Reply {
    let form = [("grant_type", "refresh_token"), ("refresh_token", tokens.text("refresh_token"))];
    holder.post(client, "/token", &form).await
}

#[tokio::test]
async fn a_proof_binds_one_token_and_introspection_says_so() {
    let Scene { world, client, .. } = &Scene::start().await;
    let (holder, form) = (Holder::new(world), [CLIENT_CREDENTIALS, ("resource", &client.resource)]);
    let send = |proof: &str| {
        Reply::to(client.request(Method::POST, "/token", &form).header("dpop", proof))
    };
    let proof = holder.proof(&format!("POST {}", world.url("/token")), None, 0);
    let issued = send(&proof).await.ok();
    assert_eq!(issued.text("token_type"), "DPoP");
    assert!(send(&proof).await.refused(400, "invalid_dpop_proof").contains("used before"));
    let elsewhere = holder.proof(&format!("POST {}", world.url("/par")), None, 0);
    assert!(send(&elsewhere).await.refused(400, "invalid_dpop_proof").contains("`htu`"));

    let found = client.post("/introspect", &[("token", issued.text("access_token"))]).await;
    assert_eq!(found.text("token_type"), "DPoP");
    assert_eq!(found.json["cnf"]["jkt"], holder.key.id());
}

#[tokio::test]
async fn a_public_clients_refresh_token_needs_the_key_and_a_confidential_clients_does_not() {
    let Scene { world, client, alice, .. } = &Scene::start().await;
    let (holder, other, public) =
        (Holder::new(world), Holder::new(world), world.public_client().await);
    let tokens = redeem(&holder, &public, &public.code(alice, &[]).await).await.ok();
    public.refresh(tokens.text("refresh_token"), &[]).await.refused(400, "invalid_dpop_proof");
    refresh(&other, &public, &tokens).await.refused(400, "invalid_dpop_proof");
    world.advance(30);
    let next = refresh(&holder, &public, &tokens).await.ok();
    refresh(&other, &public, &next).await.refused(400, "invalid_dpop_proof");

    let tokens = redeem(&holder, client, &client.code(alice, &[]).await).await.ok();
    let rebound = refresh(&other, client, &tokens).await.ok();
    assert_eq!(claims(rebound.text("access_token"))["cnf"]["jkt"], other.key.id());
}

#[tokio::test]
async fn a_code_is_bound_by_dpop_jkt_or_by_the_proof_of_a_pushed_request() {
    let Scene { world, client, alice, .. } = &Scene::start().await;
    let (holder, other) = (Holder::new(world), Holder::new(world));
    let url = Url::parse(&client.authorize_url(&[])).unwrap();
    let query = Vec::from_iter(url.query_pairs());
    let mut form = Vec::from_iter(query.iter().map(|(name, value)| (&**name, &**value)));
    let pushed = holder.post(client, "/par", &form).await;
    for changes in [("dpop_jkt", holder.key.id()), ("request_uri", pushed.text("request_uri"))] {
        let code = client.code(alice, &[changes]).await;
        client.redeem(&code, &[]).await.refused(400, "invalid_dpop_proof");
        redeem(&other, client, &code).await.refused(400, "invalid_dpop_proof");
        redeem(&holder, client, &code).await.ok();
    }
    form.push(("dpop_jkt", other.key.id()));
    holder.post(client, "/par", &form).await.refused(400, "invalid_dpop_proof");
}

#[tokio::test]
async fn the_proof_of_an_agents_request_binds_the_token_whatever_the_poll_sends() {
    let shop = Shop::start().await;
    let (holder, other) = (Holder::new(&shop.world), Holder::new(&shop.world));
    let work = shop.work(&budget(1000)).await;
    let challenged = shop.spend(&work, &order("laptop")).await;
    let challenge = challenge_in(&challenged);
    let form = [("grant_type", AGENT_AUTHORIZATION), ("scope_challenge", &challenge)];
    let pending = holder.post(&shop.client, "/agent/authorize", &form).await.ok();
    shop.person.approve(pending.text("user_approval_endpoint")).await;

    let poll =
        [("grant_type", AGENT_AUTHORIZATION), ("request_code", pending.text("request_code"))];
    other.post(&shop.client, "/token", &poll).await.refused(400, "invalid_dpop_proof");
    let issued = shop.client.post("/token", &poll).await.ok();
    assert_eq!(issued.text("token_type"), "DPoP");
    assert_eq!(claims(issued.text("access_token"))["cnf"]["jkt"], holder.key.id());
}

#[tokio::test]
async fn an_exchange_does_not_shed_the_key_but_a_delegate_uses_its_own() {
    let shop = Shop::start().await;
    let (holder, other) = (Holder::new(&shop.world), Holder::new(&shop.world));
    let code = shop.client.code(&shop.person, &[(DETAILS, &details(&budget(10)))]).await;
    let work = redeem(&holder, &shop.client, &code).await.ok();
    let exchange = [
        ("grant_type", TOKEN_EXCHANGE),
        ("subject_token", work.text("access_token")),
        ("subject_token_type", ACCESS_TOKEN_URN),
    ];
    shop.client.post("/token", &exchange).await.refused(400, "invalid_dpop_proof");
    other.post(&shop.client, "/token", &exchange).await.refused(400, "invalid_dpop_proof");
    holder.post(&shop.client, "/token", &exchange).await.ok();
    let handed = other.post(&shop.delegate_of(&shop.client).await, "/token", &exchange).await.ok();
    assert_eq!(claims(handed.text("access_token"))["cnf"]["jkt"], other.key.id());
}

#[tokio::test]
async fn a_client_can_be_required_to_send_proofs() {
    let shop = Shop::start().await;
    let added = shop.sayso("client add Strict --owner alice --require-dpop --json").await.stdout;
    let added: serde_json::Value = serde_json::from_str(&added).unwrap();
    let (id, secret) = (added["client_id"].as_str().unwrap(), added["client_secret"].as_str());
    let client = shop.world.existing_client(id, secret);
    client.client_credentials(&[]).await.refused(400, "invalid_dpop_proof");
    client.ask("any", &[]).await.refused(400, "invalid_dpop_proof");
    assert!(client.is_active(&Holder::new(&shop.world).token(&client).await).await);

    let metadata = serde_json::json!({
        "redirect_uris": ["http://127.0.0.1/callback"],
        "token_endpoint_auth_method": "none",
        "dpop_bound_access_tokens": true,
    });
    let added = Reply::to(shop.world.http.post(shop.world.url("/register")).json(&metadata)).await;
    assert_eq!(added.json["dpop_bound_access_tokens"], true);
    let client = shop.world.existing_client(added.text("client_id"), None);
    client.redeem("any", &[]).await.refused(400, "invalid_dpop_proof");
}
