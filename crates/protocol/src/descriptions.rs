//! The Scope Descriptions Document, and choosing among languages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_TITLE_CHARS: usize = 100;
const MAX_DESCRIPTION_CHARS: usize = 500;

/// A resource's document as received. One bad entry does not spoil the others.
#[derive(Clone, Debug, Deserialize)]
pub struct ScopeDescriptions {
    default_locale: Option<String>,
    scope_descriptions: BTreeMap<String, Value>,
}

impl ScopeDescriptions {
    /// The description of `scope`, if there is a valid one.
    pub fn get(&self, scope: &str) -> Option<ScopeDescription> {
        let mut found = ScopeDescription::deserialize(self.scope_descriptions.get(scope)?).ok()?;
        found.localizations.retain(|_, wording| wording.check().is_ok());
        found.check().ok()?;
        // So that a person who prefers the default language is not given their second choice.
        if let Some(language) = &self.default_locale {
            found.localizations.entry(language.clone()).or_insert(found.wording.clone());
        }
        Some(found)
    }
}

/// What a scope allows, in words for the person who approves it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScopeDescription {
    /// The words in the default language.
    #[serde(flatten)]
    pub wording: Wording,
    /// How strongly the page warns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risk: Option<Risk>,
    /// The words in other languages, by BCP 47 tag.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub localizations: BTreeMap<String, Wording>,
}

/// A scope's words in one language.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Wording {
    /// A short name, of up to 100 characters.
    pub title: String,
    /// What it allows, in up to 500 characters.
    pub description: String,
}

/// How much harm a scope can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    /// Little.
    Low,
    /// Some.
    Medium,
    /// Enough that the person must authenticate afresh to approve it.
    High,
}

#[derive(Debug, thiserror::Error)]
#[error("`{member}` must have 1 to {max} characters")]
pub struct InvalidDescription {
    member: &'static str,
    max: usize,
}

impl ScopeDescription {
    /// A description in one language, with no stated risk.
    pub fn new(title: impl Into<String>, description: impl Into<String>) -> Self {
        Self { wording: Wording::new(title, description), risk: None, localizations: [].into() }
    }

    /// Sets the risk.
    pub fn with_risk(self, risk: Risk) -> Self {
        Self { risk: Some(risk), ..self }
    }

    /// Checks the length limits, in every language.
    pub fn check(&self) -> Result<(), InvalidDescription> {
        self.localizations.values().chain([&self.wording]).try_for_each(Wording::check)
    }
}

impl Wording {
    /// Words for [`ScopeDescription::localizations`].
    pub fn new(title: impl Into<String>, description: impl Into<String>) -> Self {
        Self { title: title.into(), description: description.into() }
    }

    fn check(&self) -> Result<(), InvalidDescription> {
        let check = |member, text: &str, max| {
            let fits = !crate::text::plain(text, max).is_empty() && text.chars().count() <= max;
            fits.then_some(()).ok_or(InvalidDescription { member, max })
        };
        check("title", &self.title, MAX_TITLE_CHARS)?;
        check("description", &self.description, MAX_DESCRIPTION_CHARS)
    }
}

/// The entry that best suits the languages in `preferred`, by RFC 4647 lookup (section 3.4).
pub fn lookup<'a, T>(
    by_language: &'a BTreeMap<String, T>,
    preferred: &[impl AsRef<str>],
) -> Option<(&'a String, &'a T)> {
    preferred
        .iter()
        .flat_map(|range| {
            std::iter::successors(Some(range.as_ref()), |range| Some(range.rsplit_once('-')?.0))
        })
        .find_map(|range| by_language.iter().find(|(tag, _)| tag.eq_ignore_ascii_case(range)))
}
