//! Held calls: for an agent that cannot answer a challenge, the guard answers its own.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{Request, StatusCode, header};
use sayso_protocol::ErrorCode;
use sayso_protocol::held::Held;
use serde_json::json;
use tokio::time::Instant;

use crate::enforce::Permit;
use crate::{Caller, Core, Guard, Refusal, Rule};

/// How often a waiting caller is told so. Also well within the time that a fetch may take.
const ROUND: Duration = Duration::from_secs(5);

/// Why a held call was not forwarded. It displays as advice for a model.
pub enum Stop {
    Pending(Pending),
    Denied(String),
    /// An identical call took the approval that this one waited for.
    Used,
    Refused(Refusal),
}

pub struct Pending {
    id: String,
    pub url: Option<String>,
    pub expires_in: u64,
}

impl Guard {
    /// As [`enforce`](Self::enforce), but where that would challenge, this has the person asked and
    /// waits for up to `patience`.
    ///
    /// `request` is what an approval covers. If this is dropped while it waits, nothing is
    /// forwarded, and the approval is left for a retry.
    #[doc(hidden)]
    pub async fn hold<Ruled, F, Answer>(
        &self,
        caller: Caller,
        request: Request<Bytes>,
        patience: Duration,
        rule: impl Fn() -> Ruled,
        mut on_wait: impl FnMut(&Pending),
        mut forward: F,
    ) -> Result<Response, Stop>
    where
        Ruled: Future<Output = Result<Rule, Refusal>>,
        F: FnOnce(Request<Bytes>) -> Answer + Send + 'static,
        Answer: Future<Output = Response> + Send,
    {
        let (deadline, mut joined) = (Instant::now() + patience, None);
        loop {
            // Anew after a wait, since a price may have changed meanwhile.
            let rule = rule().await?.held();
            let (core, caller, request) = (Arc::clone(&self.core), caller.clone(), request.clone());
            let is_last = joined.is_some();
            let attempt = async move {
                match core.permit_held(&caller, &request, &rule, joined).await {
                    Ok(permit) => Ok(permit.carry_out(&core, request, forward).await),
                    Err(stop) => Err((stop, forward)),
                }
            };
            let pending = match self.core.to_its_end(attempt).await? {
                Ok(response) => return Ok(response),
                Err((Stop::Pending(pending), unused)) if !is_last => {
                    forward = unused;
                    pending
                }
                Err((Stop::Refused(it), _)) => {
                    return Err(it.by(&self.core.settings.resource).into());
                }
                Err((stop, _)) => return Err(stop),
            };
            if !self.core.is_decided(&pending, deadline, &mut on_wait).await {
                let expires_in = pending.expires_in.saturating_sub(patience.as_secs());
                return Err(Stop::Pending(Pending { expires_in, ..pending }));
            }
            joined = Some(pending.id);
        }
    }
}

impl Core {
    /// `joined` is the approval that this call has waited for.
    async fn permit_held(
        &self,
        caller: &Caller,
        request: &Request<Bytes>,
        rule: &Rule,
        joined: Option<String>,
    ) -> Result<Permit, Stop> {
        let refusal = match self.permit(caller, request, rule).await {
            Ok(permit) => return Ok(permit),
            Err(refusal) => refusal,
        };
        let Some(challenge) = refusal.bearer_param("scope_challenge") else {
            return Err(refusal.into());
        };
        let answer = self.issuer.hold(caller.token(), challenge, joined.as_deref()).await;
        match answer.map_err(Refusal::unavailable)? {
            Held::Approved { access_token } => {
                Ok(self.permit(&self.verify(&access_token).await?, request, rule).await?)
            }
            Held::Pending { id, url, expires_in } => {
                Err(Stop::Pending(Pending { id, url, expires_in }))
            }
            Held::Denied { description } => Err(Stop::Denied(description)),
            _ => Err(Stop::Used),
        }
    }

    /// A failure only ends the wait. The agent still gets the link, and its retry joins.
    async fn is_decided(
        &self,
        pending: &Pending,
        deadline: Instant,
        on_wait: &mut impl FnMut(&Pending),
    ) -> bool {
        let rounds = async {
            loop {
                on_wait(pending);
                match self.issuer.await_decision(&pending.id, ROUND).await {
                    Ok(false) => {}
                    outcome => return outcome.is_ok(),
                }
            }
        };
        let waited = self.shutdown.begun.run_until_cancelled(rounds);
        tokio::time::timeout_at(deadline, waited).await == Ok(Some(true))
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pending(Pending { url, expires_in, .. }) => {
                let place = url.as_ref().map_or("in Sayso".to_owned(), |url| format!("at {url}"));
                write!(
                    formatter,
                    "Not done yet: this call needs a person's approval. Ask them to decide {place} \
                     within {expires_in} seconds. Then make exactly the same call again."
                )
            }
            Self::Denied(why) => write!(
                formatter,
                "Not done: {why}. Do not try it again or another way unless the person asks you to."
            ),
            Self::Used => formatter.write_str(
                "Not done twice: an identical call has just used the approval. Check its result \
                 before you call again.",
            ),
            Self::Refused(refusal) => {
                write!(formatter, "Not done: {}.", refusal.description())?;
                // It was good when the wait began. The retry makes the client renew it.
                if refusal.status() == StatusCode::UNAUTHORIZED {
                    formatter.write_str(" Make exactly the same call again.")?;
                }
                refusal.budget_uri().map_or(Ok(()), |uri| {
                    write!(formatter, " The person can give or renew your budget at {uri}")
                })
            }
        }
    }
}

impl IntoResponse for Stop {
    fn into_response(self) -> Response {
        let description = self.to_string();
        match self {
            Self::Refused(refusal) => refusal.into_response(),
            Self::Denied(_) => Refusal::new(StatusCode::FORBIDDEN, description).into_response(),
            Self::Used => Refusal::new(StatusCode::CONFLICT, description).into_response(),
            // Not 202, which a client would take for success.
            Self::Pending(Pending { url, expires_in, .. }) => {
                let body = json!({
                    "error": ErrorCode::InteractionRequired,
                    "error_description": description,
                    "interaction_uri": url,
                    "expires_in": expires_in,
                });
                (StatusCode::FORBIDDEN, [(header::CACHE_CONTROL, "no-store")], Json(body))
                    .into_response()
            }
        }
    }
}
