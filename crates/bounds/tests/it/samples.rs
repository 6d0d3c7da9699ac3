//! Types, instances and behaviours that the example tests share.

use jiff::Timestamp;
use sayso_bounds::{Behaviour, Fact, Guardrail, Instance, SchemaType, Types};
use serde_json::{Value, json};

pub const SHOPPING: &str = "transaction_authority";
pub const SHOP: &str = "https://shop.example";

pub const EXAMPLES: [&str; 3] = [
    include_str!("../../../../examples/types/calendar.toml"),
    include_str!("../../../../examples/types/documents.toml"),
    include_str!("../../../../examples/types/service-usage.toml"),
];

/// The operators that no shipped type uses.
const PAYOUTS: &str = r#"
id = "https://bank.example/types/payouts"
title = "Payouts"
boundary.each = { operator = "ceiling", holds = "money", fact = "amount", label = "Each", open = "Any size." }
boundary.daily = { operator = "rate", holds = "money", fact = "amount", label = "Pace", open = "Any pace." }
boundary.accounts = { operator = "prefix", holds = "uri", fact = "account", label = "Accounts", open = "Any account." }
"#;
pub const PAYOUTS_ID: &str = "https://bank.example/types/payouts";

const PLAIN: &str = r#"
id = "account_information"
title = "Account information"
fields.purpose = { label = "Purpose" }
"#;

pub fn types() -> Types {
    let mut types = Types::builtin();
    for file in EXAMPLES.into_iter().chain([PAYOUTS, PLAIN]) {
        types.add(SchemaType::parse(file).unwrap()).unwrap();
    }
    types
}

pub fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

/// A Monday.
pub fn now() -> Timestamp {
    at("2027-01-04T12:30:15Z")
}

pub fn usd(value: impl Into<Value>) -> Value {
    json!({"value": value.into(), "currency": "USD"})
}

pub fn money(text: &str) -> Fact {
    Fact::Money(text.parse().unwrap())
}

pub fn texts(values: &[&str]) -> Fact {
    Fact::Text(values.iter().map(|value| value.to_string()).collect())
}

pub fn work_json() -> Value {
    json!({
        "type": SHOPPING,
        "domain": "ecommerce",
        "transaction_id": "urn:uuid:1",
        "actions": ["search", "purchase"],
        "locations": [SHOP],
        "boundary": {
            "total_amount_limit": usd(1000),
            "operations": ["ecommerce.search", "ecommerce.purchase"],
            "category": ["computers"],
            "merchant": [SHOP],
            "time_window": {"start": "2027-01-04T00:00:00Z", "end": "2027-01-08T18:00:00Z"},
        },
    })
}

/// The work with the member at a dotted path replaced, or removed if `value` is null.
pub fn work_with(path: &str, value: Value) -> Value {
    let mut work = work_json();
    let mut names = path.split('.');
    let last = names.next_back().unwrap();
    let members = names.fold(&mut work, |json, name| &mut json[name]).as_object_mut().unwrap();
    match value {
        Value::Null => members.remove(last),
        value => members.insert(last.into(), value),
    };
    work
}

pub fn instance(json: Value) -> Instance {
    types().instance(&json).unwrap()
}

pub fn work() -> Instance {
    instance(work_json())
}

pub fn bounded(id: &str, boundary: Value) -> Instance {
    let mut json = json!({"type": id, "boundary": boundary});
    if id == SHOPPING {
        json["domain"] = "ecommerce".into();
    }
    instance(json)
}

pub fn guardrail(boundary: Value) -> Guardrail {
    types().guardrail(&json!({"type": SHOPPING, "boundary": boundary})).unwrap()
}

/// What a route knows before it sees a request.
pub fn route(action: &str) -> Behaviour {
    Behaviour::new(SHOPPING, action)
        .location(SHOP.parse().unwrap())
        .text("operation", format!("ecommerce.{action}"))
        .text("merchant", SHOP)
}

pub fn purchase() -> Behaviour {
    route("purchase").text("category", "computers").fact("amount", money("899 USD"))
}

/// The path of the field that denies the behaviour.
pub fn denial(instance: &Instance, behaviour: &Behaviour) -> Option<String> {
    instance.evaluate(behaviour, now()).err().map(|violation| violation.path().to_owned())
}

pub fn judge(schema: &SchemaType) -> impl Fn(&Value) -> bool + use<> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.enable_format_assertions();
    compiler.add_resource("urn:test:type", schema.json_schema()).unwrap();
    let index = compiler.compile("urn:test:type", &mut schemas).unwrap();
    move |value| schemas.validate(value, index).is_ok()
}
