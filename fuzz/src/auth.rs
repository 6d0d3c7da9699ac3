//! Headers, tokens and names. The first word of an input says which parser gets the rest.

use axum::response::IntoResponse;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sayso_guard::Refusal;
use sayso_guard::internal::presented;
use sayso_protocol::challenge::Challenge;
use sayso_protocol::jose::{ALGORITHMS, Assertion, Jwt};
use sayso_protocol::json::JsonError;
use sayso_protocol::token::AccessClaims;
use sayso_protocol::{ErrorCode, ErrorResponse, Identifier, Scope, basic, json};
use serde_json::Value;

use crate::text::{assert_quotable, parts};

pub fn check(input: &str) {
    match input.split_once(' ') {
        Some(("challenge", rest)) => challenge(rest),
        Some(("authorization", rest)) => authorization(rest),
        Some(("jwt", rest)) => jwt(rest),
        Some(("json", rest)) => strict_json(rest),
        Some(("name", rest)) => name(rest),
        _ => {}
    }
}

fn demanded(status: u16, header: &str) -> Option<Option<String>> {
    let response = Response::builder().status(status).header(WWW_AUTHENTICATE, header).body("");
    sayso_agent::fuzzing::demanded(&response.ok()?.into())
}

fn challenge(text: &str) {
    assert_eq!(demanded(200, text), None);
    if demanded(401, text).or(demanded(403, text)).is_some() {
        assert!(["bearer", "dpop"].iter().any(|scheme| text.to_lowercase().contains(scheme)));
    }
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        let escaped = text.replace('\\', r"\\").replace('"', r#"\""#);
        let header = format!(r#"Basic realm="{escaped}", Bearer resource_metadata="{escaped}""#);
        assert_eq!(demanded(401, &header), Some(Some(text.to_owned())), "a quoted value survives");
    }
    let refusal = Refusal::out_of_bounds(text).into_response();
    let header = refusal.headers()[WWW_AUTHENTICATE].to_str().expect("the header is ASCII");
    let sent = ErrorResponse::new(ErrorCode::InsufficientAuthorization, text).error_description;
    assert_eq!(demanded(403, header), Some(Some(sent)), "the agent reads what the guard wrote");
}

fn authorization(text: &str) {
    let [id, secret] = parts(text);
    let [encoded_id, encoded_secret] =
        [id, secret].map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
    let sent = |pair: &str| basic::parse(&format!("Basic {}", STANDARD.encode(pair)));
    assert_eq!(sent(&format!("{encoded_id}:{encoded_secret}")), Some((id.into(), secret.into())));
    assert!(sent(text).is_none() || text.contains(':'));

    let Ok(value) = HeaderValue::try_from(text) else { return };
    assert!(basic::parse(text).is_none() || text.to_lowercase().starts_with("basic "));
    let mut headers = HeaderMap::from_iter([(AUTHORIZATION, value.clone())]);
    if let Ok((_, token)) = presented(&headers) {
        let scheme = text.strip_suffix(token).expect("the token ends the header");
        assert!(["bearer", "dpop"].contains(&scheme.trim_end().to_lowercase().as_str()));
    }
    headers.append(AUTHORIZATION, value);
    assert!(presented(&headers).is_err(), "two headers are refused");
}

/// Takes a compact JWT, or its parts before encoding, which mutation can get inside.
fn jwt(text: &str) {
    let encoded = parts::<3>(text).map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
    for compact in [text, &encoded] {
        let Ok(jwt) = Jwt::parse(compact) else { continue };
        let decode = |part| URL_SAFE_NO_PAD.decode(part).expect("each part is base64url");
        let decoded = Vec::from_iter(compact.split('.').map(decode));
        assert_eq!(decoded.len(), 3);
        assert!(ALGORITHMS.contains(&jwt.algorithm()));
        if let Ok(header) = serde_json::from_slice::<Value>(&decoded[0]) {
            assert_eq!(header["alg"], jwt.algorithm(), "another parser reads the same header");
            assert!(header["crit"].is_null());
        }
        let is_read = jwt.unverified_claims::<Assertion>().is_ok()
            | jwt.unverified_claims::<Challenge>().is_ok()
            | jwt.unverified_claims::<AccessClaims>().is_ok();
        assert!(!is_read || json::parse(&decoded[1]).is_ok_and(|claims| claims.is_object()));
    }
}

fn strict_json(text: &str) {
    let parsed = json::parse(text.as_bytes());
    if let (Err(JsonError::TooDeep), Ok(lenient)) = (&parsed, serde_json::from_str(text)) {
        // A repeated key can hide the deep part from a lenient parser.
        assert!(depth(&lenient) > json::MAX_DEPTH || text.matches(':').count() > 1);
    }
    let Ok(value) = parsed else { return };
    assert!(depth(&value) <= json::MAX_DEPTH);
    assert_eq!(json::parse(value.to_string().as_bytes()).expect("its own output"), value);
    assert!(json::parse(format!(r#"{{"a":{text},"\u0061":{text}}}"#).as_bytes()).is_err());
    if value.is_number() {
        assert_eq!(significant(&value.to_string()), significant(text.trim()), "no rounding");
    }
    if let Ok(lenient) = serde_json::from_str(text) {
        assert_agree(&value, &lenient);
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn significant(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['.', '-'], "").trim_matches('0').to_owned()
}

fn assert_agree(strict: &Value, lenient: &Value) {
    match (strict, lenient) {
        (Value::String(digits), Value::Number(number)) => {
            assert_eq!(digits.parse().ok(), number.as_f64());
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            assert_eq!(ours.len(), theirs.len());
            ours.iter().zip(theirs).for_each(|(a, b)| assert_agree(a, b));
        }
        // serde_json gives this key a meaning of its own.
        (Value::Object(ours), _) if ours.contains_key("$serde_json::private::RawValue") => {}
        (Value::Object(ours), Value::Object(theirs)) => {
            assert_eq!(ours.len(), theirs.len());
            ours.iter().for_each(|(key, value)| assert_agree(value, &theirs[key]));
        }
        _ => assert_eq!(strict, lenient),
    }
}

fn name(text: &str) {
    if let Ok(scope) = text.parse::<Scope>() {
        assert_quotable(&scope.to_string());
        assert_eq!(scope.to_string().parse::<Scope>().expect("its own output"), scope);
        assert!(text.split(' ').all(|it| it.is_empty() != scope.contains(it)));
    }
    if let Ok(identifier) = text.parse::<Identifier>() {
        assert_eq!(identifier.as_str(), text);
        assert_quotable(text);
        assert_quotable(&identifier.join("/below"));
        assert!(identifier.is(identifier.canonical()), "its canonical form is a spelling of it");
        assert!(!identifier.canonical().contains(['?', '#']));
    }
}
