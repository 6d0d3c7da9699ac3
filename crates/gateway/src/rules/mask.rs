//! Keeping an upstream's credential from the agent, also when the upstream echoes it.

use std::borrow::Cow;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use axum::body::HttpBody;
use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use http::HeaderValue;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sayso_net::FetchError;

use super::coding::{decoded, transformed};

pub const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Anything shorter turns up in ordinary text, which masking would spoil.
const MIN_SECRET_BYTES: usize = 6;
/// The same for a part of a secret, or its base64.
const MIN_PART_BYTES: usize = 16;

/// Replaces each byte of a secret by `*`, so that lengths and offsets stay right.
pub struct Mask {
    spellings: Vec<String>,
    finder: AhoCorasick,
}

impl Mask {
    /// `None` if there is nothing to mask.
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Result<Option<Arc<Self>>, String> {
        let mut spellings = Vec::from_iter(secrets.into_iter().flat_map(|it| spellings(&it)));
        spellings.retain(|it| it.len() >= MIN_SECRET_BYTES);
        spellings.sort();
        spellings.dedup();
        let finder = AhoCorasick::new(&spellings).map_err(|why| why.to_string())?;
        Ok((!spellings.is_empty()).then(|| Arc::new(Self { spellings, finder })))
    }

    /// `None` if it has no secret.
    pub fn apply(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut masked = self.finder.is_match(text).then(|| text.to_vec())?;
        self.cover(text, &mut masked);
        Some(masked)
    }

    fn cover(&self, text: &[u8], masked: &mut [u8]) {
        for found in self.finder.find_overlapping_iter(text) {
            masked.get_mut(found.range()).unwrap_or_default().fill(b'*');
        }
    }

    /// How much of the end of `text` could be the start of a secret.
    fn unfinished(&self, text: &[u8]) -> usize {
        let overlap = |spelling: &String| {
            let starts = (1..spelling.len()).rev().filter_map(|end| spelling.as_bytes().get(..end));
            let mut fitting = starts.filter(|it| it.last() == text.last() && text.ends_with(it));
            fitting.next().map(<[u8]>::len)
        };
        self.spellings.iter().filter_map(overlap).max().unwrap_or(0)
    }

    /// Masks its headers now, and its body as that arrives.
    pub fn response(self: &Arc<Self>, response: Response) -> Result<Response, FetchError> {
        let (mut head, body) = decoded(response)?.into_parts();
        // These hold the text of the status line.
        head.extensions.clear();
        for value in head.headers.values_mut() {
            if let Some(masked) = self.apply(value.as_bytes()) {
                *value = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static("*"));
            }
        }
        if body.is_end_stream() {
            return Ok(Response::from_parts(head, body));
        }
        let filter = Filter { mask: Arc::clone(self), held: Vec::new(), masked: Vec::new() };
        let rest = |filter: Filter| Ok(filter.masked.into());
        Ok(Response::from_parts(
            head,
            transformed(body, filter, |it, chunk| Ok(it.pass(chunk)), rest),
        ))
    }
}

pub fn apply_all<'a>(text: &'a [u8], masks: [Option<&Mask>; 2]) -> Cow<'a, [u8]> {
    masks
        .into_iter()
        .flatten()
        .fold(text.into(), |text, mask| mask.apply(&text).map_or(text, Cow::Owned))
}

/// Holds back only what could begin a secret, so that each event of a stream passes at once.
struct Filter {
    mask: Arc<Mask>,
    /// What is held back, as it came and as it will go.
    held: Vec<u8>,
    masked: Vec<u8>,
}

impl Filter {
    fn pass(&mut self, chunk: Bytes) -> Bytes {
        if self.held.is_empty() && self.mask.unfinished(&chunk) == 0 {
            return self.mask.apply(&chunk).map_or(chunk, Bytes::from);
        }
        self.held.extend_from_slice(&chunk);
        self.masked.extend_from_slice(&chunk);
        self.mask.cover(&self.held, &mut self.masked);
        let ready = self.held.len() - self.mask.unfinished(&self.held);
        self.held.drain(..ready);
        self.masked.drain(..ready).collect()
    }
}

/// The ways in which an API may write a secret out.
fn spellings(secret: &str) -> Vec<String> {
    let in_json = |text: &str| {
        let quoted = serde_json::Value::from(text).to_string();
        quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned()
    };
    let (json, encoded) = (in_json(secret), utf8_percent_encode(secret, RESERVED).to_string());
    let mut all = vec![secret.to_owned(), json.replace('/', "\\/"), in_json(&json), json, encoded];
    // A key file is printed a line at a time. A shorter line, such as `}`, is no secret.
    all.extend(secret.lines().map(str::trim).filter(|it| it.len() >= 8).map(str::to_owned));
    // Other ways to escape leave these parts as they are.
    let parts = secret.split(|it: char| !it.is_ascii_alphanumeric() && !"-._".contains(it));
    let mut parts = Vec::from_iter(parts.map(str::to_owned));
    // With a digit in it, a shorter part is no ordinary word either.
    let is_random = |it: &&String| it.len() >= 8 && it.contains(|it: char| it.is_ascii_digit());
    all.extend(parts.iter().filter(is_random).cloned());
    // Inside longer base64, it can start at any of three places in a group.
    for skipped in 0..3 {
        let rest = secret.as_bytes().get(skipped..).unwrap_or_default();
        let groups = rest.as_chunks::<3>().0.as_flattened();
        parts.extend([STANDARD_NO_PAD.encode(groups), URL_SAFE_NO_PAD.encode(groups)]);
    }
    all.extend(parts.into_iter().filter(|it| it.len() >= MIN_PART_BYTES));
    all
}

/// What must not be echoed of a header that is `prefix` and then `secret`.
pub fn secrets_in(prefix: &str, secret: &str) -> Vec<String> {
    let whole = format!("{prefix}{secret}");
    let (scheme, last) = whole.rsplit_once(' ').unwrap_or_default();
    let mut secrets = vec![secret.to_owned(), last.to_owned()];
    if scheme.eq_ignore_ascii_case("basic")
        && let Some(pair) = STANDARD.decode(last).ok().and_then(|it| String::from_utf8(it).ok())
        && let Some((name, password)) = pair.split_once(':')
    {
        // Some APIs take their key as the name, with a password of no account.
        secrets.push(if password.len() < MIN_SECRET_BYTES { name } else { password }.to_owned());
    }
    secrets.extend((secret.len() < MIN_SECRET_BYTES).then_some(whole));
    secrets
}
