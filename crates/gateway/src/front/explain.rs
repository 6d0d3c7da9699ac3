//! What the gateway would make of a request: the pipeline up to its decision, with nothing forwarded.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Body;
use bytes::Bytes;
use http::{Request, StatusCode};
use sayso_bounds::{Behaviour, Fact, Instance};
use sayso_db::Clock;
use sayso_guard::internal::unchecked_caller;
use sayso_guard::{Caller, Refusal};
use sayso_net::{FetchError, Outbound};
use sayso_protocol::Identifier;
use sayso_protocol::token::AccessClaims;
use serde::Serialize;
use serde_json::{Value, json};

use super::hosts::{is_for_host, share_origin};
use super::mcp::relay::call;
use super::{graphql, reading};
use crate::members::lock;
use crate::pipeline::facts::choice::{Choice, Fit};
use crate::pipeline::facts::lookup::LookupSource;
use crate::pipeline::{self, Call, facts};
use crate::rules::api::Api;
use crate::rules::headers::{self, bad_request};
use crate::rules::named::{Kind, NamedRule};
use crate::rules::route::Bounds;
use crate::upstream::NotFound;
use crate::upstream::http::Link;
use crate::upstream::identity::Identity;
use crate::upstream::identity::Visitor;
use crate::upstream::mcp::queries;
use crate::upstream::wire::message::Message;

/// A request, and all that would come with it.
pub struct Sample {
    pub issuer: Identifier,
    pub request: Request<Bytes>,
    /// At an MCP server, the tool that is called. The body has its arguments.
    pub tool: Option<String>,
    pub claims: AccessClaims,
    /// Of the person's account, for lookups.
    pub token: Option<String>,
    pub work: Option<Instance>,
    /// The answer to each lookup, by its target. With these, the upstream is not asked.
    pub answers: Option<BTreeMap<String, Value>>,
}

/// The API that would take `request`. One without a host goes by its path alone.
pub fn api_for<'a>(apis: &'a [Api], request: &Request<Bytes>) -> Option<&'a Api> {
    let has_host = request.uri().host().is_some();
    let on_host = apis.iter().filter(|api| !has_host || is_for_host(&api.resource, request));
    let mut taking = Vec::from_iter(on_host.filter(|api| api.takes(request.uri().path())));
    taking.sort_by_key(|api| api.precedence());
    let is_clear = share_origin(taking.iter().map(|api| api.resource()));
    taking.first().copied().filter(|_| is_clear)
}

#[derive(Default, Serialize)]
pub struct Explanation {
    pub api: String,
    pub route: Option<String>,
    /// Those that were tried, where that takes more than a `match`.
    pub rules: Vec<TriedRule>,
    pub lookups: Vec<LookedUp>,
    /// Only on a bounded route.
    pub bounded: Option<BoundedFacts>,
    pub scope: Option<String>,
    pub reason: Option<String>,
    pub fields: Vec<ShownField>,
    #[serde(flatten)]
    pub decision: Decision,
}

#[derive(Serialize)]
pub struct ShownField {
    pub name: String,
    /// As the request has it.
    pub value: String,
    /// The amount leaves it out, which is why the person is asked.
    pub uncounted: bool,
    /// On one line, with its escapes.
    #[serde(skip)]
    pub shown: String,
}

#[derive(Serialize)]
pub struct TriedRule {
    #[serde(rename = "match")]
    pub name: String,
    /// Among those with that `match`, from 1.
    pub number: usize,
    /// `None` if that cannot be told.
    pub fits: Option<bool>,
    pub why: String,
    pub chosen: bool,
}

#[derive(Serialize)]
pub struct LookedUp {
    pub target: String,
    pub answer: Option<Value>,
    pub problem: Option<String>,
    /// The problem is that the upstream could not be asked, and not what it answered.
    #[serde(skip)]
    pub has_failed: bool,
}

#[derive(Serialize)]
pub struct BoundedFacts {
    #[serde(rename = "type")]
    pub type_id: String,
    pub action: String,
    /// Each fact of the boundary, and any other that the route gives. One that the request lacks
    /// has no values.
    pub facts: BTreeMap<String, Vec<String>>,
}

#[derive(Default, Serialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Decision {
    #[default]
    Forward,
    Ask,
    Refuse {
        status: u16,
        description: String,
    },
}

impl BoundedFacts {
    pub fn of(bounds: &Bounds, behaviour: &Behaviour) -> Self {
        let values = |name| behaviour.get(name).map(Fact::values).unwrap_or_default();
        let of_boundary = bounds.schema_type.facts().into_iter().map(|(name, _)| name);
        let names = of_boundary.chain(bounds.given.iter().map(String::as_str));
        Self {
            type_id: behaviour.type_id().to_owned(),
            action: behaviour.action().to_owned(),
            facts: names.map(|name| (name.to_owned(), values(name))).collect(),
        }
    }
}

pub async fn explain(api: &Api, outbound: &Outbound, sample: Sample) -> Explanation {
    let api = sample.tool.as_ref().and_then(|it| api.member_for(it)).unwrap_or(api);
    let caller = unchecked_caller(sample.claims.clone());
    let (subject, client_id) = (caller.subject().to_owned(), caller.client_id().to_owned());
    let identity =
        Identity::of_visitor(api, &Visitor { subject, client_id, token: sample.token.clone() });
    let link = Link { api: Arc::new(api.clone()), outbound: outbound.clone(), caller, identity };
    let trial = Trial {
        link,
        sample,
        lookups: Mutex::default(),
        rules: Mutex::default(),
        bounds: Mutex::default(),
    };
    let mut found = Explanation { api: api.name.clone(), ..Explanation::default() };
    found.decision = trial.decide(&mut found).await.unwrap_or_else(|refusal| Decision::Refuse {
        status: refusal.status().as_u16(),
        description: refusal.description().to_owned(),
    });
    found.lookups = trial.lookups.into_inner().unwrap_or_else(PoisonError::into_inner);
    found.rules = trial.rules.into_inner().unwrap_or_else(PoisonError::into_inner);
    found.lookups.sort_by(|a, b| a.target.cmp(&b.target));
    found
}

struct Trial {
    link: Link,
    sample: Sample,
    lookups: Mutex<Vec<LookedUp>>,
    rules: Mutex<Vec<TriedRule>>,
    /// Of the first rule that was chosen and is bounded.
    bounds: Mutex<Option<Bounds>>,
}

impl Trial {
    async fn decide(&self, found: &mut Explanation) -> Result<Decision, Refusal> {
        let (api, Sample { issuer, request, tool, work, .. }) = (self.api(), &self.sample);
        let call = match tool {
            Some(name) => self.read_tool(name, found)?,
            None => self.read_route(found).await?,
        };
        let Some(call) = call else { return Ok(Decision::Forward) };
        let mut rule = facts::gather(&call, self, false).await?.0;
        let bounds = lock(&self.bounds).take();
        let bounded = bounds.as_ref().zip(rule.behaviours().first().copied());
        found.bounded = bounded.map(|(bounds, behaviour)| BoundedFacts::of(bounds, behaviour));
        if api.hold(request.headers()).is_some() {
            rule = rule.held();
        }
        // The sample says nothing of the token that would come with a work, so that is not judged.
        let mut settings = api.guard_settings(issuer);
        for profile in settings.profiles.values_mut() {
            (profile.required_scope, profile.required_claims) = Default::default();
        }
        let now = Clock::default().now();
        let asked = pipeline::dry_run(&settings, self.caller(), (&call, &rule), work.clone(), now)?;
        let Some((challenge, detail)) = asked else { return Ok(Decision::Forward) };
        (found.scope, found.reason) = (Some(challenge.scope.to_string()), Some(challenge.reason));
        for it in detail.fields {
            let (shown, uncounted) = (it.line(), it.uncounted);
            found.fields.push(ShownField { name: it.name, value: it.value, uncounted, shown });
        }
        Ok(Decision::Ask)
    }

    /// `None` if it is safe.
    async fn read_route(&self, found: &mut Explanation) -> Result<Option<Call>, Refusal> {
        let (head, body) = self.sample.request.clone().map(Body::from).into_parts();
        let (route, path_values) = reading::route(self.api(), &head)?;
        found.route = Some(route.pattern.to_string());
        let api = self.api();
        reading::refuse_overrides(api, &head, &body)?;
        if route.treatment.is_safe() {
            let headers = headers::all_but_trusted(&head.headers);
            return reading::safe_body(api, &head.method, &headers, body).await.map(|_| None);
        }
        let reading = match route.treatment.inspection() {
            Some(inspection) => reading::call(api, inspection, path_values, head, body).await?,
            None => graphql::read(api, head, body).await?,
        };
        Ok(Some(reading.call))
    }

    fn read_tool(&self, name: &str, found: &mut Explanation) -> Result<Option<Call>, Refusal> {
        let rule = self.api().mcp.as_ref().and_then(|it| it.rules.find(Kind::Tool, name));
        found.route = rule.map(|rule| rule.pattern.to_string());
        let rule = rule.cloned().unwrap_or_else(|| NamedRule::unruled(Kind::Tool, name));
        if self.api().group().is_some() {
            return Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "no server of this group has it; name it like SERVER__TOOL",
            ));
        } else if rule.is_hidden() {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "the tool is hidden"));
        }
        let Some(inspection) = rule.inspection() else { return Ok(None) };
        let body = self.sample.request.body();
        let arguments = sayso_protocol::json::parse(if body.is_empty() { b"{}" } else { body });
        let arguments = arguments.map_err(|error| bad_request(format!("the body {error}")))?;
        if !arguments.is_object() {
            return Err(bad_request("a tool's arguments are a JSON object"));
        }
        let message = Message::new("tools/call", json!({"name": name, "arguments": arguments}));
        call::read(&message, inspection, None).map(Some)
    }
}

impl LookupSource for Trial {
    fn api(&self) -> &Api {
        &self.link.api
    }

    fn caller(&self) -> &Caller {
        &self.link.caller
    }

    fn observe(&self, Choice { inspection, fits, chosen }: &Choice<'_>) {
        if let Some(bounds) = chosen.and_then(|it| it.bounds()) {
            lock(&self.bounds).get_or_insert_with(|| bounds.clone());
        }
        let is_plain =
            inspection.branches.iter().all(|it| it.when.is_empty()) && self.api().graphql.is_none();
        for ((branch, fit), number) in
            inspection.branches.iter().zip(fits).zip(1..).filter(|_| !is_plain)
        {
            let (fits, why) = match fit {
                Fit::Yes => (
                    Some(true),
                    Vec::from_iter(branch.when.iter().map(ToString::to_string)).join(" and "),
                ),
                Fit::No(why) => (Some(false), why.clone()),
                Fit::Unknown(why) => (None, why.clone()),
            };
            let chosen = chosen.is_some_and(|it| std::ptr::eq(it, branch));
            lock(&self.rules).push(TriedRule {
                name: inspection.name.clone(),
                number,
                fits,
                why,
                chosen,
            });
        }
    }

    async fn look_up(&self, target: &str) -> Result<Result<Value, NotFound>, FetchError> {
        let result = match &self.sample.answers {
            Some(answers) => {
                Ok(answers.get(target).cloned().ok_or(NotFound("no answer from the file".into())))
            }
            None if self.api().is_mcp() => queries::look_up_once(&self.link, target).await,
            None => self.link.look_up(target).await,
        };
        let (answer, problem) = match &result {
            Ok(Ok(answer)) => (Some(answer.clone()), None),
            Ok(Err(NotFound(got))) => (None, Some(got.clone())),
            Err(error) => {
                let origin =
                    self.api().upstream.origin().map(|it| format!("; the upstream is {it}"));
                (None, Some(format!("{error}{}", origin.unwrap_or_default())))
            }
        };
        lock(&self.lookups).push(LookedUp {
            target: target.to_owned(),
            answer,
            problem,
            has_failed: result.is_err(),
        });
        result
    }
}
