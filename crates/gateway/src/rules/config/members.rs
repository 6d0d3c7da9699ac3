//! A group's `[[api.server]]` tables, and the rules that Sayso ships for well-known servers.

use std::collections::BTreeMap;
use std::mem::take;
use std::path::Path;
use std::sync::Arc;

use sayso_protocol::tools::SEPARATOR;
use serde::Deserialize;
use serde_json::json;
use toml::Spanned;

use super::api::ApiConfig;
use super::reach::Private;
use super::route::RouteConfig;
use super::{ConfigError, ScopeConfig, at};
use crate::rules::api::{Api, Group};
use crate::rules::named::{NamePattern, NamedRules};
use crate::rules::plans::PLAN_TOOL;

pub const MAX_SERVER_NAME_CHARS: usize = 40;
const MAX_SERVERS: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Shipped {
    scope: BTreeMap<Spanned<String>, ScopeConfig>,
    tool: Vec<Spanned<RouteConfig<NamePattern>>>,
}

impl ApiConfig {
    pub fn name(&self) -> &str {
        self.name.get_ref()
    }

    pub(super) fn is_group(&self) -> bool {
        !self.server.is_empty()
    }

    /// The table's own rules and scopes replace those of the same name.
    pub(super) fn add_shipped_rules(&mut self) -> Result<(), ConfigError> {
        let Some(name) = &self.rules else { return Ok(()) };
        let mut all: BTreeMap<String, Shipped> =
            toml::from_str(include_str!("shipped.toml")).map_err(|why| at(name, why))?;
        let known = Vec::from_iter(all.keys().cloned()).join(", ");
        let Shipped { scope, mut tool } = all
            .remove(name.get_ref())
            .ok_or_else(|| at(name, format!("Sayso ships rules only for {known}")))?;
        tool.retain(|it| self.tool.iter().all(|own| own.get_ref().pattern != it.get_ref().pattern));
        self.tool.extend(tool);
        for (key, description) in scope {
            self.scope.entry(key).or_insert(description);
        }
        Ok(())
    }

    pub(super) fn check_group(&self) -> Result<(), ConfigError> {
        let name = self.name.get_ref();
        let is_plain = name.len() <= MAX_SERVER_NAME_CHARS
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
            && !name.contains(SEPARATOR)
            && !name.ends_with('_');
        let reaches = self.upstream.is_some()
            || self.command.is_some()
            || self.credential.is_some()
            || self.account.is_some()
            || self.identity.is_some()
            || self.timeout.is_some();
        let mut rules = self.written_rules().into_iter().flat_map(|(_, rules)| rules);
        let has_rules =
            self.rules.is_some() || rules.any(|it| it.get_ref().pattern.to_string() != PLAN_TOOL);
        let problem = match (self.member.is_some(), self.is_group()) {
            (true, _) if !is_plain => format!(
                "a server's name is at most {MAX_SERVER_NAME_CHARS} letters, digits, hyphens and single underscores, since its tools are named after it"
            ),
            (_, true) if reaches || has_rules => {
                "a group has no server or rule of its own; move that into an [[api.server]]"
                    .to_owned()
            }
            (_, true) if self.server.len() > MAX_SERVERS => {
                format!("a group has at most {MAX_SERVERS} servers")
            }
            (false, _) if self.disabled => "`disabled` is for an [[api.server]]".to_owned(),
            (_, false) if self.review => {
                "`review` is for a group; put the server in an [[api.server]]".to_owned()
            }
            _ => return Ok(()),
        };
        Err(at(&self.name, problem))
    }

    /// The first key that is there of those that hold for a whole resource.
    fn key_for_group(&self) -> Option<&'static str> {
        let keys = [
            ("resource", self.resource.is_some()),
            ("allow", self.allow.is_some()),
            ("default_work", self.default_work.is_some()),
            ("denied_actions", !self.denied_actions.is_empty()),
            ("guardrail", !self.guardrail.is_empty()),
            ("hold", self.hold.is_some()),
            ("origins", !self.origins.is_empty()),
            ("require_dpop", self.require_dpop),
            ("review", self.review),
            ("server", self.is_group()),
        ];
        keys.into_iter().find(|(_, is_there)| *is_there).map(|(name, _)| name)
    }

    pub(super) fn add_members(
        mut self,
        directory: &Path,
        private: &Private,
        api: &mut Api,
    ) -> Result<(), ConfigError> {
        let mut group =
            Group { members: Vec::new(), unusable: Vec::new(), is_reviewed: self.review };
        let mut names = Vec::new();
        for mut table in take(&mut self.server).into_iter().map(Spanned::into_inner) {
            let name = table.name.clone();
            if let Some(key) = table.key_for_group() {
                return Err(at(
                    &name,
                    format!("`{key}` holds for the whole group; move it up to its [[api]]"),
                ));
            } else if names.contains(&name) {
                return Err(at(&name, "an earlier server has this name; give each its own"));
            }
            names.push(name.clone());
            (table.resource, table.hold, table.mcp) =
                (self.resource.clone(), self.hold.clone(), true);
            table.member = Some(name.get_ref().clone());
            table.check_kind()?;
            if table.disabled {
                continue;
            }
            // A program that is gone from this machine must not take the others with it.
            if let Some(Err(why)) =
                table.command.as_ref().map(|it| table.program(it, directory, private))
            {
                group.unusable.push((name.into_inner(), why.message));
                continue;
            }
            let member = table.compile_in(directory, private, &api.types)?;
            for (scope, description) in &member.scopes {
                if json!(api.scopes.entry(scope.clone()).or_insert_with(|| description.clone()))
                    != json!(description)
                {
                    return Err(at(
                        &name,
                        format!(
                            "the scope `{scope}` has other words elsewhere in this group; rename one"
                        ),
                    ));
                }
            }
            group.members.push(member);
        }
        if let Some(settings) = api.mcp.as_mut().map(Arc::make_mut) {
            let of_members =
                group.members.iter().flat_map(|it| &it.mcp).flat_map(|it| it.rules.all());
            settings.rules =
                NamedRules::new(of_members.chain(settings.rules.all()).cloned().collect());
            settings.group = Some(group);
        }
        Ok(())
    }
}
