//! What the scripted server and shop say about bounded work.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sayso_agent::bounds::Types;
use sayso_agent::reqwest::Response;
use sayso_agent::{Agent, AgentBuilder, Denial, Error, Work};
use serde_json::{Value, json};

use crate::scripted::{Answer, document};
use crate::world::World;

impl World {
    /// An instance that allows spending this much at the shop.
    pub fn bounds(&self, dollars: u32) -> Value {
        json!({
            "type": "transaction_authority", "domain": "ecommerce", "locations": [self.shop.origin],
            "boundary": {"total_amount_limit": usd(dollars)},
        })
    }

    pub fn granted(&self, name: &str) -> Answer {
        granted(name, self.bounds(100))
    }

    pub fn undecided(&self, code: &str) -> Answer {
        let page = self.server.url("/approve");
        document(400, json!({"error": code, "interaction_uri": page, "interval": 0}))
    }

    /// Starts a work whose token is `work`. The token endpoint answers with `later` from then on.
    pub async fn work(&self, agent: &Agent, later: impl IntoIterator<Item = Answer>) -> Work {
        self.server.on("/token", [self.granted("work")].into_iter().chain(later));
        agent.work(self.bounds(100)).start().await.unwrap()
    }

    pub async fn order(&self, work: &Work) -> Result<Response, Error> {
        work.send(self.agent().http().post(self.shop.url("/orders")).body("a laptop")).await
    }

    pub async fn denied_order(&self, work: &Work) -> Denial {
        match self.order(work).await {
            Err(Error::OutOfBounds(denial)) => *denial,
            other => panic!("not a denial: {other:?}"),
        }
    }

    /// The instance in the latest request to the token endpoint.
    pub fn last_asked(&self) -> Value {
        let form = self.server.seen("/token").pop().unwrap().form;
        serde_json::from_str::<Value>(&form["authorization_details"]).unwrap()[0].clone()
    }

    pub fn agent_up_to(&self, dollars: u32) -> Agent {
        with_ceiling(self.builder(), &self.bounds(dollars))
    }

    /// A denial that names the exact bounds that it needs.
    pub fn needs(&self, dollars: u32, reference: Option<&str>) -> Answer {
        suggesting(json!({
            "authorization_details": [self.bounds(dollars)], "authorization_reference": reference,
        }))
    }
}

pub fn with_ceiling(builder: AgentBuilder, ceiling: &Value) -> Agent {
    builder.ceiling(Types::builtin().instance(ceiling).unwrap()).build().unwrap()
}

pub fn usd(dollars: u32) -> Value {
    json!({"value": dollars, "currency": "USD"})
}

pub fn granted(name: &str, mut bounds: Value) -> Answer {
    bounds["work_id"] = "w1".into();
    let body = json!({
        "access_token": name, "token_type": "Bearer", "refresh_token": format!("refresh-{name}"),
        "authorization_details": [bounds],
    });
    document(200, body)
}

pub fn denial(status: u16, parameters: &str, body: Value) -> Answer {
    let header = format!(r#"Bearer error="insufficient_authorization"{parameters}"#);
    document(status, body).header("www-authenticate", header)
}

pub fn suggesting(remediation: Value) -> Answer {
    let encoded = URL_SAFE_NO_PAD.encode(remediation.to_string());
    denial(403, &format!(r#", authorization_remediation="{encoded}""#), json!({}))
}

pub fn pointing_at(profile: &str) -> Answer {
    denial(403, &format!(r#", schema_profile_uri="{profile}""#), json!({}))
}

pub fn ended(reason: &str) -> Answer {
    denial(403, "", json!({"sayso_ended": reason}))
}
