//! A route's `match`: a method and a path, such as `GET /products/{sku}`.

use std::fmt;

use http::Method;
use percent_encoding::percent_decode_str;
use sayso_protocol::Identifier;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    method: Method,
    pub segments: Vec<Segment>,
}

#[derive(Clone)]
pub enum Segment {
    Literal(String),
    /// `{name}`: one segment that is not empty.
    One(String),
    /// `{*name}`: all that remain, at least one.
    Rest(String),
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "QUERY"];
        let shape = || {
            format!("write one of {} and a path, like `GET /products/{{sku}}`", METHODS.join(", "))
        };
        let (method, path) = written.trim().split_once(' ').ok_or_else(shape)?;
        let method =
            METHODS.contains(&method).then(|| method.parse().ok()).flatten().ok_or_else(shape)?;
        let path = path.trim_start().strip_prefix('/').ok_or_else(shape)?;
        let segments = path.split('/').map(Segment::parse).collect::<Result<Vec<_>, _>>()?;
        let pattern = Self { method, segments };
        let before_last = pattern.segments.split_last().map_or(&[][..], |(_, before)| before);
        if before_last.iter().any(|it| matches!(it, Segment::Rest(_)) || it.is_empty()) {
            return Err("only the last segment of a path can be empty, or `{*name}`".to_owned());
        }
        let names: Vec<&str> = pattern.names().collect();
        match names.iter().find(|name| names.iter().filter(|other| other == name).count() > 1) {
            Some(name) => Err(format!("`{name}` names two segments; rename one")),
            None => Ok(pattern),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ", self.method)?;
        self.segments.iter().try_for_each(|segment| match segment {
            Segment::Literal(text) => write!(formatter, "/{text}"),
            Segment::One(name) => write!(formatter, "/{{{name}}}"),
            Segment::Rest(name) => write!(formatter, "/{{*{name}}}"),
        })
    }
}

impl Segment {
    fn parse(written: &str) -> Result<Self, String> {
        let inside = written.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        match (inside, inside.and_then(|name| name.strip_prefix('*'))) {
            (_, Some(name)) if is_name(name) => Ok(Self::Rest(name.to_owned())),
            (Some(name), _) if is_name(name) => Ok(Self::One(name.to_owned())),
            _ if written.contains(['{', '}', '?', '#', '*', '%', ';', ' '])
                || is_dot_segment(written) =>
            {
                Err(format!(
                    "`{written}` cannot be matched; a segment is plain text, `{{name}}` or `{{*name}}`, \
                     and the query is left out"
                ))
            }
            _ => Ok(Self::Literal(written.to_owned())),
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Literal(text) if text.is_empty())
    }
}

impl Pattern {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Literal(_) => None,
            Segment::One(name) | Segment::Rest(name) => Some(name.as_str()),
        })
    }

    /// Each segment of text that another router would take for a parameter, and that one's name.
    pub fn foreign_parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        self.segments.iter().filter_map(|segment| {
            let Segment::Literal(text) = segment else { return None };
            let bracketed = || text.strip_prefix('<')?.strip_suffix('>');
            // Flask and Django put a type first, as in `<int:id>`.
            let name = text.strip_prefix(':').or_else(|| bracketed()?.rsplit(':').next())?;
            is_name(name).then_some((text.as_str(), name))
        })
    }

    /// Of two patterns that match one request, the one that sorts first takes it.
    pub fn precedence(&self) -> (Vec<u8>, bool) {
        let rank = |segment: &Segment| match segment {
            Segment::Literal(_) => 0,
            Segment::One(_) => 1,
            Segment::Rest(_) => 2,
        };
        (self.segments.iter().map(rank).collect(), self.method == Method::GET)
    }

    /// Equal for two patterns that match the same requests.
    pub fn shape(&self) -> String {
        let segments = self.segments.iter().map(|segment| match segment {
            Segment::Literal(text) => text.as_str(),
            Segment::One(_) => "{}",
            Segment::Rest(_) => "{*}",
        });
        format!("{} /{}", self.method, segments.collect::<Vec<_>>().join("/"))
    }

    pub fn takes(&self, method: &Method) -> bool {
        self.method == method || (self.method == Method::GET && method == Method::HEAD)
    }

    /// The named segments of a path that matches.
    pub fn values(&self, path: &[&str]) -> Map<String, Value> {
        let value = |(index, segment): (usize, &Segment)| match segment {
            Segment::Literal(_) => None,
            Segment::One(name) => Some((name.clone(), (*path.get(index)?).into())),
            Segment::Rest(name) => Some((name.clone(), path.get(index..)?.join("/").into())),
        };
        self.segments.iter().enumerate().filter_map(value).collect()
    }
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The part of `path` after the resource's own, if it is below it.
pub fn below<'a>(resource: &Identifier, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(resource.path()).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Also one that would appear if the upstream decoded again, or took `\` or `;` as a divider.
pub fn is_dot_segment(decoded: &str) -> bool {
    let again = percent_decode_str(decoded).decode_utf8_lossy();
    again.split(['/', '\\']).any(|part| matches!(part.split(';').next(), Some("." | "..")))
}
