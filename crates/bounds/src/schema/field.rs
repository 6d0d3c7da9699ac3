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
    operator: Spanned<OperatorName>,
    holds: Option<Spanned<HoldsName>>,
    unit: Option<Spanned<Vec<Words>>>,
    fact: Option<Spanned<String>>,
    label: Words,
    headline: Option<Spanned<String>>,
    headline_open: Option<Words>,
    open: Words,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OperatorName {
    Allowlist,
    Prefix,
    Ceiling,
    Total,
    Rate,
    Window,
    Flag,
    Calls,
    Minutes,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum HoldsName {
    Text,
    Uri,
    Operation,
    Path,
    Money,
    Count,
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
            None if !matches!(operator, Operator::Window | Operator::Minutes) => {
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
        use HoldsName::{Count, Money, Operation, Path, Text, Uri};
        use OperatorName::{Allowlist, Ceiling, Flag, Prefix, Rate, Total, Window};

        let holds = self.holds.as_ref().map(Spanned::get_ref);
        let wrong = |fix| match &self.holds {
            Some(holds) => Mistake::at(holds, fix),
            None => Mistake::at(&self.operator, fix),
        };
        let limit = |reach| match holds {
            Some(Money) => Ok(Operator::Limit(reach, Measure::Money)),
            Some(Count) => Ok(Operator::Limit(reach, Measure::Count(self.noun()?))),
            _ => Err(wrong("set `holds` to `money` or `count`")),
        };
        match (self.operator.get_ref(), holds) {
            (Allowlist, None | Some(Text)) => Ok(Operator::List(Holds::Text)),
            (Allowlist, Some(Uri)) => Ok(Operator::List(Holds::Uri)),
            (Allowlist, Some(Operation)) => Ok(Operator::List(Holds::Operation)),
            (Allowlist, _) => Err(wrong("set `holds` to `text`, `uri` or `operation`")),
            (Prefix, Some(Path)) => Ok(Operator::List(Holds::PathPrefix)),
            (Prefix, Some(Uri)) => Ok(Operator::List(Holds::UriPrefix)),
            (Prefix, _) => Err(wrong("set `holds` to `path` or `uri`")),
            (Ceiling, _) => limit(Reach::Each),
            (Total, _) => limit(Reach::Total),
            (Rate, _) => limit(Reach::Rate),
            (Window, None) => Ok(Operator::Window),
            (Flag, None) => Ok(Operator::Flag),
            (OperatorName::Calls, _) => Ok(Operator::Calls),
            (OperatorName::Minutes, _) => Ok(Operator::Minutes),
            (Window | Flag, _) => Err(wrong("this operator takes no `holds`; remove it")),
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
