//! Guardrails: ceilings on the instances that can be approved. Fitting one approves nothing.

mod manage;
mod page;
mod propose;
mod store;

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;
pub use manage::{add_guardrail, list_guardrails, remove_guardrail};
pub use page::{limit_form, remove, set_limit};
pub use propose::{Proposed, adopt, propose};
use sayso_bounds::{Guardrail, Instance, Invalid, Sum, Types};
use sayso_db::{Sql, Tx};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use store::of_person;

use crate::audit::Entry;
use crate::error::{Error, Result, invalid_request};
use crate::party::Party;
use crate::{GuardrailSettings, Server, locks, works};

/// Whose instances a guardrail bounds.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Everyone,
    /// Whatever this client holds.
    Client(String),
    /// Every work that uses this person's authority, for any agent.
    Person(String),
}

impl Reach {
    /// Locks the works that a client's proposal would bound, and `subs`, which has its person.
    pub(crate) async fn lock(&self, tx: &mut Tx, proposer: &str, subs: &[&str]) -> Result<()> {
        match self {
            Self::Everyone => locks::all_works(tx).await,
            Self::Client(client_id) => locks::works_of_client(tx, client_id, subs).await,
            Self::Person(_) => locks::client_for(tx, proposer, subs).await,
        }
    }

    /// The person and the client that it names.
    fn parties(&self) -> (Option<&str>, Option<&str>) {
        match self {
            Self::Everyone => (None, None),
            Self::Client(client_id) => (None, Some(client_id)),
            Self::Person(sub) => (Some(sub), None),
        }
    }
}

/// A guardrail in effect.
pub struct Standing {
    pub id: String,
    pub applies_to: Reach,
    /// The client that proposed it; `None` for one that an operator or the person set.
    pub proposer: Option<String>,
    pub guardrail: Value,
    pub created_at: Timestamp,
}

impl Standing {
    /// False if it was gone already.
    async fn remove(&self, tx: &mut Tx, by: &Party) -> Result<bool> {
        let is_first = store::end(tx, &self.id, None).await?;
        if is_first {
            let (sub, client_id) = self.applies_to.parties();
            let summary = store::headline(tx, self).await?;
            let entry = Entry::change(tx, "guardrail.removed", by, &self.id);
            entry.about(sub, client_id).saying(summary).record(tx).await?;
        }
        Ok(is_first)
    }

    /// One that can no longer be read blocks its type, until an operator removes it.
    fn read(&self, types: &Types) -> Result<Guardrail> {
        types.guardrail(&self.guardrail).map_err(|why| {
            Error::internal(format!("the guardrail {} no longer fits its type: {why}", self.id))
        })
    }

    fn exceeded(&self, why: &Invalid) -> Error {
        let owner = match self.applies_to {
            Reach::Everyone => "the administrator's",
            Reach::Client(_) => "this client's own",
            Reach::Person(_) => "the person's",
        };
        invalid_request(format!("{why}, under {owner} guardrail"))
    }
}

/// Refuses an instance that is not a subset of every guardrail in effect for it.
pub async fn check(
    server: &Server,
    sql: &mut Sql,
    instance: &Instance,
    client_id: &str,
    person: Option<&str>,
) -> Result<()> {
    let type_id = instance.schema_type().id();
    for standing in store::in_effect(sql, type_id, Some(client_id), person).await? {
        let fits = instance.within_guardrail(&standing.read(&server.types)?);
        fits.map_err(|why| standing.exceeded(&why))?;
    }
    Ok(())
}

/// Refuses the works of one request if together they exceed a guardrail.
pub async fn check_sum(
    server: &Server,
    sql: &mut Sql,
    instances: &[&Instance],
    client_id: &str,
    person: Option<&str>,
) -> Result<()> {
    if instances.len() < 2 {
        return Ok(());
    }
    let sum = Sum::of(instances.iter().copied());
    for type_id in BTreeSet::from_iter(instances.iter().map(|it| it.schema_type().id())) {
        for standing in store::in_effect(sql, type_id, Some(client_id), person).await? {
            let fits = sum.within_guardrail(&standing.read(&server.types)?);
            fits.map_err(|why| standing.exceeded(&why))?;
        }
    }
    Ok(())
}

/// The guardrails that [`check`] would apply.
pub async fn over(
    server: &Server,
    sql: &mut Sql,
    instance: &Instance,
    client_id: &str,
    person: Option<&str>,
) -> Result<Vec<Guardrail>> {
    let standing = store::in_effect(sql, instance.schema_type().id(), Some(client_id), person);
    standing.await?.iter().map(|it| it.read(&server.types)).collect()
}

/// A guardrail about to take effect.
struct New<'a> {
    id: String,
    guardrail: &'a Guardrail,
    reach: &'a Reach,
    proposer: Option<&'a str>,
    approver: &'a Party,
    replaces: Option<&'a str>,
}

impl New<'_> {
    /// Returns how many instances it ended. The caller has locked the works in its reach.
    async fn take_effect(
        &self,
        tx: &mut Tx,
        types: &Types,
        settings: &GuardrailSettings,
    ) -> Result<usize> {
        self.check(tx, types).await?;
        if let Some(old) = self.replaces
            && !store::end(tx, old, Some(&self.id)).await?
        {
            return Err(invalid_request(
                "`replaces` must name a guardrail that is still in effect",
            ));
        }
        store::insert(tx, self).await?;
        let (sub, client_id) = self.reach.parties();
        let headline = self.guardrail.describe(tx.now(), &TimeZone::UTC).headline;
        let entry = Entry::change(tx, "guardrail.added", self.approver, &self.id);
        entry.about(sub, client_id).saying(headline).record(tx).await?;
        if !settings.end_exceeding_works {
            return Ok(0);
        }
        works::end_exceeding(tx, types, self.guardrail, self.reach, self.approver).await
    }

    /// A client may propose to tighten the administrator's ceilings, never to pass them.
    async fn check(&self, sql: &mut Sql, types: &Types) -> Result<()> {
        works::require_unexpired(self.guardrail.ends_at(), sql.now())?;
        if self.proposer.is_none() {
            return Ok(());
        }
        for ceiling in store::in_effect(sql, self.guardrail.schema_type().id(), None, None).await? {
            let fits = self.guardrail.within_guardrail(&ceiling.read(types)?);
            fits.map_err(|why| ceiling.exceeded(&why))?;
        }
        Ok(())
    }
}
