//! A server's tools as they are now, and the rule that each has after the person's review.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use sayso_db::Memory;
use sayso_guard::Caller;
use sayso_net::Outbound;
use sayso_protocol::secret;
use sayso_protocol::tools::{Handling, MAX_TOOLS, Survey, Tool, Verdicts};
use serde_json::Value;

use super::gather::Asked;
use super::member::Member;
use crate::front::mcp::visible;
use crate::members::{take, text};
use crate::rules::api::Api;
use crate::rules::named::{Kind, NamedRule};
use crate::rules::route::Treatment;
use crate::upstream::identity::Visitor;
use crate::upstream::mcp::{Peer, queries};
use crate::upstream::wire::event::Fault;

const REMEMBERED: usize = 1000;
const TOOLS_BELIEVED_FOR: Duration = Duration::from_secs(300);
/// For a stricter choice. Nobody is asked, or refused, on one that is not fresh.
const VERDICTS_BELIEVED_FOR: Duration = Duration::from_secs(2);

pub struct Catalogs {
    is_reviewed: bool,
    /// By agent and session.
    tools: Memory<Arc<Catalog>>,
    /// By person.
    verdicts: Memory<(Arc<Verdicts>, Timestamp)>,
}

struct Catalog {
    /// In the server's order.
    tools: Vec<Value>,
    /// By name, each one's place in `tools` and the hash of its definition.
    index: BTreeMap<String, (usize, String)>,
    until: Timestamp,
    /// The server's count of changes when it was asked.
    changes: usize,
}

impl Catalogs {
    pub fn new(is_reviewed: bool) -> Self {
        Self { is_reviewed, tools: Memory::new(REMEMBERED), verdicts: Memory::new(REMEMBERED) }
    }
}

/// What a server of a group offers `visitor`, asked in a session of its own.
pub async fn survey(
    api: &Api,
    outbound: &Outbound,
    visitor: &Visitor,
) -> Result<Vec<Tool>, String> {
    described(api, &mut queries::list_tools(api, outbound, visitor).await?)
}

/// Of two tools with one name it keeps the first, so that the client sees only what was reviewed.
fn described(api: &Api, tools: &mut Vec<Value>) -> Result<Vec<Tool>, String> {
    if tools.len() > MAX_TOOLS {
        return Err(format!("the MCP server has more than {MAX_TOOLS} tools"));
    }
    let mut seen = std::collections::HashSet::new();
    tools.retain(|it| {
        text(it, "name").is_some_and(|it| !it.contains('\0') && seen.insert(it.to_owned()))
    });
    let describe = |tool: &Value| {
        let (name, mut definition) = (text(tool, "name").unwrap_or_default(), tool.clone());
        // A model reads none of these.
        for member in ["name", "icons", "_meta"] {
            take(&mut definition, member);
        }
        definition.sort_all_objects();
        Tool {
            name: name.to_owned(),
            definition: format!("{definition:#}"),
            rule: rule_of(api, name).map(handling),
        }
    };
    Ok(tools.iter().map(describe).collect())
}

fn rule_of<'a>(api: &'a Api, name: &str) -> Option<&'a NamedRule> {
    api.mcp.as_ref()?.rules.find(Kind::Tool, name)
}

fn handling(rule: &NamedRule) -> Handling {
    match rule.treatment {
        Treatment::Safe => Handling::Safe,
        Treatment::Hidden => Handling::Hidden,
        _ => Handling::Ask,
    }
}

impl Asked {
    pub async fn shown_tools(&self) -> Result<Vec<Value>, Fault> {
        let (catalog, verdicts) = self.member.list(&self.peer, &self.visit.caller).await?;
        let is_shown = |tool: &&Value| {
            self.member
                .rule(text(tool, "name").unwrap_or_default(), &catalog, verdicts.as_deref())
                .is_some()
        };
        Ok(catalog.tools.iter().filter(is_shown).cloned().collect())
    }
}

impl Member {
    /// A tool's definition, and its rule.
    pub async fn tool(
        &self,
        peer: &Peer,
        caller: &Caller,
        name: &str,
    ) -> Result<(Value, NamedRule), Fault> {
        let (now, changes) =
            (self.endpoint.db.clock().now(), peer.server.changes.load(Ordering::Relaxed));
        let is_believed = |it: &Arc<Catalog>| {
            now < it.until && it.changes == changes && it.index.contains_key(name)
        };
        let mut found = None;
        if let Some(catalog) = self.catalogs.tools.get(&key(peer)).filter(is_believed) {
            let remembered = caller.person().and_then(|it| self.catalogs.verdicts.get(it)).filter(
                |(it, until)| {
                    now < *until
                        && self.rule(name, &catalog, Some(it)).is_some_and(|it| it.is_safe())
                },
            );
            let verdicts = match remembered {
                Some((verdicts, _)) => Some(verdicts),
                None => self.verdicts(caller, None).await?,
            };
            // Another client may have been offered fewer tools since, and this one been forgotten.
            found = verdicts
                .as_ref()
                .is_none_or(|it| it.contains_key(name))
                .then_some((catalog, verdicts));
        }
        let (catalog, verdicts) = match found {
            Some(found) => found,
            None => self.list(peer, caller).await?,
        };
        let rule = self.rule(name, &catalog, verdicts.as_deref());
        let tool = catalog.index.get(name).and_then(|(at, _)| catalog.tools.get(*at));
        tool.cloned().zip(rule).ok_or_else(|| visible::unknown(Kind::Tool, name, false))
    }

    /// `None` if it is hidden. Without `verdicts`, nobody reviews it.
    fn rule(
        &self,
        name: &str,
        catalog: &Catalog,
        verdicts: Option<&Verdicts>,
    ) -> Option<NamedRule> {
        let (rule, verdict) =
            (rule_of(&self.endpoint.server.api, name), verdicts.and_then(|it| it.get(name)));
        let unruled = || NamedRule::unruled(Kind::Tool, name);
        let rule = match Handling::of(rule.map(handling), verdict.and_then(|it| it.choice)) {
            Handling::Hidden => return None,
            Handling::Safe => rule
                .cloned()
                .unwrap_or_else(|| NamedRule { treatment: Treatment::Safe, ..unruled() }),
            Handling::Ask => rule.filter(|it| !it.is_safe()).cloned().unwrap_or_else(unruled),
        };
        let is_known = verdicts.is_none()
            || verdict.map(|it| &it.known) == catalog.index.get(name).map(|(_, hash)| hash);
        Some(if is_known { rule } else { rule.after_change(name) })
    }

    async fn list(
        &self,
        peer: &Peer,
        caller: &Caller,
    ) -> Result<(Arc<Catalog>, Option<Arc<Verdicts>>), Fault> {
        let (now, changes) =
            (self.endpoint.db.clock().now(), peer.server.changes.load(Ordering::Relaxed));
        let mut tools = peer.list(Kind::Tool).await?;
        let described = described(&peer.server.api, &mut tools).map_err(Fault::not_sent)?;
        let index = described
            .iter()
            .enumerate()
            .map(|(at, it)| (it.name.clone(), (at, secret::hash(&it.definition))));
        let until = now + TOOLS_BELIEVED_FOR;
        let catalog = Arc::new(Catalog { index: index.collect(), tools, until, changes });
        let verdicts = self.verdicts(caller, Some(described)).await?;
        self.catalogs.tools.insert(key(peer).into(), Arc::clone(&catalog), until, now);
        Ok((catalog, verdicts))
    }

    /// Straight from the server, which notes `tools` first.
    async fn verdicts(
        &self,
        caller: &Caller,
        tools: Option<Vec<Tool>>,
    ) -> Result<Option<Arc<Verdicts>>, Fault> {
        let Some(sub) = caller.person().filter(|_| self.catalogs.is_reviewed) else {
            return Ok(None);
        };
        let (survey, now) = (
            Survey { sub: sub.to_owned(), server: self.name().to_owned(), tools },
            self.endpoint.db.clock().now(),
        );
        let verdicts = self.endpoint.enforcer.survey(&survey).await.map_err(|error| {
            tracing::error!(server = self.name(), %error, "a person's review of tools could not be fetched");
            Fault::busy("the request cannot be checked right now")
        })?;
        let (verdicts, until) = (Arc::new(verdicts), now + VERDICTS_BELIEVED_FOR);
        self.catalogs.verdicts.insert(sub.into(), (Arc::clone(&verdicts), until), until, now);
        Ok(Some(verdicts))
    }
}

fn key(peer: &Peer) -> String {
    let session = peer.session.as_ref().map_or("", |it| &it.handle);
    secret::hash_parts([
        peer.owner.client_id.as_str(),
        &peer.owner.subject,
        session,
        peer.identity.account_id().unwrap_or_default(),
    ])
}
