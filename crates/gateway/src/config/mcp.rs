//! The keys of an `[[api]]` that is an MCP server, and checking them.

use std::path::Path;

use toml::Spanned;
use url::Url;

use super::route::RouteConfig;
use super::{ApiConfig, ConfigError, Private, at};
use crate::Api;
use crate::mcp::{Kind, Pattern, Rule, Rules, Settings, Treatment};

impl ApiConfig {
    /// Refuses a key that would go unheeded.
    pub(super) fn check_kind(&self) -> Result<(), ConfigError> {
        let of_program = self.env.values().next().map(Spanned::span);
        let of_program = of_program.or(self.processes.as_ref().map(Spanned::span));
        let of_program = of_program.or(self.idle.as_ref().map(Spanned::span));
        let of_program = of_program.or(self.readable.first().map(Spanned::span));
        let of_program = of_program.or(self.writable.first().map(Spanned::span));
        let of_program = of_program.or(self.dangerously_unconfined.as_ref().map(Spanned::span));
        let of_mcp = self.written_rules().next().map(|(_, rule)| rule.span());
        let of_mcp = of_mcp.or(self.origins.first().map(Spanned::span));
        let command = self.command.as_ref().map(Spanned::span);
        let (is_program, has_upstream) = (command.is_some(), self.upstream.is_some());
        let misplaced = [
            (of_mcp.or(command.clone()), !self.mcp, "this is for an MCP server; add `mcp = true`"),
            (
                self.route.first().map(Spanned::span),
                self.mcp,
                "an MCP server has no routes; use [[api.tool]]",
            ),
            (command, has_upstream, "give `upstream` or `command`, not both"),
            (
                Some(self.name.span()),
                !has_upstream && !is_program,
                "add `upstream`, or for an MCP server that Sayso runs, `command`",
            ),
            (of_program, !is_program, "this key needs a `command`"),
            (
                self.credential.as_ref().map(Spanned::span),
                is_program,
                "a `command` gets no headers; give it the secret in `env`",
            ),
        ];
        match misplaced.into_iter().find(|(span, is_wrong, _)| span.is_some() && *is_wrong) {
            Some((Some(span), _, message)) => Err(ConfigError { span, message: message.into() }),
            _ => Ok(()),
        }
    }

    pub(super) fn compile_mcp(
        &self,
        directory: &Path,
        private: &Private,
        api: &Api,
    ) -> Result<Settings, ConfigError> {
        let mut rules: Vec<Rule> = Vec::new();
        for (kind, written) in self.written_rules() {
            let rule = rule(kind, written, api)?;
            if rules.iter().any(|other| other.kind == kind && other.pattern == rule.pattern) {
                return Err(at(written, "an earlier rule has the same `match`; remove one"));
            }
            rules.push(rule);
        }
        Ok(Settings {
            program: self
                .command
                .as_ref()
                .map(|it| self.program(it, directory, private))
                .transpose()?,
            origins: self.origins.iter().map(origin).collect::<Result<_, _>>()?,
            rules: Rules::new(rules),
        })
    }

    fn written_rules(&self) -> impl Iterator<Item = (Kind, &Spanned<RouteConfig<Pattern>>)> {
        [
            (Kind::Tool, &self.tool),
            (Kind::Prompt, &self.prompt),
            (Kind::Resource, &self.mcp_resource),
        ]
        .into_iter()
        .flat_map(|(kind, rules)| rules.iter().map(move |rule| (kind, rule)))
    }
}

fn origin(written: &Spanned<String>) -> Result<String, ConfigError> {
    let origin = written.get_ref();
    let is_plain = origin.matches('/').count() == 2 && !origin.contains('*');
    let url = Url::parse(origin).ok().filter(|url| url.has_host() && is_plain);
    let url = url.ok_or_else(|| {
        at(written, "write an origin like https://app.example, with no final slash")
    })?;
    // As a browser sends it: in lower case, and without the scheme's usual port.
    Ok(if url.origin().is_tuple() { url.origin().ascii_serialization() } else { origin.clone() })
}

fn rule(
    kind: Kind,
    written: &Spanned<RouteConfig<Pattern>>,
    api: &Api,
) -> Result<Rule, ConfigError> {
    let config = written.get_ref();
    let (pattern, error_is_refusal) = (config.pattern.clone(), config.error_is_refusal);
    let treatment = if config.hidden {
        if config.safe || config.is_judged() {
            return Err(at(
                written,
                "a hidden one takes only `match` and `hidden`; remove the rest",
            ));
        }
        Treatment::Hidden
    } else {
        let shape = format!("{} {} {}", kind.noun(), pattern.is_prefix, pattern.text);
        let inspection = RouteConfig::inspection(written, &shape, Vec::new(), api, true)?;
        inspection.map_or(Treatment::Safe, |it| Treatment::Judged(it.into()))
    };
    Ok(Rule { kind, pattern, treatment, error_is_refusal })
}
