use serde_json::{Value, json};

use crate::samples::*;

const MAX_INSTANCE_BYTES: usize = 16 * 1024;
const MAX_LIST_ITEMS: usize = 100;
const MAX_STRING_CHARS: usize = 512;

fn fault(json: &Value) -> Option<String> {
    types().instance(json).err().map(|invalid| invalid.path().to_owned())
}

#[test]
fn an_unknown_missing_or_bad_field_is_named_by_its_path() {
    let cases = [
        ("type", json!("unheard_of")),
        ("type", Value::Null),
        ("domain", Value::Null),
        ("domain", json!(" ")),
        ("boundary", Value::Null),
        ("boundary", json!([])),
        ("script", json!("1 + 1")),
        ("work_id", json!(7)),
        ("identifier", json!(["one"])),
        ("actions", json!("purchase")),
        ("boundary.when", json!({"if": true})),
        ("boundary.total_amount_limit.note", json!("x")),
        ("boundary.total_amount_limit.currency", json!("usd")),
        ("boundary.total_amount_limit.currency", Value::Null),
        ("boundary.total_amount_limit.value", json!("10")),
        ("boundary.total_amount_limit.value", json!(-0.01)),
        ("boundary.total_amount_limit.value", json!(0.0000001)),
        ("boundary.total_amount_limit.value", json!(1_000_000_000_001_u64)),
        ("boundary.total_amount_limit.value", json!(1e300)),
        ("boundary.time_window.zone", json!("UTC")),
        ("boundary.time_window.start", Value::Null),
        ("boundary.time_window.end", json!("2027-01-04T00:00:00Z")),
    ];
    for (path, value) in cases {
        assert_eq!(fault(&work_with(path, value)).as_deref(), Some(path));
    }
    assert_eq!(fault(&json!("text")).unwrap(), "authorization_details");
}

#[test]
fn a_bad_item_is_named_by_its_index() {
    let cases = [
        ("actions", json!(["search", "purchase", 3]), 2),
        ("locations", json!(["shop"]), 0),
        ("boundary.category", json!(["toys", "a\u{202e}b"]), 1),
        ("boundary.category", json!(["a\nb"]), 0),
        ("boundary.category", json!([{"matches": ".*"}]), 0),
        ("boundary.merchant", json!(["https://shop.example@other.example"]), 0),
        ("boundary.merchant", json!(["https://shop.example/a/../b"]), 0),
    ];
    for (path, value, index) in cases {
        assert_eq!(fault(&work_with(path, value)), Some(format!("{path}[{index}]")));
    }
}

#[test]
fn counts_rates_and_flags_have_their_own_shapes() {
    let cases = [
        ("service_usage", json!({"quota": 1.5}), "boundary.quota"),
        ("service_usage", json!({"quota": -1}), "boundary.quota"),
        ("service_usage", json!({"rate": {"value": 5}}), "boundary.rate.period"),
        ("service_usage", json!({"rate": {"value": 5, "period": "year"}}), "boundary.rate.period"),
        ("document_access", json!({"sharing": "yes"}), "boundary.sharing"),
        ("document_access", json!({"folders": ["/a/../b"]}), "boundary.folders[0]"),
    ];
    for (id, boundary, path) in cases {
        assert_eq!(fault(&json!({"type": id, "boundary": boundary})).unwrap(), path);
    }
}

#[test]
fn times_are_rfc_3339_and_nothing_looser() {
    let is_valid =
        |time: &str| fault(&work_with("boundary.time_window.end", time.into())).is_none();
    for time in ["2027-02-01T00:00:00.25Z", "2027-02-01t00:00:00z", "2027-02-01T00:00:00-05:30"] {
        assert!(is_valid(time), "{time}");
    }
    let endings = [
        "",
        "T00:00Z",
        "T00:00:00",
        " 00:00:00Z",
        "T00:00:00+02",
        "T00:00:00+24:00",
        "T12:00:60Z",
        "T24:00:00Z",
        "T00:00:00Z[UTC]",
    ];
    for ending in endings {
        assert!(!is_valid(&format!("2027-02-01{ending}")), "{ending}");
    }
}

#[test]
fn an_amount_is_refused_rather_than_rounded() {
    let text = work_json().to_string().replace("1000", "0.30000000000000000001");
    let parsed = sayso_protocol::json::parse(text.as_bytes()).unwrap();
    assert_eq!(fault(&parsed).unwrap(), "boundary.total_amount_limit.value");
    for value in [json!(0), json!(0.000001), json!(1e12)] {
        assert_eq!(fault(&work_with("boundary.total_amount_limit.value", value)), None);
    }
}

#[test]
fn operations_agree_with_the_domain_and_the_actions() {
    let agrees = |operation: &str, action: &str| {
        let mut json = work_with("boundary.operations", json!([operation]));
        json["actions"] = json!([action]);
        fault(&json).inspect(|path| assert_eq!(path, "boundary.operations[0]")).is_none()
    };
    assert!(["cart.add", "cart", "add"].iter().all(|action| agrees("ecommerce.cart.add", action)));
    for operation in
        ["ecommerce.refund", "travel.search", "ecommerces.search", "ecommerce.research", "search"]
    {
        assert!(!agrees(operation, "search"), "{operation}");
    }
    let mut work = work();
    assert_eq!(work.set_actions(&["search".into()]).unwrap_err().path(), "boundary.operations[1]");
    assert_eq!(work.to_json(), work_json());
}

#[test]
fn limits_on_size_hold_exactly() {
    let categories = |items: Vec<String>| work_with("boundary.category", json!(items));
    assert_eq!(fault(&categories(vec!["a".into(); MAX_LIST_ITEMS])), None);
    assert_eq!(
        fault(&categories(vec!["a".into(); MAX_LIST_ITEMS + 1])).unwrap(),
        "boundary.category"
    );
    assert_eq!(fault(&categories(vec!["é".repeat(MAX_STRING_CHARS)])), None);
    assert!(fault(&categories(vec!["a".repeat(MAX_STRING_CHARS + 1)])).is_some());

    let mut items = vec!["a".repeat(390); 40];
    items[0] += &"a".repeat(100);
    items.push("a".repeat(MAX_INSTANCE_BYTES - categories(items.clone()).to_string().len() - 3));
    let mut largest = instance(categories(items.clone()));
    largest.set_work_id(Some("assigned-later"));
    assert_eq!(fault(&largest.to_json()), None);
    items[1].push('a');
    assert_eq!(fault(&categories(items)).unwrap(), "authorization_details");
}

#[test]
fn an_error_is_short_and_fit_for_an_error_description() {
    let name = format!("\"\\é\n{}", "x".repeat(5000));
    let message = types().instance(&work_with(&name, json!(1))).unwrap_err().to_string();
    assert!(message.len() < 400, "{message}");
    assert!(message.bytes().all(|byte| matches!(byte, b' ' | b'!' | b'#'..=b'[' | b']'..=b'~')));
}

#[test]
fn common_and_framework_fields_are_carried_unchanged() {
    let mut json = work_with("datatypes", json!(["orders"]));
    json["identifier"] = "cart-1".into();
    json["privileges"] = json!(["buyer"]);
    json["evidence_ref"] = "record".into();
    let mut work = instance(json.clone());
    assert_eq!(work.to_json(), json);

    work.set_work_id(Some("id"));
    work.set_work_ref(Some("ref"));
    work.set_locations(&["https://other.example".parse().unwrap()]).unwrap();
    let mut read_back = instance(work.to_json());
    assert_eq!(
        [read_back.work_id(), read_back.work_ref(), read_back.evidence_ref()],
        [Some("id"), Some("ref"), Some("record")]
    );
    assert!(read_back.locations().unwrap()[0].is("https://other.example/"));
    read_back.set_evidence_ref(None);
    assert_eq!(read_back.evidence_ref(), None);
}

#[test]
fn debug_output_holds_no_bounds() {
    let output = format!("{:?} {:?}", work(), guardrail(json!({"category": ["computers"]})));
    assert!(output.contains(SHOPPING) && !output.contains("computers"));
}
