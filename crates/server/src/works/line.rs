//! An instance with all above it, which is what every question about it needs.

use jiff::Timestamp;
use sayso_db::Sql;
use sayso_protocol::ending::EndReason;
use sayso_protocol::token::{AccessClaims, Chain};
use sayso_protocol::{ErrorCode, Identifier};
use serde_json::{Value, json};

use super::{Record, store};
use crate::error::{Error, Result};
use crate::party::Party;
use crate::tokens;

#[derive(Clone)]
pub struct Line {
    /// The work first.
    above: Vec<Record>,
    pub own: Record,
}

impl Line {
    pub(super) fn new(parent: Option<Self>, own: Record) -> Self {
        let above = parent.into_iter().flat_map(|it| it.above.into_iter().chain([it.own]));
        Self { above: above.collect(), own }
    }

    pub async fn find(sql: &mut Sql, id: &str) -> Result<Option<Self>> {
        // The id may be an agent's own invention, and PostgreSQL fails on a NUL.
        if id.contains('\0') {
            return Ok(None);
        }
        let mut above = store::with_ancestors(sql, id).await?;
        Ok(above.pop().map(|own| Self { above, own }))
    }

    /// Leaves out those whose records have been pruned. `None` if that is every one of them.
    pub async fn all(sql: &mut Sql, ids: &[String]) -> Result<Option<Vec<Self>>> {
        let mut lines = Vec::new();
        for id in ids {
            lines.extend(Self::find(sql, id).await?);
        }
        Ok((lines.is_empty() == ids.is_empty()).then_some(lines))
    }

    /// The instance that `resource` knows by `reference`.
    pub async fn at(sql: &mut Sql, reference: &str, resource: &Identifier) -> Result<Option<Self>> {
        match store::id_of(sql, reference, resource).await? {
            Some(id) => Self::find(sql, &id).await,
            None => Ok(None),
        }
    }

    /// The instances in a token that this server signed.
    pub async fn of_token(sql: &mut Sql, claims: &AccessClaims) -> Result<Vec<Self>> {
        let mut lines = Vec::new();
        for chain in &claims.chains {
            let named = chain.refs.last().zip(tokens::audience(claims));
            let (reference, resource) = named.ok_or_else(missing)?;
            lines.push(Self::at(sql, reference, &resource).await?.ok_or_else(missing)?);
        }
        Ok(lines)
    }

    /// The work first.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.above.iter().chain([&self.own])
    }

    pub fn work(&self) -> &Record {
        self.above.first().unwrap_or(&self.own)
    }

    /// 0 for a work.
    pub fn depth(&self) -> usize {
        self.above.len()
    }

    pub fn ending(&self, now: Timestamp) -> Option<EndReason> {
        self.records().find_map(|record| record.ending(now))
    }

    /// `code` is the error that the request at hand gets if it has ended.
    pub fn require_active(&self, now: Timestamp, code: ErrorCode) -> Result<()> {
        self.ending(now).map_or(Ok(()), |reason| Err(Error::Ended(code, reason)))
    }

    pub fn is_at(&self, resource: &Identifier) -> bool {
        self.own.place(resource).is_some()
    }

    pub fn chain(&self, resource: &Identifier) -> Chain {
        let references = self.instances(resource).map(|(reference, _)| reference);
        let is_by_person = matches!(self.work().approver, Party::Person(_));
        Chain::new(references.collect(), is_by_person, self.work().expires_at)
    }

    /// Each instance in the line as `resource` sees it, under its reference there.
    pub fn instances(&self, resource: &Identifier) -> impl Iterator<Item = (String, Value)> {
        let work_ref = self.work().place(resource).map(|place| &place.reference);
        self.records().filter_map(move |record| {
            let mut content = record.content.clone();
            if let (Some(members), Some(_)) = (content.as_object_mut(), &record.parent_id) {
                members.insert("work_ref".to_owned(), json!(work_ref));
            }
            Some((record.place(resource)?.reference.clone(), content))
        })
    }

    /// Its element of `authorization_details` in a token for `resource`.
    pub fn details(&self, resource: &Identifier) -> Option<Value> {
        self.instances(resource).last().map(|(_, content)| content)
    }

    /// The token's `sub`: the person, or else the client whose work it is.
    pub fn subject(&self) -> &str {
        self.own.sub.as_ref().unwrap_or(&self.work().client_id)
    }

    /// The `act` claim, if it has changed hands: the holder outermost, and the first agent inmost.
    pub fn actors(&self) -> Option<Value> {
        let mut holders: Vec<_> = self.records().map(|record| &record.client_id).collect();
        holders.dedup();
        let (first, later) = holders.split_first().filter(|(_, later)| !later.is_empty())?;
        Some(later.iter().fold(json!({"sub": first}), |act, sub| json!({"sub": sub, "act": act})))
    }
}

fn missing() -> Error {
    Error::internal("an instance is missing from the database")
}
