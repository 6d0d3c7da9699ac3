//! How busy the servers' core is.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// Longer than the time between two of a gateway's reports.
const GLANCE: Duration = Duration::from_millis(600);
const IDLE_PERCENT: f64 = 4.0;
const PATIENCE: Duration = Duration::from_secs(180);

/// What the core has done since the machine started.
pub struct Ticks {
    idle: f64,
    all: f64,
}

impl Ticks {
    pub fn now() -> Result<Self> {
        let stat = fs::read_to_string("/proc/stat")?;
        let line = stat.lines().find_map(|line| line.strip_prefix("cpu0 ")).context("no cpu0")?;
        let ticks = line.split(' ').take(7).map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        // The fourth and fifth are idling and waiting for the disk.
        Ok(Self { idle: ticks.iter().skip(3).take(2).sum(), all: ticks.iter().sum() })
    }

    pub fn percent_busy_since(&self) -> Result<f64> {
        let now = Self::now()?;
        Ok(100.0 - 100.0 * (now.idle - self.idle) / (now.all - self.all))
    }
}

/// So that no contender pays for what another does after its last answer.
pub async fn wait_until_idle() -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        let before = Ticks::now()?;
        tokio::time::sleep(GLANCE).await;
        if before.percent_busy_since()? < IDLE_PERCENT {
            return Ok(());
        }
    }
    anyhow::bail!("core 0 stays busy; the benchmark needs a machine that does nothing else")
}
