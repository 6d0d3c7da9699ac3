//! A passkey in software, with the part that a browser and the page's script play.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, SigningKey};
use sayso_protocol::secret;
use serde_json::{Value, json};

use super::form;
use crate::world::{Form, Page, Params, Person, Reply, World};

const PRESENT: u8 = 0x01;
const VERIFIED: u8 = 0x04;
const HAS_KEY: u8 = 0x40;

pub struct Authenticator {
    pub key: KeyPair,
    pub id: String,
    pub user_handle: Value,
    pub origin: String,
    pub counter: u32,
    pub verifies_user: bool,
}

/// What the script adds to a form.
pub struct Answer {
    pub ceremony: String,
    pub credential: String,
}

impl Answer {
    pub async fn send(&self, person: &Person, form: &Form, more: Params<'_>) -> Page {
        let fields = [("ceremony", &*self.ceremony), ("credential", &*self.credential)];
        person.submit(form, &[&fields, more].concat()).await
    }
}

fn sha256(data: &str) -> Vec<u8> {
    URL_SAFE_NO_PAD.decode(secret::hash(data)).unwrap()
}

pub async fn options(person: &Person, url: &str, form: &Form) -> Reply {
    Reply::to(person.browser.post(url).form(&form.values)).await
}

impl Authenticator {
    pub fn new(world: &World) -> Self {
        Self {
            key: KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap(),
            id: secret::generate(),
            user_handle: Value::Null,
            origin: world.issuer.clone(),
            counter: 0,
            verifies_user: true,
        }
    }

    /// Adds a passkey on the account page or an invitation.
    pub async fn enrol(&mut self, person: &Person, page: &Page) -> Page {
        let form = form(page, "credential");
        self.create(person, form).await.send(person, form, &[("change", "add_passkey")]).await
    }

    /// Answers a challenge to enrol that was asked for with `form`.
    pub async fn create(&mut self, person: &Person, form: &Form) -> Answer {
        let options = options(person, &format!("{}/passkey", form.action), form).await.ok();
        let asked = &options.json["publicKey"];
        assert_eq!(asked["authenticatorSelection"]["residentKey"], "required");
        self.user_handle = asked["user"]["id"].clone();
        let (x, y) = self.key.public_key_raw()[1..].split_at(32);
        // In CBOR: an ES256 key, and then an attestation of the format "none".
        let key = [b"\xa5\x01\x02\x03\x26\x20\x01\x21\x58\x20", x, b"\x22\x58\x20", y].concat();
        let id = URL_SAFE_NO_PAD.decode(&self.id).unwrap();
        let data = [self.data(HAS_KEY), vec![0; 16], vec![0, 32], id, key].concat();
        let start = b"\xa3\x63fmt\x64none\x67attStmt\xa0\x68authData\x58".to_vec();
        let attestation = [start, vec![data.len() as u8], data].concat();
        let response = json!({
            "attestationObject": URL_SAFE_NO_PAD.encode(attestation),
            "clientDataJSON": URL_SAFE_NO_PAD.encode(self.client_data("webauthn.create", asked)),
        });
        self.answer(&options, response)
    }

    /// Answers a challenge that was asked for with `form`.
    pub async fn assert(&mut self, world: &World, person: &Person, form: &Form) -> Answer {
        let options = options(person, &world.url("/login/passkey"), form).await.ok();
        let client_data = self.client_data("webauthn.get", &options.json["publicKey"]);
        let data = self.data(0);
        let signature = self.key.sign(&[data.clone(), sha256(&client_data)].concat()).unwrap();
        let response = json!({
            "authenticatorData": URL_SAFE_NO_PAD.encode(data),
            "clientDataJSON": URL_SAFE_NO_PAD.encode(client_data),
            "signature": URL_SAFE_NO_PAD.encode(signature),
            "userHandle": self.user_handle,
        });
        self.answer(&options, response)
    }

    pub async fn log_in(&mut self, world: &World, person: &Person) -> Page {
        let page = person.visit(&world.url("/login")).await;
        let form = form(&page, "credential");
        self.assert(world, person, form).await.send(person, form, &[]).await
    }

    fn data(&mut self, flags: u8) -> Vec<u8> {
        self.counter += 1;
        let flags = flags | PRESENT | if self.verifies_user { VERIFIED } else { 0 };
        [sha256("localhost"), vec![flags], self.counter.to_be_bytes().to_vec()].concat()
    }

    fn client_data(&self, kind: &str, asked: &Value) -> String {
        json!({"type": kind, "challenge": asked["challenge"], "origin": self.origin}).to_string()
    }

    fn answer(&self, options: &Reply, response: Value) -> Answer {
        let credential =
            json!({"id": self.id, "rawId": self.id, "type": "public-key", "response": response});
        Answer { ceremony: options.text("ceremony").to_owned(), credential: credential.to_string() }
    }
}
