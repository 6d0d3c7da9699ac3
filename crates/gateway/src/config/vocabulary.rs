//! What the selectors of one route or rule can name.

use serde_json::{Value, json};
use toml::Spanned;

use super::{ConfigError, at};
use crate::facts::{ARGS, CALLER, LINE, Selector, Template};

pub struct Vocabulary {
    /// The parts of a request.
    pub request: &'static [&'static str],
    /// The named segments of the path.
    pub path: Vec<String>,
    pub headers: Vec<String>,
    pub lookups: Vec<String>,
    pub has_lines: bool,
}

impl Vocabulary {
    /// A template that can use lookups too.
    pub fn template(
        &self,
        written: &Spanned<Template>,
        also: Option<&str>,
    ) -> Result<Template, ConfigError> {
        let mut sources = self.sources();
        sources.extend(self.lookups.iter().map(String::as_str).chain(also));
        self.check(written, written.get_ref().selectors(), &sources)?;
        Ok(written.get_ref().clone())
    }

    pub fn in_request(&self, written: &Spanned<Selector>) -> Result<Selector, ConfigError> {
        self.check(written, [written.get_ref()].into_iter(), self.request)?;
        Ok(written.get_ref().clone())
    }

    pub fn in_request_or_input(
        &self,
        written: &Spanned<Selector>,
    ) -> Result<Selector, ConfigError> {
        match written.get_ref() {
            selector if selector.is_input() && self.request.contains(&ARGS) => Ok(selector.clone()),
            _ => self.in_request(written),
        }
    }

    /// Those that a lookup can use.
    pub fn sources(&self) -> Vec<&str> {
        self.request.iter().copied().chain([CALLER]).chain(self.has_lines.then_some(LINE)).collect()
    }

    /// Catches selectors that could never find anything.
    pub fn check<'a, T>(
        &self,
        place: &Spanned<T>,
        selectors: impl Iterator<Item = &'a Selector>,
        sources: &[&str],
    ) -> Result<(), ConfigError> {
        for selector in selectors {
            let Selector { written, source, .. } = selector;
            let known = match source.as_str() {
                other if !sources.contains(&other) => {
                    return Err(at(
                        place,
                        format!("`{written}` must start with one of {}", sources.join(", ")),
                    ));
                }
                "path" => self.path.clone(),
                "header" => self.headers.clone(),
                CALLER => vec!["sub".to_owned(), "client_id".to_owned()],
                _ => continue,
            };
            let sample: Value = known.iter().map(|name| (name.clone(), json!(""))).collect();
            if selector.select(&sample).is_empty() {
                return Err(at(
                    place,
                    format!("there is no `{written}`; `{source}` has [{}]", known.join(", ")),
                ));
            }
        }
        Ok(())
    }
}
