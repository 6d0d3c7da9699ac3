//! Reading a type's TOML file.

use std::collections::BTreeMap;
use std::sync::Arc;

use sayso_protocol::Identifier;
use sayso_protocol::plan::PLAN_TYPE;
use serde::Deserialize;
use toml::Spanned;

use super::field::{Field, FieldTable};
use super::{DOMAIN, Definition, StringField, is_top_level_fact};
use crate::constraint::Operator;
use crate::constraint::list::Holds;
use crate::instance::common::COMMON;
use crate::read::FRAMEWORK;
use crate::{FactKind, MAX_STRING_CHARS, TypeError};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    id: Spanned<String>,
    title: Words,
    description: Option<Words>,
    #[serde(default)]
    fields: BTreeMap<Spanned<String>, StringTable>,
    #[serde(default)]
    boundary: BTreeMap<Spanned<String>, FieldTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StringTable {
    label: Words,
    #[serde(default)]
    required: bool,
    #[serde(default)]
    informative: bool,
}

/// Text for people, which must say something.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Words(pub(super) String);

impl TryFrom<String> for Words {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.trim().is_empty() {
            Err("this is blank; write the words that a person should read")
        } else {
            Ok(Self(text))
        }
    }
}

/// What is wrong, and at which byte of the file.
pub(super) struct Mistake(usize, String);

impl Mistake {
    pub(super) fn at<T>(place: &Spanned<T>, message: impl Into<String>) -> Self {
        Self(place.span().start, message.into())
    }
}

pub(super) fn parse(text: &str) -> Result<Definition, TypeError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let file = toml::from_str(text).map_err(|error: toml::de::Error| {
        Mistake(error.span().map_or(0, |span| span.start), error.message().to_owned())
    });
    file.and_then(define).map_err(|Mistake(offset, message)| {
        let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        TypeError { line, message }
    })
}

fn define(file: File) -> Result<Definition, Mistake> {
    let id = file.id.get_ref();
    let is_uri = id.starts_with("https://") && id.parse::<Identifier>().is_ok();
    if !(is_name(id) || is_uri) || id.len() > MAX_STRING_CHARS {
        let fix = "`id` must be a lowercase name such as `calendar_access`, or an https URI with \
                   no query or fragment";
        return Err(Mistake::at(&file.id, fix));
    }
    let mut strings = Vec::new();
    for (name, StringTable { label, required, informative }) in in_file_order(file.fields)? {
        strings.push(StringField {
            name: name.into_inner(),
            label: label.0,
            required,
            informative,
        });
    }
    let mut boundary = Vec::new();
    for (name, table) in in_file_order(file.boundary)? {
        let field = table.define(&name)?;
        if matches!(field.operator, Operator::Calls | Operator::Minutes) && id != PLAN_TYPE {
            return Err(Mistake::at(
                &name,
                format!("only the built-in `{PLAN_TYPE}` has this operator; choose another"),
            ));
        }
        check_beside(&field, &boundary, &strings).map_err(|fix| Mistake::at(&name, fix))?;
        boundary.push(Arc::new(field));
    }
    let description = file.description.map(|words| words.0);
    Ok(Definition { id: file.id.into_inner(), title: file.title.0, description, strings, boundary })
}

fn in_file_order<T>(
    tables: BTreeMap<Spanned<String>, T>,
) -> Result<Vec<(Spanned<String>, T)>, Mistake> {
    let mut tables: Vec<_> = tables.into_iter().collect();
    tables.sort_by_key(|(name, _)| name.span().start);
    for (place, _) in &tables {
        let name = place.get_ref().as_str();
        let is_reserved = ["type", "boundary"].contains(&name)
            || COMMON.iter().any(|common| common.name == name)
            || FRAMEWORK.iter().any(|(framework, _)| *framework == name);
        if is_reserved {
            let fix = format!("`{name}` is defined for every type; choose another name");
            return Err(Mistake::at(place, fix));
        }
        if !is_name(name) {
            return Err(Mistake::at(place, NAME_RULE));
        }
    }
    Ok(tables)
}

/// The rules that concern more than one field.
fn check_beside(
    field: &Field,
    earlier: &[Arc<Field>],
    strings: &[StringField],
) -> Result<(), String> {
    if let Some(fact) = &field.fact {
        let kind = field.operator.fact_kind();
        let clashes = |it: &Arc<Field>| it.fact == field.fact && it.operator.fact_kind() != kind;
        if earlier.iter().any(clashes)
            || (is_top_level_fact(strings, fact) && kind != FactKind::Text)
        {
            return Err(format!("the fact `{fact}` already has another kind; choose another name"));
        }
    }
    let has_domain = strings.iter().any(|it| it.name == DOMAIN && it.required && !it.informative);
    if matches!(field.operator, Operator::List(Holds::Operation)) && !has_domain {
        return Err("operations are named after a domain; add `[fields.domain]` with \
                    `required = true`, and not `informative`"
            .into());
    }
    let leads = field.has_phrase() && !earlier.iter().any(|it| it.has_phrase());
    let always_speaks = field.headline.is_some()
        && field.headline_open.is_some()
        && !matches!(field.operator, Operator::Flag);
    if leads && !always_speaks {
        return Err("the first field in the headline gives it its verb, so it needs both \
                    `headline` and `headline_open`, and cannot be a flag"
            .into());
    }
    Ok(())
}

pub(super) const NAME_RULE: &str =
    "a name is a lowercase letter followed by lowercase letters, digits and `_`";

pub(super) fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}
