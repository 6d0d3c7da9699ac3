//! A person's own limits, set through the form of a schema type.

use sayso_server::admin;
use serde_json::{Value, json};

use super::csrf;
use crate::works::shop::*;
use crate::world::{Page, Params, Person, World};

const VALUE: &str = "boundary.total_amount_limit.value";
const CURRENCY: &str = "boundary.total_amount_limit.currency";

async fn save(world: &World, person: &Person, query: &str, answers: Params<'_>) -> Page {
    let page = person.open(&world.url(&format!("/limits?{query}"))).await;
    person.submit(page.shows("not their sum").form_with("type").unwrap(), answers).await
}

async fn set(shop: &Shop, answers: Params<'_>) -> Page {
    save(&shop.world, &shop.person, "type=transaction_authority", answers).await
}

async fn standing(world: &World) -> Vec<(String, Value)> {
    let all = admin::list_guardrails(world.db()).await.unwrap();
    all.into_iter().map(|it| (it.id, it.guardrail["boundary"].clone())).collect()
}

#[tokio::test]
async fn a_limit_binds_until_it_is_changed_or_removed_by_its_person() {
    let shop = Shop::start().await;
    set(&shop, &[(VALUE, " 49,90 "), (CURRENCY, "usd")]).await.shows("49.90 USD");
    assert_invalid(&shop.request(&budget(50)).await, "the person's guardrail");

    let replaces = format!("replaces={}", standing(&shop.world).await[0].0);
    let url = shop.world.url(&format!("/limits?{replaces}"));
    let (page, bob) = (shop.person.open(&url).await, shop.world.person("bob").await);
    let his = bob.open(&url).await;
    assert_eq!(his.status, 404);
    let before = standing(&shop.world).await;
    bob.submit(page.form_with("type").unwrap(), &[csrf(&his)]).await;
    assert!(standing(&shop.world).await.contains(&before[0]));
    let home = save(&shop.world, &shop.person, &replaces, &[(VALUE, "60")]).await;
    bob.submit(home.form_with("remove").unwrap(), &[csrf(&his)]).await;
    prompt(&shop.request(&budget(60)).await);
    assert_invalid(&shop.request(&budget(61)).await, "60.00 USD");
    shop.person.submit(home.form_with("remove").unwrap(), &[]).await;
    prompt(&shop.request(&budget(61)).await);
}

#[tokio::test]
async fn every_mistake_is_named_at_once_and_what_was_typed_stays() {
    let shop = Shop::start().await;
    set(&shop, &[]).await.shows("Fill in at least one field.");
    let merchants = ("boundary.merchant.items", "https://shop.example\r\n\r\n</textarea>");
    let past = [
        ("boundary.time_window.start", "2020-01-01T10:00"),
        ("boundary.time_window.end", "2020-01-02T10:00"),
    ];
    let page =
        set(&shop, &[(VALUE, "1,000"), (CURRENCY, "USD"), merchants, past[0], past[1]]).await;
    assert_eq!(page.status, 400);
    page.shows("1,000 can be read in two ways").shows("“</textarea>” must be a URI");
    page.shows("The end has already passed.").shows("https://shop.example </textarea>");
    assert!(page.form_with("type").unwrap().values.contains(&(VALUE.into(), "1,000".into())));
    set(&shop, &[(VALUE, "5")]).await.shows("Give the currency");
    set(&shop, &[(VALUE, "-5"), (CURRENCY, "USD")]).await.shows("It must not be negative.");
    assert!(standing(&shop.world).await.is_empty());
}

#[tokio::test]
async fn a_limit_cannot_pass_the_administrators_but_may_leave_it_out() {
    let shop = Shop::start().await;
    shop.add_guardrail(&cap(100), "").await;
    let page = set(&shop, &[(VALUE, "101"), (CURRENCY, "USD")]).await;
    page.shows("at most 100.00 USD, under your administrator’s limit");
    set(&shop, &[("boundary.category.items", "books")]).await.shows("Only “books”");
}

#[tokio::test]
async fn every_operator_is_read_from_the_form_and_shown_in_it_again() {
    let unit = r#"unit = ["call", "calls"]"#;
    let fields = [
        ("each", "ceiling", r#"holds = "money""#.to_owned()),
        ("calls", "total", format!("holds = \"count\"\n{unit}")),
        ("pace", "rate", format!("holds = \"count\"\n{unit}")),
        ("burn", "rate", r#"holds = "money""#.to_owned()),
        ("folders", "prefix", r#"holds = "path""#.to_owned()),
        ("guests", "allowlist", String::new()),
        ("sharing", "flag", String::new()),
        ("dates", "window", String::new()),
    ];
    let tables = fields.map(|(name, operator, more)| {
        format!(
            "[boundary.{name}]\noperator = \"{operator}\"\n{more}\nfact = \"{name}\"\n\
             label = \"{name}\"\nopen = \"Open.\"\n"
        )
    });
    let file = format!("id = \"everything\"\ntitle = \"Everything\"\n{}", tables.concat());
    let world =
        World::setup().toml(r#"types = ["all.toml"]"#).file("all.toml", &file).start().await;
    let alice = world.person("alice").await;
    let answers = [
        ("boundary.each.value", "0.10"),
        ("boundary.each.currency", "EUR"),
        ("boundary.calls.value", "7"),
        ("boundary.pace.value", "3"),
        ("boundary.pace.period", "hour"),
        ("boundary.burn.value", "2"),
        ("boundary.burn.currency", "USD"),
        ("boundary.burn.period", "day"),
        ("boundary.folders.items", "/a\r\n /b \r\n"),
        ("boundary.guests.none", "yes"),
        ("boundary.sharing.allowed", "false"),
        ("boundary.dates.start", "2030-01-01T09:00"),
        ("boundary.dates.end", "2030-01-02T09:30:15"),
    ];
    save(&world, &alice, "type=everything", &answers).await.shows("Your limits");
    let expected = json!({
        "each": {"value": 0.1, "currency": "EUR"},
        "calls": 7,
        "pace": {"value": 3, "period": "hour"},
        "burn": {"value": 2, "currency": "USD", "period": "day"},
        "folders": ["/a", "/b"],
        "guests": [],
        "sharing": false,
        "dates": {"start": "2030-01-01T09:00:00Z", "end": "2030-01-02T09:30:15Z"},
    });
    let (id, boundary) = standing(&world).await.remove(0);
    assert_eq!(boundary, expected);

    let shown = alice.open(&world.url(&format!("/limits?replaces={id}"))).await;
    for markup in ["selected>hour<", "selected>day<", "selected>Not allowed<", ">/a\n/b<"] {
        assert!(shown.html.contains(markup), "{markup}");
    }
    // This browser sends back only inputs by itself.
    let others = [answers[4], answers[7], answers[8], answers[10]];
    alice.submit(shown.form_with("type").unwrap(), &others).await.shows("Your limits");
    let (new_id, boundary) = standing(&world).await.remove(0);
    assert_eq!((boundary, new_id), (expected, id));
}
