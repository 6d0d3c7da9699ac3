//! A reader that meets an unknown key or value names those that it knows, so a whole format can be
//! listed by writing a wrong one in each place.

use std::collections::BTreeSet;

use sayso_bounds::SchemaType;
use toml::{Table, Value};

const WRONG: &str = "no_such_thing";

#[derive(Clone)]
enum Step {
    Key(String),
    Item,
    /// A key that the user chooses, such as the name of a scope.
    Name,
}

struct Format<'a> {
    error_for: &'a dyn Fn(&str) -> String,
    lines: BTreeSet<String>,
}

fn table(key: &str, value: Value) -> Value {
    Table::from_iter([(key.to_owned(), value)]).into()
}

fn written(path: &[Step]) -> String {
    let steps = path.iter().map(|step| match step {
        Step::Key(key) => format!(".{key}"),
        Step::Item => "[]".to_owned(),
        Step::Name => ".*".to_owned(),
    });
    String::from_iter(steps).trim_start_matches('.').to_owned()
}

impl Format<'_> {
    /// What the reader expects at `path`, if it answers `wrong` with `complaint`.
    fn expected(&self, path: &[Step], wrong: Value, complaint: &str) -> Vec<String> {
        let file = path.iter().rfold(wrong, |inner, step| match step {
            Step::Key(key) => table(key, inner),
            Step::Item => vec![inner].into(),
            Step::Name => table("name", inner),
        });
        let error = (self.error_for)(&toml::to_string(&file).unwrap_or_default());
        let (_, known) = error.split_once(&format!("{complaint} `{WRONG}`")).unwrap_or_default();
        let known = known.split(';').next().unwrap();
        known.split('`').skip(1).step_by(2).map(str::to_owned).collect()
    }

    /// Whether there is a table of known keys at `path`.
    fn explore(&mut self, path: &[Step]) -> bool {
        let keys = self.expected(path, table(WRONG, 0.into()), "unknown field");
        for key in &keys {
            let path = [path, &[Step::Key(key.clone())]].concat();
            self.lines.insert(written(&path));
            let values = self.expected(&path, WRONG.into(), "unknown variant");
            self.lines.extend(values.iter().map(|value| format!("{} = {value}", written(&path))));
            let below: [&[Step]; 3] = [&[], &[Step::Item], &[Step::Name]];
            // A group's server has the keys of an API, and so this one again.
            if written(&path) != "api[].server" {
                let _ = below.iter().any(|steps| self.explore(&[&path, *steps].concat()));
            }
        }
        !keys.is_empty()
    }
}

fn keys_of(error_for: &dyn Fn(&str) -> String) -> BTreeSet<String> {
    let mut format = Format { error_for, lines: BTreeSet::new() };
    format.explore(&[]);
    format.lines
}

#[test]
fn every_released_configuration_key_is_still_there() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let keys = keys_of(&|text| {
        std::fs::write(&file, text).unwrap();
        sayso_cli::Config::load(&file).err().unwrap().to_string()
    });
    super::assert_kept("configuration.txt", &keys);
}

#[test]
fn every_released_key_of_a_schema_type_is_still_there() {
    let keys = keys_of(&|text| SchemaType::parse(text).err().unwrap().to_string());
    super::assert_kept("schema-types.txt", &keys);
}
