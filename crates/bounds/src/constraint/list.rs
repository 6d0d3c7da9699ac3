//! Allowlists and prefixes.

use sayso_protocol::Identifier;
use serde_json::Value;

use super::WRONG_KIND;
use super::uri::{is_plain_path, plain_uri};
use crate::error::excerpt;
use crate::{Fact, Invalid, MAX_LIST_ITEMS, Violation, read};

/// What a list's items are, and so how they compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holds {
    Text,
    Uri,
    Location,
    Operation,
    PathPrefix,
    UriPrefix,
}

#[derive(Clone)]
pub(crate) struct List {
    pub(crate) holds: Holds,
    /// As written.
    pub(crate) items: Vec<String>,
    keys: Vec<String>,
}

impl Holds {
    pub(crate) fn is_prefix(self) -> bool {
        matches!(self, Self::PathPrefix | Self::UriPrefix)
    }

    /// The form in which a value is compared. A prefix ends in a slash, so only whole segments match.
    fn key(self, value: &str) -> Option<String> {
        let closed = |path: &str| format!("{}/", path.trim_end_matches('/'));
        match self {
            Self::Text => Some(value.to_owned()),
            Self::Uri => plain_uri(value).map(String::from),
            Self::Location => value.parse().ok().map(|it: Identifier| it.canonical().to_owned()),
            Self::Operation => (value.contains('.') && value.split('.').all(|it| !it.is_empty()))
                .then(|| value.to_owned()),
            Self::PathPrefix => is_plain_path(value).then(|| closed(value)),
            Self::UriPrefix => plain_uri(value)
                .filter(|url| url.has_host() && url.query().is_none() && url.fragment().is_none())
                .map(|url| closed(url.as_str())),
        }
    }

    fn form(self) -> &'static str {
        match self {
            Self::Text => "a string",
            Self::Uri => "a URI such as `https://shop.example`, with no login or dot segments",
            Self::Location => "a URL such as `https://api.example`, with no query or fragment",
            Self::Operation => "of the form `<domain>.<action>`",
            Self::PathPrefix => {
                "a path such as `/reports`, with no dot segments or encoded slashes"
            }
            Self::UriPrefix => {
                "a URL such as `https://files.example/reports`, with no login, query, dot \
                 segments or encoded slashes"
            }
        }
    }
}

impl List {
    pub(crate) fn read(holds: Holds, value: &Value, path: &str) -> Result<Self, Invalid> {
        let values = value.as_array().ok_or_else(|| Invalid::new(path, "must be an array"))?;
        if values.len() > MAX_LIST_ITEMS {
            return Err(Invalid::new(path, format!("must have at most {MAX_LIST_ITEMS} items")));
        }
        let mut list = Self { holds, items: Vec::new(), keys: Vec::new() };
        for (index, value) in values.iter().enumerate() {
            let path = format!("{path}[{index}]");
            let item = read::string(value, &path)?;
            let malformed = || Invalid::new(&path, format!("must be {}", holds.form()));
            list.keys.push(holds.key(item).ok_or_else(malformed)?);
            list.items.push(item.to_owned());
        }
        Ok(list)
    }

    /// A single string, which allows only itself.
    pub(crate) fn read_one(value: &Value, path: &str) -> Result<Self, Invalid> {
        let items = vec![read::string(value, path)?.to_owned()];
        Ok(Self { holds: Holds::Text, keys: items.clone(), items })
    }

    pub(crate) fn admits(&self, value: &str) -> bool {
        // An item as it was written needs no parsing.
        self.items.iter().any(|it| it == value)
            || self.holds.key(value).is_some_and(|key| {
                let is_prefix = self.holds.is_prefix();
                self.keys
                    .iter()
                    .any(|own| if is_prefix { key.starts_with(own) } else { key == *own })
            })
    }

    pub(crate) fn within(&self, outer: &Self, path: &str) -> Result<(), Invalid> {
        match self.items.iter().position(|item| !outer.admits(item)) {
            Some(index) => Err(Invalid::new(
                &format!("{path}[{index}]"),
                format!("is outside the bounds, which allow {}", outer.allowed()),
            )),
            None => Ok(()),
        }
    }

    /// `fact` is `None` where it does not apply. An empty list permits nothing even then.
    pub(crate) fn check(&self, fact: Option<&Fact>, path: &str) -> Result<(), Violation> {
        let values = match fact {
            Some(Fact::Text(values)) => values.as_slice(),
            Some(_) => return Err(Violation::new(path, WRONG_KIND)),
            None => &[],
        };
        if self.items.is_empty() || !values.iter().all(|value| self.admits(value)) {
            // The value stays out of the message: it may come from a lookup that the agent cannot make.
            let problem = if values.iter().all(|value| self.holds.key(value).is_some()) {
                format!("allows {}", self.allowed())
            } else {
                format!("needs {}", self.holds.form())
            };
            return Err(Violation::new(path, problem));
        }
        Ok(())
    }

    pub(crate) fn allowed(&self) -> String {
        const SHOWN: usize = 5;
        let shown = self.items.iter().take(SHOWN).map(|item| format!("`{}`", excerpt(item)));
        let shown = shown.collect::<Vec<_>>().join(", ");
        let under = if self.holds.is_prefix() { "what is under " } else { "" };
        match self.items.len() {
            0 => "nothing".to_owned(),
            1..=SHOWN => format!("only {under}{shown}"),
            all => format!("only {under}{shown} and {} more", all - SHOWN),
        }
    }
}
