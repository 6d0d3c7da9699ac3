//! Recovering from a denial: one more work, never beyond the caller's ceiling.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use sayso_bounds::{Instance, Invalid, Profile, Types};
use sayso_protocol::{Identifier, text};
use serde_json::Value;

use crate::server::Server;
use crate::session::Session;
use crate::work::Subject;
use crate::{Agent, Denial, Error, Work};

/// An API chooses the references, so it must not be able to fill memory with them.
const MAX_KEPT: usize = 256;

/// The caller's ceilings, and the works got under them that can serve again.
pub(crate) struct Remedies {
    ceilings: Vec<Instance>,
    kept: Mutex<HashMap<Key, Session>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    subject: Subject,
    resource: Identifier,
    /// The `authorization_reference`, or else the profile that the work was built from.
    reference: String,
}

/// The recovery of one request: at most one kept work, and then at most one new one.
pub(crate) struct Recovery<'a> {
    agent: &'a Agent,
    subject: Option<Subject>,
    in_use: Option<Key>,
    asked: bool,
    for_one_use: Option<Work>,
}

impl Remedies {
    pub(crate) fn new(ceilings: Vec<Instance>) -> Self {
        Self { ceilings, kept: Mutex::default() }
    }

    fn kept(&self) -> MutexGuard<'_, HashMap<Key, Session>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep(&self, key: Key, session: Session) {
        let mut kept = self.kept();
        if kept.len() == MAX_KEPT {
            kept.clear();
        }
        kept.insert(key, session);
    }

    /// The instance to ask for at `resource`, or why there is none.
    fn choose(
        &self,
        denial: &Denial,
        profile: Option<&Profile>,
        resource: &Identifier,
    ) -> Result<Instance, String> {
        let ceiling_of = |wanted: Option<&str>| {
            let found = self.ceilings.iter().find(|it| Some(it.schema_type().id()) == wanted);
            found.ok_or("the agent has no ceiling for the type that is needed")
        };
        let (ceiling, instance) = match (denial.suggested(), profile) {
            ([exact], _) => {
                let ceiling = ceiling_of(exact.get("type").and_then(Value::as_str))?;
                (ceiling, read_like(ceiling, exact))
            }
            ([], Some(profile)) => {
                let ceiling = ceiling_of(Some(&profile.schema_type))?;
                (ceiling, profile.instance(ceiling))
            }
            ([], None) => return Err("the API does not say what would allow it".into()),
            // Each might fit the ceiling, and their sum not.
            _ => return Err("the API wants several instances at once".into()),
        };
        instance
            .and_then(|instance| confine(instance, ceiling, resource))
            .map_err(|why| format!("what is needed does not fit the agent's ceiling: {why}"))
    }
}

impl<'a> Recovery<'a> {
    pub(crate) fn new(agent: &'a Agent, subject: Option<Subject>) -> Self {
        Self { agent, subject, in_use: None, asked: false, for_one_use: None }
    }

    /// Whether a denial could still lead to another attempt.
    pub(crate) fn is_possible(&self) -> bool {
        !self.asked && !self.agent.0.remedies.ceilings.is_empty()
    }

    /// The tokens with which to try again.
    pub(crate) async fn after(
        &mut self,
        denial: Denial,
        resource: &Identifier,
    ) -> Result<Session, Error> {
        let remedies = &self.agent.0.remedies;
        let Some(subject) = self.subject.clone() else {
            return Err(denial.stands_because("only the person's browser can ask for more"));
        };
        let reference = match &denial.remediation {
            Some(remediation) => remediation.authorization_reference.clone(),
            None => denial.profile_uri.clone(),
        };
        let key = reference.map(|reference| Key {
            subject: subject.clone(),
            resource: resource.clone(),
            reference,
        });
        let untried = key.as_ref().filter(|_| self.in_use.is_none());
        if let Some(session) = untried.and_then(|key| remedies.kept().get(key).cloned()) {
            self.in_use = key;
            return Ok(session);
        }

        self.asked = true;
        let profile = match denial.profile_uri() {
            Some(uri) => Some(fetch_profile(&self.agent.0.server, uri, resource).await?),
            None => None,
        };
        let instance = match remedies.choose(&denial, profile.as_ref(), resource) {
            Ok(instance) => instance,
            Err(obstacle) => return Err(denial.stands_because(obstacle)),
        };
        // Always a new work, never a task, so the server can get the confirmation of a person.
        let scopes = profile.iter().flat_map(|profile| &profile.required_scope);
        let request = scopes.fold(self.agent.work(instance.to_json()), |it, scope| it.scope(scope));
        let work = request.start_as(subject).await?;
        let session = work.session.clone();
        match &key {
            Some(key) => remedies.keep(key.clone(), session.clone()),
            None => self.for_one_use = Some(work),
        }
        self.in_use = key;
        Ok(session)
    }

    /// Lets go of a work that will not serve again.
    pub(crate) async fn finish(self, has_ended: bool) {
        if let Some(key) = self.in_use.filter(|_| has_ended) {
            self.agent.0.remedies.kept().remove(&key);
        }
        if let Some(work) = self.for_one_use {
            // The API's answer matters more, and nobody else holds this work's tokens.
            let _ = work.complete().await;
        }
    }
}

async fn fetch_profile(
    server: &Server,
    uri: &str,
    resource: &Identifier,
) -> Result<Profile, Error> {
    let url = server.transport.endpoint("schema_profile_uri", Some(uri))?;
    if url.origin() != resource.url().origin() {
        return Err(Error::Untrusted(format!("{resource} names a profile on another origin")));
    }
    let profile: Profile = server.transport.fetch("the resource's profile", url).await?;
    if profile.auth_server != server.issuer {
        return Err(Error::Untrusted(format!(
            "{resource} wants a token from {}, and this agent uses only {}",
            text::quoted(profile.auth_server.as_str(), 200),
            server.issuer
        )));
    }
    Ok(profile)
}

/// Reads `json`, which names the type of `ceiling`.
fn read_like(ceiling: &Instance, json: &Value) -> Result<Instance, Invalid> {
    let mut types = Types::builtin();
    // A conflict means that the type is built in, and so is there already.
    let _ = types.add(ceiling.schema_type().clone());
    let mut instance = types.instance(json)?;
    instance.inherit(ceiling)?;
    Ok(instance)
}

/// An API has no say over other resources, nor over which work an instance belongs to.
fn confine(
    mut instance: Instance,
    ceiling: &Instance,
    resource: &Identifier,
) -> Result<Instance, Invalid> {
    instance.set_locations(std::slice::from_ref(resource))?;
    instance.set_work_id(None);
    instance.set_work_ref(None);
    instance.set_evidence_ref(None);
    instance.within(ceiling).map(|()| instance)
}
