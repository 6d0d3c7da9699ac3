//! `[operation]`: monitoring, stopping, how long records are kept, and limits on load.

use std::time::Duration;

use sayso_server::Seconds;
use serde::Deserialize;
use toml::Spanned;

const DAY: u64 = 24 * 3600;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Operation {
    pub metrics_listen: Option<Spanned<String>>,
    drain: Option<Seconds<0, 300>>,
    idle_timeout: Option<Seconds<5, 7200>>,
    keep_records_days: Option<Count<3650>>,
    pub limits: LoadLimits,
}

impl Operation {
    pub fn drain(&self) -> Duration {
        self.drain.map_or(Duration::ZERO, Seconds::get)
    }

    pub fn idle_timeout(&self) -> Duration {
        self.idle_timeout.map_or(sayso_net::DEFAULT_IDLE_TIMEOUT, Seconds::get)
    }

    pub fn keep_records(&self) -> Duration {
        Duration::from_secs(self.keep_records_days.map_or(365, Count::get) as u64 * DAY)
    }
}

/// Each protects one listener, and is counted in its process's memory.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LoadLimits {
    pub connections: Count<1_000_000>,
    pub requests: Count<1_000_000>,
    pub requests_per_address: Count<1_000_000>,
    pub requests_per_client: Count<1_000_000>,
}

impl Default for LoadLimits {
    fn default() -> Self {
        Self {
            connections: Count(10_000),
            requests: Count(4096),
            requests_per_address: Count(1024),
            requests_per_client: Count(64),
        }
    }
}

impl LoadLimits {
    pub(super) fn warning(&self) -> Option<String> {
        let share = self.requests_per_client.get();
        let most = share + sayso_net::queue_length(share);
        (most >= self.requests.get()).then(|| {
            format!(
                "one agent can have {most} requests served or waiting, which leaves no room for \
                 others; raise `requests` or lower `requests_per_client`"
            )
        })
    }
}

/// A whole number from 1 to `MAX`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "usize")]
pub struct Count<const MAX: usize>(usize);

impl<const MAX: usize> Count<MAX> {
    pub fn get(self) -> usize {
        self.0
    }
}

impl<const MAX: usize> TryFrom<usize> for Count<MAX> {
    type Error = String;

    fn try_from(count: usize) -> Result<Self, String> {
        (1..=MAX)
            .contains(&count)
            .then_some(Self(count))
            .ok_or(format!("give a number from 1 to {MAX}"))
    }
}
