//! A notification on this machine's desktop, which opens its page when it is clicked.

use std::pin::pin;
use std::process::{Output, Stdio};
use std::time::Duration;

use sayso_db::Db;
use tokio::process::Command;
use tokio::time::timeout;

use super::message::{Failure, Notice, Sent};
use crate::model::approval::{Approval, ApprovalState};
use crate::store::approvals;

/// One that has not failed by then is on the screen.
const SHOWN_AFTER: Duration = Duration::from_secs(1);
const CHECKED_EVERY: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(600);
const ALERT: [&str; 6] = [
    "-e",
    "on run words",
    "-e",
    r#"display alert (item 1 of words) message (item 2 of words) buttons {"Later", "Open"} default button "Open" giving up after 300"#,
    "-e",
    "end run",
];

pub async fn send(db: &Db, notice: &Notice, request: Option<&str>) -> Sent {
    let lasts = db.clock().until(notice.expires_at).min(LONGEST);
    let over = || timeout(lasts, decided(db.clone(), request.map(str::to_owned)));
    if cfg!(target_os = "macos") {
        let mut alert = Command::new("osascript");
        alert.args(ALERT).arg(&notice.title).arg(notice.sentence());
        return show(alert, ("returned:Open", &notice.url), over()).await;
    }
    // The body is markup, and `notify-send` reads escapes in it.
    let body = html_escape::encode_text(&format!("{}\n{}", notice.sentence(), notice.url))
        .replace('\\', r"\\");
    let command = |options: &[&str]| {
        let mut command = Command::new("notify-send");
        command
            .args(["--app-name=Sayso", &format!("--expire-time={}", lasts.as_millis())])
            .args(options)
            .args(["--", &notice.title, &body]);
        command
    };
    match show(command(&["--action=default=Open"]), ("default", &notice.url), over()).await {
        // Before libnotify 0.7.10 there are no actions, and the link must do.
        Err(_) => show(command(&[]), ("default", &notice.url), over()).await,
        shown => shown,
    }
}

/// Opens `url` if the program prints `clicked`.
async fn show(
    mut command: Command,
    (clicked, url): (&'static str, &str),
    over: impl Future + Send + 'static,
) -> Sent {
    let program = command.as_std().get_program().display().to_string();
    let child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn();
    let (child, url) = (
        child.map_err(|why| Failure::permanent(format!("{program} cannot be run: {why}")))?,
        url.to_owned(),
    );
    let ended = tokio::spawn(async move {
        let id = child.id();
        let mut output = pin!(child.wait_with_output());
        let output = tokio::select! {
        output = &mut output => output.ok()?,
        () = async { over.await; } => {
        interrupt(id);
        let _ = timeout(SHOWN_AFTER, output).await;
        return None;
        }
        };
        if String::from_utf8_lossy(&output.stdout).contains(clicked) {
            // Not a task, since a text browser blocks until it is closed.
            std::thread::spawn(move || webbrowser::open(&url));
        }
        Some(output)
    });
    match timeout(SHOWN_AFTER, ended).await {
        Ok(Ok(Some(Output { status, stderr, .. }))) if !status.success() => Err(
            Failure::permanent(format!("{program} failed: {}", String::from_utf8_lossy(&stderr))),
        ),
        _ => Ok(()),
    }
}

async fn decided(db: Db, request: Option<String>) {
    let Some(id) = request else { return std::future::pending().await };
    let is_pending =
        |found: Option<Approval>| found.is_some_and(|it| it.state == ApprovalState::Pending);
    while approvals::by_id(&mut db.read(), &id).await.map_or(true, is_pending) {
        tokio::time::sleep(CHECKED_EVERY).await;
    }
}

/// `notify-send` then takes its notification off the screen.
#[cfg(unix)]
fn interrupt(id: Option<u32>) {
    use rustix::process::{Pid, Signal, kill_process};
    if let Some(pid) = id.and_then(|it| Pid::from_raw(it.try_into().ok()?)) {
        let _ = kill_process(pid, Signal::INT);
    }
}

#[cfg(not(unix))]
fn interrupt(_: Option<u32>) {}
