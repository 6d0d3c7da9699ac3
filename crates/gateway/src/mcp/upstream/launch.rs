//! Starting a program for one person: in their own folder, and confined.

use std::fs::{DirBuilder, File};
use std::io;
use std::path::Path;
use std::process::Stdio;

use sayso_protocol::secret;
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::runtime::Handle;

use super::pool::Pool;
use crate::agent::Agent;
use crate::confinement::Access;
use crate::mcp::Program;

/// 120 bits. The path of a Unix socket in the folder must fit in 108 bytes.
const NAME_CHARS: usize = 20;

/// Blocks. The folder is the process's `TMPDIR`, to be kept until it has ended.
pub fn launch(pool: &Pool, owner: &Agent, runtime: &Handle) -> io::Result<(Child, TempDir)> {
    let Pool { api, program, .. } = pool;
    let name = secret::hash_parts([pool.resource.as_str(), &owner.subject]);
    let folder = program.data.join(String::from_iter(name.chars().take(NAME_CHARS)));
    let (files, home, is_new) = (folder.join("files"), folder.join("home"), !folder.exists());
    create_private(&files).and_then(|()| create_private(&home))?;
    if is_new {
        let (subject, folder) = (&owner.subject, folder.display());
        tracing::info!(api, subject, %folder, "made a person's folder for the MCP server");
    }
    let temporary = TempDir::with_prefix_in("tmp", &folder)?;
    for file in &program.missing_files {
        // It is there already, or the program will say that it is not.
        let _ = File::create_new(file);
    }

    let mut command = Command::new(&program.path);
    command.args(&program.arguments).current_dir(&files).env_clear();
    command.env("HOME", &home).env("TMPDIR", temporary.path()).env("TEMP", temporary.path());
    if is_memory_server(program) {
        command.env("MEMORY_FILE_PATH", files.join("memory.jsonl"));
    }
    command.envs(&program.env);
    command.env("SAYSO_SUBJECT", &owner.subject).env("SAYSO_CLIENT_ID", &owner.client_id);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    #[cfg(unix)]
    command.process_group(0);
    let mut spawn = || {
        let _runtime = runtime.enter();
        command.spawn()
    };
    let process = match program.confinement.clone() {
        Some(mut confinement) => {
            for own in [&files, &home, temporary.path()] {
                confinement.allow(own, Access::Full);
            }
            confinement.run(spawn)
        }
        None => spawn(),
    };
    Ok((process?, temporary))
}

/// The official one. Left to itself, it keeps everyone's memory in one file, beside its own code.
fn is_memory_server(program: &Program) -> bool {
    let words = program.arguments.iter().map(String::as_str).chain(program.path.to_str());
    words.into_iter().any(|it| it.contains("server-memory"))
}

fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(|error| {
        let fix = "set `program_data` to a folder in which Sayso can write";
        io::Error::other(format!("cannot create {}: {error}; {fix}", folder.display()))
    })
}
