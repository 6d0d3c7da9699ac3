//! The account that is kept in step with what the provider says.

use sayso_db::Tx;
use sayso_protocol::{secret, text};

use super::CompanySettings;
use super::claims::Claims;
use crate::admission;
use crate::error::Result;
use crate::party::Party;
use crate::people::{self, Profile, record};

const MAX_NAME_CHARS: usize = 80;

/// People can often choose their name at the provider. The random tag keeps them from taking
/// one that an account, a policy or an operator already means somebody else by.
fn username(claimed: &str, sub: &str) -> String {
    let name = people::normalized(&text::plain(claimed, usize::MAX));
    let name: String = name.chars().take(MAX_NAME_CHARS).collect();
    format!("{}#{sub:.8}", if name.is_empty() { "person" } else { &name })
}

/// The `sub` and epoch of this person's account, and whether it had to be made.
pub(super) async fn find_or_make(
    tx: &mut Tx,
    claims: &Claims,
    settings: &CompanySettings,
) -> Result<(String, i64, bool)> {
    let (new, now) = (secret::id(), tx.now());
    let username = username(claims.name(settings), &new);
    let (sub, epoch): (String, i64) = tx
        .one(
            "INSERT INTO people (sub, username, company_issuer, company_subject, created_at)
             VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (company_issuer, company_subject) DO UPDATE SET epoch = people.epoch
             RETURNING sub, epoch",
            &[&new, &username, &settings.issuer.as_str(), &claims.subject, &now],
        )
        .await?;
    let is_new = sub == new;
    if is_new {
        let summary = format!("{username}, from {}", settings.issuer);
        record(tx, "user.added", &Party::Server, &sub, summary).await?;
    }
    Ok((sub, epoch, is_new))
}

/// Stores what differs from the last login. Without a verified address, mail goes to the old one.
pub(super) async fn refresh(tx: &mut Tx, person: &people::Person, profile: Profile) -> Result<()> {
    let vouch = "UPDATE people SET company_email = $2
                 WHERE sub = $1 AND COALESCE(company_email, '') <> COALESCE($2, '')";
    if tx.execute(vouch, &[&person.sub, &profile.email]).await? == 1 {
        admission::note_change(tx, &person.sub).await?;
    }
    let mut held = people::groups(tx, &person.sub).await?;
    held.sort();
    let changes = Profile {
        email: profile.email.filter(|it| person.email.as_ref() != Some(it)),
        phone: None,
        groups: profile.groups.filter(|it| *it != held),
    };
    if changes.email.is_some() || changes.groups.is_some() {
        changes.apply(tx, person, &Party::Server).await?;
    }
    Ok(())
}
