//! Taking a sample request through the gateway's steps.

use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Body;
use http::StatusCode;
use sayso_db::Clock;
use sayso_guard::internal::{Forecast, Supposing, unchecked_caller};
use sayso_guard::{Caller, Refusal, Rule};
use sayso_net::{FetchError, Outbound};
use serde_json::Value;

use super::Sample;
use super::explanation::{Decision, Explanation, Field, Judged, LookedUp};
use crate::Api;
use crate::facts::{self, Informant, NotFound};
use crate::mcp::{self, Kind};
use crate::proxy::{self, Link};
use crate::request::{self, Inspected, bad_request};
use crate::route::Inspection;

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
            Some(name) => self.judge_tool(name, found).await?,
            None => self.judge_route(found).await?,
        };
        let supposing = Supposing {
            caller: self.caller(),
            work: work.as_ref(),
            is_held: api.hold(request.headers()).is_some(),
            now: Clock::default().now(),
        };
        match api.guard(issuer).forecast(request, &rule, &supposing)? {
            Forecast::Passes => Ok(Decision::Forward),
            Forecast::Asks(challenge, detail) => {
                found.scope = Some(challenge.scope.to_string());
                found.reason = Some(challenge.reason);
                let fields = detail.fields.into_iter();
                found.fields = fields
                    .map(|it| Field {
                        shown: it.line(),
                        name: it.name,
                        value: it.value,
                        uncounted: it.uncounted,
                    })
                    .collect();
                Ok(Decision::Ask)
            }
        }
    }

    async fn judge_route(&self, found: &mut Explanation) -> Result<Rule, Refusal> {
        let (head, body) = self.sample.request.clone().map(Body::from).into_parts();
        let (route, path_values) = request::find_route(self.api(), &head)?;
        found.route = Some(route.pattern.to_string());
        request::refuse_overrides(&head, &body)?;
        let Some(inspection) = &route.inspection else {
            let headers = proxy::all_but_trusted(&head.headers);
            return request::safe_body(&head.method, &headers, body).await.map(|_| Rule::safe());
        };
        let (_, inspected) = Inspected::read(inspection, path_values, head, body).await?;
        self.judge(inspection, &inspected, found).await
    }

    async fn judge_tool(&self, name: &str, found: &mut Explanation) -> Result<Rule, Refusal> {
        let rule = self.api().mcp.as_ref().and_then(|it| it.rules.find(Kind::Tool, name));
        found.route = rule.map(|rule| rule.pattern.to_string());
        let rule = rule.cloned().unwrap_or_else(|| mcp::Rule::unruled(Kind::Tool, name));
        if rule.is_hidden() {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "the tool is hidden"));
        }
        match rule.inspection() {
            Some(inspection) => self.judge(inspection, &self.arguments()?, found).await,
            None => Ok(Rule::safe()),
        }
    }

    async fn judge(
        &self,
        inspection: &Inspection,
        request: &Inspected,
        found: &mut Explanation,
    ) -> Result<Rule, Refusal> {
        let rule = facts::verdict(inspection, request, self).await?.rule;
        let bounded = inspection.bounds().zip(rule.behaviour());
        found.bounded = bounded.map(|(bounds, behaviour)| Judged::of(bounds, behaviour));
        Ok(rule)
    }

    fn arguments(&self) -> Result<Inspected, Refusal> {
        let body = self.sample.request.body();
        let arguments = sayso_protocol::json::parse(if body.is_empty() { b"{}" } else { body });
        let arguments = arguments.map_err(|error| bad_request(format!("the body {error}")))?;
        if !arguments.is_object() {
            return Err(bad_request("a tool's arguments are a JSON object"));
        }
        Inspected::arguments(arguments)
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
            Err(error) => {
                let origin =
                    self.api().upstream.origin().map(|it| format!("; the upstream is {it}"));
                (None, Some(format!("{error}{}", origin.unwrap_or_default())))
            }
        };
        let mut lookups = self.lookups.lock().unwrap_or_else(PoisonError::into_inner);
        lookups.push(LookedUp {
            target: target.to_owned(),
            answer,
            problem,
            has_failed: result.is_err(),
        });
        result
    }
}
