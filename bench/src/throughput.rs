//! Requests a second: the server against oidc-provider, and the gateway against HAProxy and nginx.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::contest::contest;
use crate::deployment::{Deployment, Engine, Layout};
use crate::figures::{Samples, Table, verdict};
use crate::load::Load;
use crate::requests::{ACTIVE, TOKEN, access_tokens, in_rotation, purchase, read, review};
use crate::upstream::ANSWER;
use crate::wire::{Connection, basic, post_form};
use crate::{Bench, Part, peers};

pub const HEADINGS: [&str; 8] =
    ["work", "peer", "SQLite", "ratio", "target", "PostgreSQL", "ratio", "target"];

const NODE_WARMING: Duration = Duration::from_secs(20);
const CIBA: &str = "urn:openid:params:grant-type:ciba";

/// oidc-provider's store keeps its latest thousand entries.
const INTROSPECTED_TOKENS: usize = 500;
const ROTATING_TOKENS: usize = 1000;

/// For each second of a run, how many to prepare of what can be sent only once.
const CHALLENGES: usize = 4000;
const NEW_TOKENS: usize = 6000;

pub struct Contenders<'a> {
    bench: &'a Bench,
    sqlite: Deployment,
    postgres: Deployment,
}

impl<'a> Contenders<'a> {
    pub async fn start(bench: &'a Bench) -> Result<Self> {
        let start = |engine| Deployment::start(bench, engine, Layout::Whole);
        Ok(Self {
            bench,
            sqlite: start(Engine::Sqlite).await?,
            postgres: start(Engine::Postgres).await?,
        })
    }

    /// Position 0 is the peer's, which uses the tokens of the first.
    fn at(&self, contender: usize) -> &Deployment {
        if contender == 2 { &self.postgres } else { &self.sqlite }
    }

    pub async fn server(&self, table: &mut Table) -> Result<()> {
        let Bench { options, upstream, .. } = self.bench;
        let peer = peers::oidc_provider(self.bench).await?;
        let names = ["oidc-provider", "SQLite", "PostgreSQL"];
        let to_peer = |path, fields: &[_]| post_form(path, &basic("agent", "secret"), fields);
        let credentials = ("grant_type", "client_credentials");

        if options.includes(Part::Tokens) {
            let work = "Client credentials, ES256 JWT";
            let fields = [credentials, ("resource", upstream.id.as_str()), ("scope", "read")];
            let rates = contest(options, work, names, NODE_WARMING, async |it| match it {
                0 => Ok(Load::rotating(peer.port, vec![to_peer("/token", &fields)], TOKEN)),
                _ => Ok(self.at(it).client_credentials(upstream.id.as_str())),
            });
            add(table, work, names[0], &rates.await?, [4.0, 3.0]);
        }
        if options.includes(Part::Introspection) {
            let rates = contest(options, "Introspection", names, NODE_WARMING, async |it| {
                if it > 0 {
                    return self.at(it).introspections(upstream, INTROSPECTED_TOKENS).await;
                }
                let opaque =
                    Load::rotating(peer.port, vec![to_peer("/token", &[credentials])], TOKEN);
                let tokens = access_tokens(&opaque.collect(INTROSPECTED_TOKENS).await?)?;
                let ask = |token: &String| {
                    let authorization = basic("agent", "secret");
                    post_form("/token/introspection", &authorization, &[("token", token)])
                };
                Ok(Load::rotating(peer.port, tokens.iter().map(ask).collect(), ACTIVE))
            });
            add(table, "Introspection", names[0], &rates.await?, [4.0, 0.0]);
        }
        if options.includes(Part::Approvals) {
            let work = "Whole approval, decided by policy";
            let rates = contest(options, work, names, NODE_WARMING, async |it| {
                if it > 0 {
                    return self.at(it).approvals(upstream, CHALLENGES * options.seconds as usize);
                }
                let begin =
                    to_peer("/backchannel", &[("scope", "openid"), ("login_hint", "alice")]);
                Ok(Load::rotating(peer.port, vec![begin], TOKEN).followed_by(|_, answer| {
                    let id = answer.get("auth_req_id")?.as_str()?;
                    let fields = [("grant_type", CIBA), ("auth_req_id", id)];
                    Some(post_form("/token", &basic("agent", "secret"), &fields))
                }))
            });
            add(table, work, "oidc-provider's CIBA", &rates.await?, [1.5, 0.6]);
        }
        Ok(())
    }

    pub async fn gateway(&mut self, table: &mut Table) -> Result<()> {
        let options = &self.bench.options;
        let peer = peers::haproxy(self.bench, &self.sqlite).await?;
        let names = ["HAProxy", "SQLite", "PostgreSQL"];
        let ports = [peer.port, self.sqlite.gateway_port, self.postgres.gateway_port];
        let port = |contender: usize| ports.get(contender).copied().unwrap_or_default();
        for (contender, port) in ports.into_iter().enumerate() {
            self.require_checks(contender, port).await?;
        }

        if options.includes(Part::NewTokens) {
            let work = "Gateway, every token new";
            let rates = contest(options, work, names, Duration::ZERO, async |it| {
                let count = NEW_TOKENS * options.seconds as usize;
                let tokens = self.at(it).tokens(&self.at(it).api(), count).await?;
                Ok(Load::once_each(port(it), tokens.iter().map(|it| read(it)).collect(), ANSWER))
            });
            add(table, work, names[0], &rates.await?, [0.9; 2]);
        }
        if options.includes(Part::Charges) {
            self.sqlite.set_allowances()?;
            self.postgres.set_allowances()?;
            for (count, works) in [(1, "one work"), (1000, "1,000 works")] {
                let work = format!("Gateway, a durable charge with an allowance, {works}");
                let (own, other) =
                    (self.sqlite.works(count).await?, self.postgres.works(count).await?);
                let rates = contest(options, &work, names, Duration::ZERO, async |it| {
                    Ok(in_rotation(port(it), if it == 2 { &other } else { &own }, purchase))
                });
                add(table, &work, names[0], &rates.await?, [1.0, 0.6]);
            }
        }
        if options.includes(Part::Plans) {
            let work = "Gateway, a call within a plan";
            let (own, other) = (self.sqlite.plans().await?, self.postgres.plans().await?);
            let rates = contest(options, work, names, Duration::ZERO, async |it| {
                Ok(in_rotation(port(it), if it == 2 { &other } else { &own }, review))
            });
            add(table, work, names[0], &rates.await?, [1.0, 0.0]);
        }
        if options.includes(Part::SafeRoute) {
            self.safe_route(table, peer.port).await?;
        }
        Ok(())
    }

    async fn safe_route(&mut self, table: &mut Table, haproxy: u16) -> Result<()> {
        let (options, work) = (&self.bench.options, "Gateway, safe route, 1,000 tokens");
        let nginx = peers::nginx(self.bench).await?;
        let own = self.sqlite.tokens(&self.sqlite.api(), ROTATING_TOKENS).await?;
        let other = self.postgres.tokens(&self.postgres.api(), ROTATING_TOKENS).await?;
        let ports = [haproxy, self.sqlite.gateway_port, self.postgres.gateway_port, nginx.port];
        let load = async |it: usize| {
            let port = ports.get(it).copied().unwrap_or_default();
            Ok(in_rotation(port, if it == 2 { &other } else { &own }, read))
        };
        let names = ["HAProxy", "SQLite", "PostgreSQL", "nginx"];
        let [peer, sqlite, postgres, bare] =
            contest(options, work, names, Duration::ZERO, load).await?;
        let rates = [peer, sqlite, postgres];
        add(table, work, "HAProxy", &rates, [3.0; 2]);
        let [_, sqlite, postgres] = rates;
        add(
            table,
            "The same, against no checks at all",
            "nginx",
            &[bare, sqlite, postgres],
            [0.6; 2],
        );

        for deployment in [&mut self.sqlite, &mut self.postgres] {
            deployment.restart("info", "/jwks").await?;
        }
        let (work, names) =
            ("The same, logging every request", ["HAProxy", "SQLite", "PostgreSQL"]);
        add(
            table,
            work,
            "HAProxy",
            &contest(options, work, names, Duration::ZERO, load).await?,
            [0.0; 2],
        );
        Ok(())
    }

    /// A proxy that let everything through would be fast, and all its answers would look correct.
    async fn require_checks(&self, contender: usize, port: u16) -> Result<()> {
        let sayso = self.at(contender);
        let tokens = sayso.tokens(&sayso.api(), 2).await?;
        let parts = Vec::from_iter(tokens.iter().filter_map(|token| token.rsplit_once('.')));
        let [(signed, signature), (_, another)] = parts[..] else { anyhow::bail!("no JWTs") };
        let mut refused = vec![(read(&format!("{signed}.{another}")), "401")];
        if contender > 0 {
            refused
                .extend([purchase, review].map(|it| (it(&format!("{signed}.{signature}")), "403")));
        }
        for (request, status) in refused {
            let mut connection = Connection::open(port).await?;
            let answer = connection.exchange(&request).await?;
            ensure!(answer.has_status(status), "expected {status}, got {}", answer.first_line);
        }
        Ok(())
    }
}

/// `targets` are for SQLite and PostgreSQL, and 0 is none.
fn add(table: &mut Table, work: &str, peer: &str, rates: &[Samples; 3], targets: [f64; 2]) {
    let [of_peer, own @ ..] = rates;
    let mut cells = vec![work.to_owned(), format!("{peer} {}", of_peer.as_rate())];
    for (rates, target) in own.iter().zip(targets) {
        let ratio = rates.over(of_peer);
        let verdict =
            (target > 0.0).then(|| verdict(&target.to_string(), ratio.median() >= target));
        cells.extend([rates.as_rate(), ratio.as_ratio(), verdict.unwrap_or_default()]);
    }
    table.add(&Vec::from_iter(cells.iter().map(String::as_str)));
}
