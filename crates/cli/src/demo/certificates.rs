//! A local CA, and one certificate from it for loopback.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use sayso_db::Clock;

use crate::files;

pub const CA: &str = "ca.pem";

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Apple's systems refuse a server certificate that lasts more than 825 days.
const VALID_DAYS: u32 = 800;

/// The CA's key is thrown away, so that trusting the CA trusts this one certificate.
pub fn write(directory: &Path) -> Result<()> {
    let mut ca = params("Sayso demo CA", &[])?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

    let mut server = params("Sayso demo", &["127.0.0.1", "localhost"])?;
    server.is_ca = IsCa::ExplicitNoCa;
    server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    server.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;

    files::replace(&directory.join("key.pem"), &key.serialize_pem())?;
    files::replace(&directory.join("cert.pem"), &server.signed_by(&key, &ca)?.pem())?;
    // Last, because its presence tells a later run that the set is whole.
    files::replace(&directory.join(CA), &ca.pem())
}

fn params(name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let since_epoch = Duration::from_secs(Clock::default().now().as_second().try_into()?);
    let now = rcgen::date_time_ymd(1970, 1, 1) + since_epoch;
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = now - DAY;
    params.not_after = now + DAY * VALID_DAYS;
    Ok(params)
}
