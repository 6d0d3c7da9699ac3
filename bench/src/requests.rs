//! What agents ask of Sayso, and of a proxy in its place.

use anyhow::Result;
use sayso_protocol::grant;
use serde_json::{Value, json};

use crate::deployment::{Deployment, INTROSPECTION_SECRET, text};
use crate::load::Load;
use crate::upstream::{ANSWER, Upstream};
use crate::wire::{basic, get, post, post_form};

pub const TOKEN: &str = r#""access_token":""#;
pub const ACTIVE: &str = r#""active":true"#;

pub fn access_tokens(answers: &[Value]) -> Result<Vec<String>> {
    answers.iter().map(|it| Ok(text(it, "access_token")?.to_owned())).collect()
}

pub fn read(token: &str) -> Vec<u8> {
    read_below("", token)
}

pub fn read_below(path: &str, token: &str) -> Vec<u8> {
    get(&format!("{path}/products/mouse"), &format!("Bearer {token}"))
}

pub fn purchase(token: &str) -> Vec<u8> {
    post("/stickers", &format!("Bearer {token}"), "application/json", r#"{"quantity":1}"#)
}

pub fn review(token: &str) -> Vec<u8> {
    let (headers, body) = (
        format!("Bearer {token}\r\nprefer: scope-challenge"),
        r#"{"sku":"mouse","text":"It clicks."}"#,
    );
    post("/reviews", &headers, "application/json", body)
}

pub fn in_rotation(port: u16, tokens: &[String], request: fn(&str) -> Vec<u8>) -> Load {
    Load::rotating(port, tokens.iter().map(|it| request(it)).collect(), ANSWER)
}

impl Deployment {
    pub fn client_credentials(&self, resource: &str) -> Load {
        self.token_requests(&[("grant_type", "client_credentials"), ("resource", resource)])
    }

    pub async fn tokens(&self, resource: &str, count: usize) -> Result<Vec<String>> {
        access_tokens(&self.client_credentials(resource).collect(count).await?)
    }

    pub fn work_fields(&self) -> [(&'static str, String); 3] {
        let limit = json!({"value": 1_000_000, "currency": "USD"});
        let boundary = json!({"total_amount_limit": limit, "category": ["accessories"]});
        let work =
            json!({"type": "transaction_authority", "domain": "ecommerce", "boundary": boundary});
        [
            ("grant_type", "client_credentials".to_owned()),
            ("resource", self.api()),
            ("authorization_details", json!([work]).to_string()),
        ]
    }

    /// The token of each of `count` new works, which policy approves.
    pub async fn works(&self, count: usize) -> Result<Vec<String>> {
        let fields = self.work_fields();
        let fields = fields.each_ref().map(|(name, value)| (*name, value.as_str()));
        access_tokens(&self.token_requests(&fields).collect(count).await?)
    }

    /// Gives each agent a plan, which policy approves, and then a plain token.
    pub async fn plans(&self) -> Result<Vec<String>> {
        let line = json!({"call": "POST /reviews", "times": 1_000_000, "where": {"body.sku": {"one_of": ["mouse"]}}});
        let (plan, api) =
            (json!([{"type": "api_calls", "boundary": {"calls": [line]}}]).to_string(), self.api());
        let fields = [
            ("grant_type", "client_credentials"),
            ("resource", &api),
            ("authorization_details", &plan),
        ];
        self.token_requests(&fields).collect(self.agents.len()).await?;
        self.tokens(&api, self.agents.len()).await
    }

    pub async fn introspections(&self, resource: &Upstream, count: usize) -> Result<Load> {
        let authorization = basic(resource.id.as_str(), INTROSPECTION_SECRET);
        let request =
            |token: &String| post_form("/introspect", &authorization, &[("token", token)]);
        let tokens = self.tokens(resource.id.as_str(), count).await?;
        Ok(Load::rotating(self.server_port, tokens.iter().map(request).collect(), ACTIVE))
    }

    /// Steps that policy approves: a new challenge goes in, and a poll brings the token.
    pub fn approvals(&self, resource: &Upstream, count: usize) -> Result<Load> {
        const GRANT: (&str, &str) = ("grant_type", grant::AGENT_AUTHORIZATION);
        let requests = self.agents.iter().cycle().take(count).map(|agent| {
            let challenge = resource.challenge(&self.issuer, &agent.id, "tables.book")?;
            let fields = [GRANT, ("scope_challenge", &challenge)];
            Ok(post_form("/agent/authorize", &agent.authorization, &fields))
        });
        let load = Load::once_each(self.server_port, requests.collect::<Result<_>>()?, TOKEN);
        let agents = self.agents.clone();
        Ok(load.followed_by(move |number, answer| {
            let fields = [GRANT, ("request_code", answer.get("request_code")?.as_str()?)];
            Some(post_form("/token", &agents.get(number % agents.len())?.authorization, &fields))
        }))
    }

    fn token_requests(&self, fields: &[(&str, &str)]) -> Load {
        let requests = self.agents.iter().map(|it| post_form("/token", &it.authorization, fields));
        Load::rotating(self.server_port, requests.collect(), TOKEN)
    }
}
