//! The document, the references inside it, and the operations that it lists.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::MAX_OPERATIONS;
use crate::front::import::line;
use crate::members::is_set;
use crate::members::{list, members, text};

/// A longer chain of references is taken for a cycle.
const MAX_HOPS: usize = 32;
pub const METHODS: [&str; 9] =
    ["get", "head", "post", "put", "patch", "delete", "query", "options", "trace"];
/// Of a path whose operations cannot be read.
const ANY_METHOD: &str = "*";

#[derive(Clone, Copy)]
pub struct Document<'a>(pub &'a Value);

impl<'a> Document<'a> {
    pub fn of(root: &'a Value) -> Result<Self, String> {
        let version = root
            .get("openapi")
            .ok_or("this is not an OpenAPI document: it has no `openapi` key")?;
        // YAML reads an unquoted 3.1 as a number.
        let version = version.as_str().map_or_else(|| version.to_string(), line);
        match Vec::from_iter(version.split('.').take(2)).as_slice() {
            ["3", "0" | "1" | "2"] => Ok(Self(root)),
            _ => Err(format!(
                "this is OpenAPI {}; only Swagger 2.0 and 3.0 to 3.2 are read",
                line(&version)
            )),
        }
    }

    /// What `value` stands for, if it is a reference, and else `value`.
    pub fn resolve(self, mut value: &'a Value) -> Result<&'a Value, String> {
        let first = text(value, "$ref").unwrap_or_default();
        for _ in 0..MAX_HOPS {
            let Some(reference) = text(value, "$ref") else { return Ok(value) };
            let pointer = reference.strip_prefix('#').ok_or_else(|| {
                format!("`{}` is outside the document, and was not read", line(reference))
            })?;
            let found = self.0.pointer(&percent_decode_str(pointer).decode_utf8_lossy());
            value = found.ok_or_else(|| format!("`{}` is not in the document", line(reference)))?;
        }
        Err(format!("`{}` leads to a cycle of references", line(first)))
    }

    pub fn title(self) -> &'a str {
        self.0.pointer("/info/title").and_then(Value::as_str).unwrap_or_default()
    }

    /// Some documents name it on each path instead.
    fn first_server(self) -> Option<&'a Value> {
        let of_path = || list(members(self.0, "paths").next()?.1, "servers").first();
        list(self.0, "servers").first().or_else(of_path)
    }

    /// The URL of the first server, with the defaults of its variables.
    pub fn server(self) -> Option<String> {
        let server = self.first_server()?;
        let fill = |(index, part): (usize, &str)| match part.split_once('}').filter(|_| index > 0) {
            Some((name, rest)) => {
                let default = server.get("variables")?.get(name)?.get("default")?;
                let default = default.as_str().map_or_else(|| default.to_string(), str::to_owned);
                Some(line(&default) + rest)
            }
            None => Some(part.to_owned()),
        };
        line(text(server, "url")?).split('{').enumerate().map(fill).collect()
    }

    /// The header and the prefix of a security scheme that a `credential` can serve.
    pub fn credential(self) -> Option<(&'a str, &'static str)> {
        let offered =
            members(self.0.get("components")?, "securitySchemes").filter_map(|(_, scheme)| {
                let scheme = self.resolve(scheme).ok()?;
                let is_basic =
                    text(scheme, "scheme").is_some_and(|it| it.eq_ignore_ascii_case("basic"));
                match text(scheme, "type")? {
                    "apiKey" if text(scheme, "in")? == "header" => {
                        Some((text(scheme, "name")?, ""))
                    }
                    "http" if is_basic => Some(("Authorization", "Basic ")),
                    "http" | "oauth2" | "openIdConnect" => Some(("Authorization", "Bearer ")),
                    _ => None,
                }
            });
        // Gitea lists the header by which an administrator acts as another user among them.
        offered.min_by_key(|(header, prefix)| (*header != "Authorization", *prefix != "Bearer "))
    }
}

pub fn operations(document: Document<'_>) -> Result<Vec<Operation<'_>>, String> {
    let mut found = Vec::new();
    for (path, written) in members(document.0, "paths").filter(|it| !it.0.starts_with("x-")) {
        let item = document.resolve(written);
        // A path can have operations beside its `$ref`.
        let sources = [Some(written), item.as_ref().ok().copied()];
        for method in METHODS {
            let own = sources.iter().flatten().find_map(|item| Some((*item, item.get(method)?)));
            let own = own.filter(|(_, own)| !is_variant(document, path, method, own));
            found.extend(own.map(|(item, own)| Operation::new(document, method, path, item, own)));
        }
        for (method, own) in members(item.as_ref().unwrap_or(&written), "additionalOperations") {
            let obstacle = Some("the gateway does not forward that method".to_owned());
            found.push(Operation { method: line(method), path, item: written, own, obstacle });
        }
        if let Err(cause) = item {
            let method = ANY_METHOD.to_owned();
            found.push(Operation {
                method,
                path,
                item: written,
                own: written,
                obstacle: Some(cause),
            });
        }
        if found.len() > MAX_OPERATIONS {
            return Err(format!("it has more than {MAX_OPERATIONS} operations"));
        }
    }
    if found.is_empty() {
        return Err("it has no operations under `paths`".to_owned());
    }
    Ok(found)
}

/// OpenAI lists `/responses?beta=true` beside `/responses`, in the same words. One route serves both.
fn is_variant(document: Document<'_>, path: &str, method: &str, own: &Value) -> bool {
    let plain =
        path.split_once('?').and_then(|(path, _)| document.0.get("paths")?.get(path)?.get(method));
    plain.and_then(|it| text(it, "summary")).is_some_and(|it| text(own, "summary") == Some(it))
}

pub struct Operation<'a> {
    pub method: String,
    pub path: &'a str,
    /// What the operations of this path share.
    pub item: &'a Value,
    pub own: &'a Value,
    /// Why it can have no route, whatever its path.
    pub obstacle: Option<String>,
}

impl<'a> Operation<'a> {
    fn new(
        document: Document<'a>,
        method: &str,
        path: &'a str,
        item: &'a Value,
        own: &'a Value,
    ) -> Self {
        let mut operation = Self { method: method.to_uppercase(), path, item, own, obstacle: None };
        match document.resolve(own) {
            Ok(own) => {
                operation.own = own;
                operation.obstacle = operation.obstacle(document).map(str::to_owned);
            }
            Err(cause) => operation.obstacle = Some(cause),
        }
        operation
    }

    fn obstacle(&self, document: Document<'_>) -> Option<&'static str> {
        let usual = document.first_server().and_then(|it| text(it, "url"));
        let servers = [self.own, self.item].map(|it| list(it, "servers"));
        let servers = servers.into_iter().find(|it| !it.is_empty());
        let is_elsewhere = servers.is_some_and(|all| all.iter().all(|it| text(it, "url") != usual));
        match self.method.as_str() {
            "OPTIONS" => Some("the gateway answers OPTIONS itself"),
            "TRACE" => Some("the gateway does not forward TRACE"),
            _ if !self.own.is_object() => Some("the document does not describe it"),
            _ if is_elsewhere => Some("it has a server of its own, which needs its own [[api]]"),
            _ if self.is_read() && self.needs_body(document) => {
                Some("the gateway refuses a body on GET and HEAD")
            }
            _ => None,
        }
    }

    fn needs_body(&self, document: Document<'_>) -> bool {
        let body = self.own.get("requestBody").and_then(|it| document.resolve(it).ok());
        body.is_some_and(|it| is_set(it, "required"))
    }

    pub fn is_read(&self) -> bool {
        ["GET", "HEAD"].contains(&self.method.as_str())
    }

    pub fn takes_method_of(&self, other: &Self) -> bool {
        [ANY_METHOD, &self.method].contains(&other.method.as_str())
            || (self.method == "GET" && other.is_read())
    }

    pub fn label(&self) -> String {
        match self.method.as_str() {
            ANY_METHOD => line(self.path),
            method => format!("{method} {}", line(self.path)),
        }
    }
}
