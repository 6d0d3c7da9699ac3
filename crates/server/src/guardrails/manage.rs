//! What an operator does with guardrails.

use sayso_bounds::{Guardrail, Types};
use sayso_db::Db;
use sayso_protocol::secret;

use super::{New, Reach, Standing, store};
use crate::error::AdminError;
use crate::party::Party;
use crate::{GuardrailSettings, locks, retry};

/// Adds an administrative guardrail. Returns its id, and how many works it ended.
pub async fn add_guardrail(
    db: &Db,
    types: &Types,
    settings: &GuardrailSettings,
    guardrail: &Guardrail,
    replaces: Option<&str>,
) -> Result<(String, usize), AdminError> {
    retry::on_conflict(|| try_add(db, types, settings, guardrail, replaces)).await
}

async fn try_add(
    db: &Db,
    types: &Types,
    settings: &GuardrailSettings,
    guardrail: &Guardrail,
    replaces: Option<&str>,
) -> Result<(String, usize), AdminError> {
    let mut tx = db.write().await?;
    locks::all_works(&mut tx).await?;
    if let Some(id) = replaces {
        let old = store::find(&mut tx, id).await?.ok_or_else(|| unknown(id))?;
        let same_type = old.guardrail.get("type") == guardrail.to_json().get("type");
        if old.applies_to != Reach::Everyone || !same_type {
            let rule = "a guardrail can replace only an administrative one of its own type";
            return Err(AdminError::Refused(rule.to_owned()));
        }
    }
    let (id, reach) = (secret::id(), &Reach::Everyone);
    let new = New { id, guardrail, reach, proposer: None, approver: &Party::Operator, replaces };
    let ended = new.take_effect(&mut tx, types, settings).await?;
    tx.commit().await?;
    Ok((new.id, ended))
}

pub async fn list_guardrails(db: &Db) -> Result<Vec<Standing>, AdminError> {
    Ok(store::all(&mut db.read()).await?)
}

pub async fn remove_guardrail(db: &Db, id: &str) -> Result<(), AdminError> {
    let mut tx = db.write().await?;
    let standing = store::find(&mut tx, id).await?.ok_or_else(|| unknown(id))?;
    if !standing.remove(&mut tx, &Party::Operator).await? {
        return Err(unknown(id));
    }
    Ok(tx.commit().await?)
}

fn unknown(id: &str) -> AdminError {
    AdminError::Refused(format!(
        "no guardrail in effect has the id `{id}`; see `sayso guardrail list`"
    ))
}
