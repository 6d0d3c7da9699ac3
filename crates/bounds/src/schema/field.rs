//! A field of the boundary, and its table in a type's file.

use serde::Deserialize;
use toml::Spanned;

use super::file::{Mistake, NAME_RULE, Words, is_name};
use crate::constraint::Operator;
use crate::constraint::limit::{Measure, Reach};
use crate::constraint::list::Holds;

pub(crate) struct Field {
    pub(crate) name: String,
    /// `boundary.` and the name.
    pub(crate) path: String,
    pub(crate) operator: Operator,
    /// Absent only from a window that is checked against the clock.
    pub(crate) fact: Option<String>,
    pub(crate) label: String,
    pub(crate) headline: Option<String>,
    pub(crate) headline_open: Option<String>,
    pub(crate) open: String,
}

impl Field {
    pub(crate) fn has_phrase(&self) -> bool {
        self.headline.is_some() || self.headline_open.is_some()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FieldTable {
    operator: Spanned<String>,
    holds: Option<Spanned<String>>,
    unit: Option<Spanned<Vec<Words>>>,
    fact: Option<Spanned<String>>,
    label: Words,
    headline: Option<Spanned<String>>,
    headline_open: Option<Words>,
    open: Words,
}

impl FieldTable {
    pub(super) fn define(self, name: &Spanned<String>) -> Result<Field, Mistake> {
        let operator = self.operator()?;
        if let Some(unit) = &self.unit
            && !matches!(operator, Operator::Limit(_, Measure::Count(_)))
        {
            return Err(Mistake::at(unit, "only a count has a `unit`; remove it"));
        }
        match &self.fact {
            Some(fact) if !is_name(fact.get_ref()) => return Err(Mistake::at(fact, NAME_RULE)),
            None if !matches!(operator, Operator::Window) => {
                return Err(Mistake::at(
                    name,
                    "add `fact`, the name of what this field is checked against",
                ));
            }
            _ => {}
        }
        if let Some(headline) = &self.headline {
            let (wanted, fix) = match operator {
                Operator::Flag => (0, "a flag has no value to show; remove `{}` from `headline`"),
                _ => (1, "`headline` must hold `{}` once, where the value goes"),
            };
            if headline.get_ref().matches("{}").count() != wanted {
                return Err(Mistake::at(headline, fix));
            }
        }
        Ok(Field {
            name: name.get_ref().clone(),
            path: format!("boundary.{}", name.get_ref()),
            operator,
            fact: self.fact.map(Spanned::into_inner),
            label: self.label.0,
            headline: self.headline.map(Spanned::into_inner),
            headline_open: self.headline_open.map(|words| words.0),
            open: self.open.0,
        })
    }

    fn operator(&self) -> Result<Operator, Mistake> {
        let holds = self.holds.as_ref().map(|holds| holds.get_ref().as_str());
        let wrong = |fix| Mistake::at(self.holds.as_ref().unwrap_or(&self.operator), fix);
        let limit = |reach| match holds {
            Some("money") => Ok(Operator::Limit(reach, Measure::Money)),
            Some("count") => Ok(Operator::Limit(reach, Measure::Count(self.noun()?))),
            _ => Err(wrong("set `holds` to `money` or `count`")),
        };
        match (self.operator.get_ref().as_str(), holds) {
            ("allowlist", None | Some("text")) => Ok(Operator::List(Holds::Text)),
            ("allowlist", Some("uri")) => Ok(Operator::List(Holds::Uri)),
            ("allowlist", Some("operation")) => Ok(Operator::List(Holds::Operation)),
            ("allowlist", _) => Err(wrong("set `holds` to `text`, `uri` or `operation`")),
            ("prefix", Some("path")) => Ok(Operator::List(Holds::PathPrefix)),
            ("prefix", Some("uri")) => Ok(Operator::List(Holds::UriPrefix)),
            ("prefix", _) => Err(wrong("set `holds` to `path` or `uri`")),
            ("ceiling", _) => limit(Reach::Each),
            ("total", _) => limit(Reach::Total),
            ("rate", _) => limit(Reach::Rate),
            ("window", None) => Ok(Operator::Window),
            ("flag", None) => Ok(Operator::Flag),
            ("window" | "flag", _) => Err(wrong("this operator takes no `holds`; remove it")),
            _ => Err(Mistake::at(
                &self.operator,
                "`operator` must be `allowlist`, `prefix`, `ceiling`, `total`, `rate`, `window` or `flag`",
            )),
        }
    }

    fn noun(&self) -> Result<[String; 2], Mistake> {
        let fix = r#"a count needs its singular and plural, as in `unit = ["call", "calls"]`"#;
        let unit = self.unit.as_ref().ok_or_else(|| Mistake::at(&self.operator, fix))?;
        match unit.get_ref().as_slice() {
            [Words(one), Words(many)] => Ok([one.clone(), many.clone()]),
            _ => Err(Mistake::at(unit, fix)),
        }
    }
}
