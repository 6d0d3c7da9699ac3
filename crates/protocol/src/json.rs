//! Reading JSON that an untrusted party wrote, so that every parser would agree on its meaning.

use std::borrow::Cow;
use std::fmt;

use rust_decimal::Decimal;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Number, Value};

/// The deepest nesting of arrays and objects that [`parse`] accepts.
pub const MAX_DEPTH: usize = 32;

/// The most values, at all depths, that [`parse`] accepts. Parsed, one can take a hundred times the
/// room of its text.
const MAX_VALUES: usize = 50_000;

/// Why a text was refused. Each message completes a sentence that names the text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum JsonError {
    #[error("is not JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("nests more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("has more than {MAX_VALUES} values")]
    TooManyValues,
    #[error("repeats the key `{0}`")]
    RepeatedKey(String),
}

/// Parses JSON, refusing repeated keys, deep nesting and too many values.
///
/// A number that would not survive as a 64-bit value becomes a string of its own digits, so that
/// nothing is ever rounded. Members are sorted by key, even with `serde_json`'s `preserve_order`.
pub fn parse(bytes: &[u8]) -> Result<Value, JsonError> {
    let raw: &RawValue = serde_json::from_slice(bytes)?;
    check_limits(raw)?;
    build(raw)
}

/// Applies the rules of [`parse`] and builds nothing, for JSON that serde will read into a struct.
/// Serde alone would fill one from an array, and skip unknown members at any depth.
pub(crate) fn is_object(bytes: &[u8]) -> Result<bool, JsonError> {
    let raw: &RawValue = serde_json::from_slice(bytes)?;
    check_limits(raw)?;
    check_text(raw).map(|()| raw.get().starts_with('{'))
}

fn check_text(raw: &RawValue) -> Result<(), JsonError> {
    let text = raw.get();
    match text.bytes().next() {
        Some(b'{') => members(text)?.into_iter().try_for_each(|(_, raw)| check_text(raw)),
        Some(b'[') => serde_json::from_str::<Vec<_>>(text)?.into_iter().try_for_each(check_text),
        // An escape can be half of a surrogate pair.
        Some(b'"') if text.contains('\\') => build(raw).map(drop),
        _ => Ok(()),
    }
}

/// One pass before anything is built, since building reads each level's text again.
fn check_limits(valid: &RawValue) -> Result<(), JsonError> {
    let (mut depth, mut values, mut previous) = (0, 0, b',');
    let mut bytes = valid.get().bytes().filter(|byte| !byte.is_ascii_whitespace());
    while let Some(byte) = bytes.next() {
        match byte {
            b']' | b'}' => depth -= 1,
            _ if matches!(previous, b',' | b'[' | b'{') => values += 1,
            _ => {}
        }
        match byte {
            b'[' | b'{' => depth += 1,
            b'"' => {
                while let Some(inside) = bytes.next().filter(|&it| it != b'"') {
                    if inside == b'\\' {
                        bytes.next();
                    }
                }
            }
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(JsonError::TooDeep);
        }
        if values > MAX_VALUES {
            return Err(JsonError::TooManyValues);
        }
        previous = byte;
    }
    Ok(())
}

/// The exact value of a JSON number.
pub fn decimal(number: &Number) -> Option<Decimal> {
    exact(&number.to_string())
}

fn exact(digits: &str) -> Option<Decimal> {
    match digits.split_once(['e', 'E']) {
        // `from_scientific` would round a mantissa that is too long.
        Some((mantissa, _)) => exact(mantissa).and(Decimal::from_scientific(digits).ok()),
        None => Decimal::from_str_exact(digits).ok(),
    }
}

fn build(raw: &RawValue) -> Result<Value, JsonError> {
    let text = raw.get();
    match text.bytes().next() {
        Some(b'{') => {
            let members = members(text)?.into_iter();
            let built = members.map(|(Key(key), raw)| Ok((key.into_owned(), build(raw)?)));
            built.collect::<Result<Map<_, _>, _>>().map(Value::Object)
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text)?;
            items.into_iter().map(build).collect()
        }
        Some(b'-' | b'0'..=b'9') => {
            let survives = |number: &Number| {
                !number.is_f64() || decimal(number).is_some_and(|read| Some(read) == exact(text))
            };
            let number = text.parse::<Number>().ok().filter(survives);
            Ok(number.map_or_else(|| text.into(), Value::Number))
        }
        _ => Ok(serde_json::from_str(text)?),
    }
}

/// Sorted by key.
fn members(object: &str) -> Result<Vec<(Key<'_>, &RawValue)>, JsonError> {
    let Members(mut members) = serde_json::from_str(object)?;
    members.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    match members.array_windows().find(|[(a, _), (b, _)]| a == b) {
        Some([(Key(key), _), _]) => Err(JsonError::RepeatedKey(crate::text::plain(key, 60))),
        None => Ok(members),
    }
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members in order, repeats included.
struct Members<'a>(Vec<(Key<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// Replaces each half of a character by U+FFFD, as text has that was cut inside an emoji: a lone
/// surrogate's escape (RFC 8259, section 8.2), or bytes that are not UTF-8.
pub fn mend(bytes: &[u8]) -> Cow<'_, str> {
    let mut text = String::from_utf8_lossy(bytes);
    let unit = |text: &str, at: usize| {
        u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok()
    };
    let mut at = 0;
    while let Some(offset) = text.get(at..).and_then(|rest| rest.find('\\')) {
        at += offset;
        match (unit(&text, at), unit(&text, at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at += 12,
            (Some(0xd800..0xe000), _) => text.to_mut().replace_range(at..at + 6, "\\ufffd"),
            _ => at += 2,
        }
    }
    text
}
