//! One step that needs approval: how it is described, challenged for, and recognized again.

use bytes::Bytes;
use http::{Request, StatusCode, header};
use jiff::Timestamp;
use sayso_protocol::challenge::{CHALLENGE_TYPE, Challenge};
use sayso_protocol::detail::{
    self, Detail, Field, FieldKind, MAX_DETAIL_BYTES, MAX_QUOTED_CHARS, MAX_REASON_CHARS,
};
use sayso_protocol::{Identifier, Scope, secret, text};

use crate::{Caller, Core, Refusal, Settings};

/// Sets off a value that the agent chose, for use in a reason: in quotes, on one line, and with
/// an escape for each character that could be missed. No two values come out alike.
///
/// If it is long, the page's heading has its start, and all of it is below.
///
/// ```
/// let title = "Tea”, and\nnothing\u{200b} else";
/// assert_eq!(sayso_guard::quote(title), "“Tea⟦”⟧, and↵nothing⟦U+200B⟧ else”");
/// ```
pub fn quote(value: &str) -> String {
    text::quoted(value, usize::MAX)
}

/// What a person is asked to approve.
///
/// The agent can read the reason, so that must hold nothing that the agent may not know.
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

    /// Shows a value of the request that the reason leaves out, whole and as it was sent.
    pub fn field(self, name: &str, value: &str) -> Self {
        self.with_fields([Field::new(name, FieldKind::Text, value)])
    }

    #[doc(hidden)]
    pub fn with_fields(mut self, fields: impl IntoIterator<Item = Field>) -> Self {
        self.fields.extend(fields);
        self
    }

    /// Then neither a scope that the client holds nor an earlier approval stands in for the person.
    fn is_uncounted(&self) -> bool {
        self.fields.iter().any(|field| field.uncounted)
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

    /// The challenge, and the detail whose hash it has.
    pub(crate) fn challenge(
        &self,
        settings: &Settings,
        issuer: &Identifier,
        caller: &Caller,
        request: &Request<Bytes>,
        now: Timestamp,
    ) -> Result<(Challenge, Option<String>), Refusal> {
        let described = settings.scopes.contains_key(&self.scope);
        let scope = self.scope.parse::<Scope>().ok().filter(|_| described).ok_or_else(|| {
            Refusal::unavailable(format!("the scope `{}` has no description", self.scope))
        })?;
        let (reason, Detail { fields }) = self.shown();
        let detail = (!fields.is_empty()).then(|| serde_json::to_string(&Detail { fields }));
        let detail = detail.transpose().map_err(Refusal::unavailable)?;
        if detail.as_ref().is_some_and(|it| it.len() > MAX_DETAIL_BYTES) {
            let problem =
                format!("the request's fields come to more than {MAX_DETAIL_BYTES} bytes");
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, problem));
        }
        let mut challenge =
            Challenge::new(&settings.resource, issuer, caller.client_id(), scope, reason, now);
        challenge.sub = caller.person().map(str::to_owned);
        challenge.is_uncounted = self.is_uncounted();
        challenge.digest =
            (!self.is_reusable || challenge.is_uncounted).then(|| self.digest(request));
        challenge.detail = detail.as_ref().map(secret::hash);
        Ok((challenge, detail))
    }

    /// The page's heading, and all that is below it.
    pub(crate) fn shown(&self) -> (String, Detail) {
        let reason = self.translation.as_ref().unwrap_or(&self.reason);
        let (heading, rest) = detail::heading(reason, MAX_QUOTED_CHARS, MAX_REASON_CHARS);
        (heading, Detail { fields: rest.into_iter().chain(self.fields.iter().cloned()).collect() })
    }

    /// Whether the token allows this step. A one-use token must still be spent.
    pub(crate) fn is_allowed(&self, caller: &Caller, request: &Request<Bytes>) -> bool {
        let claims = caller.claims();
        claims.scope.contains(&self.scope)
            && match claims.step.as_ref().map(|approved| &approved.digest) {
                // The operator let this client have the scope up front.
                None => !self.is_uncounted(),
                Some(None) => self.is_reusable && !self.is_uncounted(),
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
    /// The 403 that carries a signed challenge for `step`, once the server has its detail.
    pub(crate) async fn challenge(
        &self,
        caller: &Caller,
        request: &Request<Bytes>,
        step: &Step,
        cover: Cover<'_>,
    ) -> Refusal {
        let signed = async {
            let (mut challenge, detail) =
                step.challenge(&self.settings, self.issuer.id(), caller, request, self.now())?;
            match cover {
                Cover::Nothing => {}
                Cover::Instance(reference) => challenge.instance = reference.map(str::to_owned),
                Cover::OneUse(instance) => challenge.one_use = Some(instance),
            }
            if let Some(detail) = detail {
                self.issuer.send_detail(caller, detail).await.map_err(Refusal::unavailable)?;
            }
            self.keys.signer().sign(CHALLENGE_TYPE, &challenge).map_err(Refusal::unavailable)
        };
        let description = match caller.one_use_id() {
            Some(_) => {
                "this token was approved for another request; a person must approve this one"
            }
            None => "a person must approve this request",
        };
        match signed.await {
            Ok(signed) => Refusal::insufficient_scope(&step.scope, description)
                .param("scope_challenge", signed),
            Err(refusal) => refusal,
        }
    }
}
