//! The agent library doing bounded work against the real server and gateway.

use axum::Router;
use axum::routing::post;
use http::StatusCode;
use sayso_agent::bounds::Types;
use sayso_agent::{Agent, AgentBuilder, Credential, EndReason, Error, ErrorCode, Work};
use sayso_server::admin;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::world::{CALLBACK, Client, Person, World, eventually};

/// Two shops on one gateway, and so on one ledger.
const SHOP: &str = r#"
[[api]]
resource = "$gateway/NAME"
name = "Shop"
upstream = "$upstream"
scope."orders.write" = { title = "Pay", description = "Pay a large sum." }

[[api.route]]
match = "POST /pay"
ask = { above = "200 USD", scope = "orders.write", reason = "Pay {amount}" }

[api.route.bounded]
type = "transaction_authority"
action = "purchase"
facts = { operation = "ecommerce.purchase" }
amount = { price = "{body.price}", currency = "USD" }
confirmation_required = true
"#;

struct Mall {
    world: World,
    alice: Person,
    prompts: (UnboundedSender<String>, Mutex<UnboundedReceiver<String>>),
}

impl Mall {
    async fn open() -> Self {
        let world = World::setup()
            .toml("[server.lifetimes]\npoll_interval = 1")
            .toml(&SHOP.replace("NAME", "a"))
            .toml(&SHOP.replace("NAME", "b"))
            .upstream(Router::new().fallback(post(async || StatusCode::CREATED)));
        let world = world.start().await;
        let (sender, receiver) = unbounded_channel();
        Self { alice: world.person("alice").await, world, prompts: (sender, receiver.into()) }
    }

    fn builder(&self, client: Client) -> AgentBuilder {
        let credential = match client.key {
            Some(key) => Credential::private_key(key),
            None => Credential::secret(client.secret.unwrap()),
        };
        let prompts = self.prompts.0.clone();
        Agent::builder(&self.world.issuer, client.id, credential)
            .open_browser(false)
            .on_waiting(move |it| prompts.send(it.url().unwrap().to_owned()).unwrap())
    }

    async fn agent(&self) -> Agent {
        self.builder(self.world.client(&self.alice).await).build().unwrap()
    }

    fn shop(&self, name: &str) -> String {
        format!("{}/{name}", self.world.gateway)
    }

    fn bounds(&self, dollars: u32) -> Value {
        json!({
            "type": "transaction_authority", "domain": "ecommerce",
            "locations": [self.shop("a"), self.shop("b")],
            "boundary": up_to(dollars)["boundary"],
        })
    }

    /// Runs a call that must prompt Alice, on a page that shows `words`. She approves.
    async fn approving<T>(&self, words: &str, call: impl Future<Output = Result<T, Error>>) -> T {
        let mut call = Box::pin(call);
        let page = tokio::select! {
            page = async { self.prompts.1.lock().await.recv().await } => page.unwrap(),
            outcome = &mut call => panic!("nobody was asked: {:?}", outcome.err()),
        };
        self.alice.open(&page).await.shows(words);
        self.alice.approve(&page).await;
        call.await.unwrap()
    }

    async fn work(&self, agent: &Agent, dollars: u32) -> Work {
        self.approving(&format!("{dollars}.00 USD"), agent.work(self.bounds(dollars)).start()).await
    }

    fn payment(&self, shop: &str, price: u32) -> reqwest::RequestBuilder {
        self.world.http.post(self.shop(shop) + "/pay").json(&json!({"price": price}))
    }

    async fn pay(&self, work: &Work, shop: &str, price: u32) -> Result<StatusCode, Error> {
        work.send(self.payment(shop, price)).await.map(|response| response.status())
    }

    /// What a denial says is left.
    async fn left(&self, work: &Work) -> f64 {
        let outcome = self.pay(work, "a", 9999).await;
        let Err(Error::OutOfBounds(denial)) = outcome else { panic!("{outcome:?}") };
        denial.remaining("total_amount_limit").unwrap()["value"].as_f64().unwrap()
    }

    async fn until_ended(&self, work: &Work, expected: EndReason) {
        eventually(async || {
            matches!(self.pay(work, "a", 9999).await, Err(Error::Ended { reason, .. }) if reason == expected)
        })
        .await;
    }
}

fn up_to(dollars: u32) -> Value {
    json!({
        "type": "transaction_authority",
        "boundary": {"total_amount_limit": {"value": dollars, "currency": "USD"}},
    })
}

#[tokio::test]
async fn one_budget_covers_two_apis_a_task_and_an_approved_step() {
    let mall = Mall::open().await;
    let work = mall.work(&mall.agent().await, 500).await;
    let task = work.task(up_to(50)).await.unwrap();
    assert_eq!(mall.pay(&work, "a", 100).await.unwrap(), 201);
    assert_eq!(mall.pay(&task, "b", 30).await.unwrap(), 201);
    assert_eq!(mall.approving("300.00 USD", mall.pay(&work, "b", 300)).await, 201);
    assert_eq!((mall.left(&work).await, mall.world.upstream.received().len()), (70.0, 3));

    work.complete().await.unwrap();
    mall.until_ended(&task, EndReason::Completed).await;
}

#[tokio::test]
async fn an_agent_with_a_key_gets_works_for_a_person_with_a_browser_and_then_without() {
    let mall = Mall::open().await;
    let agent = mall.builder(mall.world.client_with_key(&mall.alice).await).build().unwrap();
    let login = agent.work(mall.bounds(10)).login(CALLBACK).await.unwrap();
    assert!(login.url().contains("request_uri="));
    let callback = mall.alice.approve(login.url()).await.url;
    let first = login.finish(callback).await.unwrap();
    let asking = agent.work(mall.bounds(20)).start_for(&mall.alice.sub);
    let second = mall.approving("20.00 USD", asking).await;

    for (work, left) in [(first, 5.0), (second, 15.0)] {
        assert_eq!(mall.pay(&work, "b", 5).await.unwrap(), 201);
        assert_eq!(mall.left(&work).await, left);
    }
}

#[tokio::test]
async fn only_a_delegate_can_accept_a_slice_and_it_ends_with_that_slice() {
    let mall = Mall::open().await;
    let (first, second) =
        (mall.world.client(&mall.alice).await, mall.world.client(&mall.alice).await);
    admin::set_delegate(mall.world.db(), &admin::Party::Operator, &first.id, &second.id, true)
        .await
        .unwrap();
    let work = mall.work(&mall.builder(first).build().unwrap(), 100).await;
    let slice = work.task(up_to(30)).await.unwrap();
    let token = slice.hand_over().await.unwrap();

    let stranger = mall.agent().await.accept(&token).await;
    assert!(matches!(stranger, Err(Error::Refused { code: ErrorCode::UnauthorizedClient, .. })));
    let accepted = mall.builder(second).build().unwrap().accept(&token).await.unwrap();
    assert_eq!(mall.pay(&accepted, "b", 20).await.unwrap(), 201);
    assert!(matches!(mall.pay(&accepted, "a", 11).await, Err(Error::OutOfBounds(_))));

    slice.complete().await.unwrap();
    mall.until_ended(&accepted, EndReason::Completed).await;
    assert_eq!(mall.left(&work).await, 80.0);
}

#[tokio::test]
async fn an_agent_with_no_work_follows_the_gateways_guidance_up_to_its_ceiling() {
    let mall = Mall::open().await;
    let ceiling = Types::builtin().instance(&mall.bounds(100)).unwrap();
    let builder = mall.builder(mall.world.client(&mall.alice).await);
    let agent = builder.ceiling(ceiling).build().unwrap();

    let too_much = agent.send(mall.payment("a", 101)).await;
    assert!(matches!(too_much, Err(Error::OutOfBounds(_))), "{too_much:?}");
    let paid = mall.approving("60.00 USD", agent.send(mall.payment("a", 60))).await;
    assert_eq!((paid.status().as_u16(), mall.world.upstream.received().len()), (201, 1));
}

#[tokio::test]
async fn a_guardrail_that_the_person_approved_bounds_the_next_work() {
    let mall = Mall::open().await;
    let agent = mall.agent().await;
    mall.approving("40.00 USD", agent.guardrail(up_to(40)).for_person().propose()).await;
    let outcome = agent.work(mall.bounds(41)).start().await;
    assert!(matches!(outcome, Err(Error::Refused { code: ErrorCode::InvalidRequest, .. })));
    mall.work(&agent, 40).await;
}
