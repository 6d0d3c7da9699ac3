//! An input is an OpenAPI or Swagger document in JSON, or a GraphQL schema.

use std::path::Path;

use sayso_bounds::Types;
use sayso_gateway::{ApiConfig, ImportSettings, Imported, import_graphql, import_openapi};

pub fn check(input: &str) {
    check_import(|settings| import_graphql(input, settings));
    if let Ok(document) = serde_json::from_str(input) {
        check_import(|settings| import_openapi(&document, settings));
    }
}

fn check_import(import: impl Fn(&ImportSettings) -> Result<Imported, String>) {
    let mut settings = ImportSettings {
        resource: "https://shop.example".parse().expect("a URL"),
        name: None,
        upstream: "https://upstream.example".parse().ok(),
        tags: Vec::new(),
        paths: Vec::new(),
        since: None,
    };
    let Ok(Imported { toml: text, .. }) = import(&settings) else { return };
    let mut file: toml::Table = text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"));
    let Some(toml::Value::Array(apis)) = file.remove("api") else { panic!("no API in {text}") };
    assert!(file.is_empty() && apis.len() == 1, "the document's text stays text: {text}");
    assert!(
        ["command", "credential", "allow"].iter().all(|it| apis[0].get(it).is_none()),
        "{text}"
    );
    let own = toml::to_string(&apis[0]).expect("a table");
    let config =
        toml::from_str::<ApiConfig>(&own).unwrap_or_else(|error| panic!("{error}\n{text}"));
    if let Err(error) = config.compile(Path::new(""), &Types::builtin()) {
        panic!("{}\n{text}", error.message);
    }
    settings.since = Some(text);
    let again = import(&settings).expect("it can be imported again");
    assert_eq!([again.safe, again.asking, again.changed, again.gone], [0; 4], "{}", again.toml);
}
