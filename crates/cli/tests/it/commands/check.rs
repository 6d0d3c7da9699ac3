//! `sayso check`

use super::{Folder, assert_fails, printed};

const TOP: &str = r#"issuer = "http://127.0.0.1:8400"
database = "sayso.db"
master_key = { file = "master.key" }
"#;

const API: &str = r#"[[api]]
resource = "http://127.0.0.1:8401"
name = "Notebook"
upstream = "http://127.0.0.1:3000"
scope.write = { title = "Write", description = "Write notes." }
"#;

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("master.key", sayso_db::MasterKey::generate().unwrap());
    folder.write("sayso.db", "");
    folder
}

/// Each case is added to `start`, and its last line is the wrong one.
#[track_caller]
fn assert_errors(start: &str, cases: &[(&str, &str)]) {
    let folder = folder();
    for (added, words) in cases {
        let text = format!("{start}{added}");
        folder.write("my.toml", &text);
        let finished = folder.sayso("check --config my.toml");
        assert_fails(&finished, words);
        assert_fails(&finished, &format!("my.toml:{}: ", text.lines().count()));
        assert!(!finished.stderr.contains("hunter2"), "{finished:?}");
    }
}

#[test]
fn an_unknown_key_is_an_error_in_every_table() {
    let tables = [
        "",
        "[server]\n",
        "[server.lifetimes]\n",
        "[server.limits]\n",
        "[gateway]\n",
        "[[resource]]\n",
        "[[api]]\n",
        "[[api]]\n[api.credential]\n",
        "[[api]]\n[api.scope.a]\n",
        "[[api]]\n[[api.route]]\n",
        "[[api]]\n[[api.route]]\n[api.route.ask]\n",
    ];
    for table in tables {
        assert_errors(
            &format!("{TOP}{table}"),
            &[("colour = 1", "unknown field `colour`, expected")],
        );
    }
}

#[test]
fn an_error_names_the_file_the_line_and_the_fix() {
    let cases = [
        ("[server]\nlisten = \"8400\"", "write listen = "),
        ("[server]\nlisten = \"0.0.0.0:8400\"", "listen on 127.0.0.1"),
        ("[server.lifetimes]\napproved_token = 600", "60"),
        ("[server]\n[server]", "put these settings there"),
        ("[api]", "double brackets"),
        ("[server]\ntypes = []", "top of the file"),
        ("extra_ca = \"none.pem\"", "correct the path"),
        ("extra_ca =\u{a0}\"ca.pem\"", "no-break space"),
        ("[[resource]]\nscopes = []\nid = \"http://api.example\"", "use https"),
        ("[[resource]]\nscopes = []\nid = \"api.example\"", "write a URL such as"),
        (
            "[[api]]\nresource = \"https://a.example\"\nupstream = \"https://b.example\"\nname = \"\"",
            "one line",
        ),
    ];
    assert_errors(TOP, &cases);
    assert_fails(&Folder::new().sayso("check"), "sayso init");
}

#[test]
fn a_mistake_in_an_api_is_explained_and_no_secret_is_printed() {
    let cases = [
        ("timeout = 0", "from 1 to 3600"),
        (r#"credential = { header = "X-Key", secret = "hunter2" }"#, "say where the secret is"),
        (r#"credential = { header = "X-Key", secret = { file = "none" } }"#, "cannot read"),
        (r#"route = [{ match = "GET /a" }]"#, "`safe = true`"),
        (r#"route = [{ match = "/a", safe = true }]"#, "like `GET /products/{sku}`"),
        (r#"route = [{ match = "GET /a?b=1", safe = true }]"#, "the query is left out"),
        (r#"route = [{ match = "GET /a", safe = true, only = [] }]"#, "remove the rest"),
        (
            r#"route = [{ match = "GET /{a}", safe = true }, { match = "GET /{b}", safe = true }]"#,
            "same requests",
        ),
    ];
    assert_errors(&format!("{TOP}{API}"), &cases);
}

#[test]
fn a_mistake_in_a_route_that_asks_is_explained() {
    let route = format!("{TOP}{API}[[api.route]]\nmatch = \"PUT /notes/{{id}}\"\n");
    assert_errors(
        &route,
        &[(r#"ask = { scope = "erase", reason = "Go" }"#, r#"[api.scope."erase"]"#)],
    );
    let reasons = [
        (r#"ask.reason = "{path.name}""#, "`path` has [id]"),
        (r#"ask.reason = "{note.title}""#, "must start with one of"),
        (r#"ask.reason = "{body.title""#, "not balanced"),
        (r#"ask.reason = "{body.a-b}""#, "is not a selector"),
        ("hide = [\"body.pin\"]\nask.reason = \"{body.pin}\"", "is hidden"),
        ("ask.reason = \"Go\"\nheaders = [\"Cookie\"]", "cannot set `Cookie`"),
        ("ask.reason = \"Go\"\nlookup.note = \"https://other.example\"", "a path on the upstream"),
    ];
    assert_errors(&format!("{route}ask.scope = \"write\"\n"), &reasons);
}

#[test]
fn a_file_saved_on_windows_is_read_and_one_in_utf_16_is_explained() {
    let (folder, text) = (folder(), format!("\u{feff}{TOP}{API}").replace('\n', "\r\n"));
    folder.write("sayso.toml", &text);
    assert!(printed(folder.sayso("check")).contains("(Notebook)"));
    folder.write("sayso.toml", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_fails(&folder.sayso("check"), "not UTF-8");
}

#[test]
fn a_name_may_hold_a_no_break_space_or_a_joined_emoji() {
    let (folder, name) = (folder(), "Café\u{a0}👩\u{200d}🍳");
    folder.write("sayso.toml", format!("{TOP}{}", API.replace("Notebook", name)));
    assert!(printed(folder.sayso("check")).contains(name));
}

#[test]
fn the_example_in_the_gateways_manual_is_valid() {
    let manual = include_str!("../../../../../docs/guides/gateway.md");
    let example = manual.split_once("```toml").unwrap().1.split_once("```").unwrap().0;
    let folder = folder();
    folder.write("sayso.toml", format!("{TOP}{example}"));
    folder.write("shop.key", "a key");
    assert!(printed(folder.sayso("check")).contains("(Corner Shop), routes: 3"));
}

#[test]
fn a_mistyped_connection_string_is_refused_and_not_shown() {
    let cases = [
        (r#"database = "host=db password=hunter2""#, "neither a plain path nor"),
        (r#"database = "postgres:/sayso:hunter2@db/sayso""#, "neither a plain path nor"),
        (r#"database = "postgres://sayso:hunter2@db/sayso?sslmod=disable""#, "sslmod"),
    ];
    assert_errors(&TOP.replace("database = \"sayso.db\"\n", ""), &cases);
}

#[test]
fn a_value_in_a_form_that_works_elsewhere_is_told_the_right_one() {
    let resource = "[[resource]]\nid = \"https://a.example\"\nscopes = []\n";
    let cases = [
        (r#"extra_ca = "C:\Users\me\ca.pem""#, "single ones"),
        (r#"extra_ca = "C:\sayso\ca.pem""#, "single ones"),
        (&format!("{resource}[[api.route]]"), "below one"),
        (&format!("{resource}[api.scope.write]"), "below one"),
        (&format!("{API}[api.route]"), "double brackets"),
        (&format!("{API}timeout = \"30s\""), "number of seconds"),
        ("[server.lifetimes]\napproved_token = \"1m\"", "number of seconds"),
        (
            &format!(
                "{API}[[api.route]]\nask = {{ above = {{ value = 200, currency = \"USD\" }} }}"
            ),
            "\"200 USD\"",
        ),
        (&format!("{API}[[api.route]]\nask.above = 200"), "\"200 USD\""),
    ];
    assert_errors(TOP, &cases);
}

#[test]
fn an_address_that_leads_to_the_wrong_place_gets_a_note() {
    let folder = folder();
    let check = |added: &str| {
        folder.write("sayso.toml", format!("{TOP}{added}"));
        printed(folder.sayso("check"))
    };
    let listening =
        |table, more| check(&format!("{API}[{table}]\nlisten = \"127.0.0.1:9000\"\n{more}"));
    assert!(listening("server", "").contains("9000, but is called at http://127.0.0.1:8400"));
    assert!(listening("gateway", "").contains("9000, but is called at http://127.0.0.1:8401"));
    assert!(check(&API.replace("127.0.0.1:3000", "localhost:8401")).contains("the gateway itself"));
    for sound in [check(API), listening("server", "proxies = [\"127.0.0.1\"]")] {
        assert_eq!(sound.matches("Note:").count(), 1, "{sound}");
    }
}

#[test]
fn money_whose_point_may_mark_thousands_is_refused() {
    let route = |price: &str, above: &str| {
        format!(
            "route = [{{ match = 'POST /a', amount = {{ price = '{price}', currency = 'USD' }}, \
             ask = {{ scope = 'write', reason = 'Pay', above = '{above} USD' }} }}]\n"
        )
    };
    let both = r#""1000 USD" if the point marks thousands, and otherwise "1 USD" or "1.0000 USD""#;
    let start = format!("{TOP}{API}");
    assert_errors(
        &start,
        &[
            (&route("5", "1.000"), both),
            (&route("5", "250.125"), r#"otherwise "250.1250 USD""#),
            (&route("1.500", "5"), "`1.500 USD` can be read in two ways"),
        ],
    );
    let folder = folder();
    for clear in ["1000", "1.00", "1.0000", "0.125", "1000.000"] {
        folder.write("my.toml", format!("{start}{}", route(clear, clear)));
        assert_eq!(folder.sayso("check --config my.toml").code, Some(0), "{clear}");
    }
}

#[test]
fn slips_on_the_way_to_postgresql_are_named() {
    let folder = folder();
    let with = |database| folder.write("sayso.toml", TOP.replace("sayso.db", database));
    with("postgres://sayso:hunter2@127.0.0.1/sayso");
    let notes = printed(folder.sayso("check"));
    assert!(notes.contains("holds a password") && !notes.contains("hunter2"), "{notes}");
    assert!(notes.contains("sayso.db has not been moved"), "{notes}");
    folder.write("sayso.db.moved", "");
    assert!(!printed(folder.sayso("check")).contains("has not been moved"));

    folder.write("database.url", "postgres://sayso@127.0.0.1/sayso\n");
    with("database.url");
    assert_fails(&folder.sayso("user list"), "if it holds a URL, write database = { file");
}
