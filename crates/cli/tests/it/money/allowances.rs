//! Allowances, and budgets that recur or span APIs.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::*;
use crate::operation::nodes::{self, Inside};
use crate::works::shop::{Held, assert_denied, budget, budget_with, exchange};
use crate::world::Upstream;

#[tokio::test]
async fn five_hundred_purchases_at_once_fill_one_allowance_exactly() {
    let shop = shop().await;
    let (world, inside) = (&shop.world, Inside::new());
    let _node = inside.node(world).await;
    shop.allow("137 USD", "--user alice").await;
    let mut ways = Vec::new();
    for _ in 0..5 {
        let agent = world.client(&shop.person).await;
        let work = shop.work_of(&agent, &shop.budget_at_both(1000)).await;
        let task = Held::from(crate::works::shop::narrow(&agent, &work, &budget(500)).await);
        let elsewhere =
            Held::from(agent.refresh(&work.refresh, &[("resource", &shop.outlet())]).await);
        let plain = agent.connect(&shop.person, &[]).await.text("access_token").to_owned();
        let step = buy("/steps", 100, json!({}));
        let challenge = crate::gateway::visit::challenge_in(&shop.send_with(&plain, &step).await);
        let asked = agent.ask(&challenge, &[]).await.ok();
        shop.person.approve(asked.text("user_approval_endpoint")).await;
        let approved = agent.poll(asked.text("request_code")).await.text("access_token").to_owned();
        let usual = [
            (work.token, charge(100)),
            (task.token, charge(100)),
            (elsewhere.token, buy("/outlet/charges", 100, json!({}))),
            (plain, small(100)),
        ];
        ways.push(Vec::from_iter(
            [(approved, step)].into_iter().chain(usual.into_iter().cycle().take(99)),
        ));
    }
    let nodes = [world.http.clone(), inside.http(world)];
    let all =
        (0..100).flat_map(|round| ways.iter().map(move |it| &it[round])).zip(nodes.iter().cycle());
    let replies = join_all(all.map(|((token, call), node)| {
        let request = shop.without_token(call).bearer_auth(token).build().unwrap();
        async move {
            // A full queue refuses, and the agent tries again.
            loop {
                let reply =
                    Reply::read(node.execute(request.try_clone().unwrap()).await.unwrap()).await;
                if reply.status != 503 {
                    break reply;
                }
            }
        }
    }))
    .await;
    assert_eq!(replies.len(), 500);
    let (done, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|it| it.status == 200);
    refused.iter().for_each(|it| assert_denied(it, "0.00 USD is left of the person's allowance"));
    assert_eq!((done.len(), shop.acts().len(), shop.allowance_left().await), (137, 137, 0.0));
    shop.page_with("/allowances", "137.00 USD used of 137.00 USD a month").await;
}

#[tokio::test]
async fn a_change_holds_at_once_ends_no_work_and_forgets_nothing() {
    let shop = shop().await;
    let work = shop.work(&budget(1000)).await;
    shop.spend(&work, &charge(7000)).await.ok();
    let page = shop.person.open(&shop.world.url("/allowances")).await;
    let form = page.form_with("amount").unwrap();
    shop.person.submit(form, &[("amount", "1.000"), ("currency", "usd")]).await.shows("two ways");
    shop.person
        .submit(form, &[("amount", "100"), ("currency", "UDS")])
        .await
        .shows("UDS is not a currency");
    for (typed, rest) in [("１００", 29.0), ("100", 28.0), ("80,50", 7.5)] {
        shop.person
            .submit(form, &[("amount", typed), ("currency", "usd")])
            .await
            .shows("Counts at Outlet, Payments, and not at");
        assert_eq!(left(&shop.spend(&work, &charge(100)).await.ok(), "allowance"), rest);
        assert_eq!(shop.world.rows("allowances").await, 1);
    }
    let refusal = shop.spend(&work, &charge(751)).await;
    assert_denied(&refusal, "this needs 7.51 USD, and 7.50 USD is left");
    assert!(
        refusal
            .text("error_description")
            .contains(refusal.json["sayso_remaining"]["allowance"]["renews_at"].as_str().unwrap())
    );

    // The operator's is beside the person's, who cannot remove it.
    let set = shop.allow("75 USD", "--user alice").await;
    let page = shop.page_with("/allowances", "Set by your administrator").await;
    let id = shop
        .sayso("allowance list --json")
        .await
        .json()
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["set_by"] == "operator")
        .unwrap()["allowance_id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(set.contains(&id));
    shop.person.submit(page.form_with("remove").unwrap(), &[("remove", &id)]).await;
    assert_eq!(shop.allowance_left().await, 2.0);
    shop.sayso(&format!("allowance remove {id}")).await;
    assert_eq!(shop.allowance_left().await, 7.5);
}

#[tokio::test]
async fn a_period_follows_the_persons_zone_and_changing_that_starts_none_early() {
    let mut shop = shop().await;
    let set_zone = async |shop: &Shop, zone: &str| {
        let page = shop.person.open(&shop.world.url("/account")).await;
        shop.person.submit(page.form_with("zone").unwrap(), &[("zone", zone)]).await;
    };
    set_zone(&shop, "America/New_York").await;
    shop.allow("40 USD", "--user alice").await;
    shop.go_to("2091-03-31T20:00:00").await;
    shop.send(&small(3000)).await.ok();
    // There it is April already.
    set_zone(&shop, "Pacific/Auckland").await;
    for (time, rest) in [("2091-04-01T03:59:00", 10.0), ("2091-04-01T04:00:01", 40.0)] {
        shop.go_to(time).await;
        assert_eq!(shop.allowance_left().await, rest);
    }
    assert_denied(&shop.send(&small(4001)).await, "renews at 2091-04-30T12:00:00Z");
}

#[tokio::test]
async fn one_can_be_for_a_group_an_agent_a_category_or_an_api() {
    let shop = shop().await;
    let work = shop.work(&shop.budget_at_both(1000)).await;
    let (at_outlet, of_outlet) =
        (shop.at_outlet(&work).await, |cents| buy("/outlet/charges", cents, json!({})));
    shop.allow("5 USD", "--user alice --api outlet").await;
    shop.allow("6 USD", "--user alice --category Books --period week").await;
    assert_denied(&shop.spend(&at_outlet, &of_outlet(501)).await, "5.00 USD a month");
    assert_denied(
        &shop.send(&buy("/small", 601, json!({"what": " BOOKS"}))).await,
        "6.00 USD a week",
    );
    shop.send(&small(1000)).await.ok();

    shop.allow("15 USD", "--group staff --period day").await;
    shop.send(&small(1000)).await.ok();
    shop.sayso("user set alice --group staff").await;
    assert_denied(&shop.send(&small(1)).await, "15.00 USD a day");
    shop.sayso("user set alice --group other").await;

    // A delegate spends under the allowance of the agent that handed it the work.
    shop.allow("25 USD", &format!("--client {}", shop.client.id)).await;
    let helper = shop.delegate_of(&shop.client).await;
    let handed =
        Held::from(exchange(&helper, &shop.copy(&work, &budget(100)).await.token, &[]).await);
    assert_eq!(left(&shop.spend(&handed, &charge(400)).await.ok(), "allowance"), 1.0);
    assert_denied(&shop.spend(&handed, &charge(101)).await, "this agent's allowance");
    shop.page_with("/activity", "Helper, for Errand Runner").await;
}

#[tokio::test]
async fn a_delegates_approved_step_counts_for_the_agent_that_handed_it_the_work() {
    let shop = shop().await;
    shop.allow("25 USD", &format!("--client {}", shop.client.id)).await;
    let helper = shop.delegate_of(&shop.client).await;
    helper.connect(&shop.person, &[]).await;
    let work = shop.work_for_person(&budget(100)).await;
    let handed = Held::from(exchange(&helper, &work.token, &[]).await);
    let step = buy("/steps", 2000, json!({}));
    let challenge = crate::gateway::visit::challenge_in(&shop.spend(&handed, &step).await);
    let pending = helper.ask(&challenge, &[]).await.ok();
    shop.person.approve(pending.text("user_approval_endpoint")).await;
    let token = helper.poll(pending.text("request_code")).await.ok();
    shop.send_with(token.text("access_token"), &step).await.ok();
    assert_eq!(shop.allowance_left().await, 5.0);
}

#[tokio::test]
async fn a_currency_that_no_allowance_names_asks_whatever_covers_it() {
    let shop = shop().await;
    let euros = json!({"boundary": {"total_amount_limit": {"currency": "EUR"}}});
    let (work, order) = (
        shop.work(&budget_with(100, euros)).await,
        buy("/charges", 500, json!({"currency": "eur"})),
    );
    shop.spend(&work, &order).await.ok();
    shop.allow("200 USD", "--user alice").await;
    let asked = shop
        .client
        .ask(&crate::gateway::visit::challenge_in(&shop.spend(&work, &order).await), &[])
        .await
        .ok();
    shop.person
        .open(asked.text("user_approval_endpoint"))
        .await
        .shows("Spend 5.00 EUR")
        .shows("None is in EUR");
    shop.person.approve(asked.text("user_approval_endpoint")).await;
    let token = shop.client.poll(asked.text("request_code")).await.text("access_token").to_owned();
    assert_eq!(left(&shop.send_with(&token, &order).await.ok(), "total_amount_limit"), 90.0);
}

#[tokio::test]
async fn the_person_is_told_once_at_four_fifths_and_once_at_the_limit() {
    let receiver = Upstream::start(Router::new().fallback(async || ())).await;
    let hook = format!(
        "[[server.notify.webhook]]\nname = 'hook'\nurl = '{}'\nsecret.file = 'hook.key'\n",
        receiver.url
    );
    let shop = Shop::on(setup("").toml(&hook).file("hook.key", crate::notifications::SECRET)).await;
    let told = || {
        Vec::from_iter(
            receiver
                .received()
                .iter()
                .map(|it| serde_json::from_slice::<Value>(&it.body).unwrap()["type"].clone()),
        )
    };
    shop.allow("50 USD", "--user alice").await;
    for _ in 0..3 {
        assert_eq!(shop.send(&small(9000)).await.status, 403);
        shop.page_with("/activity", "Too little was left").await;
    }
    for (cents, spent) in [(3999, "39.99"), (1, "40.00"), (100, "41.00"), (900, "50.00")] {
        shop.send(&small(cents)).await.ok();
        shop.page_with("/allowances", &format!("{spent} USD used")).await;
    }
    eventually(async || told().len() >= 3 && shop.world.rows("outbox").await == 0).await;
    assert_eq!(told(), ["allowance.reached", "allowance.nearly_reached", "allowance.reached"]);
}

#[tokio::test]
async fn a_gateway_that_has_lost_its_database_does_not_allow_it_again() {
    let mut world = setup("").start().await;
    nodes::split(&world, "").await;
    world.restart().await;
    let gateway = nodes::start(&world, "gateway.toml").await;
    let shop = Shop(crate::gateway::visit::Visit::begin(world).await);
    shop.allow("50 USD", "--user alice").await;
    eventually(async || shop.send(&small(6000)).await.json["sayso_remaining"].is_object()).await;
    shop.send(&small(3000)).await.ok();
    shop.page_with("/activity", "30.00 USD used").await;
    gateway.stop().await;
    let (config, empty) = (shop.world.read("gateway.toml"), nodes::another_database("empty").await);
    let line = config.lines().find(|it| it.starts_with("database")).unwrap();
    shop.world.write("gateway.toml", &config.replace(line, &format!("database = \"{empty}\"")));
    shop.world.advance(61);
    let _gateway = nodes::start(&shop.world, "gateway.toml").await;
    assert_eq!(shop.allowance_left().await, 20.0);
}

#[tokio::test]
async fn a_default_budget_can_recur_and_span_apis() {
    let offer = r#"default_work = { type = "transaction_authority", domain = "ecommerce", locations = ["$gateway", "$gateway/outlet"], boundary.total_amount_limit = { value = 50, currency = "USD", period = "week" } }"#;
    let mut shop = Shop::on(setup(offer)).await;
    // A Sunday. Connecting gives a new budget, as the first has run out.
    shop.go_to("2091-03-04T23:50:00").await;
    let at_outlet = shop.client.connect(&shop.person, &[("resource", &shop.outlet())]).await;
    let of_outlet = buy("/outlet/charges", 3000, json!({}));
    shop.send(&charge(3000)).await.ok();
    assert_denied(
        &shop.send_with(at_outlet.text("access_token"), &of_outlet).await,
        "20.00 USD is left until 2091-03-05T00:00:00Z",
    );
    shop.page_with("/", "30.00 USD used of 50.00 USD").await.shows("week");
    shop.go_to("2091-03-05T00:00:01").await;
    assert_eq!(left(&shop.send(&charge(100)).await.ok(), "total_amount_limit"), 49.0);
    shop.page_with("/", "1.00 USD used of 50.00 USD").await;
}

#[tokio::test]
async fn a_rate_holds_over_any_minute() {
    let route = "[[api.route]]\nmatch = 'POST /calls'\nbounded = { type = '$type', action = 'call', facts.calls = '1' }";
    let schema = include_str!("../../../../../examples/types/service-usage.toml");
    let id = schema.parse::<toml::Table>().unwrap()["id"].as_str().unwrap().to_owned();
    let api = format!(
        "types = ['calls.toml']\n[[api]]\nresource = '$gateway'\nname = 'Calls'\nupstream = '$upstream'\n{}",
        route.replace("$type", &id)
    );
    let mut shop =
        Shop::on(World::setup().toml(&api).file("calls.toml", schema).upstream(payments())).await;
    shop.go_to("2091-03-04T10:00:50").await;
    let work = shop
        .work(&json!({"type": id, "boundary": {"rate": {"value": 10, "period": "minute"}}}))
        .await;
    let request = call("POST /calls").json("{}");
    for (wait, passing) in [(0, 10), (15, 0), (50, 10)] {
        shop.world.advance(wait);
        let statuses =
            stream::iter(0..11).then(|_| shop.status(&work, &request)).collect::<Vec<_>>().await;
        assert_eq!(statuses.iter().filter(|it| **it == 200).count(), passing);
    }
}
