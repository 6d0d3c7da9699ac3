//! What every chapter works with.

use std::fmt::Display;

use anyhow::Result;
use reqwest::{Client, RequestBuilder, Response};
use sayso_agent::{Agent, Approved, Credential, Waiting};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::person::Person;
use crate::demo::Setup;
use crate::demo::cast::{self, Cast};
use crate::output;

pub struct Scene {
    pub agent: Agent,
    /// The agent's delegate.
    pub courier: Agent,
    pub person: Person,
    pub issuer: String,
    /// The shop as agents reach it, through the gateway.
    pub resource: String,
    /// What the agent's hooks report.
    pub waits: UnboundedReceiver<Waiting>,
    pub approvals: UnboundedReceiver<Approved>,
    shop: String,
    chapters: u32,
}

impl Scene {
    pub fn new(
        setup: &Setup,
        cast: &Cast,
        courier: &cast::Agent,
        interactive: bool,
    ) -> Result<Self> {
        let Cast { users: [user, _], agents: [client, _] } = cast;
        let (waiting, waits) = unbounded_channel();
        let (approved, approvals) = unbounded_channel();
        let agent = |client: &cast::Agent| {
            let (waiting, approved) = (waiting.clone(), approved.clone());
            let credential = Credential::secret(&client.client_secret);
            Agent::builder(&setup.issuer(), &client.client_id, credential)
                .open_browser(false)
                .on_waiting(move |it| drop(waiting.send(it.clone())))
                .on_approved(move |it| drop(approved.send(it.clone())))
                .build()
        };
        Ok(Self {
            agent: agent(client)?,
            courier: agent(courier)?,
            person: Person::new(user.clone(), interactive)?,
            issuer: setup.issuer(),
            resource: setup.resource(),
            waits,
            approvals,
            shop: setup.shop(),
            chapters: 0,
        })
    }

    pub fn chapter(&mut self, title: &str) -> Result<()> {
        self.chapters += 1;
        output::line(format!("\n{}. {title}", self.chapters))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.http().get(format!("{}{path}", self.resource))
    }

    pub fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        self.http().post(format!("{}{path}", self.resource)).json(body)
    }

    /// Asks the shop itself, behind the gateway, for what really happened.
    pub async fn shop_records(&self, path: &str) -> Result<Vec<Value>> {
        let response = self.http().get(format!("{}{path}", self.shop)).send().await?;
        Ok(response.error_for_status()?.json().await?)
    }

    fn http(&self) -> &Client {
        self.agent.http()
    }
}

/// One step of a chapter.
pub fn say(step: impl Display) -> Result<()> {
    output::line(format!("   {step}"))
}

/// The status and body of a response that the story did not expect.
pub async fn describe(response: Response) -> String {
    format!("{} {}", response.status(), response.text().await.unwrap_or_default())
}
