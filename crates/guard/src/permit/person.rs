//! Who a token's person is, and their account at the API. Neither is in the token, which the agent
//! can read.

use std::sync::Arc;
use std::time::Duration;

use sayso_net::FetchError;
use sayso_protocol::account::Loan;
use sayso_protocol::ending::EndReason;
use sayso_protocol::token::Person;
use sayso_protocol::tools::{Survey, Verdicts};

use super::Enforcer;
use crate::decide::caller::Caller;
use crate::decide::refusal::Refusal;

/// Someone who is taken out of a group is still told to be in it for this long.
const BELIEVED_FOR: Duration = Duration::from_secs(5);

impl Enforcer {
    /// The person's credential. `rejected` is the id of one that the API has answered with 401.
    /// `place` is the server of a group, if any, and who gets the credential.
    pub async fn account(
        &self,
        sub: &str,
        place: (Option<&str>, &str),
        rejected: Option<&str>,
    ) -> Result<Loan, FetchError> {
        self.issuer.account(sub, place, rejected).await
    }

    /// What the person has chosen for the tools of one server in a group.
    pub async fn survey(&self, survey: &Survey) -> Result<Verdicts, FetchError> {
        self.issuer.survey(survey).await
    }

    /// Whether the server has ended this credential. `None` while that cannot be known.
    pub fn has_ended(&self, credential_id: &str) -> Option<bool> {
        self.tokens.endings.has_ended(credential_id)
    }

    /// `None` for a client that acts as itself.
    pub async fn person(&self, caller: &Caller) -> Result<Option<Arc<Person>>, Refusal> {
        let now = self.now();
        match caller.0.person.load_full().as_deref() {
            _ if caller.person().is_none() => return Ok(None),
            Some((person, until)) if now < *until => return Ok(Some(Arc::clone(person))),
            _ => {}
        }
        let answer = self.issuer.introspect_person(caller.token()).await;
        let answer = answer.map_err(Refusal::unavailable)?;
        if !answer.active {
            let reason = answer.ended.unwrap_or(EndReason::Revoked);
            return Err(Refusal::ended(reason).by(&self.settings.resource));
        }
        let unnamed = || Refusal::unavailable("the server did not say who the person is");
        let person = Arc::new(answer.person.ok_or_else(unnamed)?);
        caller.0.person.store(Some(Arc::new((Arc::clone(&person), now + BELIEVED_FOR))));
        Ok(Some(person))
    }
}
