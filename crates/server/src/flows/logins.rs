//! The ways to log in: those that the operator allows, and those that a person has.

use sayso_db::Sql;
use sayso_net::Outbound;
use sayso_protocol::Identifier;
use webauthn_rs::{Webauthn, WebauthnBuilder};

use super::provider::Provider;
use crate::model::company::{CompanyAllow, CompanySettings};
use crate::model::error::Result;
use crate::model::person::Ways;
use crate::store::people;

#[derive(Clone)]
pub struct LoginSettings {
    pub passwords: bool,
    /// A password then serves only to enrol a first passkey.
    pub require_passkeys: bool,
    pub company: Option<CompanySettings>,
}

impl LoginSettings {
    /// WebAuthn ties a passkey to a domain name.
    pub fn has_passkeys(issuer: &Identifier) -> bool {
        relying_party(issuer).is_some()
    }
}

fn relying_party(issuer: &Identifier) -> Option<Webauthn> {
    let origin = issuer.origin().parse().ok()?;
    WebauthnBuilder::new(issuer.url().domain()?, &origin).ok()?.rp_name("Sayso").build().ok()
}

/// What this server offers.
pub struct Logins {
    pub passwords: bool,
    pub require_passkeys: bool,
    pub passkeys: Option<Webauthn>,
    pub company: Option<Provider>,
}

impl Logins {
    pub fn new(settings: LoginSettings, issuer: &Identifier, outbound: &Outbound) -> Self {
        Self {
            passwords: settings.passwords,
            require_passkeys: settings.require_passkeys,
            passkeys: relying_party(issuer),
            company: settings.company.map(|it| Provider::new(it, issuer, outbound)),
        }
    }

    /// Whether a password is a way in of its own.
    pub fn passwords_suffice(&self) -> bool {
        self.passwords && !self.require_passkeys
    }

    pub fn company_name(&self) -> Option<&str> {
        self.company.as_ref().map(|provider| provider.settings.name.as_str())
    }

    /// Those of a person's credentials that can prove who they are here.
    pub async fn ways_of(&self, sql: &mut Sql, sub: &str) -> Result<Ways> {
        let held = people::credentials(sql, sub).await?;
        let company = self.company.as_ref().map(|provider| &provider.settings);
        let company = company.filter(|it| held.company.as_deref() == Some(it.issuer.as_str()));
        Ok(Ways {
            password: held.password && self.passwords_suffice(),
            passkey: held.passkeys > 0 && self.passkeys.is_some(),
            company: company.map(|it| it.name.clone()),
        })
    }

    pub fn company_restricts(&self) -> bool {
        self.company.as_ref().is_some_and(|it| matches!(it.settings.allow, CompanyAllow::Listed(_)))
    }

    /// Whether this is an account from the provider that, as of its last login, is not allowed.
    pub async fn company_refuses(&self, sql: &mut Sql, sub: &str) -> Result<bool> {
        let provider = self.company.as_ref().filter(|_| self.company_restricts());
        let Some(settings) = provider.map(|it| &it.settings) else { return Ok(false) };
        let found = people::company_email(sql, sub, settings.issuer.as_str()).await?;
        let Some(email) = found else { return Ok(false) };
        Ok(!settings.allow.admits(email.as_deref(), &people::groups(sql, sub).await?))
    }
}
