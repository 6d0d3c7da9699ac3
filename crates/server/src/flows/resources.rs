//! The configured resources, and what they publish about themselves.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use sayso_db::Clock;
use sayso_net::{Document, FetchError, Keys, Outbound, Shutdown, fetch_document};
use sayso_protocol::descriptions::{ScopeDescription, ScopeDescriptions};
use sayso_protocol::jose::{JoseError, Jwt};
use sayso_protocol::metadata::ResourceMetadata;
use sayso_protocol::plan::Listing;
use sayso_protocol::{Identifier, MINIMAL_SCOPE, Scope, text};
use tokio::sync::Semaphore;

use super::accounts::service::Service;
use crate::model::approval::{Kind, Request};
use crate::model::client::Client;
use crate::model::error::{Error, Result, invalid_request, invalid_scope, invalid_target};
use crate::model::settings::ResourceSettings;
use crate::model::wording;

pub struct Resources(Vec<Arc<Resource>>);

pub struct Resource {
    settings: ResourceSettings,
    /// Where people have their accounts, if they do.
    pub service: Option<Service>,
    members: Vec<Arc<Resource>>,
    outbound: Outbound,
    clock: Clock,
    metadata: Document<ResourceMetadata>,
    /// For callers that must not wait for a fetch.
    last_read: ArcSwapOption<ResourceMetadata>,
    /// Held while the metadata is read in the background.
    reading: Arc<Semaphore>,
    keys: Keys,
    descriptions: Document<ScopeDescriptions>,
}

impl Resources {
    pub fn new(settings: Vec<ResourceSettings>, outbound: &Outbound, clock: &Clock) -> Self {
        let resource = |settings: ResourceSettings| Resource {
            service: settings.account.clone().map(|it| Service::new(it, outbound)),
            members: Self::new(settings.members.clone(), outbound, clock).0,
            settings,
            outbound: outbound.clone(),
            clock: clock.clone(),
            metadata: Document::default(),
            last_read: ArcSwapOption::empty(),
            reading: Arc::new(Semaphore::new(1)),
            keys: Keys::default(),
            descriptions: Document::default(),
        };
        Self(settings.into_iter().map(resource).map(Arc::new).collect())
    }

    /// Wherever people have accounts, also inside a group.
    pub fn with_accounts(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.iter().flat_map(|it| it.members.iter().chain([it])).filter(|it| it.account.is_some())
    }

    pub fn with_account_at(&self, id: &str) -> Option<Arc<Resource>> {
        self.with_accounts().find(|it| it.id().is(id)).cloned()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.0.iter()
    }

    pub fn find(&self, id: &str) -> Option<Arc<Resource>> {
        let as_written = self.iter().find(|resource| resource.id().as_str() == id);
        let respelled = || {
            let id: Identifier = id.parse().ok()?;
            self.iter().find(|resource| *resource.id() == id)
        };
        as_written.or_else(respelled).cloned()
    }

    /// What a person knows it as, also if it is no longer served.
    pub fn label_of(&self, id: &Identifier) -> String {
        let Some(label) = self.iter().find(|it| it.id() == id).map(|it| it.known_label()) else {
            return wording::address(id);
        };
        match self.iter().any(|it| it.id() != id && it.known_label() == label) {
            true => format!("{label} ({})", wording::address(id)),
            false => label,
        }
    }

    /// The resource that a request names (RFC 8707), or else the one that any others are inside.
    pub fn choose(&self, client: &Client, named: Option<&str>) -> Result<Arc<Resource>> {
        let Some(named) = named else {
            let usable = || self.iter().filter(|resource| client.may_use(resource.id()));
            let holds_all = |outer: &&Arc<Resource>| {
                let inside = outer.id().join("/");
                usable().all(|it| it.id() == outer.id() || it.id().canonical().starts_with(&inside))
            };
            return match (usable().next(), usable().find(holds_all)) {
                (_, Some(outermost)) => Ok(Arc::clone(outermost)),
                (None, _) => Err(invalid_target("the server has no resource for this client")),
                _ => Err(invalid_target("name the API that the token is for in `resource`")),
            };
        };
        self.find(named)
            .filter(|resource| client.may_use(resource.id()))
            .ok_or_else(|| invalid_target("`resource` is not an API that this client may use"))
    }
}

impl Resource {
    pub fn member(&self, name: &str) -> Option<&Arc<Self>> {
        self.members.iter().find(|it| it.settings.name.as_deref() == Some(name))
    }

    /// Itself, and any servers of its group.
    pub fn with_members(&self) -> impl Iterator<Item = &Self> {
        self.members.iter().map(Arc::as_ref).chain([self])
    }

    pub async fn metadata(&self) -> Result<Arc<ResourceMetadata>, FetchError> {
        let url = ResourceMetadata::url(self.id());
        self.accept(self.metadata.get(&self.outbound, &url, self.clock.now()).await?)
    }

    /// Past the cache.
    pub async fn metadata_now(&self) -> Result<Arc<ResourceMetadata>, FetchError> {
        let url = ResourceMetadata::url(self.id());
        self.accept(fetch_document(&self.outbound, &url, self.clock.now()).await?.0)
    }

    fn accept(&self, metadata: Arc<ResourceMetadata>) -> Result<Arc<ResourceMetadata>, FetchError> {
        if metadata.resource != *self.id() {
            return Err(FetchError::Unusable("its metadata names another `resource`".to_owned()));
        }
        self.last_read.store(Some(Arc::clone(&metadata)));
        Ok(metadata)
    }

    /// Whether it has one account for every agent, if its metadata has been read.
    pub fn said_shared(&self) -> Option<bool> {
        self.last_read.load_full().map(|metadata| metadata.has_shared_account)
    }

    /// The type of its default work as last seen, for a page that must not wait on a resource.
    /// The metadata is read in the background, for the next caller.
    pub fn offered_type(self: &Arc<Self>, shutdown: &Shutdown) -> Option<String> {
        if let Ok(slot) = Arc::clone(&self.reading).try_acquire_owned() {
            let (resource, begun) = (Arc::clone(self), shutdown.begun.clone());
            shutdown.tasks.spawn(async move {
                let _slot = slot;
                begun.run_until_cancelled(resource.metadata()).await;
            });
        }
        self.last_read.load_full()?.default_work.as_ref()?.get("type")?.as_str().map(Into::into)
    }

    /// Checks that this resource signed `jwt`, by an algorithm that it says it uses.
    pub async fn verify(&self, jwt: &Jwt<'_>) -> Result<Result<(), JoseError>, FetchError> {
        let metadata = self.metadata().await?;
        let listed = metadata.resource_signing_alg_values_supported.as_ref();
        if listed.is_some_and(|listed| !listed.iter().any(|name| name == jwt.algorithm())) {
            return Ok(Err(JoseError::UnlistedAlgorithm));
        }
        let missing = || FetchError::Unusable("its metadata has no `jwks_uri`".to_owned());
        let url = metadata.jwks_uri.as_deref().ok_or_else(missing)?;
        self.keys.verify(|it| jwt.verify(it), &self.outbound, url, self.clock.now()).await
    }

    /// What a person knows it as, if it has a name beside its address.
    pub async fn name(&self) -> Option<String> {
        let name = match &self.settings.name {
            Some(name) => name.clone(),
            None => self.metadata().await.ok()?.resource_name.clone()?,
        };
        Some(text::plain(&name, 80)).filter(|name| !name.is_empty())
    }

    /// As [`label`](Self::label), for a page that must not wait on a resource.
    pub fn known_label(&self) -> String {
        let name = self
            .settings
            .name
            .clone()
            .or_else(|| self.last_read.load_full()?.resource_name.clone());
        name.map(|it| text::plain(&it, 80))
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| wording::address(self.id()))
    }

    /// Its name, or else its address.
    pub async fn label(&self) -> String {
        self.name().await.unwrap_or_else(|| wording::address(self.id()))
    }

    pub async fn description(&self, scope: &str) -> Result<Option<ScopeDescription>, FetchError> {
        if let Some(configured) = self.settings.descriptions.get(scope) {
            return Ok(Some(configured.clone()));
        }
        let metadata = self.metadata().await?;
        let Some(url) = &metadata.scope_descriptions_uri else { return Ok(None) };
        Ok(self.descriptions.get(&self.outbound, url, self.clock.now()).await?.get(scope))
    }

    /// What it says of a call that a plan names.
    pub async fn listing(&self, call: &str) -> Result<Listing> {
        let unreadable = |error| self.unreadable(&error, invalid_request);
        let metadata = self.metadata().await.map_err(unreadable)?;
        let url = metadata
            .call_uri
            .as_ref()
            .ok_or_else(|| invalid_request(format!("{} takes no plans", self.id())))?;
        let url = format!(
            "{url}?name={}",
            String::from_iter(url::form_urlencoded::byte_serialize(call.as_bytes()))
        );
        Ok(Arc::unwrap_or_clone(
            fetch_document(&self.outbound, &url, self.clock.now()).await.map_err(unreadable)?.0,
        ))
    }

    /// Nobody is asked to approve a scope that has no description.
    pub async fn describe(&self, scope: &Scope) -> Result<BTreeMap<String, ScopeDescription>> {
        let mut described = BTreeMap::new();
        for name in scope.iter() {
            let undescribed = || invalid_scope(format!("the resource does not describe `{name}`"));
            let found = self.description(name).await;
            let found = found.map_err(|error| self.unreadable(&error, |_| undescribed()))?;
            described.insert(name.to_owned(), found.ok_or_else(undescribed)?);
        }
        Ok(described)
    }

    /// An outage is the server's failure. A resource that publishes nonsense is a refusal.
    pub fn unreadable(&self, error: &FetchError, refuse: impl FnOnce(String) -> Error) -> Error {
        let message = format!("what {} publishes cannot be read: {error}", self.id());
        if error.is_transient() { Error::Unavailable(message) } else { refuse(message) }
    }
}

impl Deref for Resource {
    type Target = ResourceSettings;

    fn deref(&self) -> &ResourceSettings {
        &self.settings
    }
}

/// With what `resource` says of itself and of `scope`, which may take a fetch.
pub async fn request_at(
    client: &Client,
    resource: &Resource,
    scope: &Scope,
    kind: Kind,
) -> Result<Request> {
    let mut beyond_minimal = scope.clone();
    beyond_minimal.remove(MINIMAL_SCOPE);
    Ok(Request {
        descriptions: resource.describe(&beyond_minimal).await?,
        resource_name: resource.name().await,
        scope: scope.clone(),
        ..Request::new(client, kind)
    })
}
