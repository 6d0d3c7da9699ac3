//! A route: which requests it takes, and what they need.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderName;
use mime::Mime;
use sayso_bounds::{Behaviour, FactKind, Money, Profile, SchemaType};
use sayso_guard::internal::Telling;
use sayso_protocol::Identifier;
use sayso_protocol::MINIMAL_SCOPE;
use sayso_protocol::detail::View;
use serde::Deserialize;
use serde_json::Value;

use super::condition::Condition;
use super::pattern::Pattern;
use super::template::{Piece, Selector, Template};
use crate::rules::money::{Amount, Settlement};
use crate::rules::template::AMOUNT;

#[derive(Clone)]
pub struct Route {
    pub pattern: Pattern,
    /// For logs and metrics.
    pub name: Arc<str>,
    pub treatment: Treatment,
}

/// What the rules for one `match` come to.
#[derive(Clone)]
pub enum Treatment {
    /// It streams through unread.
    Safe,
    Hidden,
    Judged(Arc<Inspection>),
    /// A GraphQL endpoint, where each root field has rules of its own.
    ByField,
}

impl Treatment {
    pub fn is_safe(&self) -> bool {
        matches!(self, Self::Safe)
    }

    pub fn inspection(&self) -> Option<&Arc<Inspection>> {
        match self {
            Self::Judged(inspection) => Some(inspection),
            Self::Safe | Self::Hidden | Self::ByField => None,
        }
    }
}

/// How a request is read and settled, whichever of its rules applies.
#[derive(Clone)]
pub struct Inspection {
    /// The `match`.
    pub name: String,
    pub body: BodyFormat,
    /// Known beside the standard ones.
    pub headers: Vec<HeaderName>,
    /// The statuses by which the API says that it has done nothing.
    pub released_on: Vec<u16>,
    /// The owner's word that a tool has done nothing whenever it reports an error.
    pub error_is_refusal: bool,
    /// The first that fits applies.
    pub branches: Vec<Branch>,
}

/// One of the rules that share a `match`.
#[derive(Clone, Default)]
pub struct Branch {
    /// Unique in the API.
    pub shape: String,
    pub when: Vec<Condition>,
    pub lookups: BTreeMap<String, Lookup>,
    /// Selects the lines of a cart.
    pub lines: Option<Selector>,
    pub hide: Vec<Selector>,
    pub only: Option<Vec<Selector>>,
    pub allows_unlisted: bool,
    /// Of a rule that only asks. A bounded one has it in its bounds.
    pub amount: Option<Amount>,
    pub description: Option<Template>,
    pub category: Option<Template>,
    pub settlement: Settlement,
    pub show: Vec<(Selector, Showing)>,
    pub need: Need,
}

/// How a value of the request is shown.
#[derive(Clone)]
pub enum Showing {
    Plainly(View),
    Diff { against: Selector, base64: bool },
    Money { currency: Template, is_minor: bool },
}

#[derive(Clone, Default)]
pub enum Need {
    #[default]
    Nothing,
    Approval(Ask),
    Bounds(Box<Bounds>, Option<Ask>),
}

#[derive(Clone)]
pub struct Ask {
    pub scope: String,
    pub reason: Template,
    pub translations: BTreeMap<String, Template>,
    pub above: Option<Money>,
    /// What amounts up to `above` can add up to, on a rule that is not bounded.
    pub per_day: Option<Money>,
    /// Asks for a held call that the work does not cover, and within it only `above`.
    pub beyond_budget: bool,
    pub allow_reuse: bool,
    /// No plan covers it.
    pub is_every_time: bool,
    /// The arguments that stay fixed for more calls like one, as a plan names them.
    pub telling: Option<BTreeMap<String, Telling>>,
}

#[derive(Clone)]
pub struct Bounds {
    pub schema_type: SchemaType,
    /// What is the same for every request: the action, constant facts, and what does not apply.
    pub fixed: Behaviour,
    pub facts: Vec<(String, FactKind, Template)>,
    /// The names in the route's `facts`, constant or not.
    pub given: Vec<String>,
    pub amount: Option<Amount>,
    pub profile_name: String,
    pub required_fields: Vec<String>,
    pub required_scope: Vec<String>,
    pub required_claims: Vec<String>,
    pub confirmation_required: bool,
}

impl Inspection {
    pub fn reads_answer(&self) -> bool {
        self.branches.iter().any(|it| it.settlement.reads_answer())
    }

    /// Whether no rule judges what a client adds to a call that has begun.
    pub fn allows_unlisted(&self) -> bool {
        self.branches.iter().all(|it| it.allows_unlisted)
    }
}

impl Branch {
    pub fn bounds(&self) -> Option<&Bounds> {
        match &self.need {
            Need::Bounds(bounds, _) => Some(bounds),
            Need::Nothing | Need::Approval(_) => None,
        }
    }

    /// Whether a diff is made against this lookup, which then need not find anything.
    pub fn compares_with(&self, lookup: &str) -> bool {
        self.show
            .iter()
            .any(|(_, it)| matches!(it, Showing::Diff { against, .. } if against.source == lookup))
    }

    /// Whether a request can pass on what it is worked out to cost, with nobody asked.
    pub fn is_counted(&self) -> bool {
        match &self.need {
            Need::Nothing => false,
            Need::Bounds(..) => true,
            Need::Approval(ask) => ask.above.is_some(),
        }
    }

    /// The values that go into that. A reason shows a value, and does not bound it.
    pub fn counted_selectors(&self) -> Vec<&Selector> {
        let (amount, others) = match &self.need {
            Need::Bounds(bounds, _) => {
                (&bounds.amount, bounds.facts.iter().map(|it| &it.2).collect())
            }
            Need::Nothing | Need::Approval(_) => (&self.amount, Vec::new()),
        };
        let of_amount =
            amount.iter().flat_map(|it| [&it.price, &it.currency].into_iter().chain(&it.quantity));
        let of_templates =
            of_amount.chain(others).chain(&self.category).flat_map(Template::selectors);
        let of_lookups = self.lookups.values().flat_map(Lookup::selectors);
        of_templates.chain(of_lookups).chain(self.when.iter().map(|it| &it.selector)).collect()
    }

    /// Then a request with any other field does not fit, as that could undo what `when` checks.
    pub fn is_safe_for_listed(&self) -> bool {
        matches!(self.need, Need::Nothing) && self.only.is_some()
    }

    pub fn ask(&self) -> Option<&Ask> {
        match &self.need {
            Need::Approval(ask) | Need::Bounds(_, Some(ask)) => Some(ask),
            Need::Nothing | Need::Bounds(_, None) => None,
        }
    }
}

impl Ask {
    /// To the end of its reason, in every language.
    pub fn add_words(&mut self, words: &str) {
        for reason in self.translations.values_mut().chain([&mut self.reason]) {
            reason.0.push(Piece::Text(words.to_owned()));
        }
    }

    /// For a rule that has none of its own.
    pub fn to_spend() -> Self {
        let reason = format!("Spend {{{AMOUNT}}}").try_into().unwrap_or(Template(Vec::new()));
        Self::new(MINIMAL_SCOPE, reason)
    }

    pub fn new(scope: &str, reason: Template) -> Self {
        Self {
            scope: scope.to_owned(),
            reason,
            translations: BTreeMap::new(),
            above: None,
            per_day: None,
            beyond_budget: false,
            allow_reuse: false,
            is_every_time: false,
            telling: None,
        }
    }
}

impl Bounds {
    /// The names of the facts that come from the request.
    pub fn varying(&self) -> Vec<&str> {
        let is_paid = |kind| kind == FactKind::Money && self.amount.is_some();
        let money = self.schema_type.facts().into_iter().filter(|(_, kind)| is_paid(*kind));
        let filled = self.facts.iter().map(|(name, ..)| name.as_str());
        filled.chain(money.map(|(name, _)| name)).collect()
    }

    /// A fact without which no work can be made for just one request.
    pub fn missing_for_one_use(&self) -> Option<&str> {
        self.schema_type.missing_to_cover(&self.fixed, &self.varying(), &self.required_fields)
    }

    pub fn profile(&self, issuer: &Identifier) -> Profile {
        let mut profile = Profile::new(self.schema_type.id(), issuer.clone());
        profile.constraints =
            self.schema_type.profile_constraints(&self.required_fields, &self.fixed);
        profile.required_scope = self.required_scope.clone();
        profile.required_claims = self.required_claims.clone();
        profile.confirmation_required = self.confirmation_required;
        profile
    }
}

/// How the upstream reads this route's body. Some read it that way whatever its declared type.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BodyFormat {
    #[default]
    Json,
    Form,
    Multipart,
    /// Not read. The person sees its size and type, and if it is small its content.
    Opaque,
}

impl BodyFormat {
    pub fn of(media_type: &Mime) -> Self {
        let syntax = media_type.suffix().unwrap_or(media_type.subtype());
        if media_type.type_() == "application" && syntax == mime::JSON {
            Self::Json
        } else if media_type.essence_str() == mime::APPLICATION_WWW_FORM_URLENCODED {
            Self::Form
        } else if media_type.essence_str() == mime::MULTIPART_FORM_DATA {
            Self::Multipart
        } else {
            Self::Opaque
        }
    }
}

#[derive(Clone)]
pub enum Lookup {
    /// A `GET`, whose target is this path.
    Path(Template),
    /// A call to an MCP server's tool, whose target is its `params` in JSON.
    Tool { name: String, arguments: BTreeMap<String, Argument> },
    /// A GraphQL query, whose target is its request in JSON.
    Query { query: String, arguments: BTreeMap<String, Argument> },
}

#[derive(Clone)]
pub enum Argument {
    Fixed(Value),
    Filled(Template),
}

impl Lookup {
    pub fn selectors(&self) -> Vec<&Selector> {
        match self {
            Self::Path(template) => template.selectors().collect(),
            Self::Tool { arguments, .. } | Self::Query { arguments, .. } => {
                let templates = arguments.values().filter_map(|argument| match argument {
                    Argument::Fixed(_) => None,
                    Argument::Filled(template) => Some(template),
                });
                templates.flat_map(Template::selectors).collect()
            }
        }
    }
}
