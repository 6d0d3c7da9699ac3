//! The time from launch to a first answer, and the memory of a server that then sits idle.

use std::time::Duration;

use anyhow::Result;

use crate::deployment::{Deployment, Engine, Layout};
use crate::figures::{Samples, Table, verdict};
use crate::process::Process;
use crate::{Bench, peers};

const IDLING: Duration = Duration::from_secs(2);
const METADATA: &str = "/.well-known/oauth-authorization-server";

#[derive(Default)]
struct Footprint {
    mebibytes: Samples,
    milliseconds: Samples,
}

impl Footprint {
    async fn add(&mut self, process: &Process) -> Result<()> {
        tokio::time::sleep(IDLING).await;
        self.mebibytes.add(process.resident_kib()? / 1024.0);
        self.milliseconds.add(process.start_time.as_secs_f64() * 1000.0);
        Ok(())
    }
}

pub async fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut on_sqlite = Deployment::start(bench, Engine::Sqlite, Layout::Whole).await?;
    let mut on_postgres = Deployment::start(bench, Engine::Postgres, Layout::Whole).await?;
    let [mut peer, mut sqlite, mut postgres] = <[Footprint; 3]>::default();
    for _ in 0..bench.options.rounds {
        peer.add(&peers::oidc_provider(bench).await?).await?;
        sqlite.add(on_sqlite.restart("warn", METADATA).await?).await?;
        postgres.add(on_postgres.restart("warn", METADATA).await?).await?;
    }
    let all = [&peer, &sqlite, &postgres];
    for (what, unit, [peer, sqlite, postgres]) in [
        ("Idle memory", "MiB", all.map(|it| &it.mebibytes)),
        ("Start to first answer", "ms", all.map(|it| &it.milliseconds)),
    ] {
        let figure = |samples: &Samples| format!("{:.0} {unit}", samples.median());
        table.add(&[
            what,
            &format!("oidc-provider {}", figure(peer)),
            &figure(sqlite),
            &sqlite.over(peer).as_ratio(),
            &verdict("at most 0.33", sqlite.over(peer).median() <= 1.0 / 3.0),
            &figure(postgres),
            &postgres.over(peer).as_ratio(),
        ]);
    }
    Ok(())
}
