//! What a configuration amounts to: for an operator to read, and for a reload to compare.

use sayso_db::Clock;
use sayso_protocol::Identifier;
use sayso_server::ResourceSettings;
use sayso_server::callback_url;

use super::outbound::proxied;
use super::{Config, Endpoint};

/// The settings that only a restart can change, each under its name.
pub struct Fixed(Vec<(&'static str, String)>);

impl Fixed {
    pub fn first_change(&self, other: &Self) -> Option<&'static str> {
        self.0.iter().zip(&other.0).find(|(old, new)| old != new).map(|((name, _), _)| *name)
    }
}

impl Config {
    /// What will be served, a line for each part.
    pub(crate) fn summary(&self) -> Vec<String> {
        let mut lines = vec![
            format!("issuer    {}", self.settings.issuer),
            format!("database  {}", self.database),
        ];
        lines.extend(self.server.iter().map(|server| format!("server    {server}")));
        lines.extend(
            self.server
                .iter()
                .map(|_| format!("login     {}", super::login::summary(&self.settings))),
        );
        let registration = super::registration::summary(&self.settings.registration);
        lines.extend(self.server.iter().map(|_| format!("agents    {registration}")));
        lines.extend(
            self.public
                .iter()
                .zip(&self.settings.public_url)
                .map(|(it, url)| format!("pages     {url}, {it}")),
        );
        lines.extend(self.gateway.iter().map(|gateway| format!("gateway   {gateway}")));
        lines.extend(self.monitoring.iter().map(|metrics| format!("metrics   {metrics}")));
        let (public, most) =
            (self.server.iter().chain(&self.gateway), self.operation.limits.connections);
        lines.extend(public.filter_map(|it| it.fewer_than(most.get())));
        lines.extend(self.settings.resources.iter().map(|ResourceSettings { id, .. }| {
            match self.apis.iter().find(|api| api.resource() == id) {
                Some(api) => {
                    let counted = if api.is_mcp() { "MCP rules" } else { "routes" };
                    format!("api       {id} ({}), {counted}: {}", api.name(), api.route_count())
                }
                None => format!("resource  {id}"),
            }
        }));
        let members = self.apis.iter().flat_map(|it| it.members());
        lines.extend(members.map(|it| {
            format!("server    {} in {}, MCP rules: {}", it.name(), it.resource(), it.route_count())
        }));
        for resource in self.settings.resources.iter().flat_map(|it| it.members.iter().chain([it]))
        {
            let Some(account) = &resource.account else { continue };
            lines.push(match account.oauth() {
                Some(_) => format!(
                    "accounts  {} by OAuth, with the redirect URI {}",
                    resource.id,
                    callback_url(&self.settings.issuer, &resource.id)
                ),
                None => format!("accounts  {} by a pasted token", resource.id),
            });
        }
        let proxies = self.apis.iter().filter_map(|api| proxied(&self.outbound, api));
        lines.extend(proxies.map(|(to, proxy)| format!("proxy     {proxy} for {}", to.origin())));
        lines.extend(self.settings.types.iter().map(|it| format!("type      {}", it.id())));
        let notifications = &self.settings.notifications;
        lines.extend(notifications.channels.iter().map(|it| format!("channel   {}", it.name)));
        lines.extend(notifications.approvers.iter().map(|it| format!("approver  {}", it.name)));
        lines
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let resources = self.settings.resources.iter().map(|resource| &resource.id);
        let all_https = resources.chain([&self.settings.issuer]).all(Identifier::is_https);
        let plain =
            "plain HTTP is allowed because the issuer is on loopback; this is for development only";
        // On one person's machine that is how it is meant to run.
        let is_personal = self.apis.iter().flat_map(|it| it.members()).any(|it| it.runs_as_user());
        let plain = (!all_https && !is_personal).then(|| plain.to_owned());
        let general = plain.into_iter().chain(self.operation.limits.warning());
        let general = general.chain(self.apis.iter().flat_map(|it| it.warnings(&Clock::default())));
        general.chain(self.address_warnings()).chain(self.read_warnings.iter().cloned()).collect()
    }

    fn address_warnings(&self) -> Vec<String> {
        let issuer = self.server.as_ref().and_then(|it| it.missed_by(&self.settings.issuer));
        let mut warnings = Vec::from_iter(issuer);
        let Some(gateway) = &self.gateway else { return warnings };
        for api in &self.apis {
            warnings.extend(gateway.missed_by(api.resource()));
            let exposed = proxied(&self.outbound, api).filter(|(it, _)| !it.is_https());
            warnings.extend(exposed.map(|(upstream, proxy)| {
                format!("the proxy {proxy} can read all that goes to {}, with any credential; use https, or list the host in NO_PROXY", upstream.origin())
            }));
            let is_gateway =
                |it: &&Identifier| gateway.is_at(it) || api.resource().covers(it.url());
            warnings.extend(api.upstream().filter(is_gateway).map(|upstream| {
                format!("the `upstream` of {}, {upstream}, is the gateway itself; give the API's own address", api.name())
            }));
        }
        warnings
    }

    pub(crate) fn fixed(&self) -> Fixed {
        let listener = |it: &Option<Endpoint>| it.as_ref().map(Endpoint::shape).unwrap_or_default();
        let (operation, metrics) = (&self.operation, listener(&self.monitoring));
        let times = (operation.drain(), operation.idle_timeout(), operation.keep_records());
        Fixed(vec![
            ("`issuer`", self.settings.issuer.to_string()),
            ("`role`", format!("{:?}", self.role)),
            ("`database`", self.database.location().to_owned()),
            ("the server's address, proxies or use of TLS", listener(&self.server)),
            ("the gateway's address, proxies or use of TLS", listener(&self.gateway)),
            ("the public pages' listener", listener(&self.public)),
            ("[operation]", format!("{metrics} {times:?} {:?}", operation.limits)),
        ])
    }
}
