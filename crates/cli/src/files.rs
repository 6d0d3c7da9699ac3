//! Reading the files that commands name, and writing files whole, for their owner alone.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || -> Result<T> {
        let text = std::fs::read_to_string(path).context("cannot be read as UTF-8 text")?;
        let value = sayso_protocol::json::parse(text.trim_start_matches('\u{feff}').as_bytes());
        Ok(serde_json::from_value(value.map_err(|problem| anyhow!("the file {problem}"))?)?)
    };
    read().with_context(|| path.display().to_string())
}

pub fn create_directory(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path)
        .with_context(|| format!("cannot create the directory {}", path.display()))
}

/// Fails if the file exists.
pub fn create(path: &Path, contents: &str) -> Result<()> {
    let written = draft(path, contents).and_then(|draft| Ok(draft.persist_noclobber(path)?));
    written.map(drop).with_context(|| format!("cannot create {}", path.display()))
}

pub fn replace(path: &Path, contents: &str) -> Result<()> {
    let written = draft(path, contents).and_then(|draft| Ok(draft.persist(path)?));
    written.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// For another program's file: keeps its mode, and any link that leads to it.
pub fn rewrite(path: &Path, contents: &str) -> Result<()> {
    let write = || -> io::Result<()> {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let draft = draft(&real, contents)?;
        if let Ok(old) = real.metadata() {
            draft.as_file().set_permissions(old.permissions())?;
        }
        Ok(draft.persist(real).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// It need not be there.
pub fn remove(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// A temporary file has mode 0600.
fn draft(path: &Path, contents: &str) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(contents.as_bytes())?;
    draft.as_file().sync_all()?;
    Ok(draft)
}
