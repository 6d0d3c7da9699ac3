//! Applying a rule: nothing is forwarded without a permit.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{Request, StatusCode};
use sayso_db::Tx;
use sayso_protocol::MINIMAL_SCOPE;
use tracing::Instrument;

use crate::ledger::{Outcome, Reservation};
use crate::rule::Need;
use crate::step::Cover;
use crate::{Caller, Core, Guard, Refusal, Rule, Step};

/// Proof that a request may be forwarded, and that what it costs is durably recorded.
pub(crate) struct Permit(pub Option<Reservation>);

/// In the extensions of a request that was charged, for one whose outcome is learned later.
#[derive(Clone)]
pub struct ChargeId(pub String);

impl Guard {
    /// Checks a harmless request, whose body the guard then need not see.
    #[doc(hidden)]
    pub fn allow_safe(&self, caller: &Caller) -> Result<(), Refusal> {
        require_minimal(caller).map_err(|refusal| refusal.by(&self.core.settings.resource))
    }

    /// Applies `rule`, and calls `forward` only if it allows the request.
    ///
    /// A charge is settled by the response's status, or by an [`Outcome`] in its extensions. All of
    /// this runs to its end even if the agent hangs up.
    pub async fn enforce<F, Answer>(
        &self,
        caller: Caller,
        request: Request<Bytes>,
        rule: Rule,
        forward: F,
    ) -> Response
    where
        F: FnOnce(Request<Bytes>) -> Answer + Send + 'static,
        Answer: Future<Output = Response> + Send,
    {
        let core = Arc::clone(&self.core);
        let attempt = async move {
            match core.permit(&caller, &request, &rule).await {
                Ok(permit) => permit.carry_out(&core, request, forward).await,
                Err(refusal) => refusal.by(&core.settings.resource).into_response(),
            }
        };
        self.core.to_its_end(attempt).await.into_response()
    }
}

impl Permit {
    pub async fn carry_out<Answer: Future<Output = Response>>(
        self,
        core: &Arc<Core>,
        mut request: Request<Bytes>,
        forward: impl FnOnce(Request<Bytes>) -> Answer,
    ) -> Response {
        if let Some(Reservation(id)) = &self.0 {
            request.extensions_mut().insert(ChargeId(id.clone()));
        }
        let response = forward(request).await;
        if let Some(reservation) = self.0 {
            reservation.settle(core, Outcome::of(&response)).await;
        }
        response
    }
}

impl Core {
    /// Runs `duty` even if the agent hangs up, and makes a shutdown wait for it.
    pub(crate) async fn to_its_end<T: Send + 'static>(
        &self,
        duty: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let done = self.shutdown.duties.spawn(duty.in_current_span()).await;
        done.map_err(|_| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the API failed"))
    }

    pub(crate) async fn permit(
        &self,
        caller: &Caller,
        request: &Request<Bytes>,
        rule: &Rule,
    ) -> Result<Permit, Refusal> {
        // The agent chooses when its body arrives, so its token may have ended since the headers did.
        if !matches!(rule.0, Need::Nothing) {
            self.require_live(caller).await?;
        }
        match &rule.0 {
            Need::Nothing => require_minimal(caller).map(|()| Permit(None)),
            Need::Bounds(bounded) => self.permit_bounded(caller, request, bounded).await,
            Need::Approval(step) => self.permit_step(caller, request, step).await,
            Need::Threshold(step, threshold) => {
                if !step.is_allowed(caller, request) && require_minimal(caller).is_ok() {
                    let reserved = threshold.reserve(self, caller, request).await;
                    if let Some(permit) = reserved.map_err(Refusal::unavailable)? {
                        return Ok(permit);
                    }
                }
                self.permit_step(caller, request, step).await
            }
        }
    }

    async fn permit_step(
        &self,
        caller: &Caller,
        request: &Request<Bytes>,
        step: &Step,
    ) -> Result<Permit, Refusal> {
        if !step.is_allowed(caller, request) {
            return Err(self.challenge(caller, request, step, Cover::Nothing).await);
        }
        if caller.one_use_id().is_some() {
            self.begin_spending(caller).await?.commit().await.map_err(Refusal::unavailable)?;
        }
        Ok(Permit(None))
    }

    /// A transaction in which the caller's token, if it is good once, is spent.
    pub(crate) async fn begin_spending(&self, caller: &Caller) -> Result<Tx, Refusal> {
        let mut tx = self.db.write().await.map_err(Refusal::unavailable)?;
        if let Some(id) = caller.one_use_id()
            && !tx.use_once(&id, caller.claims().exp).await.map_err(Refusal::unavailable)?
        {
            return Err(Refusal::invalid_token(crate::tokens::SPENT));
        }
        Ok(tx)
    }
}

pub(crate) fn other_request() -> Refusal {
    Refusal::insufficient_scope(MINIMAL_SCOPE, "this token was approved for another request")
}

fn require_minimal(caller: &Caller) -> Result<(), Refusal> {
    if caller.one_use_id().is_some() {
        Err(other_request())
    } else if caller.claims().scope.contains(MINIMAL_SCOPE) {
        Ok(())
    } else {
        Err(Refusal::insufficient_scope(MINIMAL_SCOPE, "the token lacks the minimal scope"))
    }
}
