//! Who may come in through the company's provider, which may know many more people.

use sayso_db::Sql;
use serde::Deserialize;

use crate::error::Result;
use crate::people::{self, Logins};

#[derive(Clone)]
pub enum CompanyAllow {
    Everyone,
    Listed(CompanyAllowList),
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CompanyAllowList {
    pub domains: Vec<String>,
    pub groups: Vec<String>,
}

impl CompanyAllow {
    pub(super) fn admits(&self, verified_email: Option<&str>, groups: &[String]) -> bool {
        let Self::Listed(list) = self else { return true };
        let domain = verified_email.and_then(|email| email.rsplit_once('@')).map(|(_, it)| it);
        domain.is_some_and(|domain| list.domains.iter().any(|it| it.eq_ignore_ascii_case(domain)))
            || groups.iter().any(|group| list.groups.contains(group))
    }
}

impl Logins {
    pub fn company_restricts(&self) -> bool {
        self.company.as_ref().is_some_and(|it| matches!(it.settings.allow, CompanyAllow::Listed(_)))
    }

    /// Whether this is an account from the provider that, as of its last login, is not allowed.
    pub async fn company_refuses(&self, sql: &mut Sql, sub: &str) -> Result<bool> {
        let provider = self.company.as_ref().filter(|_| self.company_restricts());
        let Some(settings) = provider.map(|it| &it.settings) else { return Ok(false) };
        let query = "SELECT company_email FROM people WHERE sub = $1 AND company_issuer = $2";
        let found: Option<Option<String>> =
            sql.optional(query, &[&sub, &settings.issuer.as_str()]).await?;
        let Some(email) = found else { return Ok(false) };
        Ok(!settings.allow.admits(email.as_deref(), &people::groups(sql, sub).await?))
    }
}
