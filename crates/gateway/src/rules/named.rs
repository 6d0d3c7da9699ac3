//! Rules that go by a name: of an MCP tool, prompt or resource, or of a GraphQL root field.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use sayso_guard::internal::RELEASED_ON;
use sayso_guard::{ScopeDescription, quote};
use sayso_protocol::tools::SEPARATOR;
use serde::Deserialize;
use url::Url;

use super::money::Settlement;
use super::route::{Ask, Branch, Inspection, Need, Treatment};
use super::template::{Piece, Template};

/// However often the server reports progress, or asks for more input.
pub const MAX_CALL: Duration = Duration::from_hours(1);
/// The built-in scope, under which a tool or prompt with no rule asks.
pub const UNRULED_SCOPE: &str = "mcp.call";

pub fn unruled_scope() -> ScopeDescription {
    ScopeDescription::new("Use a tool", "Make this one call, with the arguments that are shown.")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tool,
    Prompt,
    Resource,
    /// Named like `mutation createIssue`.
    Field,
}

impl Kind {
    pub fn of_method(method: &str) -> Option<Self> {
        match method {
            "tools/call" => Some(Self::Tool),
            "prompts/get" => Some(Self::Prompt),
            "resources/read" => Some(Self::Resource),
            _ => None,
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Prompt => "prompt",
            Self::Resource => "resource",
            Self::Field => "field",
        }
    }
}

/// A name or a URI, or with a final `*` the start of one.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct NamePattern {
    pub text: String,
    pub is_prefix: bool,
}

impl TryFrom<String> for NamePattern {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        let text = written.strip_suffix('*').unwrap_or(&written);
        if written.is_empty() || text.contains(['*', '{', '}']) {
            return Err("write it in full, or write its start and then `*`");
        }
        Ok(Self { is_prefix: text.len() < written.len(), text: text.to_owned() })
    }
}

impl fmt::Display for NamePattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.text, if self.is_prefix { "*" } else { "" })
    }
}

impl NamePattern {
    pub fn matches(&self, name: &str) -> bool {
        if self.is_prefix { name.starts_with(&self.text) } else { name == self.text }
    }

    fn matches_loosely(&self, given: &str) -> bool {
        let own = loose(&self.text);
        given.strip_prefix(&own).is_some_and(|rest| {
            let goes_on = rest.starts_with('/') || !self.text.ends_with('/');
            rest.is_empty() || (self.is_prefix && goes_on)
        })
    }
}

#[derive(Clone)]
pub struct NamedRule {
    pub kind: Kind,
    pub pattern: NamePattern,
    pub treatment: Treatment,
}

impl NamedRule {
    /// For a tool or prompt that has none. Its arguments are listed like any remaining fields.
    pub fn unruled(kind: Kind, name: &str) -> Self {
        let ask = unruled_ask(kind, name);
        let inspection = Inspection {
            name: name.to_owned(),
            body: Default::default(),
            headers: Vec::new(),
            released_on: RELEASED_ON.to_vec(),
            error_is_refusal: false,
            branches: vec![Branch { need: Need::Approval(ask), ..Branch::default() }],
        };
        let pattern = NamePattern { text: name.to_owned(), is_prefix: false };
        let treatment = Treatment::Judged(Arc::new(inspection));
        Self { kind, pattern, treatment }
    }

    /// As a group has it: under the name that clients see, and saying which server it is.
    pub fn in_group(mut self, server: &str) -> Self {
        if self.kind != Kind::Resource {
            self.pattern.text.insert_str(0, &format!("{server}{SEPARATOR}"));
        }
        if let Treatment::Judged(inspection) = &mut self.treatment {
            let inspection = Arc::make_mut(inspection);
            inspection.name = self.pattern.to_string();
            for branch in &mut inspection.branches {
                if let Need::Approval(ask) | Need::Bounds(_, Some(ask)) = &mut branch.need {
                    ask.add_words(&format!(" ({server})"));
                }
                // Two servers can each have an order 1.
                let Settlement { reference, refund, .. } = &mut branch.settlement;
                for id in reference.iter_mut().chain(refund.iter_mut().map(|it| &mut it.of)) {
                    id.0.insert(0, Piece::Text(format!("{server}:")));
                }
            }
        }
        self
    }

    /// For a tool that is no longer the one that its rule was chosen for. Every call asks, whatever a plan allows.
    pub fn after_change(&self, name: &str) -> Self {
        let mut rule =
            if self.inspection().is_some() { self.clone() } else { Self::unruled(self.kind, name) };
        if let Treatment::Judged(inspection) = &mut rule.treatment {
            let changed = |ask: Option<Ask>| {
                let mut ask = ask.unwrap_or_else(|| unruled_ask(self.kind, name));
                ask.add_words(". This tool has changed, and you have not reviewed that");
                Ask {
                    above: None,
                    per_day: None,
                    beyond_budget: false,
                    allow_reuse: false,
                    is_every_time: true,
                    ..ask
                }
            };
            for branch in &mut Arc::make_mut(inspection).branches {
                branch.need = match std::mem::take(&mut branch.need) {
                    Need::Nothing => Need::Approval(changed(None)),
                    Need::Approval(ask) => Need::Approval(changed(Some(ask))),
                    Need::Bounds(bounds, ask) => Need::Bounds(bounds, Some(changed(ask))),
                };
            }
        }
        rule
    }

    pub fn is_safe(&self) -> bool {
        self.treatment.is_safe()
    }

    pub fn is_hidden(&self) -> bool {
        matches!(self.treatment, Treatment::Hidden)
    }

    pub fn inspection(&self) -> Option<&Arc<Inspection>> {
        self.treatment.inspection()
    }
}

fn unruled_ask(kind: Kind, name: &str) -> Ask {
    let reason = format!("Use the {} {}", kind.noun(), quote(name));
    Ask::new(UNRULED_SCOPE, Template(vec![Piece::Text(reason)]))
}

/// Exact ones first, and then the longest prefix.
#[derive(Clone, Default)]
pub struct NamedRules(Vec<NamedRule>);

impl NamedRules {
    pub fn new(mut rules: Vec<NamedRule>) -> Self {
        rules.sort_by_key(|it| (it.pattern.is_prefix, std::cmp::Reverse(it.pattern.text.len())));
        Self(rules)
    }

    pub fn all(&self) -> &[NamedRule] {
        &self.0
    }

    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &NamedRule> {
        self.0.iter().filter(move |rule| rule.kind == kind)
    }

    /// A URI has none if the server could take it for one that a nearer rule guards.
    pub fn find(&self, kind: Kind, name: &str) -> Option<&NamedRule> {
        if kind != Kind::Resource {
            return self.of(kind).find(|rule| rule.pattern.matches(name));
        }
        let loose = is_plain(name).then(|| loose(name))?;
        let is_rival = |rule: &NamedRule| !rule.is_safe() && rule.pattern.matches_loosely(&loose);
        let nearest = self.of(kind).find(|rule| rule.pattern.matches(name) || is_rival(rule));
        nearest.filter(|rule| rule.pattern.matches(name))
    }

    /// Resources are an allowlist, because a server can have many URIs for one thing.
    pub fn shows(&self, kind: Kind, name: &str) -> bool {
        self.find(kind, name).map_or(kind != Kind::Resource, |rule| !rule.is_hidden())
    }

    pub fn is_safe(&self, kind: Kind, name: &str) -> bool {
        self.find(kind, name).is_some_and(NamedRule::is_safe)
    }

    /// Whether every URI that a template can make is safe.
    pub fn is_wholly_safe(&self, template: &str) -> bool {
        let start = loose(template.split('{').next().unwrap_or_default());
        let is_within = |rule: &NamedRule| loose(&rule.pattern.text).starts_with(&start);
        self.is_safe(Kind::Resource, template)
            && self.of(Kind::Resource).all(|rule| rule.is_safe() || !is_within(rule))
    }
}

/// Twice, as some servers do.
fn decoded(uri: &str) -> String {
    let once = percent_decode_str(uri).decode_utf8_lossy();
    percent_decode_str(&once).decode_utf8_lossy().into_owned()
}

/// False for one that could lead out from under the prefix that it starts with.
pub fn is_plain(uri: &str) -> bool {
    let decoded = decoded(uri);
    let is_dots = |part: &str| part.contains('.') && part.trim_matches(['.', ' ']).is_empty();
    // Joined to a folder, a path that starts with a slash replaces it.
    let after_scheme = decoded.split_once("://").map_or(decoded.as_str(), |(_, rest)| rest);
    !decoded.contains(|it: char| it.is_control() || it == '\\')
        && !decoded.split(['/', ':', ';', '?', '#']).any(is_dots)
        && !after_scheme.split(['?', '#']).next().is_some_and(|path| path.contains("//"))
}

/// As a server would see it that ignores case, encoding, padding, repeated slashes, parameters,
/// the query and the fragment.
pub fn loose(uri: &str) -> String {
    let normal = Url::parse(uri).map_or_else(|_| uri.to_owned(), String::from);
    let folded = decoded(&normal).to_uppercase().to_lowercase();
    let path = folded.split(['?', '#']).next().unwrap_or_default();
    let segments = path.split('/').filter_map(|segment| segment.split(';').next());
    let segments = segments.map(|it| it.trim().trim_end_matches(['.', ' ']));
    Vec::from_iter(segments.filter(|it| !it.is_empty())).join("/")
}
