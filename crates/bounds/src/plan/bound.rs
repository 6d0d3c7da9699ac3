//! The bounds on one argument.

use rust_decimal::{Decimal, RoundingStrategy};
use serde_json::Value;

use super::argument::Scalar;
use crate::constraint::limit;
use crate::constraint::uri::{is_plain_path, plain_uri};
use crate::read::{self, Object};
use crate::{Invalid, MAX_DECIMAL_PLACES, MAX_LIST_ITEMS, MAX_STRING_CHARS, money};

/// All that are present must hold. Numbers are in millionths.
#[derive(Clone)]
pub(crate) struct Bound {
    pub(crate) one_of: Option<Vec<Scalar>>,
    pub(crate) prefix: Option<String>,
    pub(crate) at_most: Option<i64>,
    pub(crate) total: Option<i64>,
}

impl Bound {
    pub(crate) fn read(value: &Value, path: &str) -> Result<Self, Invalid> {
        let object = Object::new(value, path, &["one_of", "prefix", "at_most", "total"])?;
        if value.as_object().is_some_and(|it| it.is_empty()) {
            return Err(Invalid::new(path, "must have `one_of`, `prefix`, `at_most` or `total`"));
        }
        Ok(Self {
            one_of: object.optional("one_of", one_of)?,
            prefix: object.optional("prefix", prefix)?,
            at_most: object.optional("at_most", limit::amount)?,
            total: object.optional("total", limit::amount)?,
        })
    }

    pub(crate) fn admits(&self, value: &Scalar) -> bool {
        let is_listed = self.one_of.as_ref().map(|all| all.contains(value));
        if *value == Scalar::Absent {
            return is_listed == Some(true);
        }
        let is_inside = |prefix: &String| matches!(value, Scalar::Text(it) if is_under(it, prefix));
        let is_small = |most| number(value).is_some_and(|it| it <= most);
        is_listed != Some(false)
            && self.prefix.as_ref().is_none_or(is_inside)
            && self.largest().is_none_or(is_small)
    }

    pub(super) fn largest(&self) -> Option<i64> {
        self.at_most.into_iter().chain(self.total).min()
    }

    /// Whether `outer` admits every value that this does.
    pub(crate) fn within(&self, outer: &Self) -> bool {
        if outer.total.is_some() && self.total.is_none() {
            return false;
        }
        if let Some(listed) = &self.one_of {
            return listed.iter().all(|it| !self.admits(it) || outer.admits(it));
        }
        let is_inside = |outer: &String| self.prefix.as_ref().is_some_and(|it| is_under(it, outer));
        outer.one_of.is_none()
            && outer.prefix.as_ref().is_none_or(is_inside)
            && outer.largest().is_none_or(|most| self.largest().is_some_and(|it| it <= most))
    }
}

/// Only one that is written plainly, and is not negative. It is rounded up to millionths.
pub(crate) fn number(value: &Scalar) -> Option<i64> {
    let Scalar::Text(text) = value else { return None };
    let exact = Decimal::from_str_exact(text).ok().filter(|it| it.to_string() == *text)?;
    money::millionths(
        exact.round_dp_with_strategy(MAX_DECIMAL_PLACES, RoundingStrategy::AwayFromZero),
    )
    .ok()
}

fn one_of(value: &Value, path: &str) -> Result<Vec<Scalar>, Invalid> {
    let items = value.as_array().filter(|it| (1..=MAX_LIST_ITEMS).contains(&it.len()));
    let problem =
        format!("must be a list of 1 to {MAX_LIST_ITEMS} values, in which null stands for none");
    let item = |(index, value): (usize, &Value)| {
        let is_short =
            |it: &Scalar| !matches!(it, Scalar::Text(it) if it.chars().count() > MAX_STRING_CHARS);
        Scalar::of(value).filter(is_short).ok_or_else(|| {
            let problem = format!(
                "must be a number, a boolean, null, or a string of at most {MAX_STRING_CHARS} characters; \
                 for an argument that is a list, give the items that it may have"
            );
            Invalid::new(&format!("{path}[{index}]"), problem)
        })
    };
    items.ok_or_else(|| Invalid::new(path, problem))?.iter().enumerate().map(item).collect()
}

fn prefix(value: &Value, path: &str) -> Result<String, Invalid> {
    let written = read::string(value, path)?;
    if written.contains(['?', '#']) || written.ends_with('*') || folder(written).is_none() {
        let problem = "must be a folder or a URL, such as `/home/ana/notes` or \
                       `https://files.example/notes`, with no dot segment, encoded slash, `?`, `#` or final `*`";
        return Err(Invalid::new(path, problem));
    }
    Ok(written.to_owned())
}

/// Whether a path or URL is `prefix` or below it, by whole segments, however a server reads it.
pub fn is_under(value: &str, prefix: &str) -> bool {
    folder(value).zip(folder(prefix)).is_some_and(|(value, prefix)| value.starts_with(&prefix))
}

/// Ends in a slash. Its start keeps URLs, absolute paths and relative paths apart.
fn folder(written: &str) -> Option<String> {
    let closed =
        |kind: &str, path: &str| format!("{kind} {}/", path.strip_suffix('/').unwrap_or(path));
    // A server that ends a file's name at one of these does as one that ends it at `;`.
    let is_plain_file = |path: &str| is_plain_path(&path.replace(['?', '#'], ";"));
    match written.split_once("://") {
        Some(("file", path)) => is_plain_path(path).then(|| closed("file", path)),
        Some(_) => {
            let url = plain_uri(written).filter(url::Url::has_host)?;
            Some(closed("url", &url[..url::Position::AfterPath]))
        }
        None if written.starts_with('/') => {
            is_plain_file(written).then(|| closed("absolute", written))
        }
        None => (!written.is_empty() && is_plain_file(&format!("/{written}")))
            .then(|| closed("relative", written)),
    }
}
