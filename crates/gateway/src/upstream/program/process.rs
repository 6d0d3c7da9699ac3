//! One process, from its start in a person's own folder until it is reaped.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File};
use std::future::pending;
use std::io;
use std::path::Path;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use sayso_protocol::secret;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, Command};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

use super::child::Child;
use super::{Key, Pool};
use crate::members::lock;
use crate::rules::api::Program;
use crate::rules::api::SUBJECT;
use crate::rules::confinement::Access;
use crate::rules::mask;
use crate::upstream::account::{Accounts, Credential};
use crate::upstream::queue::Receiver;
use crate::upstream::wire::MAX_MESSAGE_BYTES;
use crate::upstream::{Agent, wire};

/// From closing its input until SIGTERM, and from that until SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// 120 bits. The path of a Unix socket in the folder must fit in 108 bytes.
const NAME_CHARS: usize = 20;

pub async fn supervise(
    pool: Arc<Pool>,
    key: Key,
    child: Arc<Child>,
    input: Receiver<String>,
    accounts: Option<Arc<Accounts>>,
) {
    let api = pool.api.as_str();
    let Some(_place) = child.stop.run_until_cancelled(pool.room.acquire()).await else {
        return child.end();
    };
    let (own, owner, runtime) = (Arc::clone(&pool), key.0.clone(), Handle::current());
    let credential = child.credential.clone();
    let launched =
        spawn_blocking(move || launch(&own, &owner, credential.as_deref(), &runtime)).await;
    let (mut process, temporary) = match launched.unwrap_or_else(|error| Err(error.into())) {
        Ok(launched) => launched,
        Err(error) => {
            let program = pool.program.path.display();
            tracing::error!(api, %program, %error, "the MCP server could not be started");
            return child.end();
        }
    };
    child.has_started.store(true, Ordering::SeqCst);
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (process.stdin.take(), process.stdout.take(), process.stderr.take())
    else {
        return child.end();
    };
    let own_mask = child.credential.as_ref().and_then(|it| it.mask.clone());
    let (own, mask) = (Arc::clone(&pool), own_mask.clone());
    let logging = tokio::spawn(async move { own.error_output.log(stderr, mask.as_deref()).await });
    let lines = AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_MESSAGE_BYTES);
    let mut output = FramedRead::new(stdout, lines);
    let reading = async {
        while let Some(line) = output.next().await {
            let is_too_long = matches!(line, Err(AnyDelimiterCodecError::MaxChunkLengthExceeded));
            child.has_said_too_much.store(is_too_long, Ordering::SeqCst);
            let Ok(line) = line else { break };
            let masked =
                mask::apply_all(&line, [pool.program.mask.as_deref(), own_mask.as_deref()]);
            // Many servers print a banner there, too.
            if let Some(event) = wire::parse_event(&masked) {
                child.deliver(event, pool.listener(&key)).await;
            }
        }
    };
    let retiring = async {
        if let Some((accounts, credential)) = accounts.as_ref().zip(child.credential.as_ref()) {
            accounts.until_ended(credential).await;
            child.retired.cancel();
            if accounts.is_given_up(&key.0.subject, credential).await {
                return;
            }
        }
        pending().await
    };
    let has_failed = tokio::select! {
        () = retiring => false,
        () = reading => true,
        () = write(stdin, input) => false,
        () = pool.until_spare(&child) => false,
        () = child.stop.cancelled() => false,
    };
    child.end();

    // Its input is closed by now, which asks it to end.
    let mut drained = pin!(async { while let Some(Ok(_)) = output.next().await {} });
    if timeout(GRACE, &mut drained).await.is_err() {
        signal_group(&process, Ending::Asked);
        let _ = timeout(GRACE, drained).await;
    }
    signal_group(&process, Ending::Forced);
    let _ = process.kill().await;
    let last_words = logging.abort_handle();
    let last_line = timeout(GRACE, logging).await.ok().and_then(Result::ok).flatten();
    last_words.abort();
    if has_failed {
        lock(&pool.last_words).clone_from(&last_line);
        let ending = process.try_wait().ok().flatten().map(|status| status.to_string());
        tracing::warn!(
            api,
            ending,
            last_line,
            "the MCP server stopped, or sent too large a message"
        );
    }
    let _ = spawn_blocking(|| drop(temporary)).await;
}

enum Ending {
    Asked,
    Forced,
}

/// A launcher such as `npx` runs the server as a child of its own. The leader has not been waited
/// for, so the group's id is still its own.
#[cfg(unix)]
fn signal_group(process: &tokio::process::Child, ending: Ending) {
    use rustix::process::{Pid, Signal, kill_process_group};
    let signal = match ending {
        Ending::Asked => Signal::TERM,
        Ending::Forced => Signal::KILL,
    };
    if let Some(group) = process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        let _ = kill_process_group(group, signal);
    }
}

#[cfg(not(unix))]
fn signal_group(_: &tokio::process::Child, _: Ending) {}

/// Never returns, because a process that has stopped reading may still have answers to give.
pub async fn write(mut stdin: ChildStdin, mut input: Receiver<String>) {
    while let Some(line) = input.recv().await {
        if stdin.write_all((line + "\n").as_bytes()).await.is_err() {
            break;
        }
    }
    pending().await
}

/// Blocks. The folder is the process's `TMPDIR`, to be kept until it has ended.
pub fn launch(
    pool: &Pool,
    owner: &Agent,
    credential: Option<&Credential>,
    runtime: &Handle,
) -> io::Result<(tokio::process::Child, TempDir)> {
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
    // A client that acts as itself can have a URL for its id, and that must be one part of a path.
    let is_plain = owner.subject.bytes().all(|it| it.is_ascii_alphanumeric());
    let subject = if is_plain { owner.subject.clone() } else { secret::hash(&owner.subject) };
    let own = |text: &OsStr| {
        text.to_str().map_or_else(|| text.to_owned(), |it| it.replace(SUBJECT, &subject).into())
    };
    let personal =
        Vec::from_iter(program.personal_folders.iter().map(|it| PathBuf::from(own(it.as_ref()))));
    personal.iter().try_for_each(|it| create_private(it))?;
    for file in &program.missing_files {
        // It is there already, or the program will say that it is not.
        let _ = File::create_new(own(file.as_ref()));
    }

    let mut command = Command::new(&program.path);
    command
        .args(program.arguments.iter().map(|it| own(it.as_ref())))
        .current_dir(program.as_user.as_ref().unwrap_or(&files))
        .env_clear();
    command.env("HOME", &home).env("TMPDIR", temporary.path()).env("TEMP", temporary.path());
    if program.as_user.is_none() && is_memory_server(program) {
        command.env("MEMORY_FILE_PATH", files.join("memory.jsonl"));
    }
    command.envs(program.env.iter().map(|(name, value)| (name, own(value))));
    command.envs(pool.variable.as_ref().zip(credential.and_then(|it| it.value.to_str().ok())));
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
            confinement.fill(SUBJECT, &subject);
            for own in [&files, &home, temporary.path()]
                .into_iter()
                .chain(personal.iter().map(PathBuf::as_path))
            {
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
