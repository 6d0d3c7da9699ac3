//! An API behind the gateway, as its configuration describes it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, header};
use sayso_bounds::{Guardrail, Instance, Types};
use sayso_guard::internal::Settings;
use sayso_protocol::descriptions::ScopeDescription;
use sayso_protocol::held::PREFER_CHALLENGE;
use sayso_protocol::tools::SEPARATOR;
use sayso_protocol::{Identifier, Scope};
use serde_json::Value;

use super::confinement::Confinement;
use super::mask::Mask;
use super::named::{MAX_CALL, NamedRule, NamedRules};
use super::pattern::below;
use super::route::{Bounds, Branch, Inspection, Treatment};
use super::tree::Routes;
use crate::rules::money::MinorUnits;

const TIME_FOR_A_MIB: Duration = Duration::from_secs(4);

/// One API behind the gateway, checked and ready to serve.
#[derive(Clone)]
pub struct Api {
    pub resource: Identifier,
    pub name: String,
    /// For a server of a group, its name there. Its `resource` is the group's.
    pub member: Option<String>,
    pub upstream: Upstream,
    pub scopes: BTreeMap<String, ScopeDescription>,
    pub routes: Routes,
    pub graphql: Option<GraphQl>,
    pub mcp: Option<Arc<McpSettings>>,
    /// Neither judged nor forwarded where a request is judged.
    pub ignored_headers: Vec<HeaderName>,
    pub max_upload: u64,
    pub minor_units: Arc<MinorUnits>,
    /// The API's own shape of an error, for the gateway's refusals.
    pub error_body: Option<Value>,
    pub types: Types,
    pub guardrails: Vec<Guardrail>,
    pub denied_actions: Vec<String>,
    pub default_work: Option<Instance>,
    pub requires_dpop: bool,
    /// The owner's word that the API acts once for each `Idempotency-Key`.
    pub is_idempotent: bool,
    /// How long a call waits for a person. `None` if agents get challenges instead.
    pub hold: Option<Duration>,
}

impl Api {
    pub fn resource(&self) -> &Identifier {
        &self.resource
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` for an MCP server that Sayso runs.
    pub fn upstream(&self) -> Option<&Identifier> {
        self.upstream.base.as_ref()
    }

    pub fn scopes(&self) -> Scope {
        let names: Vec<&str> = self.scopes.keys().map(String::as_str).collect();
        names.join(" ").parse().unwrap_or_default()
    }

    pub fn takes(&self, path: &str) -> bool {
        below(&self.resource, path).is_some() && !path.starts_with("/.well-known/")
    }

    /// Of two APIs that take a path, the one that sorts first gets it.
    pub fn precedence(&self) -> std::cmp::Reverse<usize> {
        std::cmp::Reverse(self.resource.path().len())
    }

    /// How long to hold this request, unless its agent can answer a challenge and says so.
    pub fn hold(&self, headers: &HeaderMap) -> Option<Duration> {
        self.hold.filter(|_| !prefers_challenge(headers))
    }

    /// Whether every agent acts there as one account: that of a `credential` or a `command`, or
    /// one that any query could name.
    pub fn has_shared_account(&self) -> bool {
        if let Some(group) = self.group() {
            return group.members.iter().any(Self::has_shared_account);
        }
        let (upstream, program) =
            (&self.upstream, self.mcp.iter().find_map(|it| it.program.as_ref()));
        match upstream.account {
            Some(_) => upstream.has_secret || program.is_some_and(|it| it.is_sharing),
            None => upstream.has_secret || upstream.query.is_some() || program.is_some(),
        }
    }

    pub fn group(&self) -> Option<&Group> {
        self.mcp.as_ref()?.group.as_ref()
    }

    /// The servers of a group, and none for any other API.
    pub fn members(&self) -> &[Self] {
        self.group().map_or(&[], |it| &it.members)
    }

    /// What its tools and prompts have before their own names.
    pub fn prefix(&self) -> String {
        self.member.as_ref().map(|it| format!("{it}{SEPARATOR}")).unwrap_or_default()
    }

    /// The server of this group that a tool or prompt is named after.
    pub fn member_for(&self, name: &str) -> Option<&Self> {
        self.members().iter().find(|it| name.starts_with(&it.prefix()))
    }

    /// What its accounts, sessions and folders are kept under.
    pub fn own_id(&self) -> Identifier {
        let below =
            self.member.as_ref().and_then(|it| self.resource.join(&format!("/{it}")).parse().ok());
        below.unwrap_or_else(|| self.resource.clone())
    }

    pub fn runs_as_user(&self) -> bool {
        self.mcp.iter().flat_map(|it| &it.program).any(|it| it.as_user.is_some())
    }

    pub fn has_accounts(&self) -> bool {
        self.upstream.account.is_some()
    }

    pub fn is_mcp(&self) -> bool {
        self.mcp.is_some()
    }

    /// For an MCP server, its rules.
    pub fn route_count(&self) -> usize {
        self.routes.iter().len() + self.named_rules().len()
    }

    pub fn guard_settings(&self, issuer: &Identifier) -> Settings {
        let own = self.clone();
        let profile = |(_, it): (_, &Bounds)| (it.profile_name.clone(), it.profile(issuer));
        Settings {
            name: Some(self.name.clone()),
            scopes: self.scopes.clone(),
            types: self.types.clone(),
            profiles: self.bounds().map(profile).collect(),
            guardrails: self.guardrails.clone(),
            denied_actions: self.denied_actions.clone(),
            default_work: self.default_work.as_ref().map(Instance::to_json),
            requires_dpop: self.requires_dpop,
            has_shared_account: self.has_shared_account(),
            answer_timeout: if self.is_mcp() { MAX_CALL } else { self.upstream.timeout },
            calls: Some(Arc::new(move |call| own.listing(call))),
            ..Settings::new(self.resource.clone(), issuer.clone())
        }
    }

    fn named_rules(&self) -> &[NamedRule] {
        let of_graphql = self.graphql.as_ref().map(|it| &it.rules);
        self.mcp.as_ref().map(|it| &it.rules).or(of_graphql).map_or(&[], NamedRules::all)
    }

    pub fn inspections(&self) -> impl Iterator<Item = &Arc<Inspection>> {
        let named = self.named_rules().iter().map(|it| &it.treatment);
        self.routes.iter().map(|it| &it.treatment).chain(named).filter_map(Treatment::inspection)
    }

    /// Each rule that is not simply safe, with its `match`.
    pub fn branches(&self) -> impl Iterator<Item = (&str, &Branch)> {
        self.inspections().flat_map(|all| all.branches.iter().map(|it| (all.name.as_str(), it)))
    }

    /// Of each bounded rule, with its `match`.
    pub fn bounds(&self) -> impl Iterator<Item = (&str, &Bounds)> {
        self.branches().filter_map(|(name, branch)| Some((name, branch.bounds()?)))
    }
}

/// Whether the client knows Sayso.
pub fn prefers_challenge(headers: &HeaderMap) -> bool {
    preferences(headers).any(|it| it.eq_ignore_ascii_case(PREFER_CHALLENGE))
}

pub fn preferences(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lines = headers.get_all("prefer").into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

/// The start of each URL at which the API's metadata and keys are published.
pub fn protocol_prefixes(api: &Api) -> Vec<String> {
    sayso_guard::internal::prefixes(&api.resource)
}

#[derive(Clone)]
pub struct Upstream {
    /// `None` for an MCP server that Sayso runs.
    pub base: Option<Identifier>,
    /// Goes with every request, and into no log.
    pub query: Option<String>,
    /// Set on every request: the credential, and any that are fixed.
    pub headers: HeaderMap,
    /// One that is the same for everyone.
    pub has_secret: bool,
    pub account: Option<Carrier>,
    /// The party that gets people's tokens, as the server must know it too.
    pub destination: String,
    pub mask: Option<Arc<Mask>>,
    pub identity: IdentityHeaders,
    /// How long to wait for an answer to begin. A stream can then last as long as it likes.
    pub timeout: Duration,
}

/// What takes a person's own token to the upstream, and the prefix before it.
#[derive(Clone)]
pub enum Carrier {
    Header(HeaderName, String),
    Variable(String, String),
}

/// Where the upstream is told who the person is.
#[derive(Clone, Default)]
pub struct IdentityHeaders {
    pub name: Option<HeaderName>,
    pub email: Option<HeaderName>,
    pub groups: Option<HeaderName>,
}

impl IdentityHeaders {
    pub fn all(&self) -> impl Iterator<Item = &HeaderName> {
        [&self.name, &self.email, &self.groups].into_iter().flatten()
    }
}

#[derive(Clone)]
pub struct GraphQl {
    /// Below the upstream's own.
    pub path: String,
    pub rules: NamedRules,
}

impl Upstream {
    /// For a request with these headers, whose body may take long to send.
    pub fn timeout_for(&self, headers: &HeaderMap) -> Duration {
        let length = headers
            .get(header::CONTENT_LENGTH)
            .and_then(|it| it.to_str().ok()?.parse::<u64>().ok());
        self.timeout
            + TIME_FOR_A_MIB * u16::try_from(length.unwrap_or(0) >> 20).unwrap_or(u16::MAX).into()
    }

    /// Those that only the gateway may send.
    pub fn own_headers(&self) -> impl Iterator<Item = &HeaderName> {
        let of_account = self.account.iter().filter_map(|it| match it {
            Carrier::Header(name, _) => Some(name),
            Carrier::Variable(..) => None,
        });
        self.headers.keys().chain(self.identity.all()).chain(of_account)
    }

    pub fn sends_secret(&self) -> bool {
        self.has_secret || self.account.is_some()
    }

    pub fn fixed_parameters(&self) -> form_urlencoded::Parse<'_> {
        form_urlencoded::parse(self.query.as_deref().unwrap_or_default().as_bytes())
    }

    /// For the operator. An agent is not told where the upstream is.
    pub fn origin(&self) -> Option<String> {
        self.base.as_ref().map(Identifier::origin)
    }
}

/// What an `[[api]]` with `mcp = true` has beyond any other.
#[derive(Clone)]
pub struct McpSettings {
    /// `None` for a server that is reached over HTTP.
    pub program: Option<Program>,
    /// Pages that may call it, beside the resource's own.
    pub origins: Vec<String>,
    /// Whether `hold` is left out, and so can follow the client.
    pub has_usual_hold: bool,
    /// A group has those of all its servers.
    pub rules: NamedRules,
    pub group: Option<Group>,
}

/// Several MCP servers at one address.
#[derive(Clone)]
pub struct Group {
    pub members: Vec<Api>,
    /// The name of each that cannot be started as it is configured, and why.
    pub unusable: Vec<(String, String)>,
    /// Whether each person reviews the tools on a page.
    pub is_reviewed: bool,
}

/// In a program's arguments and environment, stands for the person's id.
pub const SUBJECT: &str = "{caller.sub}";

/// A server that speaks over its standard streams.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    /// Holds each person's folder.
    pub data: PathBuf,
    /// Where it starts, if it runs with the home folder and the files of Sayso's user.
    pub as_user: Option<PathBuf>,
    /// All of its environment, but for the caller's identity and folders.
    pub env: BTreeMap<String, OsString>,
    /// Of the values in `env` that were given as secrets.
    pub mask: Option<Arc<Mask>>,
    /// Without the person's own folder.
    pub confinement: Option<Confinement>,
    /// Made empty before it starts, since only what exists can be allowed.
    pub missing_files: Vec<PathBuf>,
    /// Folders with [`SUBJECT`] in their last part, of which each person has their own.
    pub personal_folders: Vec<PathBuf>,
    /// Everyone's process gets the same secret, or can reach the same files.
    pub is_sharing: bool,
    pub processes: usize,
    pub idle: Duration,
}
