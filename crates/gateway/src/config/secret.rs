use std::path::{Path, PathBuf};

use serde::Deserialize;

/// Where a secret is kept. The configuration file itself never holds one.
#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Secret {
    File(PathBuf),
    Env(String),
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
