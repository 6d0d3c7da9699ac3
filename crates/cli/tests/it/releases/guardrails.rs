//! Guardrails of each reach and origin, those that are gone, and proposals that wait.

use super::site::Site;
use crate::works::shop::{assert_invalid, budget, cap, prompt, request};
use crate::world::{Client, Reply, with};

pub async fn write(site: &Site) {
    let first = site.add_guardrail(&cap(4000), "").await.json();
    let replacing = format!("--replace {}", first["guardrail_id"].as_str().unwrap());
    site.add_guardrail(&cap(5000), &replacing).await.json();

    let gina = site.add_person("gina", "").await;
    site.add_agent("OfGina", "--owner gina").await;
    site.limit_works_of(&gina, "400").await.shows("400.00 USD");

    let (paul, agent) =
        (site.add_person("paul", "").await, site.add_agent("OfPaul", "--owner paul").await);
    paul.approve(prompt(&propose(&agent, "person", 300, "").await)).await;
    site.keep("proposal: on a person", prompt(&propose(&agent, "person", 250, "").await));

    let modest = site.add_agent("Modest", "--owner alice").await;
    let first = propose(&modest, "client", 200, "").await;
    let tighter = propose(&modest, "client", 100, first.text("guardrail_id")).await;
    let looser = propose(&modest, "client", 600, tighter.text("guardrail_id")).await;
    site.keep("proposal: looser", prompt(&looser));
}

pub async fn read(site: &Site) {
    assert_bound(site, "Runner", 5000, "the administrator's guardrail").await;
    assert_bound(site, "OfGina", 400, "the person's guardrail").await;
    assert_bound(site, "OfPaul", 300, "the person's guardrail").await;
    assert_bound(site, "Modest", 100, "this client's own guardrail").await;

    site.browser("paul").approve(&site.kept("proposal: on a person")).await;
    assert_bound(site, "OfPaul", 250, "the person's guardrail").await;
    site.person.approve(&site.kept("proposal: looser")).await.shows("This loosens a limit");
    assert_bound(site, "Modest", 600, "this client's own guardrail").await;
}

async fn propose(client: &Client, reach: &str, dollars: u32, replaces: &str) -> Reply {
    let form = [("guardrail", &*cap(dollars).to_string()), ("applies_to", reach)];
    client.post("/guardrails", &with(&form, &[("replaces", replaces)])).await
}

async fn assert_bound(site: &Site, agent: &str, dollars: u32, words: &str) {
    let client = site.agent(agent);
    prompt(&request(&client, &budget(dollars)).await);
    assert_invalid(&request(&client, &budget(dollars + 1)).await, words);
}
