//! Acting on a decision. [`Enforcer::permit`] reserves what an operation costs and gives a
//! [`Permit`], whose charge is settled once the outcome is known.

pub mod endings;
pub mod hold;
pub mod instances;
pub mod issuer;
pub mod person;
pub mod plans;
pub mod receipt;
pub mod report;
pub mod settling;
pub mod standing;
pub mod tokens;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::TryFutureExt;
use hold::Stop;
use http::StatusCode;
use issuer::Issuer;
use jiff::Timestamp;
use sayso_db::{Batches, Db, Keyring, MasterKey, Memory};
use sayso_net::{Outbound, Shutdown};
use sayso_protocol::Identifier;
use sayso_protocol::allowance::{Standing, Tags};
use sayso_protocol::challenge::CHALLENGE_TYPE;
use sayso_protocol::text;
use sayso_protocol::usage::Block;
use tokens::Tokens;
use tracing::Instrument;

use self::plans::Covering;
use self::standing::Standings;
use crate::decide::bill::{Bill, Shortfall};
use crate::decide::caller::Caller;
use crate::decide::plan::StandIn;
use crate::decide::refusal::Refusal;
use crate::decide::remaining::Remaining;
use crate::decide::rule::{Need, Rule};
use crate::decide::settings::Settings;
use crate::decide::step::Operation;
use crate::decide::{self, Ask, Case, Decision};
use crate::ledger::reserve::{self, Order};
use crate::ledger::settle::Mark;

/// What the guards of one process share.
#[derive(Clone)]
pub struct Parts {
    pub issuer: Identifier,
    pub db: Db,
    pub master: MasterKey,
    pub outbound: Outbound,
    pub shutdown: Shutdown,
}

/// Why a guard could not start.
#[derive(Debug, thiserror::Error)]
#[error("the guard cannot start: {0}")]
pub struct StartError(String);

pub fn cannot_start(cause: impl ToString) -> StartError {
    StartError(cause.to_string())
}

/// Enforces the rules of one resource, whatever protocol its operations come by.
pub struct Enforcer {
    pub(crate) settings: Settings,
    pub(crate) keys: Arc<Keyring>,
    pub(crate) db: Db,
    issuer: Issuer,
    tokens: Tokens,
    /// The instances whose reported totals have been fetched since the start.
    recovered: Memory<()>,
    standings: Standings,
    orders: Batches<Order>,
    /// Counts the orders.
    ordered: AtomicUsize,
    marks: Batches<Mark>,
    /// Those that no reply waits for.
    late_marks: Batches<Mark>,
    /// Those that the server has yet to hear of.
    blocks: Mutex<HashSet<Block>>,
    pub(crate) shutdown: Shutdown,
}

/// Proof that an operation may be forwarded, and that what it costs is durably recorded.
#[must_use]
pub struct Permit {
    charge: Option<String>,
    caller: Caller,
    remaining: Remaining,
}

impl Permit {
    /// The id of its charge. `None` if it costs nothing.
    pub fn charge(&self) -> Option<&str> {
        self.charge.as_deref()
    }
}

impl Enforcer {
    pub(crate) async fn new(settings: Settings, parts: &Parts) -> Result<Self, StartError> {
        settings.check().map_err(StartError)?;
        let purpose = format!("challenges of {}", settings.resource.canonical());
        let keys = Keyring::open(&parts.db, &parts.master, &purpose).await.map_err(cannot_start)?;
        let (keys, begun) = (Arc::new(keys), parts.shutdown.begun.child_token());
        Ok(Self {
            issuer: Issuer::new(settings.resource.clone(), Arc::clone(&keys), parts),
            settings,
            keys,
            db: parts.db.clone(),
            tokens: Tokens::default(),
            standings: Standings::new(parts.db.clock().now()),
            orders: Batches::new(parts.db.clone()),
            ordered: AtomicUsize::new(0),
            marks: Batches::new(parts.db.clone()),
            late_marks: Batches::spaced(parts.db.clone(), settling::LATE_MARK_INTERVAL),
            blocks: Mutex::default(),
            recovered: Memory::new(report::REMEMBERED_INSTANCES),
            shutdown: Shutdown { begun, ..parts.shutdown.clone() },
        })
    }

    /// Starts following endings and reporting totals. The server will ask for this guard's keys.
    pub fn connect(self: &Arc<Self>) {
        let Shutdown { begun, tasks, .. } = &self.shutdown;
        tasks.spawn(begun.clone().run_until_cancelled_owned(endings::follow(Arc::clone(self))));
        tasks.spawn(begun.clone().run_until_cancelled_owned(report::report(Arc::clone(self))));
    }

    pub fn can_sign(&self) -> bool {
        self.keys.can_sign()
    }

    pub fn is_following_endings(&self) -> bool {
        self.tokens.endings.is_current()
    }

    /// Decides a harmless operation, which the guard then need not see.
    pub fn permit_safe(&self, caller: &Caller) -> Result<(), Refusal> {
        decide::require_minimal(caller).map_err(|refusal| refusal.by(&self.settings.resource))
    }

    pub async fn require_still_live(&self, caller: &Caller) -> Result<(), Refusal> {
        self.require_live(caller).await.map_err(|refusal| refusal.by(&self.settings.resource))
    }

    /// Call this, forward and settle inside [`run_detached`](Self::run_detached).
    pub async fn permit(
        &self,
        caller: &Caller,
        operation: &Operation,
        rule: &Rule,
    ) -> Result<Permit, Stop> {
        self.permit_after(caller, operation, rule, false).await
    }

    async fn permit_after(
        &self,
        caller: &Caller,
        operation: &Operation,
        rule: &Rule,
        has_waited: bool,
    ) -> Result<Permit, Stop> {
        self.decide_and_reserve(caller, operation, rule, has_waited).await.map_err(
            |stop| match stop {
                Stop::Refused(refusal) => refusal.by(&self.settings.resource).into(),
                other => other,
            },
        )
    }

    async fn decide_and_reserve(
        &self,
        caller: &Caller,
        operation: &Operation,
        rule: &Rule,
        has_waited: bool,
    ) -> Result<Permit, Stop> {
        // The agent chooses when its body arrives, so its token may have ended since the headers did.
        if !matches!(rule.0, Need::Nothing) {
            self.require_live(caller).await?;
        }
        let foreign =
            self.foreign_currency(caller, rule).await?.map(|it| rule.in_foreign(it, operation));
        let rule = foreign.as_ref().unwrap_or(rule);
        let (holder, mut case);
        case = Case::new(&self.settings, operation, rule, caller, self.now());
        if !rule.behaviours().is_empty() {
            (holder, case.default_work) = self.with_default_work(caller).await?;
            (case.caller, case.lineages) = (&holder, self.lineages(&holder).await?);
        }
        let mut covering = Covering::new(caller, has_waited);
        // Each round rules out one payer, or one line of a plan.
        loop {
            let shortfall = match decide::decide(&case) {
                Decision::Deny(refusal) => {
                    self.note_block(&case);
                    return Err(refusal.into());
                }
                Decision::Allow(bill) => match self.reserve(&case, &bill, None).await? {
                    Ok(permit) => return Ok(permit),
                    Err(shortfall) => shortfall,
                },
                Decision::Ask(mut ask, bill) => {
                    match covering.stand_in(self, &case, &mut ask).await? {
                        Some(stand_in) => {
                            let reused = if let StandIn::Reuse(id) = &stand_in {
                                Some(id.clone())
                            } else {
                                None
                            };
                            match self.reserve(&case, &stand_in.with(bill), reused.as_ref()).await?
                            {
                                Ok(permit) => return Ok(permit),
                                Err(shortfall) => shortfall,
                            }
                        }
                        None => match Box::pin(self.shortfall(&case, &bill)).await? {
                            None => return Err(Box::pin(self.challenge(caller, *ask)).await?),
                            Some(shortfall) => shortfall,
                        },
                    }
                }
            };
            case.shortfalls.push(shortfall);
        }
    }

    /// The rule's currency, if the caller has allowances and none is in that.
    pub async fn foreign_currency<'a>(
        &self,
        caller: &Caller,
        rule: &'a Rule,
    ) -> Result<Option<&'a str>, Refusal> {
        if rule.1.is_free() {
            return Ok(None);
        }
        let (standing, _) = self.standing(caller.subject(), &caller.agents()).await?;
        Ok(rule.currency_outside(&standing.currencies))
    }

    /// Spends a one-use token in the same transaction. `reused` is an earlier approval that allows it.
    async fn reserve(
        &self,
        case: &Case<'_>,
        bill: &Bill,
        reused: Option<&String>,
    ) -> Result<Result<Permit, Shortfall>, Refusal> {
        let &Case { caller, rule, .. } = case;
        let permit = |charge, remaining| Permit { charge, caller: caller.clone(), remaining };
        // The person is shown what came of a step, also of one that costs nothing.
        if bill.is_free() && rule.1.is_free() && caller.claims().step.is_none() && reused.is_none()
        {
            return Ok(Ok(permit(None, Remaining::default())));
        }
        self.recover(bill).await?;
        let standing = self.standing(caller.subject(), &caller.agents()).await?;
        let mut order = self.order(case, bill, standing);
        order.approval = order.approval.or(reused.cloned());
        self.ordered.fetch_add(1, Ordering::Relaxed);
        let reserved = match caller.one_use_id() {
            None => self.orders.write(order).await.map_err(Refusal::unavailable)?,
            Some(id) => {
                let mut tx = self.db.write().await.map_err(Refusal::unavailable)?;
                if !tx.use_once(&id, caller.claims().exp).await.map_err(Refusal::unavailable)? {
                    return Err(Refusal::invalid_token(tokens::SPENT));
                }
                let reserved = Box::pin(reserve::reserve(&mut tx, &[order]))
                    .await
                    .map_err(Refusal::unavailable)?;
                if reserved.is_ok() {
                    tx.commit().await.map_err(Refusal::unavailable)?;
                }
                reserved.map(|mut it| it.swap_remove(0))
            }
        };
        Ok(reserved.map(|(id, remaining)| permit(Some(id), remaining)))
    }

    async fn shortfall(&self, case: &Case<'_>, bill: &Bill) -> Result<Option<Shortfall>, Refusal> {
        if bill.is_free() && case.rule.1.is_free() {
            return Ok(None);
        }
        self.recover(bill).await?;
        let standing = self.standing(case.caller.subject(), &case.caller.agents()).await?;
        let order = self.order(case, bill, standing);
        reserve::shortfall(&mut self.db.read(), &order).await.map_err(Refusal::unavailable)
    }

    fn order(
        &self,
        &Case { caller, operation, rule, .. }: &Case<'_>,
        bill: &Bill,
        (standing, time): (Arc<Standing>, Timestamp),
    ) -> Order {
        let (resource, path) =
            (&self.settings.resource, operation.target.split('?').next().unwrap_or_default());
        let (api, categories) = (resource.canonical().to_owned(), rule.1.tagged_categories());
        Order {
            resource: resource.clone(),
            answer_timeout: self.settings.answer_timeout,
            standing,
            time,
            client_id: caller.client_id().to_owned(),
            subject: caller.subject().to_owned(),
            tags: Tags { api, agents: caller.agents(), categories },
            request: format!("{} {}", operation.method, text::plain(path, 200)),
            approval: caller.claims().step.as_ref().and_then(|it| it.id.clone()),
            purchase: rule.1.clone(),
            bill: bill.clone(),
        }
    }

    /// Signs the challenge, once the server has its detail.
    async fn challenge(&self, caller: &Caller, ask: Ask<'_>) -> Result<Stop, Refusal> {
        for detail in ask.detail.into_iter().chain(ask.calls) {
            self.issuer.send_detail(caller, detail).await.map_err(Refusal::unavailable)?;
        }
        let signed = self.keys.signer().sign(CHALLENGE_TYPE, &ask.challenge);
        let signed = signed.map_err(Refusal::unavailable)?;
        let description = match caller.one_use_id() {
            Some(_) => {
                "this token was approved for another request; a person must approve this one"
            }
            None => "a person must approve this request",
        };
        let refusal = Refusal::insufficient_scope(&ask.step.scope, description);
        let refusal = refusal.param("scope_challenge", &signed).by(&self.settings.resource);
        Ok(Stop::Challenged { signed, refusal })
    }

    /// Runs `duty` even if the agent hangs up, and makes a shutdown wait for it.
    pub fn run_detached<T: Send + 'static>(
        &self,
        duty: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = Result<T, Refusal>> {
        // Boxed at once, since each step on the way to its task would copy it.
        let done = self.shutdown.duties.spawn(Box::pin(duty).in_current_span());
        done.map_err(|_| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the API failed"))
    }

    fn now(&self) -> Timestamp {
        self.db.clock().now()
    }
}
