//! Requests to the service at which a person has an account.
//!
//! A service can echo a secret, so nothing of its answers but an error's code reaches a log or a page.

use std::time::Duration;

use axum::body::Body;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::BoxFuture;
use http::{HeaderValue, Request, Response, StatusCode, header};
use oauth2::basic::{BasicClient, BasicTokenResponse};
use oauth2::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, PkceCodeVerifier, RedirectUrl, RefreshToken,
    RequestTokenError, TokenResponse, TokenUrl,
};
use sayso_net::{FetchError, Outbound, read_body};
use sayso_protocol::{is_loopback, text};
use serde_json::{Value, json};
use url::Url;

use crate::model::account::{self, Secrets, ServiceClient};
use crate::model::service::{AccountSettings, Authentication, Revocation};

/// Long, since giving up on an answer can lose a rotated token.
pub const PATIENCE: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 1024 * 1024;
const MAX_NAME_CHARS: usize = 80;
/// RFC 6749, 5.2, and OpenID Connect's errors for a person who must log in again.
const GRANT_IS_OVER: [&str; 4] =
    ["invalid_grant", "interaction_required", "login_required", "consent_required"];

pub struct Service {
    pub settings: AccountSettings,
    pub(super) own: Outbound,
    public: Outbound,
}

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    /// The service says that the grant or the token is over.
    #[error("it answered {0}")]
    Refused(String),
    #[error(transparent)]
    Failed(#[from] FetchError),
}

pub fn unusable(cause: impl ToString) -> FetchError {
    FetchError::Unusable(cause.to_string())
}

/// An error's code, if it looks like one.
pub fn code(given: Option<&str>) -> &str {
    let is_word = |it: u8| it.is_ascii_lowercase() || it == b'_';
    given.filter(|it| (1..=40).contains(&it.len()) && it.bytes().all(is_word)).unwrap_or("an error")
}

/// What a token endpoint gave.
pub struct Granted {
    pub secrets: Secrets,
    pub lifetime: Option<Duration>,
}

type Client =
    BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

impl Service {
    pub fn new(settings: AccountSettings, outbound: &Outbound) -> Self {
        let public = outbound.for_strangers(MAX_ANSWER_BYTES, false);
        Self { settings, own: outbound.clone(), public }
    }

    /// The way to `url`. A host that the operator has not named must be public.
    pub fn way_to(&self, url: &Url) -> Result<&Outbound, FetchError> {
        let is_named = |named: &Url| {
            let is_same_host = named.host() == url.host() && url.scheme() == "https";
            let are_local =
                is_loopback(named) && is_loopback(url) && url.scheme().starts_with("http");
            named.origin() == url.origin() || is_same_host || are_local
        };
        match self.settings.named().any(is_named) {
            true => Ok(&self.own),
            false => self.public.require_allowed(url).map(|()| &self.public),
        }
    }

    /// The answer's body is null unless it is JSON.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Value>, FetchError> {
        let url = Url::parse(&request.uri().to_string()).map_err(unusable)?;
        let exchange = async {
            let (head, body) = self.way_to(&url)?.forward_once(request).await?.into_parts();
            let is_stream = sayso_net::media_type(&head.headers)
                .is_some_and(|it| it.subtype() == "event-stream");
            let body =
                read_body(if is_stream { Body::empty() } else { body }, MAX_ANSWER_BYTES).await;
            let body = body.map_err(|error| FetchError::Broken(error.to_string()))?;
            Ok(Response::from_parts(head, serde_json::from_slice(&body).unwrap_or_default()))
        };
        tokio::time::timeout(PATIENCE, exchange).await.map_err(|_| FetchError::TimedOut)?
    }

    pub async fn redeem(
        &self,
        client: &ServiceClient,
        code: &str,
        (callback, verifier): (String, String),
    ) -> Result<Granted, Trouble> {
        let oauth =
            self.oauth(client).set_redirect_uri(RedirectUrl::new(callback).map_err(unusable)?);
        let mut request = oauth.exchange_code(AuthorizationCode::new(code.to_owned()));
        if self.settings.oauth().is_some_and(|it| it.has_pkce) {
            request = request.set_pkce_verifier(PkceCodeVerifier::new(verifier));
        }
        if let Some(resource) = &client.resource {
            request = request.add_extra_param("resource", resource);
        }
        self.granted(client, request.request_async(self).await)
    }

    /// An answer with no refresh token leaves the old one good (RFC 6749, section 6).
    pub async fn refresh(&self, client: &ServiceClient, token: &str) -> Result<Granted, Trouble> {
        let (oauth, old) = (self.oauth(client), RefreshToken::new(token.to_owned()));
        let mut request = oauth.exchange_refresh_token(&old);
        if let Some(resource) = &client.resource {
            request = request.add_extra_param("resource", resource);
        }
        let mut granted = self.granted(client, request.request_async(self).await)?;
        granted.secrets.refresh_token.get_or_insert_with(|| token.to_owned());
        Ok(granted)
    }

    fn secret_of<'a>(&'a self, client: &'a ServiceClient) -> Option<&'a String> {
        let configured = self.settings.oauth().and_then(|it| it.client_secret.as_ref());
        if client.is_registered { client.secret.as_ref() } else { configured }
    }

    fn oauth(&self, client: &ServiceClient) -> Client {
        let oauth = BasicClient::new(ClientId::new(client.id.clone()))
            .set_token_uri(TokenUrl::from_url(client.token_endpoint.clone()))
            .set_auth_type(match client.authentication {
                Authentication::ClientSecretBasic => AuthType::BasicAuth,
                Authentication::ClientSecretPost => AuthType::RequestBody,
            });
        match self.secret_of(client) {
            Some(secret) => oauth.set_client_secret(ClientSecret::new(secret.clone())),
            None => oauth,
        }
    }

    fn granted(
        &self,
        client: &ServiceClient,
        answer: Result<BasicTokenResponse, oauth2::basic::BasicRequestTokenError<FetchError>>,
    ) -> Result<Granted, Trouble> {
        let error = match answer {
            Ok(tokens) if account::is_sendable(tokens.access_token().secret()) => {
                let secrets = Secrets {
                    access_token: tokens.access_token().secret().clone(),
                    refresh_token: tokens.refresh_token().map(|it| it.secret().clone()),
                    client: Some(client.clone()),
                };
                return Ok(Granted { secrets, lifetime: tokens.expires_in() });
            }
            Err(RequestTokenError::Request(error)) => return Err(error.into()),
            Err(RequestTokenError::ServerResponse(error)) => error,
            _ => return Err(unusable("its token endpoint gave no token that can be used").into()),
        };
        let (given, description) = (error.error().as_ref(), error.error_description());
        let mut own = self.settings.oauth().into_iter().flat_map(|it| &it.lapsed_on);
        // A configured client's faults are the operator's to mend, and are no account's.
        let is_over = GRANT_IS_OVER.contains(&given)
            || (client.is_registered && given == "invalid_client")
            || own.any(|it| it == given || Some(it) == description);
        let given = code(Some(given));
        Err(match is_over {
            true => Trouble::Refused(given.to_owned()),
            false => unusable(format!("its token endpoint answered {given}")).into(),
        })
    }

    /// What the service calls the token's account. `None` if there is no lookup, or it does not say.
    pub async fn name_of(&self, token: &str) -> Result<Option<String>, Trouble> {
        let AccountSettings { lookup: Some(lookup), header: name, prefix, .. } = &self.settings
        else {
            return Ok(None);
        };
        let request = Request::get(lookup.url.as_str())
            .header(header::ACCEPT, "application/json")
            .header(name, format!("{prefix}{token}"));
        let answer = self.send(request.body(Body::empty()).map_err(FetchError::from)?).await?;
        let (status, body) = (answer.status(), answer.body());
        let error = body.get("error").and_then(Value::as_str);
        if status == StatusCode::UNAUTHORIZED || self.is_lapsed_by(error) {
            return Err(Trouble::Refused("that the token is not valid".to_owned()));
        }
        if FetchError::Status(status).is_transient() {
            return Err(FetchError::Status(status).into());
        }
        // A token with few scopes can be good, and yet not allowed to ask this.
        let found = lookup.members.iter().filter(|_| status.is_success()).find_map(|path| {
            path.split('.').try_fold(body, |within, member| within.get(member))?.as_str()
        });
        if found.is_none() {
            let (url, status) = (lookup.url.as_str(), status.as_u16());
            tracing::warn!(url, status, "an account's `lookup` gave no name");
        }
        let name = found.filter(|it| !it.contains(token)).map(|it| text::plain(it, MAX_NAME_CHARS));
        Ok(name.filter(|it| !it.is_empty()))
    }

    fn is_lapsed_by(&self, error: Option<&str>) -> bool {
        let mut codes = self.settings.lookup.iter().flat_map(|it| &it.lapsed_on);
        codes.any(|it| Some(it.as_str()) == error)
    }

    /// Succeeds too where there is no way to revoke.
    pub async fn revoke(&self, secrets: &Secrets) -> Result<(), FetchError> {
        let Some((client, oauth)) = secrets.client.as_ref().zip(self.settings.oauth()) else {
            return Ok(());
        };
        let Some(url) = oauth.revocation_endpoint.as_ref().or(client.revocation_endpoint.as_ref())
        else {
            return Ok(());
        };
        let requests = match oauth.revocation {
            Revocation::Standard | Revocation::WholeGrant => {
                let refresh = secrets.refresh_token.iter().map(|it| (it, "refresh_token"));
                let tokens = refresh.chain([(&secrets.access_token, "access_token")]);
                Vec::from_iter(
                    tokens.map(|(token, kind)| self.revocation(client, url, token, kind)),
                )
            }
            Revocation::Github => vec![
                Request::delete(url.as_str())
                    .header(header::AUTHORIZATION, basic(&client.id, self.secret_of(client)))
                    .header(header::CONTENT_TYPE, "application/json")
                    .body(json!({"access_token": secrets.access_token}).to_string().into()),
            ],
        };
        for request in requests {
            // Any other refusal is for a token that is over already, or would never change.
            let status = self.send(request?).await?.status();
            if FetchError::Status(status).is_transient() || status == StatusCode::UNAUTHORIZED {
                return Err(FetchError::Status(status));
            }
        }
        Ok(())
    }

    /// By hand, since the library refuses an endpoint that is plain HTTP.
    fn revocation(
        &self,
        client: &ServiceClient,
        url: &Url,
        token: &str,
        kind: &str,
    ) -> http::Result<Request<Body>> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([("token", token), ("token_type_hint", kind)]);
        let mut request = Request::post(url.as_str())
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        match (self.secret_of(client), client.authentication) {
            (secret @ Some(_), Authentication::ClientSecretBasic) => {
                request = request.header(header::AUTHORIZATION, basic(&client.id, secret));
            }
            (secret, _) => {
                form.append_pair("client_id", &client.id);
                form.extend_pairs(secret.map(|it| ("client_secret", it)));
            }
        }
        request.body(form.finish().into())
    }

    /// A token endpoint's answer as RFC 6749 has it. Services give errors with 200, nest the tokens,
    /// quote numbers and name types of their own.
    fn standard(&self, answer: &Value) -> (StatusCode, Value) {
        let member = self.settings.oauth().and_then(|it| it.token_member.as_ref());
        let nested =
            member.and_then(|it| answer.get(it)).filter(|it| it.get("access_token").is_some());
        let text = |name| nested.unwrap_or(answer).get(name)?.as_str().filter(|it| !it.is_empty());
        let Some(access_token) = text("access_token") else {
            let error =
                json!({"error": text("error"), "error_description": text("error_description")});
            return (StatusCode::BAD_REQUEST, error);
        };
        let seconds = nested.unwrap_or(answer).get("expires_in");
        let seconds = seconds.and_then(|it| it.as_f64().or_else(|| it.as_str()?.parse().ok()));
        let tokens = json!({
            "access_token": access_token,
            "token_type": "bearer",
            "refresh_token": text("refresh_token"),
            "expires_in": seconds.map(|it| it as u64),
        });
        (StatusCode::OK, tokens)
    }
}

fn basic(id: &str, secret: Option<&String>) -> String {
    let encoded = |it: &str| String::from_iter(form_urlencoded::byte_serialize(it.as_bytes()));
    let pair = format!("{}:{}", encoded(id), encoded(secret.map_or("", String::as_str)));
    format!("Basic {}", STANDARD.encode(pair))
}

impl<'c> AsyncHttpClient<'c> for Service {
    type Error = FetchError;
    type Future = BoxFuture<'c, Result<HttpResponse, FetchError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let answer = self.send(request.map(Body::from)).await?;
            let failure = FetchError::Status(answer.status());
            if failure.is_transient() || !answer.body().is_object() {
                return Err(failure);
            }
            let (status, body) = self.standard(answer.body());
            let json = HeaderValue::from_static("application/json");
            let response = Response::builder().status(status).header(header::CONTENT_TYPE, json);
            Ok(response.body(body.to_string().into_bytes())?)
        })
    }
}
