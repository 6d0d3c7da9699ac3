//! From an OpenAPI document to an `[[api]]` for its owner to review: reads are safe, writes ask,
//! and what no route can say is a comment.

pub mod document;
pub mod inputs;
pub mod path;
pub mod schema;
pub mod swagger;
pub mod words;

use std::collections::HashSet;

use document::{Document, Operation};
use inputs::Inputs;
use path::Path;
use serde_json::Value;

use super::draft::{self, Draft, ImportSettings, Imported, Need, Rule};
use super::{comment, line, string};
use crate::members::list;

pub const MAX_OPERATIONS: usize = 10_000;
/// Beyond this many, operations share a scope, so that the API's documents stay small.
const MAX_SCOPES: usize = 500;

/// Follows no `$ref` out of the document.
pub fn import_openapi(root: &Value, settings: &ImportSettings) -> Result<Imported, String> {
    let converted = root.get("swagger").map(|_| swagger::converted(root));
    let document = Document::of(converted.as_ref().unwrap_or(root))?;
    let operations = document::operations(document)?;
    let is_wanted = |operation: &Operation<'_>| {
        let tags = list(operation.own, "tags").iter().filter_map(Value::as_str);
        let is_below = |start: &String| {
            let rest = operation.path.strip_prefix(start.trim_end_matches('/'));
            rest.is_some_and(|it| it.is_empty() || it.starts_with(['/', '.', ':']))
        };
        (settings.tags.is_empty() && settings.paths.is_empty())
            || settings.paths.iter().any(is_below)
            || tags
                .into_iter()
                .any(|tag| settings.tags.iter().any(|it| it.eq_ignore_ascii_case(tag)))
    };
    if !operations.iter().any(is_wanted) {
        return Err("no operation has such a tag or path; spell it as the document does".to_owned());
    }
    let paths = paths(document, &operations);
    let wanted = operations.iter().zip(&paths).filter(|(it, _)| is_wanted(it));
    let wanted = Vec::from_iter(
        wanted.filter_map(|(it, path)| Some((it, path.as_ref().ok()?, path::outline(it.path)))),
    );
    let (mut drafts, mut scopes) = (Vec::new(), HashSet::new());
    for (operation, path) in operations.iter().zip(&paths) {
        drafts.push(match path {
            Ok(path) if is_wanted(operation) => {
                Draft::Rule(rule(document, operation, path, &mut scopes))
            }
            Ok(path) => {
                let (pattern, own) =
                    (format!("{} {}", operation.method, path.text), path::outline(operation.path));
                if wanted.iter().any(|(it, path, outline)| {
                    it.takes_method_of(operation) && path::takes(path, outline, &own)
                }) {
                    let text = comment("Not asked for, and another route would let it through.")
                        + &opening(&pattern)
                        + "hidden = true\n";
                    Draft::Rule(Rule { pattern, text, need: Need::Hidden })
                } else {
                    Draft::Skipped(pattern)
                }
            }
            Err(cause) if is_wanted(operation) => {
                Draft::LeftOut(format!("No route for {}: {cause}.", operation.label()))
            }
            Err(_) => continue,
        });
    }
    draft::assemble("route", &drafts, settings, || head(document, settings))
}

fn opening(pattern: &str) -> String {
    format!("[[api.route]]\nmatch = {}\n", string(pattern))
}

fn rule<'a>(
    document: Document<'a>,
    operation: &Operation<'a>,
    path: &Path,
    scopes: &mut HashSet<String>,
) -> Rule {
    let pattern = format!("{} {}", operation.method, path.text);
    if operation.is_read() && !words::reads_secret(operation) {
        let summary = words::summary(operation).map(|it| comment(&it)).unwrap_or_default();
        return Rule {
            text: summary + &opening(&pattern) + "safe = true\n",
            pattern,
            need: Need::Safe,
        };
    }
    let (inputs, scope) =
        (Inputs::of(document, operation), words::scope(operation, scopes.len() < MAX_SCOPES));
    let [name, ..] = &scope;
    let mut text = String::from_iter(inputs.notes().iter().map(|note| comment(note)));
    text += &(opening(&pattern) + &inputs.keys());
    text += &format!(
        "ask.scope = {}\nask.reason = {}\n",
        string(name),
        string(&words::reason(operation, path, &inputs))
    );
    scopes.insert(name.clone());
    Rule { pattern, text, need: Need::Ask(scope) }
}

/// The path of each operation's route, or why it can have none.
fn paths<'a>(document: Document<'a>, operations: &[Operation<'a>]) -> Vec<Result<Path, String>> {
    let outlines = Vec::from_iter(operations.iter().map(|it| path::outline(it.path)));
    let continued = outlines.iter().flat_map(|it| (1..it.len()).filter_map(|end| it.get(..end)));
    let (continued, mut shapes) = (continued.collect::<HashSet<_>>(), HashSet::new());
    let mut draft = |operation: &Operation<'a>, outline: &Vec<_>| {
        operation.obstacle.clone().map_or(Ok(()), Err)?;
        let path = Path::of(document, operation, !continued.contains(outline.as_slice()))?;
        let is_new = shapes.insert(path.shape.clone());
        is_new
            .then_some(path)
            .ok_or_else(|| "an earlier operation matches the same requests".to_owned())
    };
    let mut paths =
        Vec::from_iter(operations.iter().zip(&outlines).map(|(it, outline)| draft(it, outline)));
    // What is left out must not pass by another route, as safe or in the wrong words.
    let left_out = operations.iter().zip(&outlines).zip(&paths).filter(|(_, path)| path.is_err());
    let left_out = Vec::from_iter(left_out.map(|(it, _)| it));
    for ((operation, own), path) in operations.iter().zip(&outlines).zip(&mut paths) {
        let Ok(route) = path else { continue };
        let taken = left_out.iter().find(|(other, outline)| {
            operation.takes_method_of(other) && path::takes(route, own, outline)
        });
        if let Some((other, _)) = taken {
            *path = Err(format!("it would also let {} through", other.label()));
        }
    }
    paths
}

fn head(document: Document<'_>, settings: &ImportSettings) -> Result<String, String> {
    let server = document.server();
    let upstream = match (&settings.upstream, &server) {
        // Such a document is served by the API itself, and only its host is missing.
        (Some(given), Some(path)) if given.path().is_empty() && path.starts_with('/') => {
            given.join(path.trim_end_matches('/')).parse().unwrap_or_else(|_| given.clone())
        }
        (Some(given), _) => given.clone(),
        (None, Some(url)) => url.trim_end_matches('/').parse().map_err(|_| {
            let url = line(url);
            format!("its server, `{url}`, is not a whole URL; give the API's with --upstream")
        })?,
        (None, None) => return Err("it names no server; give the API's URL with --upstream".into()),
    };
    let name = settings.name.clone().unwrap_or_else(|| words::name(document.title()));
    let mut head =
        comment("Drafted from an OpenAPI document. Review each route: a GET is safe here, even");
    head += &comment("if it changes something or reads what agents should not see.");
    head += &format!("[[api]]\nresource = {}\n", string(settings.resource.as_str()));
    head += &format!("name = {}\n", string(&name));
    if let Some(url) =
        server.filter(|url| !upstream.is(url.trim_end_matches('/')) && url != upstream.path())
    {
        head += &comment(&format!("The document's paths are below {url}"));
    }
    head += &format!("upstream = {}\n", string(upstream.as_str()));
    if let Some((header, prefix)) = document.credential() {
        let [header, prefix] = [header, prefix].map(string);
        let secret = r#"secret = { file = "api.key" }"#;
        head +=
            &comment("The API takes a credential. Put it in a file, and remove the next line's #.");
        head +=
            &comment(&format!("credential = {{ header = {header}, prefix = {prefix}, {secret} }}"));
    }
    Ok(head)
}
