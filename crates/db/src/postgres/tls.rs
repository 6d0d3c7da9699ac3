//! Checking the server's certificate as far as `sslmode` asks, and presenting one of our own.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme, SupportedProtocolVersion,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::Certificate;
use crate::{Error, Result};

pub(super) enum Check<'a> {
    Nothing,
    /// Signed by an authority in this file.
    Issuer(&'a str),
    /// Made out to the host, by an authority in this file or else by one of the system's.
    IssuerAndName(Option<&'a str>),
}

/// `identity` names the files of a client certificate and its key.
pub(super) fn connector(
    check: Check<'_>,
    identity: Option<(&str, &str)>,
    versions: &[&'static SupportedProtocolVersion],
) -> Result<MakeRustlsConnect> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
        .with_protocol_versions(versions)
        .map_err(|error| Error::Postgres(error.to_string()))?;
    let custom = |trust| {
        let verifier = Arc::new(Verifier { trust, algorithms });
        builder.clone().dangerous().with_custom_certificate_verifier(verifier)
    };
    let builder = match check {
        Check::Nothing => custom(None),
        Check::Issuer(file) => custom(Some(Trust::read(file, false)?)),
        Check::IssuerAndName(Some(file)) => custom(Some(Trust::read(file, true)?)),
        Check::IssuerAndName(None) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            builder.with_root_certificates(roots)
        }
    };
    let mut config = match identity {
        None => builder.with_no_client_auth(),
        Some((chain, file)) => {
            let key = PrivateKeyDer::from_pem_file(file).map_err(|error| {
                Error::Url(format!("sslkey {file}: {error}; give an unencrypted PEM key"))
            })?;
            let key = provider.key_provider.load_private_key(key);
            let key = key.map_err(|error| Error::Url(format!("sslkey {file}: {error}")))?;
            // `with_client_auth_cert` would refuse a certificate of version 1.
            let own = CertifiedKey::new(certificates_in("sslcert", chain)?, key);
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own)))
        }
    };
    // `sslnegotiation=direct` needs it.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn certificates_in(parameter: &str, file: &str) -> Result<Vec<CertificateDer<'static>>> {
    let unusable = |cause: String| Error::Url(format!("{parameter} {file}: {cause}"));
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable("it holds no PEM certificate".into())),
        found => found.map_err(|error| unusable(error.to_string())),
    }
}

/// What `sslrootcert` holds.
#[derive(Debug)]
struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_name: bool,
}

impl Trust {
    fn read(file: &str, checks_name: bool) -> Result<Self> {
        let certificates = certificates_in("sslrootcert", file)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Ok(Self { certificates, roots, checks_name })
    }
}

#[derive(Debug)]
struct Verifier {
    trust: Option<Trust>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(Trust { certificates, roots, checks_name }) = &self.trust else {
            return Ok(ServerCertVerified::assertion());
        };
        let all = self.algorithms.all;
        match Certificate::parse(certificate) {
            Ok(parsed) if parsed.is_vouched_for(certificates, now, all) => {
                parsed.check_dates(now)?;
                if *checks_name {
                    parsed.check_name(host)?;
                }
            }
            _ => {
                let parsed = ParsedCertificate::try_from(certificate)?;
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, all)?;
                if *checks_name {
                    verify_server_name(&parsed, host)?;
                }
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return crypto::verify_tls12_signature(
                message,
                certificate,
                signature,
                &self.algorithms,
            );
        }
        Certificate::parse(certificate)?.verify_tls12_signature(
            message,
            signature,
            &self.algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return crypto::verify_tls13_signature(
                message,
                certificate,
                signature,
                &self.algorithms,
            );
        }
        Certificate::parse(certificate)?.verify_tls13_signature(
            message,
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
