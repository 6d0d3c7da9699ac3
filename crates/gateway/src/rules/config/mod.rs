//! The gateway's part of the configuration file. Every error names its place.

pub mod account;
pub mod api;
pub mod as_user;
pub mod bounded;
pub mod graphql;
pub mod group;
pub mod members;
pub mod money;
pub mod program;
pub mod reach;
pub mod route;
pub mod selectors;
pub mod show;
pub mod upstream;
pub mod when;

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sayso_bounds::Money;
use sayso_db::MasterKey;
use sayso_protocol::descriptions::{InvalidDescription, Risk, ScopeDescription, Wording};
use sayso_protocol::text;
use serde::Deserialize;
use toml::Spanned;

pub const MAX_NAME_CHARS: usize = 80;

/// What is wrong and how to fix it, and where in the file.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    pub span: Range<usize>,
    pub message: String,
}

pub fn at<T>(place: &Spanned<T>, message: impl ToString) -> ConfigError {
    ConfigError { span: place.span(), message: message.to_string() }
}

pub fn seconds(
    written: Option<&Spanned<u64>>,
    range: RangeInclusive<u64>,
    default: u64,
) -> Result<Duration, ConfigError> {
    match written {
        Some(it) if !range.contains(it.get_ref()) => {
            let (least, most) = range.into_inner();
            Err(at(it, format!("give a number of seconds from {least} to {most}")))
        }
        _ => Ok(Duration::from_secs(written.map_or(default, |it| *it.get_ref()))),
    }
}

/// For the name by which people know a resource.
pub fn check_name(written: &Spanned<String>) -> Result<(), ConfigError> {
    let name = written.get_ref();
    let is_blank = text::plain(name, MAX_NAME_CHARS).is_empty();
    if is_blank || name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        return Err(at(
            written,
            format!("write a name as one line of 1 to {MAX_NAME_CHARS} characters"),
        ));
    }
    Ok(())
}

/// Where a secret is kept. The configuration file itself never holds one.
#[derive(Clone, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Secret {
    File(PathBuf),
    Env(String),
    /// A file that is sealed under [`SEALING_KEY`].
    Sealed(PathBuf),
}

/// Beside the configuration. It is not the master key, so that changing that stays one transaction.
pub const SEALING_KEY: &str = "sealing.key";
const SEALED_FOR: &str = "a file of the configuration";

fn sealing_key(directory: &Path) -> Result<MasterKey, String> {
    Secret::File(SEALING_KEY.into())
        .read(directory)?
        .parse()
        .map_err(|_| format!("{SEALING_KEY} holds no key"))
}

/// The contents of a file from which [`Secret::Sealed`] reads `text`.
pub fn seal(directory: &Path, text: &str) -> Result<String, String> {
    sealing_key(directory)?.seal(text.into(), SEALED_FOR).map_err(|why| why.to_string())
}

/// Text that is written in place, or kept as a secret.
#[derive(Clone, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Setting {
    Text(String),
    Secret(Secret),
}

impl TryFrom<toml::Value> for Setting {
    type Error = String;

    fn try_from(written: toml::Value) -> Result<Self, String> {
        match written {
            toml::Value::String(text) => Ok(Self::Text(text)),
            other => Secret::try_from(other)
                .map(Self::Secret)
                .map_err(|or| format!("give a string, or {or}")),
        }
    }
}

impl Setting {
    /// Empty for a secret.
    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }
}

/// By hand, because serde's own message would quote a secret that was written in place.
impl TryFrom<toml::Value> for Secret {
    type Error = &'static str;

    fn try_from(written: toml::Value) -> Result<Self, Self::Error> {
        let only = written
            .as_table()
            .filter(|table| table.len() == 1)
            .and_then(|table| table.iter().next());
        match only.map(|(key, value)| (key.as_str(), value.as_str())) {
            Some(("file", Some(path))) => Ok(Self::File(path.into())),
            Some(("env", Some(name))) => Ok(Self::Env(name.to_owned())),
            Some(("sealed", Some(path))) => Ok(Self::Sealed(path.into())),
            _ => Err(r#"say where the secret is: { file = "path" } or { env = "NAME" }"#),
        }
    }
}

impl Secret {
    /// Without the byte order mark and line ending that an editor may have added.
    pub fn read(&self, directory: &Path) -> Result<String, String> {
        let (place, found) = match self {
            Self::File(path) => {
                let path = directory.join(path);
                (
                    path.display().to_string(),
                    std::fs::read_to_string(path).map_err(|it| it.to_string()),
                )
            }
            Self::Sealed(path) => {
                let opened = sealing_key(directory)?
                    .unseal(&Self::File(path.clone()).read(directory)?, SEALED_FOR);
                let text = opened.and_then(|it| String::from_utf8(it).ok());
                (
                    directory.join(path).display().to_string(),
                    text.ok_or(format!("it was not sealed under {SEALING_KEY}")),
                )
            }
            Self::Env(name) => {
                let found = std::env::var_os(name).and_then(|value| value.into_string().ok());
                (
                    format!("the environment variable {name}"),
                    found.ok_or("it is not set".to_owned()),
                )
            }
        };
        match found.as_deref().map(|text| text.trim_start_matches('\u{feff}').trim()) {
            Ok("") => Err(format!("{place} is empty; put the secret there")),
            Ok(secret) => Ok(secret.to_owned()),
            Err(cause) => Err(format!("cannot read {place}: {cause}")),
        }
    }
}

/// A scope's description in a configuration file, where an unknown key is a mistake.
#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub struct ScopeConfig(pub ScopeDescription);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    title: String,
    description: String,
    risk: Option<Risk>,
    #[serde(default)]
    localizations: BTreeMap<String, Localization>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Localization {
    title: String,
    description: String,
}

impl TryFrom<Written> for ScopeConfig {
    type Error = InvalidDescription;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let mut scope = ScopeDescription::new(written.title, written.description);
        scope.risk = written.risk;
        for (language, words) in written.localizations {
            scope.localizations.insert(language, Wording::new(words.title, words.description));
        }
        scope.check().map(|()| Self(scope))
    }
}

/// Refuses an amount like `1.000`, which is one to some people and a thousand to others.
pub fn parse_money(text: &str) -> Result<Money, String> {
    let money = text.parse::<Money>().map_err(|why| why.to_string())?;
    let digits = text.split_once(' ').and_then(|(digits, _)| digits.split_once('.'));
    let Some((whole, fraction)) = digits else { return Ok(money) };
    if fraction.len() != 3 || whole.len() > 3 || whole.bytes().all(|digit| digit == b'0') {
        return Ok(money);
    }
    let (value, currency) = (money.value(), money.currency());
    let shorter = fraction.ends_with('0').then(|| format!("\"{value} {currency}\" or "));
    Err(format!(
        "`{text}` can be read in two ways; write \"{whole}{fraction} {currency}\" if the point \
         marks thousands, and otherwise {}\"{whole}.{fraction}0 {currency}\"",
        shorter.unwrap_or_default()
    ))
}
