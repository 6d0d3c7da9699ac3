//! `[server.login]`: how people may log in.

use std::path::Path;

use anyhow::Result;
use sayso_gateway::Secret;
use sayso_protocol::{Identifier, Scope, text};
use sayso_server::admin::Inviter;
use sayso_server::{CompanyAllow, CompanyAllowList, CompanySettings, LoginSettings, Settings};
use serde::Deserialize;
use toml::Spanned;

use super::File;
use super::identifiers::check_scheme;
use super::resource::list_or_everyone;
use super::source::Source;

const MAX_NAME_CHARS: usize = 80;
const NO_DOMAIN: &str = "passkeys are off, because the issuer has an IP address and no domain name";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LoginTable {
    passwords: Option<Spanned<bool>>,
    require_passkeys: Option<Spanned<bool>>,
    company: Option<CompanyTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CompanyTable {
    name: Spanned<String>,
    issuer: Spanned<Identifier>,
    client_id: String,
    client_secret: Option<Spanned<Secret>>,
    scopes: Option<Spanned<Vec<String>>>,
    name_claim: Option<String>,
    groups_claim: Option<String>,
    allow: Option<Spanned<toml::Value>>,
}

impl LoginTable {
    pub fn settings(self, source: &Source, issuer: &Identifier) -> Result<LoginSettings> {
        let no_passwords = self.passwords.filter(|on| !on.get_ref());
        let required = self.require_passkeys.filter(|on| *on.get_ref());
        let needs_passkeys = no_passwords.as_ref().filter(|_| self.company.is_none());
        if let Some(setting) = required.as_ref().or(needs_passkeys)
            && !LoginSettings::has_passkeys(issuer)
        {
            let fix = "so this would leave no way in; give the issuer a name, such as localhost";
            return Err(source.error(setting.span(), format!("{NO_DOMAIN}, {fix}")));
        }
        Ok(LoginSettings {
            passwords: no_passwords.is_none(),
            require_passkeys: required.is_some(),
            company: self.company.map(|it| it.settings(source, issuer)).transpose()?,
        })
    }
}

impl CompanyTable {
    fn settings(self, source: &Source, issuer: &Identifier) -> Result<CompanySettings> {
        check_scheme(source, &self.issuer, issuer)?;
        let name = self.name.get_ref();
        if name.is_empty() || text::plain(name, MAX_NAME_CHARS) != *name {
            let rule = format!("`name` is one line of 1 to {MAX_NAME_CHARS} characters");
            return Err(source.error(self.name.span(), rule));
        }
        let scopes: Scope = match &self.scopes {
            Some(it) => {
                it.get_ref().join(" ").parse().map_err(|error| source.error(it.span(), error))?
            }
            None => "profile email".parse()?,
        };
        Ok(CompanySettings {
            allow: self.allowed(source)?,
            name: self.name.into_inner(),
            issuer: self.issuer.into_inner(),
            client_id: self.client_id,
            client_secret: self.client_secret.map(|it| source.secret(&it)).transpose()?,
            scopes,
            name_claim: self.name_claim.unwrap_or_else(|| "preferred_username".to_owned()),
            groups_claim: self.groups_claim.unwrap_or_else(|| "groups".to_owned()),
        })
    }

    fn allowed(&self, source: &Source) -> Result<CompanyAllow> {
        let forms = r#"write allow = { domains = ["example.com"], groups = ["staff"] } or, for anyone whom the provider knows, allow = "everyone""#;
        let Some(setting) = &self.allow else {
            let problem = format!("[server.login.company] must say who may log in; {forms}");
            return Err(source.error(self.issuer.span(), problem));
        };
        let list = list_or_everyone::<CompanyAllowList>(source, setting, forms)?;
        let Some(list) = list else { return Ok(CompanyAllow::Everyone) };
        let is_domain =
            |it: &String| !it.starts_with('.') && !it.contains('*') && url::Host::parse(it).is_ok();
        let problem = match list.domains.iter().find(|it| !is_domain(it)) {
            Some(other) => format!(
                "{} is no domain; list each one whole, as it follows the @ of an address",
                text::quoted(other, MAX_NAME_CHARS)
            ),
            None if list.domains.is_empty() && list.groups.is_empty() => {
                format!("`allow` names nobody; {forms}")
            }
            None => return Ok(CompanyAllow::Listed(list)),
        };
        Err(source.error(setting.span(), problem))
    }
}

pub fn summary(Settings { issuer, login, .. }: &Settings) -> String {
    let passwords = if login.require_passkeys { "passwords, only to enrol" } else { "passwords" };
    let passkeys = if LoginSettings::has_passkeys(issuer) { "passkeys" } else { NO_DOMAIN };
    let company = login.company.as_ref().map(|it| format!("{} at {}", it.name, it.issuer));
    let ways = [company.as_deref(), login.passwords.then_some(passwords), Some(passkeys)];
    ways.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// Reads no secret.
pub fn inviter_named_in(config: &Path) -> Result<Inviter> {
    let file: File = Source::read(config)?.parse()?;
    let lifetimes = file.server.map(|it| it.into_inner().lifetimes).unwrap_or_default();
    Ok(Inviter { issuer: file.issuer.into_inner(), lifetime: lifetimes.invitation.get() })
}
