//! What belongs to Sayso, and is kept from the programs that it runs.

use std::path::{Path, PathBuf};

use crate::confinement::real_path;

#[derive(Default)]
pub struct Private {
    /// Those of the configuration and the database. What else is in them can be a backup.
    pub folders: Vec<PathBuf>,
    /// Keys, secrets and the database.
    pub secret_files: Vec<PathBuf>,
    /// The configuration, the policy and the binary.
    pub other_files: Vec<PathBuf>,
    /// A program may need these too, but must not change them.
    pub certificates: Vec<PathBuf>,
    /// The master key, and PostgreSQL's URL.
    pub values: Vec<String>,
    /// Where PostgreSQL lets Sayso in without a password.
    pub open_ports: Vec<u16>,
    pub has_open_socket: bool,
    /// Holds a folder for each person at each program.
    pub program_data: PathBuf,
}

impl Private {
    /// For a configuration in `directory` that names no file.
    pub fn in_folder(directory: &Path) -> Self {
        let program_data = directory.join("program-data");
        Self { folders: vec![directory.to_owned()], program_data, ..Self::default() }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.secret_files.iter().chain(&self.other_files)
    }

    /// What of Sayso's would be given away with `named`, which is a real path.
    pub(super) fn exposed_by(&self, named: &Path) -> Option<PathBuf> {
        let data = real_path(&self.program_data);
        if named.starts_with(&data) {
            return Some(data);
        }
        let own = self.files().chain(&self.folders).map(|it| real_path(it));
        own.chain([data]).find(|it| it.starts_with(named))
    }

    /// A secret file with a hard link, which may be anywhere.
    #[cfg(unix)]
    pub(super) fn linked_secret(&self) -> Option<&PathBuf> {
        use std::os::unix::fs::MetadataExt;
        let is_linked = |file: &&PathBuf| file.metadata().is_ok_and(|it| it.nlink() > 1);
        self.secret_files.iter().filter(|it| it.is_file()).find(is_linked)
    }

    #[cfg(not(unix))]
    pub(super) fn linked_secret(&self) -> Option<&PathBuf> {
        None
    }
}
