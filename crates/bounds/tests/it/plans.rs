//! The type `api_calls`: what it takes, what it covers, and the laws that every type keeps.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::tz::TimeZone;
use sayso_bounds::{Behaviour, Fact, Instance, Invalid, Types};
use serde_json::{Map, Value, json};

use crate::samples::now;

fn read(calls: Value) -> Result<Instance, Invalid> {
    Types::builtin().instance(&json!({"type": "api_calls", "boundary": {"calls": calls}}))
}

fn bounding(bounds: Value) -> Instance {
    read(json!([{"call": "send", "where": bounds}])).unwrap()
}

fn covers(plan: &Instance, arguments: Value) -> bool {
    plan.evaluate(&Behaviour::call("send", arguments), now()).is_ok()
}

#[test]
fn a_mistake_is_named_by_its_place() {
    for (line, path) in [
        (json!({}), "call"),
        (json!({"call": "a", "times": 0}), "times"),
        (json!({"call": "a", "when": {}}), "when"),
        (json!({"call": "a", "where": {"to": "x"}}), "where.to"),
        (json!({"call": "a", "where": {"to": {}}}), "where.to"),
        (json!({"call": "a", "where": {"to": {"is": 1}}}), "where.to.is"),
        (json!({"call": "a", "where": {"to": {"one_of": []}}}), "where.to.one_of"),
        (json!({"call": "a", "where": {"to": {"one_of": [["x"]]}}}), "where.to.one_of[0]"),
        (json!({"call": "a", "where": {"to[0]": {"one_of": ["x"]}}}), "where.to[0]"),
        (json!({"call": "a", "where": {"n": {"at_most": -1}}}), "where.n.at_most"),
        (json!({"call": "a", "where": {"p": {"prefix": "/a/../b"}}}), "where.p.prefix"),
        (json!({"call": "a", "cost": "20"}), "cost"),
    ] {
        assert_eq!(read(json!([line])).unwrap_err().path(), format!("boundary.calls[0].{path}"));
    }
}

#[test]
fn a_number_is_rounded_up_to_millionths() {
    let plan = bounding(json!({"n": {"total": 1}}));
    assert!(covers(&plan, json!({"n": 0.1 + 0.2})));
    for misfit in [json!(1.000_000_1), json!(-0.000_000_1), json!("-0.0000001"), json!("1e0")] {
        assert!(!covers(&plan, json!({"n": misfit})), "{misfit}");
    }
}

#[test]
fn every_item_must_fit_and_what_is_left_out_must_be_allowed() {
    let plan = bounding(json!({"to": {"one_of": ["ana", "bo"]}, "cc": {"one_of": [null]}}));
    for fits in [json!({"to": "ana"}), json!({"to": ["ana", "bo"], "cc": [], "body": "x"})] {
        assert!(covers(&plan, fits));
    }
    for misfit in [
        json!({}),
        json!({"to": []}),
        json!({"to": "Ana"}),
        json!({"to": "ana, eve"}),
        json!({"to": ["ana", ["eve"]]}),
        json!({"to": {"ana": "eve"}}),
        json!({"to": "ana", "cc": "eve"}),
        json!({"to": "ana", "CC": "eve"}),
        json!({"to": "ana", "cc[]": "eve"}),
    ] {
        assert!(!covers(&plan, misfit.clone()), "{misfit}");
    }
    let nested = bounding(json!({"items[*].n": {"at_most": 5}}));
    assert!(covers(&nested, json!({"items": [{"n": 5}, {"n": "4.5"}]})));
    for n in [json!(6), json!(-1), json!("1e3"), json!("05"), json!(true), Value::Null] {
        assert!(!covers(&nested, json!({"items": [{"n": 1}, {"n": n}]})), "{n}");
    }
}

#[test]
fn a_prefix_cannot_be_left_by_dot_segments_encodings_or_case() {
    for folder in ["/work/app", "work/app", "file:///work/app", "https://files.example/work/app"] {
        let plan = bounding(json!({"path": {"prefix": folder}}));
        for inside in ["", "/", "/a.txt", "/.github/ci.yml", "/a%20b/c"] {
            assert!(
                covers(&plan, json!({"path": format!("{folder}{inside}")})),
                "{folder}{inside}"
            );
        }
        for outside in [
            "2/a",
            "/../a",
            "/a/../../b",
            "/./..",
            "/%2e%2e/a",
            "/%252e%252e/a",
            "/..%2fa",
            "/..\\a",
            "/..;/a",
            "/.. /a",
            "/．．/a",
            "/%c0%ae%c0%ae/a",
            "//etc",
            "/a\0",
            "/a\n/b",
        ] {
            assert!(
                !covers(&plan, json!({"path": format!("{folder}{outside}")})),
                "{folder}{outside}"
            );
        }
        assert!(!covers(&plan, json!({"path": folder.replace("app", "APP")})));
    }
    let site = bounding(json!({"url": {"prefix": "https://a.example"}}));
    assert!(covers(&site, json!({"url": "https://a.example/b?q=1"})));
    for url in
        ["https://a.example.evil.example/", "https://a.example@evil.example/", "http://a.example/"]
    {
        assert!(!covers(&site, json!({"url": url})), "{url}");
    }
}

#[test]
fn open_and_cost_shut_out_the_rest() {
    let plan = read(json!([{"call": "send", "open": ["text"]}])).unwrap();
    assert!(covers(&plan, json!({"text": {"any": 1}})) && !covers(&plan, json!({"bcc": "eve"})));
    let plan = read(json!([{"call": "send", "cost": "5 USD"}])).unwrap();
    assert!(!covers(&plan, json!({})));
    for (cost, fits) in [("5 USD", true), ("5.01 USD", false), ("1 EUR", false)] {
        let call =
            Behaviour::call("send", json!({})).fact("amount", Fact::Money(cost.parse().unwrap()));
        assert_eq!(plan.evaluate(&call, now()).is_ok(), fits, "{cost}");
    }
}

#[test]
fn lines_that_each_fit_a_guardrail_must_fit_it_together() {
    let guardrail =
        json!({"type": "api_calls", "boundary": {"calls": [{"call": "send", "times": 3}]}});
    let guardrail = Types::builtin().guardrail(&guardrail).unwrap();
    let twice = |times| {
        read(json!([{"call": "send", "times": times}, {"call": "send", "times": 2}])).unwrap()
    };
    assert!(twice(1).within_guardrail(&guardrail).is_ok());
    assert_eq!(twice(2).within_guardrail(&guardrail).unwrap_err().path(), "boundary.calls");
}

#[test]
fn its_words_say_what_is_left_open() {
    let described = bounding(json!({"to": {"one_of": ["ana"]}})).describe(now(), &TimeZone::UTC);
    assert_eq!(described.headline, "May make one call: Call “send” (to: only “ana”)");
    assert_eq!(described.rows[0].words, "Once. to: only “ana”. Left open: anything else");
}

const PATHS: [&str; 4] = ["/a", "/a/b", "/a/b/c", "/d"];

fn pick<T: Clone>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())].clone()
}

fn line(rng: &mut Rng) -> Value {
    let choices = [
        ("path", json!({"prefix": pick(rng, &PATHS[..2])})),
        ("path", json!({"one_of": [pick(rng, &PATHS), pick(rng, &[json!("/a/b"), Value::Null])]})),
        ("n", json!({"at_most": rng.u8(1..4)})),
        ("n", json!({"total": rng.u8(1..6)})),
    ];
    let bounds = Map::from_iter(
        choices.into_iter().filter(|_| rng.u8(..4) == 0).map(|(name, it)| (name.to_owned(), it)),
    );
    let mut line = json!({"call": pick(rng, &["send", "send", "send", "save"]), "times": rng.u8(1..5), "where": bounds});
    if rng.u8(..5) == 0 {
        line["open"] = pick(rng, &[json!(["path"]), json!(["n", "path"])]);
    }
    line
}

fn family(rng: &mut Rng) -> Vec<Instance> {
    (0..12).map(|_| read((0..rng.u8(1..4)).map(|_| line(rng)).collect()).unwrap()).collect()
}

fn call(rng: &mut Rng) -> Behaviour {
    let all = [("path", json!(pick(rng, &PATHS))), ("n", json!(rng.u8(..5))), ("more", json!(1))];
    let name = pick(rng, &["send", "save"]);
    Behaviour::call(name, all.into_iter().filter(|_| rng.u8(..4) > 0).collect())
}

#[test]
fn subset_is_reflexive_and_transitive_and_a_subset_permits_no_more() {
    let (mut chains, mut permitted) = (0, 0);
    let times = |plan: &Instance| {
        let mut sums = BTreeMap::new();
        for line in plan.to_json()["boundary"]["calls"].as_array().unwrap() {
            *sums.entry(line["call"].to_string()).or_insert(0) += line["times"].as_u64().unwrap();
        }
        sums
    };
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let (family, calls) = (family(rng), Vec::from_iter((0..20).map(|_| call(rng))));
        for (at, child) in family.iter().enumerate() {
            assert!(child.within(child).is_ok(), "seed {seed}");
            for (_, parent) in family
                .iter()
                .enumerate()
                .filter(|(other, it)| *other != at && child.within(it).is_ok())
            {
                assert!(
                    times(child).iter().all(|(call, sum)| *sum <= times(parent)[call]),
                    "seed {seed}"
                );
                for call in calls.iter().filter(|it| child.evaluate(it, now()).is_ok()) {
                    assert!(parent.evaluate(call, now()).is_ok(), "seed {seed}");
                    permitted += 1;
                }
                for top in family
                    .iter()
                    .filter(|it| !std::ptr::eq(*it, parent) && parent.within(it).is_ok())
                {
                    assert!(child.within(top).is_ok(), "seed {seed}");
                    chains += 1;
                }
            }
        }
    }
    assert!(chains > 500 && permitted > 2000, "{chains} chains, {permitted} calls");
}

#[test]
fn the_json_schema_accepts_every_valid_plan_and_each_has_words() {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler
        .add_resource("urn:plan", Types::builtin().get("api_calls").unwrap().json_schema())
        .unwrap();
    let schema = compiler.compile("urn:plan", &mut schemas).unwrap();
    for plan in (0..50).flat_map(|seed| family(&mut Rng::with_seed(seed))) {
        assert!(schemas.validate(&plan.to_json(), schema).is_ok());
        assert_eq!(plan.describe(now(), &TimeZone::UTC).lines.len(), plan.planned_calls().len());
    }
}
