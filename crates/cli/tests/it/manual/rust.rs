//! The examples in `docs/reference/rust-agent.md`. They are fragments, which a doc test cannot take
//! without hidden lines that GitHub would show. So each has a copy here, which the compiler checks.

use super::assert_none;
use super::page::Page;

#[test]
fn every_example_of_the_agent_library_has_a_copy_that_compiles() {
    let unindented = |text: &str| Vec::from_iter(text.lines().map(str::trim)).join("\n");
    let page = Page::read("docs/reference/rust-agent.md");
    let copies = unindented(include_str!("rust.rs"));
    let changed = page.blocks_in("rust").filter(|it| !copies.contains(&unindented(&it.text)));
    assert_none(changed.map(|block| format!("{}: copy this to {}", block.place, file!())));
}

#[rustfmt::skip]
#[expect(dead_code, unused_variables, reason = "they are compiled, and not run")]
mod copies {
    use sayso_agent::{Agent, Credential, Error, Work};
    use serde_json::{Value, json};

    async fn sending(client_id: &str, secret: &str, booking: Value) -> Result<(), Error> {
        use sayso_agent::{Agent, Credential};

        let agent = Agent::builder("https://auth.example", client_id, Credential::secret(secret))
            .on_waiting(|waiting| {
                if let (Some(url), false) = (waiting.url(), waiting.browser_opened()) {
                    println!("{}: decide at {url}", waiting.reason());
                }
            })
            .build()?;

        let response = agent.send(agent.http().post("https://shop.example/reservations").json(&booking)).await?;
        Ok(())
    }

    async fn logging_in(agent: Agent, callback_url: &str, saved_refresh_token: &str) -> Result<(), Error> {
        let login = agent.login("https://shop.example", "http://127.0.0.1:8400/callback").await?;
        // Send the person's browser to login.url(), and take the URL at which it comes back.
        login.finish(callback_url).await?;

        // In a later process, from the token that on_refresh gave last:
        agent.restore_login("https://shop.example", saved_refresh_token)?;
        Ok(())
    }

    async fn working(agent: Agent, order: Value) -> Result<(), Error> {
        let work = agent.work(json!({
            "type": "transaction_authority",
            "domain": "ecommerce",
            "locations": ["https://shop.example"],
            "boundary": {"total_amount_limit": {"value": 1000, "currency": "USD"}},
        })).start().await?;

        match work.send(agent.http().post("https://shop.example/orders").json(&order)).await {
            Ok(response) => println!("The shop answered {}", response.status()),
            Err(Error::OutOfBounds(denial)) => println!("{:?} is left", denial.remaining("total_amount_limit")),
            Err(other) => return Err(other),
        }
        work.complete().await?;
        Ok(())
    }

    async fn handing_over(work: Work, courier: Agent) -> Result<(), Error> {
        let slice = work.task(json!({"boundary": {"total_amount_limit": {"value": 50, "currency": "USD"}}})).await?;
        let token = slice.hand_over().await?;

        // In the other agent, before the token expires:
        let its_work = courier.accept(&token).await?;
        Ok(())
    }

    async fn recovering(issuer: &str, client_id: &str, credential: Credential, most_to_ask_for: Value) -> anyhow::Result<()> {
        let ceiling = sayso_agent::bounds::Types::builtin().instance(&most_to_ask_for)?;
        let agent = Agent::builder(issuer, client_id, credential).ceiling(ceiling).build()?;
        Ok(())
    }

    async fn proposing(agent: Agent) -> Result<(), Error> {
        let limit = json!({"type": "transaction_authority", "boundary": {"category": ["books"]}});
        let id = agent.guardrail(limit).propose().await?;
        Ok(())
    }
}
