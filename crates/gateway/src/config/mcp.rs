//! The keys of an `[[api]]` that is an MCP server, and checking them.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{self, Path, PathBuf};

use toml::Spanned;
use url::Url;

use super::route::RouteConfig;
use super::{ApiConfig, ConfigError, Secret, at, seconds};
use crate::Api;
use crate::mcp::{Kind, Pattern, Program, Rule, Rules, Settings, Treatment};

/// All that a program gets of Sayso's own environment, which can hold its secrets.
const INHERITED: [&str; 7] = ["PATH", "HOME", "LANG", "TZ", "TMPDIR", "TEMP", "SYSTEMROOT"];
const DEFAULT_PROCESSES: usize = 16;
const MAX_PROCESSES: usize = 10_000;
const DEFAULT_IDLE_SECONDS: u64 = 600;
const MAX_IDLE_SECONDS: u64 = 24 * 3600;

impl ApiConfig {
    /// Refuses a key that would go unheeded.
    pub(super) fn check_kind(&self) -> Result<(), ConfigError> {
        let of_program = self.env.values().next().map(Spanned::span);
        let of_program = of_program.or(self.processes.as_ref().map(Spanned::span));
        let of_program = of_program.or(self.idle.as_ref().map(Spanned::span));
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

    pub(super) fn compile_mcp(&self, directory: &Path, api: &Api) -> Result<Settings, ConfigError> {
        let mut rules: Vec<Rule> = Vec::new();
        for (kind, written) in self.written_rules() {
            let rule = rule(kind, written, api)?;
            if rules.iter().any(|other| other.kind == kind && other.pattern == rule.pattern) {
                return Err(at(written, "an earlier rule has the same `match`; remove one"));
            }
            rules.push(rule);
        }
        Ok(Settings {
            program: self.command.as_ref().map(|it| self.program(it, directory)).transpose()?,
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

    fn program(
        &self,
        command: &Spanned<Vec<String>>,
        directory: &Path,
    ) -> Result<Program, ConfigError> {
        let Some((name, arguments)) = command.get_ref().split_first() else {
            return Err(at(
                command,
                r#"list the program and its arguments: ["server", "--stdio"]"#,
            ));
        };
        let directory = path::absolute(directory.join(".")).map_err(|why| at(command, why))?;
        let inherited = |name: &&str| Some(((*name).to_owned(), env::var_os(name)?));
        let mut env: BTreeMap<_, _> = INHERITED.iter().filter_map(inherited).collect();
        for (name, written) in &self.env {
            let value = match written.get_ref().clone() {
                toml::Value::String(text) => text,
                other => Secret::try_from(other)
                    .map_err(|or| format!("give a string, or {or}"))
                    .and_then(|secret| secret.read(&directory))
                    .map_err(|why| at(written, why))?,
            };
            env.insert(name.clone(), value.into());
        }
        let path = find(name, &directory, env.get("PATH")).ok_or_else(|| {
            let fix = "put it on PATH or give its path, and list each argument apart";
            at(command, format!("there is no program `{name}`; {fix}"))
        })?;
        let processes = match &self.processes {
            Some(it) if !(1..=MAX_PROCESSES).contains(it.get_ref()) => {
                return Err(at(it, format!("give a number from 1 to {MAX_PROCESSES}")));
            }
            given => given.as_ref().map_or(DEFAULT_PROCESSES, |it| *it.get_ref()),
        };
        let idle = seconds(self.idle.as_ref(), 1..=MAX_IDLE_SECONDS, DEFAULT_IDLE_SECONDS)?;
        Ok(Program { path, arguments: arguments.to_vec(), directory, env, processes, idle })
    }
}

fn find(name: &str, directory: &Path, search: Option<&OsString>) -> Option<PathBuf> {
    let folders = match name.contains(path::is_separator) {
        true => vec![PathBuf::new()],
        false => env::split_paths(search?).collect(),
    };
    folders.into_iter().map(|folder| directory.join(folder).join(name)).find(|it| it.is_file())
}

fn origin(written: &Spanned<String>) -> Result<String, ConfigError> {
    let origin = written.get_ref();
    let has_host = Url::parse(origin).is_ok_and(|url| url.has_host());
    if !has_host || origin.matches('/').count() != 2 || origin.contains('*') {
        return Err(at(written, "write an origin like https://app.example, with no final slash"));
    }
    Ok(origin.clone())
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
        inspection.map_or(Treatment::Safe, |it| Treatment::Judged(Box::new(it)))
    };
    Ok(Rule { kind, pattern, treatment, error_is_refusal })
}
