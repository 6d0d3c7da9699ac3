use sayso_bounds::{Behaviour, Guardrail};
use serde_json::json;

use crate::samples::*;

fn cap(dollars: u32) -> Guardrail {
    guardrail(json!({"total_amount_limit": usd(dollars)}))
}

#[test]
fn a_guardrail_has_only_a_type_and_a_boundary_with_fields() {
    let fault = |json| types().guardrail(&json).unwrap_err().path().to_owned();
    assert_eq!(fault(json!({"type": SHOPPING, "boundary": {}})), "boundary");
    assert_eq!(fault(json!({"type": SHOPPING})), "boundary");
    assert_eq!(
        fault(json!({"type": SHOPPING, "domain": "a", "boundary": {"category": []}})),
        "domain"
    );
}

#[test]
fn an_instance_must_have_and_keep_within_each_field_of_a_guardrail() {
    let error = work().within_guardrail(&cap(999)).unwrap_err();
    assert_eq!(error.to_string(), "`boundary.total_amount_limit` must come to at most 999.00 USD");
    let unlimited = bounded(SHOPPING, json!({"category": ["toys"]}));
    assert_eq!(unlimited.within_guardrail(&cap(999)).unwrap_err().path(), error.path());
}

#[test]
fn a_guardrail_bounds_only_its_own_fields_and_type() {
    assert_eq!(work().within_guardrail(&cap(1000)), Ok(()));
    assert_eq!(bounded("service_usage", json!({"quota": 5})).within_guardrail(&cap(1)), Ok(()));
}

#[test]
fn a_proposed_guardrail_must_fit_the_administrative_one() {
    assert_eq!(cap(500).within_guardrail(&cap(1000)), Ok(()));
    for proposed in [cap(1001), guardrail(json!({"category": ["toys"]}))] {
        assert_eq!(
            proposed.within_guardrail(&cap(1000)).unwrap_err().path(),
            "boundary.total_amount_limit"
        );
    }
    let other =
        types().guardrail(&json!({"type": "service_usage", "boundary": {"quota": 5}})).unwrap();
    assert_eq!(other.within_guardrail(&cap(1)), Ok(()));
    assert_eq!(other.within(&cap(1)).unwrap_err().path(), "type");
}

#[test]
fn a_resources_own_guardrail_judges_behaviours() {
    let own = guardrail(json!({"total_amount_limit": usd(50), "category": ["computers"]}));
    assert_eq!(own.evaluate(&purchase(), now()).unwrap()[0].limit, 50_000_000);
    let toys = purchase().text("category", "toys");
    assert_eq!(own.evaluate(&toys, now()).unwrap_err().path(), "boundary.category");
    assert_eq!(own.evaluate(&Behaviour::new("service_usage", "call"), now()), Ok(vec![]));
}

#[test]
fn filling_from_guardrails_takes_the_tightest_and_never_widens() {
    let operations = guardrail(
        json!({"operations": ["ecommerce.purchase", "travel.book"], "category": ["toys", "books"]}),
    );
    let guardrails = [cap(900), cap(300), cap(600), operations];
    let mut draft = bounded(SHOPPING, json!({"category": ["toys"]}));
    draft.fill_from(&guardrails).unwrap();
    let expected = json!({"category": ["toys"], "total_amount_limit": usd(300), "operations": ["ecommerce.purchase"]});
    assert_eq!(draft.to_json()["boundary"], expected);

    let mut empty = bounded(SHOPPING, json!({}));
    empty.fill_from(&guardrails).unwrap();
    assert_eq!(empty.to_json()["boundary"], json!({}));
}
