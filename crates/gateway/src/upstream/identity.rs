//! Who is calling, as the upstream is told: in headers, and by the person's own credential.

use std::sync::Arc;

use http::StatusCode;
use http::{HeaderMap, HeaderName, HeaderValue};
use sayso_guard::internal::Enforcer;
use sayso_guard::{Caller, Refusal};
use serde::{Deserialize, Serialize};

use super::account::{Accounts, Credential, Problem};
use crate::rules::api::{Api, IdentityHeaders};

#[derive(Clone)]
pub struct Identity {
    headers: Vec<(HeaderName, HeaderValue)>,
    account: Option<Account>,
}

/// The account that a call began with. It is never finished as another.
#[derive(Clone)]
struct Account {
    first: Arc<Credential>,
    /// `None` for a command's, which is used as it is.
    lender: Option<(Arc<Accounts>, Caller)>,
}

/// Whom a call was made as, to ask about it later. It is stored.
#[derive(Serialize, Deserialize)]
pub struct Remembered {
    headers: Vec<(String, String)>,
    account_id: Option<String>,
}

impl Remembered {
    pub async fn recall(
        &self,
        accounts: Option<&Arc<Accounts>>,
        sub: &str,
    ) -> Result<Identity, Problem> {
        let mut identity = Identity { headers: Vec::new(), account: None };
        self.headers
            .iter()
            .for_each(|(name, value)| identity.add(name.parse().ok().as_ref(), value));
        if let Some(accounts) = accounts {
            identity.account =
                Some(Account { first: accounts.credential(sub).await?, lender: None });
        }
        let words = "it was made with another account".to_owned();
        let changed = Problem { words, url: None, status: StatusCode::CONFLICT };
        (identity.account_id() == self.account_id.as_deref()).then_some(identity).ok_or(changed)
    }
}

/// Whom a command asks the upstream as, with no server.
pub struct Visitor {
    pub subject: String,
    pub client_id: String,
    /// Of the person's account.
    pub token: Option<String>,
}

impl Identity {
    pub fn of_visitor(api: &Api, Visitor { subject, client_id, token }: &Visitor) -> Self {
        let credential = api.upstream.account.as_ref().zip(token.as_ref());
        let credential = credential.and_then(|(carrier, token)| Credential::new(carrier, token));
        let account = credential.map(|it| Account { first: Arc::new(it), lender: None });
        Self { account, ..Self::of_ids(subject, client_id) }
    }

    fn of_ids(subject: &str, client_id: &str) -> Self {
        let mut identity = Self { headers: Vec::new(), account: None };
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

    /// Adds the person's account, at an API that takes one.
    pub async fn with_account(
        self,
        accounts: Option<&Arc<Accounts>>,
        caller: &Caller,
    ) -> Result<Self, Problem> {
        let Some(accounts) = accounts else { return Ok(self) };
        let as_itself = "this API is used with a person's own account, and this agent acts for no person; have one connect it";
        let sub =
            caller.person().ok_or_else(|| accounts.problem(StatusCode::FORBIDDEN, as_itself))?;
        let first = accounts.credential(sub).await?;
        Ok(Self {
            account: Some(Account { first, lender: Some((Arc::clone(accounts), caller.clone())) }),
            ..self
        })
    }

    pub fn remembered(&self) -> Remembered {
        let pair = |(name, value): &(HeaderName, HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        Remembered {
            headers: self.headers.iter().map(pair).collect(),
            account_id: self.account_id().map(str::to_owned),
        }
    }

    pub fn account_id(&self) -> Option<&str> {
        self.account.as_ref().map(|it| it.first.account_id.as_str())
    }

    pub fn accounts(&self) -> Option<&Arc<Accounts>> {
        self.account.as_ref()?.lender.as_ref().map(|(accounts, _)| accounts)
    }

    /// The one to send now, since a call may have waited for a person.
    pub async fn credential(&self) -> Result<Option<Arc<Credential>>, Problem> {
        let Some(Account { first, lender }) = &self.account else { return Ok(None) };
        let Some((accounts, caller)) = lender else { return Ok(Some(Arc::clone(first))) };
        same_account(accounts, first, accounts.credential(caller.subject()).await?).map(Some)
    }

    /// After a 401, gives a newer credential if there is one.
    pub async fn after_rejection(&self, rejected: &Credential) -> Result<Arc<Credential>, Problem> {
        let Some((accounts, caller)) = self.account.as_ref().and_then(|it| it.lender.as_ref())
        else {
            return Err(self.refused());
        };
        let present = same_account(
            accounts,
            rejected,
            accounts.ask(caller.subject(), Some(&rejected.id)).await?,
        )?;
        if present.id == rejected.id { Err(self.refused()) } else { Ok(present) }
    }

    /// For a credential that is good as far as its service says.
    pub fn refused(&self) -> Problem {
        let words = "the API refused the person's account for this call. It may lack a permission; they can link it again at {url} in Sayso";
        let plain = || Problem {
            words: "the API refused the account".to_owned(),
            url: None,
            status: StatusCode::BAD_GATEWAY,
        };
        self.accounts().map_or_else(plain, |it| it.problem(StatusCode::BAD_GATEWAY, words))
    }

    fn add(&mut self, name: Option<&HeaderName>, value: &str) {
        let value = HeaderValue::from_bytes(value.as_bytes()).ok().filter(|it| !it.is_empty());
        self.headers.extend(name.cloned().zip(value));
    }

    /// The agent's own copies go, also of a header for which the person has no value.
    pub fn put_in(&self, headers: &mut HeaderMap, own: &IdentityHeaders) {
        own.all().for_each(|name| drop(headers.remove(name)));
        self.headers.iter().for_each(|(name, value)| drop(headers.insert(name, value.clone())));
    }
}

fn same_account(
    accounts: &Accounts,
    first: &Credential,
    present: Arc<Credential>,
) -> Result<Arc<Credential>, Problem> {
    let words = "the person has linked another account since this call began; make it again";
    let changed = || accounts.problem(StatusCode::CONFLICT, words);
    (present.account_id == first.account_id).then_some(present).ok_or_else(changed)
}
