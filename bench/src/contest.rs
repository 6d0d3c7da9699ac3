//! Contenders take turns, so that a slow moment of the machine touches every one of them.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::Options;
use crate::cpu::{self, Ticks};
use crate::figures::Samples;
use crate::load::Load;

/// The rates of each of `names`, round by round. `prepare` makes a run's load for the contender at
/// that position. The first is warmed for `first_warms_for`, and the others for one run.
pub async fn contest<const N: usize>(
    options: &Options,
    work: &str,
    names: [&str; N],
    first_warms_for: Duration,
    prepare: impl AsyncFn(usize) -> Result<Load>,
) -> Result<[Samples; N]> {
    let time = Duration::from_secs(options.seconds);
    for contender in 0..N {
        let warming = if contender == 0 { first_warms_for.max(time) } else { time };
        prepare(contender).await?.run(warming).await?;
    }
    let mut rates = names.map(|_| Samples::default());
    for _ in 0..options.rounds {
        for (contender, (name, rates)) in names.iter().zip(&mut rates).enumerate() {
            let load = prepare(contender).await?;
            cpu::wait_until_idle().await?;
            let before = Ticks::now()?;
            let tally = load.run(time).await?;
            let busy = before.percent_busy_since()?;
            eprintln!("{work}, {name}: {:.0}/s, with the core {busy:.0}% busy", tally.rate());
            if tally.wrong > 0 {
                eprintln!("  {} wrong answers are not counted: {}", tally.wrong, tally.last_wrong);
            }
            ensure!(tally.correct > 0, "{name} gave no correct answer");
            rates.add(tally.rate());
        }
    }
    Ok(rates)
}
