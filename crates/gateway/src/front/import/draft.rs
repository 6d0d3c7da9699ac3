//! Putting drafted rules together, for a new file or as an addition to one that its owner has edited.

use std::collections::{BTreeMap, HashMap, HashSet};

use sayso_protocol::{Identifier, secret};
use serde_json::Value;

use super::{comment, string};
use crate::members::{list, members, text};
use crate::rules::pattern::Pattern;

/// Starts each comment that records what was drafted, as digests of a rule's `match` and its text.
const RECORD: &str = "# drafted:";
const RECORDS_IN_A_LINE: usize = 6;

/// What the owner says in place of the document, or beside it.
pub struct ImportSettings {
    pub resource: Identifier,
    pub name: Option<String>,
    pub upstream: Option<Identifier>,
    /// With either, only the operations that have one of the tags, or are below one of the paths.
    pub tags: Vec<String>,
    pub paths: Vec<String>,
    /// The file of an earlier import.
    pub since: Option<String>,
}

#[derive(Default)]
pub struct Imported {
    pub toml: String,
    pub safe: usize,
    pub asking: usize,
    pub left_out: usize,
    /// Only with `since`.
    pub changed: usize,
    pub gone: usize,
}

pub enum Draft {
    Rule(Rule),
    LeftOut(String),
    /// By its `match`. The owner did not ask for it.
    Skipped(String),
}

pub struct Rule {
    pub pattern: String,
    pub text: String,
    pub need: Need,
}

pub enum Need {
    Safe,
    /// The scope's name, title and description.
    Ask([String; 3]),
    Hidden,
}

/// The rules are `[[api.TABLE]]`. `head` gives the `[[api]]` of a new file.
pub fn assemble(
    table: &str,
    drafts: &[Draft],
    settings: &ImportSettings,
    head: impl FnOnce() -> Result<String, String>,
) -> Result<Imported, String> {
    let earlier = settings.since.as_deref().map(|it| Earlier::read(it, table)).transpose()?;
    let mut imported = Imported {
        toml: if earlier.is_some() { String::new() } else { head()? },
        ..Imported::default()
    };
    let is_first = earlier.is_none();
    let mut earlier = earlier.unwrap_or_default();
    let (mut scopes, mut rules, mut records) = (BTreeMap::new(), String::new(), Vec::new());
    for draft in drafts {
        let Rule { pattern, text, need } = match draft {
            Draft::Rule(rule) => rule,
            Draft::Skipped(pattern) => {
                earlier.rules.remove(&digest(&shape(pattern)));
                continue;
            }
            Draft::LeftOut(note) => {
                imported.left_out += 1;
                rules.extend(is_first.then(|| format!("\n{}", comment(note))));
                continue;
            }
        };
        let (key, content) = (digest(&shape(pattern)), digest(text));
        match (earlier.records.get(&key), earlier.rules.remove(&key)) {
            (None, None) => {
                rules += &format!("\n{text}");
                match need {
                    Need::Safe => imported.safe += 1,
                    Need::Ask([name, title, description]) => {
                        imported.asking += 1;
                        scopes.entry(name).or_insert([title, description]);
                    }
                    Need::Hidden => {}
                }
            }
            (Some(before), _) if *before == content => continue,
            (Some(_), Some(_)) => {
                imported.changed += 1;
                rules += &format!(
                    "\n{}",
                    comment(&format!(
                        "`{pattern}` has changed. Your rule stays; this is the new draft:"
                    ))
                );
                rules.extend(text.lines().map(|it| format!("#   {it}\n")));
            }
            // The owner removed it, or wrote it.
            _ => {}
        }
        records.push(format!("{key}:{content}"));
    }
    for pattern in
        earlier.rules.iter().filter(|(key, _)| earlier.records.contains_key(*key)).map(|it| it.1)
    {
        imported.gone += 1;
        rules += &format!(
            "\n{}",
            comment(&format!("`{pattern}` is no longer in the document. Remove its rule."))
        );
    }
    for (name, words) in scopes.iter().filter(|(name, _)| !earlier.scopes.contains(**name)) {
        let [title, description] = words.map(|it| string(it));
        imported.toml += &format!(
            "\n[api.scope.{}]\ntitle = {title}\ndescription = {description}\n",
            string(name)
        );
    }
    imported.toml += &rules;
    if !records.is_empty() {
        imported.toml += &format!(
            "\n{}",
            comment("Keep these. By them, `--since` tells the API's changes from yours.")
        );
        imported.toml.extend(
            records.chunks(RECORDS_IN_A_LINE).map(|it| format!("{RECORD} {}\n", it.join(" "))),
        );
    }
    Ok(imported)
}

#[derive(Default)]
struct Earlier {
    /// Each `match`, by the digest of its shape.
    rules: BTreeMap<String, String>,
    scopes: HashSet<String>,
    records: HashMap<String, String>,
}

impl Earlier {
    fn read(file: &str, table: &str) -> Result<Self, String> {
        let parsed: Value = toml::from_str(file)
            .map_err(|why| format!("the file of --since is not TOML: {}", why.message()))?;
        let ([api], 1) = (list(&parsed, "api"), parsed.as_object().map_or(0, |it| it.len())) else {
            return Err(
                "the file of --since must hold one [[api]] and nothing else; name it in `include`"
                    .into(),
            );
        };
        let patterns = list(api, table).iter().filter_map(|rule| text(rule, "match"));
        let records = file
            .lines()
            .filter_map(|it| it.trim().strip_prefix(RECORD))
            .flat_map(str::split_whitespace);
        Ok(Self {
            rules: patterns.map(|it| (digest(&shape(it)), it.to_owned())).collect(),
            scopes: members(api, "scope").map(|(name, _)| name.clone()).collect(),
            records: records
                .filter_map(|it| it.split_once(':'))
                .map(|(key, it)| (key.into(), it.into()))
                .collect(),
        })
    }
}

/// A parameter's name makes no other route.
fn shape(pattern: &str) -> String {
    Pattern::try_from(pattern.to_owned()).map_or_else(|_| pattern.to_owned(), |it| it.shape())
}

fn digest(text: &str) -> String {
    format!("{:.7}", secret::hash(text))
}
