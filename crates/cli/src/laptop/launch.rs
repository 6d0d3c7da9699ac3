//! How a client would reach one of its servers, with the variables filled in.

use std::collections::{BTreeMap, HashSet};
use std::io::IsTerminal;
use std::path::{MAIN_SEPARATOR_STR, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::HeaderName;
use sayso_gateway::UpstreamUrl;
use serde_json::Value;

use super::client::ClientFile;
use super::keys::official;
use crate::output;

#[derive(PartialEq)]
pub enum Launch {
    Program { command: Vec<String>, env: BTreeMap<String, String>, folder: PathBuf },
    Remote { url: String, headers: BTreeMap<String, String> },
}

/// One entry, while it is read.
pub struct Reading<'a> {
    pub file: &'a ClientFile,
    pub entry: &'a Value,
    /// Whether the person may be asked for what VS Code would ask.
    pub may_prompt: bool,
    /// What they have given, by its id. Each is a secret.
    pub inputs: &'a mut BTreeMap<String, String>,
}

impl Reading<'_> {
    pub fn launch(&mut self) -> Result<Launch> {
        ensure!(self.entry.is_object(), "it must be an object with a `command` or a `url`");
        let kind = self.text("type")?;
        ensure!(
            !matches!(kind.as_deref(), Some("sse" | "ws")),
            "Sayso speaks only stdio and Streamable HTTP; give it \"type\": \"http\" and the address for that"
        );
        let folder = self.file.workspace()?.join(self.text("cwd")?.unwrap_or_default());
        Ok(match (self.text("command")?, self.text("url")?) {
            (Some(program), _) => {
                let written = self
                    .entry
                    .get("args")
                    .filter(|it| !it.is_null())
                    .map_or(Some(&[][..]), |it| it.as_array().map(Vec::as_slice));
                let arguments = written
                    .context("`args` must be a list")?
                    .iter()
                    .map(|it| self.value("args", it));
                let command: Vec<String> =
                    [Ok(program)].into_iter().chain(arguments).collect::<Result<_>>()?;
                ensure!(
                    command.last().and_then(|it| official(it)) != Some("filesystem")
                        || command.iter().any(|it| it.ends_with("docker")),
                    "it takes its folders from the client's roots, which Sayso does not pass on; name them in `args`"
                );
                let mut env = match self.text("envFile")? {
                    Some(name) => env_file(&self.file.workspace()?.join(name))?,
                    None => BTreeMap::new(),
                };
                env.extend(self.table("env")?);
                Launch::Program { command, env, folder: folder.components().collect() }
            }
            (None, Some(url)) => {
                ensure!(
                    url.parse::<UpstreamUrl>().is_ok(),
                    "`url` must be an http or https URL, with no login or fragment"
                );
                Launch::Remote { url, headers: self.headers()? }
            }
            (None, None) => bail!("it has neither a `command` nor a `url`"),
        })
    }

    fn headers(&mut self) -> Result<BTreeMap<String, String>> {
        let (mut headers, mut names) = (self.table("headers")?, HashSet::new());
        for (name, value) in &mut headers {
            let parsed =
                name.parse::<HeaderName>().with_context(|| format!("{name:?} in `headers`"))?;
            ensure!(names.insert(parsed), "`headers` has {name} twice");
            *value = value.trim().to_owned();
            ensure!(
                value.bytes().all(|it| it == b' ' || it.is_ascii_graphic()),
                "the header {name} must be one line of ASCII"
            );
        }
        Ok(headers)
    }

    fn text(&mut self, key: &str) -> Result<Option<String>> {
        self.entry.get(key).filter(|it| !it.is_null()).map(|it| self.value(key, it)).transpose()
    }

    fn table(&mut self, key: &str) -> Result<BTreeMap<String, String>> {
        let Some(table) = self.entry.get(key).filter(|it| !it.is_null()) else {
            return Ok(BTreeMap::new());
        };
        let members = table.as_object().with_context(|| format!("`{key}` must be an object"))?;
        members
            .iter()
            .filter(|(_, it)| !it.is_null())
            .map(|(name, it)| Ok((name.clone(), self.value(key, it)?)))
            .collect()
    }

    fn value(&mut self, key: &str, value: &Value) -> Result<String> {
        let mut rest = match value {
            Value::String(text) if self.file.is_of_claude_desktop() => return Ok(text.clone()),
            Value::String(text) => text.as_str(),
            Value::Bool(_) | Value::Number(_) => return Ok(value.to_string()),
            _ => bail!("`{key}` has a list or an object where text belongs"),
        };
        let mut filled = String::new();
        while let Some((before, (name, after))) =
            rest.split_once("${").and_then(|(before, it)| Some((before, it.split_once('}')?)))
        {
            filled = filled + before + &self.variable(name)?;
            rest = after;
        }
        Ok(filled + rest)
    }

    /// Those of Claude Code, Cursor and VS Code.
    fn variable(&mut self, name: &str) -> Result<String> {
        let workspace = self.file.workspace()?;
        Ok(match name {
            "workspaceFolder" | "workspaceRoot" | "cwd" | "CLAUDE_PROJECT_DIR" => {
                workspace.display().to_string()
            }
            "workspaceFolderBasename" => {
                workspace.file_name().unwrap_or_default().display().to_string()
            }
            "userHome" => env::home_dir().context("there is no home folder")?.display().to_string(),
            "pathSeparator" | "/" => MAIN_SEPARATOR_STR.to_owned(),
            _ if name.starts_with("input:") => self.input(name.trim_start_matches("input:"))?,
            _ => {
                let (name, default) =
                    name.split_once(":-").map_or((name, None), |(name, it)| (name, Some(it)));
                let name = name.strip_prefix("env:").unwrap_or(name);
                let value = env::var(name).ok().filter(|it| !it.is_empty() || default.is_none());
                value.or(default.map(str::to_owned)).with_context(|| {
                    format!("the variable {name} is not set; set it, and run this again")
                })?
            }
        })
    }

    fn input(&mut self, id: &str) -> Result<String> {
        let all = self
            .file
            .json
            .get("inputs")
            .or(self.file.json.pointer("/mcp/inputs"))
            .and_then(Value::as_array);
        let declared = all.into_iter().flatten().find(|it| it.get("id").is_some_and(|it| it == id));
        let text = |key| declared.and_then(|it| it.get(key)?.as_str());
        let variable = format!(
            "SAYSO_INPUT_{}",
            id.to_uppercase().replace(|it: char| !it.is_ascii_alphanumeric(), "_")
        );
        let value =
            match (self.inputs.get(id).cloned().or(env::var(&variable).ok()), text("default")) {
                (Some(given), _) => given,
                (None, Some(default)) => return Ok(default.to_owned()),
                (None, None) if self.may_prompt && std::io::stdin().is_terminal() => {
                    output::note(format!(
                        "{} (what you type is not shown):",
                        text("description").unwrap_or(id)
                    ));
                    console::Term::stderr().read_secure_line()?
                }
                (None, None) => bail!(
                    "VS Code keeps its `{id}` to itself; put that in {variable}, and run this again"
                ),
            };
        self.inputs.insert(id.to_owned(), value.clone());
        Ok(value)
    }
}

fn env_file(path: &std::path::Path) -> Result<BTreeMap<String, String>> {
    let text = fs::read_to_string(path)
        .with_context(|| format!("cannot read its `envFile`, {}", path.display()))?;
    // The parser's message would quote the line.
    let pairs = dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes());
    pairs.collect::<Result<_, _>>().map_err(|_| {
        anyhow!(
            "{} has a line that is not NAME=value; put a value with spaces in quotes",
            path.display()
        )
    })
}
