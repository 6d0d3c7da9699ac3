//! Where a person can be reached, and the groups that policy knows them by.

use sayso_db::{Db, Sql, Tx};
use sayso_protocol::text;

use super::Person;
use crate::admission;
use crate::error::{AdminError, Result};
use crate::party::Party;

const MAX_GROUP_CHARS: usize = 200;

/// What to change. `None` keeps what is there, and an empty value clears it.
#[derive(Default)]
pub struct Profile {
    pub email: Option<String>,
    pub phone: Option<String>,
    pub groups: Option<Vec<String>>,
}

impl Profile {
    pub fn check(&self) -> Result<(), AdminError> {
        let refuse = |rule: &str| Err(AdminError::Refused(rule.to_owned()));
        let is_email = |it: &str| it.is_empty() || it.parse::<lettre::Address>().is_ok();
        if !self.email.as_deref().is_none_or(is_email) {
            return refuse("an email address looks like alice@example.com");
        }
        let is_number =
            |it: &str| (7..=15).contains(&it.len()) && it.bytes().all(|it| it.is_ascii_digit());
        let is_phone = |it: &str| it.is_empty() || it.strip_prefix('+').is_some_and(is_number);
        if !self.phone.as_deref().is_none_or(is_phone) {
            return refuse("a phone number is a plus and 7 to 15 digits, like +15555550100");
        }
        let is_name = |it: &String| !it.is_empty() && text::plain(it, MAX_GROUP_CHARS) == *it;
        if !self.groups.iter().flatten().all(is_name) {
            return refuse(&format!(
                "a group's name is one line of 1 to {MAX_GROUP_CHARS} characters"
            ));
        }
        Ok(())
    }

    pub(super) async fn apply(&self, tx: &mut Tx, person: &Person, by: &Party) -> Result<()> {
        self.store(tx, &person.sub).await?;
        let changes = [
            self.email.as_ref().map(|email| format!("email “{email}”")),
            self.phone.as_ref().map(|phone| format!("phone “{phone}”")),
            self.groups.as_ref().map(|groups| format!("groups “{}”", groups.join(", "))),
        ];
        let changes = changes.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let summary = format!("{}: {changes}", person.username);
        super::record(tx, "user.changed", by, &person.sub, summary).await
    }

    async fn store(&self, tx: &mut Tx, sub: &str) -> Result<()> {
        tx.execute(
            "UPDATE people SET email = NULLIF(COALESCE($2, email), ''),
                 phone = NULLIF(COALESCE($3, phone), '')
             WHERE sub = $1",
            &[&sub, &self.email, &self.phone],
        )
        .await?;
        let Some(groups) = &self.groups else { return Ok(()) };
        admission::note_change(tx, sub).await?;
        tx.execute("DELETE FROM memberships WHERE sub = $1", &[&sub]).await?;
        for group in groups {
            let join =
                "INSERT INTO memberships (sub, group_name) VALUES ($1, $2) ON CONFLICT DO NOTHING";
            tx.execute(join, &[&sub, group]).await?;
        }
        Ok(())
    }
}

pub async fn set_profile(db: &Db, username: &str, profile: &Profile) -> Result<(), AdminError> {
    profile.check()?;
    let mut tx = db.write().await?;
    let person = super::require_named(&mut tx, username).await?;
    profile.apply(&mut tx, &person, &Party::Operator).await?;
    Ok(tx.commit().await?)
}

pub async fn groups(sql: &mut Sql, sub: &str) -> Result<Vec<String>> {
    let query = "SELECT group_name FROM memberships WHERE sub = $1 ORDER BY group_name";
    Ok(sql.all(query, &[&sub]).await?)
}

/// The `sub` of each member who is not disabled.
pub async fn members(sql: &mut Sql, group: &str) -> Result<Vec<String>> {
    let query = "SELECT sub FROM memberships JOIN people USING (sub)
                 WHERE group_name = $1 AND disabled_at IS NULL ORDER BY sub";
    Ok(sql.all(query, &[&group]).await?)
}
