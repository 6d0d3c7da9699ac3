//! Authenticated requests to the one authorization server that the agent trusts.

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, StatusCode};
use sayso_protocol::Identifier;
use sayso_protocol::jose::ASSERTION_TYPE;
use sayso_protocol::metadata::ServerMetadata;
use sayso_protocol::token::TokenResponse;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use url::Url;
use url::form_urlencoded::byte_serialize;

use crate::credential::Proof;
use crate::dpop::Prover;
use crate::reply::{Reply, Secrets};
use crate::transport::{REQUEST_TIMEOUT, Transport, read_json};
use crate::{Credential, Error};

const SECRET_PARAMETERS: &[&str] = &[
    "assertion",
    "client_assertion",
    "code",
    "code_verifier",
    "refresh_token",
    "request_code",
    "subject_token",
    "token",
];

pub(crate) type Parameters<'a> = [(&'a str, &'a str)];

pub(crate) struct Server {
    pub(crate) issuer: Identifier,
    pub(crate) client_id: String,
    pub(crate) transport: Transport,
    pub(crate) prover: Option<Prover>,
    credential: Credential,
    metadata: OnceCell<ServerMetadata>,
}

impl Server {
    pub(crate) fn new(
        issuer: Identifier,
        client_id: String,
        credential: Credential,
        transport: Transport,
        prover: Option<Prover>,
    ) -> Self {
        Self { issuer, client_id, transport, prover, credential, metadata: OnceCell::new() }
    }

    pub(crate) async fn metadata(&self) -> Result<&ServerMetadata, Error> {
        const NAME: &str = "the authorization server's metadata";
        let fetch = || async {
            let url = self.transport.endpoint(NAME, Some(&ServerMetadata::url(&self.issuer)))?;
            let metadata: ServerMetadata = self.transport.fetch(NAME, url).await?;
            if metadata.issuer != self.issuer {
                return Err(Error::Untrusted(format!("{NAME} is not for {}", self.issuer)));
            }
            Ok(metadata)
        };
        self.metadata.get_or_try_init(fetch).await
    }

    pub(crate) async fn token_endpoint(&self) -> Result<Url, Error> {
        self.transport.endpoint("token_endpoint", Some(&self.metadata().await?.token_endpoint))
    }

    pub(crate) async fn authorization_endpoint(&self) -> Result<Url, Error> {
        let endpoint = self.metadata().await?.authorization_endpoint.as_deref();
        self.transport.endpoint("authorization_endpoint", endpoint)
    }

    /// The `assertion` of the JWT bearer grant.
    pub(crate) fn assertion_about(&self, sub: &str) -> Result<String, Error> {
        self.credential.assertion_about(sub, &self.client_id, &self.issuer)
    }

    /// Runs a grant that answers at once.
    pub(crate) async fn token(&self, grant: &Parameters<'_>) -> Result<TokenResponse, Error> {
        self.call("the token response", self.token_endpoint().await?, grant).await
    }

    /// Posts a form, and reads the answer, which errors call `name`.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        name: &str,
        url: Url,
        form: &Parameters<'_>,
    ) -> Result<T, Error> {
        let mut reply = self.post(url, form).await?;
        match reply.response.status() {
            StatusCode::OK | StatusCode::CREATED => read_json(name, &mut reply.response).await,
            _ => Err(reply.into_error().await),
        }
    }

    pub(crate) async fn post(&self, url: Url, form: &Parameters<'_>) -> Result<Reply, Error> {
        let send = || {
            let request = self.transport.http.post(url.clone()).timeout(REQUEST_TIMEOUT);
            self.send(request, form, |request, form| request.form(form))
        };
        let reply = send().await?;
        let has_nonce = self.prover.as_ref().is_some_and(|prover| prover.learn(&reply.response));
        match reply.response.status() {
            // The likely cause is the want of that nonce (RFC 9449, section 8).
            StatusCode::BAD_REQUEST if has_nonce => send().await,
            _ => Ok(reply),
        }
    }

    /// Opens a push channel, whose body may take as long as it likes.
    pub(crate) async fn subscribe(
        &self,
        url: Url,
        headers: HeaderMap,
        request_code: &str,
    ) -> Option<Reply> {
        let request = self.transport.http.get(url).headers(headers);
        let query = [("request_code", request_code)];
        let sent = self.send(request, &query, |request, query| request.query(query));
        tokio::time::timeout(REQUEST_TIMEOUT, sent).await.ok()?.ok()
    }

    async fn send(
        &self,
        mut request: RequestBuilder,
        parameters: &Parameters<'_>,
        attach: fn(RequestBuilder, &Parameters<'_>) -> RequestBuilder,
    ) -> Result<Reply, Error> {
        let proof = self.credential.prove(&self.client_id, &self.issuer)?;
        let mut parameters = parameters.to_vec();
        let mut secrets = Vec::new();
        match &proof {
            Proof::Secret(secret) => {
                // RFC 6749, section 2.3.1.
                let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encode(&self.client_id), Some(encode(secret)));
                secrets.push((*secret).to_owned());
            }
            Proof::Assertion(assertion) => {
                parameters.retain(|(name, _)| *name != "client_id");
                parameters.extend([
                    ("client_id", self.client_id.as_str()),
                    ("client_assertion_type", ASSERTION_TYPE),
                    ("client_assertion", assertion),
                ]);
            }
        }
        let sensitive = parameters.iter().filter(|(name, _)| SECRET_PARAMETERS.contains(name));
        secrets.extend(sensitive.map(|(_, value)| (*value).to_owned()));
        let mut request = attach(request, &parameters).build().map_err(Error::transport)?;
        if let Some(prover) = self.prover.as_ref().filter(|_| request.method() == Method::POST) {
            prover.sign(&mut request)?;
        }
        let response = self.transport.http.execute(request).await.map_err(Error::transport)?;
        Ok(Reply { response, secrets: Secrets(secrets) })
    }
}
