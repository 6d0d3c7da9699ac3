//! The API behind every proxy, which answers at once. It is also a resource that signs challenges.

use std::sync::Arc;

use anyhow::Result;
use sayso_protocol::challenge::{CHALLENGE_TYPE, Challenge};
use sayso_protocol::detail::{Field, FieldKind};
use sayso_protocol::jose::SigningKey;
use sayso_protocol::{Identifier, secret};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::mcp;
use crate::wire::Connection;

/// Every answer of the API holds this.
pub const ANSWER: &str = "from the upstream";

pub struct Upstream {
    pub port: u16,
    pub id: Identifier,
    key: SigningKey,
}

impl Upstream {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (port, key) = (listener.local_addr()?.port(), SigningKey::generate()?);
        let id: Identifier = format!("http://127.0.0.1:{port}").parse()?;
        let answers = Arc::new(
            [
                json!({"resource": id, "jwks_uri": id.join("/jwks")}),
                json!({"keys": [key.public_jwk()]}),
                json!({"sku": "mouse", "name": "Mouse", "price": "25.00", "origin": ANSWER}),
            ]
            .map(response),
        );
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let answers = Arc::clone(&answers);
                tokio::spawn(async move { answer(Connection::new(stream)?, &answers).await });
            }
        });
        Ok(Self { port, id, key })
    }

    /// A new challenge, like those of the gateway.
    pub fn challenge(&self, issuer: &Identifier, client_id: &str, scope: &str) -> Result<String> {
        #[expect(clippy::disallowed_methods, reason = "the servers under test keep real time")]
        let now = jiff::Timestamp::now();
        let reason = "Book a table for “2” at “Chez Nous” on “Friday 19:00”".to_owned();
        let mut claims = Challenge::new(&self.id, issuer, client_id, scope.parse()?, reason, now);
        claims.digest = Some(secret::generate());
        claims.fields = vec![Field::new("note", FieldKind::Text, "By the window")];
        Ok(self.key.sign(CHALLENGE_TYPE, &claims)?)
    }
}

async fn answer(mut connection: Connection, [metadata, keys, product]: &[String; 3]) -> Result<()> {
    loop {
        let request = connection.receive().await?;
        let answer = match request.first_line.split(' ').nth(1) {
            Some("/.well-known/oauth-protected-resource") => metadata,
            Some("/jwks") => keys,
            Some("/mcp") => &response(mcp::answer(request.body)?),
            _ => product,
        };
        connection.send(answer.as_bytes()).await?;
    }
}

fn response(body: Value) -> String {
    let body = body.to_string();
    let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length";
    format!("{head}: {}\r\n\r\n{body}", body.len())
}
