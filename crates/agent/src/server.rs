//! Authenticated requests to the one authorization server that the agent trusts.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{RequestBuilder, Response, StatusCode};
use sayso_protocol::jose::ASSERTION_TYPE;
use sayso_protocol::metadata::ServerMetadata;
use sayso_protocol::token::TokenResponse;
use sayso_protocol::{ErrorResponse, Identifier, text};
use tokio::sync::OnceCell;
use url::Url;
use url::form_urlencoded::byte_serialize;

use crate::credential::Proof;
use crate::transport::{REQUEST_TIMEOUT, Transport, read_json, seconds};
use crate::{Credential, Error};

const SECRET_PARAMETERS: &[&str] =
    &["client_assertion", "code", "code_verifier", "refresh_token", "request_code"];

/// How long to leave a failing server alone when it does not say.
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(5);

type Parameters<'a> = [(&'a str, &'a str)];

pub(crate) struct Server {
    pub(crate) issuer: Identifier,
    pub(crate) client_id: String,
    pub(crate) transport: Transport,
    credential: Credential,
    metadata: OnceCell<ServerMetadata>,
}

/// A response, with the secrets that went into its request.
pub(crate) struct Reply {
    pub(crate) response: Response,
    pub(crate) secrets: Secrets,
}

/// What must not come back out in an error, should the server quote it.
pub(crate) struct Secrets(Vec<String>);

impl Server {
    pub(crate) fn new(
        issuer: Identifier,
        client_id: String,
        credential: Credential,
        transport: Transport,
    ) -> Self {
        Self { issuer, client_id, transport, credential, metadata: OnceCell::new() }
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

    /// Runs a grant that answers at once.
    pub(crate) async fn token(&self, grant: &Parameters<'_>) -> Result<TokenResponse, Error> {
        let url = &self.metadata().await?.token_endpoint;
        let url = self.transport.endpoint("token_endpoint", Some(url))?;
        let mut reply = self.post(url, grant).await?;
        match reply.response.status() {
            StatusCode::OK => read_json("the token response", &mut reply.response).await,
            _ => Err(reply.into_error().await),
        }
    }

    pub(crate) async fn post(&self, url: Url, form: &Parameters<'_>) -> Result<Reply, Error> {
        let request = self.transport.http.post(url).timeout(REQUEST_TIMEOUT);
        self.send(request, form, |request, form| request.form(form)).await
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
            Proof::Assertion(assertion) => parameters.extend([
                ("client_id", self.client_id.as_str()),
                ("client_assertion_type", ASSERTION_TYPE),
                ("client_assertion", assertion),
            ]),
        }
        let sensitive = parameters.iter().filter(|(name, _)| SECRET_PARAMETERS.contains(name));
        secrets.extend(sensitive.map(|(_, value)| (*value).to_owned()));
        let response = attach(request, &parameters).send().await.map_err(Error::transport)?;
        Ok(Reply { response, secrets: Secrets(secrets) })
    }
}

impl Reply {
    /// Whether the same request may succeed later.
    pub(crate) fn is_retryable(&self) -> bool {
        let status = self.response.status();
        status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        let value = self.response.headers().get(RETRY_AFTER)?.to_str().ok()?;
        value.parse().ok().map(seconds).or_else(|| {
            #[expect(clippy::disallowed_methods, reason = "the server named a real date")]
            let now = SystemTime::now();
            let left = httpdate::parse_http_date(value).ok()?.duration_since(now).ok()?;
            Some(seconds(left.as_secs() + 1))
        })
    }

    pub(crate) async fn into_error(mut self) -> Error {
        if self.is_retryable() {
            let retry_after = self.retry_after().unwrap_or(DEFAULT_RETRY_AFTER);
            return Error::Unavailable { retry_after };
        }
        match read_json("the error response", &mut self.response).await {
            Ok(error) => self.secrets.refusal(error),
            Err(_) => Error::Protocol(format!(
                "the authorization server answered {} without an OAuth error",
                self.response.status()
            )),
        }
    }
}

impl Secrets {
    pub(crate) fn none() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn refusal(&self, error: ErrorResponse) -> Error {
        let mut description = error.error_description;
        for secret in self.0.iter().filter(|secret| !secret.is_empty()) {
            description = description.replace(secret, "[hidden]");
        }
        Error::Refused { code: error.error, description: text::plain(&description, 500) }
    }
}
