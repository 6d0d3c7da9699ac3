//! Text with selectors in it, such as `Cancel your table at {booking.restaurant}`.

use serde::Deserialize;
use serde::Serialize;
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::members::one_or_many;

/// The sources in an HTTP request. Each lookup adds one, and `lines` adds [`LINE`].
pub const HTTP_SOURCES: [&str; 4] = ["path", "query", "body", "header"];
/// The one source in an MCP call.
pub const ARGS: &str = "args";
/// What an MCP client gives when the server asks it for more.
pub const INPUT: &str = "client_input";
pub const CALLER: &str = "caller";
/// The answer to the request itself.
pub const RESPONSE: &str = "response";
pub const LINE: &str = "line";
/// Stands in a reason for the total.
pub const AMOUNT: &str = "amount";

/// A source of values, then a JSONPath (RFC 9535) into it: `body.items[*].sku`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector {
    pub written: String,
    pub source: String,
    path: JsonPath,
    /// Around its last `[*]`: the path to the list, and that inside each item.
    list: Option<[JsonPath; 2]>,
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let written = written.trim().to_owned();
        let (source, rest) = written.split_at(written.find(['.', '[']).unwrap_or(written.len()));
        // The parser panics if its input ends there.
        let ends_in_escape = ["\\u", "\\uD", "\\ud"].iter().any(|it| rest.ends_with(it));
        let path = (!ends_in_escape).then(|| JsonPath::parse(&format!("${rest}")).ok());
        let path = path.flatten().ok_or_else(|| {
            format!("`{written}` is not a selector; write one like `body.sku`, `body.items[*]` or `query['a-b']`")
        })?;
        let parse = |part| JsonPath::parse(&format!("${part}")).ok();
        let halves = rest.rsplit_once("[*]");
        let list = halves.and_then(|(list, inside)| Some([parse(list)?, parse(inside)?]));
        Ok(Self { source: source.to_owned(), path, list, written })
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.written
    }
}

impl Selector {
    pub fn select<'a>(&self, source: &'a Value) -> Vec<&'a Value> {
        self.path.query(source).all()
    }

    /// In a query or a form, a name that is given once is also a list of one.
    pub fn select_pairs<'a>(&self, source: &'a Value) -> Vec<&'a Value> {
        let named = self.list.as_ref().filter(|[list, _]| *list != JsonPath::default());
        let Some([list, inside]) = named else { return self.select(source) };
        list.query(source)
            .all()
            .into_iter()
            .flat_map(one_or_many)
            .flat_map(|it| inside.query(it).all())
            .collect()
    }

    /// Whether it finds anything, if only an empty list.
    pub fn reaches(&self, source: &Value) -> bool {
        let is_empty = |it: &&Value| it.as_array().is_some_and(Vec::is_empty);
        let mut lists = self.list.iter().flat_map(|[list, _]| list.query(source).all());
        !self.select(source).is_empty() || lists.any(|it| is_empty(&it))
    }

    /// Whether an item of its list lacks the value.
    pub fn skips_an_item(&self, source: &Value) -> bool {
        let Some([list, inside]) = &self.list else { return false };
        let mut items = list.query(source).all().into_iter().filter_map(Value::as_array).flatten();
        items.any(|item| inside.query(item).is_empty())
    }

    /// Such as `sku` of `body.items[*].sku`.
    pub fn last_name(&self) -> &str {
        let mut parts = self.written.rsplit(['.', '[', ']', '\'', '"']);
        parts.find(|it| it.contains(char::is_alphabetic)).unwrap_or_default()
    }

    pub fn is_input(&self) -> bool {
        self.source == INPUT
    }

    /// Whether it selects the list of this name, or its items. An empty one has no item to find.
    pub fn goes_into(&self, name: &str) -> bool {
        let rest = self.written.split_once('.').and_then(|(_, path)| path.strip_prefix(name));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Template(pub Vec<Piece>);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Piece {
    Text(String),
    Value(Selector),
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let unbalanced =
            || "a brace is not balanced; put each selector between one `{` and one `}`".to_owned();
        let mut pieces = Vec::new();
        for (index, part) in written.split('{').enumerate() {
            let text = if index == 0 {
                part
            } else {
                let (selector, text) = part.split_once('}').ok_or_else(unbalanced)?;
                pieces.push(Piece::Value(selector.to_owned().try_into()?));
                text
            };
            if text.contains('}') {
                return Err(unbalanced());
            }
            pieces.extend((!text.is_empty()).then(|| Piece::Text(text.to_owned())));
        }
        if written.trim().is_empty() {
            return Err("this cannot be empty".to_owned());
        }
        Ok(Self(pieces))
    }
}

impl Template {
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Text(_) => None,
            Piece::Value(selector) => Some(selector),
        })
    }

    pub fn constant(&self) -> Option<&str> {
        match self.0.as_slice() {
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// Fills in each selector with what `value` gives for it.
    pub fn render<E>(
        &self,
        mut value: impl FnMut(&Selector) -> Result<String, E>,
    ) -> Result<String, E> {
        let piece = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Value(selector) => value(selector),
        };
        self.0.iter().map(piece).collect()
    }
}
