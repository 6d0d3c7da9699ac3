//! A person who uses the real pages.

use anyhow::{Context, Result, ensure};
use reqwest::{Client, RequestBuilder};

use crate::deployment::{Agent, Deployment, PASSWORD};

pub struct Person(Client);

impl Person {
    pub async fn owning(agent: &Agent, at: &Deployment) -> Result<Self> {
        let (person, page) = (Self(at.browser()?), at.issuer.join("/login"));
        let answers = [("username", agent.owner.as_str()), ("password", PASSWORD)];
        submit(person.fill(&page, &answers).await?).await?;
        Ok(person)
    }

    pub fn follow(&self, link: &str) -> RequestBuilder {
        self.0.get(link)
    }

    /// Opens a page whose form posts to that page, and gives the request that would submit it.
    pub async fn fill(&self, page: &str, answers: &[(&str, &str)]) -> Result<RequestBuilder> {
        let html = self.0.get(page).send().await?.error_for_status()?.text().await?;
        let dom = tl::parse(&html, tl::ParserOptions::default())?;
        let csrf = dom.query_selector("input[name=csrf]").and_then(|mut found| {
            let input = found.next()?.get(dom.parser())?.as_tag()?;
            Some(input.attributes().get("value")??.as_utf8_str())
        });
        let csrf = csrf.with_context(|| format!("{page} has no form"))?;
        Ok(self.0.post(page).form(&[answers, &[("csrf", &csrf)]].concat()))
    }
}

/// Gives the address that comes next.
pub async fn submit(form: RequestBuilder) -> Result<String> {
    let answer = form.send().await?;
    ensure!(answer.status().is_redirection(), "the form was refused: {}", answer.text().await?);
    Ok(answer.headers().get("location").context("there is no `Location`")?.to_str()?.to_owned())
}
