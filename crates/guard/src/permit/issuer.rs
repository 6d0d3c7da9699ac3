//! Calling the authorization server, as the resource.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::body::Bytes;
use http::{Request, Response, header};
use jiff::Timestamp;
use sayso_db::Memory;
use sayso_db::{Clock, Keyring};
use sayso_net::{Document, FetchError, Keys, Outbound};
use sayso_protocol::Identifier;
use sayso_protocol::account::Loan;
use sayso_protocol::allowance::Standing;
use sayso_protocol::detail::ASSERTION_HEADER;
use sayso_protocol::ending::EndReason;
use sayso_protocol::held::Held;
use sayso_protocol::jose::{ASSERTION_TYPE, Assertion, JoseError, Jwt, KeySet};
use sayso_protocol::metadata::ServerMetadata;
use sayso_protocol::plan::{Cover, Review};
use sayso_protocol::secret;
use sayso_protocol::token::Introspection;
use sayso_protocol::tools::{Survey, Verdicts};
use sayso_protocol::usage::Report;
use sayso_protocol::usage::Usage;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Parts;
use crate::decide::caller::Caller;

const REMEMBERED_SIGNATURES: usize = 250_000;

pub struct Issuer {
    id: Identifier,
    metadata_url: String,
    resource: Identifier,
    own_keys: Arc<Keyring>,
    outbound: Outbound,
    clock: Clock,
    metadata: Document<ServerMetadata>,
    keys: Keys,
    /// Hashes of a key set and a token that it verifies. Far more fit than whole tokens would.
    signed: Memory<()>,
}

/// What the server says of the default work behind a token.
#[derive(Deserialize)]
pub(crate) struct DefaultWorkToken {
    pub access_token: Option<String>,
    #[serde(rename = "sayso_ended")]
    pub ended: Option<EndReason>,
}

impl Issuer {
    pub fn new(resource: Identifier, own_keys: Arc<Keyring>, parts: &Parts) -> Self {
        Self {
            metadata_url: ServerMetadata::url(&parts.issuer),
            id: parts.issuer.clone(),
            resource,
            own_keys,
            outbound: parts.outbound.clone(),
            clock: parts.db.clock().clone(),
            metadata: Document::default(),
            keys: Keys::default(),
            signed: Memory::new(REMEMBERED_SIGNATURES),
        }
    }

    pub async fn verify(
        &self,
        token: &str,
        jwt: &Jwt<'_>,
        expires: Timestamp,
    ) -> Result<Result<(), JoseError>, FetchError> {
        let (url, now) = (self.endpoint(|metadata| &metadata.jwks_uri).await?, self.clock.now());
        let check = |keys: &KeySet| {
            let name = secret::hash_parts([keys.fingerprint(), token]);
            if self.signed.get(&name).is_none() {
                jwt.verify(keys)?;
                self.signed.insert(name.into(), (), expires, now);
            }
            Ok(())
        };
        self.keys.verify(check, &self.outbound, &url, now).await
    }

    pub async fn introspect(&self, token: &str) -> Result<Introspection, FetchError> {
        self.call(|it| &it.introspection_endpoint, &[("token", token)]).await
    }

    pub async fn introspect_person(&self, token: &str) -> Result<Introspection, FetchError> {
        let params = [("token", token), ("sayso_person", "true")];
        self.call(|it| &it.introspection_endpoint, &params).await
    }

    pub async fn open_endings(&self) -> Result<Response<Body>, FetchError> {
        let response = self.outbound.send(self.post(|it| &it.endings_endpoint, &[]).await?).await?;
        let status = response.status();
        if status.is_success() { Ok(response) } else { Err(FetchError::Status(status)) }
    }

    pub async fn report(&self, usage: &[Usage]) -> Result<(), FetchError> {
        let usage = serde_json::to_string(usage).map_err(unusable)?;
        let request = self.post(|it| &it.usage_endpoint, &[("usage", &usage)]).await?;
        self.outbound.fetch(request).await.map(drop)
    }

    /// What the server has of [`report`](Self::report)s on these instances.
    pub async fn reported(&self, references: &[&str]) -> Result<Vec<Usage>, FetchError> {
        self.call(|it| &it.usage_endpoint, &[("refs", &json!(references).to_string())]).await
    }

    /// Whether the server runs in this process, and so on this database.
    pub fn is_local(&self) -> bool {
        self.outbound.is_local(&self.metadata_url)
    }

    pub async fn send_detail(&self, caller: &Caller, detail: String) -> Result<(), FetchError> {
        let url = self.endpoint(|it| &it.detail_endpoint).await?;
        let subject = caller.person().unwrap_or(caller.client_id());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("agent", caller.client_id()), ("subject", subject)])
            .finish();
        self.post_json(&format!("{url}?{query}"), detail).await.map(drop)
    }

    pub async fn report_charges(&self, report: &Report) -> Result<(), FetchError> {
        let url = self.endpoint(|it| &it.charge_endpoint).await?;
        self.post_json(&url, serde_json::to_string(report).map_err(unusable)?).await.map(drop)
    }

    async fn post_json(&self, url: &str, body: String) -> Result<Bytes, FetchError> {
        let request = Request::post(url)
            .header(ASSERTION_HEADER, self.assertion()?)
            .header(header::CONTENT_TYPE, "application/json");
        self.outbound.fetch(request.body(body.into())?).await.map(Response::into_body)
    }

    pub async fn standing(
        &self,
        sub: &str,
        agents: &[String],
        before: Option<Timestamp>,
    ) -> Result<Standing, FetchError> {
        let (agents, before) =
            (json!(agents).to_string(), before.map(|it| it.to_string()).unwrap_or_default());
        self.call(
            |it| &it.allowance_endpoint,
            &[("sub", sub), ("agents", &agents), ("before", &before)],
        )
        .await
    }

    pub async fn hold(
        &self,
        token: &str,
        challenge: &str,
        joined: Option<&str>,
    ) -> Result<Held, FetchError> {
        let mut params = vec![("token", token), ("scope_challenge", challenge)];
        params.extend(joined.map(|id| ("joined", id)));
        self.call(|it| &it.held_call_endpoint, &params).await
    }

    /// False if the approval is still pending after `patience`.
    pub async fn await_decision(&self, id: &str, patience: Duration) -> Result<bool, FetchError> {
        let params = [("await", id), ("timeout", &patience.as_secs().to_string())];
        let answer: Value = self.call(|it| &it.held_call_endpoint, &params).await?;
        Ok(answer.get("pending") != Some(&Value::Bool(true)))
    }

    pub async fn account(
        &self,
        sub: &str,
        (server, destination): (Option<&str>, &str),
        rejected: Option<&str>,
    ) -> Result<Loan, FetchError> {
        let params = [
            ("sub", sub),
            ("server", server.unwrap_or_default()),
            ("destination", destination),
            ("rejected", rejected.unwrap_or_default()),
        ];
        let answer =
            self.outbound.fetch(self.post(|it| &it.account_endpoint, &params).await?).await?;
        // The parser's message could quote the token.
        serde_json::from_slice(answer.body()).map_err(|_| unusable("its answer is malformed"))
    }

    /// Nothing is covered at a server that has no plans.
    pub async fn cover(&self, token: &str) -> Result<Cover, FetchError> {
        let metadata =
            self.metadata.get(&self.outbound, &self.metadata_url, self.clock.now()).await?;
        if metadata.plan_endpoint.is_none() {
            return Ok(Cover::default());
        }
        self.call(|it| &it.plan_endpoint, &[("token", token)]).await
    }

    pub async fn change_plan(&self, params: &[(&str, &str)]) -> Result<Held, FetchError> {
        self.call(|it| &it.plan_endpoint, params).await
    }

    /// Whether policy lets a covered step pass.
    pub async fn review(&self, review: &Review) -> Result<bool, FetchError> {
        let url = self.endpoint(|it| &it.call_review_endpoint).await?;
        let answer = self.post_json(&url, serde_json::to_string(review).map_err(unusable)?).await?;
        Ok(serde_json::from_slice::<Value>(&answer).map_err(unusable)?.get("allowed")
            == Some(&Value::Bool(true)))
    }

    pub async fn survey(&self, survey: &Survey) -> Result<Verdicts, FetchError> {
        let url = self.endpoint(|it| &it.tool_endpoint).await?;
        let answer = self.post_json(&url, serde_json::to_string(survey).map_err(unusable)?).await?;
        serde_json::from_slice(&answer).map_err(unusable)
    }

    pub async fn default_work(&self, token: &str) -> Result<DefaultWorkToken, FetchError> {
        self.call(|it| &it.default_work_endpoint, &[("token", token)]).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        pick: fn(&ServerMetadata) -> &Option<String>,
        params: &[(&str, &str)],
    ) -> Result<T, FetchError> {
        let request = self.post(pick, params).await?;
        serde_json::from_slice(self.outbound.fetch(request).await?.body()).map_err(unusable)
    }

    async fn endpoint(
        &self,
        pick: fn(&ServerMetadata) -> &Option<String>,
    ) -> Result<String, FetchError> {
        let metadata =
            self.metadata.get(&self.outbound, &self.metadata_url, self.clock.now()).await?;
        if metadata.issuer != self.id {
            return Err(unusable("its metadata names another issuer"));
        }
        pick(&metadata)
            .clone()
            .ok_or_else(|| unusable("its metadata lacks an endpoint; is it an older release?"))
    }

    /// A form, authenticated by `private_key_jwt` with the keys in the resource's metadata.
    async fn post(
        &self,
        pick: fn(&ServerMetadata) -> &Option<String>,
        params: &[(&str, &str)],
    ) -> Result<Request<Body>, FetchError> {
        let url = self.endpoint(pick).await?;
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("client_assertion_type", ASSERTION_TYPE)
            .append_pair("client_assertion", &self.assertion()?)
            .extend_pairs(params)
            .finish();
        let request =
            Request::post(url).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        Ok(request.body(form.into())?)
    }

    fn assertion(&self) -> Result<String, FetchError> {
        let claims = Assertion::new(self.resource.as_str(), &self.id, self.clock.now());
        self.own_keys.signer().sign("client-authentication+jwt", &claims).map_err(unusable)
    }
}

fn unusable(cause: impl ToString) -> FetchError {
    FetchError::Unusable(cause.to_string())
}
