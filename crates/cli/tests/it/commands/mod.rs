//! The commands, through the real binary.

mod check;
mod demo;
mod escapes;
mod init;
mod manage;
mod names;
mod openapi;
#[cfg(unix)]
mod shell;
#[cfg(target_os = "linux")]
mod up;

use std::fs;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::world::{Finished, eventually};

/// An empty working directory.
struct Folder(TempDir);

/// Killed when dropped.
struct Background(Child);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sayso"));
        command.args(line.split(' ')).current_dir(&self.0).stdin(Stdio::null());
        command
    }

    fn sayso(&self, line: &str) -> Finished {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Finished { code: output.status.code(), stdout, stderr }
    }

    /// Returns once the file `name` holds `words`. The command's own output goes to `log`.
    async fn start(&self, line: &str, name: &str, words: &str) -> Background {
        let log = fs::File::create(self.0.path().join("log")).unwrap();
        let child = self.command(line).stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let mut running = Background(child.unwrap());
        eventually(async || {
            assert!(running.0.try_wait().unwrap().is_none(), "{}", self.read("log"));
            self.read(name).contains(words)
        })
        .await;
        running
    }

    /// Empty if there is no such file.
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }
}

impl Background {
    #[cfg(unix)]
    fn terminate(mut self) {
        let kill = format!("kill -TERM {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
fn printed(finished: Finished) -> String {
    assert_eq!(finished.code, Some(0), "{finished:?}");
    finished.stdout
}

#[track_caller]
fn assert_fails(finished: &Finished, words: &str) {
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), ""), "{finished:?}");
    assert!(finished.stderr.contains(words), "no {words:?} in {finished:?}");
}
