//! Certificates as PostgreSQL's manual makes them, tried with Sayso and with `psql`.

use std::process::Command;

use crate::pgbouncer::PgBouncer;
use crate::place::{Place, open};

/// With no extensions, OpenSSL before 3.2 makes a certificate of version 1.
const RECIPES: &str = r#"
    set -e
    key='-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
    own() { openssl req -x509 $key -subj "/CN=$2" -keyout $1.key -out $1.crt $3; }
    signed() {
        echo "$4" >extensions
        openssl req -new $key -subj "/CN=$2" -keyout $1.key |
            openssl x509 -req -CA $3.crt -CAkey $3.key -days ${5:-7} -out $1.crt ${4:+-extfile extensions}
    }
    own self db.test
    own twin db.test
    own named db.test '-addext subjectAltName=DNS:other.test'
    own root root
    own forger root
    own narrow narrow '-addext nameConstraints=permitted;DNS:other.test'
    signed bare db.test root
    signed expired db.test root '' -1
    signed common db.test root basicConstraints=CA:FALSE
    signed wild '*.db.test' root
    signed client db.test root extendedKeyUsage=clientAuth
    signed outside db.test narrow
    key='-nodes -newkey rsa:2048'
    own rsa-root root
    signed rsa db.test rsa-root
"#;

async fn place() -> Place {
    let place = Place::postgres().await;
    let made =
        Command::new("sh").args(["-c", RECIPES]).current_dir(&place.folder).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    place
}

async fn presenting(place: &Place, name: &str, more: &str) -> PgBouncer {
    let settings = format!(
        "client_tls_sslmode = require\nclient_tls_cert_file = {name}.crt\n\
         client_tls_key_file = {name}.key\n{more}"
    );
    PgBouncer::start(place, &settings).await
}

/// With `hostaddr`, the host is only the name that the certificate must bear.
fn url(place: &Place, server: &PgBouncer, host: &str, query: &str) -> String {
    let query = query.replace('$', &format!("{}/", place.folder.path().display()));
    format!("{}?hostaddr=127.0.0.1&{query}", server.url.replace("127.0.0.1", host))
}

fn psql_connects(place: &Place, url: &str) -> bool {
    let mut psql = Command::new(std::env::var("SAYSO_TEST_POSTGRES_BIN").unwrap() + "/psql");
    psql.args([url, "-Xwc", "SELECT 1"]).env_clear().env("HOME", place.folder.path());
    psql.output().unwrap().status.success()
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_certificate_is_taken_or_refused_as_by_psql() {
    let place = place().await;
    for (presented, host, mode, roots, connects) in [
        ("self", "db.test", "verify-full", "self", true),
        ("self", "other.test", "verify-full", "self", false),
        ("self", "other.test", "verify-ca", "self", true),
        ("self", "db.test", "verify-ca", "twin", false),
        ("named", "other.test", "verify-full", "named", true),
        ("named", "db.test", "verify-full", "named", false),
        ("bare", "db.test", "verify-full", "root", true),
        ("bare", "db.test", "verify-ca", "forger", false),
        ("bare", "localhost", "prefer", "", true),
        ("bare", "localhost", "require", "", true),
        ("rsa", "db.test", "verify-full", "rsa-root", true),
        ("expired", "db.test", "verify-ca", "root", false),
        ("expired", "localhost", "prefer", "", true),
        ("common", "db.test", "verify-full", "root", true),
        ("wild", "a.db.test", "verify-full", "root", true),
        ("wild", "a.b.db.test", "verify-full", "root", false),
        ("client", "db.test", "verify-full", "root", false),
        ("outside", "db.test", "verify-full", "narrow", false),
    ] {
        let roots =
            if roots.is_empty() { String::new() } else { format!("&sslrootcert=${roots}.crt") };
        for version in ["tlsv1.2", "tlsv1.3"] {
            let server =
                presenting(&place, presented, &format!("client_tls_protocols = {version}")).await;
            let url = url(&place, &server, host, &format!("sslmode={mode}{roots}"));
            let error = open(&url).await.err().map(|it| it.to_string());
            let case = format!("{presented} {version} {url}: {error:?}");
            assert_eq!([error.is_none(), psql_connects(&place, &url)], [connects; 2], "{case}");
            assert!(error.is_none_or(|it| it.contains("as sslrootcert")), "{case}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_client_certificate_and_a_least_version_can_be_given() {
    let place = place().await;
    let demands = "client_tls_sslmode = verify-ca\nclient_tls_ca_file = root.crt\n\
                   client_tls_protocols = tlsv1.2";
    let server = presenting(&place, "self", demands).await;
    for (query, connects) in [
        ("", false),
        ("sslcert=$client.crt&sslkey=$client.key", true),
        ("sslcert=$bare.crt&sslkey=$bare.key", true),
        ("sslcert=$bare.crt&sslkey=$bare.key&ssl_min_protocol_version=TLSv1.3", false),
    ] {
        let url = url(&place, &server, "db.test", &format!("sslrootcert=$self.crt&{query}"));
        let error = open(&url).await.err();
        assert_eq!(error.is_none(), connects, "{query}: {error:?}");
    }
}
