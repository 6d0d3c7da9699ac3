//! Which parts a process runs.

use anyhow::Result;
use sayso_db::Schema;
use sayso_gateway::MCP_SCHEMA;
use serde::Deserialize;
use toml::Spanned;

use super::File;
use super::include::Included;
use super::source::Source;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Both,
    Server,
    Gateway,
}

impl Role {
    pub fn has_server(self) -> bool {
        self != Self::Gateway
    }

    pub fn has_gateway(self) -> bool {
        self != Self::Server
    }

    /// A part that runs elsewhere gets no tables here.
    pub fn schemas(self) -> &'static [&'static Schema] {
        match self {
            Self::Both => &[&sayso_server::SCHEMA, &sayso_gateway::SCHEMA, &MCP_SCHEMA],
            Self::Server => &[&sayso_server::SCHEMA],
            Self::Gateway => &[&sayso_gateway::SCHEMA, &MCP_SCHEMA],
        }
    }
}

/// A table for a part that runs elsewhere would go unheeded.
pub(super) fn check(source: &Source, file: &File, included: &[Included]) -> Result<()> {
    let of_server = file.resource.first().map(|it| it.id.span());
    let of_server = of_server.or(file.server.as_ref().map(Spanned::span));
    let of_gateway =
        file.api.first().map(Spanned::span).or(file.gateway.as_ref().map(Spanned::span));
    let of_gateway = of_gateway.or(file.include.first().map(Spanned::span));
    let files = included.iter().map(|it| (&it.source, &it.api)).chain([(source, &file.api)]);
    let apis =
        Vec::from_iter(files.flat_map(|(source, apis)| apis.iter().map(move |it| (source, it))));
    let allow = apis.iter().find_map(|(source, api)| Some((source, api.get_ref().allow.as_ref()?)));
    if let (Role::Gateway, Some((source, allow))) = (file.role, allow) {
        let problem = "the server decides who may connect; move `allow` to this API's \
                       [[resource]] in the server's file";
        return Err(source.error(allow.span(), problem));
    }
    let tables = apis.iter().flat_map(|(source, api)| {
        api.get_ref().server.iter().chain([*api]).map(move |it| (source, it))
    });
    for (source, api) in tables.filter(|_| file.role == Role::Gateway) {
        if let Some(account) = &api.get_ref().account
            && let Some(key) = account.get_ref().key_for_server()
        {
            let problem = format!(
                "the server links accounts; move `{key}` to this API's [resource.account] in the server's file"
            );
            return Err(source.error(account.span(), problem));
        }
    }
    let (span, problem) = match (file.role, of_server, of_gateway) {
        (Role::Gateway, Some(span), _) => (
            span,
            "this process runs no server; move [server] and [[resource]] to the server's file",
        ),
        (Role::Server, _, Some(span)) => (
            span,
            "this process runs no gateway; move [gateway] and [[api]] to the gateway's file, and \
             declare each API here as a [[resource]]",
        ),
        (Role::Gateway, ..) if apis.is_empty() => {
            (file.issuer.span(), "a gateway alone needs an API to serve; add an [[api]]")
        }
        _ => return Ok(()),
    };
    Err(source.error(span, problem))
}
