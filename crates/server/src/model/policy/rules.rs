//! Reading a policy file: Cedar's own checks, and what each rule's annotations say.

use std::collections::BTreeSet;

use cedar_policy::{
    ActionConstraint, Effect, PolicyId, PolicySet, Schema, ValidationMode, ValidationWarning,
    Validator,
};
use miette::Diagnostic;
use sayso_protocol::text;
use serde_json::Value;

use super::Ruling;
use crate::model::error::Result;

/// Cedar recurses for each level, and sets no limit itself. A release build has stack for over 200.
const MAX_DEPTH: usize = 64;
const RISKS: [&str; 4] = ["low", "medium", "high", "unknown"];
const OUTCOMES: &str =
    r#"@approve, @ask, @ask_person("NAME"), @ask_group("NAME") or @ask_program("NAME")"#;

pub struct PolicyError {
    pub line: usize,
    pub message: String,
}

pub struct Rule {
    pub cedar_id: PolicyId,
    pub id: String,
    pub line: usize,
    pub outcome: Ruling,
    is_for_any_action: bool,
    pub is_for_steps: bool,
    /// Those that it reads or tests for, at any depth.
    attributes: BTreeSet<String>,
}

impl Rule {
    pub fn reads(&self, attribute: &str) -> bool {
        self.attributes.contains(attribute)
    }

    /// It applies to every action, and reads what a connection lacks.
    pub fn is_about_any_bounds(&self) -> bool {
        self.is_for_any_action
            && ["amount", "bounds", "call", "within_plan"].iter().any(|it| self.reads(it))
    }
}

fn attributes(expression: &Value, found: &mut BTreeSet<String>) {
    let named = expression
        .get("attr")
        .map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    found.extend(named.into_iter().flatten().filter_map(Value::as_str).map(str::to_owned));
    let members = expression.as_object().into_iter().flat_map(|it| it.values());
    expression.as_array().into_iter().flatten().chain(members).for_each(|it| attributes(it, found));
}

pub fn read(file: &str, schema: &Schema) -> Result<(PolicySet, Vec<Rule>), PolicyError> {
    let file = file.trim_start_matches('\u{feff}');
    let policies = PolicySet::from_str_with_depth_limit(file, MAX_DEPTH);
    let policies = policies.map_err(|error| located(file, &error))?;
    if let Some(template) = policies.templates().next() {
        let line = line_at(file, file.find(&template.to_string()).unwrap_or_default());
        let message = "a template would never apply; name the client or resource".to_owned();
        return Err(PolicyError { line, message });
    }
    let checked = Validator::new(schema.clone()).validate(&policies, ValidationMode::Strict);
    let errors = checked.validation_errors().map(|error| located(file, error));
    if let Some(first) = errors.min_by_key(|error| error.line) {
        return Err(first);
    }
    let impossible = checked.validation_warnings().filter_map(|it| never_applies(file, it));
    if let Some(first) = impossible.min_by_key(|error| error.line) {
        return Err(first);
    }
    let mut rules = Vec::new();
    for policy in policies.policies() {
        // A parsed policy prints as it was written.
        let line = line_at(file, file.rfind(&policy.to_string()).unwrap_or_default());
        let (id, outcome) = annotated(policy).map_err(|message| PolicyError { line, message })?;
        let tree =
            policy.to_json().map_err(|error| PolicyError { line, message: error.to_string() })?;
        if let Some(word) = unknown_risk(&tree) {
            let message = format!("the risk is never {word}; it is one of {}", RISKS.join(", "));
            return Err(PolicyError { line, message });
        }
        let (is_for_any_action, mut read) =
            (policy.action_constraint() == ActionConstraint::Any, BTreeSet::new());
        attributes(&tree, &mut read);
        let is_for_steps = is_for_any_action || names(policy, "step");
        rules.push(Rule {
            cedar_id: policy.id().clone(),
            id,
            line,
            outcome,
            is_for_any_action,
            is_for_steps,
            attributes: read,
        });
    }
    // Cedar numbers them in the order of the file. A line can be that of a copy in a comment.
    rules.sort_by_cached_key(|rule| {
        rule.cedar_id.to_string().trim_start_matches("policy").parse::<usize>().ok()
    });
    for (index, rule) in rules.iter().enumerate() {
        if rules.iter().take(index).any(|earlier| earlier.id == rule.id) {
            let message = format!("two rules have the @id `{}`; rename one", rule.id);
            return Err(PolicyError { line: rule.line, message });
        }
    }
    Ok((policies, rules))
}

fn annotated(policy: &cedar_policy::Policy) -> Result<(String, Ruling), String> {
    let is_name = |name: &str| !name.is_empty() && text::plain(name, 200) == name;
    let id = policy.annotation("id").filter(|id| is_name(id));
    let id = id.ok_or(r#"give this rule a name for the audit log, as in @id("small-orders")"#)?;
    let mut outcomes = Vec::new();
    for (key, name) in policy.annotations().filter(|(key, _)| *key != "id") {
        outcomes.push(match (key, is_name(name)) {
            ("approve", false) => Ruling::Approve,
            ("ask", false) => Ruling::Ask,
            ("ask_person", true) => Ruling::AskPerson(name.to_owned()),
            ("ask_group", true) => Ruling::AskGroup(name.to_owned()),
            ("ask_program", true) => Ruling::AskProgram(name.to_owned()),
            _ => return Err(format!("the rule `{id}` has @{key}, which is none of {OUTCOMES}")),
        });
    }
    let names_connect = names(policy, "connect");
    match (policy.effect(), outcomes.as_slice()) {
        (Effect::Permit, _) if names_connect => Err(format!(
            "the rule `{id}` permits `connect`, which only the person can do; to keep others out, \
             write `forbid … unless`"
        )),
        (Effect::Forbid, []) => Ok((id.to_owned(), Ruling::Refuse)),
        (Effect::Forbid, _) => Err(format!("the rule `{id}` forbids, so it takes only an @id")),
        (Effect::Permit, [outcome]) => Ok((id.to_owned(), outcome.clone())),
        (Effect::Permit, _) => Err(format!("the rule `{id}` needs exactly one of {OUTCOMES}")),
    }
}

fn names(policy: &cedar_policy::Policy, action: &str) -> bool {
    let actions = match policy.action_constraint() {
        ActionConstraint::Any => Vec::new(),
        ActionConstraint::In(actions) => actions,
        ActionConstraint::Eq(action) => vec![action],
    };
    actions.iter().any(|it| it.id().unescaped() == action)
}

/// To Cedar a misspelt name after `has` is only false. In a `forbid`, it would forbid nothing.
fn never_applies(file: &str, warning: &ValidationWarning) -> Option<PolicyError> {
    let message = "this rule can never apply; check its names against `sayso policy schema`";
    matches!(
        warning,
        ValidationWarning::ImpossiblePolicy(_) | ValidationWarning::InvalidActionApplication(_)
    )
    .then(|| PolicyError { message: message.to_owned(), ..located(file, warning) })
}

/// A word that `risk` is compared with and can never be. In a `forbid`, it would forbid nothing.
fn unknown_risk(expression: &Value) -> Option<String> {
    let is_risk = |side: &Value| side.pointer("/./attr").is_some_and(|name| name == "risk");
    let sides = ["left", "right"].map(|side| expression.get(side));
    if let [Some(one), Some(other)] = sides
        && (is_risk(one) || is_risk(other))
    {
        let items = one.get("Set").and_then(Value::as_array).into_iter().flatten();
        let mut words = items.chain([one, other]).filter_map(|it| it.get("Value")?.as_str());
        return words.find(|word| !RISKS.contains(word)).map(|word| text::quoted(word, 40));
    }
    match expression {
        Value::Array(items) => items.iter().find_map(unknown_risk),
        Value::Object(members) => members.values().find_map(unknown_risk),
        _ => None,
    }
}

fn located(file: &str, error: &impl Diagnostic) -> PolicyError {
    let label = error.labels().and_then(|mut labels| labels.next());
    let expected = label.as_ref().and_then(|label| label.label().map(str::to_owned));
    let parts = [Some(error.to_string()), expected, error.help().map(|help| help.to_string())];
    let message = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
    // Cedar numbers the rules itself, and the line says more.
    let numbered = message.strip_prefix("for policy `").and_then(|rest| rest.split_once("`, "));
    PolicyError {
        line: line_at(file, label.map_or(0, |label| label.offset())),
        message: numbered.map_or(&*message, |(_, rest)| rest).to_owned(),
    }
}

fn line_at(file: &str, offset: usize) -> usize {
    1 + file.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}
