//! What the gateway would make of a request. It takes the steps of [`serve`](crate::serve) up to the
//! guard's decision, and forwards nothing.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Body;
use bytes::Bytes;
use http::{Request, StatusCode};
use sayso_bounds::{Behaviour, Fact, Instance};
use sayso_db::Clock;
use sayso_guard::internal::{Forecast, Supposing, unchecked_caller};
use sayso_guard::{Caller, Refusal, Rule};
use sayso_net::{FetchError, Outbound};
use sayso_protocol::Identifier;
use sayso_protocol::challenge::Field;
use sayso_protocol::token::AccessClaims;
use serde::Serialize;
use serde_json::Value;

use crate::facts::{self, Informant, NotFound};
use crate::mcp::{self, Kind};
use crate::proxy::{self, Link};
use crate::request::{self, Inspected, bad_request};
use crate::route::Inspection;
use crate::{Api, serve};

/// A request, and all that would come with it.
pub struct Sample {
    pub issuer: Identifier,
    pub request: Request<Bytes>,
    /// At an MCP server, the tool that is called. The body has its arguments.
    pub tool: Option<String>,
    pub claims: AccessClaims,
    pub work: Option<Instance>,
    /// The answer to each lookup, by its target. With these, the upstream is not asked.
    pub answers: Option<BTreeMap<String, Value>>,
}

#[derive(Default, Serialize)]
pub struct Explanation {
    pub api: String,
    pub route: Option<String>,
    pub lookups: Vec<LookedUp>,
    /// Only on a bounded route.
    pub bounded: Option<Judged>,
    pub scope: Option<String>,
    pub reason: Option<String>,
    pub fields: Vec<Field>,
    #[serde(flatten)]
    pub decision: Decision,
}

#[derive(Serialize)]
pub struct LookedUp {
    pub target: String,
    pub answer: Option<Value>,
    pub problem: Option<String>,
}

#[derive(Serialize)]
pub struct Judged {
    #[serde(rename = "type")]
    pub type_id: String,
    pub action: String,
    /// Each fact of the type. One that the request lacks has no values.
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

/// The API that would take `request`. One without a host goes by its path alone.
pub fn api_for<'a>(apis: &'a [Api], request: &Request<Bytes>) -> Option<&'a Api> {
    let has_host = request.uri().host().is_some();
    let on_host = apis.iter().filter(|api| !has_host || serve::is_for_host(&api.resource, request));
    let mut taking = Vec::from_iter(on_host.filter(|api| api.takes(request.uri().path())));
    taking.sort_by_key(|api| api.precedence());
    let is_clear = taking.is_sorted_by(|a, b| a.resource.origin() == b.resource.origin());
    taking.first().copied().filter(|_| is_clear)
}

pub async fn explain(api: &Api, outbound: &Outbound, sample: Sample) -> Explanation {
    let caller = unchecked_caller(sample.claims.clone());
    let link = Link { api: Arc::new(api.clone()), outbound: outbound.clone(), caller };
    let trial = Trial { link, sample, lookups: Mutex::default() };
    let mut found = Explanation { api: api.name.clone(), ..Explanation::default() };
    found.decision = trial.decide(&mut found).await.unwrap_or_else(|refusal| Decision::Refuse {
        status: refusal.status().as_u16(),
        description: refusal.description().to_owned(),
    });
    found.lookups = trial.lookups.into_inner().unwrap_or_else(PoisonError::into_inner);
    found.lookups.sort_by(|a, b| a.target.cmp(&b.target));
    found
}

struct Trial {
    link: Link,
    sample: Sample,
    lookups: Mutex<Vec<LookedUp>>,
}

impl Trial {
    async fn decide(&self, found: &mut Explanation) -> Result<Decision, Refusal> {
        let (api, Sample { issuer, request, tool, work, .. }) = (self.api(), &self.sample);
        let rule = match tool {
            Some(name) => self.rule_for_tool(name, found).await?,
            None => self.rule_for_route(found).await?,
        };
        found.bounded = rule.behaviour().map(|behaviour| judged(api, behaviour));
        let supposing = Supposing {
            caller: self.caller(),
            work: work.as_ref(),
            is_held: api.hold(request.headers()).is_some(),
            now: Clock::default().now(),
        };
        match serve::builder(api, issuer).forecast(request, &rule, &supposing)? {
            Forecast::Passes => Ok(Decision::Forward),
            Forecast::Asks(challenge) => {
                found.scope = Some(challenge.scope.to_string());
                (found.reason, found.fields) = (Some(challenge.reason), challenge.fields);
                Ok(Decision::Ask)
            }
        }
    }

    async fn rule_for_route(&self, found: &mut Explanation) -> Result<Rule, Refusal> {
        let (head, body) = self.sample.request.clone().map(Body::from).into_parts();
        let (route, path_values) = request::find_route(self.api(), &head)?;
        found.route = Some(route.pattern.to_string());
        request::refuse_overrides(&head, &body)?;
        let Some(inspection) = &route.inspection else {
            let headers = proxy::all_but_trusted(&head.headers);
            return request::safe_body(&head.method, &headers, body).await.map(|_| Rule::safe());
        };
        let (_, inspected) = Inspected::read(inspection, path_values, head, body).await?;
        facts::rule(inspection, &inspected, self).await
    }

    async fn rule_for_tool(&self, name: &str, found: &mut Explanation) -> Result<Rule, Refusal> {
        let rule = self.api().mcp.as_ref().and_then(|it| it.rules.find(Kind::Tool, name));
        found.route = rule.map(|rule| rule.pattern.to_string());
        let rule = rule.cloned().unwrap_or_else(|| mcp::Rule::unruled(Kind::Tool, name));
        if rule.is_hidden() {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "the tool is hidden"));
        }
        match rule.inspection() {
            Some(inspection) => self.judge_arguments(inspection).await,
            None => Ok(Rule::safe()),
        }
    }

    async fn judge_arguments(&self, inspection: &Inspection) -> Result<Rule, Refusal> {
        let body = self.sample.request.body();
        let arguments = sayso_protocol::json::parse(if body.is_empty() { b"{}" } else { body });
        let arguments = arguments.map_err(|error| bad_request(format!("the body {error}")))?;
        if !arguments.is_object() {
            return Err(bad_request("a tool's arguments are a JSON object"));
        }
        facts::rule(inspection, &Inspected::arguments(arguments)?, self).await
    }
}

impl Informant for Trial {
    fn api(&self) -> &Api {
        &self.link.api
    }

    fn caller(&self) -> &Caller {
        &self.link.caller
    }

    async fn look_up(&self, target: &str) -> Result<Result<Value, NotFound>, FetchError> {
        let result = match &self.sample.answers {
            Some(answers) => {
                Ok(answers.get(target).cloned().ok_or(NotFound("no answer from the file".into())))
            }
            None if self.api().is_mcp() => mcp::look_up_once(&self.link, target).await,
            None => self.link.look_up(target).await,
        };
        let (answer, problem) = match &result {
            Ok(Ok(answer)) => (Some(answer.clone()), None),
            Ok(Err(NotFound(got))) => (None, Some(got.clone())),
            Err(error) => (None, Some(error.to_string())),
        };
        let mut lookups = self.lookups.lock().unwrap_or_else(PoisonError::into_inner);
        lookups.push(LookedUp { target: target.to_owned(), answer, problem });
        result
    }
}

fn judged(api: &Api, behaviour: &Behaviour) -> Judged {
    let values = |name| match behaviour.get(name) {
        Some(Fact::Text(values)) => values.clone(),
        Some(Fact::Money(amount)) => vec![amount.to_string()],
        Some(Fact::Count(count)) => vec![count.to_string()],
        Some(Fact::Flag(is_set)) => vec![is_set.to_string()],
        Some(Fact::Times(times)) => times.iter().map(ToString::to_string).collect(),
        _ => Vec::new(),
    };
    let names = api.types.get(behaviour.type_id()).into_iter().flat_map(|it| it.facts());
    Judged {
        type_id: behaviour.type_id().to_owned(),
        action: behaviour.action().to_owned(),
        facts: names.map(|(name, _)| (name.to_owned(), values(name))).collect(),
    }
}
