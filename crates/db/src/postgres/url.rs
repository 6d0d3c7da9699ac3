//! Reading a `postgres://` URL. No error quotes it, as it may hold a password.

use std::borrow::Cow;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Check};
use crate::{Error, Result};

const DEFAULT_POOL_SIZE: usize = 16;
const POOL_SIZES: RangeInclusive<usize> = 2..=1000;

/// The URL's own parameters come after these, and so replace them.
const DEFAULTS: &str = "application_name=sayso&connect_timeout=3&target_session_attrs=read-write\
                        &keepalives_idle=5&keepalives_interval=2&keepalives_retries=3";

pub(crate) struct Settings {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    pub pool_size: usize,
    /// Whether the URL says that it leads to a pooler, which is otherwise found out.
    pub is_pooled: bool,
}

pub(crate) fn parse(url: &str) -> Result<Settings> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    // Otherwise part of a password could be taken for a host or a user, and be sent or shown.
    if query.contains('@') || address.matches('@').count() > 1 {
        return Err(invalid("write @ as %40 and ? as %3F within a name, password or parameter"));
    }
    let (mut mode, mut roots, mut pool_size) = (None, None, None);
    let (mut certificate, mut key, mut is_pooled) = (None, None, false);
    let mut versions = rustls::ALL_VERSIONS.to_vec();
    let mut for_driver = vec![Cow::from(DEFAULTS)];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let decode = |value| Some(percent_decode_str(value).decode_utf8_lossy());
        match pair.split_once('=') {
            Some(("sslmode", value)) => mode = decode(value),
            Some(("sslrootcert", value)) => roots = decode(value),
            Some(("ssl", "true") | ("requiressl", "1")) => mode = decode("require"),
            Some(("sslcert", value)) => certificate = decode(value),
            Some(("sslkey", value)) => key = decode(value),
            Some(("ssl_min_protocol_version", "TLSv1.3")) => {
                versions = vec![&rustls::version::TLS13]
            }
            Some(("pool_size", value)) => pool_size = Some(value),
            Some(("pgbouncer", "true")) => is_pooled = true,
            Some(("keepalives_count", value)) => {
                for_driver.push(format!("keepalives_retries={value}").into());
            }
            // In libpq these replace what the address says. The driver would try that first.
            Some(("host" | "port", _)) if has_host(address) => {
                return Err(invalid("give the host and port before the ? or after it, not both"));
            }
            Some((name, value)) => match holds_already(name, value) {
                Some(true) => {}
                Some(false) => {
                    return Err(invalid(format!("Sayso cannot do what {name} asks; remove it")));
                }
                None => for_driver.push(pair.into()),
            },
            None => return Err(invalid("a parameter has no value")),
        }
    }
    let config = format!("{address}?{}", for_driver.join("&")).parse::<Config>();
    let mut config = config.map_err(|error| {
        // The cause names a parameter, which may be the tail of a password with an & in it.
        invalid(if query.contains("password=") {
            error.to_string()
        } else {
            super::describe(&error)
        })
    })?;
    // A standby could answer that nothing has ended when something has.
    if config.get_target_session_attrs() != TargetSessionAttrs::ReadWrite {
        return Err(invalid("target_session_attrs must be read-write, or be left out"));
    }
    let (mode, check) = protection(&config, mode.as_deref(), roots.as_deref())?;
    config.ssl_mode(mode);
    let pool_size = pool_size.map_or(Some(DEFAULT_POOL_SIZE), |size| size.parse().ok());
    let pool_size = pool_size.filter(|size| POOL_SIZES.contains(size)).ok_or_else(|| {
        invalid(format!("pool_size must be from {} to {}", POOL_SIZES.start(), POOL_SIZES.end()))
    })?;
    if certificate.is_some() != key.is_some() {
        return Err(invalid("give both sslcert and sslkey, or neither"));
    }
    let tls = tls::connector(check, certificate.as_deref().zip(key.as_deref()), &versions)?;
    Ok(Settings { config, tls, pool_size, is_pooled })
}

/// For a parameter of libpq's that the driver lacks, whether Sayso does as it says anyway.
fn holds_already(name: &str, value: &str) -> Option<bool> {
    let harmless: &[&str] = match name {
        "fallback_application_name"
        | "gssdelegation"
        | "gsslib"
        | "krbsrvname"
        | "sslcompression" => return Some(true),
        // Sayso's own choice, read-write, is a primary.
        "target_session_attrs" if value == "primary" => return Some(true),
        "client_encoding" => &["UTF8", "UTF-8", "unicode", "auto"],
        "gssencmode" => &["disable", "prefer"],
        "requiressl" => &["0"],
        "sslcertmode" => &["allow"],
        "sslsni" => &["1"],
        "ssl_min_protocol_version" => &["TLSv1", "TLSv1.1", "TLSv1.2"],
        "ssl_max_protocol_version" => &["TLSv1.3"],
        "passfile" | "replication" | "require_auth" | "requirepeer" | "service" | "sslcrl"
        | "sslcrldir" | "sslpassword" => &[],
        _ => return None,
    };
    Some(harmless.iter().any(|it| it.eq_ignore_ascii_case(value)))
}

fn has_host(address: &str) -> bool {
    let split = address.split_once('@').or_else(|| address.split_once("://"));
    split.is_some_and(|(_, rest)| !rest.is_empty() && !rest.starts_with('/'))
}

/// libpq's modes, but off this machine they all verify, and only `disable` sends plain text.
fn protection<'a>(
    config: &Config,
    mode: Option<&str>,
    roots: Option<&'a str>,
) -> Result<(SslMode, Check<'a>)> {
    let file = roots.filter(|roots| *roots != "system");
    let chosen = match mode {
        Some("disable") if roots == Some("system") => {
            return Err(invalid("sslrootcert=system cannot be used with sslmode=disable"));
        }
        Some("disable") => (SslMode::Disable, Check::Nothing),
        None | Some("allow" | "prefer") if roots.is_none() && is_local(config) => {
            (SslMode::Prefer, Check::Nothing)
        }
        Some("require") if roots.is_none() && is_local(config) => {
            (SslMode::Require, Check::Nothing)
        }
        Some("dangerously-unverified") if roots.is_some() => {
            return Err(invalid("sslrootcert cannot be used with sslmode=dangerously-unverified"));
        }
        Some("dangerously-unverified") => (SslMode::Require, Check::Nothing),
        None | Some("allow" | "prefer" | "require" | "verify-full") => {
            (SslMode::Require, Check::IssuerAndName(file))
        }
        // Anyone can get a certificate for some name from one of the system's authorities.
        Some("verify-ca") => {
            let file = file.ok_or_else(|| invalid("verify-ca needs a file as sslrootcert"))?;
            (SslMode::Require, Check::Issuer(file))
        }
        Some(_) => {
            return Err(invalid(
                "sslmode must be disable, allow, prefer, require, verify-ca, verify-full or \
                 dangerously-unverified",
            ));
        }
    };
    // PostgreSQL has no TLS on a Unix socket, so libpq ignores the mode there.
    let is_socket = config.get_hostaddrs().is_empty() && host_names(config).next().is_none();
    Ok(if is_socket { (SslMode::Disable, Check::Nothing) } else { chosen })
}

fn is_local(config: &Config) -> bool {
    let is_loopback =
        |name: &str| name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    host_names(config).all(is_loopback) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn host_names(config: &Config) -> impl Iterator<Item = &str> {
    config.get_hosts().iter().filter_map(|host| match host {
        Host::Tcp(name) => Some(name.as_str()),
        #[cfg(unix)]
        Host::Unix(_) => None,
    })
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::Url(cause.into())
}
