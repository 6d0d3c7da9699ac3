//! The agent library against the real server and gateway.

use reqwest::Response;
use sayso_agent::{Agent, Approved, Channel, Credential, Error};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::start;
use super::visit::{Visit, add_note, call};
use crate::world::{CALLBACK, eventually};

struct Errand {
    visit: Visit,
    agent: Agent,
    pages: UnboundedReceiver<String>,
    approvals: UnboundedReceiver<Approved>,
}

impl Errand {
    async fn start(channel: Channel) -> Self {
        let visit = start().await;
        let ((page, pages), (approved, approvals)) = (unbounded_channel(), unbounded_channel());
        let credential = Credential::secret(visit.client.secret.clone().unwrap());
        let agent = Agent::builder(&visit.world.issuer, &visit.client.id, credential)
            .open_browser(false)
            .channels([channel])
            .on_waiting(move |it| page.send(it.url().unwrap().to_owned()).unwrap())
            .on_approved(move |it| approved.send(it.clone()).unwrap());
        Self { visit, agent: agent.build().unwrap(), pages, approvals }
    }

    /// Sends a request that needs approval, while `person` acts on its page.
    async fn add_note(
        &mut self,
        person: impl AsyncFnOnce(&Visit, &str),
    ) -> Result<Response, Error> {
        let sending = self.agent.send(self.visit.without_token(&add_note("Milk")));
        let deciding = async {
            person(&self.visit, &self.pages.recv().await.unwrap()).await;
            std::future::pending().await
        };
        tokio::select! { outcome = sending => outcome, never = deciding => never }
    }

    async fn read(&self) -> Result<Response, Error> {
        self.agent.send(self.visit.without_token(&call("GET /notes"))).await
    }
}

async fn approve(visit: &Visit, page: &str) {
    visit.person.approve(page).await;
}

#[tokio::test]
async fn the_agent_reads_freely_and_gets_an_approval_on_each_channel() {
    for channel in [Channel::Sse, Channel::WebSocket, Channel::Poll] {
        let mut errand = Errand::start(channel).await;
        assert_eq!(errand.read().await.unwrap().status(), 200);
        assert!(errand.pages.is_empty());
        assert_eq!(errand.add_note(approve).await.unwrap().status(), 200);
        assert_eq!(errand.approvals.try_recv().unwrap().channel(), channel);
        assert_eq!(errand.visit.received(), ["GET /notes", "POST /notes"]);
    }
}

#[tokio::test]
async fn the_agent_reports_a_denial() {
    let mut errand = Errand::start(Channel::Sse).await;
    let outcome = errand.add_note(async |visit, page| drop(visit.person.deny(page).await)).await;
    assert!(matches!(outcome, Err(Error::Denied)), "{outcome:?}");
    assert!(errand.visit.received().is_empty());
}

#[tokio::test]
async fn the_agent_reports_that_nobody_answered() {
    let mut errand = Errand::start(Channel::Sse).await;
    let outcome = errand.add_note(async |visit, _| visit.world.advance(301)).await;
    assert!(matches!(outcome, Err(Error::Expired)), "{outcome:?}");
}

#[tokio::test]
async fn the_agent_acts_for_a_person_and_refreshes_until_its_client_is_removed() {
    let mut errand = Errand::start(Channel::Sse).await;
    let login = errand.agent.login(&errand.visit.world.gateway, CALLBACK).await.unwrap();
    let callback = errand.visit.person.approve(login.url()).await.url;
    login.finish(callback).await.unwrap();

    errand.visit.world.advance(901);
    assert_eq!(errand.add_note(approve).await.unwrap().status(), 200);
    assert_eq!(errand.visit.last_received().headers["sayso-subject"], errand.visit.person.sub);

    let Visit { world, client, .. } = &errand.visit;
    sayso_server::admin::remove_client(
        world.db(),
        &sayso_server::admin::Party::Operator,
        &client.id,
    )
    .await
    .unwrap();
    eventually(async || errand.read().await.is_err()).await;
}
