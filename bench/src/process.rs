//! A server under test, on the core that is kept for those.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::wire::{self, Connection};

const START_TIMEOUT: Duration = Duration::from_secs(30);

pub fn pinned(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", "0"]).arg(program);
    command
}

pub fn free_port() -> Result<u16> {
    Ok(std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// Dropping it kills it.
pub struct Process {
    child: Child,
    pub port: u16,
    /// From its launch to its first answer.
    pub start_time: Duration,
}

impl Process {
    /// Waits for an answer to `GET probe`, or with no probe for the port to open.
    pub async fn start(
        command: &mut Command,
        directory: &Path,
        port: u16,
        probe: Option<&str>,
    ) -> Result<Self> {
        let log_path = directory.join(format!("{port}.log"));
        let (log, launched) = (File::create(&log_path)?, Instant::now());
        let child = command.current_dir(directory).stdout(log.try_clone()?).stderr(log).spawn()?;
        let mut process = Self { child, port, start_time: Duration::ZERO };
        while ask(port, probe).await.is_err() {
            if process.child.try_wait()?.is_some() || launched.elapsed() > START_TIMEOUT {
                bail!("{command:?} did not start:\n{}", fs::read_to_string(log_path)?);
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        process.start_time = launched.elapsed();
        Ok(process)
    }

    /// All that it has in memory, its own code included.
    pub fn resident_kib(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        Ok(line.and_then(|it| it.split_whitespace().next()).context("no VmRSS")?.parse()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

async fn ask(port: u16, probe: Option<&str>) -> Result<()> {
    let mut connection = Connection::open(port).await?;
    match probe {
        Some(path) if !connection.exchange(&wire::get(path, "-")).await?.has_status("200") => {
            bail!("{path} is not ready")
        }
        _ => Ok(()),
    }
}
