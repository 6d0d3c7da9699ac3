//! What the provider says of a person, and the account that is kept in step with it.

use jiff::Timestamp;
use sayso_db::Tx;
use sayso_net::FetchError;
use sayso_protocol::{secret, text};
use serde_json::Value;

use super::CompanySettings;
use crate::error::Result;
use crate::party::Party;
use crate::people::{self, Profile, record};

const MAX_GROUPS: usize = 1000;
const MAX_SUBJECT_BYTES: usize = 255;
const MAX_NAME_CHARS: usize = 80;

pub(super) struct Claims {
    pub subject: String,
    pub auth_time: Option<Timestamp>,
    /// The ID token, and then UserInfo.
    pub sources: Vec<Value>,
}

impl Claims {
    /// A name that starts with a slash is a JSON Pointer.
    fn get(&self, name: &str) -> Option<&Value> {
        let found = self.sources.iter().filter_map(|source| match name.starts_with('/') {
            true => source.pointer(name),
            false => source.get(name),
        });
        found.into_iter().find(|value| !value.is_null())
    }

    pub fn are_complete(&self, settings: &CompanySettings) -> bool {
        let wanted = [&*settings.name_claim, &*settings.groups_claim, "email"];
        wanted.iter().all(|name| self.get(name).is_some())
    }

    /// Groups that cannot be told refuse the login, because a rule may forbid by group.
    pub fn profile(&self, settings: &CompanySettings) -> Result<Profile, FetchError> {
        let claim = &settings.groups_claim;
        let refuse = |problem: &str| FetchError::Unusable(format!("its claim `{claim}` {problem}"));
        if !(1..=MAX_SUBJECT_BYTES).contains(&self.subject.len()) || self.subject.contains('\0') {
            return Err(FetchError::Unusable("its `sub` is malformed".to_owned()));
        }
        let mut groups: Vec<String> = match self.get(claim) {
            Some(Value::String(only)) => vec![only.clone()],
            Some(list) => serde_json::from_value(list.clone())
                .map_err(|_| refuse("is not a list of strings"))?,
            None if self.get("_claim_names").is_some_and(|it| it.get(claim).is_some()) => {
                return Err(refuse("is only referred to; have the provider send fewer groups"));
            }
            None => Vec::new(),
        };
        if groups.len() > MAX_GROUPS {
            return Err(refuse(&format!("has more than {MAX_GROUPS} groups")));
        }
        groups.sort();
        groups.dedup();
        let is_verified =
            |source: &&Value| source.get("email_verified") == Some(&Value::Bool(true));
        let email =
            self.sources.iter().filter(is_verified).find_map(|it| it.get("email")?.as_str());
        let email = email.filter(|it| it.parse::<lettre::Address>().is_ok()).map(str::to_owned);
        let profile = Profile { email, phone: None, groups: Some(groups) };
        profile.check().map_err(|rule| refuse(&format!("is refused: {rule}")))?;
        Ok(profile)
    }

    /// People can often choose their name at the provider. The random tag keeps them from taking
    /// one that an account, a policy or an operator already means somebody else by.
    fn username(&self, settings: &CompanySettings, sub: &str) -> String {
        let claimed = self.get(&settings.name_claim).and_then(Value::as_str).unwrap_or_default();
        let name = people::normalized(&text::plain(claimed, usize::MAX));
        let name: String = name.chars().take(MAX_NAME_CHARS).collect();
        format!("{}#{sub:.8}", if name.is_empty() { "person" } else { &name })
    }

    /// The `sub` and epoch of this person's account, which is made if there is none.
    pub async fn account(&self, tx: &mut Tx, settings: &CompanySettings) -> Result<(String, i64)> {
        let (new, now) = (secret::id(), tx.now());
        let username = self.username(settings, &new);
        let (sub, epoch): (String, i64) = tx
            .one(
                "INSERT INTO people (sub, username, company_issuer, company_subject, created_at)
                 VALUES ($1, $2, $3, $4, $5)
                 ON CONFLICT (company_issuer, company_subject) DO UPDATE SET epoch = people.epoch
                 RETURNING sub, epoch",
                &[&new, &username, &settings.issuer.as_str(), &self.subject, &now],
            )
            .await?;
        if sub == new {
            let summary = format!("{username}, from {}", settings.issuer);
            record(tx, "user.added", &Party::Server, &sub, summary).await?;
        }
        Ok((sub, epoch))
    }
}

/// Stores what differs from the last login. An address that is not verified changes nothing.
pub(super) async fn refresh(tx: &mut Tx, person: &people::Person, profile: Profile) -> Result<()> {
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
