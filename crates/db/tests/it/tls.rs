use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::place::{Place, add, open, plain_client};

/// With `hostaddr`, the host is only the name that the certificate must bear.
async fn is_encrypted(place: &Place, host: &str, query: &str) -> Result<bool, String> {
    let url = format!("{}?hostaddr=127.0.0.1&{query}", place.location.replace("127.0.0.1", host));
    let db = open(&url).await.map_err(|error| error.to_string())?;
    let query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    Ok(db.read().one(query, &[]).await.unwrap())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_sslmode_checks_what_it_promises() {
    let place = Place::postgres().await;
    let ca = format!("sslrootcert={}", std::env::var("SAYSO_TEST_POSTGRES_CA").unwrap());
    let stranger = place.folder.path().join("stranger.pem");
    std::fs::write(&stranger, rcgen::generate_simple_self_signed([]).unwrap().cert.pem()).unwrap();
    let stranger = format!("sslrootcert={}", stranger.display());
    let (issuer, name) = (Err("UnknownIssuer"), Err("not valid for name"));
    for (host, mode, roots, expected) in [
        ("localhost", "disable", "", Ok(false)),
        ("localhost", "prefer", "", Ok(true)),
        ("localhost", "require", "", Ok(true)),
        ("db.test", "require", "", issuer),
        ("db.test", "dangerously-unverified", "", Ok(true)),
        ("localhost", "require", &ca, Ok(true)),
        ("127.0.0.1", "verify-full", &ca, Ok(true)),
        ("localhost", "verify-full", "sslrootcert=system", issuer),
        ("localhost", "verify-full", &stranger, issuer),
        ("db.test", "verify-full", &ca, name),
        ("db.test", "require", &ca, name),
        ("db.test", "verify-ca", &ca, Ok(true)),
        ("db.test", "verify-ca", &stranger, issuer),
        ("db.test", "prefer", "", issuer),
    ] {
        let found = is_encrypted(&place, host, &format!("sslmode={mode}&{roots}")).await;
        let agrees = match (&found, expected) {
            (Err(error), Err(cause)) => error.contains(cause),
            _ => found.as_ref().ok() == expected.as_ref().ok(),
        };
        assert!(agrees, "{host} {mode} {roots}: {found:?}");
    }
}

#[tokio::test]
async fn a_host_that_is_not_loopback_never_falls_back_to_plain_text() {
    let without_tls = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = without_tls.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = without_tls.accept().await {
            if client.read_u64().await.is_ok() {
                let _ = client.write_all(b"N").await;
            }
        }
    });
    for mode in ["", "&sslmode=allow", "&sslmode=prefer"] {
        let url = format!("postgres://sayso@db.test:{port}/db?hostaddr=127.0.0.1{mode}");
        let error = open(&url).await.err().unwrap().to_string();
        assert!(error.contains("server does not support TLS"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_ordinary_owner_logs_in_by_scram_bound_to_the_channel() {
    let place = Place::postgres().await;
    let name = place.location.rsplit_once('/').unwrap().1;
    let grant =
        format!("CREATE USER {name} PASSWORD 'p@ss'; ALTER DATABASE {name} OWNER TO {name}");
    plain_client(&place.location).await.batch_execute(&grant).await.unwrap();
    let url =
        format!("postgres://{name}:p%40ss@{}/{name}?channel_binding=require", place.address());
    add(&open(&url).await.unwrap(), 1).await.unwrap();
}
