//! Just enough HTTP/1.1. The load and the upstream share a core, and together must cost less than
//! the cheapest proxy between them.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const FORM: &str = "application/x-www-form-urlencoded";

pub fn basic(id: &str, secret: &str) -> String {
    let id = String::from_iter(form_urlencoded::byte_serialize(id.as_bytes()));
    format!("Basic {}", STANDARD.encode(format!("{id}:{secret}")))
}

pub fn get(path: &str, authorization: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: {authorization}\r\n\r\n")
        .into()
}

pub fn post(path: &str, authorization: &str, media_type: &str, body: &str) -> Vec<u8> {
    format!(
        "POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: {authorization}\r\n\
         content-type: {media_type}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .into()
}

pub fn post_form(path: &str, authorization: &str, fields: &[(&str, &str)]) -> Vec<u8> {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    post(path, authorization, FORM, &body)
}

pub struct Message<'a> {
    pub first_line: &'a str,
    pub body: &'a str,
}

impl Message<'_> {
    pub fn has_status(&self, status: &str) -> bool {
        self.first_line.split(' ').nth(1) == Some(status)
    }
}

pub struct Connection {
    stream: TcpStream,
    received: Vec<u8>,
}

impl Connection {
    pub async fn open(port: u16) -> Result<Self> {
        Self::new(TcpStream::connect(("127.0.0.1", port)).await?)
    }

    pub fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, received: Vec::with_capacity(16 * 1024) })
    }

    pub async fn exchange(&mut self, request: &[u8]) -> Result<Message<'_>> {
        self.send(request).await?;
        self.receive().await
    }

    pub async fn send(&mut self, message: &[u8]) -> Result<()> {
        Ok(self.stream.write_all(message).await?)
    }

    /// One request or response. Nothing here is pipelined, and a chunked body keeps its framing.
    pub async fn receive(&mut self) -> Result<Message<'_>> {
        self.received.clear();
        let (line_end, body_start) = loop {
            ensure!(self.stream.read_buf(&mut self.received).await? > 0, "the peer hung up");
            if let Some(whole) = outline(&self.received)? {
                break whole;
            }
        };
        let text = |range| str::from_utf8(self.received.get(range).unwrap_or_default());
        Ok(Message { first_line: text(0..line_end)?, body: text(body_start..self.received.len())? })
    }
}

/// Where the first line ends and the body starts, once the whole message is there.
fn outline(received: &[u8]) -> Result<Option<(usize, usize)>> {
    let Some(line_end) = received.iter().position(|byte| *byte == b'\n') else { return Ok(None) };
    let (rest, mut room) = (received.split_at(line_end + 1).1, [httparse::EMPTY_HEADER; 32]);
    let httparse::Status::Complete((head, headers)) = httparse::parse_headers(rest, &mut room)?
    else {
        return Ok(None);
    };
    let header = |name| headers.iter().find(|it| it.name.eq_ignore_ascii_case(name));
    if header("transfer-encoding").is_some() {
        return Ok(rest.ends_with(b"\r\n0\r\n\r\n").then_some((line_end, line_end + 1 + head)));
    }
    let length = header("content-length").map_or(Ok("0"), |it| str::from_utf8(it.value))?;
    Ok((rest.len() >= head + length.parse::<usize>()?).then_some((line_end, line_end + 1 + head)))
}
