//! The members of a JSON object that may have any shape.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

pub fn text<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object.get(key)?.as_str()
}

pub fn list<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    object.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The items of a list, or else the value as the only one.
pub fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub fn members<'a>(
    object: &'a Value,
    key: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    object.get(key).and_then(Value::as_object).into_iter().flatten()
}

pub fn is_set(object: &Value, key: &str) -> bool {
    object.get(key).is_some_and(|it| *it == true)
}

/// Does nothing to what is not an object.
pub fn set(object: &mut Value, member: &str, value: impl Into<Value>) {
    if let Some(members) = object.as_object_mut() {
        members.insert(member.to_owned(), value.into());
    }
}

pub fn take(object: &mut Value, member: &str) -> Option<Value> {
    object.as_object_mut()?.remove(member)
}

/// What is not an object becomes an empty one.
pub fn retain_keys(object: &mut Value, keys: &[&str]) {
    match object.as_object_mut() {
        Some(members) => members.retain(|key, _| keys.contains(&key.as_str())),
        None => *object = Value::Object(Default::default()),
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
