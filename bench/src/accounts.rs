//! A safe call with a person's own account, against one with a shared credential.

use std::time::Duration;

use anyhow::{Context, Result};
use sayso_protocol::secret;
use serde_json::Value;

use crate::Bench;
use crate::contest::contest;
use crate::deployment::{Deployment, Engine, Layout, text};
use crate::figures::{Table, verdict};
use crate::load::Load;
use crate::person::{Person, submit};
use crate::requests::read_below;
use crate::upstream::ANSWER;

const PATHS: [&str; 2] = ["/shared", "/own"];
const CALLBACK: &str = "http://127.0.0.1/callback";

pub async fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut sayso = Deployment::start(bench, Engine::Sqlite, Layout::Whole).await?;
    let apis = include_str!("../config/accounts.toml").replace("{api}", &sayso.api());
    sayso.add_to_configuration(&apis.replace("{upstream}", &bench.upstream.port.to_string()))?;
    sayso.restart("warn", "/jwks").await?;
    let added = sayso.command(
        &["client", "add", "Agent", "--public", "--redirect-uri", CALLBACK, "--json"],
        "",
    )?;
    let added: Value = serde_json::from_str(&added)?;

    let mut requests = [Vec::new(), Vec::new()];
    for agent in &sayso.agents {
        let (person, own) = (Person::owning(agent, &sayso).await?, sayso.api() + "/own");
        let page = sayso.issuer.join(&format!("/accounts/connect?resource={own}"));
        submit(person.fill(&page, &[("resource", &own), ("token", &secret::id())]).await?).await?;
        for (path, requests) in PATHS.iter().zip(&mut requests) {
            let token =
                connect(&sayso, &person, text(&added, "client_id")?, &(sayso.api() + path)).await?;
            requests.push(read_below(path, &token));
        }
    }
    let (work, names) =
        ("Gateway, safe route, with an account", ["a shared credential", "an account"]);
    let load = async |it: usize| {
        Ok(Load::rotating(
            sayso.gateway_port,
            requests.get(it).cloned().unwrap_or_default(),
            ANSWER,
        ))
    };
    let [shared, own] = contest(&bench.options, work, names, Duration::ZERO, load).await?;
    let (ratio, peer) = (own.over(&shared), format!("A shared credential {}", shared.as_rate()));
    table.add(&[
        work,
        &peer,
        &own.as_rate(),
        &ratio.as_ratio(),
        &verdict("0.9", ratio.median() >= 0.9),
        "",
        "",
    ]);
    Ok(())
}

/// An access token, by the code flow.
async fn connect(
    sayso: &Deployment,
    person: &Person,
    client_id: &str,
    resource: &str,
) -> Result<String> {
    let verifier = secret::generate();
    let query = format!(
        "response_type=code&client_id={client_id}&resource={resource}&code_challenge={}&code_challenge_method=S256",
        secret::hash(&verifier)
    );
    let page = submit(person.follow(&sayso.issuer.join(&format!("/authorize?{query}")))).await?;
    let back: reqwest::Url =
        submit(person.fill(&page, &[("decision", "approve")]).await?).await?.parse()?;
    let (_, code) =
        back.query_pairs().find(|(name, _)| name == "code").context("there is no code")?;
    let form = [
        ("grant_type", "authorization_code"),
        ("client_id", client_id),
        ("code", &code),
        ("code_verifier", &verifier),
    ];
    let tokens = sayso.browser()?.post(sayso.issuer.join("/token")).form(&form).send().await?;
    Ok(text(&tokens.json().await?, "access_token")?.to_owned())
}
