//! A route's `match`: a method and a path, such as `GET /products/{sku}`.

use std::fmt;

use http::Method;
use percent_encoding::percent_decode_str;
use sayso_protocol::Identifier;
use serde::Deserialize;
use serde_json::{Map, Value};

const UNMATCHABLE: [char; 8] = ['{', '}', '?', '#', '*', '%', ';', ' '];

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    method: Method,
    pub segments: Vec<Segment>,
}

#[derive(Clone)]
pub enum Segment {
    Literal(String),
    /// Such as `{id}.json` or `{base}...{head}`.
    Mixed(Mixed),
    /// `{name}`: one segment that is not empty.
    One(String),
    /// `{*name}`: all that remain, at least one.
    Rest(String),
}

/// Names, with text before, between and after them. Only the first and last text can be empty.
#[derive(Clone)]
pub struct Mixed {
    texts: Vec<String>,
    names: Vec<String>,
}

impl Mixed {
    fn parse(written: &str) -> Option<Self> {
        let mut parts = written.split('{');
        let (mut texts, mut names) = (vec![parts.next()?.to_owned()], Vec::new());
        for part in parts {
            let (name, text) = part.split_once('}').filter(|(name, _)| is_name(name))?;
            names.push(name.to_owned());
            texts.push(text.to_owned());
        }
        let is_apart = texts.get(1..names.len())?.iter().all(|it| !it.is_empty());
        (is_apart && !texts.iter().any(|it| it.contains(UNMATCHABLE)))
            .then_some(Self { texts, names })
    }

    fn written(&self, name: impl Fn(&str) -> &str) -> String {
        let names = self.names.iter().map(|it| format!("{{{}}}", name(it))).chain([String::new()]);
        self.texts.iter().zip(names).map(|(text, name)| format!("{text}{name}")).collect()
    }

    /// The values, none of them empty, each as short as it can be.
    pub fn split<'a>(&self, given: &'a str) -> Option<Vec<&'a str>> {
        let [first, between @ .., last] = self.texts.as_slice() else { return None };
        let (mut rest, mut values) = (given.strip_prefix(first)?.strip_suffix(last)?, Vec::new());
        for text in between {
            let skipped = rest.chars().next()?.len_utf8();
            let (value, after) = rest.split_at(skipped + rest.get(skipped..)?.find(text)?);
            values.push(value);
            rest = after.strip_prefix(text)?;
        }
        values.push(rest);
        (!rest.is_empty()).then_some(values)
    }

    /// Routers differ on where `{name}.{type}` divides `a.tar.gz`.
    pub fn is_ambiguous(&self, given: &str) -> bool {
        let between = self.texts.get(1..self.names.len()).unwrap_or_default();
        let overlaps = |value: &str, text: &String| {
            value.contains(text) || text.chars().next().is_some_and(|it| value.starts_with(it))
        };
        let values = self.split(given).unwrap_or_default();
        values.iter().any(|value| between.iter().any(|text| overlaps(value, text)))
    }

    pub fn is_ascii(&self) -> bool {
        self.texts.iter().all(|it| it.is_ascii())
    }

    pub fn to_lowercase(&self) -> Self {
        Self { texts: self.texts.iter().map(|it| it.to_lowercase()).collect(), ..self.clone() }
    }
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
            Segment::Mixed(mixed) => write!(formatter, "/{}", mixed.written(|name| name)),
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
            _ if written.contains(UNMATCHABLE) || is_dot_segment(written) => {
Mixed::parse(written).map(Self::Mixed).ok_or_else(|| format!(
                    "`{written}` cannot be matched; a segment is plain text, `{{name}}`, both as in \
                     `{{name}}.json`, or `{{*name}}`, and the query is left out"
                )) }
            _ => Ok(Self::Literal(written.to_owned())),
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Literal(text) if text.is_empty())
    }
}

impl Pattern {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let names = self.segments.iter().flat_map(|segment| match segment {
            Segment::Literal(_) => &[][..],
            Segment::Mixed(mixed) => &mixed.names,
            Segment::One(name) | Segment::Rest(name) => std::slice::from_ref(name),
        });
        names.map(String::as_str)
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
    pub fn precedence(&self) -> (Vec<usize>, bool) {
        let rank = |segment: &Segment| match segment {
            Segment::Literal(_) => 0,
            Segment::Mixed(mixed) => usize::MAX - 1 - mixed.texts.concat().len(),
            Segment::One(_) => usize::MAX - 1,
            Segment::Rest(_) => usize::MAX,
        };
        (self.segments.iter().map(rank).collect(), self.method == Method::GET)
    }

    /// Equal for two patterns that match the same requests.
    pub fn shape(&self) -> String {
        let segments = self.segments.iter().map(|segment| match segment {
            Segment::Literal(text) => text.clone(),
            Segment::Mixed(mixed) => mixed.written(|_| ""),
            Segment::One(_) => "{}".to_owned(),
            Segment::Rest(_) => "{*}".to_owned(),
        });
        format!("{} /{}", self.method, segments.collect::<Vec<_>>().join("/"))
    }

    pub fn takes(&self, method: &Method) -> bool {
        self.method == method || (self.method == Method::GET && method == Method::HEAD)
    }

    /// The named segments of a path that matches.
    pub fn values(&self, path: &[&str]) -> Map<String, Value> {
        let mut values = Vec::<Value>::new();
        for (index, (segment, given)) in self.segments.iter().zip(path).enumerate() {
            match segment {
                Segment::Literal(_) => {}
                Segment::Mixed(it) => {
                    values.extend(it.split(given).into_iter().flatten().map(Value::from))
                }
                Segment::One(_) => values.push((*given).into()),
                Segment::Rest(_) => values.extend(path.get(index..).map(|it| it.join("/").into())),
            }
        }
        self.names().map(str::to_owned).zip(values).collect()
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
