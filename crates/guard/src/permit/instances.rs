//! The instances behind a token: in the token itself, by one introspection, or the default work of
//! its connection. They are kept with the token, and go when it does.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use sayso_protocol::token::LineageClaim;
use serde_json::Value;

use super::Enforcer;
use crate::decide::DefaultWork;
use crate::decide::caller::{Caller, Lineage};
use crate::decide::refusal::Refusal;

impl Enforcer {
    pub(crate) async fn lineages<'a>(&self, caller: &'a Caller) -> Result<&'a [Lineage], Refusal> {
        let resolve = async || {
            let claims = caller.claims();
            let inline = claims.lineages.iter().zip(&claims.authorization_details);
            let mut known: BTreeMap<String, Value> = inline
                .filter_map(|(claim, instance)| {
                    Some((claim.refs.last()?.clone(), instance.clone()))
                })
                .collect();
            if !claims
                .lineages
                .iter()
                .flat_map(|claim| &claim.refs)
                .all(|it| known.contains_key(it))
            {
                known = Box::pin(self.introspect(caller)).await?.instances;
            }
            Ok::<_, Refusal>(
                claims.lineages.iter().map(|claim| self.lineage(claim, &known)).collect(),
            )
        };
        Ok(caller.0.lineages.get_or_try_init(resolve).await?)
    }

    fn lineage(&self, claim: &LineageClaim, known: &BTreeMap<String, Value>) -> Lineage {
        let link = |reference: &String| {
            let json = known.get(reference).ok_or("the server did not supply it")?;
            let instance = self.settings.types.instance(json).map_err(|why| why.to_string())?;
            Ok((reference.clone(), instance))
        };
        let own = claim.refs.last().and_then(|reference| known.get(reference));
        Lineage {
            type_id: own.and_then(|json| json.get("type")?.as_str()).map(str::to_owned),
            // Never an empty list, which a decision would take to cover anything, free of charge.
            links: own.map_or(Err("the server did not supply it".to_owned()), |_| {
                claim.refs.iter().map(link).collect()
            }),
            is_confirmed: claim.confirmed,
            work_ends_at: claim.until.and_then(|second| Timestamp::from_second(second).ok()),
        }
    }

    /// The caller with its connection's default work, if its token holds no instance and the person
    /// has given one. The server gives a token for that, which the agent never sees.
    pub(crate) async fn with_default_work(
        &self,
        caller: &Caller,
    ) -> Result<(Caller, DefaultWork), Refusal> {
        let claims = caller.claims();
        let is_plain = claims.lineages.is_empty() && claims.step.is_none();
        if self.settings.default_work.is_none() || !is_plain || claims.person().is_none() {
            return Ok((caller.clone(), DefaultWork::NotOffered));
        }
        // A renewal ends the kept token, so the new work is fetched.
        if let Some(kept) = caller.0.default_work.load_full()
            && self.require_live(&kept).await.is_ok()
        {
            return Ok((Caller::clone(&kept), DefaultWork::Offered));
        }
        let work = Box::pin(self.issuer.default_work(caller.token()))
            .await
            .map_err(Refusal::unavailable)?;
        let Some(token) = work.access_token else {
            return Ok((
                caller.clone(),
                work.ended.map_or(DefaultWork::Offered, DefaultWork::Ended),
            ));
        };
        let bounded = Box::pin(self.verify(&token)).await?;
        caller.0.default_work.store(Some(Arc::new(bounded.clone())));
        Ok((bounded, DefaultWork::Offered))
    }
}
