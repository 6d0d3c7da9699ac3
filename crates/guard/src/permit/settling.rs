//! Settling a permit, by what came of its operation.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use sayso_protocol::secret;
use serde_json::Value;
use tracing::Instrument;

use super::{Enforcer, Permit};
use crate::decide::caller::Caller;
use crate::decide::refusal::Refusal;
use crate::decide::remaining::Remaining;
use crate::ledger::settle::Mark;
use crate::ledger::{Billing, Outcome, Refund, settle};

/// Each of their commits would keep reservations waiting.
pub const LATE_MARK_INTERVAL: Duration = Duration::from_millis(15);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const RETRIES: u32 = 300;

impl Enforcer {
    /// Gives what is left after it. If this fails the charge stays open, and so still counts.
    pub async fn finish(
        self: &Arc<Self>,
        permit: Permit,
        outcome: Outcome,
        billing: Billing,
    ) -> Option<Value> {
        let Permit { charge, caller, remaining } = permit;
        if let Some(mut refund) = billing.refund.clone().filter(|_| outcome == Outcome::Done) {
            // So that trying again cannot count it twice.
            refund.id.get_or_insert_with(secret::id);
            let (own, given) = (Arc::clone(self), Arc::new((caller, refund)));
            let attempt = move || {
                let (own, given) = (Arc::clone(&own), Arc::clone(&given));
                async move { own.refund(&given.0, &given.1).await }
            };
            Box::pin(self.insist("a refund could not be recorded", attempt)).await;
        }
        // Keeping it as it is changes no sum, and no refund can name it.
        let is_urgent =
            outcome != Outcome::Done || billing.billed.is_some() || billing.reference.is_some();
        let (given, own) = (Arc::new((charge?, billing, Arc::clone(self))), Arc::clone(self));
        let attempt = move || {
            let given = Arc::clone(&given);
            async move {
                let (id, billing, own) = &*given;
                match Mark::of(id, outcome, billing) {
                    Some(mark) if is_urgent => own.marks.write(mark).await.map(|()| None),
                    Some(mark) => own.late_marks.write(mark).await.map(|()| None),
                    None => {
                        Box::pin(settle::settle(&own.db, id, (outcome, billing), Timestamp::MAX))
                            .await
                    }
                }
            }
        };
        let settling = async move { own.insist("a charge could not be settled", attempt).await };
        let more = match is_urgent {
            true => settling.await.flatten(),
            false => {
                self.shutdown.duties.spawn(settling.in_current_span());
                None
            }
        };
        remaining.to_json(more.unwrap_or(0)).filter(|_| outcome != Outcome::Refused)
    }

    /// What the API has said is known only here, so after a failure this goes on in the background.
    async fn insist<T, E: Display, F>(
        &self,
        failure: &'static str,
        attempt: impl Fn() -> F + Send + 'static,
    ) -> Option<T>
    where
        F: Future<Output = Result<T, E>> + Send,
    {
        match attempt().await {
            Ok(done) => return Some(done),
            Err(error) => tracing::error!(%error, "{failure}"),
        }
        let retrying = async move {
            for _ in 0..RETRIES {
                tokio::time::sleep(RETRY_INTERVAL).await;
                if attempt().await.is_ok() {
                    break;
                }
            }
        };
        self.shutdown.tasks.spawn(self.shutdown.begun.clone().run_until_cancelled_owned(retrying));
        None
    }

    async fn refund(&self, caller: &Caller, refund: &Refund) -> Result<(), Refusal> {
        let (standing, _) = self.standing(caller.subject(), &caller.agents()).await?;
        // Two people can have a charge of the same name.
        let whose = Some(standing.principal.as_str());
        let found = settle::referenced(&self.db, &self.settings.resource, &refund.of, whose).await;
        if let Some(id) = found.map_err(Refusal::unavailable)? {
            settle::refund(&self.db, &id, refund).await.map_err(Refusal::unavailable)?;
        }
        Ok(())
    }

    /// A permit for the rest of an operation, or its repeat, under the charge that it began with.
    pub async fn reopen(&self, caller: &Caller, charge: Option<String>) -> Result<Permit, Refusal> {
        if let Some(id) = &charge {
            let reopened =
                settle::reopen(&self.db, id, self.now() + self.settings.answer_timeout).await;
            if !reopened.map_err(Refusal::unavailable)? {
                return Err(Refusal::new(
                    StatusCode::CONFLICT,
                    "its charge has just been released; begin again",
                ));
            }
        }
        Ok(Permit { charge, caller: caller.clone(), remaining: Remaining::default() })
    }
}
