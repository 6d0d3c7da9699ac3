//! The file's text and place, from which errors get their lines and paths their base.

use std::fmt::Display;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};
use sayso_gateway::Secret;
use serde::de::DeserializeOwned;
use toml::Spanned;

use super::hint::hint;

pub struct Source {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).map_err(|error| {
            let fix = "name the file with --config, or make one with `sayso init`";
            anyhow!("{}: cannot be read: {error}; {fix}", path.display())
        })?;
        Ok(Self { path: path.to_owned(), bytes })
    }

    /// Another file of the configuration, which this one names.
    pub fn include(&self, name: &Spanned<PathBuf>) -> Result<Self> {
        Ok(Self { path: self.directory().join(name.get_ref()), bytes: self.file(name)? })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let text = str::from_utf8(&self.bytes).map_err(|error| {
            let at = error.valid_up_to();
            self.error(at..at, "this is not UTF-8; save the file in that encoding")
        })?;
        // The error's own `Display` quotes the line, which could hold a password.
        toml::from_str(text).map_err(|error| {
            let (message, span) = (error.message(), error.span().unwrap_or_default());
            let fix = hint(message, text, span.start).map(|fix| format!("; {fix}"));
            self.error(span, format!("{message}{}", fix.unwrap_or_default()))
        })
    }

    pub fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        anyhow!("{}: {message}", self.place(span))
    }

    /// As `file:line`.
    pub fn place(&self, span: Range<usize>) -> String {
        format!("{}:{}", self.path.display(), 1 + self.lines_before(span.start))
    }

    fn lines_before(&self, offset: usize) -> usize {
        self.bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn secret(&self, setting: &Spanned<Secret>) -> Result<String> {
        let value = setting.get_ref().read(self.directory());
        value.map_err(|problem| self.error(setting.span(), problem))
    }

    /// The contents of a file that the configuration names.
    pub fn file(&self, name: &Spanned<PathBuf>) -> Result<Vec<u8>> {
        let path = self.directory().join(name.get_ref());
        fs::read(&path).map_err(|error| {
            let fix = "put the file there, or correct the path, which is relative to this file";
            self.error(name.span(), format!("cannot read {}: {error}; {fix}", path.display()))
        })
    }
}
