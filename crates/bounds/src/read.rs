//! Reading the JSON of instances and guardrails, naming the path of whatever is wrong.

use sayso_protocol::json;
use serde_json::{Map, Value};
use unicode_general_category::{GeneralCategory, get_general_category};

use crate::error::excerpt;
use crate::{Invalid, MAX_INSTANCE_BYTES, MAX_STRING_CHARS};

/// The path of a fault that belongs to no one field.
pub(crate) const WHOLE: &str = "authorization_details";

/// The fields that the framework defines for every type, with their labels.
pub(crate) const FRAMEWORK: [(&str, &str); 3] =
    [("work_id", "Work"), ("work_ref", "Work reference"), ("evidence_ref", "Approval record")];

/// A JSON object that holds no unknown member.
pub(crate) struct Object<'a> {
    path: &'a str,
    members: &'a Map<String, Value>,
}

impl<'a> Object<'a> {
    /// `path` is empty at the top level.
    pub(crate) fn new(value: &'a Value, path: &'a str, known: &[&str]) -> Result<Self, Invalid> {
        let names = || known.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
        let Some(members) = value.as_object() else {
            let path = if path.is_empty() { WHOLE } else { path };
            return Err(Invalid::new(
                path,
                format!("must be an object; its fields are {}", names()),
            ));
        };
        let object = Self { path, members };
        match members.keys().find(|name| !known.contains(&name.as_str())) {
            Some(unknown) => Err(Invalid::new(
                &object.path_of(&excerpt(unknown)),
                format!("is not a field here; the fields are {}", names()),
            )),
            None => Ok(object),
        }
    }

    pub(crate) fn optional<T>(
        &self,
        name: &str,
        read: impl FnOnce(&'a Value, &str) -> Result<T, Invalid>,
    ) -> Result<Option<T>, Invalid> {
        self.members.get(name).map(|value| read(value, &self.path_of(name))).transpose()
    }

    pub(crate) fn required<T>(
        &self,
        name: &str,
        read: impl FnOnce(&'a Value, &str) -> Result<T, Invalid>,
    ) -> Result<T, Invalid> {
        self.optional(name, read)?.ok_or_else(|| Invalid::new(&self.path_of(name), "is required"))
    }

    pub(crate) fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}.{name}", self.path) }
    }
}

/// A string that a person can be shown in full.
pub(crate) fn string<'a>(value: &'a Value, path: &str) -> Result<&'a str, Invalid> {
    let text = value.as_str().ok_or_else(|| Invalid::new(path, "must be a string"))?;
    if text.chars().nth(MAX_STRING_CHARS).is_some() {
        Err(Invalid::new(path, format!("must have at most {MAX_STRING_CHARS} characters")))
    } else if text.contains(is_hidden) {
        Err(Invalid::new(path, "must not hold control, direction or invisible characters"))
    } else if text.trim().is_empty() {
        Err(Invalid::new(path, "must not be blank"))
    } else {
        Ok(text)
    }
}

pub(crate) fn whole(value: &Value, path: &str, most: u64) -> Result<u64, Invalid> {
    let number = value.as_number().and_then(json::decimal).filter(|it| it.is_integer());
    let number = number.and_then(|it| u64::try_from(it).ok()).filter(|it| (1..=most).contains(it));
    number.ok_or_else(|| Invalid::new(path, format!("must be a whole number from 1 to {most}")))
}

pub(crate) fn is_hidden(character: char) -> bool {
    use GeneralCategory::{Control, Format, LineSeparator, ParagraphSeparator};
    matches!(get_general_category(character), Control | Format | LineSeparator | ParagraphSeparator)
}

/// Framework fields do not count, so that an instance stays valid when the server adds them.
pub(crate) fn check_size(value: &Value) -> Result<(), Invalid> {
    let assigned = FRAMEWORK
        .iter()
        .filter_map(|(name, _)| Some(format!(r#","{name}":{}"#, value.get(name)?).len()));
    if value.to_string().len() > MAX_INSTANCE_BYTES + assigned.sum::<usize>() {
        return Err(Invalid::new(
            WHOLE,
            format!("must be at most {MAX_INSTANCE_BYTES} bytes an object"),
        ));
    }
    Ok(())
}
