//! The keys of an MCP server that Sayso runs, and checking them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, path};

use toml::Spanned;

use super::api::ApiConfig;
use super::reach::{GIVES_SECRET, Meaning, Private, Reach};
use super::{ConfigError, Secret, Setting, as_user, at, seconds};
use crate::rules::api::Program;
use crate::rules::confinement::{Access, Confinement, Support, real_path};
use crate::rules::mask::Mask;

/// All that a program gets of Sayso's own environment, which can hold its secrets.
const INHERITED: [&str; 4] = ["PATH", "LANG", "TZ", "SYSTEMROOT"];
/// Tools look for these in `HOME`, which is another folder for a program.
const FROM_HOME: [(&str, &str); 2] =
    [("NPM_CONFIG_USERCONFIG", ".npmrc"), ("PYTHONUSERBASE", ".local")];
const SEARCH_PATHS: [&str; 4] = ["CLASSPATH", "LD_LIBRARY_PATH", "NODE_PATH", "PYTHONPATH"];
/// A variable whose name has one of these holds a path, also if its value is a plain word.
const PATH_WORDS: [&str; 6] = ["DIR", "FILE", "FOLDER", "HOME", "PATH", "ROOT"];
const DEFAULT_PROCESSES: usize = 16;
const MAX_PROCESSES: usize = 10_000;
const DEFAULT_IDLE_SECONDS: u64 = 600;
const MAX_IDLE_SECONDS: u64 = 24 * 3600;

type Environment = BTreeMap<String, OsString>;

impl ApiConfig {
    pub fn program(
        &self,
        command: &Spanned<Vec<Setting>>,
        directory: &Path,
        private: &Private,
    ) -> Result<Program, ConfigError> {
        let Some(Setting::Text(name)) = command.get_ref().first() else {
            return Err(at(
                command,
                r#"list the program and its arguments: ["server", "--stdio"]"#,
            ));
        };
        let directory = real_path(directory);
        let is_confined = self.is_confined(private).map_err(|why| at(command, why))?;
        let as_user = self
            .as_user
            .as_ref()
            .map(|it| as_user::start_folder(it, &directory, private))
            .transpose()?;
        let start = as_user.clone().unwrap_or_else(|| directory.clone());
        let mut reach = match as_user {
            Some(_) => Reach::as_user(&start, private, is_confined),
            None => Reach::new(&start, private),
        };
        let (mut env, mut secrets) = self.environment(&directory, private, &mut reach)?;
        let search = env.get("PATH").into_iter().flat_map(env::split_paths);
        let search = Vec::from_iter(search.map(|folder| start.join(folder)));
        let path = find(name, &start, &search).ok_or_else(|| {
            let fix = "put it on PATH or give its path, and list each argument apart";
            at(command, format!("there is no program `{name}`; {fix}"))
        })?;
        search.iter().chain([&path]).for_each(|it| reach.load(it));
        if let Some((own, whole)) = env.get_mut("PATH").zip(env::join_paths(search).ok()) {
            *own = whole;
        }

        let written = command.get_ref();
        let arguments = written.iter().zip(written.iter().skip(1)).map(|(before, argument)| {
            // What follows `python -m` is a module's name.
            let meaning = if before.text() == "-m" { Meaning::Setting } else { Meaning::MaybePath };
            let value = match argument {
                Setting::Text(text) => reach.resolve(text, meaning),
                Setting::Secret(it) => {
                    secret(it, &directory, private).inspect(|it| secrets.push(it.clone()))
                }
            };
            value.map_err(|why| at(command, why))
        });
        let arguments = arguments.collect::<Result<_, _>>()?;
        for (paths, access) in [(&self.readable, Access::Read), (&self.writable, Access::Full)] {
            for path in paths {
                reach.open(path.get_ref(), access).map_err(|why| at(path, why))?;
            }
        }

        let processes = match &self.processes {
            Some(it) if !(1..=MAX_PROCESSES).contains(it.get_ref()) => {
                return Err(at(it, format!("give a number from 1 to {MAX_PROCESSES}")));
            }
            given => given.as_ref().map_or(DEFAULT_PROCESSES, |it| *it.get_ref()),
        };
        if let Some(account) = self
            .account
            .as_ref()
            .filter(|it| it.get_ref().env.as_ref().is_some_and(|it| self.env.contains_key(it)))
        {
            return Err(at(account, "the API's `env` sets this variable too; remove it there"));
        }
        Ok(Program {
            as_user,
            path,
            arguments,
            data: real_path(&private.program_data),
            env,
            is_sharing: reach.is_sharing || !secrets.is_empty() || !is_confined,
            personal_folders: reach.personal_folders,
            mask: Mask::new(secrets).map_err(|why| at(command, why))?,
            confinement: is_confined.then_some(reach.confinement),
            missing_files: if is_confined { reach.missing_files } else { Vec::new() },
            processes,
            idle: seconds(self.idle.as_ref(), 1..=MAX_IDLE_SECONDS, DEFAULT_IDLE_SECONDS)?,
        })
    }

    /// With the values that were given as secrets.
    fn environment(
        &self,
        directory: &Path,
        private: &Private,
        reach: &mut Reach<'_>,
    ) -> Result<(Environment, Vec<String>), ConfigError> {
        let inherited = |name: &&str| Some(((*name).to_owned(), env::var_os(name)?));
        let mut env: Environment = INHERITED.iter().filter_map(inherited).collect();
        for (name, file) in FROM_HOME {
            let path = env::home_dir().map(|home| home.join(file)).filter(|it| it.exists());
            env.extend(path.map(|path| (name.to_owned(), path.into())));
        }
        let mut secrets = Vec::new();
        if self.as_user.is_some() {
            env = as_user::environment(private);
            let is_inherited = |secret: &&String| env.values().any(|it| it == secret.as_str());
            secrets.extend(private.sealed.iter().filter(is_inherited).cloned());
        }
        for (name, written) in &self.env {
            let value = match written.get_ref() {
                Setting::Text(text) if name == "PATH" => Ok(text.clone()),
                Setting::Text(text) => reach.resolve(text, meaning(name)),
                Setting::Secret(it) => {
                    secret(it, directory, private).inspect(|it| secrets.push(it.clone()))
                }
            };
            env.insert(name.clone(), value.map_err(|why| at(written, why))?.into());
        }
        Ok((env, secrets))
    }

    fn is_confined(&self, private: &Private) -> Result<bool, String> {
        if self.dangerously_unconfined.as_ref().is_some_and(|it| *it.get_ref()) {
            return Ok(false);
        }
        match (Confinement::support(), private.linked_secret()) {
            (Support::OtherSystem, _) => Ok(false),
            (Support::Missing, _) => Err(
                "this system cannot confine a program, which takes Linux 6.2 with Landlock on; to \
                 run it able to read Sayso's keys, add `dangerously_unconfined = true`"
                    .to_owned(),
            ),
            (_, Some(file)) => Err(format!(
                "{} has a hard link, through which a program could read it; remove the link, or \
                 replace the file with a copy",
                file.display()
            )),
            (_, None) if !Confinement::can_close(&private.open_ports, private.has_open_socket) => Err(
"PostgreSQL lets Sayso in without a password, and this system cannot keep a program \
                 from doing the same; require a password, and put it in `database`".to_owned()),
(_, None) => Ok(true),
        }
    }
}

fn meaning(variable: &str) -> Meaning {
    let variable = variable.to_uppercase();
    if SEARCH_PATHS.contains(&variable.as_str()) {
        Meaning::SearchPath
    } else if PATH_WORDS.iter().any(|word| variable.split('_').any(|it| it.starts_with(word))) {
        Meaning::MaybePath
    } else {
        Meaning::Setting
    }
}

fn secret(secret: &Secret, directory: &Path, private: &Private) -> Result<String, String> {
    let value = secret.read(directory)?;
    if private.values.iter().any(|own| value.contains(own)) {
        return Err(GIVES_SECRET.to_owned());
    }
    Ok(value)
}

fn find(name: &str, directory: &Path, search: &[PathBuf]) -> Option<PathBuf> {
    if name.contains(path::is_separator) {
        return Some(directory.join(name)).filter(|it| it.is_file());
    }
    search.iter().map(|folder| folder.join(name)).find(|it| it.is_file())
}
