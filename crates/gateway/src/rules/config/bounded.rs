//! A route's `bounded` table, and checking it against its schema type.

use std::collections::BTreeMap;

use sayso_bounds::{Behaviour, FactKind, SchemaType};
use sayso_protocol::secret;
use serde::Deserialize;
use toml::Spanned;

use super::selectors::Vocabulary;
use super::{ConfigError, at};
use crate::rules::api::Api;
use crate::rules::config::money::AmountConfig;
use crate::rules::route::Bounds;
use crate::rules::template::Template;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BoundedConfig {
    #[serde(rename = "type")]
    schema_type: Spanned<String>,
    action: String,
    #[serde(default)]
    facts: BTreeMap<String, Spanned<Template>>,
    amount: Option<AmountConfig>,
    pub billed: Option<AmountConfig>,
    pub reference: Option<Spanned<Template>>,
    #[serde(default)]
    not_applicable: Vec<Spanned<String>>,
    #[serde(default)]
    required_fields: Vec<Spanned<String>>,
    #[serde(default)]
    required_scope: Vec<Spanned<String>>,
    #[serde(default)]
    required_claims: Vec<String>,
    #[serde(default)]
    confirmation_required: bool,
}

impl BoundedConfig {
    pub fn has_amount(&self) -> bool {
        self.amount.is_some()
    }

    pub fn compile(
        &self,
        words: &Vocabulary,
        shape: &str,
        api: &Api,
    ) -> Result<Bounds, ConfigError> {
        let schema_type = api.types.get(self.schema_type.get_ref()).ok_or_else(|| {
            at(&self.schema_type, "there is no such schema type; list its file in `types`")
        })?;
        if schema_type.is_plain() {
            return Err(at(
                &self.schema_type,
                "this type has no boundary, so it cannot bound a route",
            ));
        }
        let mut fixed = Behaviour::new(schema_type.id(), &self.action);
        let mut facts = Vec::new();
        for (name, written) in &self.facts {
            let kind = fact_kind(schema_type, name).map_err(|why| at(written, why))?;
            if kind == FactKind::Money {
                return Err(at(
                    written,
                    "give money as `amount = { price, quantity, currency }`, beside `facts`",
                ));
            }
            let template = words.template(written, None)?;
            match template.constant() {
                Some(text) => {
                    fixed = fixed.fact(name, kind.parse(&[text]).map_err(|why| at(written, why))?)
                }
                None => facts.push((name.clone(), kind, template)),
            }
        }
        for written in &self.not_applicable {
            let name = written.get_ref();
            let kind = fact_kind(schema_type, name).map_err(|why| at(written, why))?;
            if self.facts.contains_key(name) || (kind == FactKind::Money && self.has_amount()) {
                return Err(at(
                    written,
                    format!("the route gives `{name}`, so it does apply; remove one"),
                ));
            }
            fixed = fixed.not_applicable(name);
        }
        let has_money = schema_type.facts().iter().any(|(_, kind)| *kind == FactKind::Money);
        if let Some(amount) = self.amount.as_ref().filter(|_| !has_money) {
            return Err(at(&amount.currency, "this type bounds no money; remove `amount`"));
        }
        let fields: Vec<&str> = schema_type.boundary_fields().collect();
        let scopes: Vec<&str> = api.scopes.keys().map(String::as_str).collect();
        Ok(Bounds {
            schema_type: schema_type.clone(),
            fixed,
            facts,
            given: self.facts.keys().cloned().collect(),
            amount: self
                .amount
                .as_ref()
                .map(|amount| amount.compile(words, api, None))
                .transpose()?,
            profile_name: format!("{:.16}.json", secret::hash(shape)),
            required_fields: among(&self.required_fields, &fields)?,
            required_scope: among(&self.required_scope, &scopes)?,
            required_claims: self.required_claims.clone(),
            confirmation_required: self.confirmation_required,
        })
    }
}

fn fact_kind(schema_type: &SchemaType, name: &str) -> Result<FactKind, String> {
    schema_type.fact_kind(name).ok_or_else(|| {
        let known: Vec<&str> = schema_type.facts().into_iter().map(|(name, _)| name).collect();
        format!("this type has no fact `{name}`; use one of {}", known.join(", "))
    })
}

fn among(written: &[Spanned<String>], known: &[&str]) -> Result<Vec<String>, ConfigError> {
    let checked = |it: &Spanned<String>| match it.get_ref() {
        name if known.contains(&name.as_str()) => Ok(name.clone()),
        name => Err(at(it, format!("`{name}` is not one of [{}]", known.join(", ")))),
    };
    written.iter().map(checked).collect()
}
