//! Registered claims that come in more than one shape (RFC 7519, section 4.1).

use serde::{Deserialize, Serialize};

use crate::Identifier;

/// The `aud` claim: one string or a list of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Audience(OneOrMany);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "`aud` must be a string or a list of strings")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl Audience {
    pub fn values(&self) -> &[String] {
        match &self.0 {
            OneOrMany::One(value) => std::slice::from_ref(value),
            OneOrMany::Many(values) => values,
        }
    }

    /// Whether it names this identifier, in any spelling.
    pub fn includes(&self, identifier: &Identifier) -> bool {
        self.values().iter().any(|value| identifier.is(value))
    }
}

impl From<&Identifier> for Audience {
    fn from(identifier: &Identifier) -> Self {
        Self(OneOrMany::One(identifier.to_string()))
    }
}

/// Seconds since the epoch. Others may send a fraction; Sayso sends none.
pub(crate) mod numeric_date {
    use jiff::Timestamp;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i64(time.as_second())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
        Timestamp::from_second(f64::deserialize(deserializer)? as i64)
            .map_err(|_| D::Error::custom("a time must be in seconds since 1970"))
    }

    pub fn optional<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Timestamp>, D::Error> {
        deserialize(input).map(Some)
    }
}
