//! A person's own credential. The server lends it, and it is kept in memory until it is due or ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderValue, StatusCode};
use jiff::Timestamp;
use sayso_db::{Clock, Memory};
use sayso_guard::Refusal;
use sayso_guard::internal::{Enforcer, Parts, needs_person};
use sayso_net::KeyedLimiter;
use sayso_protocol::account::{Loan, connect_page};

use crate::rules::api::{Api, Carrier};
use crate::rules::mask::{self, Mask};

const REMEMBERED_PEOPLE: usize = 10_000;
const ENDING_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Credential {
    pub account_id: String,
    pub id: String,
    /// With its prefix.
    pub value: HeaderValue,
    pub mask: Option<Arc<Mask>>,
    until: Timestamp,
}

impl Credential {
    pub fn new(carrier: &Carrier, token: &str) -> Option<Self> {
        let (Carrier::Header(_, prefix) | Carrier::Variable(_, prefix)) = carrier;
        let mut value = HeaderValue::try_from(format!("{prefix}{token}")).ok()?;
        value.set_sensitive(true);
        let mask = Mask::new(mask::secrets_in(prefix, token)).ok()?;
        Some(Self {
            account_id: String::new(),
            id: String::new(),
            value,
            mask,
            until: Timestamp::MAX,
        })
    }
}

/// Why a call cannot be made as its person, in words for a model.
#[derive(Clone, Debug)]
pub struct Problem {
    pub words: String,
    /// Where the person can mend it.
    pub url: Option<String>,
    pub status: StatusCode,
}

impl From<Problem> for Refusal {
    fn from(Problem { words, url, status }: Problem) -> Self {
        match url.filter(|_| status == StatusCode::FORBIDDEN) {
            Some(url) => needs_person(words, &url),
            None => Self::new(status, words),
        }
    }
}

/// The server's last answer about one person.
struct Answered {
    at: Instant,
    rejected: Option<String>,
    outcome: Result<Arc<Credential>, Problem>,
}

/// The accounts at one API.
pub struct Accounts {
    enforcer: Arc<Enforcer>,
    carrier: Carrier,
    server: Option<String>,
    destination: String,
    clock: Clock,
    connect_url: String,
    answers: Memory<Arc<Answered>>,
    /// One request to the server at a time for each person, whose answer serves all who waited.
    asking: KeyedLimiter<String>,
}

impl Accounts {
    /// `None` unless people have accounts there.
    pub fn of(api: &Api, enforcer: &Arc<Enforcer>, parts: &Parts) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            carrier: api.upstream.account.clone()?,
            destination: api.upstream.destination.clone(),
            enforcer: Arc::clone(enforcer),
            server: api.member.clone(),
            clock: parts.db.clock().clone(),
            connect_url: parts.issuer.join(&connect_page(&api.own_id())),
            answers: Memory::new(REMEMBERED_PEOPLE),
            asking: KeyedLimiter::new(1),
        }))
    }

    pub async fn credential(&self, sub: &str) -> Result<Arc<Credential>, Problem> {
        if let Some(Answered { outcome: Ok(held), .. }) = self.answers.get(sub).as_deref()
            && self.clock.now() < held.until
            && self.enforcer.has_ended(&held.id) == Some(false)
        {
            return Ok(Arc::clone(held));
        }
        Box::pin(self.ask(sub, None)).await
    }

    /// `rejected` is the id of a credential that the API has answered with 401.
    pub async fn ask(&self, sub: &str, rejected: Option<&str>) -> Result<Arc<Credential>, Problem> {
        let began = Instant::now();
        let _turn = self.asking.queue(sub.to_owned()).await;
        if let Some(last) = self.answers.get(sub).filter(|it| it.at > began) {
            let is_stale = last.outcome.as_ref().is_ok_and(|it| {
                self.enforcer.has_ended(&it.id) == Some(true)
                    || (rejected == Some(&it.id) && last.rejected.as_deref() != rejected)
            });
            if !is_stale {
                return last.outcome.clone();
            }
        }
        let asked_at = self.clock.now();
        let outcome = match self
            .enforcer
            .account(sub, (self.server.as_deref(), &self.destination), rejected)
            .await
        {
            Ok(loan) => self.read(loan, asked_at),
            Err(error) => {
                tracing::error!(%error, "a person's account could not be fetched from the server");
                Err(self.problem(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the person's account cannot be read right now; try again shortly",
                ))
            }
        };
        let until = outcome.as_ref().map_or(asked_at, |it| it.until);
        let answered = Answered {
            at: Instant::now(),
            rejected: rejected.map(str::to_owned),
            outcome: outcome.clone(),
        };
        self.answers.insert(sub.into(), Arc::new(answered), until, asked_at);
        outcome
    }

    fn read(&self, loan: Loan, asked_at: Timestamp) -> Result<Arc<Credential>, Problem> {
        let ask_them = |words| self.problem(StatusCode::FORBIDDEN, words);
        let lapsed = || {
            ask_them(
                "the API no longer accepts the person's account. Ask them to link it again at {url} and then make the same call again",
            )
        };
        match loan {
            Loan::Linked { account_id, credential_id: id, token, keep_ms } => {
                let until = asked_at + Duration::from_millis(keep_ms).min(Duration::from_secs(3600));
                let credential = Credential::new(&self.carrier, &token).ok_or_else(lapsed)?;
                Ok(Arc::new(Credential { account_id, id, until, ..credential }))
            }
            Loan::Missing => Err(ask_them("the person has no account linked for this API. Ask them to link one at {url} and then make the same call again")),
            Loan::Lapsed => Err(lapsed()),
            Loan::Unavailable => Err(self.problem(
                StatusCode::SERVICE_UNAVAILABLE,
                "the person's account cannot be renewed right now; try again shortly. If that keeps failing, they can link it again at {url} in Sayso",
            )),
        }
    }

    /// `{url}` in `words` stands for the page on which the person links an account.
    pub fn problem(&self, status: StatusCode, words: &str) -> Problem {
        let url = words.contains("{url}").then(|| self.connect_url.clone());
        Problem { words: words.replace("{url}", &self.connect_url), url, status }
    }

    /// Whether its person has unlinked it, or linked another. A service that is down decides nothing.
    pub async fn is_given_up(&self, sub: &str, credential: &Credential) -> bool {
        match self.credential(sub).await {
            Ok(present) => present.account_id != credential.account_id,
            Err(problem) => problem.status != StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// Returns once the credential has been replaced or unlinked.
    pub async fn until_ended(&self, credential: &Credential) {
        while self.enforcer.has_ended(&credential.id) != Some(true) {
            tokio::time::sleep(ENDING_CHECK_INTERVAL).await;
        }
    }
}
