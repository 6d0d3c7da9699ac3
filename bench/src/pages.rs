//! What ten times a person's works and activity cost their pages.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::Bench;
use crate::deployment::{Deployment, Engine, Layout};
use crate::figures::{Table, verdict};
use crate::person::Person;
use crate::requests::{in_rotation, purchase};

const WORKS: usize = 1000;
const ENTRIES: usize = 10_000;
const VISITS: usize = 200;
const REPORTED_WITHIN: Duration = Duration::from_secs(300);

struct Filled {
    sayso: Deployment,
    person: Person,
}

impl Filled {
    async fn new(bench: &Bench, times: usize) -> Result<Self> {
        let mut sayso = Deployment::start(bench, Engine::Sqlite, Layout::Whole).await?;
        sayso.agents.truncate(1);
        let works = sayso.works(WORKS * times).await?;
        in_rotation(sayso.gateway_port, &works, purchase).perform(ENTRIES * times, |_| ()).await?;
        let agent = sayso.agents.first().ok_or_else(|| anyhow::anyhow!("there is no agent"))?;
        let this = Self { person: Person::owning(agent, &sayso).await?, sayso };
        let began = Instant::now();
        while this.visit("/activity.csv").await?.0.lines().count() <= ENTRIES * times {
            ensure!(began.elapsed() < REPORTED_WITHIN, "some charges never reached the activity");
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        Ok(this)
    }

    async fn visit(&self, path: &str) -> Result<(String, Duration)> {
        let began = Instant::now();
        let page = self.person.follow(&self.sayso.issuer.join(path)).send().await?;
        ensure!(page.status().is_success(), "{path} answered {}", page.status());
        Ok((page.text().await?, began.elapsed()))
    }
}

pub async fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let both = [Filled::new(bench, 1).await?, Filled::new(bench, 10).await?];
    for (name, path) in [("Home page", "/"), ("Activity", "/activity")] {
        let mut visits = [Vec::new(), Vec::new()];
        for _ in 0..VISITS {
            for (filled, seen) in both.iter().zip(&mut visits) {
                let (page, took) = filled.visit(path).await?;
                seen.push((took, page.len()));
            }
        }
        let [less, more] = visits.map(|mut it| *it.select_nth_unstable(VISITS / 2).1);
        let ratio = more.0.div_duration_f64(less.0);
        let [less, more] = [less, more].map(|(took, bytes)| format!("{took:.1?}, {bytes} bytes"));
        table.add(&[name, &less, &more, &format!("{ratio:.2}"), &verdict("under 2", ratio < 2.0)]);
    }
    Ok(())
}
