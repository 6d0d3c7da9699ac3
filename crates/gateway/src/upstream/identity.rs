//! Telling the upstream who is calling.

use http::{HeaderMap, HeaderName, HeaderValue};
use sayso_guard::internal::Enforcer;
use sayso_guard::{Caller, Refusal};

use crate::rules::api::{Api, IdentityHeaders};

#[derive(Clone)]
pub struct Identity(Vec<(HeaderName, HeaderValue)>);

impl Identity {
    /// Only the ids, for a caller whom no server knows.
    pub fn of_ids(subject: &str, client_id: &str) -> Self {
        let mut identity = Self(Vec::new());
        identity.add(Some(&const { HeaderName::from_static("sayso-subject") }), subject);
        identity.add(Some(&const { HeaderName::from_static("sayso-client-id") }), client_id);
        identity
    }

    pub async fn of(api: &Api, enforcer: &Enforcer, caller: &Caller) -> Result<Self, Refusal> {
        let mut identity = Self::of_ids(caller.subject(), caller.client_id());
        let headers @ IdentityHeaders { name, email, groups } = &api.upstream.identity;
        if headers.all().next().is_some()
            && let Some(person) = Box::pin(enforcer.person(caller)).await?
        {
            identity.add(name.as_ref(), &person.username);
            identity.add(email.as_ref(), person.email.as_deref().unwrap_or_default());
            // The API would read such a name as two groups.
            let clear = person.groups.iter().filter(|it| !it.contains([',', ';', '|']));
            identity.add(groups.as_ref(), &Vec::from_iter(clear.map(String::as_str)).join(","));
        }
        Ok(identity)
    }

    fn add(&mut self, name: Option<&HeaderName>, value: &str) {
        let value = HeaderValue::from_bytes(value.as_bytes()).ok().filter(|it| !it.is_empty());
        self.0.extend(name.cloned().zip(value));
    }

    /// The agent's own copies go, also of a header for which the person has no value.
    pub fn put_in(&self, headers: &mut HeaderMap, own: &IdentityHeaders) {
        own.all().for_each(|name| drop(headers.remove(name)));
        self.0.iter().for_each(|(name, value)| drop(headers.insert(name, value.clone())));
    }
}
