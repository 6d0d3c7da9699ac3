//! JSON examples, each given to what reads it.

use sayso_bounds::{SchemaType, Types};
use serde_json::{Map, Value};
use toml::Table;

use super::configuration::is_schema_type;
use super::folder::Folder;
use super::page::{Page, pages};
use super::{assert_none, shell};

/// Messages that Sayso writes, by their page and a member. They only have to be JSON.
const WRITTEN_BY_SAYSO: [(&str, &str); 5] = [
    ("docs/reference/protocol.md", "/fields"),
    ("docs/reference/protocol.md", "/0/spent"),
    ("docs/guides/approvals.md", "/data/agent"),
    ("docs/guides/deployment.md", "/level"),
    ("docs/reference/protocol.md", "/error"),
];

/// These read a file and use no network, so an example that shows the file can be run.
const READING_A_FILE: [[&str; 3]; 2] =
    [["sayso", "guardrail", "add"], ["sayso", "policy", "explain"]];

fn check_instance(page: &Page, instance: &Value) -> Result<(), String> {
    let mut types = Types::builtin();
    for block in page.blocks_in("toml").filter(|it| is_schema_type(&it.text.parse().unwrap())) {
        types.add(SchemaType::parse(&block.text).unwrap()).unwrap();
    }
    types.instance(instance).map(drop).map_err(|error| error.to_string())
}

/// The section on explaining has a request, the answer to its lookup, and what follows from both.
fn check_lookups(page: &Page, answers: &str) -> Result<(), String> {
    let routes = Page::read("docs/guides/budgets.md");
    let folder = Folder::around(routes.blocks_in("toml").next().unwrap().text.parse().unwrap());
    folder.write("lookups.json", answers);
    let mut line = shell::lines(page.blocks_in("console").next().unwrap()).remove(0);
    assert_eq!(line.words[..2], ["sayso", "explain"]);
    line.words.extend(["--lookups", "lookups.json"].map(str::to_owned));
    check_output(&folder, &line)
}

fn check_block(page: &Page, text: &str) -> Result<(), String> {
    let json: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let is_it =
        |(path, member): &(&str, &str)| *path == page.path && json.pointer(member).is_some();
    if json.get("boundary").is_some() {
        check_instance(page, &json)
    } else if WRITTEN_BY_SAYSO.iter().any(is_it) {
        Ok(())
    } else if page.path == "docs/guides/gateway.md" {
        check_lookups(page, text)
    } else {
        Err("nothing reads this; add its reader, or list it as written by Sayso".to_owned())
    }
}

/// In what the manual shows, `…` shortens a word.
fn check_output(folder: &Folder, line: &shell::Line) -> Result<(), String> {
    let printed = folder.sayso(&line.words[1..])?;
    let [words, shown] = [&printed, &line.output].map(|it| Vec::from_iter(it.split_whitespace()));
    let is_shown = |(word, shown): (&&str, &&str)| word == shown || shown.contains('…');
    match words.len() == shown.len() && words.iter().zip(&shown).all(is_shown) {
        true => Ok(()),
        false => Err(format!("it prints\n{printed}")),
    }
}

/// With the person, the shop and the policy that the manual speaks of.
fn deployment() -> Folder {
    let config: Table = toml::toml! {
        server.policy = "policy.cedar"
        resource = [{ id = "https://shop.example", scopes = ["orders.write"] }]
    };
    let folder = Folder::around(config);
    folder.write("sayso.db", "");
    folder.sayso(&["user", "add", "alice"]).unwrap();
    folder.sayso(&["user", "add", "maria", "--group", "managers"]).unwrap();
    folder
}

#[test]
fn every_json_example_is_accepted_by_what_reads_it() {
    assert_none(pages().iter().flat_map(|page| {
        page.blocks_in("json").filter_map(|block| {
            Some(format!("{}: {}", block.place, check_block(page, &block.text).err()?))
        })
    }));
}

#[test]
fn every_instance_that_an_example_sends_to_the_server_is_valid() {
    let (mut faults, mut sent) = (Vec::new(), 0);
    for page in pages() {
        let mut earlier = Map::new();
        for block in &page.blocks {
            for word in shell::lines(block).iter().flat_map(|line| &line.words) {
                let Some(details) = word.strip_prefix("authorization_details=") else { continue };
                for members in serde_json::from_str::<Vec<Map<_, _>>>(details).expect(&block.place)
                {
                    // In an exchange, a task inherits the members that it omits.
                    if !block.text.contains("subject_token") {
                        earlier.clear();
                    }
                    earlier.extend(members);
                    let fault = check_instance(&page, &earlier.clone().into()).err();
                    faults.extend(fault.map(|fault| format!("{}: {fault}", block.place)));
                    sent += 1;
                }
            }
        }
    }
    assert_ne!(sent, 0);
    assert_none(faults);
}

#[test]
fn a_file_that_an_example_shows_has_the_effect_that_it_shows() {
    let (mut faults, mut run) = (Vec::new(), 0);
    for block in pages().iter().flat_map(|page| page.blocks_in("console")) {
        let lines = shell::lines(block);
        for (at, cat) in lines.iter().enumerate().filter(|(_, line)| line.words[0] == "cat") {
            let (folder, next) = (deployment(), &lines[at + 1]);
            assert!(READING_A_FILE.iter().any(|it| next.words[..3] == *it), "{}", block.place);
            folder.write(&cat.words[1], &cat.output);
            let fault = check_output(&folder, next).err();
            faults.extend(fault.map(|fault| format!("{}: {fault}", block.place)));
            run += 1;
        }
    }
    assert_ne!(run, 0);
    assert_none(faults);
}
