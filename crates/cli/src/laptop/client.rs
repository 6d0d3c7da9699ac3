//! The file in which an MCP client lists its servers: finding it, reading it, and changing it with its comments kept.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::common::Ranged;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use sayso_gateway::real_path;
use sayso_protocol::secret;
use serde_json::{Value, json};

use super::record::{Origin, Pointed};

/// Claude Code keeps its history in the same file.
const MAX_BYTES: u64 = 64 * 1024 * 1024;
const OWN_ENTRY: &str = "sayso";
const DESKTOP: &str = "claude_desktop_config.json";
const BOM: &str = "\u{feff}";
const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub struct ClientFile {
    pub path: PathBuf,
    pub text: String,
    pub json: Value,
    turned_off: Vec<Value>,
}

/// Those of this folder, and of this user.
pub fn find() -> Result<Vec<PathBuf>> {
    let (here, home) = (env::current_dir()?, env::home_dir().unwrap_or_default());
    let settings = match env::consts::OS {
        "macos" => home.join("Library/Application Support"),
        "windows" => env::var_os("APPDATA").unwrap_or_default().into(),
        _ => env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from),
    };
    let mut found = Vec::new();
    let all =
        [".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json"].map(|it| here.join(it)).into_iter();
    let all = all.chain([
        home.join(".claude.json"),
        home.join(".cursor/mcp.json"),
        settings.join("Claude").join(DESKTOP),
        settings.join("Code/User/mcp.json"),
    ]);
    for path in all.filter(|it| it.is_file()) {
        found.extend((!found.contains(&path)).then_some(path));
    }
    Ok(found)
}

impl ClientFile {
    pub fn read(path: &Path) -> Result<Self> {
        let (mut bytes, name) = (Vec::new(), path.display());
        fs::File::open(path)
            .and_then(|it| it.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .with_context(|| format!("{name}: cannot be read"))?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "{name}: it is over {} MiB", MAX_BYTES >> 20);
        let text = String::from_utf8(bytes).map_err(|error| {
            let line = 1 + error
                .as_bytes()
                .iter()
                .take(error.utf8_error().valid_up_to())
                .filter(|it| **it == b'\n')
                .count();
            anyhow!("{name}:{line}: this is not UTF-8; save the file in that encoding")
        })?;
        // Not past a final link, whose name and place say which client's it is.
        let path =
            real_path(path.parent().unwrap_or(path)).join(path.file_name().unwrap_or_default());
        let file = Self::of(path, text)?;
        Ok(Self { turned_off: file.names_turned_off(), ..file })
    }

    pub fn of(path: PathBuf, text: String) -> Result<Self> {
        let file = Self { path, text, json: Value::Null, turned_off: Vec::new() };
        let json = file.tree()?.to_serde_value().unwrap_or_else(|| json!({}));
        ensure!(
            json.is_object(),
            "{}:1: it must be an object with `mcpServers` or `servers`",
            file.path.display()
        );
        let file = Self { json, ..file };
        for list in file.lists() {
            ensure!(
                file.at(&list).is_none_or(|it| it.is_object() || it.is_null()),
                "{}: `{}` must be an object, with a member for each server",
                file.place(&list),
                list.join(".")
            );
        }
        Ok(file)
    }

    fn tree(&self) -> Result<CstRootNode> {
        CstRootNode::parse(self.text.trim_start_matches(BOM), &JSONC).map_err(|error| {
            anyhow!("{}:{}: {}", self.path.display(), error.line_display(), error.kind())
        })
    }

    /// As `file:line`, of the member that `names` lead to.
    pub fn place(&self, names: &[String]) -> String {
        format!("{}:{}", self.path.display(), self.source(names).0)
    }

    /// The line of that member, and its value as it is written.
    fn source(&self, names: &[String]) -> (usize, Option<&str>) {
        let text = self.text.trim_start_matches(BOM);
        let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &JSONC)
            .ok()
            .and_then(|it| it.value);
        let (mut value, mut start) = (parsed.as_ref(), 0);
        for name in names {
            let member = value.and_then(|it| it.as_object()?.get(name));
            (value, start) = (member.map(|it| &it.value), member.map_or(start, |it| it.start()));
        }
        (
            1 + text.bytes().take(start).filter(|it| *it == b'\n').count(),
            value.map(|it| it.text(text)),
        )
    }

    fn at(&self, names: &[String]) -> Option<&Value> {
        names.iter().try_fold(&self.json, |value, name| value.get(name))
    }

    /// Where clients keep servers. Claude Code has a list for each folder too.
    fn lists(&self) -> Vec<Vec<String>> {
        let here = env::current_dir().unwrap_or_default().display().to_string();
        let all: [&[&str]; 4] = [
            &["mcpServers"],
            &["servers"],
            &["mcp", "servers"],
            &["projects", &here, "mcpServers"],
        ];
        all.map(|names| names.iter().map(|it| (*it).to_owned()).collect()).into()
    }

    /// Without one that is Sayso, at `mcp` or at an earlier port.
    pub fn entries(&self, mcp: &str) -> Vec<(Origin, &Value)> {
        let mut entries = Vec::new();
        for list in self.lists() {
            let members = self.at(&list).and_then(Value::as_object).into_iter().flatten();
            let others =
                members.filter(|(name, entry)| !is_own(name, entry) && address(entry) != Some(mcp));
            entries.extend(others.map(|(name, entry)| {
                (Origin { file: self.path.clone(), list: list.clone(), name: name.clone() }, entry)
            }));
        }
        entries
    }

    pub fn is_disabled(&self, origin: &Origin, entry: &Value) -> bool {
        entry.get("disabled") == Some(&json!(true))
            || entry.get("enabled") == Some(&json!(false))
            || self.turned_off.contains(&json!(origin.name))
    }

    /// Claude Code keeps these names apart from the entries, and for `.mcp.json` in other files.
    fn names_turned_off(&self) -> Vec<Value> {
        let names = |file: &Self, folder: &Path, key: &str| {
            let of_project = file.at(&["projects".to_owned(), folder.display().to_string()]);
            Vec::from_iter(
                of_project
                    .into_iter()
                    .chain([&file.json])
                    .filter_map(|it| it.get(key)?.as_array())
                    .flatten()
                    .cloned(),
            )
        };
        let Some(folder) = self.path.parent().filter(|_| self.path.ends_with(".mcp.json")) else {
            return names(self, &env::current_dir().unwrap_or_default(), "disabledMcpServers");
        };
        let home = env::home_dir().unwrap_or_default();
        let files = [
            folder.join(".claude/settings.local.json"),
            folder.join(".claude/settings.json"),
            home.join(".claude/settings.json"),
            home.join(".claude.json"),
        ];
        let files = files.iter().filter_map(|it| Self::read(it).ok());
        files
            .flat_map(|file| {
                ["disabledMcpjsonServers", "disabledMcpServers"]
                    .map(|key| names(&file, folder, key))
            })
            .flatten()
            .collect()
    }

    /// A project's file may have come with a clone.
    pub fn is_users(&self) -> bool {
        self.is_of_claude_desktop()
            || self.project().ends_with("User")
            || env::home_dir().is_some_and(|it| real_path(&it) == self.project())
    }

    fn project(&self) -> &Path {
        let folder = self.path.parent().unwrap_or(&self.path);
        folder
            .parent()
            .filter(|_| folder.ends_with(".vscode") || folder.ends_with(".cursor"))
            .unwrap_or(folder)
    }

    /// Whether an entry that would stay has the name that Sayso's needs.
    pub fn has_namesake(&self, moved: &[Origin]) -> bool {
        moved.iter().any(|origin| {
            self.at(&origin.list)
                .and_then(|it| it.get(OWN_ENTRY))
                .is_some_and(|it| !is_own(OWN_ENTRY, it))
                && !moved.iter().any(|it| it.list == origin.list && it.name == OWN_ENTRY)
        })
    }

    /// It has no variables, and can only run programs.
    pub fn is_of_claude_desktop(&self) -> bool {
        self.path.ends_with(DESKTOP)
    }

    /// The folder in which its client starts servers. For a user's own file, that is the project at hand.
    pub fn workspace(&self) -> Result<PathBuf> {
        Ok(if self.is_users() { env::current_dir()? } else { self.project().to_owned() })
    }

    /// Its text with Sayso in place of `moved`, and what it takes to undo that. `earlier` is of the last time.
    pub fn pointed(
        &self,
        mcp: &str,
        mut moved: Vec<Origin>,
        earlier: Option<&Pointed>,
    ) -> Result<(String, Pointed)> {
        let original = earlier.map_or_else(|| Ok(self.text.clone()), |it| self.restored(it))?;
        let leaving = moved.clone();
        moved.extend(
            earlier.iter().flat_map(|it| &it.moved).filter(|it| !leaving.contains(it)).cloned(),
        );
        let entry = match self.is_of_claude_desktop() {
            true => json!({"command": env::current_exe()?, "args": ["stdio", mcp]}),
            false => json!({"type": "http", "url": mcp}),
        };
        let tree = self.tree()?;
        for origin in &moved {
            let (list, is_leaving) = (list_in(&tree, &origin.list), leaving.contains(origin));
            if is_leaving {
                remove(&list, &origin.name);
            }
            let own = list.get(OWN_ENTRY).and_then(|it| it.to_serde_value());
            if own.map_or(is_leaving, |it| it != entry && is_own(OWN_ENTRY, &it)) {
                remove(&list, OWN_ENTRY);
                list.append(OWN_ENTRY, input(&entry));
            }
        }
        let text = self.written(&tree);
        Ok((text.clone(), Pointed { original, written: secret::hash(text), moved }))
    }

    /// The original. If the file has changed since, that stays, and only the servers come back.
    pub fn restored(&self, Pointed { original, written, moved }: &Pointed) -> Result<String> {
        if secret::hash(&self.text) == *written {
            return Ok(original.clone());
        }
        let (tree, original) = (self.tree()?, Self::of(self.path.clone(), original.clone())?);
        // Each entry returns as it was written, with its comments, in place of a mark.
        let mut sources = BTreeMap::new();
        for Origin { list: names, name, .. } in moved {
            let list = list_in(&tree, names);
            if list
                .get(OWN_ENTRY)
                .and_then(|it| it.to_serde_value())
                .is_some_and(|it| is_own(OWN_ENTRY, &it))
            {
                remove(&list, OWN_ENTRY);
            }
            let (_, source) =
                original.source(&[names.as_slice(), std::slice::from_ref(name)].concat());
            if let Some(source) = source.filter(|_| list.get(name).is_none()) {
                let mark = secret::hash(source);
                list.append(name, CstInputValue::String(mark.clone()));
                sources.insert(format!("\"{mark}\""), source);
            }
        }
        Ok(sources
            .iter()
            .fold(self.written(&tree), |text, (mark, source)| text.replace(mark, source)))
    }

    fn written(&self, tree: &CstRootNode) -> String {
        format!("{}{tree}", if self.text.starts_with(BOM) { BOM } else { "" })
    }
}

fn address(entry: &Value) -> Option<&str> {
    let bridged =
        entry.pointer("/args/1").filter(|_| entry.pointer("/args/0") == Some(&json!("stdio")));
    entry.get("url").or(bridged)?.as_str()
}

fn is_own(name: &str, entry: &Value) -> bool {
    name == OWN_ENTRY
        && address(entry)
            .is_some_and(|it| it.starts_with("http://127.0.0.1:") && it.ends_with("/mcp"))
}

fn list_in(tree: &CstRootNode, names: &[String]) -> CstObject {
    names.iter().fold(tree.object_value_or_set(), |object, name| object.object_value_or_set(name))
}

/// Also if it is there twice.
fn remove(list: &CstObject, name: &str) {
    while let Some(member) = list.get(name) {
        member.remove();
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(name, it)| (name.clone(), input(it))).collect(),
        ),
    }
}
