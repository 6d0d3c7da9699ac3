//! The instances behind a token: from the token itself, or by one introspection. They are kept
//! with the token, and go when it does.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sayso_bounds::Instance;
use sayso_protocol::token::Chain;
use serde_json::Value;

use super::Caller;
use crate::{Core, Refusal};

/// An instance and its ancestors.
pub struct Lineage {
    type_id: Option<String>,
    /// The work first, each with its reference. An instance that cannot be read permits nothing.
    pub links: Result<Vec<(String, Instance)>, String>,
    pub is_confirmed: bool,
    pub work_ends_at: Option<Timestamp>,
}

impl Lineage {
    /// One of unknown type could be of any, and then gives its reason for a denial.
    pub fn is_of(&self, type_id: &str) -> bool {
        self.type_id.as_ref().is_none_or(|own| own == type_id)
    }

    pub fn reference(&self) -> Option<&str> {
        self.links.as_ref().ok()?.last().map(|(reference, _)| reference.as_str())
    }
}

impl Core {
    pub(crate) async fn lineages<'a>(&self, caller: &'a Caller) -> Result<&'a [Lineage], Refusal> {
        let resolve = async || {
            let claims = caller.claims();
            let inline = claims.chains.iter().zip(&claims.authorization_details);
            let mut known: BTreeMap<String, Value> = inline
                .filter_map(|(chain, instance)| {
                    Some((chain.refs.last()?.clone(), instance.clone()))
                })
                .collect();
            if !claims.chains.iter().flat_map(|chain| &chain.refs).all(|it| known.contains_key(it))
            {
                known = self.introspect(caller).await?.instances;
            }
            Ok::<_, Refusal>(
                claims.chains.iter().map(|chain| self.lineage(chain, &known)).collect(),
            )
        };
        Ok(caller.0.lineages.get_or_try_init(resolve).await?)
    }

    fn lineage(&self, chain: &Chain, known: &BTreeMap<String, Value>) -> Lineage {
        let link = |reference: &String| {
            let json = known.get(reference).ok_or("the server did not supply it")?;
            let instance = self.settings.types.instance(json).map_err(|why| why.to_string())?;
            Ok((reference.clone(), instance))
        };
        let own = chain.refs.last().and_then(|reference| known.get(reference));
        Lineage {
            type_id: own.and_then(|json| json.get("type")?.as_str()).map(str::to_owned),
            links: chain.refs.iter().map(link).collect(),
            is_confirmed: chain.confirmed,
            work_ends_at: chain.until.and_then(|second| Timestamp::from_second(second).ok()),
        }
    }
}
