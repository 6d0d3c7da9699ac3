//! Fresh authentication: a person who is logged in shows again who they are, for one page.

use http::HeaderMap;
use sayso_net::Peer;

use super::login::Arrival;
use super::ways::{Checked, Login, Method, Refusal};
use super::{Proof, Session, company, passkeys, password};
use crate::Server;
use crate::error::Result;
use crate::pages::Page;
use crate::params::Params;

impl Session {
    /// Checks the password or the passkey in a form that was sent from `page`.
    pub async fn confirm(
        &self,
        server: &Server,
        peer: Peer,
        page: &str,
        form: &Params,
    ) -> Result<Result<Proof, Refusal>> {
        let checked = self.log_in_again(server, peer, page, form).await?;
        Ok(checked.map(|it| Proof { method: it.method.as_str(), time: it.time, fresh: true }))
    }

    /// Sends the browser to the provider. It comes back to `page` with a login that is fresh there.
    pub async fn confirm_at_company(
        &self,
        server: &Server,
        peer: Peer,
        page: &str,
        headers: &HeaderMap,
        form: &Params,
    ) -> Page {
        let arrival = Arrival::at(page, headers, form);
        company::begin(server, &self.key, peer, arrival, Some(&self.person.sub)).await
    }

    pub(super) async fn log_in_again(
        &self,
        server: &Server,
        peer: Peer,
        page: &str,
        form: &Params,
    ) -> Checked<Login> {
        let checked = if Method::of(form) == Method::Passkey {
            passkeys::check(server, &self.key, page, Some(&self.person.sub), form).await?
        } else if server.logins.ways_of(&mut server.db.read(), &self.person.sub).await?.password {
            let (name, given) = (&self.person.username, form.get("password").unwrap_or_default());
            password::check(server, &self.key, peer, name, given, "That password is not right.")
                .await?
        } else {
            Err(Refusal::forbidden("Confirm who you are first. A password cannot do that here."))
        };
        Ok(checked.and_then(|login| match login.sub == self.person.sub {
            true => Ok(login),
            false => Err(Refusal::forbidden("That passkey is for another account.")),
        }))
    }
}
