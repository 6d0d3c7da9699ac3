//! One process, from its start until it is reaped.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::child::Child;
use super::launch::launch;
use super::pool::{Key, Pool};
use super::{MAX_MESSAGE_BYTES, parse};
use crate::mcp::queue::Receiver;

/// From closing its input until SIGTERM, and from that until SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

pub async fn supervise(pool: Arc<Pool>, key: Key, child: Arc<Child>, input: Receiver<String>) {
    let api = pool.api.as_str();
    let Some(_place) = child.stop.run_until_cancelled(pool.room.acquire()).await else {
        return child.end();
    };
    let (own, owner, runtime) = (Arc::clone(&pool), key.0.clone(), Handle::current());
    let launched = spawn_blocking(move || launch(&own, &owner, &runtime)).await;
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
    let own = Arc::clone(&pool);
    let logging = tokio::spawn(async move { own.error_output.log(stderr).await });
    let lines = AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_MESSAGE_BYTES);
    let mut output = FramedRead::new(stdout, lines);
    let reading = async {
        while let Some(Ok(line)) = output.next().await {
            let masked = pool.program.mask.as_ref().and_then(|mask| mask.apply(&line));
            // Many servers print a banner there, too.
            if let Some(event) = parse(masked.as_deref().unwrap_or(&line)) {
                child.deliver(event, pool.listener(&key)).await;
            }
        }
    };
    let has_failed = tokio::select! {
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
async fn write(mut stdin: ChildStdin, mut input: Receiver<String>) {
    while let Some(line) = input.recv().await {
        if stdin.write_all((line + "\n").as_bytes()).await.is_err() {
            break;
        }
    }
    pending().await
}
