//! Schema types: what a file defines, and what is published about it.

mod covering;
mod field;
mod file;
mod json_schema;

use std::fmt;
use std::sync::Arc;

use sayso_protocol::plan::PLAN_TYPE;
use sayso_protocol::secret;

pub(crate) use self::field::Field;
use crate::constraint::Operator;
use crate::constraint::list::Holds;
use crate::instance::common::COMMON;
use crate::{FactKind, Invalid, TypeError};

/// The string field that operations are named after.
pub(crate) const DOMAIN: &str = "domain";

/// A kind of bounded work, read from a TOML file.
#[derive(Clone)]
pub struct SchemaType(pub(crate) Arc<Definition>);

pub(crate) struct Definition {
    id: String,
    title: String,
    description: Option<String>,
    pub(crate) strings: Vec<StringField>,
    pub(crate) boundary: Vec<Arc<Field>>,
}

/// A top-level field of the type's own.
pub(crate) struct StringField {
    pub(crate) name: String,
    pub(crate) label: String,
    pub(crate) required: bool,
    /// A mere label: it bounds nothing, so a child may change it.
    pub(crate) informative: bool,
}

impl SchemaType {
    /// Reads the text of a type's file.
    pub fn parse(file: &str) -> Result<Self, TypeError> {
        file::parse(file).map(|definition| Self(definition.into()))
    }

    /// The value of `type`: a short name or an https URI, compared byte for byte.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Its name for people.
    pub fn title(&self) -> &str {
        &self.0.title
    }

    /// Whether it has no boundary, so that its instances are carried but permit no behaviour.
    pub fn is_plain(&self) -> bool {
        self.0.boundary.is_empty()
    }

    /// Whether it is `api_calls`.
    pub fn is_plan(&self) -> bool {
        self.id() == PLAN_TYPE
    }

    /// Whether `sentence` is the one for an instance that omits a window on the clock.
    pub fn says_no_end(&self, sentence: &str) -> bool {
        self.0.boundary.iter().any(|field| field.fact.is_none() && field.open == sentence)
    }

    /// The names of the fields of `boundary`.
    pub fn boundary_fields(&self) -> impl Iterator<Item = &str> {
        self.0.boundary.iter().map(|field| field.name.as_str())
    }

    /// A hash of the type's meaning. Its id, its words and the order of its fields play no part.
    pub fn fingerprint(&self) -> String {
        let strings =
            self.0.strings.iter().map(|StringField { name, required, informative, .. }| {
                format!("{name}: string, required {required}, informative {informative}")
            });
        let boundary = self.0.boundary.iter().map(|field| {
            let fact = field.fact.as_deref().unwrap_or("the clock");
            format!("{}: {} against {fact}", field.path, field.operator.meaning())
        });
        let mut parts: Vec<_> = strings.chain(boundary).collect();
        parts.sort();
        secret::hash_parts(parts)
    }

    /// The facts that the boundary is checked against, once each. A route should give each one or
    /// declare it not applicable.
    pub fn facts(&self) -> Vec<(&str, FactKind)> {
        let mut facts = Vec::new();
        for field in &self.0.boundary {
            let fact = field.fact.as_deref().map(|name| (name, field.operator.fact_kind()));
            facts.extend(fact.filter(|fact| !facts.contains(fact)));
        }
        facts
    }

    /// The kind of any fact that a route may give: one of [`facts`](Self::facts), `datatype`,
    /// `identifier`, `privilege`, or the name of a string field.
    pub fn fact_kind(&self, name: &str) -> Option<FactKind> {
        let of_boundary = self.facts().into_iter().find(|(fact, _)| *fact == name);
        let is_text = is_top_level_fact(&self.0.strings, name);
        of_boundary.map(|(_, kind)| kind).or(is_text.then_some(FactKind::Text))
    }

    /// The lists of `<domain>.<action>` operations.
    pub(crate) fn operation_fields(&self) -> impl Iterator<Item = &Field> {
        let fields = self.0.boundary.iter().map(Arc::as_ref);
        fields.filter(|field| matches!(field.operator, Operator::List(Holds::Operation)))
    }

    pub(crate) fn require(&self, id: &str) -> Result<(), Invalid> {
        if id == self.id() {
            Ok(())
        } else {
            Err(Invalid::new("type", format!("must be `{}`", self.id())))
        }
    }
}

fn is_top_level_fact(strings: &[StringField], name: &str) -> bool {
    COMMON.iter().any(|common| common.fact == Some(name))
        || strings.iter().any(|it| it.name == name)
}

impl fmt::Debug for SchemaType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("SchemaType").field(&self.id()).finish()
    }
}
