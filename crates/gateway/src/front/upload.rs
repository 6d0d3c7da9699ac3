//! Bodies that are too large for memory. They wait in a file that has no name, and an approval is
//! bound to their digest.

use std::collections::VecDeque;
use std::io::{Seek, Write};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use axum::body::{Body, BodyDataStream, HttpBody};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, StatusCode, header};
use multer::{Field, Multipart};
use sayso_guard::Refusal;
use sayso_protocol::{secret, text};
use serde_json::{Map, Value, json};
use tempfile::{SpooledData, SpooledTempFile};
use tokio_util::io::ReaderStream;

use super::reading::{MAX_INSPECTED_BYTES, add_pair, refuse_method_name, unsupported};
use crate::members::{lock, set};
use crate::rules::headers::{bad_request, single};

/// Of one agent.
pub const AT_ONCE: usize = 4;
const MAX_PARTS: usize = 1000;
/// A file of text up to this size is shown too.
const MAX_SHOWN_FILE_BYTES: usize = 64 * 1024;
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MIN_FED_BYTES: u64 = 16 * 1024;
const CHUNK_BYTES: usize = 64 * 1024;

pub struct Content {
    /// What `body` selects.
    pub value: Value,
    pub text: Option<(&'static str, String)>,
    pub bound_to: BoundTo,
    /// What is forwarded, and the headers that frame it.
    pub body: Body,
    pub headers: HeaderMap,
}

pub enum BoundTo {
    Bytes(Bytes),
    Digest(String),
}

impl Content {
    pub fn of(value: Value, bytes: Bytes) -> Self {
        let (body, headers) = (bytes.clone().into(), HeaderMap::new());
        Self { value, text: None, bound_to: BoundTo::Bytes(bytes), body, headers }
    }
}

pub async fn opaque(
    content_type: Option<&str>,
    body: Body,
    limit: u64,
) -> Result<Content, Refusal> {
    let (mut source, mut spool, mut digest) =
        (Source::new(body, limit)?, Spool::default(), Context::new(&SHA256));
    while let Some(chunk) = source.next().await? {
        digest.update(&chunk);
        spool.write(&chunk)?;
    }
    let described = format!("{} bytes of {}", spool.length, content_type.unwrap_or("unknown type"));
    let (digest, (small, body, headers)) = (hex(digest), spool.finish()?);
    Ok(match small {
        Some(bytes) if bytes.is_empty() => Content::of(json!({}), bytes),
        Some(bytes) => {
            let text = match str::from_utf8(&bytes) {
                Ok(text) => ("body text", text.to_owned()),
                Err(_) => ("body bytes", bytes.escape_ascii().to_string()),
            };
            Content { text: Some(text), ..Content::of(described.into(), bytes) }
        }
        None => {
            let bound_to = BoundTo::Digest(secret::hash_parts(["opaque", &described, &digest]));
            Content {
                value: described.into(),
                text: Some(("body SHA-256", digest)),
                bound_to,
                body,
                headers,
            }
        }
    })
}

/// Parsers differ on much in multipart, so the parts are written anew, in the plainest way. The
/// digest leaves the boundary out, which a client makes anew for each try.
pub async fn multipart(
    content_type: Option<&str>,
    body: Body,
    limit: u64,
) -> Result<Content, Refusal> {
    let boundary = multer::parse_boundary(content_type.unwrap_or_default());
    let boundary = boundary
        .map_err(|_| unsupported("send the body as multipart/form-data, with a boundary"))?;
    let mut feed =
        Feed { source: Source::new(body, limit)?, queue: Arc::default(), has_ended: false };
    let queue = Arc::clone(&feed.queue);
    let chunks = stream::poll_fn(move |_| {
        lock(&queue)
            .pop_front()
            .map_or(Poll::Pending, |it| Poll::Ready(it.map(Ok::<_, std::io::Error>)))
    });
    let (mut parser, boundary) = (Multipart::new(chunks, boundary), secret::id());
    let (mut spool, mut found, mut digests, mut room) =
        (Spool::default(), Map::new(), Vec::new(), MAX_INSPECTED_BYTES);
    while let Some(mut field) = feed.drive(parser.next_field()).await? {
        let part = Part::of(&field)?;
        let head = part.head();
        spool.write(format!("--{boundary}\r\n{head}\r\n").as_bytes())?;
        room = room.checked_sub(head.len()).filter(|_| digests.len() < MAX_PARTS).ok_or_else(
            || too_large(format!("the body has more than {MAX_PARTS} parts, or too much text")),
        )?;
        let most = if part.file_name.is_some() { room.min(MAX_SHOWN_FILE_BYTES) } else { room };
        let (mut digest, mut kept, start) = (Context::new(&SHA256), Some(Vec::new()), spool.length);
        while let Some(chunk) = feed.drive(field.chunk()).await? {
            digest.update(&chunk);
            spool.write(&chunk)?;
            kept = kept.filter(|it| it.len() + chunk.len() <= most);
            kept.iter_mut().for_each(|it| it.extend_from_slice(&chunk));
        }
        let (size, digest) = (spool.length - start, hex(digest));
        spool.write(b"\r\n")?;
        if kept.is_none() && part.file_name.is_none() {
            return Err(too_large(format!(
                "the parts without a file name come to over {MAX_INSPECTED_BYTES} bytes"
            )));
        }
        let text = kept.and_then(|it| String::from_utf8(it).ok());
        // Small files must not use up the room that the form's own fields need.
        let text = text.filter(|it| {
            part.file_name.is_none() || (!it.contains('\0') && room > MAX_INSPECTED_BYTES / 2)
        });
        room -= text.as_ref().map_or(0, String::len);
        add_pair(&mut found, &part.name, part.shown(text, size, &digest), "form")?;
        digests.push(head + &digest);
    }
    spool.write(format!("--{boundary}--\r\n").as_bytes())?;
    let (_, body, mut headers) = spool.finish()?;
    let content_type = format!("multipart/form-data; boundary={boundary}");
    headers.insert(header::CONTENT_TYPE, content_type.parse().map_err(Refusal::unavailable)?);
    found.sort_keys();
    Ok(Content {
        value: found.into(),
        text: None,
        bound_to: BoundTo::Digest(secret::hash_parts(digests)),
        body,
        headers,
    })
}

struct Part {
    name: String,
    file_name: Option<String>,
    content_type: Option<String>,
}

impl Part {
    fn of(field: &Field<'_>) -> Result<Self, Refusal> {
        let name = field.name().ok_or_else(|| bad_request("each part needs a `name`, in UTF-8"))?;
        refuse_method_name(name)?;
        let refuse =
            |problem: &str| bad_request(format!("the part `{}` {problem}", text::plain(name, 60)));
        for (header, value) in field.headers() {
            let is_as_sent = header == "content-transfer-encoding"
                && ["7bit", "8bit", "binary"].iter().any(|it| value == it);
            if !is_as_sent
                && ![header::CONTENT_DISPOSITION, header::CONTENT_LENGTH, header::CONTENT_TYPE]
                    .contains(header)
            {
                return Err(refuse(&format!("has the header `{header}`; leave that out")));
            }
        }
        let content_type = single(field.headers(), &header::CONTENT_TYPE)?;
        if content_type.is_some_and(|it| it.to_lowercase().contains("multipart/")) {
            return Err(refuse("has parts of its own; send each by itself"));
        }
        let is_unclear = |it: &str| it.contains(|it: char| it.is_control() || it == '\\');
        if is_unclear(name)
            || name.contains(['"', ';'])
            || field.file_name().is_some_and(is_unclear)
        {
            return Err(refuse("has a backslash, a quote or a control character in a name"));
        }
        // As browsers write it.
        let file_name = field.file_name().map(|it| it.replace('"', "%22"));
        Ok(Self { name: name.to_owned(), file_name, content_type: content_type.map(str::to_owned) })
    }

    fn head(&self) -> String {
        let mut head = format!("Content-Disposition: form-data; name=\"{}\"", self.name);
        head.extend(self.file_name.iter().map(|it| format!("; filename=\"{it}\"")));
        head.extend(self.content_type.iter().map(|it| format!("\r\nContent-Type: {it}")));
        head + "\r\n"
    }

    /// A form's own field is its text. Any other part is described.
    fn shown(&self, text: Option<String>, size: u64, digest: &str) -> Value {
        let is_plain = |it: &String| {
            ["text/plain", "text/plain;charset=utf-8"]
                .contains(&&*it.to_lowercase().replace(' ', ""))
        };
        let mut described = json!({"size_bytes": size});
        match text {
            Some(text)
                if self.file_name.is_none() && self.content_type.as_ref().is_none_or(is_plain) =>
            {
                return text.into();
            }
            Some(text) => set(&mut described, "text", text),
            None => set(&mut described, "sha256", digest),
        }
        for (key, value) in [("filename", &self.file_name), ("type", &self.content_type)] {
            value.iter().for_each(|it| set(&mut described, key, it.as_str()));
        }
        described.sort_all_objects();
        described
    }
}

/// Gives the parser a chunk only when it needs one. Left to itself, it buffers all that has arrived.
struct Feed {
    source: Source,
    /// `None` is the end.
    queue: Arc<Mutex<VecDeque<Option<Bytes>>>>,
    has_ended: bool,
}

impl Feed {
    async fn drive<T>(
        &mut self,
        step: impl Future<Output = multer::Result<T>>,
    ) -> Result<T, Refusal> {
        let malformed = |why: &str| {
            bad_request(format!("the multipart body cannot be read: {}", text::plain(why, 120)))
        };
        let (mut step, began_at) = (pin!(step), self.source.length);
        loop {
            if let Some(result) = step.as_mut().now_or_never() {
                return result.map_err(|why| malformed(&why.to_string()));
            }
            if self.has_ended || self.source.length - began_at > MAX_INSPECTED_BYTES as u64 {
                return Err(malformed("no part begins or ends where one should"));
            }
            // The parser searches all that it holds again for each chunk, so none may be tiny.
            let fed_at = self.source.length;
            while !self.has_ended && self.source.length - fed_at < MIN_FED_BYTES {
                let chunk = self.source.next().await?;
                self.has_ended = chunk.is_none();
                lock(&self.queue).push_back(chunk);
            }
        }
    }
}

/// The agent's body, within its limit.
struct Source {
    chunks: BodyDataStream,
    length: u64,
    limit: u64,
}

impl Source {
    fn new(body: Body, limit: u64) -> Result<Self, Refusal> {
        let (declared, chunks) = (body.size_hint().lower(), body.into_data_stream());
        let source = Self { chunks, length: 0, limit };
        source.check(declared).map(|()| source)
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        let chunk = tokio::time::timeout(MAX_PAUSE, self.chunks.next()).await.map_err(|_| {
            let words = format!("no more of the body arrived for {} seconds", MAX_PAUSE.as_secs());
            Refusal::new(StatusCode::REQUEST_TIMEOUT, words)
        })?;
        let chunk = chunk.transpose().map_err(|_| bad_request("the body was cut short"))?;
        self.length += chunk.as_ref().map_or(0, |it| it.len() as u64);
        self.check(self.length).map(|()| chunk)
    }

    fn check(&self, length: u64) -> Result<(), Refusal> {
        if length > self.limit {
            return Err(too_large(format!("the body is larger than {} bytes", self.limit)));
        }
        Ok(())
    }
}

/// Writing to its file blocks, which only a large body does, and that is read in a lane.
struct Spool {
    file: SpooledTempFile,
    length: u64,
}

impl Default for Spool {
    fn default() -> Self {
        Self { file: SpooledTempFile::new(MAX_INSPECTED_BYTES), length: 0 }
    }
}

impl Spool {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.length += bytes.len() as u64;
        self.file.write_all(bytes).map_err(cannot_store)
    }

    /// Its bytes if they are in memory, and a body with its length.
    fn finish(mut self) -> Result<(Option<Bytes>, Body, HeaderMap), Refusal> {
        self.file.rewind().map_err(cannot_store)?;
        let headers = HeaderMap::from_iter([(header::CONTENT_LENGTH, self.length.into())]);
        Ok(match self.file.into_inner() {
            SpooledData::InMemory(cursor) => {
                let bytes = Bytes::from(cursor.into_inner());
                (Some(bytes.clone()), bytes.into(), headers)
            }
            SpooledData::OnDisk(file) => {
                let chunks =
                    ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK_BYTES);
                (None, Body::from_stream(chunks), headers)
            }
        })
    }
}

fn cannot_store(error: std::io::Error) -> Refusal {
    Refusal::unavailable(format!("an upload cannot be stored in TMPDIR: {error}"))
}

fn too_large(problem: String) -> Refusal {
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, problem)
}

pub fn hex(digest: Context) -> String {
    digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
