//! One person's MCP servers on their own machine: what `sayso up`, `down`, `run` and `status` share.

pub mod client;
pub mod draft;
pub mod health;
mod keys;
pub mod launch;
pub mod record;
pub mod serve;

use std::fs::{DirBuilder, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use sayso_db::MasterKey;
use sayso_gateway::{SEALING_KEY, real_path};

use crate::files;

pub const CONFIG: &str = "sayso.toml";
/// There only while it is served.
pub const READY: &str = "up.json";
/// Locked while it is served. Also marks the folder as one of `sayso up`.
const LOCK: &str = "up.lock";

#[derive(Args)]
pub struct DirOption {
    /// Where Sayso keeps its state [default: ~/.sayso-up]
    #[arg(long = "dir", value_name = "DIR", env = "SAYSO_DIR")]
    directory: Option<PathBuf>,
}

impl DirOption {
    pub fn state(&self) -> Result<State> {
        // Directly in the home folder, since a confined process cannot add to any folder above it.
        let path = self.directory.clone().or_else(|| Some(std::env::home_dir()?.join(".sayso-up")));
        Ok(State(real_path(&path.context("there is no home folder; give --dir")?)))
    }
}

/// The folder of Sayso's state.
pub struct State(PathBuf);

impl State {
    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn must_exist(&self) -> Result<()> {
        ensure!(
            self.0.is_dir(),
            "Sayso has no state in {}; run `sayso up` first, or give its --dir",
            self.0.display()
        );
        Ok(())
    }

    /// Makes whatever is missing, but for the configuration.
    pub fn create(&self) -> Result<()> {
        let is_empty = self.0.read_dir().map_or(true, |mut it| it.next().is_none());
        // All of it is kept from agents, so a project's folder would be no use to them.
        ensure!(
            is_empty || self.path(LOCK).exists(),
            "{} has other files in it; give `sayso up` a folder of its own",
            self.0.display()
        );
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let made = builder
            .recursive(true)
            .create(&self.0)
            .and_then(|()| self.lock_file())
            .and_then(|_| builder.create(self.path("secrets")));
        made.with_context(|| format!("cannot create {}", self.0.display()))?;
        // The sandbox does not keep an agent from changing modes.
        #[cfg(unix)]
        std::fs::set_permissions(&self.0, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        for key in ["master.key", SEALING_KEY].map(|it| self.path(it)) {
            if !key.exists() && !self.path(CONFIG).exists() {
                files::create(&key, &format!("{}\n", MasterKey::generate()?))?;
            }
        }
        Ok(())
    }

    fn lock_file(&self) -> std::io::Result<File> {
        File::options().create(true).append(true).open(self.path(LOCK))
    }

    /// `None` while `sayso up` has it.
    pub fn lock(&self) -> Result<Option<File>> {
        let file = self
            .lock_file()
            .with_context(|| format!("cannot open {}", self.path(LOCK).display()))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => Ok(locked.map(|()| Some(file))?),
        }
    }

    /// Writes a file that the configuration can name as `sealed`.
    pub fn seal(&self, name: &str, text: &str) -> Result<()> {
        files::replace(
            &self.path(name),
            &sayso_gateway::seal(&self.0, text).map_err(anyhow::Error::msg)?,
        )
    }

    /// A confined process cannot make these in a home folder that holds the state, so they are made for it.
    pub fn prepare_home(&self) {
        let home = std::env::home_dir().filter(|it| self.0.starts_with(real_path(it)));
        for folder in home
            .iter()
            .flat_map(|home| [".cache", ".local", ".npm", ".sayso"].map(|it| home.join(it)))
        {
            let _ = std::fs::create_dir(folder);
        }
    }
}
