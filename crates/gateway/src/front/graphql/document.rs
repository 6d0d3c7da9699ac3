//! The root fields that a GraphQL document would run, with their arguments filled in.

use std::collections::{BTreeSet, HashMap, HashSet};

use apollo_parser::cst::{self, CstNode};
use apollo_parser::{Parser, SyntaxNode};
use sayso_protocol::json;
use sayso_protocol::text::plain;
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 64;
const MAX_TOKENS: usize = 200_000;
/// Of root fields and the fragments around them, however often each is spread.
const MAX_SELECTIONS: usize = 2000;
/// Of all that is judged, with its variables filled in.
const MAX_FILLED_BYTES: usize = 4 * 1024 * 1024;
const MAX_FILLED_VALUES: usize = 50_000;

pub struct RootField {
    /// Like `mutation createIssue`, whatever its alias.
    pub name: String,
    /// With each directive on or around it, as `@name`.
    pub arguments: Map<String, Value>,
    /// What it asks for. In some schemas that is where the act is.
    pub selection: Option<String>,
}

pub struct Executed {
    /// Those that are not safe.
    pub fields: Vec<RootField>,
    /// If the document has other operations, one without them.
    pub alone: Option<String>,
}

/// `room` is shared by the documents of a batch.
pub struct Room {
    bytes: usize,
    values: usize,
}

impl Default for Room {
    fn default() -> Self {
        Self { bytes: MAX_FILLED_BYTES, values: MAX_FILLED_VALUES }
    }
}

pub fn read(
    text: &str,
    operation_name: Option<&str>,
    given: &Map<String, Value>,
    is_safe: &dyn Fn(&str) -> bool,
    room: &mut Room,
) -> Result<Executed, String> {
    // Parsers differ on whether these end a comment.
    let is_unclear =
        |it: char| (it.is_control() && !"\n\t".contains(it)) || "\u{2028}\u{2029}".contains(it);
    if text.replace("\r\n", "\n").contains(is_unclear) {
        return Err(
            "has a control character or an unusual line break; put such text in a variable".into(),
        );
    }
    let tree = Parser::new(text).recursion_limit(MAX_DEPTH).token_limit(MAX_TOKENS).parse();
    if let Some(error) = tree.errors().next() {
        return Err(format!(
            "cannot be read at byte {}: {}",
            error.index(),
            plain(error.message(), 120)
        ));
    }
    let (mut operations, mut fragments) = (HashMap::new(), HashMap::new());
    for definition in tree.document().definitions() {
        let name = named(definition.name());
        let is_repeated = match definition {
            cst::Definition::OperationDefinition(it) => {
                operations.insert(name.clone(), it).is_some()
            }
            cst::Definition::FragmentDefinition(it) => fragments.insert(name.clone(), it).is_some(),
            _ => return Err("may hold only operations and fragments".into()),
        };
        if is_repeated {
            return Err(format!("has two definitions named `{}`", plain(&name, 60)));
        }
    }
    let operation = match operation_name {
        Some(name) => operations.get(name),
        None => operations.values().next().filter(|_| operations.len() == 1),
    };
    let operation = operation.ok_or("needs an `operationName` that names one of its operations")?;
    let kind = match operation.operation_type() {
        Some(kind) if kind.mutation_token().is_some() => "mutation",
        Some(kind) if kind.subscription_token().is_some() => "subscription",
        _ => "query",
    };
    let (variables, fields, seen) = (HashMap::new(), Vec::new(), HashSet::new());
    let mut reader =
        Reader { kind, fragments, variables, is_safe, room, selections: 0, seen, fields };
    for definition in
        operation.variable_definitions().iter().flat_map(|it| it.variable_definitions())
    {
        let name = named(definition.variable().and_then(|it| it.name()));
        let value = match given.get(&name) {
            Some(value) => Some(value.clone()),
            None => reader.value(definition.default_value().and_then(|it| it.value()))?,
        };
        let size = value.as_ref().map_or((0, 0), |it| (it.to_string().len(), count(it)));
        if reader.variables.insert(name.clone(), (value, size)).is_some() {
            return Err(format!("defines `${}` twice", plain(&name, 60)));
        }
    }
    reader.visit(operation.selection_set(), &Vec::from_iter(operation.directives()))?;
    let alone = (operations.len() > 1).then(|| joined(&reader.with_fragments(operation.syntax())));
    Ok(Executed { fields: reader.fields, alone })
}

struct Reader<'a> {
    kind: &'static str,
    fragments: HashMap<String, cst::FragmentDefinition>,
    /// Each with its size in bytes and in values. One that has no value is left out wherever it is used.
    variables: HashMap<String, (Option<Value>, (usize, usize))>,
    is_safe: &'a dyn Fn(&str) -> bool,
    room: &'a mut Room,
    selections: usize,
    seen: HashSet<(cst::Field, Vec<cst::Directives>)>,
    fields: Vec<RootField>,
}

impl Reader<'_> {
    /// A field counts whatever `@skip` or a type condition says, since a server may not heed those.
    fn visit(
        &mut self,
        set: Option<cst::SelectionSet>,
        around: &[cst::Directives],
    ) -> Result<(), String> {
        let mut unvisited = vec![(set, around.to_vec())];
        while let Some((set, around)) = unvisited.pop() {
            for selection in set.iter().flat_map(|it| it.selections()) {
                self.selections += 1;
                if self.selections > MAX_SELECTIONS {
                    return Err(format!(
                        "has over {MAX_SELECTIONS} root fields and fragments, or a cycle"
                    ));
                }
                let with = |own: &[Option<cst::Directives>]| {
                    Vec::from_iter(around.iter().chain(own.iter().flatten()).cloned())
                };
                match selection {
                    cst::Selection::Field(field) => self.add(with(&[field.directives()]), field)?,
                    cst::Selection::InlineFragment(it) => {
                        unvisited.push((it.selection_set(), with(&[it.directives()])))
                    }
                    cst::Selection::FragmentSpread(spread) => {
                        let name = named(spread.fragment_name().and_then(|it| it.name()));
                        let fragment = self.fragments.get(&name);
                        let it = fragment
                            .ok_or_else(|| format!("has no fragment `{}`", plain(&name, 60)))?;
                        unvisited.push((
                            it.selection_set(),
                            with(&[spread.directives(), it.directives()]),
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, directives: Vec<cst::Directives>, field: cst::Field) -> Result<(), String> {
        let own = named(field.name());
        let name = format!("{} {own}", self.kind);
        // A fragment that is spread twice runs once.
        if own == "__typename"
            || (self.is_safe)(&name)
            || !self.seen.insert((field.clone(), directives.clone()))
        {
            return Ok(());
        }
        self.spend((field.syntax().text().len().into(), 0))?;
        let mut arguments = self.arguments(field.arguments())?;
        for directive in directives.iter().flat_map(|it| it.directives()) {
            self.spend((directive.syntax().text().len().into(), 0))?;
            let key = format!("@{}", named(directive.name()));
            let values = self.arguments(directive.arguments())?;
            if arguments.insert(key.clone(), values.into()).is_some() {
                return Err(format!("has `{}` twice around one field", plain(&key, 60)));
            }
        }
        arguments.sort_keys();
        let selection = field.selection_set().map(|it| self.selection(it.syntax())).transpose()?;
        self.fields.push(RootField { name, arguments, selection });
        Ok(())
    }

    /// As it is written, and then the fragments and the variables that it uses.
    fn selection(&mut self, set: &SyntaxNode) -> Result<String, String> {
        let nodes = self.with_fragments(set);
        let mut text = joined(&nodes);
        self.spend((text.len(), 0))?;
        let used = nodes.iter().flat_map(|it| it.descendants()).filter_map(cst::Variable::cast);
        for name in BTreeSet::from_iter(used.map(|it| named(it.name()))) {
            text += &format!("\n${name} = {}", self.variable(&name)?.unwrap_or_default());
        }
        Ok(text)
    }

    fn with_fragments(&self, first: &SyntaxNode) -> Vec<SyntaxNode> {
        let (mut nodes, mut seen) = (vec![first.clone()], HashSet::new());
        for index in 0.. {
            let Some(node) = nodes.get(index) else { break };
            let spreads = node.descendants().filter_map(cst::FragmentSpread::cast);
            let names = spreads.map(|it| named(it.fragment_name().and_then(|it| it.name())));
            let new = names.filter(|name| seen.insert(name.clone()));
            nodes.extend(Vec::from_iter(
                new.filter_map(|name| Some(self.fragments.get(&name)?.syntax().clone())),
            ));
        }
        nodes
    }

    fn arguments(&mut self, written: Option<cst::Arguments>) -> Result<Map<String, Value>, String> {
        self.members(written.iter().flat_map(|it| it.arguments()).map(|it| (it.name(), it.value())))
    }

    fn members(
        &mut self,
        written: impl Iterator<Item = (Option<cst::Name>, Option<cst::Value>)>,
    ) -> Result<Map<String, Value>, String> {
        let (mut members, mut seen) = (Map::new(), HashSet::new());
        for (name, value) in written {
            let name = named(name);
            if !seen.insert(name.clone()) {
                return Err(format!("gives `{}` twice", plain(&name, 60)));
            }
            members.extend(self.value(value)?.map(|it| (name, it)));
        }
        members.sort_keys();
        Ok(members)
    }

    /// As it would be in `variables`.
    fn value(&mut self, written: Option<cst::Value>) -> Result<Option<Value>, String> {
        let Some(written) = written else { return Ok(None) };
        self.spend((0, 1))?;
        Ok(Some(match written {
            cst::Value::Variable(it) => return self.variable(&named(it.name())),
            cst::Value::StringValue(it) => String::from(it).into(),
            cst::Value::EnumValue(it) => named(it.name()).into(),
            cst::Value::ListValue(list) => {
                let items = list.values().map(|it| Ok(self.value(Some(it))?.unwrap_or_default()));
                items.collect::<Result<_, String>>()?
            }
            cst::Value::ObjectValue(it) => {
                self.members(it.object_fields().map(|it| (it.name(), it.value())))?.into()
            }
            // Numbers, booleans and null are written as in JSON.
            other => {
                let token =
                    other.syntax().first_token().map(|it| it.text().to_owned()).unwrap_or_default();
                json::parse(token.as_bytes()).map_err(|why| format!("has a value that {why}"))?
            }
        }))
    }

    fn variable(&mut self, name: &str) -> Result<Option<Value>, String> {
        let undefined = || format!("uses `${}` without defining it", plain(name, 60));
        self.spend(self.variables.get(name).ok_or_else(undefined)?.1)?;
        Ok(self.variables.get(name).and_then(|(value, _)| value.clone()))
    }

    fn spend(&mut self, (bytes, values): (usize, usize)) -> Result<(), String> {
        let left = self.room.bytes.checked_sub(bytes).zip(self.room.values.checked_sub(values));
        (self.room.bytes, self.room.values) = left.ok_or_else(|| format!("comes to over {MAX_FILLED_BYTES} bytes or {MAX_FILLED_VALUES} values once it is filled in"))?;
        Ok(())
    }
}

/// Empty for an operation that has no name.
pub fn named(name: Option<cst::Name>) -> String {
    name.map(|it| it.text().to_string()).unwrap_or_default()
}

fn joined(nodes: &[SyntaxNode]) -> String {
    Vec::from_iter(nodes.iter().map(|it| it.text().to_string().trim().to_owned())).join("\n")
}

fn count(value: &Value) -> usize {
    let members = value.as_object().into_iter().flat_map(Map::values);
    1 + value.as_array().into_iter().flatten().chain(members).map(count).sum::<usize>()
}
