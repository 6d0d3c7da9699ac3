//! Asking for a work with no browser: client credentials and the JWT bearer grant.

use std::collections::HashSet;

use futures_util::future::join_all;
use sayso_protocol::dpop::Use;
use sayso_protocol::grant::JWT_BEARER;
use sayso_protocol::jose::SigningKey;
use serde_json::{Value, json};

use super::shop::*;
use crate::world::{CALLBACK, Client, Person, Reply, assertion, claims};

/// An agent with keys, owned by Alice, that Bob has connected.
struct Signer {
    shop: Shop,
    client: Client,
    bob: Person,
}

impl Signer {
    async fn start() -> Self {
        let shop = Shop::start().await;
        let client = shop.world.client_with_key(&shop.person).await;
        let bob = shop.world.person("bob").await;
        client.connect(&bob, &[]).await;
        Self { shop, client, bob }
    }

    fn sign(&self, key: &SigningKey, changes: Value) -> String {
        let world = &self.shop.world;
        assertion(key, &self.client.id, &world.issuer, &world.clock, changes).pop().unwrap().1
    }

    /// Names Bob, and lasts half a minute.
    fn assertion_with(&self, changes: Value) -> String {
        let usual = json!({"sub": self.bob.sub, "exp": self.shop.world.now() + 30});
        self.sign(self.client.key.as_ref().unwrap(), crate::world::patched(usual, changes))
    }

    fn assertion(&self) -> String {
        self.assertion_with(json!({}))
    }

    async fn send(&self, assertion: &str, instance: &Value) -> Reply {
        Reply::to(self.request(assertion, instance)).await
    }

    fn request(&self, assertion: &str, instance: &Value) -> reqwest::RequestBuilder {
        let form = [
            ("grant_type", JWT_BEARER),
            ("assertion", assertion),
            ("resource", &self.client.resource),
            (DETAILS, &details(instance)),
        ];
        self.shop.world.http.post(self.shop.world.url("/token")).form(&form)
    }
}

#[tokio::test]
async fn a_work_waits_for_consent_while_its_request_is_repeated() {
    let shop = Shop::start().await;
    let first = shop.request(&budget(5)).await;
    assert_eq!((&first.json["interval"], first.json["expires_in"].is_u64()), (&json!(2), true));
    let pending = shop.request(&budget(5)).await;
    pending.refused(400, "interaction_pending");
    assert_eq!(pending.text("interaction_uri"), prompt(&first));
    shop.person.approve(prompt(&first)).await.shows("Approved");
    prompt(&shop.request(&budget(6)).await);
    assert_eq!(shop.left(&shop.request(&budget(5)).await.into()).await, 5.0);
    assert_ne!(prompt(&shop.request(&budget(5)).await), prompt(&first));
}

#[tokio::test]
async fn a_hasty_poll_is_told_to_slow_down() {
    let shop = Shop::with("[server.lifetimes]\npoll_interval = 60").await;
    for error in ["interaction_required", "interaction_pending", "slow_down"] {
        shop.request(&budget(5)).await.refused(400, error);
    }
    shop.world.advance(65);
    shop.request(&budget(5)).await.refused(400, "interaction_pending");
}

#[tokio::test]
async fn a_denied_work_is_not_asked_again_and_an_unanswered_one_expires() {
    let shop = Shop::start().await;
    shop.person.deny(prompt(&shop.request(&budget(5)).await)).await;
    for _ in 0..2 {
        shop.request(&budget(5)).await.refused(400, "access_denied");
    }
    prompt(&shop.request(&budget(6)).await);
    shop.world.advance(301);
    shop.request(&budget(6)).await.refused(400, "expired_token");
    prompt(&shop.request(&budget(5)).await);
}

#[tokio::test]
async fn a_denied_work_is_the_same_request_in_any_order_of_its_fields() {
    let shop = Shop::start().await;
    shop.person.deny(prompt(&shop.request(&budget(5)).await)).await;
    let reordered = json!({
        "locations": [shop.world.gateway], "domain": "ecommerce",
        "boundary": {"total_amount_limit": {"currency": "USD", "value": 5}}, "type": SHOPPING,
    });
    shop.request(&reordered).await.refused(400, "access_denied");
}

#[tokio::test]
async fn identical_requests_share_one_prompt_and_its_approval_yields_one_work() {
    let shop = Shop::start().await;
    let instance = budget(5);
    let race = || join_all((0..8).map(|_| shop.request(&instance)));
    let asked = race().await;
    let pages: HashSet<_> = asked.iter().filter_map(|it| it.json.get("interaction_uri")).collect();
    assert!(asked.iter().all(|reply| reply.status == 400) && pages.len() == 1, "{asked:?}");
    shop.person.approve(pages.iter().next().unwrap().as_str().unwrap()).await;
    let mut statuses: Vec<_> = race().await.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 400, 400, 400, 400, 400, 400, 400]);
    assert_eq!(shop.sayso("work list --json").await.json().as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn the_browser_returns_only_to_a_registered_redirect_uri() {
    let shop = Shop::start().await;
    let ask = async |uri| {
        let params = [(DETAILS, &*details(&budget(5))), ("redirect_uri", uri)];
        shop.client.client_credentials(&params).await
    };
    assert_invalid(&ask("https://elsewhere.example/").await, "`redirect_uri`");
    assert_eq!(shop.person.approve(prompt(&ask(CALLBACK).await)).await.url.as_str(), CALLBACK);
}

#[tokio::test]
async fn only_the_owner_approves_for_a_client_that_acts_as_itself_and_is_recorded() {
    let shop = Shop::start().await;
    let asked = shop.request(&budget(5)).await;
    let page = prompt(&asked);
    let bob = shop.world.person("bob").await;
    assert!(bob.visit(page).await.form_with("decision").is_none());
    assert_eq!(bob.open(page).await.status, 404);
    shop.person.approve(page).await;
    let work = Held::from(shop.request(&budget(5)).await);
    assert_eq!(claims(&work.token)["sub"], shop.client.id);
    let shown = shop.sayso(&format!("work show {} --json", work.work_id)).await.json();
    assert_eq!(
        (&shown[0]["person"], &shown[0]["as_itself"]),
        (&json!(shop.person.sub), &json!(true))
    );
    assert_eq!(shown[0]["approver"], format!("person:{}", shop.person.sub));
}

#[tokio::test]
async fn an_assertion_outlasts_its_expiry_while_it_waits_and_is_spent_by_delivery() {
    let signer = Signer::start().await;
    let (assertion, instance) = (signer.assertion(), budget(5));
    let asked = signer.send(&assertion, &instance).await;
    signer.shop.world.advance(120);
    signer.send(&assertion, &instance).await.refused(400, "interaction_pending");
    signer.send(&assertion, &budget(500)).await.refused(400, "invalid_grant");
    assert_eq!(signer.shop.person.open(prompt(&asked)).await.status, 404);
    signer.bob.approve(prompt(&asked)).await;

    let replies = join_all((0..8).map(|_| signer.send(&assertion, &instance))).await;
    let (granted, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|it| it.status == 200);
    assert_eq!(granted.len(), 1);
    assert_eq!(claims(granted[0].text("access_token"))["sub"], signer.bob.sub);
    assert!(refused.iter().all(|reply| reply.json["error"] == "invalid_grant"), "{refused:?}");
    signer.send(&assertion, &instance).await.refused(400, "invalid_grant");
}

#[tokio::test]
async fn a_copied_assertion_collects_nothing_without_the_key_that_asked() {
    let signer = Signer::start().await;
    let (world, assertion) = (&signer.shop.world, signer.assertion());
    let url = world.url("/token").parse().unwrap();
    let send = |key: &SigningKey| {
        let proof =
            Use { method: "POST", url: &url, token: None }.prove(key, None, world.clock.now());
        Reply::to(signer.request(&assertion, &budget(5)).header("dpop", proof.unwrap()))
    };
    let [own, other] = [(); 2].map(|()| SigningKey::generate().unwrap());
    signer.bob.approve(prompt(&send(&own).await)).await;
    send(&other).await.refused(400, "invalid_grant");
    signer.send(&assertion, &budget(5)).await.refused(400, "invalid_grant");
    assert_eq!(send(&own).await.ok().text("token_type"), "DPoP");
}

#[tokio::test]
async fn a_fresh_assertion_joins_the_approval_and_each_gives_one_task() {
    let signer = Signer::start().await;
    let first = signer.assertion();
    signer.bob.approve(prompt(&signer.send(&first, &budget(5)).await)).await;
    let work = Held::from(signer.send(&signer.assertion(), &budget(5)).await);
    let (task, once) = (budget_with(1, json!({"work_id": work.work_id})), signer.assertion());
    signer.send(&once, &task).await.ok();
    for used in [once, first] {
        signer.send(&used, &task).await.refused(400, "invalid_grant");
    }
    assert_invalid(&request(&signer.client, &task).await, "same subject");
}

#[tokio::test]
async fn an_assertion_must_be_current_genuine_and_name_a_connected_person() {
    let signer = Signer::start().await;
    let bad = [
        signer.assertion_with(json!({"exp": signer.shop.world.now() - 1})),
        signer.assertion_with(json!({"aud": "https://elsewhere.example"})),
        signer.assertion_with(
            json!({"aud": [signer.shop.world.issuer, "https://elsewhere.example"]}),
        ),
        signer.assertion_with(json!({"sub": signer.client.id})),
        signer.assertion_with(json!({"iss": signer.shop.client.id})),
        signer.sign(&SigningKey::generate().unwrap(), json!({"sub": signer.bob.sub})),
    ];
    for assertion in bad {
        signer.send(&assertion, &budget(5)).await.refused(400, "invalid_grant");
    }
    let unconnected = signer.assertion_with(json!({"sub": signer.shop.person.sub}));
    signer.send(&unconnected, &budget(5)).await.refused(400, "invalid_scope");
}
