use futures_util::future::join_all;
use sayso_agent::{Agent, Channel, Credential, SigningKey};
use tokio::sync::mpsc::unbounded_channel;

use super::{Holder, presenting};
use crate::gateway::visit::{call, param};
use crate::operation::nodes::Inside;
use crate::works::shop::{Shop, budget};
use crate::works::upstream::{setup, tip};
use crate::world::{Reply, VERIFIER, claims, patched};

const LOOK: &str = "GET /products/mouse";

#[tokio::test]
async fn a_bound_token_is_useless_without_its_key() {
    let shop = Shop::start().await;
    let (holder, thief) = (Holder::new(&shop.world), Holder::new(&shop.world));
    let (token, look) = (holder.token(&shop.client).await, call(LOOK));
    assert_eq!(claims(&token)["cnf"]["jkt"], holder.key.id());

    shop.send_with(&token, &look).await.refused(401, "invalid_token");
    thief.send(&shop, &token, &look).await.refused(401, "invalid_token");
    let bare = Reply::to(presenting(&shop, &token, &look)).await;
    bare.refused(401, "invalid_dpop_proof");
    assert!(bare.header("www-authenticate").starts_with("DPoP "));
    assert!(param(&bare, "algs").unwrap().contains("ES256"));
    holder.send(&shop, &shop.token, &look).await.refused(401, "invalid_token");
    assert!(shop.received().is_empty());

    assert_eq!(holder.send(&shop, &token, &call(&format!("{LOOK}?page=2"))).await.status, 200);
    assert!(!shop.last_received().headers.contains_key("dpop"));
}

#[tokio::test]
async fn a_proof_is_for_one_method_url_token_and_minute() {
    let shop = Shop::start().await;
    let holder = Holder::new(&shop.world);
    let (token, url) = (holder.token(&shop.client).await, shop.world.gateway.clone());
    let (right, own) = (format!("GET {url}/products/mouse"), Some(token.as_str()));
    let good = holder.proof(&right, own, 0);
    let (signed, _) = good.rsplit_once('.').unwrap();
    let other = holder.proof(&right, own, 0);
    for (proofs, words) in [
        (vec![holder.proof(&right.replace("GET", "POST"), own, 0)], "`htm`"),
        (vec![holder.proof(&format!("GET {url}/products/laptop"), own, 0)], "`htu`"),
        (vec![holder.proof(&right.replace("127.0.0.1", "localhost"), own, 0)], "`htu`"),
        (vec![holder.proof(&right, Some(&shop.token), 0)], "`ath`"),
        (vec![holder.proof(&right, None, 0)], "`ath`"),
        (vec![holder.proof(&right, own, 90)], "`iat`"),
        (vec![format!("{signed}.{}", other.rsplit_once('.').unwrap().1)], "signature"),
        (vec![token.clone()], "claim"),
        (vec!["junk".to_owned()], "not a signed JWT"),
        (vec![good, other], "one `DPoP` header"),
    ] {
        let request = presenting(&shop, &token, &call(LOOK));
        let request = proofs.iter().fold(request, |request, it| request.header("dpop", it));
        let reply = Reply::to(request).await;
        assert!(reply.refused(401, "invalid_dpop_proof").contains(words), "{words}: {reply:?}");
    }
    assert!(shop.received().is_empty());
}

#[tokio::test]
async fn a_proof_works_once_across_nodes() {
    let (shop, inside) = (Shop::start().await, Inside::new());
    let _node = inside.node(&shop.world).await;
    let (holder, nodes) = (Holder::new(&shop.world), [&shop.world.http, &inside.http(&shop.world)]);
    let request = holder.request(&shop, &holder.token(&shop.client).await, &call(LOOK));
    let request = request.build().unwrap();
    let sent = (0..10).map(|index| nodes[index % 2].execute(request.try_clone().unwrap()));
    let mut statuses = Vec::from_iter(join_all(sent).await.iter().flatten().map(|it| it.status()));
    statuses.sort();
    assert_eq!(statuses, [200, 401, 401, 401, 401, 401, 401, 401, 401, 401]);
    assert_eq!(shop.received(), [LOOK]);
}

#[tokio::test]
async fn an_api_can_require_bound_tokens() {
    let shop = Shop::on(setup("require_dpop = true")).await;
    let refusal = shop.send(&call(LOOK)).await;
    assert!(refusal.refused(401, "invalid_token").contains("must be bound to a key"));
    assert!(refusal.header("www-authenticate").starts_with("DPoP "));
    let metadata = shop.world.get(&param(&refusal, "resource_metadata").unwrap()).await;
    assert_eq!(metadata.json["dpop_bound_access_tokens_required"], true);
    let holder = Holder::new(&shop.world);
    let token = holder.token(&shop.client).await;
    assert_eq!(holder.send(&shop, &token, &call(LOOK)).await.status, 200);
}

#[tokio::test]
async fn a_bound_token_spends_its_default_budget() {
    let work = r#"{ type = "transaction_authority", domain = "ecommerce", boundary.total_amount_limit = { value = 5, currency = "USD" } }"#;
    let shop = Shop::on(setup(&format!("require_dpop = true\ndefault_work = {work}"))).await;
    let (holder, code) = (Holder::new(&shop.world), shop.client.code(&shop.person, &[]).await);
    let form = [("grant_type", "authorization_code"), ("code", &code), ("code_verifier", VERIFIER)];
    let tokens = holder.post(&shop.client, "/token", &form).await;
    assert_eq!(holder.send(&shop, tokens.text("access_token"), &tip(5)).await.status, 201);
}

#[tokio::test]
async fn the_agent_library_gets_bound_tokens_on_every_channel() {
    let toml = "[server.lifetimes]\npoll_interval = 1";
    let shop = Shop::on(setup("require_dpop = true").toml(toml)).await;
    for channel in [Channel::Sse, Channel::WebSocket, Channel::Poll] {
        let (key, (prompts, mut pages)) = (SigningKey::generate().unwrap(), unbounded_channel());
        let (thumbprint, (approved, mut tokens)) = (key.id().to_owned(), unbounded_channel());
        let credential = Credential::secret(shop.client.secret.clone().unwrap());
        let agent = Agent::builder(&shop.world.issuer, &shop.client.id, credential)
            .dpop(key)
            .channels([channel])
            .open_browser(false)
            .on_waiting(move |it| prompts.send(it.url().unwrap().to_owned()).unwrap())
            .on_approved(move |it| approved.send(it.expose_token().to_owned()).unwrap());
        let (agent, gateway) = (agent.build().unwrap(), &shop.world.gateway);
        let buy = async {
            let bounds = patched(budget(1000), serde_json::json!({"locations": [gateway]}));
            let work = agent.work(bounds).start().await.unwrap();
            let task = work.task(budget(900)).await.unwrap();
            let laptop = serde_json::json!({"sku": "laptop", "quantity": 1});
            task.send(agent.http().post(format!("{gateway}/orders")).json(&laptop)).await.unwrap()
        };
        let approve_both = async {
            for _ in 0..2 {
                shop.person.approve(&pages.recv().await.unwrap()).await;
            }
        };
        assert_eq!(tokio::join!(buy, approve_both).0.status(), 201);
        assert_eq!(claims(&tokens.recv().await.unwrap())["cnf"]["jkt"], thumbprint);
    }
}
