//! An input is one message, which is read as JSON, as a client's and as a server's.

use sayso_gateway::fuzzing::{Event, Incoming, admit};
use sayso_protocol::json;
use serde_json::Value;

pub fn check(input: &str) {
    check_json(input);
    for is_stateless in [false, true] {
        check_request(input, is_stateless);
    }
    let Some(event) = Event::parse(input.as_bytes()) else { return };
    let line = event.line();
    assert!(!line.contains(['\n', '\r']));
    let again = Event::parse(line.as_bytes()).expect("its own line can be read");
    assert_eq!(again.line(), line);
    assert_eq!(event.needs_input(), event.get("result")["resultType"] == "input_required");
}

/// A second parser reads the same, but for numbers that it rounds.
fn check_json(input: &str) {
    match (json::parse(input.as_bytes()), serde_json::from_str::<Value>(input)) {
        (Ok(own), Ok(other)) => assert!(is_same(&own, &other), "{own} is not {other}"),
        (Ok(_), Err(error)) => assert!(error.to_string().contains("out of range"), "{error}"),
        (Err(error), Ok(_)) => assert!(!matches!(error, json::JsonError::Syntax(_)), "{error}"),
        (Err(_), Err(_)) => {}
    }
}

fn is_same(own: &Value, other: &Value) -> bool {
    match (own, other) {
        (Value::Array(own), Value::Array(other)) => {
            own.len() == other.len() && own.iter().zip(other).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(own), Value::Object(other)) => {
            own.len() == other.len() && own.iter().all(|(key, it)| is_same(it, &other[key]))
        }
        (Value::String(digits), Value::Number(rounded)) => digits.parse().ok() == rounded.as_f64(),
        _ => own == other,
    }
}

fn check_request(input: &str, is_stateless: bool) {
    let admitted = |text: &str| {
        let Ok(Incoming::Message(mut message)) = Incoming::parse(text.as_bytes()) else {
            return None;
        };
        admit(&mut message, is_stateless).ok().map(|()| message)
    };
    let Some(judged) = admitted(input) else { return };
    let id = judged.id.as_ref().map(|_| "own");
    let line = judged.line(id);
    assert!(!line.contains(['\n', '\r']), "a program reads it as one message");
    let sent = admitted(&line).expect("what is sent would be admitted");
    assert_eq!((&sent.method, sent.name()), (&judged.method, judged.name()));
    assert_eq!(
        sent.params.get("arguments"),
        judged.params.get("arguments"),
        "the server gets what was judged"
    );
    assert_eq!(sent.line(id), line, "a message has one spelling");
    let written = json::parse(line.as_bytes()).expect("strict JSON");
    assert!(written["params"]["capabilities"].get("roots").is_none());
    assert!(written["params"]["_meta"].get("progressToken").is_none_or(|it| it == "own"));
}
