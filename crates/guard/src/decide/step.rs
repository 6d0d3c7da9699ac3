//! A step that needs approval: how it is described, and how it is recognized again.

use bytes::Bytes;
use http::Method;
use sayso_protocol::detail::View;
use sayso_protocol::detail::{Detail, Field, FieldKind, MAX_QUOTED_CHARS, MAX_REASON_CHARS};
use sayso_protocol::plan::More;
use sayso_protocol::{detail, secret, text};

use super::caller::Caller;
use super::more;
use super::plan::Call;

/// One thing that an agent wants done: an HTTP request, or an MCP call. An approval is bound to it.
#[derive(Clone)]
pub struct Operation {
    pub method: Method,
    /// The path and the query.
    pub target: String,
    pub content_type: Vec<u8>,
    pub body: Bytes,
}

/// Sets off a value that the agent chose, for use in a reason: in quotes, on one line, and with
/// an escape for each character that could be missed. No two values come out alike.
///
/// If it is long, the page's heading has its start, and all of it is below.
///
/// ```
/// let title = "Tea”, and\nnothing\u{200b} else";
/// assert_eq!(sayso_guard::quote(title), "“Tea⟦”⟧, and↵nothing⟦U+200B⟧ else”");
/// ```
pub fn quote(value: &str) -> String {
    text::quoted(value, usize::MAX)
}

/// What a person is asked to approve.
///
/// The agent can read the reason, so that must hold nothing that the agent may not know.
#[derive(Clone)]
pub struct Step {
    pub(crate) scope: String,
    pub(crate) reason: String,
    translation: Option<String>,
    pub(crate) fields: Vec<Field>,
    facts: Vec<String>,
    pub(crate) is_reusable: bool,
    pub(crate) is_held: bool,
    /// None if any part of it is no call that a plan could name.
    pub(crate) calls: Vec<Call>,
    /// No allowance is in its currency.
    is_foreign: bool,
}

impl Step {
    /// `reason` completes "The agent wants to". Pass the agent's values through [`quote`].
    pub fn new(scope: impl Into<String>, reason: impl Into<String>) -> Self {
        let (scope, reason) = (scope.into(), reason.into());
        Self {
            scope,
            reason,
            translation: None,
            fields: Vec::new(),
            facts: Vec::new(),
            is_reusable: false,
            is_foreign: false,
            is_held: false,
            calls: Vec::new(),
        }
    }

    /// Shows the reason in the language of [`Caller::locale`].
    pub fn translated(self, reason: impl Into<String>) -> Self {
        Self { translation: Some(reason.into()), ..self }
    }

    /// Shows a value of the request that the reason leaves out, whole and as it was sent.
    pub fn field(self, name: &str, value: &str) -> Self {
        self.with_fields([Field::new(name, FieldKind::Text, value)])
    }

    /// As [`field`](Self::field), in a form that is easier to read.
    pub fn field_as(self, name: &str, value: &str, view: View) -> Self {
        self.with_fields([Field { view: Some(view), ..Field::new(name, FieldKind::Text, value) }])
    }

    /// As [`field`](Self::field), for values of any kind.
    pub fn with_fields(mut self, fields: impl IntoIterator<Item = Field>) -> Self {
        self.fields.extend(fields);
        self
    }

    /// Lets a plan cover it, and policy read it. `name` is one that [`GuardBuilder::call`](crate::GuardBuilder::call)
    /// has described, and `arguments` is an object with every value that affects what it does.
    pub fn as_call(self, name: &str, arguments: serde_json::Value) -> Self {
        let more =
            more::by_default(name, &arguments, &[]).map(|line| More { line, also: Vec::new() });
        let values = sayso_bounds::Call {
            name: name.to_owned(),
            arguments: arguments.into(),
            is_http: false,
        };
        with_call(
            self,
            Call { values, rule: name.to_owned(), is_every_time: false, more, server: None },
        )
    }

    pub(crate) fn may_reuse(&self) -> bool {
        self.is_reusable && !self.is_uncounted()
    }

    /// One step for several, which are numbered. It needs the scopes of all.
    pub(crate) fn all(mut steps: Vec<Self>) -> Option<Self> {
        if steps.len() < 2 {
            return steps.pop().map(|step| Self { is_reusable: false, ..step });
        }
        let listed = |words: fn(&Self) -> &String| {
            let all = steps.iter().zip(1..).map(|(it, number)| format!("({number}) {}", words(it)));
            Vec::from_iter(all).join("; ")
        };
        let scopes = Vec::from_iter(steps.iter().map(|it| it.scope.as_str())).join(" ");
        let mut all = Self::new(scopes, listed(|it| &it.reason))
            .translated(listed(|it| it.translation.as_ref().unwrap_or(&it.reason)));
        let is_all_calls = steps.iter().all(|it| !it.calls.is_empty());
        for (step, number) in steps.into_iter().zip(1..) {
            let numbered = |it: Field| Field { name: format!("({number}) {}", it.name), ..it };
            all.fields.extend(step.fields.into_iter().map(numbered));
            all.facts.extend(step.facts);
            all.calls.extend(step.calls.into_iter().filter(|_| is_all_calls));
        }
        Some(all)
    }

    /// Then neither a scope that the client holds nor an earlier approval stands in for the person.
    pub(crate) fn is_uncounted(&self) -> bool {
        self.is_foreign || self.fields.iter().any(|field| field.uncounted)
    }

    pub(crate) fn in_foreign(self, currency: &str) -> Self {
        let words = format!("None is in {currency}, so none limits this");
        Self { is_foreign: true, ..self }.with_fields([Field::new(
            "your allowances",
            FieldKind::Words,
            words,
        )])
    }

    /// Voids the approval if `fact` has changed by the time it is used. The method, target, content
    /// type, body and reason always count.
    pub fn depends_on(mut self, fact: impl Into<String>) -> Self {
        self.facts.push(fact.into());
        self
    }

    /// Once it is approved, lets the agent make any request that is marked so and needs this scope, any
    /// number of times, until the approved token expires.
    pub fn allow_reuse(self) -> Self {
        Self { is_reusable: true, ..self }
    }

    pub(crate) fn digest(&self, operation: &Operation) -> String {
        let Operation { method, target, content_type, body } = operation;
        let parts = [
            method.as_str().as_bytes(),
            target.as_bytes(),
            content_type,
            body,
            self.reason.as_bytes(),
        ];
        secret::hash_parts(parts.into_iter().chain(self.facts.iter().map(String::as_bytes)))
    }

    /// The page's heading, and all that is below it.
    pub fn shown(&self) -> (String, Detail) {
        let reason = self.translation.as_ref().unwrap_or(&self.reason);
        let (heading, rest) = detail::heading(reason, MAX_QUOTED_CHARS, MAX_REASON_CHARS);
        (
            heading,
            Detail {
                fields: rest.into_iter().chain(self.fields.iter().cloned()).collect(),
                calls: Vec::new(),
            },
        )
    }

    /// Whether the token allows this step. A one-use token must still be spent.
    pub(crate) fn is_allowed(&self, caller: &Caller, operation: &Operation) -> bool {
        let claims = caller.claims();
        self.scope.split(' ').all(|name| claims.scope.contains(name))
            && match claims.step.as_ref().map(|approved| &approved.digest) {
                // The operator let this client have the scope up front.
                None => !self.is_uncounted(),
                Some(None) => self.may_reuse(),
                Some(Some(digest)) => *digest == self.digest(operation),
            }
    }
}

pub fn with_call(step: Step, call: Call) -> Step {
    Step { calls: vec![call], ..step }
}
