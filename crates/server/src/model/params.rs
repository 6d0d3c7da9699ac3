//! The parameters of a request, from a form or from the query.

use std::collections::BTreeMap;

use http::Uri;
use sayso_protocol::{Scope, json, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::{Result, invalid_request, invalid_scope, invalid_target};

const MAX_JSON_BYTES: usize = 32 * 1024;
const MAX_INSTANCES: usize = 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Params(BTreeMap<String, String>);

impl Params {
    pub fn from_query(uri: &Uri) -> Result<Self> {
        Self::parse(uri.query().unwrap_or_default().as_bytes())
    }

    /// An empty value counts as omitted, and no name may repeat (RFC 6749, section 3.1).
    pub fn parse(encoded: &[u8]) -> Result<Self> {
        let mut params = BTreeMap::new();
        for (name, value) in form_urlencoded::parse(encoded).filter(|(_, value)| !value.is_empty())
        {
            let shown = || text::plain(&name, 40);
            if value.contains('\0') {
                return Err(invalid_request(format!("`{}` holds a NUL character", shown())));
            }
            if params.insert(name.to_string(), value.into_owned()).is_some() {
                return Err(match name.as_ref() {
                    "resource" => invalid_target("a token is for one resource; name only one"),
                    _ => invalid_request(format!("`{}` is sent more than once", shown())),
                });
            }
        }
        Ok(Self(params))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    /// As a query.
    pub fn encoded(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| invalid_request(format!("`{name}` is required")))
    }

    /// A copy with these parameters and no others.
    pub fn only(&self, names: &[&str]) -> Self {
        let kept = self.0.iter().filter(|(name, _)| names.contains(&name.as_str()));
        Self(kept.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    pub fn require_json(&self, name: &str) -> Result<Value> {
        let written = self.require(name)?;
        if written.len() > MAX_JSON_BYTES {
            return Err(invalid_request(format!("`{name}` is longer than {MAX_JSON_BYTES} bytes")));
        }
        json::parse(written.as_bytes()).map_err(|why| invalid_request(format!("`{name}` {why}")))
    }

    /// The elements of `authorization_details` (RFC 9396), not yet validated.
    pub fn details(&self) -> Result<Vec<Value>> {
        let name = "authorization_details";
        match self.get(name).map(|_| self.require_json(name)).transpose()? {
            None => Ok(Vec::new()),
            Some(Value::Array(details)) if (1..=MAX_INSTANCES).contains(&details.len()) => {
                Ok(details)
            }
            Some(_) => Err(invalid_request(format!(
                "`{name}` must be an array of 1 to {MAX_INSTANCES} objects"
            ))),
        }
    }

    /// The scope asked for, if any. `offline_access` changes nothing here.
    pub fn scope(&self) -> Result<Option<Scope>> {
        let written = self.get("scope").unwrap_or_default();
        let mut scope =
            written.parse::<Scope>().map_err(|error| invalid_scope(error.to_string()))?;
        scope.remove("offline_access");
        Ok(Some(scope).filter(|scope| !scope.is_empty()))
    }
}
