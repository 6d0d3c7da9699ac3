//! Which files a program can reach, from the paths in its `command` and `env`, and which are
//! Sayso's own.

use std::path::{Path, PathBuf};
use std::{env, path};

use crate::rules::api::SUBJECT;
use crate::rules::confinement::{Access, Confinement, place_of, real_path};

/// Never writable for being named. Through these, a program could change what Sayso runs.
const SYSTEM: [&str; 9] =
    ["/bin", "/boot", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr"];
/// Where container images keep an application and its data.
const APPLICATIONS: &str = "/usr/src";
const WIDE: [&str; 6] = ["/", "/home", "/opt", "/run", "/var", "/var/lib"];
const SHARED: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// Other devices, such as a disk or a terminal, lead round every rule.
pub const DEVICES: [&str; 5] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// In the home folder of Sayso's user: the logins of `sayso call`, and ways to get a shell.
const LOGINS: [&str; 4] = [".sayso", ".ssh", ".gnupg", ".pgpass"];
const MODULES: [&str; 5] = ["js", "mjs", "cjs", "ts", "mts"];
const SCRIPTS: [&str; 6] = ["py", "sh", "rb", "pl", "php", "jar"];
pub const GIVES_SECRET: &str =
    "this would give agents Sayso's master key or database; give the program a secret of its own";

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
    /// The secrets that are sealed, which the user's variables may hold too.
    pub sealed: Vec<String>,
    /// The names of the variables that hold secrets.
    pub variables: Vec<String>,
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

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.secret_files.iter().chain(&self.other_files)
    }

    /// What of Sayso's would be given away with `named`, which is a real path.
    pub fn exposed_by(&self, named: &Path) -> Option<PathBuf> {
        let data = real_path(&self.program_data);
        if named.starts_with(&data) {
            return Some(data);
        }
        let own = self.files().chain(&self.folders).map(|it| real_path(it));
        own.chain([data]).find(|it| it.starts_with(named))
    }

    /// A secret file with a hard link, which may be anywhere.
    #[cfg(unix)]
    pub fn linked_secret(&self) -> Option<&PathBuf> {
        use std::os::unix::fs::MetadataExt;
        let is_linked = |file: &&PathBuf| file.metadata().is_ok_and(|it| it.nlink() > 1);
        self.secret_files.iter().filter(|it| it.is_file()).find(is_linked)
    }

    #[cfg(not(unix))]
    pub fn linked_secret(&self) -> Option<&PathBuf> {
        None
    }
}

/// What a piece of text is known to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// A plain word in it is a path if there is such a file.
    MaybePath,
    /// A plain word in it is only a word.
    Setting,
    /// Folders to load code from.
    SearchPath,
}

pub struct Reach<'a> {
    directory: &'a Path,
    private: &'a Private,
    hidden_folders: Vec<PathBuf>,
    pub confinement: Confinement,
    /// Named files that are missing, in a folder where a confined program cannot make one.
    pub missing_files: Vec<PathBuf>,
    pub personal_folders: Vec<PathBuf>,
    /// It names data that is the same for everyone.
    pub is_sharing: bool,
    /// It is confined, and can reach all but what is Sayso's, so no path has to be allowed or refused.
    has_all: bool,
    /// It starts in `directory`, and not in a folder of each person's own.
    is_as_user: bool,
}

impl<'a> Reach<'a> {
    /// A program can read what is not Sayso's, and write to the temporary folders.
    pub fn new(directory: &'a Path, private: &'a Private) -> Self {
        let mut confinement = Confinement::default();
        let folders = private.folders.iter().filter(|it| !is_one_of(&real_path(it), &SYSTEM));
        let hidden_folders = folders.clone().map(|it| real_path(it)).collect();
        let logins = env::home_dir().into_iter().flat_map(|home| LOGINS.map(|it| home.join(it)));
        let own = folders.chain(private.files()).chain([&private.program_data]).cloned();
        own.chain(logins).chain(["/dev".into()]).for_each(|it| confinement.hide(it));
        private.certificates.iter().for_each(|it| confinement.keep_unchanged(it));
        private.open_ports.iter().for_each(|port| confinement.close_port(*port));

        ["/"].iter().chain(&SYSTEM).for_each(|it| confinement.allow(it, Access::Read));
        SHARED.iter().chain(&DEVICES).for_each(|it| confinement.allow(it, Access::Write));
        for name in ["node_modules", "package.json"] {
            confinement.allow(directory.join(name), Access::Read);
        }
        Self {
            directory,
            private,
            hidden_folders,
            confinement,
            missing_files: Vec::new(),
            personal_folders: Vec::new(),
            is_sharing: false,
            has_all: false,
            is_as_user: false,
        }
    }

    pub fn as_user(directory: &'a Path, private: &'a Private, is_confined: bool) -> Self {
        let confinement = private.confinement_of_user();
        Self {
            confinement,
            is_sharing: true,
            has_all: is_confined,
            is_as_user: true,
            ..Self::new(directory, private)
        }
    }

    /// Allows each path in `written`, and makes it absolute, since the program starts elsewhere.
    pub fn resolve(&mut self, written: &str, meaning: Meaning) -> Result<String, String> {
        if self.private.values.iter().any(|value| written.contains(value)) {
            return Err(GIVES_SECRET.to_owned());
        }
        if self.has_all {
            return Ok(written.to_owned());
        }
        if written.replace(SUBJECT, "").contains("{caller") {
            return Err(format!("only {SUBJECT} is filled in here; write exactly that"));
        }
        if let Some(path) = self.path_in(written, meaning).filter(|it| it.exists()) {
            return self.name(written, &path, meaning);
        }
        // A path can be a part, as in `--root=files` or `./files:/data`. Prose has no such parts.
        if written.contains(char::is_whitespace) && !written.starts_with(['-', '/']) {
            return Ok(written.to_owned());
        }
        let (mut resolved, mut before) = (String::new(), "");
        for piece in written.split_inclusive(['=', ':', ',']) {
            let part = piece.trim_end_matches(['=', ':', ',']);
            let after = piece.strip_prefix(part).unwrap_or_default();
            let is_label = meaning == Meaning::MaybePath && (before == ":" || after == ":");
            let own = if is_label || after == "=" { Meaning::Setting } else { meaning };
            match self.path_in(part, own) {
                Some(path) => resolved += &self.name(part, &path, own)?,
                None => resolved += part,
            }
            resolved += after;
            before = after;
        }
        Ok(resolved)
    }

    /// For a path that is listed as `readable` or `writable`.
    pub fn open(&mut self, written: &str, access: Access) -> Result<(), String> {
        let path = self.anchor(written);
        let real = self.refuse_private(written, &path)?;
        if !real.exists() {
            return Err(format!("{} does not exist; create it", path.display()));
        }
        self.is_sharing = true;
        self.confinement.allow(real, access);
        Ok(())
    }

    /// Lets the program load a script or a binary, with the modules and libraries around it.
    pub fn load(&mut self, code: &Path) {
        // A virtual environment is found beside the link, and a package beside its target.
        for path in [place_of(code), real_path(code)] {
            let folders = self.hidden_folders.iter().filter(|it| path.starts_with(it));
            let Some(folder) = folders.max_by_key(|it| it.components().count()) else { continue };
            let top = path.ancestors().find(|it| it.parent() == Some(folder));
            let siblings = (has_extension(&path, &MODULES) && top == Some(&path))
                .then(|| folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()));
            let modules = siblings.into_iter().flatten().filter(|it| has_extension(it, &MODULES));
            for path in modules.chain(top.map(Path::to_owned)) {
                if !real_path(&path).starts_with(real_path(&self.private.program_data)) {
                    self.confinement.allow(path, Access::Read);
                }
            }
        }
    }

    /// No shell expands `~`, but file servers do.
    fn anchor(&self, written: &str) -> PathBuf {
        match Path::new(written).strip_prefix("~").ok().zip(env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => self.directory.join(written),
        }
    }

    /// `None` for what is no path, or one in the folder where the program starts.
    fn path_in(&self, written: &str, meaning: Meaning) -> Option<PathBuf> {
        let is_here = Path::new(written).components().all(|it| it == path::Component::CurDir);
        let is_host = written.starts_with("//") && !written.starts_with("///");
        let is_word = !written.contains(|it| it == '.' || it == '~' || path::is_separator(it));
        if (is_here && (!self.is_as_user || written.is_empty()))
            || (is_word && !is_here && meaning == Meaning::Setting)
        {
            return None;
        }
        let path = self.anchor(written);
        if is_host {
            return (written != "//" && path.exists()).then_some(path);
        }
        let is_anchored = Path::new(written).is_absolute() || written.starts_with("~/");
        let is_in_folder = |it: &Path| it.is_dir() && real_path(it) != real_path(self.directory);
        let is_new_file = path.extension().is_some() && path.parent().is_some_and(is_in_folder);
        let is_personal = personal_part(&path).and_then(Path::parent).is_some_and(is_in_folder);
        (is_anchored || is_new_file || is_personal || path.exists()).then_some(path)
    }

    fn name(&mut self, written: &str, path: &Path, meaning: Meaning) -> Result<String, String> {
        let real = self.refuse_private(written, path)?;
        let is_script = has_extension(path, &MODULES) || has_extension(path, &SCRIPTS);
        let is_system = SYSTEM.iter().any(|it| real.starts_with(it));
        if let Some(own) = personal_part(&real) {
            self.keep_apart(written, own, &real)?;
        } else if meaning == Meaning::SearchPath
            || (is_script && !real.is_dir())
            || is_binary(&real)
        {
            self.load(path);
        } else if is_system && !real.starts_with(APPLICATIONS) {
            self.confinement.allow(real, Access::Read);
        } else if !real.starts_with("/dev") {
            self.is_sharing = true;
            self.store_in(real);
        }
        match Path::new(written).is_absolute() {
            true => Ok(written.to_owned()),
            false => path.to_str().map(str::to_owned).ok_or("its path is not UTF-8".to_owned()),
        }
    }

    /// `own` is the start of `path`, up to the part with the person's id.
    fn keep_apart(&mut self, written: &str, own: &Path, path: &Path) -> Result<(), String> {
        let shared = own.parent().filter(|it| it.is_dir());
        let shared = shared
            .ok_or_else(|| format!("the folder above `{written}` does not exist; create it"))?;
        if own == path
            && Path::new(&path.to_string_lossy().replace(SUBJECT, "id")).extension().is_some()
        {
            // Its folder goes with it, and holds everyone's.
            self.is_sharing = true;
            self.store_in(path.to_owned());
            return Ok(());
        }
        let home = env::home_dir().map(|it| real_path(&it)).unwrap_or_default();
        if !is_one_of(shared, &WIDE) && !is_one_of(shared, &SHARED) && shared != home {
            self.confinement.hide(shared);
        }
        self.personal_folders.push(own.to_owned());
        Ok(())
    }

    /// A file is often replaced by renaming, or has a journal beside it, so its folder goes with it.
    fn store_in(&mut self, path: PathBuf) {
        let home = env::home_dir().map(|it| real_path(&it)).unwrap_or_default();
        let is_too_wide = |folder: &Path| {
            is_one_of(folder, &WIDE) || folder == home || folder == home.join(".config")
        };
        match path.parent().filter(|it| it.is_dir() && !path.is_dir()) {
            Some(folder) if self.private.exposed_by(folder).is_none() && !is_too_wide(folder) => {
                let is_login = LOGINS.iter().any(|it| folder.starts_with(home.join(it)));
                if !is_login && (path.is_file() || !path.exists()) {
                    self.confinement.allow(folder, Access::Write);
                }
            }
            Some(folder) if !is_one_of(folder, &WIDE) && path.extension().is_some() => {
                self.missing_files.extend((!path.exists()).then(|| path.clone()));
            }
            _ => {}
        }
        self.confinement.allow(path, Access::Full);
    }

    /// Gives the real path.
    fn refuse_private(&self, written: &str, path: &Path) -> Result<PathBuf, String> {
        let real = real_path(path);
        let is_inside = |it: &Path| self.hidden_folders.iter().any(|folder| it.starts_with(folder));
        // A program that can write beside the link may have put it there.
        let leads_in = is_inside(&real) && !is_inside(&place_of(path));
        match self.private.exposed_by(&real) {
            Some(own) => Err(format!(
                "`{written}` would give agents {}, which is Sayso's own; name a folder that holds \
                 only what the program is to serve{}",
                own.display(),
                if self.is_as_user { "" } else { ", or \".\" for a folder of each person's own" }
            )),
            None if leads_in => Err(format!(
                "`{written}` is a link into Sayso's own folder; if the program is to have {}, name that",
                real.display()
            )),
            None => Ok(real),
        }
    }
}

/// `path` up to its first part that has the person's id.
fn personal_part(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|it| it.to_string_lossy().contains(SUBJECT)).last()
}

fn is_one_of(path: &Path, others: &[&str]) -> bool {
    others.iter().any(|other| path == Path::new(other))
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|it| own == *it))
}

#[cfg(unix)]
fn is_binary(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    let can_run =
        path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    can_run && path.extension().is_none()
}

#[cfg(not(unix))]
fn is_binary(_: &Path) -> bool {
    false
}
