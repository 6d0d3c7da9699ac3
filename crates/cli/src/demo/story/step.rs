//! Following one request through its challenge and the person's approval.

use std::pin::pin;

use anyhow::{Context, Result, bail, ensure};
use http::StatusCode;
use reqwest::Response;
use sayso_agent::{Approved, Error};

use super::scene::{Scene, describe, say};

impl Scene {
    /// `sending` must add to the shop's `records`, but only after a page that shows `expected`.
    pub async fn step(
        &mut self,
        sending: impl Future<Output = Result<Response, Error>>,
        records: &str,
        expected: &str,
    ) -> Result<Approved> {
        let before = self.shop_records(records).await?;
        let mut sending = pin!(sending);
        let waiting = tokio::select! {
            waiting = self.waits.recv() => waiting.context("the agent stopped")?,
            response = &mut sending => bail!("it was not challenged: {}", describe(response?).await),
        };
        ensure!(self.shop_records(records).await? == before, "the shop acted unasked");
        say(
            "Sayso stops the request and challenges it. The words are the shop's, not the agent's:",
        )?;
        say(format!("    {}", waiting.reason()))?;

        let page = waiting.url().context("the server gave no approval page")?;
        let (response, ()) =
            tokio::try_join!(async { Ok(sending.await?) }, self.person.ask(page, expected))?;
        ensure!(response.status() == StatusCode::CREATED, "it got {}", describe(response).await);
        self.approvals.try_recv().context("the agent got no approved token")
    }
}
