//! The keys of an `[[api.server]]` that reach a server as its client did, with each secret taken out.

use std::collections::BTreeMap;
use std::path::Path;

use sayso_gateway::toml_string;
use sayso_protocol::secret;

use super::launch::Launch;

/// They are drafted as one, so that no secret is ever left beside another command.
pub const DRAFTED: [&str; 8] =
    ["command", "env", "as_user", "writable", "rules", "upstream", "credential", "account"];
/// Each set of rules, and the names of its server's package, program, module and image.
const OFFICIAL: [(&str, &[&str]); 4] = [
    (
        "filesystem",
        &["@modelcontextprotocol/server-filesystem", "mcp-server-filesystem", "mcp/filesystem"],
    ),
    ("memory", &["@modelcontextprotocol/server-memory", "mcp-server-memory", "mcp/memory"]),
    ("git", &["mcp-server-git", "mcp_server_git", "mcp/git"]),
    ("fetch", &["mcp-server-fetch", "mcp_server_fetch", "mcp/fetch"]),
];
const SECRET_WORDS: [&str; 12] = [
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "credential",
    "credentials",
    "dsn",
    "keys",
    "pass",
    "pat",
    "pwd",
    "sig",
];
const SECRET_PARTS: [&str; 4] = ["passw", "secret", "token", "passphrase"];
/// A name that ends in one says how or where, as `AUTH_MODE` does.
const SETTINGS: [&str; 10] =
    ["dir", "file", "header", "limit", "method", "mode", "path", "tokens", "type", "url"];
const UUID_CHARS: usize = 36;
const MIN_RANDOM_CHARS: usize = 20;

pub struct Keys<'a> {
    server: &'a str,
    /// What the person typed for VS Code's inputs.
    inputs: &'a BTreeMap<String, String>,
    pub text: String,
    /// By the name of each one's file.
    pub secrets: BTreeMap<String, String>,
}

impl<'a> Keys<'a> {
    pub fn of(server: &'a str, launch: &Launch, inputs: &'a BTreeMap<String, String>) -> Self {
        let mut keys = Self { server, inputs, text: String::new(), secrets: BTreeMap::new() };
        match launch {
            Launch::Program { command, env, folder } => keys.add_program(command, env, folder),
            Launch::Remote { url, headers } => keys.add_remote(url, headers),
        }
        keys
    }

    pub fn add(&mut self, key: &str, value: &str) {
        self.text += &format!("{key} = {value}\n");
    }

    fn add_program(&mut self, command: &[String], env: &BTreeMap<String, String>, folder: &Path) {
        let mut words = Vec::from_iter(command.first().map(|it| toml_string(it)));
        for (at, (before, word)) in command.iter().zip(command.iter().skip(1)).enumerate() {
            let flag = Some(before.as_str())
                .filter(|it| it.starts_with('-') && !it.contains('=') && !word.starts_with('-'));
            let inner = word
                .split_once('=')
                .or(word.split_once(':').filter(|(_, rest)| !rest.starts_with("//")));
            let is_secret = self.is_secret(flag.unwrap_or_default(), word)
                || inner.is_some_and(|(name, value)| self.is_secret(name, value));
            words.push(self.value(&format!("argument {at}"), word, is_secret));
        }
        self.add("command", &format!("[{}]", words.join(", ")));
        for (name, value) in env {
            let value = self.value(&format!("variable {name}"), value, self.is_secret(name, value));
            let is_bare =
                !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
            self.add(
                &format!("env.{}", if is_bare { name.clone() } else { toml_string(name) }),
                &value,
            );
        }
        self.add("as_user", &toml_string(&folder.display().to_string()));
        let socket = "/var/run/docker.sock";
        if command.first().is_some_and(|it| Path::new(it).ends_with("docker"))
            && Path::new(socket).exists()
        {
            self.add("writable", &format!("[{}]", toml_string(socket)));
        }
        if let Some(rules) = command.iter().find_map(|it| official(it)) {
            self.add("rules", &toml_string(rules));
        }
    }

    fn add_remote(&mut self, url: &str, headers: &BTreeMap<String, String>) {
        let upstream = self.value("url", url, self.is_secret("", url));
        self.add("upstream", &upstream);
        let mut all = Vec::new();
        for (name, value) in headers.iter().filter(|(_, it)| !it.trim().is_empty()) {
            let is_credential =
                ["auth", "key", "sig"].iter().any(|it| name.to_lowercase().contains(it))
                    || SECRET_PARTS.iter().any(|it| name.to_lowercase().contains(it));
            let scheme = value.split_once(' ').filter(|(scheme, rest)| {
                name.eq_ignore_ascii_case("authorization")
                    && !scheme.is_empty()
                    && !rest.trim().is_empty()
            });
            let rest = match scheme {
                Some((scheme, rest)) => format!(
                    "prefix = {}, secret = {}",
                    toml_string(&format!("{scheme} ")),
                    self.value(name, rest, true)
                ),
                None if is_credential || self.is_secret(name, value) => {
                    format!("secret = {}", self.value(name, value, true))
                }
                None => format!("value = {}", toml_string(value)),
            };
            all.push(format!("{{ header = {}, {rest} }}", toml_string(name)));
        }
        if !all.is_empty() {
            self.add("credential", &format!("[{}]", all.join(", ")));
        }
    }

    fn value(&mut self, place: &str, value: &str, is_secret: bool) -> String {
        if !is_secret {
            return toml_string(value);
        }
        let file = format!("secrets/{}.{:.8}", self.server, secret::hash(place));
        self.secrets.insert(file.clone(), value.to_owned());
        format!("{{ sealed = {} }}", toml_string(&file))
    }

    /// Not every value is one, since a secret is masked wherever the server repeats it.
    fn is_secret(&self, name: &str, value: &str) -> bool {
        let is_path = value.starts_with(['/', '~', '.'])
            && !value.contains('=')
            && (Path::new(value).parent().is_some_and(Path::is_dir) || value.starts_with("~/"));
        if value.trim().is_empty() || is_path || ["true", "false"].contains(&value) {
            return false;
        }
        let is_random = |run: &str| {
            run.len() >= MIN_RANDOM_CHARS
                && run.contains(|it: char| it.is_ascii_digit())
                && run.contains(|it: char| it.is_ascii_alphabetic())
        };
        // As text, since a connection string is often no URL.
        let has_login = value.split("://").skip(1).any(|it| {
            it.split(['?', ' ']).next().is_some_and(|it| {
                it.split_once('@').is_some_and(|(login, _)| {
                    !login.contains('/') || (login.contains(':') && !login.ends_with('/'))
                })
            })
        });
        // A query, `Password=…` or JSON.
        let mut names = value.split_inclusive(['=', ':']).filter_map(|it| {
            it.strip_suffix(['=', ':'])?
                .trim_end_matches(['"', ' '])
                .rsplit(['?', '&', ';', ',', '"', '/', ' '])
                .next()
        });
        names_secret(name)
            || value.split(|it: char| !it.is_ascii_alphanumeric()).any(is_random)
            || has_login
// Alone, a UUID is more often an id.
|| (value.contains("://") && value.split('/').any(|it| it.len() == UUID_CHARS && it.bytes().all(|it| it == b'-' || it.is_ascii_hexdigit())))
            || names.any(names_secret)
            || self.inputs.values().any(|it| !it.is_empty() && value.contains(it))
    }
}

fn names_secret(name: &str) -> bool {
    let spaced = name.chars().zip(" ".chars().chain(name.chars())).flat_map(|(it, before)| {
        (before.is_lowercase() && it.is_uppercase()).then_some(' ').into_iter().chain([it])
    });
    let (spaced, name) = (String::from_iter(spaced).to_lowercase(), name.to_lowercase());
    let words = Vec::from_iter(spaced.split(|it: char| !it.is_alphanumeric()));
    let has_word = words.iter().any(|it| SECRET_WORDS.contains(it) || it.ends_with("key"))
        || SECRET_PARTS.iter().any(|it| name.contains(it));
    has_word && !words.last().is_some_and(|it| SETTINGS.contains(it))
}

/// By what is run, and never by what a server says of itself.
pub fn official(word: &str) -> Option<&'static str> {
    let is_it = |name: &&str| {
        let is_package = word
            .strip_prefix(name)
            .is_some_and(|it| it.is_empty() || it.starts_with(['@', ':', '=']));
        let is_installed = word.contains(&format!("node_modules/{name}/"))
            || (!word.starts_with('@') && word.ends_with(&format!("bin/{name}")));
        is_package || is_installed
    };
    OFFICIAL.iter().find(|(_, names)| names.iter().any(is_it)).map(|(rules, _)| *rules)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_by_its_name_or_its_shape() {
        let inputs = BTreeMap::new();
        let keys =
            Keys { server: "a", inputs: &inputs, text: String::new(), secrets: BTreeMap::new() };
        for (name, value, is_secret) in [
            ("DB", "mongodb://ana:pw@h1:27017,h2:27017/db", true),
            ("DB", "postgres://ana:p/w@h/db", true),
            ("", "https://short@example.com/x", true),
            ("", "https://example.com/x?api_key=short", true),
            ("accessKey", "short", true),
            ("ACCESSKEY", "short", true),
            ("", "https://example.com/3f2b8c1e-9d4a-4b7e-8a21-5c6d7e8f9a0b/mcp", true),
            ("DB", "Server=db;User Id=sa;Password=short", true),
            ("HEADERS", r#"{"Authorization":"Bearer short"}"#, true),
            ("", "http://localhost:3000/@scope/name", false),
            ("", "@scope/name@1.2.0", false),
            ("authMode", "basic", false),
            ("OPTIONS", "depth=2,colour=red", false),
        ] {
            assert_eq!(keys.is_secret(name, value), is_secret, "{name}={value}");
        }
    }
}
