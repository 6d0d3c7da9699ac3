use sayso_protocol::metadata::{ResourceMetadata, ServerMetadata};
use sayso_protocol::{Identifier, Scope, is_loopback};

fn id(written: &str) -> Identifier {
    written.parse().unwrap()
}

#[test]
fn an_identifier_prints_as_written_and_compares_as_a_url() {
    assert_eq!(id("https://API.example:443").to_string(), "https://API.example:443");
    assert_eq!(id("https://API.example:443"), id("https://api.example/"));
    assert_ne!(id("https://api.example/mcp"), id("https://api.example/mcp/"));
}

#[test]
fn an_identifier_is_a_bare_http_url() {
    for wrong in [
        "",
        "api.example",
        "ftp://a.example",
        "https://a.example?",
        "https://a.example#b",
        "https://me@a.example",
        " https://a.example",
        "https://a.example/\"",
        "https://a.example\\b",
    ] {
        assert!(wrong.parse::<Identifier>().is_err(), "{wrong}");
    }
}

#[test]
fn only_this_machine_is_loopback() {
    for (host, expected) in [
        ("localhost", true),
        ("127.0.0.2", true),
        ("[::1]", true),
        ("localhost.example", false),
        ("0.0.0.0", false),
    ] {
        assert_eq!(is_loopback(id(&format!("http://{host}")).url()), expected, "{host}");
    }
}

#[test]
fn a_path_goes_after_the_well_known_name() {
    let tenant = id("https://a.example/t/");
    assert_eq!(ServerMetadata::path(&tenant), "/.well-known/oauth-authorization-server/t");
    assert_eq!(ResourceMetadata::path(&tenant), "/.well-known/oauth-protected-resource/t/");
}

#[test]
fn a_scope_is_a_set_of_printable_names() {
    let scope: Scope = " b  a b".parse().unwrap();
    assert_eq!(scope.to_string(), "a b");
    assert!(scope.covers(&"a".parse().unwrap()) && !scope.covers(&"a B".parse().unwrap()));
    for wrong in ["a\tb", "a\"", "a\\", "é"] {
        assert!(wrong.parse::<Scope>().is_err(), "{wrong}");
    }
}
