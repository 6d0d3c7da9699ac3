//! How long another node's gateway goes on accepting a work after the person has withdrawn it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join;
use serde_json::Value;

use crate::Bench;
use crate::deployment::{Deployment, Engine, Layout, text};
use crate::figures::{Samples, Table, verdict};
use crate::person::{self, Person};
use crate::requests::read;
use crate::wire::Connection;

const WITHDRAWALS: usize = 500;

pub async fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let sqlite = on(bench, Engine::Sqlite).await?;
    let postgres = on(bench, Engine::Postgres).await?;
    table.add(&[
        "Withdrawal to refusal on another node: median; p99",
        &sqlite.as_latency(),
        &verdict("p99 100 ms", sqlite.percentile(99).max(postgres.percentile(99)) <= 100.0),
        &postgres.as_latency(),
    ]);
    Ok(())
}

async fn on(bench: &Bench, engine: Engine) -> Result<Samples> {
    let sayso = Deployment::start(bench, engine, Layout::TwoNodes).await?;
    let agent = sayso.agents.first().context("no agent")?;
    let (person, client) = (Person::owning(agent, &sayso).await?, sayso.browser()?);
    let (mut gateway, mut latency) =
        (Connection::open(sayso.gateway_port).await?, Samples::default());
    // Until it follows the stream of endings, a gateway asks the server about each request.
    tokio::time::sleep(Duration::from_secs(2)).await;
    for _ in 0..WITHDRAWALS {
        let ask = client.post(sayso.issuer.join("/token")).form(&sayso.work_fields());
        let ask = ask.header("authorization", &agent.authorization);
        let issued: Value = ask.send().await?.json().await?;
        let request = read(text(&issued, "access_token")?);
        ensure!(gateway.exchange(&request).await?.has_status("200"), "a live work was refused");

        let work = text(issued.pointer("/authorization_details/0").context("no work")?, "work_id")?;
        let page = sayso.issuer.join(&format!("/works/{work}"));
        let withdrawal = person.fill(&page, &[("decision", "withdraw")]).await?;
        let pressed = Instant::now();
        let refusal = async {
            loop {
                let answer = gateway.exchange(&request).await?;
                if !answer.has_status("200") {
                    ensure!(answer.body.contains("withdrawn"), "refused, but: {}", answer.body);
                    return Ok(pressed.elapsed());
                }
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        let both = try_join(person::submit(withdrawal), refusal);
        let (_, took) = tokio::time::timeout(Duration::from_secs(10), both).await??;
        latency.add(took.as_secs_f64() * 1000.0);
    }
    Ok(latency)
}
