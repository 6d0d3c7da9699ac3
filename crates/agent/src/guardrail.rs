//! Proposing an upper bound on future works.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use crate::approval::Approvals;
use crate::{Agent, Error};

/// A guardrail that has not been proposed yet, from [`Agent::guardrail`].
///
/// It bounds this agent's own works, unless [`for_person`](Self::for_person) is called.
#[must_use]
pub struct GuardrailProposal {
    agent: Agent,
    guardrail: Value,
    for_person: bool,
    replaces: Option<String>,
}

#[derive(Deserialize)]
struct Accepted {
    guardrail_id: String,
}

impl GuardrailProposal {
    pub(crate) fn new(agent: Agent, guardrail: Value) -> Self {
        Self { agent, guardrail, for_person: false, replaces: None }
    }

    /// Makes it bound every work of the person that the agent acts for, or else of its owner.
    pub fn for_person(self) -> Self {
        Self { for_person: true, ..self }
    }

    /// Makes it supersede the guardrail with this id.
    pub fn replacing(self, id: impl Into<String>) -> Self {
        Self { replaces: Some(id.into()), ..self }
    }

    /// Proposes it, waits if a person must decide, and gives its id.
    pub async fn propose(self) -> Result<String, Error> {
        let shared = &self.agent.0;
        let endpoint = shared.server.metadata().await?.guardrail_endpoint.as_deref();
        let endpoint = shared.server.transport.endpoint("sayso_guardrail_endpoint", endpoint)?;
        let person = match shared.sessions.person().filter(|_| self.for_person) {
            Some(session) => {
                // The same token goes with every repeat, so it should outlast the wait.
                session.tokens.lock().await.make_due(&session.resource);
                Some(session.access(&self.agent).await?.token)
            }
            None => None,
        };
        let guardrail = self.guardrail.to_string();
        let applies_to = if self.for_person { "person" } else { "client" };
        let mut form = vec![("guardrail", guardrail.as_str()), ("applies_to", applies_to)];
        form.extend(person.as_deref().map(|token| ("subject_token", token)));
        form.extend(self.replaces.as_deref().map(|id| ("replaces", id)));
        let approvals = Approvals::new(&shared.server, &shared.approval);
        let accepted: Accepted = approvals.interact(endpoint, &form, "Set a guardrail").await?;
        Ok(accepted.guardrail_id)
    }
}

impl fmt::Debug for GuardrailProposal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("GuardrailProposal").finish_non_exhaustive()
    }
}
