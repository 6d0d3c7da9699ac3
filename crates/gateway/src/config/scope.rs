use std::collections::BTreeMap;

use sayso_protocol::descriptions::{InvalidDescription, Risk, ScopeDescription, Wording};
use serde::Deserialize;

/// A scope's description in a configuration file, where an unknown key is a mistake.
#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub struct ScopeConfig(pub ScopeDescription);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    title: String,
    description: String,
    risk: Option<Risk>,
    #[serde(default)]
    localizations: BTreeMap<String, Localization>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Localization {
    title: String,
    description: String,
}

impl TryFrom<Written> for ScopeConfig {
    type Error = InvalidDescription;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let mut scope = ScopeDescription::new(written.title, written.description);
        scope.risk = written.risk;
        for (language, words) in written.localizations {
            scope.localizations.insert(language, Wording::new(words.title, words.description));
        }
        scope.check().map(|()| Self(scope))
    }
}
