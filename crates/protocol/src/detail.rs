//! The detail of a step: every value of its request, whole. A challenge has room only for its hash.

use serde::{Deserialize, Serialize};

use crate::plan::CallValues;
use crate::text;

/// Room for the largest request, with a name for each of its values.
pub const MAX_DETAIL_BYTES: usize = 16 * 1024 * 1024;
/// The resource's client assertion. In a header, it is checked before the document is read.
pub const ASSERTION_HEADER: &str = "sayso-client-assertion";
/// A reason is cut after this many characters, and a value in it after [`MAX_QUOTED_CHARS`].
pub const MAX_REASON_CHARS: usize = 1000;
pub const MAX_QUOTED_CHARS: usize = 100;

#[derive(Default, Serialize, Deserialize)]
pub struct Detail {
    pub fields: Vec<Field>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<CallValues>,
}

/// One named value of a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub value: String,
    #[serde(default)]
    pub kind: FieldKind,
    /// The amount leaves it out, although it may change the cost.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncounted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<View>,
}

/// How a page shows a value. The value as it was sent is always one tap away.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "as", rename_all = "snake_case")]
#[non_exhaustive]
pub enum View {
    /// Whom a message goes to. These come first.
    Recipients,
    /// A message's subject.
    Subject,
    /// A message's text.
    Message,
    /// In a fixed-width font, with every space and line break.
    Code,
    /// The lines in which it differs from `old`.
    Diff {
        /// `None` if there is nothing to compare it with.
        old: Option<String>,
        /// Both are in base64.
        #[serde(default)]
        base64: bool,
    },
    /// A PNG, JPEG, GIF or WebP, in base64 or as a `data:` URL.
    Image,
    /// The text that it encodes.
    Base64,
    /// An amount of money.
    Money {
        /// Like `19.99 USD`.
        amount: String,
    },
    /// RFC 3339 or seconds since 1970, in the reader's time zone.
    Time,
    /// One that a later release has added.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldKind {
    /// The resource's own words, in which it has quoted any value.
    #[default]
    Words,
    /// A string, exactly as it was sent.
    Text,
    /// Any other value, written as JSON.
    Json,
}

impl Field {
    pub fn new(name: impl Into<String>, kind: FieldKind, value: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.into(), kind, uncounted: false, view: None }
    }

    /// The whole value on one line, for a reader that has no page.
    pub fn line(&self) -> String {
        match self.kind {
            FieldKind::Text => text::quoted(&self.value, usize::MAX),
            FieldKind::Words | FieldKind::Json => text::one_line(&self.value),
        }
    }
}

/// `reason` as a heading of at most `max_chars`, and a field with all of it if that cuts any.
pub fn heading(reason: &str, value_chars: usize, max_chars: usize) -> (String, Option<Field>) {
    let whole = text::one_line(reason);
    let short = text::shortened(&whole, value_chars, max_chars);
    let rest = (short != whole).then(|| Field::new("in full", FieldKind::Words, whole));
    (short, rest)
}
