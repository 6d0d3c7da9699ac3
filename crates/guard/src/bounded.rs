//! Keeping a request within a work: is it inside every bound, and is there enough left?

use bytes::Bytes;
use http::Request;
use jiff::{SignedDuration, Timestamp};
use sayso_bounds::{Behaviour, Charge, Profile};
use sayso_protocol::ending::EndReason;
use sayso_protocol::held::budget_page;
use serde_json::{Value, json};

use crate::enforce::{Permit, other_request};
use crate::ledger::{self, Bill, Shortfall};
use crate::refusal::BUDGET_URI;
use crate::step::Cover;
use crate::tokens::Lineage;
use crate::{Bounded, Caller, Core, Refusal, Settings};

/// How long the instance that a denial suggests would last.
const SUGGESTION_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

impl Core {
    pub(crate) async fn permit_bounded(
        &self,
        caller: &Caller,
        request: &Request<Bytes>,
        bounded: &Bounded,
    ) -> Result<Permit, Refusal> {
        let Bounded { profile: profile_name, behaviour, step, beyond, is_held, is_paid } = bounded;
        let beyond = beyond.as_ref().filter(|_| *is_held);
        let step = step.as_ref().or(beyond.filter(|_| caller.claims().step.is_some()));
        let profile = self.settings.profile(profile_name)?;
        let behaviour = behaviour.clone().location(self.settings.resource.clone());
        let own_limits = self.settings.own_limits(&behaviour, self.now())?;
        let unapproved = step.filter(|step| !step.is_allowed(caller, request));
        if step.is_none() && caller.claims().step.is_some() {
            return Err(other_request());
        }
        let is_approved = caller.one_use_id().is_some() && unapproved.is_none();
        let can_renew = self.could_have_default_work(caller);
        let (caller, budget_ended) = &self.with_default_work(caller).await?;

        let mut denial = None;
        for lineage in
            self.lineages(caller).await?.iter().filter(|it| it.is_of(behaviour.type_id()))
        {
            let bill = match self.judge(lineage, &behaviour, profile, &own_limits) {
                Ok(_) if *is_paid => Bill::new(None),
                Ok(bill) => bill,
                Err(refusal) => {
                    denial.get_or_insert(refusal);
                    continue;
                }
            };
            self.require_context(caller, profile_name, is_approved)?;
            ledger::recover(self, &bill).await?;
            let shortfall = match unapproved {
                // Nobody is asked about a step that could not be paid for.
                Some(step) => {
                    let cover = Cover::Instance(lineage.reference());
                    match bill.shortfall(&mut self.db.read()).await.map_err(Refusal::unavailable)? {
                        None => return Err(self.challenge(caller, request, step, cover).await),
                        Some(shortfall) => shortfall,
                    }
                }
                None if bill.is_empty() && caller.one_use_id().is_none() => {
                    return Ok(Permit(None));
                }
                None => {
                    let tx = self.begin_spending(caller).await?;
                    let reserved = ledger::reserve(self, tx, &bill, caller, request).await;
                    match reserved.map_err(Refusal::unavailable)? {
                        Ok(reservation) => return Ok(Permit(reservation)),
                        Err(shortfall) => shortfall,
                    }
                }
            };
            denial = Some(over_budget(&shortfall));
        }
        let covering = self.settings.covering(&behaviour, profile, self.now());
        if let (Some(step), Some(instance), false) = (beyond, &covering, is_approved) {
            self.require_context(caller, profile_name, false)?;
            let cover = Cover::OneUse(instance.clone());
            return Err(self.challenge(caller, request, step, cover).await);
        }
        let mut denial = denial.or(budget_ended.map(Refusal::budget_ended)).unwrap_or_else(|| {
            let needed = behaviour.type_id();
            Refusal::out_of_bounds(format!("this needs an approved work of the type `{needed}`"))
        });
        // Any guidance invites the agent to ask for what the person has just taken away.
        if *budget_ended == Some(EndReason::Withdrawn) {
            return Err(denial);
        }
        if can_renew {
            let page = budget_page(caller.client_id(), &self.settings.resource);
            denial = denial.member(BUDGET_URI, self.issuer.id().join(&page).into());
        }
        Err(self.guided(denial, profile_name).suggest(covering))
    }

    fn guided(&self, denial: Refusal, profile_name: &str) -> Refusal {
        denial.param("schema_profile_uri", self.profile_url(profile_name))
    }

    /// The scopes and claims that a profile requires.
    fn require_context(
        &self,
        caller: &Caller,
        profile_name: &str,
        is_approved: bool,
    ) -> Result<(), Refusal> {
        let (claims, profile) = (caller.claims(), self.settings.profile(profile_name)?);
        // A token approved for this very request has only its step's scope, but its challenge was
        // issued past this check.
        if !is_approved && !profile.required_scope.iter().all(|it| claims.scope.contains(it)) {
            let scope = profile.required_scope.join(" ");
            return Err(Refusal::insufficient_scope(
                scope,
                "the token lacks a scope that this needs",
            ));
        }
        let is_missing = |name: &&String| json!(claims).get(name).is_none_or(Value::is_null);
        let Some(name) = profile.required_claims.iter().find(is_missing) else { return Ok(()) };
        let denial = Refusal::out_of_bounds(format!("the token lacks the claim `{name}`"));
        Err(self.guided(denial, profile_name))
    }

    /// Checks the instance and every ancestor, and says what each would be charged.
    fn judge(
        &self,
        lineage: &Lineage,
        behaviour: &Behaviour,
        profile: &Profile,
        own_limits: &[Charge],
    ) -> Result<Bill, Refusal> {
        let links = lineage.links.as_ref().map_err(|why| {
            Refusal::out_of_bounds(format!("the token's instance cannot be read: {why}"))
        })?;
        let mut bill = Bill::new(lineage.work_ends_at);
        for (reference, instance) in links {
            bill.add(
                reference,
                instance.evaluate(behaviour, self.now()).map_err(Refusal::out_of_bounds)?,
            );
        }
        let (Some((work, _)), Some((_, own))) = (links.first(), links.last()) else {
            return Err(Refusal::out_of_bounds("the token's instance has no reference"));
        };
        profile.check(own).map_err(Refusal::out_of_bounds)?;
        if profile.confirmation_required && !lineage.is_confirmed {
            return Err(Refusal::out_of_bounds("this needs a work that a person has approved"));
        }
        bill.add(work, own_limits.to_vec());
        Ok(bill)
    }
}

impl Settings {
    pub(crate) fn profile(&self, name: &str) -> Result<&Profile, Refusal> {
        let unknown = || Refusal::unavailable(format!("there is no profile `{name}`"));
        self.profiles.get(name).ok_or_else(unknown)
    }

    /// The resource's own rules. No token can lift them, so their refusal offers no guidance.
    pub(crate) fn own_limits(
        &self,
        behaviour: &Behaviour,
        now: Timestamp,
    ) -> Result<Vec<Charge>, Refusal> {
        let never = |why| Refusal::out_of_bounds(format!("this API never allows it: {why}"));
        if self.denied_actions.iter().any(|action| action == behaviour.action()) {
            return Err(never(format!("the action `{}` is denied", behaviour.action())));
        }
        let mut limits = Vec::new();
        for guardrail in &self.guardrails {
            limits
                .extend(guardrail.evaluate(behaviour, now).map_err(|why| never(why.to_string()))?);
        }
        match limits.iter().find(|charge| charge.amount > charge.limit) {
            Some(it) => {
                Err(never(format!("`boundary.{}` is at most {}", it.field, it.render(it.limit))))
            }
            None => Ok(limits),
        }
    }

    /// The narrowest instance that would clear the denial, if there is one.
    pub(crate) fn covering(
        &self,
        behaviour: &Behaviour,
        profile: &Profile,
        now: Timestamp,
    ) -> Option<Value> {
        let schema_type = self.types.get(behaviour.type_id())?;
        let instance = schema_type.covering(behaviour, now, SUGGESTION_LIFETIME)?;
        profile.check(&instance).ok().map(|()| instance.to_json())
    }
}

pub(crate) fn over_budget(Shortfall { charge, left }: &Shortfall) -> Refusal {
    let until = charge.period.map(|(_, end)| format!(" until {end}")).unwrap_or_default();
    let description = format!(
        "`boundary.{}`: this needs {}, and {} is left{until}",
        charge.field,
        charge.render(charge.amount),
        charge.render(*left),
    );
    Refusal::out_of_bounds(description)
        .member("sayso_remaining", json!({&charge.field: charge.to_json(*left)}))
}
