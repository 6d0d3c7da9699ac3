//! Settling a charge of unknown outcome, by asking the API what came of it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use sayso_db::Db;
use sayso_guard::internal::{Charge, referenced, settle, take_due};
use sayso_guard::{Billing, Outcome};
use sayso_net::Outbound;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::pipeline::facts::lookup::LookupSource;
use crate::pipeline::facts::sources::Sources;
use crate::pipeline::reader::Reader;
use crate::rules::api::Api;
use crate::rules::template::Selector;
use crate::upstream::account::Accounts;
use crate::upstream::identity::Remembered;
use crate::upstream::mcp::{Server, queries};
use crate::upstream::{Agent, NotFound, http};

const INTERVAL: Duration = Duration::from_secs(1);
/// A longer value may be cut short by the API.
const MAX_PLAIN_BYTES: usize = 40;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// It is stored with the charge, so its members are part of the data format.
#[derive(Serialize, Deserialize)]
pub struct Check {
    target: String,
    select: Option<Selector>,
    /// In seconds. `None` if finding nothing proves nothing.
    release_after: Option<u64>,
    reader: Reader,
    identity: Remembered,
    /// In a group, the server to ask.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    server: Option<String>,
}

impl Check {
    /// `None` if the rule has no lookup, or the request lacks its values.
    pub fn of(sources: &Sources<'_>, reader: &Reader, link: &impl LookupSource) -> Option<Self> {
        let reconcile = sources.route.settlement.reconcile.as_ref()?;
        // The agent chooses the value, and could choose one that the API stores otherwise.
        let is_plain = |it: &&Selector| {
            let has_plain_bytes =
                |it: &str| it.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
            sources
                .text(it, None)
                .is_ok_and(|it| it.len() <= MAX_PLAIN_BYTES && has_plain_bytes(&it))
        };
        Some(Self {
            target: reconcile.lookup.target(sources, None).ok()?,
            select: reconcile.select.clone(),
            release_after: reconcile
                .lookup
                .selectors()
                .iter()
                .all(is_plain)
                .then_some(reconcile.after.as_secs()),
            reader: reader.clone(),
            identity: link.identity()?.remembered(),
            server: link.api().member.clone(),
        })
    }
}

pub struct Reconciler {
    pub api: Arc<Api>,
    pub db: Db,
    pub outbound: Outbound,
    /// The API itself, or else each server of its group.
    pub places: Vec<Place>,
}

pub struct Place {
    pub accounts: Option<Arc<Accounts>>,
    pub mcp: Option<Arc<Server>>,
}

impl Reconciler {
    pub async fn run(self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let due = take_due(&self.db, &self.api.resource).await.unwrap_or_default();
            for (charge, result) in
                due.iter().zip(join_all(due.iter().map(|it| self.check(it))).await)
            {
                if let Err(error) = result {
                    tracing::warn!(api = self.api.name, charge = charge.id, %error, "a charge could not be looked up");
                }
            }
        }
    }

    async fn check(&self, charge: &Charge) -> Result<(), Failure> {
        let check = Check::deserialize(charge.record.check.as_ref().unwrap_or_default())?;
        let subject = charge.record.subject.clone();
        let is_it = |it: &&Place| {
            it.mcp.as_ref().and_then(|it| it.api.member.as_ref()) == check.server.as_ref()
        };
        let place = self.places.iter().find(is_it).ok_or("its server is no longer served")?;
        let identity = check
            .identity
            .recall(place.accounts.as_ref(), &subject)
            .await
            .map_err(|it| it.words)?;
        let asked_at = self.db.clock().now();
        let answer = match &place.mcp {
            Some(server) => {
                let owner = Agent { client_id: "sayso".to_owned(), subject };
                queries::look_up_alone(Arc::clone(server), (owner, identity), &check.target).await?
            }
            None => http::look_up(&self.api, &self.outbound, &identity, &check.target).await?,
        };
        let found = match (&answer, &check.select) {
            (Ok(answer), Some(select)) if select.reaches(answer) => select.select(answer),
            (Ok(_), Some(_)) => return Err("its lookup's answer lacks what `select` names".into()),
            (Ok(answer), None) => Vec::from_iter(
                Some(answer).filter(|it| it.as_array().is_none_or(|it| !it.is_empty())),
            ),
            (Err(NotFound(got)), _) if got.starts_with("404") || got.starts_with("410") => {
                Vec::new()
            }
            (Err(NotFound(got)), _) => return Err(format!("its lookup got {got}").into()),
        };
        let is_late = |seconds| asked_at >= charge.answer_by + Duration::from_secs(seconds);
        let is_known = charge.reference.is_some() || charge.record.is_made;
        let (outcome, billing) = match found.as_slice() {
            [] if !is_known && check.release_after.is_some_and(is_late) => {
                (Outcome::Refused, Billing::default())
            }
            [] => return Ok(()),
            [only] if only.is_object() => {
                (Outcome::Done, self.billing(charge, &check.reader, only).await?)
            }
            _ => return Err("its lookup does not give one object; set `select`".into()),
        };
        Ok(settle(&self.db, &charge.id, (outcome, &billing), asked_at).await.map(drop)?)
    }

    /// The agent may have named an earlier purchase, so what is found never lowers the charge.
    async fn billing(
        &self,
        charge: &Charge,
        reader: &Reader,
        found: &Value,
    ) -> Result<Billing, Failure> {
        let mut billing = Billing::default();
        if let Some(reference) = reader.reference(found) {
            let whose = charge.principal.as_deref();
            let holder = referenced(&self.db, &self.api.resource, &reference, whose).await?;
            let is_new = holder.is_none_or(|it| it == charge.id);
            billing = if is_new { billing.reference(reference) } else { billing };
        }
        let billed = reader.billed(found).filter(|it| it.millionths() > charge.amount);
        Ok(billed.into_iter().fold(billing, Billing::billed))
    }
}
