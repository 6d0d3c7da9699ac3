use serde_json::{Value, json};

use crate::samples::*;

fn excess(path: &str, value: Value) -> Option<String> {
    instance(work_with(path, value)).within(&work()).err().map(|invalid| invalid.path().to_owned())
}

#[test]
fn a_child_may_narrow_any_field() {
    let cases = [
        ("boundary.total_amount_limit.value", json!(999.99)),
        ("boundary.operations", json!(["ecommerce.search"])),
        ("boundary.category", json!([])),
        ("boundary.merchant", json!(["https://shop.example/"])),
        ("boundary.time_window.end", json!("2027-01-08T19:00:00+01:00")),
        ("locations", json!(["https://shop.example/"])),
        ("datatypes", json!(["orders"])),
        ("transaction_id", json!("another")),
        ("work_id", json!("any")),
    ];
    for (path, value) in cases {
        assert_eq!(excess(path, value), None);
    }
}

#[test]
fn a_child_that_widens_or_omits_a_field_is_told_which() {
    let cases = [
        ("boundary.total_amount_limit", usd(1000.000001), ""),
        ("boundary.total_amount_limit.currency", json!("EUR"), ""),
        ("boundary.category", json!(["computers", "toys"]), "[1]"),
        ("boundary.category", json!(["*"]), "[0]"),
        ("boundary.time_window.start", json!("2027-01-03T00:00:00Z"), ""),
        ("boundary.time_window.end", json!("2027-01-08T18:00:01Z"), ""),
        ("boundary.merchant", Value::Null, ""),
        ("actions", json!(["search", "purchase", "refund"]), "[2]"),
        ("locations", json!(["https://other.example"]), "[0]"),
        ("locations", Value::Null, ""),
    ];
    for (path, value, index) in cases {
        assert_eq!(excess(path, value), Some(format!("{path}{index}")));
    }
    let in_domain = |domain| instance(json!({"type": SHOPPING, "domain": domain, "boundary": {}}));
    assert_eq!(in_domain("travel").within(&in_domain("ecommerce")).unwrap_err().path(), "domain");
    assert_eq!(bounded("service_usage", json!({})).within(&work()).unwrap_err().path(), "type");
}

#[test]
fn only_an_empty_boundary_is_within_an_empty_one() {
    let empty = bounded(SHOPPING, json!({}));
    assert_eq!(empty.within(&empty), Ok(()));
    assert_eq!(work().within(&empty).unwrap_err().path(), "boundary");
}

#[test]
fn rates_compare_by_the_most_that_they_could_allow() {
    let rate = |value: u32, period: &str| {
        bounded("service_usage", json!({"rate": {"value": value, "period": period}}))
    };
    let fits = |(value, period)| rate(value, period).within(&rate(120, "hour")).is_ok();
    assert_eq!(
        [(2, "minute"), (3, "minute"), (120, "day"), (121, "day")].map(fits),
        [true, false, true, false]
    );
}

#[test]
fn prefixes_and_flags_narrow() {
    let documents = |folder: &str, sharing: bool| {
        bounded("document_access", json!({"folders": [folder], "sharing": sharing}))
    };
    let fits =
        |(folder, sharing)| documents(folder, sharing).within(&documents("/team", false)).is_ok();
    let children = [("/team/q1", false), ("/teams", false), ("/", false), ("/team", true)];
    assert_eq!(children.map(fits), [true, false, false, false]);
}

#[test]
fn a_derived_instance_inherits_what_it_omits_but_never_its_boundary() {
    let mut parent = work();
    parent.set_work_id(Some("parent"));
    let mut request = json!({"type": SHOPPING, "boundary": work_json()["boundary"]});
    assert_eq!(types().derived(&request, &parent).unwrap().to_json(), work_json());

    request["domain"] = "ecommerce".into();
    let mut child = instance(request.clone());
    child.inherit(&parent).unwrap();
    assert_eq!(child.to_json(), work_json());

    request["boundary"].as_object_mut().unwrap().remove("category");
    assert_eq!(types().derived(&request, &parent).unwrap_err().path(), "boundary.category");
}
