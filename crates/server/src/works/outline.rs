//! Instances without their bounds, which is all that ending them needs. Whoever ends them holds
//! locks, and an agent can make thousands of large tasks.

use sayso_db::{FromRow, Json, Row, Sql, Tx};

use super::{Place, Record};
use crate::error::Result;
use crate::pages;
use crate::party::Party;

/// The fields are those of a [`Record`].
pub struct Outline {
    pub id: String,
    pub parent_id: Option<String>,
    pub client_id: String,
    pub sub: Option<String>,
    pub principal: String,
    pub approver: Party,
    pub evidence_ref: String,
    pub places: Vec<Place>,
}

/// Those that have not themselves ended, though something above them may have.
macro_rules! open {
    ($($condition:expr),+) => {
        concat!(
            "SELECT id, parent_id, client_id, sub, principal, approver, evidence_ref, places
             FROM instances AS own WHERE ",
            $($condition),+,
            " AND ended_at IS NULL AND expires_at > $1 ORDER BY id"
        )
    };
}

/// A work, or the copy that a delegate was handed. The rest of what a client holds is below these.
macro_rules! is_topmost {
    () => {
        " AND (parent_id IS NULL
             OR client_id <> (SELECT client_id FROM instances WHERE id = own.parent_id))"
    };
}

impl FromRow for Outline {
    fn from_row(row: &mut Row) -> sayso_db::Result<Self> {
        let (id, parent_id, client_id, sub) = row.take()?;
        let (principal, approver, evidence_ref, Json(places)) = row.take()?;
        Ok(Self { id, parent_id, client_id, sub, principal, approver, evidence_ref, places })
    }
}

impl Outline {
    pub(super) fn wake_other_approver(&self, tx: &mut Tx) {
        if self.parent_id.is_none() && !self.approver.is_person(&self.principal) {
            pages::wake(tx, &self.approver);
        }
    }
}

impl Record {
    pub fn outline(&self) -> Outline {
        Outline {
            id: self.id.clone(),
            parent_id: self.parent_id.clone(),
            client_id: self.client_id.clone(),
            sub: self.sub.clone(),
            principal: self.principal.clone(),
            approver: self.approver.clone(),
            evidence_ref: self.evidence_ref.clone(),
            places: self.places.clone(),
        }
    }
}

pub(super) async fn all_open_works(sql: &mut Sql) -> Result<Vec<Outline>> {
    Ok(sql.all(open!("parent_id IS NULL"), &[&sql.now()]).await?)
}

pub async fn open_works_of(sql: &mut Sql, principal: &str) -> Result<Vec<Outline>> {
    Ok(sql.all(open!("parent_id IS NULL AND principal = $2"), &[&sql.now(), &principal]).await?)
}

pub async fn open_works_from(sql: &mut Sql, approval_id: &str) -> Result<Vec<Outline>> {
    let query = open!("parent_id IS NULL AND evidence_ref = $2");
    Ok(sql.all(query, &[&sql.now(), &approval_id]).await?)
}

pub(super) async fn topmost_held_by(sql: &mut Sql, client_id: &str) -> Result<Vec<Outline>> {
    Ok(sql.all(open!("client_id = $2", is_topmost!()), &[&sql.now(), &client_id]).await?)
}

/// In one person's name.
pub async fn topmost_for(sql: &mut Sql, principal: &str) -> Result<Vec<Outline>> {
    let query = open!(
        "work_id IN (
             SELECT id FROM instances
             WHERE parent_id IS NULL AND principal = $2 AND ended_at IS NULL AND expires_at > $1
         )",
        is_topmost!()
    );
    Ok(sql.all(query, &[&sql.now(), &principal]).await?)
}
