//! From an API's address to a client at its authorization server.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::body::{Body, Bytes};
use http::{Request, StatusCode, header};
use sayso_net::{FetchError, Outbound};
use sayso_protocol::metadata::{ResourceMetadata, ServerMetadata};
use sayso_protocol::{ErrorCode, ErrorResponse, Identifier, grant, is_loopback, text};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use url::form_urlencoded;

use super::Account;
use crate::callback::Callback;
use crate::output;

const MAX_ANSWER_BYTES: usize = 256 * 1024;

pub struct Enrolment {
    outbound: Outbound,
    metadata: ResourceMetadata,
    extra_ca: Option<String>,
    pub issuer: Identifier,
}

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: String,
}

#[derive(Deserialize)]
struct Tokens {
    access_token: String,
    refresh_token: Option<String>,
}

impl Enrolment {
    /// With no `issuer`, this takes the API's word for it.
    pub async fn discover(
        resource: &Identifier,
        issuer: Option<Identifier>,
        extra_ca: Option<String>,
    ) -> Result<Self> {
        let outbound = Outbound::new(resource, extra_ca.as_deref().map(str::as_bytes))?;
        let url = ResourceMetadata::url(resource);
        let metadata: ResourceMetadata = get(&outbound, &url).await.map_err(|error| {
            if error.is::<FetchError>() {
                return error.context(format!("cannot reach {resource}"));
            }
            let fix = match resource.path() {
                "" => "which is the gateway's address, not the issuer's or the upstream's",
                _ => "with no more path",
            };
            let cause = format!("{error:#}");
            anyhow!("{resource} publishes no metadata ({cause}); give the API's `resource`, {fix}")
        })?;
        require_same(resource, &metadata.resource)?;
        let mut listed = metadata.authorization_servers.iter().flatten().flat_map(|it| it.parse());
        let issuer = match issuer {
            Some(issuer) if listed.any(|it: Identifier| it == issuer) => issuer,
            Some(issuer) => bail!("{resource} does not take tokens from {issuer}"),
            None => listed.next().context("the API's metadata names no authorization server")?,
        };
        Ok(Self { outbound, metadata, extra_ca, issuer })
    }

    pub fn account(&self, client_id: String, client_secret: String) -> Account {
        Account {
            resource: self.metadata.resource.clone(),
            issuer: self.issuer.clone(),
            client_id,
            client_secret,
            refresh_token: None,
            extra_ca: self.extra_ca.clone(),
            uses_dpop: self.metadata.dpop_bound_access_tokens_required == Some(true),
        }
    }

    /// Revoking a token that does not exist takes the secret, and changes nothing (RFC 7009).
    pub async fn try_secret(&self, account: &Account) -> Result<()> {
        let server: ServerMetadata =
            get(&self.outbound, &ServerMetadata::url(&self.issuer)).await?;
        let is_issuers = |url: &String| url.starts_with(&format!("{}/", self.issuer.origin()));
        let endpoint = server.revocation_endpoint.filter(is_issuers);
        let endpoint = endpoint.context("the issuer has no revocation endpoint of its own")?;
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("client_id", &account.client_id)
            .append_pair("client_secret", &account.client_secret)
            .append_pair("token", "none")
            .finish();
        let request = Request::post(endpoint)
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        send(&self.outbound, request.body(form.into())?).await.map(drop)
    }

    /// The refresh token that the person's consent yields.
    pub async fn connect(
        &self,
        account: &Account,
        callback: Callback,
        opens_browser: bool,
    ) -> Result<String> {
        let (sender, tokens) = mpsc::channel();
        let agent =
            account.agent()?.on_refresh(move |_, token| drop(sender.send(token.to_owned())));
        let login = agent.build()?.login(account.resource.as_str(), &callback.url()).await?;
        let url = login.url().to_owned();
        // Such a page sends the browser nowhere, so this would wait in vain.
        ensure!(
            !self.page_refuses(&url).await?,
            "{} refuses a browser login for this client; to log in as a person, leave out --client \
             and unset SAYSO_CLIENT_ID, or use a client that was added with --redirect-uri \
             http://127.0.0.1/callback; or else add --as-itself",
            account.issuer
        );
        output::note(format!("Log in to {} at {url}", account.issuer));
        if opens_browser {
            // Not a task, since a text browser blocks until it is closed.
            std::thread::spawn(move || webbrowser::open(&url));
        }
        login.finish(callback.arrival().await?).await?;
        tokens.try_recv().context("the server gave no refresh token, so there is nothing to keep")
    }

    /// A new access token, with the account's refresh token replaced. `None` if its login has ended.
    pub async fn refresh(&self, account: &mut Account) -> Result<Option<String>> {
        let server: ServerMetadata =
            get(&self.outbound, &ServerMetadata::url(&self.issuer)).await?;
        let is_issuers = |url: &String| url.starts_with(&format!("{}/", account.issuer.origin()));
        let Some(endpoint) = Some(server.token_endpoint).filter(is_issuers) else {
            return Ok(None);
        };
        let mut form = vec![
            ("client_id", account.client_id.as_str()),
            ("client_secret", &account.client_secret),
            ("resource", account.resource.as_str()),
        ];
        form.push((
            "grant_type",
            if account.refresh_token.is_some() { "refresh_token" } else { "client_credentials" },
        ));
        form.extend(account.refresh_token.as_deref().map(|it| ("refresh_token", it)));
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let request = Request::post(endpoint)
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let (head, body) = self.outbound.send(request.body(form.into())?).await?.into_parts();
        if [StatusCode::BAD_REQUEST, StatusCode::UNAUTHORIZED].contains(&head.status) {
            return Ok(None);
        }
        ensure!(head.status.is_success(), "{} answered {}", account.issuer, head.status);
        let tokens: Tokens =
            serde_json::from_slice(&sayso_net::read_body(body, MAX_ANSWER_BYTES).await?)?;
        account.refresh_token = tokens.refresh_token.or(account.refresh_token.take());
        Ok(Some(tokens.access_token))
    }

    async fn page_refuses(&self, url: &str) -> Result<bool> {
        let page = self.outbound.send(Request::get(url).body(Body::empty())?).await?;
        Ok(page.status() == StatusCode::BAD_REQUEST)
    }

    /// RFC 7591.
    pub async fn register(&self, name: &str, redirect_uri: &str) -> Result<Account> {
        let url = ServerMetadata::url(&self.issuer);
        let server: ServerMetadata = get(&self.outbound, &url).await?;
        let endpoint = server.registration_endpoint.context(
            "this server lets no client register itself; ask its operator for a --client",
        )?;
        let wanted = json!({
            "client_name": name,
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token", grant::AGENT_AUTHORIZATION],
        });
        let request = Request::post(endpoint).header(header::CONTENT_TYPE, "application/json");
        let registered = exchange(&self.outbound, request.body(wanted.to_string().into())?).await?;
        let Registered { client_id, client_secret } = registered;
        Ok(self.account(client_id, client_secret))
    }
}

fn require_same(given: &Identifier, own: &Identifier) -> Result<()> {
    // What another machine says of itself does not belong in a command to paste.
    let is_alias = is_loopback(given.url()) && is_loopback(own.url()) && given.path() == own.path();
    let fix = if is_alias {
        format!("; run `sayso login {}{}`, and call it there", own.origin(), own.path())
    } else {
        String::new()
    };
    ensure!(own == given, "this API calls itself {own}{fix}");
    Ok(())
}

async fn get<T: DeserializeOwned>(outbound: &Outbound, url: &str) -> Result<T> {
    exchange(outbound, Request::get(url).body(Body::empty())?).await
}

async fn exchange<T: DeserializeOwned>(outbound: &Outbound, request: Request<Body>) -> Result<T> {
    let url = request.uri().to_string();
    let read = async { anyhow::Ok(serde_json::from_slice(&send(outbound, request).await?)?) };
    read.await.context(url)
}

/// The body of a successful answer.
async fn send(outbound: &Outbound, request: Request<Body>) -> Result<Bytes> {
    let (head, body) = outbound.send(request).await?.into_parts();
    let body = sayso_net::read_body(body, MAX_ANSWER_BYTES).await?;
    if head.status.is_success() {
        return Ok(body);
    }
    // Any API may have an `error` member that is not OAuth's.
    let error = serde_json::from_slice::<ErrorResponse>(&body).ok();
    let error =
        error.filter(|it| it.error != ErrorCode::Unknown && !it.error_description.is_empty());
    bail!("{}", text::plain(&error.map_or(head.status.to_string(), |it| it.to_string()), 500))
}

#[derive(clap::Args)]
pub struct LoginOptions {
    /// A PEM file of CAs to trust beside the system's
    #[arg(long, value_name = "FILE", env = "SAYSO_EXTRA_CA")]
    extra_ca: Option<PathBuf>,
    /// Only print the login's link
    #[arg(long, env = "SAYSO_NO_BROWSER", value_parser = clap::builder::FalseyValueParser::new())]
    pub no_browser: bool,
}

impl LoginOptions {
    pub fn extra_ca(&self) -> Result<Option<String>> {
        let read = |path| fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"));
        self.extra_ca.as_ref().map(read).transpose()
    }
}
