//! `sayso explain`

use std::path::PathBuf;

use anyhow::{Context, Result};
use axum::body::Bytes;
use clap::Args;
use http::{Request, Uri};
use sayso_db::Clock;
use sayso_gateway::{Decision, Explanation, Sample, api_for, explain};
use sayso_protocol::Scope;
use sayso_protocol::text::plain;
use sayso_protocol::token::AccessClaims;

use super::ConfigFile;
use super::content::Content;
use crate::{Config, files, output};

const MAX_SHOWN_CHARS: usize = 300;

#[derive(Args)]
#[command(after_help = "The request is never forwarded. Its route's lookups are sent to the API, \
                        with the gateway's credential, unless you give --lookups.")]
pub struct Explain {
    #[command(flatten)]
    config: ConfigFile,
    /// The method. At an MCP server, the name of a tool, whose arguments are the body
    method: String,
    /// What the agent calls: a URL at the gateway, or only its path and query
    url: Uri,
    #[command(flatten)]
    content: Content,
    /// A JSON object with the answer to each lookup, by its target. The API is then not asked
    #[arg(long, value_name = "FILE")]
    lookups: Option<PathBuf>,
    /// A work's bounds in JSON, to judge a bounded route by, as if nothing were spent
    #[arg(long, value_name = "FILE")]
    work: Option<PathBuf>,
    /// The caller's `sub`, which lookups carry
    #[arg(long, value_name = "SUB", default_value = "sayso")]
    subject: String,
    /// The person whose linked account the lookups use
    #[arg(long, value_name = "NAME", conflicts_with = "subject")]
    user: Option<String>,
    /// The caller's client id, which lookups carry
    #[arg(long, value_name = "CLIENT_ID", default_value = "sayso")]
    client: String,
    /// The person's language, such as de
    #[arg(long)]
    language: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub async fn run(self) -> Result<()> {
        let config = Config::load(&self.config.path)?;
        let (headers, body) = self.content.read()?;
        let mut request = Request::new(Bytes::from(body.unwrap_or_default()));
        (*request.uri_mut(), *request.headers_mut()) = (self.url.clone(), headers);
        let api = api_for(&config.apis, &request).with_context(|| {
            let served = Vec::from_iter(config.apis.iter().map(|api| api.resource().as_str()));
            format!(
                "{} is at no single API; give a path that starts with /, or a URL below one of: {}",
                self.url,
                served.join(", ")
            )
        })?;
        if !api.is_mcp() {
            let method = self.method.to_uppercase().parse();
            *request.method_mut() = method.with_context(|| format!("`{}`", self.method))?;
        }
        let (issuer, now) = (config.settings.issuer.clone(), Clock::default().now());
        let mut claims =
            AccessClaims::new(&issuer, api.resource(), &self.client, Scope::minimal(), now, now);
        (claims.sub, claims.locale) = (self.subject, self.language);
        let mut token = None;
        if let Some(name) = &self.user {
            let (sub, own) = super::account::borrow(&config, api, name).await?;
            (claims.sub, token) = (sub, Some(own));
        }
        let work = self.work.as_ref().map(|path| {
            let work = config.settings.types.instance(&files::read_json(path)?);
            work.with_context(|| path.display().to_string())
        });
        let sample = Sample {
            issuer,
            request,
            tool: api.is_mcp().then_some(self.method),
            claims,
            token,
            work: work.transpose()?,
            answers: self.lookups.as_deref().map(files::read_json).transpose()?,
        };
        let found = explain(api, &config.outbound, sample).await;
        if self.json { output::json(&found) } else { show(found, self.work.is_some()) }
    }
}

fn show(found: Explanation, has_work: bool) -> Result<()> {
    let mut rows = vec![("API", found.api), ("Route", found.route.unwrap_or("none".to_owned()))];
    for rule in found.rules {
        let fit = match rule.fits {
            Some(true) if rule.why.is_empty() => "has no `when`".to_owned(),
            Some(true) => format!("fits {}", rule.why),
            Some(false) => format!("is passed over: {}", rule.why),
            None => format!("may fit: {}", rule.why),
        };
        let chosen = if rule.chosen { "; it applies" } else { "" };
        rows.push(("Rule", format!("{} for {} {fit}{chosen}", rule.number, rule.name)));
    }
    for lookup in found.lookups {
        let got = lookup.answer.map(|it| it.to_string()).or(lookup.problem).unwrap_or_default();
        let [target, got] = [lookup.target, got].map(|it| plain(&it, MAX_SHOWN_CHARS));
        let verb = if lookup.has_failed { "failed:" } else { "got" };
        rows.push(("Lookup", format!("{target} {verb} {got}")));
    }
    let condition = found.bounded.as_ref().filter(|_| !has_work);
    let condition = condition.map_or("", |_| ", if the agent's work covers it");
    if let Some(bounded) = found.bounded {
        rows.push(("Action", format!("{}, of {}", bounded.action, bounded.type_id)));
        for (name, values) in bounded.facts {
            let values = if values.is_empty() { "(none)".to_owned() } else { values.join(", ") };
            rows.push(("Fact", format!("{name}: {}", plain(&values, MAX_SHOWN_CHARS))));
        }
    }
    rows.extend(found.scope.map(|scope| ("Scope", scope)));
    rows.extend(found.reason.map(|reason| ("Reason", reason)));
    rows.extend(found.fields.iter().map(|it| ("Field", format!("{}: {}", it.name, it.shown))));
    let decision = match found.decision {
        Decision::Forward => format!("forward{condition}"),
        Decision::Ask => format!("ask the person{condition}"),
        Decision::Refuse { status, description } => format!("refuse with {status}: {description}"),
    };
    rows.push(("Decision", decision));
    rows.iter().try_for_each(|(label, value)| output::line(format!("{label:10}{value}")))
}
