//! An input is the lines of a plan, those of a task, and the arguments of a call of `send`.

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use sayso_bounds::{Behaviour, Instance, Types, is_under};
use sayso_guard::internal::more;
use sayso_protocol::json;
use serde_json::{Value, json};
use url::Url;

use crate::laws::{NOW, check_subset};
use crate::text::{assert_quotable, decoded, has_dot_segment, parts};

static TYPES: LazyLock<Types> = LazyLock::new(Types::builtin);

pub fn check(input: &str) {
    let texts: [&str; 3] = parts(input);
    check_prefix(texts[0], texts[1]);
    let [lines, task, arguments] = texts.map(|it| json::parse(it.as_bytes()).unwrap_or_default());
    let behaviour = Behaviour::call("send", arguments.clone());
    if let Some(offered) =
        more::by_default("send", &arguments, &[]).and_then(|it| plan(&json!([it])))
    {
        offered.within(&offered).expect("subset is reflexive");
    }
    let Some(parent) = plan(&lines) else { return };
    parent.within(&parent).expect("subset is reflexive");
    assert!(
        parent.describe(NOW, &TimeZone::UTC).rows.len() >= parent.planned_calls().len(),
        "each line is shown"
    );
    if let Ok(charges) = parent.evaluate(&behaviour, NOW) {
        assert!(charges.iter().any(|it| it.amount > 0), "a call is counted");
        assert!(charges.iter().all(|it| it.amount >= 0), "no call gives anything back");
    }
    if let Some(child) = plan(&task).filter(|it| it.within(&parent).is_ok()) {
        check_subset(&child, &parent, &behaviour);
    }
}

fn plan(lines: &Value) -> Option<Instance> {
    let read = TYPES.instance(&json!({"type": "api_calls", "boundary": {"calls": lines}}));
    read.inspect_err(|it| assert_quotable(&it.to_string())).ok()
}

/// What is under a prefix stays there for a file system and for a URL parser.
fn check_prefix(prefix: &str, value: &str) {
    let line = json!([{"call": "send", "where": {"path": {"prefix": prefix}}}]);
    if plan(&line).is_none() || !is_under(value, prefix) {
        return;
    }
    let path = value.split(['?', '#']).next().unwrap_or_default();
    assert!(!has_dot_segment(path) && !has_dot_segment(&decoded(path)));
    if let (Ok(prefix), Ok(value)) = (Url::parse(prefix), Url::parse(value)) {
        assert_eq!(prefix.host(), value.host());
        assert!(value.path().starts_with(prefix.path().trim_end_matches('/')));
    }
}
