//! Reading JSON that an untrusted party wrote, so that every parser would agree on its meaning.

use std::borrow::Cow;

use rust_decimal::Decimal;
use serde_json::value::RawValue;
use serde_json::{Number, Value};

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
    Reader::of(bytes)?.value(0)
}

/// Applies the rules of [`parse`] and builds nothing, for JSON that serde will read into a struct.
/// Serde alone would fill one from an array, and skip unknown members at any depth.
pub(crate) fn is_object(bytes: &[u8]) -> Result<bool, JsonError> {
    let mut reader = Reader::of(bytes)?;
    let is_object = reader.rest.starts_with('{');
    reader.value(0).map(|()| is_object)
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

/// What a text is read into.
trait Built: Sized {
    fn object(members: Vec<(Cow<'_, str>, Self)>) -> Self;
    fn array(items: Vec<Self>) -> Self;
    fn string(text: Cow<'_, str>) -> Self;
    /// A number, `true`, `false` or `null`.
    fn word(text: &str) -> Self;
}

impl Built for () {
    fn object(_: Vec<(Cow<'_, str>, Self)>) {}
    fn array(_: Vec<Self>) {}
    fn string(_: Cow<'_, str>) {}
    fn word(_: &str) {}
}

impl Built for Value {
    fn object(members: Vec<(Cow<'_, str>, Self)>) -> Self {
        Self::Object(members.into_iter().map(|(key, it)| (key.into_owned(), it)).collect())
    }

    fn array(items: Vec<Self>) -> Self {
        Self::Array(items)
    }

    fn string(text: Cow<'_, str>) -> Self {
        text.into()
    }

    fn word(text: &str) -> Self {
        let survives = |value: &Self| {
            let float = value.as_number().filter(|it| it.is_f64());
            float.is_none_or(|it| decimal(it).is_some_and(|read| Some(read) == exact(text)))
        };
        text.parse().ok().filter(survives).unwrap_or_else(|| text.into())
    }
}

/// Walks a text that `serde_json` has found to be JSON. That alone would round numbers, and give
/// their digits only by reading each level again.
struct Reader<'a> {
    rest: &'a str,
    values: usize,
}

impl<'a> Reader<'a> {
    fn of(bytes: &'a [u8]) -> Result<Self, JsonError> {
        Ok(Self { rest: serde_json::from_slice::<&RawValue>(bytes)?.get(), values: 0 })
    }

    /// `depth` is how many arrays and objects are around it.
    fn value<T: Built>(&mut self, depth: usize) -> Result<T, JsonError> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(JsonError::TooManyValues);
        }
        match self.next() {
            Some(b'[' | b'{') if depth == MAX_DEPTH => Err(JsonError::TooDeep),
            Some(b'[') => self.each(|own| own.value(depth + 1)).map(T::array),
            Some(b'{') => {
                let mut members = self.each(|own| Ok((own.string()?, own.value(depth + 1)?)))?;
                members.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
                match members.array_windows().find(|[(a, _), (b, _)]| a == b) {
                    Some([(key, _), _]) => Err(JsonError::RepeatedKey(crate::text::plain(key, 60))),
                    None => Ok(T::object(members)),
                }
            }
            Some(b'"') => self.string().map(T::string),
            _ => {
                let is_part = |it: &u8| it.is_ascii_alphanumeric() || b"+-.".contains(it);
                Ok(T::word(self.take(self.rest.bytes().take_while(is_part).count())))
            }
        }
    }

    /// From an opening bracket to its closing one.
    fn each<T>(
        &mut self,
        read: impl Fn(&mut Self) -> Result<T, JsonError>,
    ) -> Result<Vec<T>, JsonError> {
        self.take(1);
        let mut all = Vec::new();
        while !matches!(self.next(), Some(b']' | b'}') | None) {
            all.push(read(self)?);
        }
        self.take(1);
        Ok(all)
    }

    fn string(&mut self) -> Result<Cow<'a, str>, JsonError> {
        let (mut end, mut has_escapes) = (1, false);
        while let Some(&byte) = self.rest.as_bytes().get(end).filter(|it| **it != b'"') {
            has_escapes |= byte == b'\\';
            end += if byte == b'\\' { 2 } else { 1 };
        }
        let quoted = self.take(end + 1);
        Ok(match quoted.get(1..end).filter(|_| !has_escapes) {
            Some(plain) => plain.into(),
            None => serde_json::from_str::<String>(quoted)?.into(),
        })
    }

    /// The first byte of the next value or closing bracket.
    fn next(&mut self) -> Option<u8> {
        let is_between = |it: &u8| it.is_ascii_whitespace() || b",:".contains(it);
        self.take(self.rest.bytes().take_while(is_between).count());
        self.rest.bytes().next()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(length).unwrap_or((self.rest, ""));
        taken
    }
}

/// Replaces each half of a character by U+FFFD, as text has that was cut inside an emoji: a lone
/// surrogate's escape (RFC 8259, section 8.2), or bytes that are not UTF-8.
pub fn mend(bytes: &[u8]) -> Cow<'_, str> {
    // The strict reader is several times faster.
    let mut text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);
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
