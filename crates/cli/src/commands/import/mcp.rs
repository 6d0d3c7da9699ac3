//! `sayso import mcp`

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgGroup, Args};
use sayso_gateway::UpstreamUrl;
use sayso_gateway::Visitor;
use sayso_gateway::{Api, ApiConfig, starter_rules, toml_string};
use sayso_protocol::Identifier;

use crate::{Config, output};

#[derive(Args)]
#[command(group(ArgGroup::new("server").required(true)))]
#[command(override_usage = "sayso import mcp [OPTIONS] <URL>\n       \
                            sayso import mcp [OPTIONS] -- <COMMAND>...\n       \
                            sayso import mcp [OPTIONS] --api <API>")]
pub struct Mcp {
    /// The server's own URL
    #[arg(value_name = "URL", group = "server")]
    upstream: Option<UpstreamUrl>,
    /// The program that is the server, and its arguments
    #[arg(last = true, group = "server")]
    command: Vec<String>,
    /// The name or resource of a configured server. Prints only the rules that it lacks
    #[arg(long, group = "server", conflicts_with_all = ["name", "resource"])]
    api: Option<String>,
    /// With --api, the person whose linked account lists the tools
    #[arg(long, value_name = "NAME", requires = "api")]
    user: Option<String>,
    /// What people will know it as
    #[arg(long, default_value = "MCP server")]
    name: String,
    /// The URL that agents will call [default: /mcp at the gateway's address]
    #[arg(long, value_name = "URL")]
    resource: Option<Identifier>,
}

impl Mcp {
    pub async fn run(self, path: &Path) -> Result<()> {
        let config = Config::load(path)?;
        let (api, table) = match &self.api {
            Some(named) => (configured(&config, named)?, None),
            None => {
                let resource = self.resource.clone();
                let resource =
                    resource.map_or_else(|| super::default_resource(&config, "/mcp"), Ok)?;
                let is_new = config.settings.resources.iter().all(|it| it.id != resource);
                ensure!(
                    is_new,
                    "{resource} is configured already; name it with --api, or give another --resource"
                );
                let keys = self.keys(&resource);
                let directory = path.parent().unwrap_or(Path::new("."));
                let api = toml::from_str::<ApiConfig>(&keys)?;
                let api = api.compile_in(directory, &config.private, &config.settings.types)?;
                (api, Some(format!("[[api]]\n{keys}")))
            }
        };
        let mut visitor =
            Visitor { subject: "sayso".to_owned(), client_id: "sayso".to_owned(), token: None };
        if let Some(name) = &self.user {
            let (sub, token) = crate::commands::account::borrow(&config, &api, name).await?;
            (visitor.subject, visitor.token) = (sub, Some(token));
        }
        ensure!(
            visitor.token.is_some() || !api.has_accounts(),
            "this server takes a person's own account; link one, and name its person with --user"
        );
        let rules = starter_rules(&api, &config.outbound, &visitor).await;
        let rules = rules.map_err(|cause| anyhow!("cannot list the tools: {cause}"))?;
        tracing::info!("rules to review: {}", rules.len());
        table
            .iter()
            .chain(&rules)
            .try_for_each(|it| output::verbatim(&format!("\n{}", it.trim_end())))
    }

    fn keys(&self, resource: &Identifier) -> String {
        let server = match &self.upstream {
            Some(url) => format!("upstream = {}", toml_string(&url.written())),
            None => {
                let words = Vec::from_iter(self.command.iter().map(|it| toml_string(it)));
                format!("command = [{}]", words.join(", "))
            }
        };
        let [resource, name] = [resource.as_str(), &self.name].map(toml_string);
        format!("resource = {resource}\nname = {name}\nmcp = true\n{server}\n")
    }
}

fn configured(config: &Config, named: &str) -> Result<Api> {
    let servers = config.apis.iter().flat_map(|it| it.members().iter().chain([it]));
    let mut servers = servers.filter(|api| api.is_mcp() && api.group().is_none());
    let found = servers.find(|api| api.name() == named || api.own_id().is(named)).cloned();
    found.with_context(|| {
        format!("no MCP server, alone or in a group, has the name or resource `{named}`")
    })
}
