//! Finding a service's login, and becoming its client, as the MCP specification has a client do.

use axum::body::Body;
use http::{Request, StatusCode, header};
use http_auth::ChallengeParser;
use sayso_net::FetchError;
use sayso_protocol::{Identifier, text};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::service::{self, Service, unusable};
use crate::model::account::ServiceClient;
use crate::model::paths;
use crate::model::service::{Authentication, OAuthSettings, Upstream, callback_url, tag};

/// All that a login at the service needs.
pub struct Login {
    pub endpoint: Url,
    pub client: ServiceClient,
    pub scopes: Vec<String>,
    pub issuer: Option<String>,
    /// It promises `iss` in its responses (RFC 9207).
    pub names_itself: bool,
}

#[derive(Default, Deserialize)]
struct Protected {
    resource: Option<String>,
    authorization_servers: Option<Vec<Identifier>>,
    scopes_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
    registration_endpoint: Option<Url>,
    revocation_endpoint: Option<Url>,
    scopes_supported: Option<Vec<String>>,
    code_challenge_methods_supported: Option<Vec<String>>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    client_id_metadata_document_supported: Option<bool>,
    authorization_response_iss_parameter_supported: Option<bool>,
}

fn lists(list: Option<&Vec<String>>, item: &str) -> bool {
    list.is_some_and(|all| all.iter().any(|it| it == item))
}

/// What Sayso says of itself, in a registration and in its metadata document.
pub fn client_metadata(issuer: &Identifier, resource: &Identifier) -> Value {
    json!({
        "client_id": issuer.join(&format!("{}/{}", paths::ACCOUNT_CLIENTS, tag(resource))),
        "client_name": "Sayso",
        "redirect_uris": [callback_url(issuer, resource)],
        "application_type": if issuer.is_https() { "web" } else { "native" },
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    })
}

impl Service {
    /// Nothing is remembered, so a service that has forgotten a registration is no trouble.
    pub async fn login(
        &self,
        oauth: &OAuthSettings,
        (issuer, resource): (&Identifier, &Identifier),
    ) -> Result<Login, FetchError> {
        let upstream = self.settings.upstream.as_ref();
        let configured = |token_endpoint: &Url| ServiceClient {
            id: oauth.client_id.clone().unwrap_or_default(),
            secret: None,
            is_registered: false,
            authentication: oauth.authentication.unwrap_or(Authentication::ClientSecretBasic),
            token_endpoint: token_endpoint.clone(),
            revocation_endpoint: None,
            resource: upstream
                .filter(|it| it.is_mcp && !oauth.is_preset)
                .map(|it| it.url.to_string()),
        };
        let mut scopes = oauth.scopes.clone();
        if let Some((endpoint, token_endpoint)) = &oauth.endpoints {
            return Ok(Login {
                endpoint: endpoint.clone(),
                client: configured(token_endpoint),
                scopes: scopes.unwrap_or_default(),
                issuer: oauth.issuer.as_ref().map(ToString::to_string),
                names_itself: false,
            });
        }
        let protected = match upstream.filter(|it| it.is_mcp || oauth.issuer.is_none()) {
            Some(upstream) => self.protected(upstream).await?,
            None => Protected::default(),
        };
        // Before 2025-06-18, an MCP server had its login at its own origin.
        let own_origin = || upstream?.url.origin().parse().ok();
        let named = protected.authorization_servers.into_iter().flatten().next();
        let server = oauth.issuer.clone().or(named).or_else(own_origin);
        let metadata =
            self.metadata(&server.ok_or_else(|| unusable("it has no `issuer`"))?).await?;

        scopes = scopes.or(protected.scopes_supported);
        let has_offline = lists(metadata.scopes_supported.as_ref(), "offline_access");
        if let Some(scopes) = scopes.as_mut().filter(|_| has_offline && oauth.scopes.is_none()) {
            scopes.push("offline_access".to_owned());
        }
        let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
        let mut client = configured(&metadata.token_endpoint);
        if oauth.authentication.is_none()
            && methods.is_some()
            && !lists(methods, "client_secret_basic")
        {
            client.authentication = Authentication::ClientSecretPost;
        }
        client.revocation_endpoint.clone_from(&metadata.revocation_endpoint);
        client.resource = protected.resource.or(client.resource);
        if oauth.client_id.is_none() {
            let own = client_metadata(issuer, resource);
            client = self.introduce(&metadata, issuer, own, scopes.as_deref(), client).await?;
        }
        Ok(Login {
            endpoint: metadata.authorization_endpoint,
            client,
            scopes: scopes.unwrap_or_default(),
            names_itself: metadata.authorization_response_iss_parameter_supported == Some(true),
            issuer: Some(metadata.issuer),
        })
    }

    /// The upstream's metadata (RFC 9728), with the scope that its 401 names in place of its own.
    async fn protected(&self, upstream: &Upstream) -> Result<Protected, FetchError> {
        let url = &upstream.url;
        let probe = match upstream.is_mcp {
            true => Request::post(url.as_str())
                .header(header::CONTENT_TYPE, "application/json")
                .header(header::ACCEPT, "application/json, text/event-stream")
                .body(json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string().into()),
            false => Request::get(url.as_str()).body(Body::empty()),
        };
        let answer = self.send(probe?).await?;
        let lines = answer.headers().get_all(header::WWW_AUTHENTICATE).into_iter();
        let challenges = lines.filter_map(|it| it.to_str().ok()).flat_map(ChallengeParser::new);
        let params = Vec::from_iter(challenges.flatten().flat_map(|it| it.params));
        let param = |name: &str| {
            params
                .iter()
                .find(|(it, _)| it.eq_ignore_ascii_case(name))
                .map(|it| it.1.to_unescaped())
        };
        let well_known = format!("{}/.well-known/oauth-protected-resource", url.origin());
        let usual = [format!("{well_known}{}", url.path()), well_known];
        let mut found: Protected = self
            .first(param("resource_metadata").into_iter().chain(usual))
            .await?
            .unwrap_or_default();
        // Else it could have tokens that are meant for another server.
        let is_own = |it: &String| {
            it.parse().is_ok_and(|it: Identifier| {
                it.covers(url.url()) || it.path() == url.path() && it.origin() == url.origin()
            })
        };
        if !found.resource.as_ref().is_none_or(is_own) {
            return Err(unusable(format!("its metadata is for another `resource` than {url}")));
        }
        let scopes = param("scope").map(|it| it.split_whitespace().map(str::to_owned).collect());
        found.scopes_supported = scopes.or(found.scopes_supported);
        Ok(found)
    }

    async fn metadata(&self, issuer: &Identifier) -> Result<Metadata, FetchError> {
        let (origin, path) = (issuer.origin(), issuer.path());
        let places = [
            format!("{origin}/.well-known/oauth-authorization-server{path}"),
            format!("{origin}/.well-known/openid-configuration{path}"),
            issuer.join("/.well-known/openid-configuration"),
        ];
        let fix = "set `authorization_endpoint` and `token_endpoint`";
        let metadata: Option<Metadata> = self.first(places).await?;
        let metadata =
            metadata.ok_or_else(|| unusable(format!("{issuer} publishes no metadata; {fix}")))?;
        if metadata.issuer.trim_end_matches('/') != issuer.as_str().trim_end_matches('/') {
            return Err(unusable(format!("the metadata of {issuer} names another issuer")));
        }
        if !lists(metadata.code_challenge_methods_supported.as_ref(), "S256") {
            return Err(unusable(format!(
                "{issuer} does not say that it has PKCE; if it has, {fix}"
            )));
        }
        // Now, and not when the person has logged in. A browser must not be led inside, either.
        for url in [&metadata.authorization_endpoint, &metadata.token_endpoint] {
            let is_named =
                std::ptr::eq(self.way_to(url).map_err(|error| at(url, &error))?, &self.own);
            if let Some(name) = url.domain().filter(|_| !is_named)
                && sayso_net::is_private_name(name).await
            {
                return Err(at(url, &"the name is not that of a public address"));
            }
        }
        Ok(metadata)
    }

    /// The first of these documents that there is.
    async fn first<T: DeserializeOwned>(
        &self,
        places: impl IntoIterator<Item = String>,
    ) -> Result<Option<T>, FetchError> {
        for place in Vec::from_iter(places) {
            let url = Url::parse(&place).map_err(|_| unusable("it names metadata at no URL"))?;
            let request = Request::get(url.as_str()).header(header::ACCEPT, "application/json");
            let answer =
                self.send(request.body(Body::empty())?).await.map_err(|it| at(&url, &it))?;
            let failure = FetchError::Status(answer.status());
            if failure.is_transient() {
                return Err(at(&url, &failure));
            }
            if answer.status() == StatusCode::OK && answer.body().is_object() {
                return T::deserialize(answer.body()).map(Some).map_err(|error| at(&url, &error));
            }
        }
        Ok(None)
    }

    /// By a metadata document if the service can fetch one from here, and else by registering.
    async fn introduce(
        &self,
        metadata: &Metadata,
        issuer: &Identifier,
        mut own: Value,
        scopes: Option<&[String]>,
        client: ServiceClient,
    ) -> Result<ServiceClient, FetchError> {
        let members = own.as_object_mut().ok_or_else(|| unusable("there is no metadata"))?;
        let document = members.remove("client_id").and_then(|it| it.as_str().map(str::to_owned));
        let has_documents = metadata.client_id_metadata_document_supported == Some(true);
        let host = issuer.url().host_str().unwrap_or_default();
        if let Some(id) = document.filter(|_| has_documents && issuer.is_https())
            && (metadata.registration_endpoint.is_none() || sayso_net::is_public_name(host).await)
        {
            return Ok(ServiceClient { id, ..client });
        }
        let url = metadata.registration_endpoint.as_ref();
        let url = url.ok_or_else(|| unusable("it takes no registration; set `client_id`"))?;
        let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
        if !lists(methods, "none") {
            members.insert("token_endpoint_auth_method".to_owned(), json!(client.authentication));
        }
        members.extend(scopes.map(|it| ("scope".to_owned(), it.join(" ").into())));
        let request = Request::post(url.as_str())
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::ACCEPT, "application/json");
        let answer =
            self.send(request.body(own.to_string().into())?).await.map_err(|it| at(url, &it))?;
        let text = |name| answer.body().get(name).and_then(Value::as_str);
        let Some(id) = text("client_id").filter(|_| answer.status().is_success()) else {
            let (status, code) = (answer.status(), service::code(text("error")));
            return Err(unusable(format!("registering got {status} with {code}; set `client_id`")));
        };
        let method = text("token_endpoint_auth_method");
        Ok(ServiceClient {
            id: id.to_owned(),
            secret: text("client_secret").filter(|_| method != Some("none")).map(str::to_owned),
            is_registered: true,
            authentication: serde_json::from_value(json!(method)).unwrap_or(client.authentication),
            ..client
        })
    }
}

fn at(url: &Url, cause: &impl ToString) -> FetchError {
    unusable(text::plain(&format!("at {url}, {}", cause.to_string()), 300))
}
