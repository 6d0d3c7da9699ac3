//! Making a passkey.

use sayso_net::Peer;
use serde_json::json;
use webauthn_rs::prelude::{PasskeyRegistration, RegisterPublicKeyCredential, Uuid};

use super::store::{self, NewPasskey};
use super::{Options, credential, options, relying_party, stale};
use crate::Server;
use crate::error::{Error, invalid_request};
use crate::params::Params;
use crate::people::Person;
use crate::people::browser::BrowserKey;
use crate::people::ceremony::Ceremony;
use crate::people::ways::{Checked, Refusal};

const PURPOSE: &str = "make a passkey";

/// The caller has checked that this browser may add a passkey for `person`.
pub(in crate::people) struct Enrolment<'a> {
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
        let held = store::of(&mut server.db.read(), sub).await?;
        let name = store::room(held.len()).and_then(|()| store::name_in(form));
        let name = name.map_err(|refusal| invalid_request(refusal.message))?;
        let handle = Uuid::parse_str(sub).map_err(Error::internal)?;
        let held = held.iter().map(|it| it.key.cred_id().clone()).collect();
        let started = relying_party(server)?.start_passkey_registration(
            handle,
            username,
            username,
            Some(held),
        );
        let (request, state) = started.map_err(Error::internal)?;
        let ceremony = Ceremony { server, browser, purpose: &[PURPOSE, page, sub] };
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
        let party = relying_party(server)?;
        let ceremony = Ceremony { server, browser, purpose: &[PURPOSE, page, &person.sub] };
        let begun: Option<(String, PasskeyRegistration)> =
            ceremony.finish(form.get("ceremony")).await?;
        Ok(credential(form).and_then(|answer: RegisterPublicKeyCredential| {
            let (name, state) = begun.ok_or_else(stale)?;
            let key = party.finish_passkey_registration(&answer, &state).map_err(|error| {
                Refusal::invalid(format!("That passkey cannot be used: {error}."))
            })?;
            Ok(NewPasskey { name, key })
        }))
    }
}
