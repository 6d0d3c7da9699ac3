//! What a server answered.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderMap;
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        Self::read(request.send().await.unwrap()).await
    }

    pub async fn read(response: Response) -> Self {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.text().await.unwrap();
        Self { status, headers, json: serde_json::from_str(&body).unwrap_or_default(), body }
    }

    /// Empty if there is no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// A member of the JSON body that must be a string.
    #[track_caller]
    pub fn text(&self, member: &str) -> &str {
        let Some(text) = self.json[member].as_str() else { panic!("no `{member}` in {self:?}") };
        text
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, 200, "{self:?}");
        self
    }

    /// Asserts an OAuth error, and returns its description.
    #[track_caller]
    pub fn refused(&self, status: u16, error: &str) -> &str {
        assert_eq!((self.status, self.json["error"].as_str()), (status, Some(error)), "{self:?}");
        self.text("error_description")
    }
}

/// A stream of Server-Sent Events.
pub struct Events {
    pub response: Response,
    unread: Vec<u8>,
}

impl Events {
    pub async fn open(request: RequestBuilder) -> Self {
        Self::try_open(request).await.unwrap()
    }

    pub async fn try_open(request: RequestBuilder) -> Result<Self, Box<Reply>> {
        let response = request.send().await.unwrap();
        if response.headers().get("content-type").is_none_or(|it| it != "text/event-stream") {
            return Err(Box::new(Reply::read(response).await));
        }
        Ok(Self { response, unread: Vec::new() })
    }

    /// The next event or comment, as it was written. `None` once the stream has closed.
    pub async fn block(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                return Some(String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap());
            }
            self.unread.extend(self.response.chunk().await.unwrap()?);
        }
    }

    /// The name and JSON data of the next event.
    pub async fn event(&mut self) -> Option<(String, Value)> {
        loop {
            let block = self.block().await?;
            let field = |name| block.lines().find_map(|line| line.strip_prefix(name));
            if let Some((name, data)) = field("event: ").zip(field("data: ")) {
                return Some((name.to_owned(), serde_json::from_str(data).unwrap()));
            }
        }
    }
}

/// The claims of a JWT, unverified.
pub fn claims(jwt: &str) -> Value {
    part(jwt, 1)
}

pub fn jwt_header(jwt: &str) -> Value {
    part(jwt, 0)
}

fn part(jwt: &str, index: usize) -> Value {
    let json = URL_SAFE_NO_PAD.decode(jwt.split('.').nth(index).unwrap()).unwrap();
    serde_json::from_slice(&json).unwrap()
}
