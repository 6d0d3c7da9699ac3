//! An input is a route's table, a request's head, its body, and the answer to every lookup. An input
//! of one line is a template.

use std::sync::{LazyLock, Mutex};

use http::uri::PathAndQuery;
use sayso_gateway::Api;
use sayso_gateway::fuzzing::{
    Branch, Inspected, Lookup, LookupSource, Need, NotFound, Template, call, gather,
};
use sayso_guard::internal::unchecked_caller;
use sayso_guard::{Caller, Step, quote};
use sayso_net::FetchError;
use sayso_protocol::detail::{Detail, Field, FieldKind};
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
    let Some(inspection) = route.treatment.inspection() else { return };
    let [route] = inspection.branches.as_slice() else { return };
    let Ok(read) = RUNTIME.block_on(call(&api, inspection, values, head, body)) else { return };
    let call = read.call;
    let answer = json::parse(answer.as_bytes()).unwrap_or_default();
    let upstream = Upstream { api: &api, answer, asked: Mutex::default() };
    let rule = RUNTIME.block_on(gather(&call, &upstream, false)).map(|(rule, _)| rule);
    for target in upstream.asked.lock().expect("no panic").iter() {
        check_lookup(route, target);
    }
    for step in rule.iter().flat_map(|rule| rule.steps()) {
        check_step(route, &call.parts[0].1, step, &upstream.answer.to_string());
    }
}

/// Gives every lookup the same answer.
struct Upstream<'a> {
    api: &'a Api,
    answer: Value,
    asked: Mutex<Vec<String>>,
}

impl LookupSource for Upstream<'_> {
    fn api(&self) -> &Api {
        self.api
    }

    fn caller(&self) -> &Caller {
        &CALLER
    }

    async fn look_up(&self, target: &str) -> Result<Result<Value, NotFound>, FetchError> {
        self.asked.lock().expect("no panic").push(target.to_owned());
        Ok(Ok(self.answer.clone()))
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
fn check_lookup(route: &Branch, target: &str) {
    let dividers =
        |text: &str| String::from_iter(text.matches(['/', '\\', '?', '&', '=', ';', '#']));
    let samples = route.lookups.values().filter_map(|lookup| match lookup {
        Lookup::Path(template) => Some(filled(template, |_| "x".to_owned())),
        Lookup::Tool { .. } | Lookup::Query { .. } => None,
    });
    let sample = String::from_iter(samples.filter(|it| dividers(it) == dividers(target)));
    assert!(!sample.is_empty(), "{target} has the shape of no lookup");
    let target: PathAndQuery = target.parse().expect("a request target");
    // Dots and escapes that the operator wrote can join with a value.
    if !sample.contains(['.', '%']) {
        assert!(!has_dot_segment(&decoded(target.path())));
    }
}

fn check_step(route: &Branch, request: &Inspected, step: &Step, answer: &str) {
    let (Need::Approval(ask) | Need::Bounds(_, Some(ask))) = &route.need else { return };
    let own_words = filled(&ask.reason, |_| String::new());
    let (heading, Detail { fields, .. }) = step.shown();
    // A reason that is cut is given in full as the first field.
    let reason = fields.first().filter(|it| it.name == "in full").map_or(&heading, |it| &it.value);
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
