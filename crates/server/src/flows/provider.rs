//! Speaking OpenID Connect to the company's provider.

use std::error::Error;
use std::fmt::Display;
use std::time::{Duration, SystemTime};

use axum::body::Body;
use futures_util::future::BoxFuture;
use http::{Request, Response, header};
use jiff::Timestamp;
use openidconnect::TokenResponse;
use openidconnect::core::{
    CoreAuthPrompt, CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret,
    CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken,
    Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    RequestTokenError, Scope,
};
use sayso_net::{Document, FetchError, Outbound, read_body};
use sayso_protocol::{Identifier, is_loopback};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use url::Url;

use crate::model::company::{Claims, CompanySettings, Trip};
use crate::model::error::Result;
use crate::model::paths;

const MAX_ANSWER_BYTES: usize = 1024 * 1024;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

type OidcClient = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// The claim that holds groups can have any name.
#[derive(Debug, Serialize, Deserialize)]
struct Others(Map<String, Value>);

impl AdditionalClaims for Others {}

type Token =
    IdToken<Others, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm>;

pub struct Provider {
    pub settings: CompanySettings,
    callback: String,
    transport: Transport,
    /// Fetched when first needed, so that the provider need not be up for Sayso to start.
    metadata: Document<Value>,
}

fn unusable(cause: impl Display) -> FetchError {
    FetchError::Unusable(cause.to_string())
}

/// The library's errors leave what went wrong to their sources.
fn with_causes(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), |it| format!("{error}: {}", with_causes(it)))
}

impl Provider {
    pub fn new(settings: CompanySettings, issuer: &Identifier, outbound: &Outbound) -> Self {
        let (callback, transport) = (issuer.join(paths::COMPANY), Transport(outbound.clone()));
        Self { settings, callback, transport, metadata: Document::default() }
    }

    /// Its metadata, and whether it promises `iss` in its responses (RFC 9207).
    pub async fn discover(
        &self,
        now: Timestamp,
    ) -> Result<(CoreProviderMetadata, bool), FetchError> {
        let url = self.settings.issuer.join("/.well-known/openid-configuration");
        let document = self.metadata.get(&self.transport.0, &url, now).await?;
        let metadata = CoreProviderMetadata::deserialize(&*document).map_err(unusable)?;
        if metadata.issuer().as_str() != self.settings.issuer.as_str() {
            return Err(unusable(format!("its metadata names the issuer {}", **metadata.issuer())));
        }
        let login = metadata.authorization_endpoint().url();
        let is_development = is_loopback(login) && is_loopback(self.settings.issuer.url());
        if login.scheme() != "https" && !is_development {
            return Err(unusable("its `authorization_endpoint` is not https"));
        }
        let names_itself = document.get("authorization_response_iss_parameter_supported");
        Ok((metadata, names_itself == Some(&Value::Bool(true))))
    }

    fn client(&self, metadata: CoreProviderMetadata) -> Result<OidcClient, FetchError> {
        let methods = metadata.token_endpoint_auth_methods_supported();
        let has_basic =
            methods.is_none_or(|it| it.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let id = ClientId::new(self.settings.client_id.clone());
        let secret = self.settings.client_secret.clone().map(ClientSecret::new);
        Ok(CoreClient::from_provider_metadata(metadata, id, secret)
            .set_auth_type(if has_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_redirect_uri(RedirectUrl::new(self.callback.clone()).map_err(unusable)?))
    }

    pub fn login_url(
        &self,
        metadata: CoreProviderMetadata,
        trip: &Trip,
        state: String,
    ) -> Result<Url, FetchError> {
        let (client, nonce) = (self.client(metadata)?, Nonce::new(trip.nonce.clone()));
        let verifier = PkceCodeVerifier::new(trip.verifier.clone());
        let scopes = self.settings.scopes.iter().filter(|name| *name != "openid");
        let mut request = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                || CsrfToken::new(state),
                || nonce,
            )
            .add_scopes(scopes.map(|name| Scope::new(name.to_owned())))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&verifier));
        if trip.confirming.is_some() {
            request = request.add_prompt(CoreAuthPrompt::Login).set_max_age(Duration::ZERO);
        }
        Ok(request.url().0)
    }

    /// Trades a code for verified claims.
    pub async fn redeem(
        &self,
        metadata: CoreProviderMetadata,
        trip: &Trip,
        code: &str,
        now: Timestamp,
    ) -> Result<Claims, FetchError> {
        let client = self.client(metadata.clone())?;
        let request = client.exchange_code(AuthorizationCode::new(code.to_owned()));
        let request = request
            .map_err(unusable)?
            .set_pkce_verifier(PkceCodeVerifier::new(trip.verifier.clone()));
        let tokens = request.request_async(&self.transport).await.map_err(|error| match error {
            RequestTokenError::Request(error) => error,
            RequestTokenError::ServerResponse(it) => {
                unusable(format!("its token endpoint answered {it}"))
            }
            other => unusable(with_causes(&other)),
        })?;
        let token = tokens.id_token().ok_or_else(|| unusable("it sent no ID token"))?;
        let token: Token = token.to_string().parse().map_err(unusable)?;

        // Fetched for each login, so that a new key works at once and a withdrawn one does not.
        let keys = self.get(metadata.jwks_uri(), None).await?;
        let userinfo = metadata.userinfo_endpoint().cloned();
        let client = self.client(metadata.set_jwks(keys))?;
        let time = SystemTime::try_from(now).map_err(unusable)?;
        let verifier = client.id_token_verifier().set_time_fn(move || time.into());
        let verified = token.claims(&verifier, &Nonce::new(trip.nonce.clone()));
        let verified =
            verified.map_err(|error| unusable(format!("its ID token: {}", with_causes(&error))))?;
        if verified.authorized_party().is_some_and(|it| **it != self.settings.client_id) {
            return Err(unusable("its ID token was issued to another client"));
        }
        // A clock that is ahead would make an old login look new.
        let ahead = verified.issue_time().timestamp().saturating_sub(now.as_second()).max(0);
        let mut claims = Claims {
            subject: verified.subject().to_string(),
            auth_time: verified
                .auth_time()
                .and_then(|it| Timestamp::from_second(it.timestamp().saturating_sub(ahead)).ok()),
            sources: vec![json!(verified)],
        };
        if let Some(url) = userinfo.filter(|_| !claims.are_complete(&self.settings)) {
            let more: Value = self.get(&url, Some(tokens.access_token().secret())).await?;
            if more.get("sub").and_then(Value::as_str) != Some(&claims.subject) {
                return Err(unusable("its UserInfo is for another subject"));
            }
            claims.sources.push(more);
        }
        Ok(claims)
    }

    async fn get<T: DeserializeOwned>(
        &self,
        url: &str,
        token: Option<&str>,
    ) -> Result<T, FetchError> {
        let mut request = Request::get(url).header(header::ACCEPT, "application/json");
        if let Some(token) = token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let response = self.transport.0.fetch(request.body(Body::empty())?).await?;
        serde_json::from_slice(response.body()).map_err(unusable)
    }
}

pub struct Transport(pub Outbound);

impl<'c> AsyncHttpClient<'c> for Transport {
    type Error = FetchError;
    type Future = BoxFuture<'c, Result<HttpResponse, FetchError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let (head, body) = self.0.send(request.map(Body::from)).await?.into_parts();
            let failure = FetchError::Status(head.status);
            if failure.is_transient() {
                return Err(failure);
            }
            let read =
                tokio::time::timeout(ANSWER_TIMEOUT, read_body(body, MAX_ANSWER_BYTES)).await;
            let body = read.map_err(|_| FetchError::TimedOut)?;
            let body = body.map_err(|error| FetchError::Unusable(error.to_string()))?;
            Ok(Response::from_parts(head, body.into()))
        })
    }
}
