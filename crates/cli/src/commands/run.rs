//! `sayso run`

use std::ffi::OsString;
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use sayso_gateway::{Confinement, Private, Support, real_path};

use crate::laptop::{CONFIG, DirOption};
use crate::shell::NotRun;
use crate::{config, output};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    directory: DirOption,
    /// The agent, and its arguments
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

impl Run {
    /// Returns only if the command could not take this process's place.
    pub fn run(self) -> Result<()> {
        let state = self.directory.state()?;
        state.must_exist()?;
        let path = state.path(CONFIG);
        let private = if path.exists() {
            config::private_named_in(&path)?
        } else {
            Private::in_folder(state.folder())
        };
        let elsewhere =
            "so the agent could read Sayso's key; run it in a container or as another user";
        match Confinement::support() {
            Support::OtherSystem => bail!("only Linux can confine a command, {elsewhere}"),
            Support::Missing => {
                bail!("confining a command takes Linux 6.2 with Landlock on, {elsewhere}")
            }
            Support::Files => {
                output::note("Before Linux 6.12, the agent can still stop Sayso with a signal.")
            }
            Support::Whole => {}
        }
        if let Some(file) = private.linked_secret() {
            bail!(
                "{} has a hard link, through which the agent could read it; remove the link",
                file.display()
            );
        }
        ensure!(
            Confinement::can_close(&private.open_ports, private.has_open_socket),
            "PostgreSQL lets anyone in without a password, the agent too; require one"
        );

        let (hidden, here) = (private.hidden_from_user(), env::current_dir()?);
        ensure!(
            !hidden.iter().any(|it| here.starts_with(it)),
            "{} is kept from the agent; run this in your project's folder",
            here.display()
        );
        let is_above = |folder| hidden.iter().any(|it| it.starts_with(real_path(folder)));
        if is_above(&here) {
            output::note(format!(
                "The agent cannot list {} or add to it, because Sayso's state or a browser's is below that.",
                here.display()
            ));
        }
        state.prepare_home();
        let (program, arguments) =
            self.command.split_first().context("name the command after --")?;
        let mut command = Command::new(program);
        command.args(arguments);
        for (name, _) in env::vars_os().filter(|(name, value)| private.is_own_variable(name, value))
        {
            command.env_remove(name);
        }
        let temporary = env::temp_dir();
        if is_above(&temporary) {
            command.env("TMPDIR", tempfile::tempdir()?.keep());
        }
        let failure = private
            .confinement_of_user()
            .run(|| Ok(replace_process(command)))
            .context("cannot confine the command")?;
        Err(NotRun(program.display().to_string(), failure).into())
    }
}

/// So its status, signals and terminal are exactly its own.
#[cfg(unix)]
fn replace_process(mut command: Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(&mut command)
}

#[cfg(not(unix))]
fn replace_process(_: Command) -> io::Error {
    io::ErrorKind::Unsupported.into()
}
