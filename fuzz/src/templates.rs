//! An input is a route's table, a request's head, its body, and the answer to every lookup. An input
//! of one line is a template.

use std::sync::LazyLock;

use http::uri::PathAndQuery;
use sayso_gateway::fuzzing::{Inspected, Inspection, Lookup, Need, Rehearsal, Template};
use sayso_guard::fuzzing::{reason_and_fields, unchecked_caller};
use sayso_guard::{Caller, Step, quote};
use sayso_protocol::detail::{Field, FieldKind};
use sayso_protocol::json;
use serde_json::{Value, json};

use crate::routing::{RUNTIME, Routed, api, route};
use crate::text::{assert_visible, decoded, has_dot_segment, parts};

/// Stands for a value that a route may hide.
const SECRET: &str = "s3cret";

static CALLER: LazyLock<Caller> = LazyLock::new(|| {
    let claims = json!({
        "iss": "https://auth.example", "aud": "https://shop.example", "sub": "person",
        "client_id": "agent", "scope": "", "iat": 0, "exp": 0, "jti": "1",
    });
    unchecked_caller(serde_json::from_value(claims).expect("valid claims"))
});

pub fn check(input: &str) {
    if !input.contains('\n') {
        return check_template(input);
    }
    let [table, head, body, answer] = parts(input);
    let Some(api) = api(&format!("[[route]]\n{table}")) else { return };
    let Some(Routed { route, values, head, body }) = route(&api, head, body) else { return };
    let Some(route) = &route.inspection else { return };
    let Ok((_, request)) = RUNTIME.block_on(Inspected::read(route, values, head, body)) else {
        return;
    };
    let answer = json::parse(answer.as_bytes()).unwrap_or_default();
    let elsewhere = answer.to_string();
    let Rehearsal { lookups, step } = Rehearsal::of(route, &request, &CALLER, answer);
    for (name, target) in lookups {
        if let Lookup::Path(template) = &route.lookups[&name] {
            check_lookup(template, &target);
        }
    }
    if let Some(step) = step {
        check_step(route, &request, &step, &elsewhere);
    }
}

fn filled(template: &Template, value: impl Fn(&str) -> String) -> String {
    let Ok(text) = template.render(|it| Ok::<_, std::convert::Infallible>(value(&it.written)));
    text
}

fn check_template(written: &str) {
    let Ok(template) = Template::try_from(written.to_owned()) else { return };
    let braced = |template: &Template| filled(template, |selector| format!("{{{selector}}}"));
    let printed = braced(&template);
    let unspaced = |text: &str| text.replace(char::is_whitespace, "");
    assert_eq!(unspaced(&printed), unspaced(written), "nothing is lost");
    assert_eq!(braced(&Template::try_from(printed.clone()).expect("its own output")), printed);
}

/// Values cannot change where a lookup goes.
fn check_lookup(template: &Template, target: &str) {
    let sample = filled(template, |_| "x".to_owned());
    let dividers =
        |text: &str| String::from_iter(text.matches(['/', '\\', '?', '&', '=', ';', '#']));
    assert_eq!(dividers(target), dividers(&sample));
    let target: PathAndQuery = target.parse().expect("a request target");
    // Dots and escapes that the operator wrote can join with a value.
    if !sample.contains(['.', '%']) {
        assert!(!has_dot_segment(&decoded(target.path())));
    }
}

fn check_step(route: &Inspection, request: &Inspected, step: &Step, answer: &str) {
    let (Need::Approval(ask) | Need::Bounds(_, Some(ask))) = &route.need else { return };
    let own_words = filled(&ask.reason, |_| String::new());
    let (reason, fields) = reason_and_fields(step);
    let mut shown = fields.iter().fold(String::new(), |all, it| all + &it.name + &it.line());
    if own_words.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        assert_visible(reason);
        let unescaped = reason.replace("⟦“⟧", "").replace("⟦”⟧", "");
        let quotes = String::from_iter(unescaped.matches(['“', '”']));
        assert!(quotes.replace("“”", "").is_empty(), "no value closes its own quotes");
    }
    assert_visible(&shown);
    shown += reason;

    let mut leaves = Vec::new();
    // The name of a record that was looked up can stand for its path segment.
    let names_record = ask.reason.selectors().any(|it| route.lookups.contains_key(&it.source));
    for (name, source) in request.sources() {
        if name != "path" || !names_record {
            collect_strings(source, &mut leaves);
        }
    }
    if route.hide.is_empty() && !fields.iter().any(is_collapsed) {
        for leaf in &leaves {
            assert!(shown.contains(&quote(leaf)), "the person is not shown {leaf:?}");
        }
    }
    let mut hidden = Vec::new();
    route
        .hide
        .iter()
        .flat_map(|it| request.select(it))
        .for_each(|it| collect_strings(it, &mut hidden));
    let everything =
        format!("{}{answer}", json!(Vec::from_iter(request.sources().map(|(_, source)| source))));
    if hidden.contains(&SECRET) && everything.matches("cret").count() == 1 {
        assert!(own_words.contains(SECRET) || !shown.contains(&quote(SECRET)), "{shown}");
    }
}

/// A list or an object that is shown as one value.
fn is_collapsed(field: &Field) -> bool {
    field.kind == FieldKind::Json && field.value.contains('\n')
}

fn collect_strings<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => found.push(text),
        Value::Array(items) => items.iter().for_each(|it| collect_strings(it, found)),
        Value::Object(members) => members.values().for_each(|it| collect_strings(it, found)),
        _ => {}
    }
}
