//! A person with a browser, who uses only the real pages.

use std::time::Duration;

use http::HeaderMap;
use reqwest::RequestBuilder;
use sayso_server::admin;
use url::{Origin, Url};

use super::{Form, Page, Params, Reply, World, with};

pub const PASSWORD: &str = "correct horse battery";
/// Of that password. At the real cost, hashing would take a third of the suite's time.
const CHEAP_HASH: &str =
    "$argon2id$v=19$m=8,t=1,p=1$KYTphz7HCLv/FeC0Cu2Mtw$1ur1ewkWsRkQZ4L8bJANaUlrM6VV55s1NJk+jB+KM9I";

pub struct Person {
    pub username: String,
    pub sub: String,
    /// Sent with every request, such as `Accept-Language`.
    pub headers: HeaderMap,
    pub browser: reqwest::Client,
    origin: Origin,
}

impl World {
    /// As `sayso user add` leaves one, but without the cost of a real hash.
    pub async fn person(&self, username: &str) -> Person {
        let inviter =
            admin::Inviter { issuer: self.issuer.parse().unwrap(), lifetime: Duration::ZERO };
        let added = admin::add_invited(self.db(), &admin::Party::Operator, username, &inviter);
        let (sub, mut tx) = (added.await.unwrap().sub, self.db().write().await.unwrap());
        tx.execute("UPDATE people SET password_hash = $2 WHERE sub = $1", &[&sub, &CHEAP_HASH])
            .await
            .unwrap();
        tx.execute("DELETE FROM invitations WHERE sub = $1", &[&sub]).await.unwrap();
        tx.execute("DELETE FROM audit WHERE subject = $1 AND event = 'user.invited'", &[&sub])
            .await
            .unwrap();
        tx.commit().await.unwrap();
        self.browser_for(username, &sub)
    }

    /// An existing person at a browser with no cookies yet.
    pub fn browser_for(&self, username: &str, sub: &str) -> Person {
        Person {
            username: username.to_owned(),
            sub: sub.to_owned(),
            headers: HeaderMap::new(),
            browser: Self::http_builder(self.ca.as_ref()).cookie_store(true).build().unwrap(),
            origin: Url::parse(&self.issuer).unwrap().origin(),
        }
    }
}

impl Person {
    /// Follows a link, and does not log in.
    pub async fn visit(&self, url: &str) -> Page {
        self.navigate(self.browser.get(url)).await
    }

    /// Follows a link, and logs in if asked to.
    pub async fn open(&self, url: &str) -> Page {
        let page = self.visit(url).await;
        let Some(login) = page.form_with("username") else { return page };
        self.submit(login, &[("username", &self.username), ("password", PASSWORD)]).await
    }

    /// Submits a form, with `answers` in place of its own values.
    pub async fn submit(&self, form: &Form, answers: Params<'_>) -> Page {
        let own: Vec<_> = form.values.iter().map(|(name, value)| (&**name, &**value)).collect();
        self.navigate(self.browser.post(form.action.clone()).form(&with(&own, answers))).await
    }

    pub async fn approve(&self, url: &str) -> Page {
        self.decide(url, "approve").await
    }

    pub async fn deny(&self, url: &str) -> Page {
        self.decide(url, "deny").await
    }

    async fn decide(&self, url: &str, decision: &str) -> Page {
        let page = self.open(url).await;
        let Some(form) = page.form_with("decision") else { panic!("no decision on {page:?}") };
        let password = if form.has("password") { PASSWORD } else { "" };
        self.submit(form, &[("decision", decision), ("password", password)]).await
    }

    async fn navigate(&self, mut request: RequestBuilder) -> Page {
        for _ in 0..10 {
            let response = request.headers(self.headers.clone()).send().await.unwrap();
            let url = response.url().clone();
            let reply = Reply::read(response).await;
            let next = url.join(reply.header("location")).unwrap();
            if reply.header("location").is_empty() || next.origin() != self.origin {
                return Page::new(next, reply);
            }
            request = self.browser.get(next);
        }
        panic!("too many redirects")
    }
}
