//! How this process reaches other parties: whom it trusts, and their addresses on the inside.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use sayso_gateway::Api;
use sayso_net::{Outbound, SetupError};
use sayso_protocol::{Identifier, is_loopback};
use toml::Spanned;

use super::source::Source;

/// `[internal]`: for a public origin, the origin to connect to instead.
pub type Internal = BTreeMap<Spanned<String>, Spanned<Identifier>>;

pub fn outbound(
    source: &Source,
    issuer: &Identifier,
    extra_ca: Option<&Spanned<PathBuf>>,
    internal: &Internal,
) -> Result<Outbound> {
    let pem = extra_ca.map(|path| source.file(path)).transpose()?;
    let mut outbound = match (Outbound::new(issuer, pem.as_deref()), extra_ca) {
        (Err(SetupError::Tls(error)), Some(path)) => {
            let fix = "`extra_ca` names a PEM file of CA certificates";
            return Err(source.error(path.span(), format!("{error}; {fix}")));
        }
        (outbound, _) => outbound?,
    };
    for (public, inside) in internal {
        let is_origin = |id: &Identifier| id.path().is_empty();
        let origins = public.get_ref().parse().ok().filter(is_origin).zip(Some(inside.get_ref()));
        let Some((public, inside)) = origins.filter(|(_, inside)| is_origin(inside)) else {
            let fix = r#"give two URLs with no path, as in "https://auth.example" = "https://10.0.0.5:8400""#;
            return Err(source.error(public.span(), fix));
        };
        outbound.reach(&public, inside)?;
    }
    Ok(outbound)
}

pub fn warnings(internal: &Internal) -> Vec<String> {
    let exposed = internal
        .iter()
        .filter(|(_, inside)| !inside.get_ref().is_https() && !is_loopback(inside.get_ref().url()));
    let warning = |(public, inside)| {
        format!("{public} is reached in plain HTTP at {inside}, so that network must be trusted")
    };
    exposed.map(warning).collect()
}

/// The upstream of `api` and its forward proxy, if the environment gives it one.
pub fn proxied<'a>(outbound: &Outbound, api: &'a Api) -> Option<(&'a Identifier, String)> {
    let upstream = api.upstream()?;
    Some((upstream, outbound.proxy_for(upstream.url())?))
}
