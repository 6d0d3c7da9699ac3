//! Minor units, the amount billed, refunds, and unknown outcomes that a lookup settles.

use super::*;
use crate::mcp::client::done;
use crate::works::shop::{assert_denied, budget};

const TOTAL: &str = "total_amount_limit";

fn answered(cents: u64, answer: Value) -> Call {
    buy("/charges", cents, json!({"answer": answer}))
}

#[tokio::test]
async fn minor_units_are_those_of_the_currency_or_else_the_apis() {
    let shop = shop().await;
    for (currency, read) in [
        ("usd", "5,199.99 USD"),
        ("JPY", "519,999 JPY"),
        ("kwd", "519.999 KWD"),
        ("isk", "5,199.99 ISK"),
    ] {
        let challenge =
            shop.challenge(&buy("/small", 519_999, json!({"currency": currency}))).await;
        assert_eq!(challenge["reason"], format!("Pay {read} for “tea”"));
    }
    for wrong in [
        json!({"amount": 19.99}),
        json!({"amount": "010"}),
        json!({"amount": -1}),
        json!({"currency": "uds"}),
    ] {
        assert!(
            shop.send(&buy("/small", 1, wrong))
                .await
                .refused(400, "invalid_request")
                .contains("minor unit")
        );
    }
}

#[tokio::test]
async fn a_charge_is_settled_at_what_was_billed_and_more_than_was_reserved_pauses_the_work() {
    let shop = shop().await;
    shop.allow("500 USD", "--user alice").await;
    let (work, other) = (shop.work(&budget(200)).await, shop.work(&budget(10)).await);
    let task = shop.copy(&work, &budget(150)).await;
    let cheaper = shop
        .spend(&task, &answered(2500, json!({"amount": 2000})).header("accept", "text/xml"))
        .await
        .ok();
    assert_eq!([left(&cheaper, TOTAL), left(&cheaper, "allowance")], [130.0, 480.0]);
    assert_eq!(shop.last_received().headers["accept"], "application/json");

    shop.spend(&task, &answered(2500, json!({"amount": 9500}))).await.ok();
    assert_denied(&shop.spend(&work, &charge(1)).await, "the work is paused");
    shop.spend(&other, &charge(0)).await.ok();
    let path = format!("/works/{}", work.work_id);
    shop.page_with(&path, "115.00 USD used").await;
    let page = shop.page_with(&path, "was allowed at 25.00 USD, and billed at 95.00 USD").await;
    assert_eq!(shop.sayso("work list").await.stdout.matches("active, but paused").count(), 1);
    shop.person.submit(page.form_with("seen").unwrap(), &[("decision", "resume")]).await;
    let after = shop.spend(&work, &charge(100)).await.ok();
    assert_eq!([left(&after, TOTAL), left(&after, "allowance")], [84.0, 384.0]);
}

#[tokio::test]
async fn an_answer_without_the_amount_leaves_what_was_reserved_as_uncertain() {
    let shop = shop().await;
    let work = shop.work(&budget(100)).await;
    for amount in [json!(true), json!(-5), json!("free"), json!([1, 2])] {
        shop.spend(&work, &answered(1000, json!({"amount": amount}))).await.ok();
    }
    let unknown = shop.charges("").await;
    let id = unknown[0]["charge_id"].as_str().unwrap();
    assert_eq!(unknown.len(), 4);
    assert_eq!(
        shop.world.sayso(&["charge", "settle", id, "keep", "--amount", "4 EUR"]).await.code,
        Some(1)
    );
    shop.world.sayso(&["charge", "settle", id, "keep", "--amount", "4 USD"]).await;
    assert_eq!(left(&shop.spend(&work, &charge(100_000)).await, TOTAL), 66.0);
}

#[tokio::test]
async fn a_refund_goes_back_to_its_own_charge_once_it_is_confirmed_and_never_past_it() {
    let shop = shop().await;
    shop.allow("500 USD", "--user alice").await;
    let (work, other) = (shop.work(&budget(100)).await, shop.work(&budget(100)).await);
    let bought = shop.spend(&shop.copy(&work, &budget(50)).await, &charge(4000)).await.ok();
    let second = shop.spend(&other, &charge(3000)).await.ok();
    let cases = [
        (1000, json!({"status": "pending"}), 60.0),
        (1000, json!({"http": 202}), 60.0),
        (1000, json!({"http": 500}), 60.0),
        (1000, json!({"currency": "eur"}), 60.0),
        (1000, json!({"id": "re_1", "amount": 750}), 67.5),
        (1001, json!({"id": "re_1"}), 67.5),
        (9999, json!({}), 100.0),
        (1, json!({}), 100.0),
    ];
    for (cents, answer, rest) in cases {
        shop.send_approved(&refund(&bought, cents, answer)).await;
        assert_eq!(
            [left(&shop.spend(&work, &charge(20_000)).await, TOTAL), shop.allowance_left().await],
            [rest, rest + 370.0]
        );
    }
    shop.send_approved(&call("POST /cancellations").json(json!({"charge": second.text("id")})))
        .await
        .ok();
    assert_eq!(shop.allowance_left().await, 500.0);
    shop.page_with("/activity", "+30.00 USD")
        .await
        .shows("+7.50 USD")
        .shows("+32.50 USD")
        .shows("0.00 USD used");
}

#[tokio::test]
async fn nothing_comes_back_unless_the_api_says_that_this_charge_was_undone() {
    let shop = shop().await;
    shop.allow("100 USD", "--user alice").await;
    let (first, second) = (shop.send(&small(2000)).await.ok(), shop.send(&small(2000)).await.ok());
    let too_long = json!({"note": "x".repeat(300_000)});
    for answer in
        [json!({"ok": false}), json!({"error": "shipped"}), json!({"status": "denied"}), too_long]
    {
        let body = json!({"charge": first.text("id"), "answer": answer});
        shop.send_approved(&call("POST /cancellations").json(body)).await.ok();
        assert_eq!(shop.allowance_left().await, 60.0);
    }
    // The API repeats its first answer, for another charge.
    for of in [&first, &second] {
        shop.send_approved(&refund(of, 500, json!({"id": "re_1"}))).await.ok();
        assert_eq!(shop.allowance_left().await, 65.0);
    }
}

#[tokio::test]
async fn a_purchase_that_the_api_confirmed_is_never_released_by_a_lookup() {
    let shop = shop().await;
    let work = shop.work(&budget(100)).await;
    let unreadable = json!({"forgets": true, "amount": "free", "id": []});
    shop.spend(&work, &buy("/charges", 1000, json!({"order": "a", "answer": unreadable})))
        .await
        .ok();
    let lost = json!({"order": "b", "answer": {"forgets": true, "http": 500}});
    shop.spend(&work, &buy("/charges", 100, lost)).await;
    shop.world.advance(700);
    until_unknown(&shop, 1).await;
    assert_eq!(left(&shop.spend(&work, &charge(100_000)).await, TOTAL), 90.0);
}

#[tokio::test]
async fn an_estimate_of_nothing_does_not_pass_a_full_allowance() {
    let shop = shop().await;
    shop.allow("10 USD", "--user alice").await;
    let work = shop.work(&budget(100)).await;
    shop.spend(&work, &charge(1000)).await.ok();
    assert_eq!(shop.status(&work, &answered(0, json!({"amount": 500}))).await, 403);
}

#[tokio::test]
async fn a_refund_of_last_months_charge_gives_this_month_nothing() {
    let mut shop = shop().await;
    shop.allow("50 USD", "--user alice").await;
    shop.go_to("2091-01-31T23:00:00").await;
    let bought = shop.send(&small(4000)).await.ok();
    shop.go_to("2091-02-01T01:00:00").await;
    shop.send(&small(1000)).await.ok();
    shop.send_approved(&refund(&bought, 4000, json!({}))).await.ok();
    assert_eq!(shop.allowance_left().await, 40.0);
}

#[tokio::test]
async fn a_lookup_settles_an_unknown_outcome_and_the_agent_cannot_steer_it() {
    let shop = shop().await;
    let work = shop.work(&budget(200)).await;
    shop.spend(&work, &buy("/charges", 100, json!({"order": "old"}))).await.ok();
    let cases = [
        ("done", json!({"amount": 800})),
        ("lost", json!({"forgets": true})),
        ("old", json!({})),
        ("odd one", json!({"forgets": true})),
    ];
    for (order, mut answer) in cases {
        answer["http"] = 500.into();
        assert_eq!(
            shop.status(&work, &buy("/charges", 1000, json!({"order": order, "answer": answer})))
                .await,
            500
        );
    }
    let rest = async || left(&shop.spend(&work, &charge(100_000)).await, TOTAL);
    until_unknown(&shop, 2).await;
    assert_eq!(rest().await, 159.0);
    shop.page_with("/activity", "Uncertain").await;
    shop.world.advance(70);
    until_unknown(&shop, 1).await;
    assert_eq!(rest().await, 169.0);
    shop.page_with("/activity", "Not done").await;
}

#[tokio::test]
async fn a_lookup_can_answer_with_a_bare_list() {
    let routes = ROUTES
        .replace("/orders/{body.order}\",", "/search/{body.order}\", select = 'response[*]',");
    let api = "[[api]]\nresource = '$gateway'\nname = 'Payments'\nupstream = '$upstream'";
    let search = async |Path(order): Path<String>| {
        let made = json!({"id": "a", "order": order, "amount": 800, "currency": "usd"});
        Json(Vec::from_iter((order == "done").then_some(made)))
    };
    let upstream = payments().route("/search/{order}", get(search));
    let shop = Shop::on(World::setup().toml(&format!("{api}{routes}")).upstream(upstream)).await;
    let work = shop.work(&budget(100)).await;
    for order in ["done", "lost"] {
        let unanswered = buy("/charges", 1000, json!({"order": order, "answer": {"http": 500}}));
        assert_eq!(shop.status(&work, &unanswered).await, 500);
    }
    until_unknown(&shop, 1).await;
    shop.world.advance(70);
    until_unknown(&shop, 0).await;
    assert_eq!(left(&shop.spend(&work, &charge(100_000)).await, TOTAL), 90.0);
}

#[tokio::test]
async fn a_tools_result_settles_its_charge_and_says_what_is_left() {
    const SERVER: &str = r#"while read -r line; do
    id=$(printf %s "$line" | sed 's/.*"id":\("[^"]*"\).*/\1/')
    case $line in
        *'"fails":true'*) result='"isError":true,"content":[]' ;;
        *) result='"content":[{"type":"text","text":"{\"cents\":700}"}]' ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,"result":{%s}}\n' "$id" "$result"
done"#;
    let toml = r#"[[api]]
resource = "$gateway/mcp"
name = "Till"
mcp = true
command = ["sh", "server.sh"]
scope.pay = { title = "Pay", description = "Charge the card." }
[[api.tool]]
match = "buy"
only = ["args.order", "args.fails"]
amount = { minor = "{args.cents}", currency = "USD" }
billed = { minor = "{response.cents}", currency = "USD" }
reference = "{args.order}"
reconcile.lookup = { tool = "find", arguments.order = "{args.order}" }
ask = { above = "50 USD", scope = "pay", reason = "Pay {amount}" }"#;
    let mut world = World::setup().toml(toml).file("server.sh", SERVER).start().await;
    world.resource = format!("{}/mcp", world.gateway);
    let alice = world.person("alice").await;
    world
        .sayso(&["allowance", "set", "--user", "alice", "--amount", "30 USD", "--period", "week"])
        .await;
    let client = crate::mcp::client::Mcp::log_in(&world, &alice, &[]).await;
    client.call("buy", json!({"cents": 1000, "order": "a", "fails": true})).await;
    eventually(async || sayso_gateway::count_unknown(world.db()).await.unwrap() == 0).await;
    let answer = client.call("buy", json!({"cents": 1000, "order": "b"})).await;
    done(&answer);
    assert_eq!(answer["result"]["_meta"]["sayso/remaining"]["allowance"]["value"], 13);
}

#[tokio::test]
async fn a_mistake_in_these_keys_is_named() {
    let world = setup("").start().await;
    let cases = [
        ("amount = { minor =", "amount = { price = '1', minor =", "give either `price`"),
        (
            "amount = { minor = \"{body.amount}\"",
            "amount = { minor = \"{response.amount}\"",
            "must start with one of",
        ),
        (
            "refund.of = \"{body.charge}\"",
            "refund = { of = 'a', minor = '1' }",
            "add the refund's `currency`",
        ),
        ("/orders/{body.order}", "/orders/last", "must name the purchase"),
        ("minor_units.ISK", "minor_units.isk", "a code in capitals"),
    ];
    let original = world.read("sayso.toml");
    for (old, new, words) in cases {
        world.write("sayso.toml", &original.replace(old, new));
        let error = world.reload().await.unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}
