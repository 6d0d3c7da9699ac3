//! Review policy: Cedar rules that refuse a request, approve it, or say whom to ask.
//!
//! It runs after every other check, so it can never let through what a guardrail would not.

pub mod question;
pub mod rules;
pub mod schema;
pub mod step;

use std::sync::Arc;

use cedar_policy::{AuthorizationError, Authorizer, PolicyId, PolicySet, Schema};
use jiff::Timestamp;
use question::{Action, Question, Requester};
use rules::{PolicyError, Rule};
use sayso_bounds::Types;
use sayso_protocol::Identifier;
use sayso_protocol::plan::PLAN_TYPE;
use serde::Serialize;

use crate::model::error::Result;

/// The default has no rules, and so asks about everything.
#[derive(Clone, Default)]
pub struct Policy(Option<Arc<Compiled>>);

struct Compiled {
    policies: PolicySet,
    schema: Schema,
    /// In the order of the file.
    rules: Vec<Rule>,
}

#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", content = "approver", rename_all = "snake_case")]
pub enum Ruling {
    Approve,
    AskProgram(String),
    Ask,
    AskPerson(String),
    AskGroup(String),
    Refuse,
}

impl Ruling {
    fn strictness(&self) -> u8 {
        match self {
            Self::Approve => 0,
            Self::AskProgram(_) => 1,
            Self::Ask => 2,
            Self::AskPerson(_) | Self::AskGroup(_) => 3,
            Self::Refuse => 4,
        }
    }
}

#[derive(Serialize)]
pub struct Verdict {
    #[serde(flatten)]
    pub outcome: Ruling,
    /// `None` when no rule matched.
    pub rule: Option<String>,
    /// Why it refuses, when no `forbid` says so. For the operator, not for the agent.
    pub problem: Option<String>,
}

impl Verdict {
    const ASK: Self = Self { outcome: Ruling::Ask, rule: None, problem: None };

    pub fn failed(rule: Option<String>, problem: impl ToString) -> Self {
        Self { outcome: Ruling::Refuse, rule, problem: Some(problem.to_string()) }
    }
}

impl Policy {
    /// Checks each rule against a schema made from `types` and `resources`.
    pub fn parse(text: &str, types: &Types, resources: &[Identifier]) -> Result<Self, PolicyError> {
        let schema = Schema::from_json_value(schema::document(types, resources));
        let schema = schema.map_err(|error| PolicyError { line: 1, message: error.to_string() })?;
        let (policies, rules) = rules::read(text, &schema)?;
        let compiled = Compiled { policies, schema, rules };
        compiled.check_connections(resources)?;
        Ok(Self(Some(Arc::new(compiled))))
    }

    /// Each program that a rule can ask, with the rule's line.
    pub fn programs(&self) -> impl Iterator<Item = (&str, usize)> {
        self.rules().filter_map(|rule| match &rule.outcome {
            Ruling::AskProgram(name) => Some((name.as_str(), rule.line)),
            _ => None,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn can_forbid(&self) -> bool {
        self.rules().any(|rule| rule.outcome == Ruling::Refuse)
    }

    /// Whether any rule could refuse a step, or have somebody asked.
    pub fn can_stop_steps(&self) -> bool {
        self.rules().any(|rule| rule.is_for_steps && rule.outcome != Ruling::Approve)
    }

    pub fn reads_calls(&self) -> bool {
        self.rules().any(|rule| rule.reads("call"))
    }

    pub fn names_plans(&self, id: Option<&str>) -> bool {
        self.rules().any(|rule| Some(rule.id.as_str()) == id && rule.reads(PLAN_TYPE))
    }

    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.0.iter().flat_map(|it| &it.rules)
    }

    /// The refusal, if the requester may have no token for `resource`.
    pub fn on_connection(
        &self,
        requester: &Requester,
        resource: &Identifier,
        now: Timestamp,
    ) -> Option<Verdict> {
        let verdict = self.review(requester, &[Question::connection(resource, now)]);
        (verdict.outcome == Ruling::Refuse).then_some(verdict)
    }

    /// The strictest answer to any of the questions, which are the parts of one request.
    pub fn review(&self, requester: &Requester, questions: &[Question]) -> Verdict {
        let Some(compiled) = &self.0 else { return Verdict::ASK };
        let mut verdicts: Vec<_> = questions.iter().map(|it| compiled.ask(requester, it)).collect();
        verdicts.sort_by_key(|it| (it.outcome.strictness(), it.rule.is_some()));
        let Some(strictest) = verdicts.pop() else { return Verdict::ASK };
        // Otherwise an agent could choose its approver by what it bundles together.
        let is_rival = |it: &Verdict| {
            it.outcome.strictness() == strictest.outcome.strictness()
                && it.outcome != strictest.outcome
        };
        if verdicts.iter().any(is_rival) {
            return Verdict::failed(
                strictest.rule,
                "parts of the request need different approvers",
            );
        }
        strictest
    }
}

impl Compiled {
    /// A connection has no bounds, so a rule that demands some would end every connection.
    fn check_connections(&self, resources: &[Identifier]) -> Result<(), PolicyError> {
        for resource in resources {
            let question = Question::connection(resource, Timestamp::UNIX_EPOCH);
            let verdict = self.ask(&Requester::default(), &question);
            let rule = self.rules.iter().find(|rule| Some(&rule.id) == verdict.rule.as_ref());
            if let Some(Rule { id, line, .. }) = rule.filter(|rule| rule.is_about_any_bounds()) {
                let message = format!(
                    r#"the rule `{id}` would also forbid connections, which have no bounds; in place of `action`, write `action in [Action::"step", Action::"work", Action::"guardrail"]`"#
                );
                return Err(PolicyError { line: *line, message });
            }
        }
        Ok(())
    }

    fn ask(&self, requester: &Requester, question: &Question) -> Verdict {
        let (request, entities) = match question.to_cedar(requester, &self.schema) {
            Ok(asked) => asked,
            Err(error) => return Verdict::failed(None, error),
        };
        let response = Authorizer::new().is_authorized(&request, &self.policies, &entities);
        let diagnostics = response.diagnostics();
        // Only the person can give a connection, so there a `permit` says nothing.
        let rules = self
            .rules
            .iter()
            .filter(|rule| question.action != Action::Connect || rule.outcome == Ruling::Refuse);
        // Cedar skips a rule that fails, which for a `forbid` would let the request through.
        for AuthorizationError::PolicyEvaluationError(error) in diagnostics.errors() {
            if let Some(rule) = rules.clone().find(|rule| rule.cedar_id == *error.policy_id()) {
                return Verdict::failed(Some(rule.id.clone()), error.inner());
            }
        }
        let matched: Vec<&PolicyId> = diagnostics.reason().collect();
        let rules = rules.filter(|rule| matched.contains(&&rule.cedar_id));
        // Reversed, so that of equally strict rules the first in the file wins.
        rules.rev().max_by_key(|rule| rule.outcome.strictness()).map_or(Verdict::ASK, |rule| {
            Verdict { outcome: rule.outcome.clone(), rule: Some(rule.id.clone()), problem: None }
        })
    }
}
