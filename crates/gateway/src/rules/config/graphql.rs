//! An API's `[[api.graphql]]` rules, and the routes of their endpoint.

use super::api::ApiConfig;
use super::{ConfigError, at, group};
use crate::rules::api::{Api, GraphQl};
use crate::rules::named::{Kind, NamedRules};
use crate::rules::pattern::Pattern;
use crate::rules::route::{Route, Treatment};

/// Whether a rule can name this field.
pub fn is_name(field: &str) -> bool {
    !field.is_empty() && field.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
}

impl ApiConfig {
    pub(super) fn compile_graphql(
        &self,
        api: &Api,
        routes: &mut Vec<Route>,
    ) -> Result<Option<GraphQl>, ConfigError> {
        let Some(first) = self.graphql.first() else { return Ok(None) };
        for rule in &self.graphql {
            let pattern = &rule.get_ref().pattern;
            let (operation, field) = pattern.text.split_once(' ').unwrap_or_default();

            let is_operation = ["query", "mutation", "subscription"].contains(&operation);
            let is_any_field = field.is_empty() && pattern.is_prefix;
            if !is_operation || !(is_name(field) || is_any_field) {
                let fix = "write an operation type and a root field, like `mutation createIssue` or `query *`";
                return Err(at(rule, fix));
            }
        }
        // Most upstreams are given by the endpoint's own URL.
        let is_endpoint = api.upstream().is_some_and(|it| it.path().ends_with("/graphql"));
        let usual = if is_endpoint { "/" } else { "/graphql" };
        let path = self.graphql_path.as_ref().map_or(usual, |it| it.get_ref());
        let refuse =
            |why: String| self.graphql_path.as_ref().map_or(at(first, &why), |it| at(it, &why));
        for method in ["POST", "GET"] {
            let pattern = Pattern::try_from(format!("{method} {path}"))
                .ok()
                .filter(|it| it.names().count() == 0);
            let pattern =
                pattern.ok_or_else(|| refuse("give a plain path, like /graphql".into()))?;
            if routes.iter().any(|it| it.pattern.shape() == pattern.shape()) {
                return Err(refuse(format!(
                    "the GraphQL rules decide `{pattern}`; remove that route"
                )));
            }
            let name = format!("{}: {pattern}", api.name).into();
            routes.push(Route { pattern, name, treatment: Treatment::ByField });
        }
        let rules = NamedRules::new(group::named(Kind::Field, &self.graphql, api)?);
        let has_slash = api.upstream().is_some_and(|it| it.url().path().ends_with('/'));
        Ok(Some(GraphQl {
            path: if path == "/" && !has_slash { "" } else { path }.to_owned(),
            rules,
        }))
    }
}
