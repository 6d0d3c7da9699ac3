//! Copying a database that is in use.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use tempfile::NamedTempFile;

use super::connect;
use crate::restored::{ADD_MARK, MARK};
use crate::{Error, Result};

/// The copy gets its name last, so a file of that name is always complete.
pub(crate) fn write(database: &Path, target: &Path) -> Result<()> {
    let target = std::path::absolute(target)?;
    let taken = || Error::BackupExists(target.clone());
    let folder = target.parent().filter(|_| !target.exists()).ok_or_else(taken)?;
    // Readable by its owner alone from the start.
    let copy = NamedTempFile::new_in(folder)?;
    let name = copy.path().to_str().ok_or_else(|| rusqlite::Error::InvalidPath(target.clone()))?;
    connect(database)?.execute("VACUUM INTO ?1", [name])?;
    rusqlite::Connection::open(copy.path())?.execute(ADD_MARK, (MARK, i64::MAX))?;
    copy.as_file().sync_all()?;
    copy.persist_noclobber(&target).map_err(|failure| match failure.error.kind() {
        ErrorKind::AlreadyExists => taken(),
        _ => failure.error.into(),
    })?;
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}
