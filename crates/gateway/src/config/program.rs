//! The keys of an MCP server that Sayso runs, and checking them.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{self, Path, PathBuf};

use toml::Spanned;

use super::{ApiConfig, ConfigError, Secret, at, seconds};
use crate::mcp::Program;

/// All that a program gets of Sayso's own environment, which can hold its secrets.
const INHERITED: [&str; 7] = ["PATH", "HOME", "LANG", "TZ", "TMPDIR", "TEMP", "SYSTEMROOT"];
const DEFAULT_PROCESSES: usize = 16;
const MAX_PROCESSES: usize = 10_000;
const DEFAULT_IDLE_SECONDS: u64 = 600;
const MAX_IDLE_SECONDS: u64 = 24 * 3600;

impl ApiConfig {
    pub(super) fn program(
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
        let mut secrets = Vec::new();
        for (name, written) in &self.env {
            let value = match written.get_ref().clone() {
                toml::Value::String(text) => text,
                other => Secret::try_from(other)
                    .map_err(|or| format!("give a string, or {or}"))
                    .and_then(|secret| secret.read(&directory))
                    .inspect(|secret| secrets.push(secret.clone()))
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
        let arguments = arguments.to_vec();
        Ok(Program { path, arguments, directory, env, secrets, processes, idle })
    }
}

fn find(name: &str, directory: &Path, search: Option<&OsString>) -> Option<PathBuf> {
    let folders = match name.contains(path::is_separator) {
        true => vec![PathBuf::new()],
        false => env::split_paths(search?).collect(),
    };
    folders.into_iter().map(|folder| directory.join(folder).join(name)).find(|it| it.is_file())
}
