//! An OAuth client that sends exactly what a test tells it to.

use reqwest::{Method, RequestBuilder};
use sayso_db::Clock;
use sayso_protocol::jose::{ASSERTION_TYPE, SigningKey};
use sayso_protocol::secret;
use sayso_server::admin::{self, Credential, NewClient, Registration};
use serde_json::{Value, json};
use url::Url;

use super::{Person, Reply, World, patched};

pub type Params<'a> = &'a [(&'a str, &'a str)];

pub const CALLBACK: &str = "https://agent.example/callback";
pub const VERIFIER: &str = "a-verifier-of-at-least-forty-three-characters";

pub struct Client {
    pub id: String,
    pub secret: Option<String>,
    pub key: Option<SigningKey>,
    /// Named in `resource`, unless a test names another.
    pub resource: String,
    issuer: String,
    clock: Clock,
    pub http: reqwest::Client,
}

impl World {
    /// A client with a secret, called Errand Runner.
    pub async fn client(&self, owner: &Person) -> Client {
        self.client_with(|new| new.owner = Some(owner.username.clone())).await
    }

    /// The same with no owner, after `adjust`.
    pub async fn client_with(&self, adjust: impl FnOnce(&mut NewClient)) -> Client {
        let registration = Registration {
            redirect_uris: vec![CALLBACK.to_owned()],
            ..Registration::named("Errand Runner")
        };
        let mut new = NewClient { owner: None, credential: Credential::Secret, registration };
        adjust(&mut new);
        let (id, secret) =
            admin::add_client(self.db(), &admin::Party::Operator, new).await.unwrap();
        self.existing_client(&id, secret.as_deref())
    }

    pub async fn public_client(&self) -> Client {
        self.client_with(|new| new.credential = Credential::None).await
    }

    /// A client that authenticates by `private_key_jwt`.
    pub async fn client_with_key(&self, owner: &Person) -> Client {
        let key = SigningKey::generate().unwrap();
        let client = self.client_with(|new| {
            new.owner = Some(owner.username.clone());
            new.credential = Credential::Keys(json!({"keys": [key.public_jwk()]}).to_string());
        });
        let client = client.await;
        Client { key: Some(key), ..client }
    }

    pub fn existing_client(&self, id: &str, secret: Option<&str>) -> Client {
        Client {
            id: id.to_owned(),
            secret: secret.map(str::to_owned),
            key: None,
            resource: self.resource.clone(),
            issuer: self.issuer.clone(),
            clock: self.clock.clone(),
            http: self.http.clone(),
        }
    }
}

impl Client {
    /// An authenticated request to a path below the issuer, with `params` in its form or query.
    pub fn request(&self, method: Method, path: &str, params: Params<'_>) -> RequestBuilder {
        let mut request = self.http.request(method.clone(), format!("{}{path}", self.issuer));
        let mut all = Vec::new();
        match (&self.secret, &self.key) {
            (Some(secret), _) => request = request.basic_auth(&self.id, Some(secret)),
            (_, Some(key)) => all = assertion(key, &self.id, &self.issuer, &self.clock, json!({})),
            _ => all.push(("client_id", self.id.clone())),
        }
        all.extend(params.iter().map(|&(name, value)| (name, value.to_owned())));
        if method == Method::GET { request.query(&all) } else { request.form(&all) }
    }

    pub async fn post(&self, path: &str, params: Params<'_>) -> Reply {
        Reply::to(self.request(Method::POST, path, params)).await
    }

    pub fn authorize_url(&self, changes: Params<'_>) -> String {
        let challenge = secret::hash(VERIFIER);
        let usual = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", CALLBACK),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            ("resource", &self.resource),
        ];
        let endpoint = format!("{}/authorize", self.issuer);
        Url::parse_with_params(&endpoint, with(&usual, changes)).unwrap().into()
    }

    /// The code that `person` consents to.
    pub async fn code(&self, person: &Person, changes: Params<'_>) -> String {
        let callback = person.approve(&self.authorize_url(changes)).await;
        callback.param("code").unwrap_or_else(|| panic!("no code: {callback:?}"))
    }

    pub async fn redeem(&self, code: &str, changes: Params<'_>) -> Reply {
        let usual =
            [("grant_type", "authorization_code"), ("code", code), ("code_verifier", VERIFIER)];
        self.post("/token", &with(&usual, changes)).await
    }

    /// The whole code flow, with `changes` to the authorization request.
    pub async fn connect(&self, person: &Person, changes: Params<'_>) -> Reply {
        self.redeem(&self.code(person, changes).await, &[]).await.ok()
    }

    pub async fn refresh(&self, token: &str, changes: Params<'_>) -> Reply {
        let usual = [("grant_type", "refresh_token"), ("refresh_token", token)];
        self.post("/token", &with(&usual, changes)).await
    }

    pub async fn client_credentials(&self, changes: Params<'_>) -> Reply {
        let usual = [("grant_type", "client_credentials"), ("resource", &self.resource)];
        self.post("/token", &with(&usual, changes)).await
    }

    /// Submits a challenge to the agent authorization endpoint.
    pub async fn ask(&self, challenge: &str, changes: Params<'_>) -> Reply {
        let usual = [("grant_type", AGENT_GRANT), ("scope_challenge", challenge)];
        self.post("/agent/authorize", &with(&usual, changes)).await
    }

    pub async fn poll(&self, request_code: &str) -> Reply {
        self.post("/token", &[("grant_type", AGENT_GRANT), ("request_code", request_code)]).await
    }

    pub async fn is_active(&self, token: &str) -> bool {
        self.post("/introspect", &[("token", token)]).await.ok().json["active"] == true
    }
}

pub const AGENT_GRANT: &str = "urn:ietf:params:oauth:grant-type:agent_authorization";

/// `usual`, with `changes` in place of those of the same name. An empty value removes one.
pub fn with<'a>(usual: Params<'a>, changes: Params<'a>) -> Vec<(&'a str, &'a str)> {
    let kept = usual.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
    kept.chain(changes).filter(|(_, value)| !value.is_empty()).copied().collect()
}

/// The parameters of `private_key_jwt`, with the assertion's claims [`patched`] by `changes`.
pub fn assertion(
    key: &SigningKey,
    id: &str,
    issuer: &str,
    clock: &Clock,
    changes: Value,
) -> Vec<(&'static str, String)> {
    let exp = clock.now().as_second() + 300;
    let claims = json!({"iss": id, "sub": id, "aud": issuer, "jti": secret::id(), "exp": exp});
    let signed = key.sign("JWT", &patched(claims, changes)).unwrap();
    vec![("client_assertion_type", ASSERTION_TYPE.to_owned()), ("client_assertion", signed)]
}
