//! The lines of a plan as part of a form, in which a person strikes or narrows them.

use askama::Template;
use sayso_bounds::{Description, PlanLine};
use sayso_protocol::{json, text};
use serde_json::{Map, Value, json};

use crate::model::params::Params;
use crate::model::typed;

#[derive(Template)]
#[template(path = "approval/plan_form.html")]
pub struct PlanForm {
    lines: Vec<Line>,
}

struct Line {
    words: PlanLine,
    widest: Value,
    is_kept: bool,
    inputs: Vec<Input>,
}

struct Input {
    /// The argument that it bounds, if any.
    argument: Option<String>,
    /// Its member of the line or of the bound.
    member: &'static str,
    label: String,
    typed: String,
    /// For a list, each value with its words and whether it is ticked.
    choices: Vec<(Value, String, bool)>,
    is_optional: bool,
}

impl PlanForm {
    pub fn new(widest: &Value, description: Description) -> Self {
        let lines = calls(widest).iter().zip(description.lines);
        Self { lines: lines.map(|(line, words)| Line::new(line, words)).collect() }
    }

    /// Shows what was given when the plan was last narrowed. The lines keep their order.
    pub fn showing(mut self, present: &Value, is_within: impl Fn(&Value, &Value) -> bool) -> Self {
        let mut given = calls(present).iter().peekable();
        for line in &mut self.lines {
            let own = given.next_if(|it| is_within(it, &line.widest));
            line.is_kept = own.is_some();
            own.into_iter().for_each(|own| line.inputs.iter_mut().for_each(|it| it.show(own)));
        }
        self
    }

    /// The lines as they were typed, and not yet validated.
    pub fn submit(&mut self, form: &Params) -> Result<Vec<Value>, String> {
        for (number, line) in self.lines.iter_mut().enumerate() {
            line.is_kept = form.get(&format!("line.{number}")).is_some();
            for (at, input) in line.inputs.iter_mut().enumerate() {
                let name = format!("line.{number}.{at}");
                form.get(&name).unwrap_or_default().clone_into(&mut input.typed);
                input
                    .choices
                    .iter_mut()
                    .enumerate()
                    .for_each(|(index, it)| it.2 = form.get(&format!("{name}.{index}")).is_some());
            }
        }
        self.lines.iter().filter(|it| it.is_kept).map(Line::read).collect()
    }

    /// The title of a line that was kept.
    pub fn title(&self, index: usize) -> Option<&str> {
        self.lines.iter().filter(|it| it.is_kept).nth(index).map(|it| it.words.title.as_str())
    }
}

pub fn calls(plan: &Value) -> &[Value] {
    plan.pointer("/boundary/calls").and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// As a person reads it in a list.
pub fn shown(value: &Value) -> String {
    match value {
        Value::Null => "none".to_owned(),
        Value::String(text) => text::quoted(text, usize::MAX),
        other => other.to_string(),
    }
}

impl Line {
    fn new(widest: &Value, words: PlanLine) -> Self {
        let input = |argument: Option<&String>, member, label: &str| Input {
            label: argument
                .map_or(label.to_owned(), |it| format!("{}: {label}", text::plain(it, 120))),
            argument: argument.cloned(),
            member,
            typed: String::new(),
            choices: Vec::new(),
            is_optional: false,
        };
        let mut inputs = vec![input(None, "times", "How many times")];
        inputs
            .extend(widest.get("cost").map(|_| input(None, "cost", "The most that each may cost")));
        for (argument, bound) in
            widest.get("where").and_then(Value::as_object).into_iter().flatten()
        {
            let members = [
                ("one_of", "only"),
                ("prefix", "only inside"),
                ("at_most", "no value above"),
                ("total", "at most, in all"),
            ];
            for (member, label) in members.into_iter().filter(|(it, _)| bound.get(it).is_some()) {
                let listed = bound.get(member).and_then(Value::as_array).into_iter().flatten();
                inputs.push(Input {
                    choices: listed.map(|it| (it.clone(), shown(it), true)).collect(),
                    ..input(Some(argument), member, label)
                });
            }
        }
        let open =
            words.open_arguments.iter().map(|it| input(Some(it), "one_of", "only this value"));
        inputs.extend(open.map(|it| Input { is_optional: true, ..it }));
        inputs.extend(words.is_cost_open.then(|| Input {
            is_optional: true,
            ..input(None, "cost", "The most that each may cost, like 20 USD")
        }));
        inputs.iter_mut().for_each(|it| it.show(widest));
        Self { words, widest: widest.clone(), is_kept: true, inputs }
    }

    fn read(&self) -> Result<Value, String> {
        let mut line = self.widest.as_object().cloned().unwrap_or_default();
        for input in &self.inputs {
            let problem = |why| format!("In {}, {}: {why}", self.words.title, input.label);
            let Some(value) = input.read().map_err(problem)? else { continue };
            let target = match &input.argument {
                None => Some(&mut line),
                Some(name) => object(&mut line, "where").and_then(|it| object(it, name)),
            };
            // An untouched form must give the very same plan.
            if let Some(members) = target
                .filter(|it| it.contains_key(input.member) || input.member != "times" || value != 1)
            {
                members.insert(input.member.to_owned(), value);
            }
        }
        Ok(line.into())
    }
}

fn object<'a>(
    members: &'a mut Map<String, Value>,
    name: &str,
) -> Option<&'a mut Map<String, Value>> {
    members.entry(name).or_insert_with(|| json!({})).as_object_mut()
}

impl Input {
    fn show(&mut self, line: &Value) {
        let holder = self.argument.as_ref().map_or(Some(line), |it| line.get("where")?.get(it));
        let value = holder.and_then(|it| it.get(self.member));
        for (choice, _, is_ticked) in &mut self.choices {
            *is_ticked = value.and_then(Value::as_array).is_some_and(|it| it.contains(choice));
        }
        self.typed = match value.map(|it| it.get(0).unwrap_or(it)) {
            Some(Value::String(text)) => text.clone(),
            Some(Value::Number(number)) => {
                json::decimal(number).map(typed::written).unwrap_or_default()
            }
            Some(Value::Bool(flag)) => flag.to_string(),
            None if self.member == "times" => "1".to_owned(),
            _ => String::new(),
        };
    }

    fn read(&self) -> Result<Option<Value>, String> {
        let ticked = Vec::from_iter(self.choices.iter().filter(|it| it.2).map(|it| it.0.clone()));
        let typed = self.typed.trim();
        Ok(Some(match self.member {
            _ if self.is_optional && typed.is_empty() => return Ok(None),
            "one_of" if self.is_optional => {
                typed.parse().map_or_else(|_| json!([typed]), |flag: bool| json!([flag]))
            }
            "one_of" if ticked.is_empty() => {
                return Err("tick a value, or untick the whole line.".to_owned());
            }
            "one_of" => ticked.into(),
            "prefix" | "cost" => typed.into(),
            _ => json::parse(typed::number(typed)?.to_string().as_bytes())
                .map_err(|_| "that number is too long.")?,
        }))
    }
}
