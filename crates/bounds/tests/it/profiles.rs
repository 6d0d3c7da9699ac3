use sayso_bounds::Profile;
use serde_json::{Value, json};

use crate::samples::*;

fn purchasing() -> Profile {
    let mut profile = Profile::new(SHOPPING, "https://auth.example".parse().unwrap());
    let required = ["total_amount_limit", "operations"];
    profile.constraints = work().schema_type().profile_constraints(&required, &route("purchase"));
    profile
}

fn with_constraints(constraints: Value) -> Profile {
    let mut profile = purchasing();
    profile.constraints = constraints;
    profile
}

#[test]
fn a_profile_keeps_its_wire_form() {
    let least = json!({"schema_type": SHOPPING, "auth_server": "https://auth.example"});
    let most = json!({
        "schema_type": SHOPPING, "auth_server": "https://auth.example", "confirmation_required": true,
        "required_scope": ["orders.write"], "required_claims": ["sub"],
        "constraints": {"boundary.operations": {"type": "array", "enum": ["ecommerce.purchase"], "required": true}},
    });
    for document in [least, most] {
        let profile: Profile = serde_json::from_value(document.clone()).unwrap();
        assert_eq!(json!(profile), document);
        assert_eq!(profile.check(&work()), Ok(()));
    }
}

#[test]
fn constraints_come_from_the_type_and_the_route() {
    let constraints = purchasing().constraints;
    let total = json!({"type": "object", "description": "Spending", "required": true});
    assert_eq!(constraints["boundary.total_amount_limit"], total);
    assert_eq!(constraints["boundary.operations"]["enum"], json!(["ecommerce.purchase"]));
    assert_eq!(constraints["boundary.merchant"]["required"], false);
    assert_eq!(constraints["domain"]["enum"], json!(["ecommerce"]));
    assert_eq!(constraints.get("boundary.category"), None);
}

#[test]
fn what_a_profile_requires_is_enforced() {
    assert_eq!(purchasing().check(&work()), Ok(()));
    let cases = [
        ("boundary.total_amount_limit", Value::Null),
        ("boundary.operations", json!(["ecommerce.search"])),
    ];
    for (path, value) in cases {
        assert_eq!(purchasing().check(&instance(work_with(path, value))).unwrap_err().path(), path);
    }
    assert_eq!(
        purchasing().check(&bounded("service_usage", json!({}))).unwrap_err().path(),
        "type"
    );
    let misspelt = work().schema_type().profile_constraints(&["total"], &route("purchase"));
    for constraints in [misspelt, json!({"domain": {"type": "array"}}), json!({"domain": 1})] {
        assert!(with_constraints(constraints).check(&work()).is_err());
    }
}

#[test]
fn an_agent_builds_a_conforming_instance_under_its_ceiling() {
    let mut expected = work_with("boundary.operations", json!(["ecommerce.purchase"]));
    expected["actions"] = json!(["purchase"]);
    assert_eq!(purchasing().instance(&work()).unwrap().to_json(), expected);

    let built = purchasing().instance(&bounded(SHOPPING, json!({"total_amount_limit": usd(20)})));
    let boundary = json!({"total_amount_limit": usd(20), "operations": ["ecommerce.purchase"], "merchant": [SHOP]});
    assert_eq!(built.unwrap().to_json()["boundary"], boundary);
}

#[test]
fn a_profile_cannot_lift_the_ceiling() {
    let greedy = [
        ("boundary.category", json!("jewels")),
        ("boundary.total_amount_limit", usd(9999)),
        ("boundary.total_amount_limit.value", json!(9999)),
    ];
    for (path, value) in greedy {
        let profile = with_constraints(json!({path: {"enum": [value], "required": true}}));
        assert_eq!(profile.instance(&work()).unwrap_err().path(), path);
    }
    let no_budget = instance(work_with("boundary.total_amount_limit", Value::Null));
    assert_eq!(
        purchasing().instance(&no_budget).unwrap_err().path(),
        "boundary.total_amount_limit"
    );
    let planted = with_constraints(json!({"work_id": {"enum": ["planted"]}}));
    assert_eq!(planted.instance(&work()).unwrap().work_id(), None);
    let adding = with_constraints(json!({"boundary.category": {"enum": ["toys"]}}));
    assert!(adding.instance(&bounded(SHOPPING, json!({}))).is_err());
}
