//! What ten times the data costs. Both databases are filled through the front door, and
//! later moved to PostgreSQL.

use std::time::Duration;

use anyhow::Result;

use crate::Bench;
use crate::contest::contest;
use crate::deployment::{Deployment, Engine, Layout};
use crate::figures::{Table, verdict};
use crate::load::Load;
use crate::requests::{in_rotation, purchase, read};
use crate::upstream::ANSWER;

pub const HEADINGS: [&str; 5] = ["work", "with the data", "with ten times", "ratio", "target"];

const PAST_APPROVALS_AND_CHARGES: usize = 100_000;
const LIVE_WORKS: usize = 10_000;
const BUSY_WORKS: usize = 1000;

/// Runs are counted, so that they cannot grow the small database towards the large one.
const RUN: usize = 4000;

/// A challenge lasts five minutes, so they are signed in batches.
const BATCH: usize = 20_000;

struct Filled {
    sayso: Deployment,
    works: Vec<String>,
}

impl Filled {
    /// Leaves room for what the runs on both engines will add.
    async fn new(bench: &Bench, times: usize) -> Result<Self> {
        let sayso = Deployment::start(bench, Engine::Sqlite, Layout::Whole).await?;
        sayso.set_allowances()?;
        let (past, of_one_row) =
            (PAST_APPROVALS_AND_CHARGES * times, 2 * RUN * (bench.options.rounds as usize + 1));
        let approvals = past.saturating_sub(of_one_row);
        for done in (0..approvals).step_by(BATCH) {
            eprintln!("filling: {done} of {past} approvals");
            let count = BATCH.min(approvals - done);
            sayso.approvals(&bench.upstream, count)?.perform(count, |_| ()).await?;
        }
        eprintln!("filling: {} works, and their charges", LIVE_WORKS * times);
        let works = sayso.works(LIVE_WORKS * times).await?;
        let charges = in_rotation(sayso.gateway_port, &works, purchase);
        charges.perform(past.saturating_sub(2 * of_one_row).max(works.len()), |_| ()).await?;
        Ok(Self { sayso, works })
    }

    /// Each on a work drawn from `among`, which are spread evenly over all.
    fn purchases(&self, among: usize) -> Load {
        let chosen = Vec::from_iter(self.works.iter().step_by(self.works.len() / among));
        let drawn = (0..RUN).filter_map(|_| fastrand::choice(&chosen)).map(|it| purchase(it));
        Load::once_each(self.sayso.gateway_port, drawn.collect(), ANSWER)
    }
}

pub async fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    // The slow one first, or the other's tokens could expire meanwhile.
    let mut large = Filled::new(bench, 10).await?;
    let mut small = Filled::new(bench, 1).await?;
    compare(bench, table, "SQLite", [&small, &large]).await?;
    large.sayso.move_to_postgres().await?;
    small.sayso.move_to_postgres().await?;
    for filled in [&small, &large] {
        // As before the move, the gateway has then seen every token.
        in_rotation(filled.sayso.gateway_port, &filled.works, read)
            .perform(filled.works.len(), |_| ())
            .await?;
    }
    compare(bench, table, "PostgreSQL", [&small, &large]).await
}

async fn compare(
    bench: &Bench,
    table: &mut Table,
    engine: &str,
    [small, large]: [&Filled; 2],
) -> Result<()> {
    let Bench { options, upstream, .. } = bench;
    let mut compare = async |work: &str, load: &dyn Fn(&Filled) -> Result<Load>| {
        let work = &format!("{work}, {engine}");
        let prepare = async |it| load(if it == 0 { small } else { large });
        let [less, more] = contest(options, work, ["1 ×", "10 ×"], Duration::ZERO, prepare).await?;
        let ratio = more.over(&less);
        let verdict = verdict("0.8", ratio.median() > 0.8);
        table.add(&[work, &less.as_rate(), &more.as_rate(), &ratio.as_ratio(), &verdict]);
        anyhow::Ok(())
    };
    compare("A charge, on any work at random", &|it| Ok(it.purchases(it.works.len()))).await?;
    compare("A charge, on one of 1,000 busy works", &|it| Ok(it.purchases(BUSY_WORKS))).await?;
    compare("Whole approval", &|it| it.sayso.approvals(upstream, RUN)).await?;
    compare("Client credentials", &|it| Ok(it.sayso.client_credentials(upstream.id.as_str()))).await
}
