//! A process that has all that Sayso's user has, but for what is Sayso's own.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use toml::Spanned;

use super::reach::{DEVICES, Private};
use super::{ConfigError, at};
use crate::rules::confinement::{Access, Confinement, real_path};

/// Below the home folder. With a browser's cookies, an agent is logged in as its person.
const BROWSERS: [&str; 11] = [
    ".mozilla",
    ".config/mozilla",
    ".librewolf",
    ".config/BraveSoftware",
    ".config/chromium",
    ".config/google-chrome",
    ".config/microsoft-edge",
    ".config/vivaldi",
    ".var/app/org.mozilla.firefox",
    "snap/chromium",
    "snap/firefox",
];
/// Beside [`DEVICES`]. A disk is not among them.
const TERMINAL_AND_SCREEN: [&str; 5] =
    ["/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm", "/dev/dri"];

impl Private {
    /// The folders that are kept from such a process. It can neither list nor add to one above them.
    pub fn hidden_from_user(&self) -> Vec<PathBuf> {
        let browsers =
            env::home_dir().into_iter().flat_map(|home| BROWSERS.map(|it| home.join(it)));
        let own = self.folders.iter().chain([&self.program_data]).cloned();
        own.chain(browsers.filter(|it| it.exists())).map(|it| real_path(&it)).collect()
    }

    /// Whether a variable of Sayso's own environment holds one of its secrets.
    pub fn is_own_variable(&self, name: &OsStr, value: &OsStr) -> bool {
        name.to_string_lossy().starts_with("SAYSO_INPUT_")
            || self.variables.iter().any(|it| name == it.as_str())
            || self.values.iter().any(|it| value.to_string_lossy().contains(it))
    }

    pub fn confinement_of_user(&self) -> Confinement {
        let (mut confinement, binary) = (Confinement::default(), env::current_exe().ok());
        let files = self.files().filter(|it| Some(*it) != binary.as_ref());
        files
            .chain(&self.folders)
            .cloned()
            .chain(self.hidden_from_user())
            .chain(["/dev".into()])
            .for_each(|it| confinement.hide(it));
        self.certificates.iter().for_each(|it| confinement.keep_unchanged(it));
        self.open_ports.iter().for_each(|port| confinement.close_port(*port));
        // Not the sockets of a desktop, a terminal multiplexer or Docker, which run commands outside.
        ["/"]
            .iter()
            .chain(&DEVICES)
            .chain(&TERMINAL_AND_SCREEN)
            .for_each(|it| confinement.allow(it, Access::Write));
        if let Some(agent) = env::var_os("SSH_AUTH_SOCK").filter(|it| Path::new(it).is_absolute()) {
            confinement.allow(agent, Access::Full);
        }
        confinement
    }
}

pub fn environment(private: &Private) -> BTreeMap<String, OsString> {
    // It gets a temporary folder of its own.
    let kept = env::vars_os().filter(|(name, value)| {
        name != "TMPDIR" && name != "TEMP" && !private.is_own_variable(name, value)
    });
    kept.filter_map(|(name, value)| Some((name.into_string().ok()?, value))).collect()
}

pub fn start_folder(
    written: &Spanned<PathBuf>,
    directory: &Path,
    private: &Private,
) -> Result<PathBuf, ConfigError> {
    let folder = real_path(&directory.join(written.get_ref()));
    let problem = match folder.is_dir() {
        false => "is no folder",
        true if private.folders.iter().any(|it| folder.starts_with(real_path(it))) => {
            "is Sayso's own"
        }
        true => return Ok(folder),
    };
    Err(at(
        written,
        format!("{} {problem}; give `as_user` the folder to start in", folder.display()),
    ))
}
