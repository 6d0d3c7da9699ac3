//! An authenticated agent, and the instances that it holds.

use std::collections::BTreeSet;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use sayso_bounds::Instance;
use sayso_protocol::token::{AccessClaims, Person};
use tokio::sync::OnceCell;

use super::plan::Covers;

/// An agent whose token has passed every check.
#[derive(Clone)]
pub struct Caller(pub(crate) Arc<Token>);

impl Caller {
    pub(crate) fn new(token: &str, claims: AccessClaims) -> Self {
        let (lineages, default_work) = (OnceCell::new(), ArcSwapOption::empty());
        Self(Arc::new(Token {
            compact: token.into(),
            claims,
            lineages,
            default_work,
            person: ArcSwapOption::empty(),
            covers: ArcSwapOption::empty(),
        }))
    }

    /// The agent.
    pub fn client_id(&self) -> &str {
        &self.0.claims.client_id
    }

    /// The person that the agent acts for, or else the client whose authority it uses.
    pub fn subject(&self) -> &str {
        &self.0.claims.sub
    }

    /// The person that the agent acts for, if any.
    pub fn person(&self) -> Option<&str> {
        self.0.claims.person()
    }

    /// The person's language, where the server knows it.
    pub fn locale(&self) -> Option<&str> {
        self.0.claims.locale.as_deref()
    }

    pub(crate) fn token(&self) -> &str {
        &self.0.compact
    }

    pub(crate) fn claims(&self) -> &AccessClaims {
        &self.0.claims
    }

    /// The agent and those that delegated to it, sorted.
    pub(crate) fn agents(&self) -> Vec<String> {
        let chain = std::iter::successors(self.claims().act.as_ref(), |it| it.get("act"));
        let named = chain.filter_map(|it| it.get("sub")?.as_str()).chain([self.client_id()]);
        let of_step = self.claims().step.iter().flat_map(|it| &it.delegators);
        BTreeSet::from_iter(named.chain(of_step.map(String::as_str)))
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    /// The name under which a token that is good once is spent.
    pub(crate) fn one_use_id(&self) -> Option<[&str; 2]> {
        let claims = self.claims();
        claims.step.as_ref()?.digest.as_ref().map(|_| ["approved token", &claims.jti])
    }
}

pub(crate) struct Token {
    pub compact: Arc<str>,
    claims: AccessClaims,
    /// Filled in when a bounded rule first needs them.
    pub lineages: OnceCell<Vec<Lineage>>,
    pub default_work: ArcSwapOption<Caller>,
    /// With the time until which it is believed.
    pub person: ArcSwapOption<(Arc<Person>, Timestamp)>,
    pub covers: ArcSwapOption<(Arc<Covers>, Timestamp)>,
}

/// A caller with no token, for trying a rule out. It must never reach an enforcer.
pub fn unchecked_caller(claims: AccessClaims) -> Caller {
    Caller::new("", claims)
}

/// An instance and its ancestors.
pub struct Lineage {
    pub type_id: Option<String>,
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

    /// A work that a person approved. With `None`, one that covers anything. For trying a rule out.
    pub fn assumed(work: Option<Instance>) -> Self {
        let links = Ok(Vec::from_iter(work.map(|it| (String::new(), it))));
        Self { type_id: None, links, is_confirmed: true, work_ends_at: None }
    }
}
