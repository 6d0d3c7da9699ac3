//! `[server.registration]`

use anyhow::Result;
use sayso_protocol::{Identifier, is_loopback};
use sayso_server::SelfRegistration;
use toml::Spanned;

use super::source::Source;

pub fn settings(
    source: &Source,
    table: Option<Spanned<SelfRegistration>>,
    issuer: &Identifier,
) -> Result<SelfRegistration> {
    let Some(table) = table else { return Ok(SelfRegistration::default()) };
    if table.get_ref().dangerously_fetch_from_loopback && !is_loopback(issuer.url()) {
        let problem = "`dangerously_fetch_from_loopback` is for development, and needs an issuer \
                       on loopback; remove it";
        return Err(source.error(table.span(), problem));
    }
    Ok(table.into_inner())
}

pub fn summary(settings: &SelfRegistration) -> String {
    let ways = match (settings.dynamic, settings.metadata_documents) {
        (true, true) => "dynamically or by a metadata document",
        (true, false) => "dynamically",
        (false, true) => "by a metadata document",
        (false, false) => return "only those that an operator adds".to_owned(),
    };
    let from = if settings.is_for_some_domains() { "the listed domains" } else { "any domain" };
    format!("may register themselves {ways}, from {from}")
}
