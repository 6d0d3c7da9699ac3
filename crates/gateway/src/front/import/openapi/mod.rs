//! From an OpenAPI document to an `[[api]]` for its owner to review: reads are safe, writes ask,
//! and what no route can say is a comment.

pub mod document;
pub mod inputs;
pub mod path;
pub mod schema;
pub mod words;

use std::collections::{BTreeMap, HashSet};

use document::{Document, Operation};
use inputs::Inputs;
use path::Path;
use sayso_protocol::Identifier;
use serde_json::Value;

use super::{comment, line, string};

pub const MAX_OPERATIONS: usize = 10_000;
/// Beyond this many, operations share a scope, so that the API's documents stay small.
const MAX_SCOPES: usize = 500;

/// What the owner says in place of the document, or beside it.
pub struct OpenApiSettings {
    pub resource: Identifier,
    pub name: Option<String>,
    pub upstream: Option<Identifier>,
}

pub struct Imported {
    pub toml: String,
    pub safe: usize,
    pub asking: usize,
    pub left_out: usize,
}

enum Draft<'a> {
    Safe(Path),
    Asking(Path, Box<Inputs<'a>>),
    LeftOut(String),
}

/// Follows no `$ref` out of the document.
pub fn import_openapi(root: &Value, settings: &OpenApiSettings) -> Result<Imported, String> {
    let document = Document::of(root)?;
    let operations = document::operations(document)?;
    let mut imported =
        Imported { toml: head(document, settings)?, safe: 0, asking: 0, left_out: 0 };
    let (mut scopes, mut routes) = (BTreeMap::new(), String::new());
    for (operation, draft) in operations.iter().zip(drafts(document, &operations)) {
        routes.push('\n');
        match draft {
            Draft::LeftOut(cause) => {
                imported.left_out += 1;
                routes += &comment(&format!("No route for {}: {cause}.", operation.label()));
            }
            Draft::Safe(path) => {
                imported.safe += 1;
                routes.extend(words::summary(operation).map(|it| comment(&it)));
                routes += &format!("{}safe = true\n", opening(operation, &path));
            }
            Draft::Asking(path, inputs) => {
                imported.asking += 1;
                let (scope, description) = words::scope(operation, scopes.len() < MAX_SCOPES);
                routes.extend(inputs.notes().iter().map(|note| comment(note)));
                routes += &opening(operation, &path);
                routes += &inputs.keys();
                routes += &format!("ask.scope = {}\n", string(&scope));
                let reason = words::reason(operation, &path, &inputs);
                routes += &format!("ask.reason = {}\n", string(&reason));
                scopes.entry(scope).or_insert(description);
            }
        }
    }
    for (name, (title, description)) in scopes {
        let [name, title, description] = [name, title, description].map(|it| string(&it));
        imported.toml +=
            &format!("\n[api.scope.{name}]\ntitle = {title}\ndescription = {description}\n");
    }
    imported.toml += &routes;
    Ok(imported)
}

fn opening(operation: &Operation<'_>, path: &Path) -> String {
    format!("[[api.route]]\nmatch = {}\n", string(&format!("{} {}", operation.method, path.text)))
}

fn drafts<'a>(document: Document<'a>, operations: &[Operation<'a>]) -> Vec<Draft<'a>> {
    let mut shapes = HashSet::new();
    let mut draft = |operation: &Operation<'a>| {
        operation.obstacle.clone().map_or(Ok(()), Err)?;
        let path = Path::of(operation)?;
        if !shapes.insert(path.shape.clone()) {
            return Err("an earlier operation matches the same requests".to_owned());
        }
        Ok(match operation.is_read() {
            true => Draft::Safe(path),
            false => Draft::Asking(path, Box::new(Inputs::of(document, operation))),
        })
    };
    let mut drafts =
        Vec::from_iter(operations.iter().map(|it| draft(it).unwrap_or_else(Draft::LeftOut)));

    // What is left out must not pass by another route, as safe or in the wrong words.
    let left_out = operations.iter().zip(&drafts).filter(|it| matches!(it.1, Draft::LeftOut(_)));
    let left_out = Vec::from_iter(left_out.map(|(it, _)| (it, path::outline(it.path))));
    for (operation, draft) in operations.iter().zip(&mut drafts) {
        if matches!(draft, Draft::LeftOut(_)) {
            continue;
        }
        let own = path::outline(operation.path);
        let taken = left_out.iter().find(|(other, outline)| {
            operation.takes_method_of(other) && path::takes(&own, outline)
        });
        if let Some((other, _)) = taken {
            *draft = Draft::LeftOut(format!("it would also let {} through", other.label()));
        }
    }
    drafts
}

fn head(document: Document<'_>, settings: &OpenApiSettings) -> Result<String, String> {
    let server = document.server();
    let upstream = match (&settings.upstream, &server) {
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
    if let Some(url) = server.filter(|url| !upstream.is(url.trim_end_matches('/'))) {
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
