//! Swagger 2.0 in the shape of OpenAPI 3, as far as a draft needs it. References stay as they are.

use serde_json::{Map, Value, json};

use super::document::{Document, METHODS};
use crate::members::{is_set, list, members, set, text};

const FORM: &str = "application/x-www-form-urlencoded";

pub fn converted(root: &Value) -> Value {
    let mut paths = Map::new();
    for (path, item) in members(root, "paths") {
        let mut own = item.clone();
        for method in METHODS {
            if let Some(written) = item.get(method).filter(|it| it.is_object()) {
                set(&mut own, method, operation(root, item, written));
            }
        }
        set(&mut own, "parameters", json!([]));
        paths.insert(path.clone(), own);
    }
    let is_plain =
        !list(root, "schemes").is_empty() && !list(root, "schemes").contains(&"https".into());
    let origin = text(root, "host")
        .map(|host| format!("{}://{host}", if is_plain { "http" } else { "https" }));
    let server = origin.unwrap_or_default() + text(root, "basePath").unwrap_or_default();
    let scheme = |it: &Value| {
        if text(it, "type") == Some("basic") {
            json!({"type": "http", "scheme": "basic"})
        } else {
            it.clone()
        }
    };
    let schemes =
        Value::from_iter(members(root, "securityDefinitions").map(|(name, it)| (name, scheme(it))));
    let mut converted = root.clone();
    set(&mut converted, "openapi", "3.0.0");
    set(
        &mut converted,
        "servers",
        Vec::from_iter((!server.is_empty()).then(|| json!({"url": server}))),
    );
    set(&mut converted, "components", json!({"securitySchemes": schemes}));
    set(&mut converted, "paths", paths);
    converted
}

fn operation(root: &Value, item: &Value, written: &Value) -> Value {
    let (mut parameters, mut body, mut form, mut required) =
        (Vec::new(), None, Map::new(), Vec::new());
    for parameter in [written, item].into_iter().flat_map(|it| list(it, "parameters")) {
        let parameter = Document(root).resolve(parameter).unwrap_or(parameter);
        match (text(parameter, "in"), text(parameter, "name")) {
            (Some("body"), _) => drop(body.get_or_insert(parameter)),
            (Some("formData"), Some(name)) => {
                form.entry(name).or_insert_with(|| parameter.clone());
                required.extend(is_set(parameter, "required").then_some(name));
            }
            _ => {
                // Its type is beside its name.
                let mut own = parameter.clone();
                set(&mut own, "schema", parameter.clone());
                parameters.push(own);
            }
        }
    }
    let offered = list(if written.get("consumes").is_some() { written } else { root }, "consumes");
    let mut offered = Vec::from_iter(offered.iter().filter_map(Value::as_str));
    let (is_required, schema, usual) = match body {
        Some(body) => (is_set(body, "required"), body.get("schema").cloned(), "application/json"),
        None => {
            let has_file = form.values().any(|it| text(it, "type") == Some("file"));
            let usual = if has_file { "multipart/form-data" } else { FORM };
            offered.retain(|it| !has_file && it.contains("form"));
            (
                !required.is_empty(),
                (!form.is_empty()).then(|| json!({"properties": form, "required": required})),
                usual,
            )
        }
    };
    let mut own = written.clone();
    set(&mut own, "parameters", parameters);
    if let Some(schema) = schema {
        offered.extend(offered.is_empty().then_some(usual));
        let content =
            Value::from_iter(offered.into_iter().map(|it| (it, json!({"schema": schema}))));
        set(&mut own, "requestBody", json!({"required": is_required, "content": content}));
    }
    own
}
