//! From a GraphQL schema to an `[[api]]` for its owner to review: queries are safe, and mutations ask.

use std::collections::{HashMap, HashSet};

use apollo_parser::Parser;
use apollo_parser::cst::{self, Definition};
use sayso_protocol::text::{plain, quoted};
use serde_json::Value;

use super::draft::{self, Draft, ImportSettings, Imported, Need, Rule};
use super::prose::{self, capital, spaced};
use super::{comment, selector, string};
use crate::front::graphql::named;
use crate::members::{list, text};
use crate::rules::config::graphql::is_name;

const OPERATIONS: [&str; 3] = ["query", "mutation", "subscription"];
const SCALARS: [&str; 5] = ["Boolean", "Float", "ID", "Int", "String"];
const MAX_DEPTH: usize = 64;
/// The page lists the other arguments below the reason.
const MAX_IN_REASON: usize = 3;

#[derive(Default)]
struct Schema {
    /// The type of each operation, where the schema names it.
    roots: HashMap<String, String>,
    objects: HashMap<String, Vec<Field>>,
    inputs: HashMap<String, Vec<Required>>,
}

struct Field {
    name: String,
    description: String,
    arguments: Vec<Required>,
}

/// A value that every request has: its name, and that of its type.
type Required = (String, String);

/// `source` is a schema in GraphQL's own language, or the answer to an introspection query.
pub fn import_graphql(source: &str, settings: &ImportSettings) -> Result<Imported, String> {
    let schema = if source.trim_start().starts_with('{') {
        Schema::introspected(source)?
    } else {
        Schema::parse(source)?
    };
    let mut drafts = Vec::new();
    for operation in OPERATIONS {
        let usual = schema.roots.is_empty().then(|| capital(operation));
        let root = schema.roots.get(operation).or(usual.as_ref());
        let Some(fields) = root.and_then(|it| schema.objects.get(it)) else { continue };

        if let Some(field) = fields.iter().find(|it| !is_name(&it.name)) {
            let name = quoted(&field.name, 60);
            return Err(format!("a {operation} is called {name}, which is no GraphQL name"));
        }
        let mut seen = HashSet::new();
        if let Some(Field { name, .. }) = fields.iter().find(|it| !seen.insert(&it.name)) {
            return Err(format!("it defines the {operation} {} twice", quoted(name, 60)));
        }
        if operation != "mutation" {
            let pattern = format!("{operation} *");
            drafts.push(Draft::Rule(Rule {
                text: opening(&pattern) + "safe = true\n",
                pattern,
                need: Need::Safe,
            }));
        }
        let asking =
            fields.iter().filter(|it| operation == "mutation" || prose::names_secret(&it.name));
        drafts.extend(asking.map(|field| Draft::Rule(schema.asking(operation, field))));
    }
    if drafts.is_empty() {
        return Err("it has no type of queries or mutations".to_owned());
    }
    draft::assemble("graphql", &drafts, settings, || {
        let upstream =
            settings.upstream.as_ref().ok_or("give the endpoint's URL with --upstream")?;
        let (folder, path) = upstream
            .path()
            .rsplit_once('/')
            .map_or(("", "/".to_owned()), |it| (it.0, format!("/{}", it.1)));
        let base = upstream.origin() + folder;
        let name = settings.name.as_deref().unwrap_or("GraphQL API");
        let [resource, name, base, path] =
            [settings.resource.as_str(), name, &base, &path].map(string);
        let mut head = comment(
            "Drafted from a GraphQL schema. Review each rule: a query is safe here, even if it",
        );
        head += &comment("reads what agents should not see.");
        Ok(head
            + &format!(
                "[[api]]\nresource = {resource}\nname = {name}\nupstream = {base}\ngraphql_path = {path}\n"
            ))
    })
}

fn opening(pattern: &str) -> String {
    format!("[[api.graphql]]\nmatch = {}\n", string(pattern))
}

impl Schema {
    fn asking(&self, operation: &str, field: &Field) -> Rule {
        let described = prose::first_paragraph(&field.description);
        // Schemas often have a placeholder called `_`.
        let action =
            [described, capital(&spaced(&field.name))].into_iter().find(|it| !it.is_empty());
        let action = action.unwrap_or_else(|| format!("Run the {operation} {}", field.name));
        let mut places = Vec::from_iter(field.arguments.iter().map(|it| ("args".to_owned(), it)));
        for (name, kind) in &field.arguments {
            let members = self.inputs.get(kind).into_iter().flatten();
            places.extend(members.filter_map(|it| Some((selector("args", name)?, it))));
        }
        let plain = places.into_iter().filter(|(_, (name, kind))| {
            SCALARS.contains(&kind.as_str()) && !prose::names_secret(name)
        });
        let values =
            plain.filter_map(|(parent, (name, _))| Some((name.as_str(), selector(&parent, name)?)));
        let reason = string(&prose::reason(&action, values.take(MAX_IN_REASON)));
        let scope = match operation {
            "mutation" => {
                ["graphql.write", "Make a change", "Make the change that is shown, in your name."]
            }
            _ => [
                "graphql.secrets",
                "Read a secret",
                "See what is shown, which may be a key or a token.",
            ],
        };
        let pattern = format!("{operation} {}", field.name);
        let text = format!(
            "{}ask.scope = {}\nask.reason = {reason}\n",
            opening(&pattern),
            string(scope[0])
        );
        Rule { pattern, text, need: Need::Ask(scope.map(str::to_owned)) }
    }

    fn parse(source: &str) -> Result<Self, String> {
        let tree = Parser::new(source).recursion_limit(MAX_DEPTH).parse();
        if let Some(error) = tree.errors().next() {
            let line = 1 + source.bytes().take(error.index()).filter(|it| *it == b'\n').count();
            return Err(format!(
                "this is not a GraphQL schema: in line {line}, {}",
                plain(error.message(), 120)
            ));
        }
        let mut schema = Self::default();
        for definition in tree.document().definitions() {
            let name = named(definition.name());
            match definition {
                Definition::SchemaDefinition(it) => {
                    schema.roots.extend(it.root_operation_type_definitions().filter_map(root))
                }
                Definition::ObjectTypeDefinition(it) => {
                    schema.add_fields(name, it.fields_definition())
                }
                Definition::ObjectTypeExtension(it) => {
                    schema.add_fields(name, it.fields_definition())
                }
                Definition::InputObjectTypeDefinition(it) => {
                    let members = it
                        .input_fields_definition()
                        .into_iter()
                        .flat_map(|it| it.input_value_definitions());
                    schema.inputs.insert(name, members.filter_map(required).collect());
                }
                _ => {}
            }
        }
        Ok(schema)
    }

    fn add_fields(&mut self, name: String, fields: Option<cst::FieldsDefinition>) {
        let field = |it: cst::FieldDefinition| Field {
            name: named(it.name()),
            description: it
                .description()
                .and_then(|it| it.string_value())
                .map(String::from)
                .unwrap_or_default(),
            arguments: it
                .arguments_definition()
                .iter()
                .flat_map(|it| it.input_value_definitions())
                .filter_map(required)
                .collect(),
        };
        self.objects
            .entry(name)
            .or_default()
            .extend(fields.iter().flat_map(|it| it.field_definitions()).map(field));
    }

    fn introspected(source: &str) -> Result<Self, String> {
        let answer: Value =
            serde_json::from_str(source).map_err(|why| format!("this is not valid JSON: {why}"))?;
        let found = answer.pointer("/data/__schema").or(answer.get("__schema"));
        let found =
            found.ok_or("this is no answer to an introspection query: it has no `__schema`")?;
        let own = |it: &Value, key| text(it, key).unwrap_or_default().to_owned();
        let required = |it: &Value| {
            let kind = it.get("type").filter(|kind| {
                text(kind, "kind") == Some("NON_NULL") && text(it, "defaultValue").is_none()
            })?;
            Some((own(it, "name"), text(kind.get("ofType")?, "name")?.to_owned()))
        };
        let field = |it: &Value| Field {
            name: own(it, "name"),
            description: own(it, "description"),
            arguments: list(it, "args").iter().filter_map(required).collect(),
        };
        let root = |it: &&str| {
            Some(((*it).to_owned(), text(found.get(format!("{it}Type"))?, "name")?.to_owned()))
        };
        let types = list(found, "types").iter();
        Ok(Self {
            roots: OPERATIONS.iter().filter_map(root).collect(),
            objects: types
                .clone()
                .map(|it| (own(it, "name"), list(it, "fields").iter().map(field).collect()))
                .collect(),
            inputs: types
                .map(|it| {
                    (own(it, "name"), list(it, "inputFields").iter().filter_map(required).collect())
                })
                .collect(),
        })
    }
}

fn root(written: cst::RootOperationTypeDefinition) -> Option<(String, String)> {
    let kind = written.operation_type()?;
    let token = kind.query_token().or(kind.mutation_token()).or(kind.subscription_token())?;
    Some((token.text().to_owned(), named(written.named_type()?.name())))
}

fn required(written: cst::InputValueDefinition) -> Option<Required> {
    let (cst::Type::NonNullType(kind), None) = (written.ty()?, written.default_value()) else {
        return None;
    };
    Some((named(written.name()), named(kind.named_type()?.name())))
}
