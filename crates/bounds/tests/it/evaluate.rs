use jiff::SignedDuration;
use sayso_bounds::{Behaviour, Fact};
use serde_json::{Value, json};

use crate::samples::*;

#[test]
fn a_permitted_purchase_is_charged_to_the_total() {
    let charges = work().evaluate(&purchase(), now()).unwrap();
    let [charge] = charges.as_slice() else { panic!("{charges:?}") };
    assert_eq!((charge.field.as_str(), charge.period), ("total_amount_limit", None));
    assert_eq!((charge.amount, charge.limit), (899_000_000, 1_000_000_000));
    assert_eq!(charge.render(charge.limit - charge.amount), "101.00 USD");
    assert_eq!(charge.to_json(100_000), usd(0.1));

    let too_dear = work().evaluate(&purchase().fact("amount", money("2000 USD")), now()).unwrap();
    assert!(too_dear[0].amount > too_dear[0].limit);
    assert!(
        work().is_cumulative() && !bounded(PAYOUTS_ID, json!({"each": usd(1)})).is_cumulative()
    );
}

#[test]
fn three_dimes_fill_thirty_cents_exactly() {
    let budget = bounded(SHOPPING, json!({"total_amount_limit": usd(0.3)}));
    let charges = budget.evaluate(&purchase().fact("amount", money("0.10 USD")), now()).unwrap();
    assert_eq!(3 * charges[0].amount, charges[0].limit);
}

#[test]
fn every_present_constraint_can_deny() {
    let cases = [
        (Behaviour::new("calendar_access", "purchase"), "type"),
        (route("refund"), "actions"),
        (Behaviour::new(SHOPPING, "purchase"), "locations"),
        (purchase().location("https://other.example".parse().unwrap()), "locations"),
        (purchase().fact("amount", money("1 EUR")), "boundary.total_amount_limit"),
        (purchase().text("operation", "ecommerce.refund"), "boundary.operations"),
        (purchase().fact("category", texts(&["computers", "toys"])), "boundary.category"),
        (purchase().text("merchant", "https://shop.example.other.example"), "boundary.merchant"),
        (purchase().text("domain", "travel"), "domain"),
    ];
    for (behaviour, path) in cases {
        assert_eq!(denial(&work(), &behaviour).as_deref(), Some(path));
    }
    assert_eq!(denial(&work(), &purchase().text("merchant", "https://shop.example/")), None);
    let violation = work().evaluate(&purchase().text("category", "toys"), now()).unwrap_err();
    assert_eq!(violation.to_string(), "`boundary.category` allows only `computers`");
}

#[test]
fn a_work_in_one_domain_permits_no_operation_of_another() {
    let open = bounded(SHOPPING, json!({"category": ["computers"]}));
    assert_eq!(denial(&open, &purchase()), None);
    assert_eq!(denial(&open, &purchase().text("operation", "travel.purchase")).unwrap(), "domain");
}

#[test]
fn a_missing_fact_denies_unless_it_is_declared_not_applicable() {
    let search = route("search").not_applicable("category");
    assert_eq!(denial(&work(), &search).unwrap(), "boundary.total_amount_limit");
    let search = search.not_applicable("amount");
    assert_eq!(work().evaluate(&search, now()), Ok(vec![]));
    assert!(denial(&work(), &search.text("category", "toys")).is_some());
    assert!(denial(&work(), &purchase().fact("category", texts(&[]))).is_some());
    assert!(denial(&work(), &purchase().text("amount", "1 USD")).is_some());
}

#[test]
fn an_empty_boundary_or_list_permits_nothing() {
    assert_eq!(denial(&bounded(SHOPPING, json!({})), &purchase()).unwrap(), "boundary");
    let no_category = bounded(SHOPPING, json!({"category": []}));
    assert!(denial(&no_category, &purchase()).is_some());
    assert!(denial(&no_category, &route("search").not_applicable("category")).is_some());
}

#[test]
fn datatypes_identifier_and_privileges_are_enforced() {
    let cases = [
        ("datatypes", json!(["a"]), "datatype"),
        ("identifier", json!("a"), "identifier"),
        ("privileges", json!(["a"]), "privilege"),
    ];
    for (field, value, fact) in cases {
        let work = instance(work_with(field, value));
        assert_eq!(denial(&work, &purchase()).unwrap(), field);
        assert_eq!(denial(&work, &purchase().text(fact, "b")).unwrap(), field);
        assert_eq!(denial(&work, &purchase().text(fact, "a")), None);
    }
}

#[test]
fn a_window_on_the_clock_starts_and_ends_the_instance() {
    let permits = |time| work().evaluate(&purchase(), at(time)).is_ok();
    let times = [
        "2027-01-03T23:59:59Z",
        "2027-01-04T00:00:00Z",
        "2027-01-08T17:59:59Z",
        "2027-01-08T18:00:00Z",
    ];
    assert_eq!(times.map(permits), [false, true, true, false]);
    assert_eq!(work().ends_at(), Some(at("2027-01-08T18:00:00Z")));
}

#[test]
fn a_window_on_a_fact_bounds_the_event_and_not_the_clock() {
    let window = json!({"start": "2027-03-01T09:00:00Z", "end": "2027-03-01T17:00:00Z"});
    let calendar = bounded("calendar_access", json!({"event_window": window}));
    let event = |end| {
        Behaviour::new("calendar_access", "create")
            .fact("event_time", Fact::Times(vec![at("2027-03-01T16:00:00Z"), at(end)]))
    };
    assert_eq!(denial(&calendar, &event("2027-03-01T17:00:00Z")), None);
    assert!(denial(&calendar, &event("2027-03-01T17:00:01Z")).is_some());
    assert_eq!(calendar.ends_at(), None);
}

#[test]
fn a_prefix_matches_whole_plain_segments() {
    let base = "https://bank.example";
    let paths = bounded("document_access", json!({"folders": ["/team/q1"]}));
    let uris = bounded(PAYOUTS_ID, json!({"accounts": [format!("{base}/team/q1/")]}));
    let permits = |path: &str| {
        let by_path = Behaviour::new("document_access", "read").text("path", path);
        let by_uri = Behaviour::new(PAYOUTS_ID, "pay").text("account", format!("{base}{path}"));
        [denial(&paths, &by_path).is_none(), denial(&uris, &by_uri).is_none()]
    };
    for rest in ["", "/", "/plan.txt", "/a/.hidden", "/my%20plan"] {
        assert_eq!(permits(&format!("/team/q1{rest}")), [true; 2], "{rest}");
    }
    let tricks = [
        "0",
        "/..",
        "/../q1/a",
        "/./a",
        "//a",
        "/%2e%2E/a",
        "/..%2fa",
        "/%252e%252e/a",
        "/..;/a",
        "/..\\a",
        "/%c0%ae%c0%ae",
        "/a%00",
        "/．．/a",
        "/%u002e%u002e",
        "/..%20/a",
    ];
    for rest in tricks {
        assert_eq!(permits(&format!("/team/q1{rest}")), [false; 2], "{rest}");
    }
    assert_eq!(permits("/team"), [false; 2]);
    let host = bounded(PAYOUTS_ID, json!({"accounts": [base]}));
    for other in [
        "https://bank.example.other.example/",
        "https://bank.example:8443/",
        "http://bank.example/",
    ] {
        assert!(denial(&host, &Behaviour::new(PAYOUTS_ID, "pay").text("account", other)).is_some());
    }
}

#[test]
fn a_flag_withholds_one_permission() {
    let permits = |allowed: bool, used| {
        let behaviour = Behaviour::new("document_access", "save").fact("shares", Fact::Flag(used));
        denial(&bounded("document_access", json!({"sharing": allowed})), &behaviour).is_none()
    };
    assert_eq!(
        [permits(false, false), permits(false, true), permits(true, true)],
        [true, false, true]
    );
}

#[test]
fn a_ceiling_bounds_each_behaviour_and_charges_nothing() {
    let payouts = bounded(PAYOUTS_ID, json!({"each": usd(50)}));
    let pay = |amount| {
        payouts.evaluate(&Behaviour::new(PAYOUTS_ID, "pay").fact("amount", money(amount)), now())
    };
    assert_eq!(pay("50 USD"), Ok(vec![]));
    assert_eq!(
        pay("50.000001 USD").unwrap_err().to_string(),
        "`boundary.each` allows at most 50.00 USD at a time, and this needs 50.000001 USD"
    );
}

#[test]
fn a_rate_is_charged_to_the_current_utc_period() {
    let periods = [
        ("minute", "04T12:30", "04T12:31"),
        ("hour", "04T12:00", "04T13:00"),
        ("day", "04T00:00", "05T00:00"),
    ];
    for (period, start, end) in periods {
        let usage =
            bounded("service_usage", json!({"quota": 9, "rate": {"value": 3, "period": period}}));
        let calls =
            |count| Behaviour::new("service_usage", "call").fact("calls", Fact::Count(count));
        let charges = usage.evaluate(&calls(1), now()).unwrap();
        let [quota, rate] = charges.as_slice() else { panic!("{charges:?}") };
        assert_eq!(
            rate.period,
            Some((at(&format!("2027-01-{start}Z")), at(&format!("2027-01-{end}Z"))))
        );
        assert_eq!([rate.render(rate.amount), rate.render(rate.limit)], ["1 call", "3 calls"]);
        assert_eq!(rate.to_json(rate.amount), json!({"value": 1, "period": period}));
        assert_eq!(quota.to_json(quota.limit), json!(9));
        assert!(denial(&usage, &calls(u64::MAX)).is_some());
    }
}

#[test]
fn the_covering_instance_permits_the_behaviour_and_no_more() {
    let covering = |behaviour: &Behaviour| {
        let instance =
            work().schema_type().covering(behaviour, now(), SignedDuration::from_hours(1));
        instance.map_or(Value::Null, |instance| instance.to_json())
    };
    let expected = json!({
        "type": SHOPPING, "domain": "ecommerce", "actions": ["purchase"], "locations": [SHOP],
        "boundary": {
            "total_amount_limit": usd(899),
            "operations": ["ecommerce.purchase"],
            "category": ["computers"],
            "merchant": [SHOP],
            "time_window": {"start": "2027-01-04T12:30:15Z", "end": "2027-01-04T13:30:15Z"},
        },
    });
    assert_eq!(covering(&purchase()), expected);
    assert_eq!(covering(&route("purchase")), Value::Null);
    assert_eq!(covering(&purchase().text("amount", "lots")), Value::Null);
}
