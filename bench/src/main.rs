//! Runs Sayso beside its peers on loopback, and prints the figures of
//! `docs/internals/performance.md`.

mod accounts;
mod contest;
mod cpu;
mod deployment;
mod distance;
mod figures;
mod footprint;
mod growth;
mod load;
mod mcp;
mod pages;
mod peers;
mod person;
mod process;
mod program;
mod requests;
mod throughput;
mod upstream;
mod waiting;
mod wire;
mod withdrawal;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum, value_parser};
use figures::Table;
use tempfile::TempDir;
use throughput::Contenders;
use tokio::signal::unix::{SignalKind, signal};
use upstream::Upstream;

/// Measures Sayso beside its peers. Progress goes to standard error, and tables to standard output.
#[derive(Parser)]
#[command(override_usage = "bench/run [OPTIONS] [PARTS]...")]
struct Options {
    /// What to measure [default: all]
    parts: Vec<Part>,
    /// How many runs each contender gets
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u64).range(1..=100))]
    rounds: u64,
    /// The length of a run
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..=60))]
    seconds: u64,
    #[arg(long, hide = true)]
    sayso: PathBuf,
    #[arg(long, hide = true)]
    node: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Tokens,
    Introspection,
    Approvals,
    NewTokens,
    Charges,
    Plans,
    SafeRoute,
    Accounts,
    Mcp,
    Program,
    Footprint,
    Waiting,
    Withdrawal,
    Distance,
    Growth,
    Pages,
}

impl Options {
    fn includes(&self, part: Part) -> bool {
        self.parts.is_empty() || self.parts.contains(&part)
    }

    fn includes_any(&self, parts: impl IntoIterator<Item = Part>) -> bool {
        parts.into_iter().any(|part| self.includes(part))
    }
}

struct Bench {
    options: Options,
    upstream: Upstream,
    directory: TempDir,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if std::env::args().nth(1).as_deref() == Some(program::ARGUMENT) {
        return program::serve();
    }
    let options = Options::parse();
    // Caught from here on, so that the directory is always removed.
    let mut interrupts = signal(SignalKind::interrupt())?;
    // Beside the binary, since the usual temporary directory may be in memory, where fsync is free.
    let directory = TempDir::new_in(std::path::absolute(options.sayso.with_file_name(""))?)?;
    let bench = Bench { options, upstream: Upstream::start().await?, directory };
    let mut tables = [
        Table::new(&throughput::HEADINGS),
        Table::new(&["what", "SQLite", "target", "PostgreSQL"]),
        Table::new(&distance::HEADINGS),
        Table::new(&growth::HEADINGS),
    ];
    let outcome = tokio::select! {
        outcome = measure(&bench, &mut tables) => outcome,
        _ = interrupts.recv() => Err(anyhow::anyhow!("interrupted")),
    };
    tables.iter().for_each(Table::print);
    outcome
}

async fn measure(bench: &Bench, [ratios, pushes, distance, growth]: &mut [Table; 4]) -> Result<()> {
    let options = &bench.options;
    if options.includes_any([Part::Tokens, Part::Introspection, Part::Approvals]) {
        Contenders::start(bench).await?.server(ratios).await?;
    }
    if options.includes_any([Part::NewTokens, Part::Charges, Part::Plans, Part::SafeRoute]) {
        Contenders::start(bench).await?.gateway(ratios).await?;
    }
    if options.includes(Part::Accounts) {
        accounts::measure(bench, ratios).await?;
    }
    if options.includes(Part::Mcp) {
        mcp::measure(bench, ratios).await?;
    }
    if options.includes(Part::Program) {
        program::measure(bench, ratios).await?;
    }
    if options.includes(Part::Footprint) {
        footprint::measure(bench, ratios).await?;
    }
    if options.includes(Part::Waiting) {
        waiting::measure(bench, pushes).await?;
    }
    if options.includes(Part::Withdrawal) {
        withdrawal::measure(bench, pushes).await?;
    }
    if options.includes(Part::Distance) {
        distance::measure(bench, distance).await?;
    }
    if options.includes(Part::Growth) {
        growth::measure(bench, growth).await?;
    }
    if options.includes(Part::Pages) {
        pages::measure(bench, growth).await?;
    }
    Ok(())
}
