//! Passkeys (WebAuthn): discoverable, and always with user verification.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sayso_net::Peer;
use sayso_protocol::secret;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use webauthn_rs::Webauthn;
use webauthn_rs::prelude::{
    PasskeyRegistration, PublicKeyCredential, RegisterPublicKeyCredential, Uuid,
};

use super::logins::Logins;
use super::passwords::THROTTLE_WINDOW;
use super::server::Server;
use crate::model::error::{Error, Result, invalid_request};
use crate::model::params::Params;
use crate::model::person::{NewPasskey, Person};
use crate::model::session::{BrowserKey, Checked, Login, LoginRefusal, Method};
use crate::model::{person, session};
use crate::store::{attempts, credentials, locks, sessions};

const LIFETIME: Duration = Duration::from_secs(600);
const MAKING: &str = "make a passkey";
const USING: &str = "use a passkey";

/// What the server remembers between the two halves of a login: in the database, so that any node
/// can finish it, and for one use by one browser.
pub struct Ceremony<'a> {
    pub server: &'a Server,
    pub browser: &'a BrowserKey,
    /// All that it may be finished for.
    pub purpose: &'a [&'a str],
}

impl Ceremony<'_> {
    /// Returns the handle with which to finish it.
    pub async fn begin(&self, peer: Peer, state: impl Serialize + Send + Sync) -> Result<String> {
        let (handle, mut tx) = (secret::generate(), self.server.db.write().await?);
        let name = ["logins begun from", &peer.network().to_string()];
        let limit = self.server.limits.logins_begun_per_address;
        if let Some(wait) = attempts::count(&mut tx, &name, limit, THROTTLE_WINDOW).await? {
            return Err(Error::SlowDown("Too many attempts. Try again later.", wait));
        }
        sessions::begin_ceremony(&mut tx, &self.hash(&handle), state, self.server.now() + LIFETIME)
            .await?;
        tx.commit().await?;
        Ok(handle)
    }

    /// Uses it up, whatever then comes of it.
    pub async fn finish<T: DeserializeOwned>(&self, handle: Option<&str>) -> Result<Option<T>> {
        let (hash, mut tx) = (self.hash(handle.unwrap_or_default()), self.server.db.write().await?);
        let state = sessions::take_ceremony(&mut tx, &hash).await?;
        Ok(tx.commit().await.map(|()| state)?)
    }

    fn hash(&self, handle: &str) -> String {
        secret::hash_parts([handle, &self.browser.hash()].iter().chain(self.purpose))
    }
}

fn relying_party(logins: &Logins) -> Result<&Webauthn> {
    let off = "Passkeys are off, because this server's address has no domain name.";
    logins.passkeys.as_ref().ok_or_else(|| invalid_request(off))
}

/// `members` replace those that the library chose.
fn options(handle: &str, mut public_key: Value, members: Value) -> Options {
    if let (Some(all), Value::Object(members)) = (public_key.as_object_mut(), members) {
        all.extend(members);
    }
    Ok(json!({"ceremony": handle, "publicKey": public_key}))
}

fn credential<T: DeserializeOwned>(form: &Params) -> Result<T, LoginRefusal> {
    let read = form.require_json("credential").ok().and_then(|it| serde_json::from_value(it).ok());
    read.ok_or_else(|| {
        LoginRefusal::invalid("The browser sent no passkey. Passkeys need JavaScript.")
    })
}

fn stale() -> LoginRefusal {
    LoginRefusal::forbidden("That passkey request has expired or was not for this page. Try again.")
}

/// What the page's script asks for before it calls the browser.
pub type Options = Result<Value>;

/// The caller has checked that this browser may add a passkey for `person`.
pub struct Enrolment<'a> {
    pub server: &'a Server,
    pub browser: &'a BrowserKey,
    pub person: &'a Person,
    pub page: &'a str,
}

impl Enrolment<'_> {
    /// What can be refused is refused here, before the person's device has stored anything.
    pub async fn begin(&self, peer: Peer, form: &Params) -> Options {
        let (Self { server, browser, page, .. }, Person { sub, username, .. }) =
            (self, self.person);
        let held = credentials::passkeys_of(&mut server.db.read(), sub).await?;
        let name = person::room_for_passkey(held.len()).and_then(|()| person::passkey_name(form));
        let name = name.map_err(|refusal| invalid_request(refusal.message))?;
        let handle = Uuid::parse_str(sub).map_err(Error::internal)?;
        let held = held.iter().map(|it| it.key.cred_id().clone()).collect();
        let started = relying_party(&server.logins)?.start_passkey_registration(
            handle,
            username,
            username,
            Some(held),
        );
        let (request, state) = started.map_err(Error::internal)?;
        let ceremony = Ceremony { server, browser, purpose: &[MAKING, page, sub] };
        let handle = ceremony.begin(peer, (name, state)).await?;
        // Logging in names nobody, so the authenticator must be able to find the passkey itself.
        let selection = json!({
            "residentKey": "required",
            "requireResidentKey": true,
            "userVerification": "required",
        });
        options(&handle, json!(request.public_key), json!({"authenticatorSelection": selection}))
    }

    pub async fn finish(&self, form: &Params) -> Checked<NewPasskey> {
        let Self { server, browser, person, page } = self;
        let party = relying_party(&server.logins)?;
        let ceremony = Ceremony { server, browser, purpose: &[MAKING, page, &person.sub] };
        let begun: Option<(String, PasskeyRegistration)> =
            ceremony.finish(form.get("ceremony")).await?;
        Ok(credential(form).and_then(|answer: RegisterPublicKeyCredential| {
            let (name, state) = begun.ok_or_else(stale)?;
            let key = party.finish_passkey_registration(&answer, &state).map_err(|error| {
                LoginRefusal::invalid(format!("That passkey cannot be used: {error}."))
            })?;
            Ok(NewPasskey { name, key })
        }))
    }
}

/// Each challenge is for one page, so an assertion can approve nothing else. `confirming` is the
/// person who is logged in.
pub async fn challenge(
    server: &Server,
    browser: &BrowserKey,
    peer: Peer,
    confirming: Option<&Person>,
    form: &Params,
) -> Options {
    let started = relying_party(&server.logins)?.start_discoverable_authentication();
    let (request, state) = started.map_err(Error::internal)?;
    // So that a browser that confirms offers no other account's passkeys.
    let own = match confirming {
        Some(person) => credentials::passkeys_of(&mut server.db.read(), &person.sub).await?,
        None => Vec::new(),
    };
    let own = own.iter().map(|it| URL_SAFE_NO_PAD.encode(it.key.cred_id()));
    let own: Vec<_> = own.map(|id| json!({"type": "public-key", "id": id})).collect();
    let ceremony = Ceremony { server, browser, purpose: &[USING, session::next_page(form)] };
    let handle = ceremony.begin(peer, state).await?;
    options(&handle, json!(request.public_key), json!({"allowCredentials": own}))
}

/// Whose passkey answered the challenge that this browser got for `page`. `expected` is the
/// person who is logged in already, if they are only confirming.
pub async fn check(
    server: &Server,
    browser: &BrowserKey,
    page: &str,
    expected: Option<&str>,
    form: &Params,
) -> Checked<Login> {
    let party = relying_party(&server.logins)?;
    let answer: PublicKeyCredential = match credential(form) {
        Ok(answer) => answer,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let ceremony = Ceremony { server, browser, purpose: &[USING, page] };
    let Some(state) = ceremony.finish(form.get("ceremony")).await? else { return Ok(Err(stale())) };

    let refused = || Ok(Err(LoginRefusal::forbidden("That passkey is not accepted here.")));
    // Locked, so that each use sees the signature counter of the last.
    let id = secret::hash(answer.get_credential_id());
    let mut tx = locks::record(&server.db, &id, None).await?;
    let Some((sub, epoch, mut passkey)) = credentials::passkey(&mut tx, &id).await? else {
        return refused();
    };
    let owner = Uuid::parse_str(&sub).map_err(Error::internal)?;
    // Only where the person was named beforehand may it be absent (WebAuthn, section 7.2).
    let handle = answer.get_user_unique_id().filter(|it| !it.is_empty());
    if handle.map_or(expected.is_none(), |claimed| claimed != owner.as_bytes()) {
        return refused();
    }
    match party.finish_discoverable_authentication_v2(&answer, state, &passkey.key) {
        Ok(result) => passkey.key.update_credential(&result),
        Err(error) => {
            tracing::info!(%error, sub, "a passkey was refused");
            return refused();
        }
    };
    credentials::mark_used(&mut tx, &passkey).await?;
    tx.commit().await?;
    Ok(Ok(Login { sub, epoch, method: Method::Passkey, time: server.now() }))
}
