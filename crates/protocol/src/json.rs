//! Reading JSON that an untrusted party wrote, so that every parser would agree on its meaning.

use std::collections::HashSet;
use std::fmt;

use rust_decimal::Decimal;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Number, Value};

/// The deepest nesting of arrays and objects that [`parse`] accepts.
pub const MAX_DEPTH: usize = 32;

/// The most values, at all depths, that [`parse`] accepts. Parsed, one can take a hundred times the
/// room of its text.
pub const MAX_VALUES: usize = 50_000;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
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
            let Members(mut members) = serde_json::from_str(text)?;
            let mut seen = HashSet::new();
            if let Some((key, _)) = members.iter().find(|(key, _)| !seen.insert(key)) {
                return Err(JsonError::RepeatedKey(crate::text::plain(key, 60)));
            }
            members.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
            let built = members.into_iter().map(|(key, raw)| Ok((key, build(raw)?)));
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

/// An object's members in order, repeats included.
struct Members<'a>(Vec<(String, &'a RawValue)>);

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
