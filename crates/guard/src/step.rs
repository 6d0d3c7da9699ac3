//! One step that needs approval: how it is described, challenged for, and recognized again.

use bytes::Bytes;
use http::{Request, StatusCode, header};
use jiff::Timestamp;
use sayso_protocol::challenge::{CHALLENGE_TYPE, Challenge, Field};
use sayso_protocol::jose::SigningKey;
use sayso_protocol::{Identifier, Scope, secret, text};

use crate::{Caller, Core, Refusal, Settings};

pub const MAX_REASON_CHARS: usize = 1000;
const MAX_QUOTED_CHARS: usize = 100;
const MAX_FIELD_NAME_CHARS: usize = 100;
const MAX_FIELD_VALUE_CHARS: usize = 1000;

/// A challenge travels in a header, and common clients and proxies allow little more.
const MAX_CHALLENGE_BYTES: usize = 8 * 1024;

/// Sets off a value that the agent chose, for use in a reason: in quotes, without control or
/// direction characters, and cut after 100 characters with the cut shown.
///
/// ```
/// let title = "Tea”, and\nnothing else";
/// assert_eq!(sayso_guard::quote(title), "“Tea', and ↵ nothing else”");
/// ```
pub fn quote(value: &str) -> String {
    text::quoted(value, MAX_QUOTED_CHARS)
}

/// What a person is asked to approve.
///
/// The agent can read all of it, so it must hold nothing that the agent may not know.
#[derive(Clone)]
pub struct Step {
    pub(crate) scope: String,
    pub(crate) reason: String,
    translation: Option<String>,
    pub(crate) fields: Vec<Field>,
    facts: Vec<String>,
    pub(crate) is_reusable: bool,
}

impl Step {
    /// `reason` completes "The agent wants to". Pass the agent's values through [`quote`].
    pub fn new(scope: impl Into<String>, reason: impl Into<String>) -> Self {
        let (scope, reason) = (scope.into(), reason.into());
        Self {
            scope,
            reason,
            translation: None,
            fields: Vec::new(),
            facts: Vec::new(),
            is_reusable: false,
        }
    }

    /// Shows the reason in the language of [`Caller::locale`].
    pub fn translated(self, reason: impl Into<String>) -> Self {
        Self { translation: Some(reason.into()), ..self }
    }

    /// Shows a value of the request that the reason leaves out.
    pub fn field(mut self, name: &str, value: &str) -> Self {
        let name = text::plain(name, MAX_FIELD_NAME_CHARS);
        self.fields.push(Field::new(name, text::quoted(value, MAX_FIELD_VALUE_CHARS)));
        self
    }

    /// Voids the approval if `fact` has changed by the time it is used. The method, target, content
    /// type, body and reason always count.
    pub fn depends_on(mut self, fact: impl Into<String>) -> Self {
        self.facts.push(fact.into());
        self
    }

    /// Lets the approved token make any request that is marked so and needs this scope, any number
    /// of times, until it expires.
    pub fn allow_reuse(self) -> Self {
        Self { is_reusable: true, ..self }
    }

    pub(crate) fn digest(&self, request: &Request<Bytes>) -> String {
        let content_type = request.headers().get(header::CONTENT_TYPE);
        let parts = [
            request.method().as_str().as_bytes(),
            request.uri().path_and_query().map_or("", |target| target.as_str()).as_bytes(),
            content_type.map_or(&[], |value| value.as_bytes()),
            request.body(),
            self.reason.as_bytes(),
        ];
        secret::hash_parts(parts.into_iter().chain(self.facts.iter().map(String::as_bytes)))
    }

    pub(crate) fn challenge(
        &self,
        settings: &Settings,
        issuer: &Identifier,
        caller: &Caller,
        request: &Request<Bytes>,
        now: Timestamp,
    ) -> Result<Challenge, Refusal> {
        let described = settings.scopes.contains_key(&self.scope);
        let scope = self.scope.parse::<Scope>().ok().filter(|_| described).ok_or_else(|| {
            Refusal::unavailable(format!("the scope `{}` has no description", self.scope))
        })?;
        let reason =
            text::plain(self.translation.as_ref().unwrap_or(&self.reason), MAX_REASON_CHARS);
        let mut challenge =
            Challenge::new(&settings.resource, issuer, caller.client_id(), scope, reason, now);
        challenge.sub = caller.person().map(str::to_owned);
        challenge.digest = (!self.is_reusable).then(|| self.digest(request));
        challenge.fields = self.fields.clone();
        Ok(challenge)
    }

    /// Whether the token allows this step. A one-use token must still be spent.
    pub(crate) fn is_allowed(&self, caller: &Caller, request: &Request<Bytes>) -> bool {
        let claims = caller.claims();
        claims.scope.contains(&self.scope)
            && match claims.step.as_ref().map(|approved| &approved.digest) {
                // The operator let this client have the scope up front.
                None => true,
                Some(None) => self.is_reusable,
                Some(Some(digest)) => *digest == self.digest(request),
            }
    }
}

/// The bounds that an approved step will be within.
pub(crate) enum Cover<'a> {
    Nothing,
    Instance(Option<&'a str>),
    /// An instance to be approved with the step.
    OneUse(serde_json::Value),
}

impl Core {
    /// The 403 that carries a signed challenge for `step`.
    pub(crate) fn challenge(
        &self,
        caller: &Caller,
        request: &Request<Bytes>,
        step: &Step,
        cover: Cover<'_>,
    ) -> Refusal {
        let mut challenge =
            match step.challenge(&self.settings, self.issuer.id(), caller, request, self.now()) {
                Ok(challenge) => challenge,
                Err(refusal) => return refusal,
            };
        match cover {
            Cover::Nothing => {}
            Cover::Instance(reference) => challenge.instance = reference.map(str::to_owned),
            Cover::OneUse(instance) => challenge.one_use = Some(instance),
        }
        let description = match caller.one_use_id() {
            Some(_) => {
                "this token was approved for another request; a person must approve this one"
            }
            None => "a person must approve this request",
        };
        match sign(&challenge, &self.keys.signer()) {
            Ok(signed) => Refusal::insufficient_scope(&step.scope, description)
                .param("scope_challenge", signed),
            Err(refusal) => refusal,
        }
    }
}

pub(crate) fn sign(challenge: &Challenge, key: &SigningKey) -> Result<String, Refusal> {
    let signed = key.sign(CHALLENGE_TYPE, challenge).map_err(Refusal::unavailable)?;
    if signed.len() > MAX_CHALLENGE_BYTES {
        return Err(Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the request has more fields than a person can be shown; send fewer or shorter ones",
        ));
    }
    Ok(signed)
}
