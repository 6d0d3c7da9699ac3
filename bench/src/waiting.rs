//! Agents that wait for a decision over TLS: what each costs, and how soon one hears.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::{BoxFuture, join};
use futures_util::{StreamExt, TryStreamExt, stream};
use rustls::{ClientConfig, RootCertStore};
use sayso_protocol::grant;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_tungstenite::tungstenite::ClientRequestBuilder;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

use crate::deployment::{Agent, Deployment, Engine, Layout, text};
use crate::figures::{Samples, Table, verdict};
use crate::person::{self, Person};
use crate::{Bench, wire};

const AGENTS: usize = 10_000;
const OPENED_AT_ONCE: usize = 16;
const DECISIONS: usize = 1000;

/// Spreads the decisions over more than one round of keep-alives.
const BETWEEN_DECISIONS: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
enum Channel {
    Sse,
    WebSocket,
}

/// Ends when the token arrives.
type Waiting = BoxFuture<'static, Result<()>>;

pub async fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    for (channel, name) in [(Channel::Sse, "SSE"), (Channel::WebSocket, "WebSocket")] {
        let (memory, latency) =
            Crowd::start(bench, Engine::Sqlite, channel).await?.measure().await?;
        let other = Crowd::start(bench, Engine::Postgres, channel).await?.measure().await?;
        table.add(&[
            &format!("Memory for each of 10,000 agents waiting on {name}"),
            &format!("{memory:.1} KiB"),
            &verdict("30 KiB", memory <= 30.0),
            &format!("{:.1} KiB", other.0),
        ]);
        table.add(&[
            &format!("Decision to token on {name}, with those waiting: median; p99"),
            &latency.as_latency(),
            &verdict("p99 25 ms", latency.percentile(99) < 25.0),
            &other.1.as_latency(),
        ]);
    }
    Ok(())
}

struct Crowd<'a> {
    bench: &'a Bench,
    sayso: Deployment,
    channel: Channel,
    client: reqwest::Client,
    tls: TlsConnector,
}

impl<'a> Crowd<'a> {
    async fn start(bench: &'a Bench, engine: Engine, channel: Channel) -> Result<Self> {
        let sayso = Deployment::start(bench, engine, Layout::WholeWithTls).await?;
        let mut roots = RootCertStore::empty();
        roots.add(sayso.certificate.as_ref().context("no certificate")?.der().clone())?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let tls = tls.with_root_certificates(roots).with_no_client_auth();
        Ok(Self { bench, client: sayso.browser()?, sayso, channel, tls: Arc::new(tls).into() })
    }

    /// KiB for each agent, and milliseconds from a decision to its token.
    async fn measure(&self) -> Result<(f64, Samples)> {
        let server = self.sayso.nodes.first().context("no node")?;
        let (before, mut crowd) = (server.resident_kib()?, JoinSet::new());
        let agents = stream::iter(self.sayso.agents.iter().cycle().take(AGENTS));
        let mut opened = agents.map(|agent| self.wait(agent)).buffer_unordered(OPENED_AT_ONCE);
        while let Some((_, waiting)) = opened.try_next().await? {
            crowd.spawn(waiting);
        }
        let each = (server.resident_kib()? - before) / AGENTS as f64;

        let agent = self.sayso.agents.first().context("no agent")?;
        let (person, mut latency) = (Person::owning(agent, &self.sayso).await?, Samples::default());
        for _ in 0..DECISIONS {
            let (page, waiting) = self.wait(agent).await?;
            let approval = person.fill(&page, &[("decision", "approve")]).await?;
            tokio::time::sleep(BETWEEN_DECISIONS).await;
            let pressed = Instant::now();
            let arrival = async { waiting.await.map(|()| pressed.elapsed()) };
            let both = join(person::submit(approval), arrival);
            let (submitted, took) = tokio::time::timeout(Duration::from_secs(10), both).await?;
            latency.add(submitted.and(took)?.as_secs_f64() * 1000.0);
        }
        ensure!(crowd.try_join_next().is_none(), "an agent of the crowd lost its connection");
        Ok((each, latency))
    }

    /// Asks for a step that the person must decide. Gives its page, once the channel is open.
    async fn wait(&self, agent: &Agent) -> Result<(String, Waiting)> {
        let issuer = &self.sayso.issuer;
        let challenge = self.bench.upstream.challenge(issuer, &agent.id, "tables.cancel")?;
        let fields = [("grant_type", grant::AGENT_AUTHORIZATION), ("scope_challenge", &challenge)];
        let request = self.client.post(issuer.join("/agent/authorize")).form(&fields);
        let answer = request.header("authorization", &agent.authorization).send().await?;
        let answer: Value = answer.json().await?;
        let query = format!("?request_code={}", text(&answer, "request_code")?);

        let tcp = TcpStream::connect(("127.0.0.1", self.sayso.server_port)).await?;
        tcp.set_nodelay(true)?;
        let stream = self.tls.connect("127.0.0.1".try_into()?, tcp).await?;
        let waiting = match self.channel {
            Channel::Sse => events(stream, &format!("/agent/events{query}"), agent).await?,
            Channel::WebSocket => {
                socket(stream, &format!("{}{query}", text(&answer, "poll_ws_endpoint")?), agent)
                    .await?
            }
        };
        Ok((text(&answer, "user_approval_endpoint")?.to_owned(), waiting))
    }
}

async fn events(mut stream: TlsStream<TcpStream>, path: &str, agent: &Agent) -> Result<Waiting> {
    stream.write_all(&wire::get(path, &agent.authorization)).await?;
    let lines = BufReader::with_capacity(1024, stream).lines();
    let lines = stream::try_unfold(lines, async |mut lines| {
        Ok(lines.next_line().await?.map(|line| (line, lines)))
    });
    pending_then_token(Box::pin(lines)).await
}

async fn socket(stream: TlsStream<TcpStream>, url: &str, agent: &Agent) -> Result<Waiting> {
    let request = ClientRequestBuilder::new(url.parse()?)
        .with_header("authorization", &agent.authorization)
        .with_sub_protocol(grant::SUBPROTOCOL);
    let config = WebSocketConfig::default().read_buffer_size(1024);
    let (socket, _) =
        tokio_tungstenite::client_async_with_config(request, stream, Some(config)).await?;
    pending_then_token(socket.map(|message| Ok(message?.to_string()))).await
}

async fn pending_then_token(
    mut texts: impl futures_util::Stream<Item = Result<String>> + Send + Unpin + 'static,
) -> Result<Waiting> {
    let mut until = async move |word: &'static str| {
        while let Some(text) = texts.try_next().await? {
            if text.contains(word) {
                return Ok(());
            }
        }
        bail!("the channel closed before `{word}`")
    };
    until(grant::PENDING_EVENT).await?;
    Ok(Box::pin(async move { until("access_token").await }))
}
