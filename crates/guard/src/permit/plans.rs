//! A caller's plans: learning of them, having policy judge the calls that they cover, and proposing one.

use std::sync::Arc;
use std::time::Duration;

use sayso_protocol::detail::Detail;
use sayso_protocol::held::Held;
use sayso_protocol::plan::{Glossary, Placing, Review};
use sayso_protocol::secret;
use serde_json::{Value, json};

use super::Enforcer;
use super::hold::Stop;
use crate::decide::caller::Caller;
use crate::decide::plan::{self, Covers, StandIn};
use crate::decide::refusal::Refusal;
use crate::decide::{self, Ask, Case};

/// A plan's end comes by the stream. This is for a change of policy, or of what the client may seek.
const BELIEVED_FOR: Duration = Duration::from_secs(4);

/// What one operation has learned of its caller's plans.
pub struct Covering<'a> {
    caller: &'a Caller,
    /// Straight from the server. Nobody is prompted on anything older.
    fresh: Option<Arc<Covers>>,
    /// It has waited for a decision, which alone can let it through.
    has_waited: bool,
}

impl<'a> Covering<'a> {
    pub fn new(caller: &'a Caller, has_waited: bool) -> Self {
        Self { caller, fresh: None, has_waited }
    }

    /// Without one, completes the challenge with how the step stands to the plans.
    pub async fn stand_in(
        &mut self,
        enforcer: &Enforcer,
        case: &Case<'_>,
        ask: &mut Ask<'_>,
    ) -> Result<Option<StandIn>, Refusal> {
        let has_no_use = ask.step.calls.is_empty() && !ask.step.may_reuse();
        if has_no_use {
            return Ok(None);
        }
        let may_pass = !self.has_waited && decide::require_minimal(self.caller).is_ok();
        let remembered = self.fresh.clone().or_else(|| enforcer.remembered_covers(self.caller));
        let (covers, found) = match remembered.map(|it| (it.stand_in(case, ask), it)) {
            Some((found, covers)) if found.is_ok() || self.fresh.is_some() => (covers, found),
            _ => {
                let covers = self.fresh.insert(Box::pin(enforcer.fetch_covers(self.caller)).await?);
                (Arc::clone(covers), covers.stand_in(case, ask))
            }
        };
        let calls =
            || if covers.told.reads_calls { plan::values(case, ask.step) } else { Vec::new() };
        let placing = match found {
            Ok(stand_in) if may_pass => {
                let is_planned = matches!(stand_in, StandIn::Plan(_));
                if !covers.told.is_reviewed
                    || Box::pin(self.review(enforcer, ask, is_planned, calls())).await?
                {
                    return Ok(Some(stand_in));
                }
                Placing { is_within: is_planned, ..Placing::default() }
            }
            Ok(_) => Placing::default(),
            Err(placing) => *placing,
        };
        // Policy may approve on this call's values, so the token must be for this call alone.
        if covers.told.reads_calls && ask.challenge.digest.is_none() {
            (ask.challenge.digest, ask.challenge.is_reusable) =
                (Some(ask.step.digest(case.operation)), true);
        }
        let server = ask.step.calls.first().and_then(|it| it.server.clone());
        let placing = Placing { server, ..placing };
        let calls = Some(calls())
            .filter(|it| !it.is_empty())
            .map(|calls| json!(Detail { fields: Vec::new(), calls }).to_string());
        (ask.challenge.placing, ask.challenge.calls) = (placing, calls.as_ref().map(secret::hash));
        ask.calls = calls;
        Ok(None)
    }

    async fn review(
        &self,
        enforcer: &Enforcer,
        ask: &Ask<'_>,
        is_planned: bool,
        calls: Vec<sayso_protocol::plan::CallValues>,
    ) -> Result<bool, Refusal> {
        let (token, challenge) = (self.caller.token().to_owned(), &ask.challenge);
        let (scope, amount, instance) =
            (challenge.scope.clone(), challenge.amount.clone(), challenge.instance.clone());
        let review = Review { token, scope, amount, calls, instance, is_planned };
        enforcer.issuer.review(&review).await.map_err(Refusal::unavailable)
    }
}

impl Enforcer {
    fn remembered_covers(&self, caller: &Caller) -> Option<Arc<Covers>> {
        let kept = caller.0.covers.load();
        let (covers, until) = kept.as_deref()?;
        let mut references = covers.plans.iter().flat_map(|it| &it.links);
        let are_live = references.all(|(it, _)| self.tokens.endings.has_ended(it) == Some(false));
        (self.now() < *until && are_live).then(|| Arc::clone(covers))
    }

    async fn fetch_covers(&self, caller: &Caller) -> Result<Arc<Covers>, Refusal> {
        let until = self.now() + BELIEVED_FOR;
        let told = self.issuer.cover(caller.token()).await.map_err(Refusal::unavailable)?;
        let covers = Arc::new(Covers::new(told, &self.settings.types));
        caller.0.covers.store(Some(Arc::new((Arc::clone(&covers), until))));
        Ok(covers)
    }

    /// Has the person asked, as for a held call. Gives the plan's id, and its boundary as it was approved.
    pub async fn propose_plan(
        &self,
        caller: &Caller,
        (plan, glossary): (&Value, &Glossary),
        joined: Option<&str>,
    ) -> Result<(String, Value), Stop> {
        self.permit_safe(caller)?;
        let (plan, glossary) = (plan.to_string(), json!(glossary).to_string());
        let params = [
            ("token", caller.token()),
            ("propose", &plan),
            ("glossary", &glossary),
            ("joined", joined.unwrap_or_default()),
        ];
        match self.issuer.change_plan(&params).await.map_err(Refusal::unavailable)? {
            Held::Planned { id, boundary } => Ok((id, boundary)),
            other => Err(other.into()),
        }
    }

    pub async fn complete_plan(&self, caller: &Caller, id: &str) -> Result<(), Stop> {
        self.permit_safe(caller)?;
        let answer = self.issuer.change_plan(&[("token", caller.token()), ("complete", id)]).await;
        caller.0.covers.store(None);
        match answer.map_err(Refusal::unavailable)? {
            Held::Used => Ok(()),
            other => Err(other.into()),
        }
    }
}
