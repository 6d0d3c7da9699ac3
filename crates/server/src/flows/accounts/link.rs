//! Linking an account: by a pasted token, or by a trip to the service's login and back.

use std::time::Duration;

use http::StatusCode;
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl};
use sayso_net::Peer;
use sayso_protocol::secret;
use serde::{Deserialize, Serialize};
use url::Url;

use super::service::{self, Granted, Service, Trouble};
use super::unlink;
use crate::flows::admit::{self, Candidate};
use crate::flows::passkeys::Ceremony;
use crate::flows::resources::Resource;
use crate::flows::server::Server;
use crate::model::account::{self, Account, AccountState, Secrets, ServiceClient, Term};
use crate::model::audit::Verb;
use crate::model::error::{Error, Result};
use crate::model::params::Params;
use crate::model::service::{OAuthSettings, callback_url};
use crate::model::session::{Checked, LoginRefusal, Session};
use crate::store::{accounts, attempts, audit, locks, outbox};

/// Each makes requests to the service, and may register there.
const ATTEMPTS_PER_HOUR: u32 = 120;

/// One person at one service. Whoever makes this may have agents there.
pub struct Linking<'a> {
    server: &'a Server,
    session: &'a Session,
    resource: &'a Resource,
    service: &'a Service,
}

/// What is kept, sealed, while the person is at the service.
#[derive(Serialize, Deserialize)]
pub struct Trip {
    /// The page to go on to, below the issuer.
    pub next: String,
    verifier: String,
    client: ServiceClient,
    issuer: Option<String>,
    names_itself: bool,
}

impl<'a> Linking<'a> {
    /// `None` if people have no accounts there.
    pub async fn new(
        server: &'a Server,
        session: &'a Session,
        resource: &'a Resource,
    ) -> Result<Option<Self>> {
        let Some(service) = &resource.service else { return Ok(None) };
        let candidate = Candidate::acting_for("", &session.person.sub);
        admit::learn(server, candidate, resource).await?;
        admit::require_allowed(&server.logins, &mut server.db.read(), candidate, resource).await?;
        Ok(Some(Self { server, session, resource, service }))
    }

    pub async fn paste(&self, text: &str) -> Checked<()> {
        let access_token = match account::pasted(text, &self.service.settings.prefix) {
            Ok(token) => token,
            Err(problem) => return Ok(Err(LoginRefusal::invalid(problem))),
        };
        self.count().await?;
        let name = match self.service.name_of(&access_token).await {
            Ok(name) => name,
            Err(trouble) => return Ok(Err(self.explain(&trouble, "That token").await)),
        };
        let secrets = Secrets { access_token, refresh_token: None, client: None };
        self.store(&secrets, Term::default(), name).await.map(Ok)
    }

    /// Gives the address of the service's login.
    pub async fn begin(&self, oauth: &OAuthSettings, peer: Peer, next: &str) -> Checked<Url> {
        let Self { server, resource, .. } = *self;
        self.count().await?;
        let login = match self.service.login(oauth, (&server.issuer, resource.id())).await {
            Ok(login) => login,
            Err(error) => return Ok(Err(self.explain(&error.into(), "The login").await)),
        };
        let trip = Trip {
            next: next.to_owned(),
            verifier: secret::generate(),
            client: login.client,
            issuer: login.issuer,
            names_itself: login.names_itself,
        };
        let owner = self.owner();
        let sealed = server.sealer.seal(&trip, &owner)?;
        let ceremony = Ceremony { server, browser: &self.session.key, purpose: &[&owner] };
        let state = ceremony.begin(peer, sealed).await?;

        let mut scopes = Vec::new();
        for scope in login.scopes.iter().chain(&oauth.added_scopes) {
            scopes.extend((!scopes.contains(&scope.as_str())).then_some(scope.as_str()));
        }
        let mut parameters = oauth.parameters.clone();
        parameters.extend(trip.client.resource.clone().map(|it| ("resource".to_owned(), it)));
        if !scopes.is_empty() {
            parameters.insert(oauth.scope_parameter.clone(), scopes.join(&oauth.scope_separator));
        }
        // OpenID Connect gives no refresh token without it.
        if scopes.contains(&"offline_access") && !oauth.is_preset {
            parameters.entry("prompt".to_owned()).or_insert("consent".to_owned());
        }
        let callback = RedirectUrl::new(callback_url(&server.issuer, resource.id()));
        let client = BasicClient::new(ClientId::new(trip.client.id))
            .set_auth_uri(AuthUrl::from_url(login.endpoint))
            .set_redirect_uri(callback.map_err(Error::internal)?);
        let challenge =
            PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(trip.verifier));
        let request = client.authorize_url(|| CsrfToken::new(state));
        let request = if oauth.has_pkce { request.set_pkce_challenge(challenge) } else { request };
        let request =
            parameters.iter().fold(request, |it, (name, value)| it.add_extra_param(name, value));
        Ok(Ok(request.url().0))
    }

    /// The trip that `state` names, which is used up. Only its own person and browser find it.
    pub async fn trip(&self, state: Option<&str>) -> Result<Option<Trip>> {
        let (server, owner) = (self.server, self.owner());
        let ceremony = Ceremony { server, browser: &self.session.key, purpose: &[&owner] };
        let sealed: Option<String> = ceremony.finish(state).await?;
        Ok(sealed.map(|it| server.sealer.unseal(&it, &owner)).transpose()?)
    }

    pub async fn come_back(&self, trip: &Trip, query: &Params) -> Checked<()> {
        let (server, place) = (self.server, self.resource.label().await);
        let is_other = |named: &str| trip.issuer.as_ref().is_some_and(|it| it != named);
        if query.get("iss").map_or(trip.names_itself, is_other) {
            return Ok(Err(LoginRefusal::forbidden(format!("That answer is not from {place}."))));
        }
        let (Some(code), None) = (query.get("code"), query.get("error")) else {
            return Ok(Err(LoginRefusal::forbidden(match service::code(query.get("error")) {
                "access_denied" => format!("Access was not given at {place}."),
                code => format!("{place} did not log you in. It answered {code}."),
            })));
        };
        let proof = (callback_url(&server.issuer, self.resource.id()), trip.verifier.clone());
        let asked_at = server.now();
        let Granted { secrets, lifetime } =
            match self.service.redeem(&trip.client, code, proof).await {
                Ok(granted) => granted,
                Err(trouble) => return Ok(Err(self.explain(&trouble, "That login").await)),
            };
        // The grant exists by now, so it is kept also if it has no name.
        let name = self.service.name_of(&secrets.access_token).await.ok().flatten();
        let term = Term::new(asked_at, lifetime, secrets.refresh_token.is_some());
        self.store(&secrets, term, name).await.map(Ok)
    }

    fn owner(&self) -> String {
        let service = self.service.settings.fingerprint();
        secret::hash_parts([
            "linking",
            &self.session.person.sub,
            self.resource.id().canonical(),
            &service,
        ])
    }

    async fn count(&self) -> Result<()> {
        let (name, hour) = (["links", &self.session.person.sub], Duration::from_secs(3600));
        let mut tx = self.server.db.write().await?;
        if let Some(wait) = attempts::count(&mut tx, &name, ATTEMPTS_PER_HOUR, hour).await? {
            return Err(Error::SlowDown("Too many attempts. Try again later.", wait));
        }
        Ok(tx.commit().await?)
    }

    /// The cause of a failure is for the operator, who alone can mend it.
    async fn explain(&self, trouble: &Trouble, what: &str) -> LoginRefusal {
        let (resource, place) = (self.resource.id(), self.resource.label().await);
        tracing::warn!(%resource, error = %trouble, "an account could not be linked");
        let Trouble::Failed(error) = trouble else {
            return LoginRefusal::invalid(format!("{what} was refused by {place}."));
        };
        let (status, problem) = match error.is_transient() {
            true => (StatusCode::SERVICE_UNAVAILABLE, "cannot be reached. Try again in a moment."),
            false => (
                StatusCode::BAD_GATEWAY,
                "gave an answer that cannot be used. Whoever runs this server has the cause in its log.",
            ),
        };
        LoginRefusal { status, message: format!("{place} {problem}") }
    }

    /// In place of any account that the person had there.
    async fn store(&self, secrets: &Secrets, term: Term, name: Option<String>) -> Result<()> {
        let Self { server, session, resource, service } = *self;
        let (sub, by) = (&session.person.sub, session.party());
        let mut account = Account {
            id: secret::id(),
            sub: sub.clone(),
            resource: resource.id().clone(),
            service: service.settings.fingerprint(),
            name,
            state: AccountState::Linked,
            sealed: String::new(),
            serial: 0,
            term,
            leased_until: Default::default(),
            failures: 0,
            retry_at: Default::default(),
            linked_at: server.now(),
        };
        account.sealed = server.sealer.seal(secrets, &account.owner())?;
        let mut tx = locks::session(&server.db, session).await?;
        let replaced = accounts::live(&mut tx, sub, resource.id()).await?;
        if let Some(old) = &replaced {
            unlink::end(&mut tx, old).await?;
            outbox::clear(&mut tx, &old.id).await?;
        }
        // Many services end all of a client's tokens for an account together, also the new ones.
        let is_registered = secrets.client.as_ref().is_some_and(|it| it.is_registered);
        for old in accounts::unlinked_of(&mut tx, sub, resource.id()).await? {
            let is_same = match old.name.as_ref().zip(account.name.as_ref()) {
                Some((old, new)) => old == new,
                None => replaced.as_ref().is_some_and(|it| it.id == old.id),
            };
            if is_same && !is_registered {
                accounts::delete(&mut tx, &old.id).await?;
            }
        }
        accounts::insert(&mut tx, &account).await?;
        audit::record(&mut tx, super::entry(Verb::Linked, &by, &account))?;
        tx.commit().await
    }
}

/// Uses a lapsed account again, for when the service was wrong or has been mended.
pub async fn resume(server: &Server, session: &Session, id: &str) -> Result<()> {
    let mut tx = locks::session(&server.db, session).await?;
    let own = accounts::of_person(&mut tx, &session.person.sub).await?;
    if let Some(account) = own.iter().find(|it| it.id == id)
        && accounts::resume(&mut tx, id).await?
    {
        outbox::clear(&mut tx, id).await?;
        audit::record(&mut tx, super::entry(Verb::Resumed, &session.party(), account))?;
    }
    tx.commit().await
}
