//! Certificates that libpq takes and the web's rules do not: self-signed, of X.509 version 1, or
//! with the host only in the common name. The recipes in PostgreSQL's manual make all three.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore};
use x509_cert::Version;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;

type Algorithms<'a> = &'a [&'a dyn SignatureVerificationAlgorithm];

pub(super) struct Certificate<'a> {
    der: &'a CertificateDer<'a>,
    parsed: x509_cert::Certificate,
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a CertificateDer<'a>) -> Result<Self, Error> {
        let parsed = x509_cert::Certificate::from_der(der).map_err(bad_encoding)?;
        Ok(Self { der, parsed })
    }

    /// Whether it is one of `trusted`, or signed by one directly. Longer chains are left to rustls.
    pub fn is_vouched_for(
        &self,
        trusted: &[CertificateDer<'_>],
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> bool {
        trusted.iter().any(|it| {
            it.as_ref() == self.der.as_ref()
                || Certificate::parse(it).is_ok_and(|it| it.has_issued(self, now, algorithms))
        })
    }

    fn has_issued(
        &self,
        other: &Certificate<'_>,
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> bool {
        let (own, theirs) = (&self.parsed.tbs_certificate, &other.parsed.tbs_certificate);
        // Nothing here would hold a common name to such constraints.
        if own.filter::<NameConstraints>().next().is_some() {
            return false;
        }
        if theirs.version != Version::V1 || theirs.extensions.is_some() {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates([self.der.clone()]);
            return ParsedCertificate::try_from(other.der).is_ok_and(|it| {
                verify_server_cert_signed_by_trust_anchor(&it, &roots, &[], now, algorithms).is_ok()
            });
        }
        let named = algorithms
            .iter()
            .copied()
            .filter(|it| is_same(&other.parsed.signature_algorithm, &it.signature_alg_id()));
        own.subject == theirs.issuer
            && theirs.to_der().is_ok_and(|signed| {
                self.has_signed(&signed, other.parsed.signature.raw_bytes(), named)
            })
    }

    fn has_signed<'b>(
        &self,
        message: &[u8],
        signature: &[u8],
        mut algorithms: impl Iterator<Item = &'b dyn SignatureVerificationAlgorithm>,
    ) -> bool {
        let key = &self.parsed.tbs_certificate.subject_public_key_info;
        algorithms.any(|it| {
            is_same(&key.algorithm, &it.public_key_alg_id())
                && it
                    .verify_signature(key.subject_public_key.raw_bytes(), message, signature)
                    .is_ok()
        })
    }

    pub fn check_dates(&self, now: UnixTime) -> Result<(), Error> {
        let validity = &self.parsed.tbs_certificate.validity;
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            Err(CertificateError::NotValidYet.into())
        } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            Err(CertificateError::Expired.into())
        } else {
            Ok(())
        }
    }

    /// The common name counts only if there is no `subjectAltName`.
    pub fn check_name(&self, host: &ServerName<'_>) -> Result<(), Error> {
        let own = &self.parsed.tbs_certificate;
        if own.filter::<SubjectAltName>().next().is_some() {
            return verify_server_name(&ParsedCertificate::try_from(self.der)?, host);
        }
        let mut attributes = own.subject.0.iter().flat_map(|it| it.0.iter());
        let name = attributes.find(|it| it.oid == COMMON_NAME).map(|it| it.value.value());
        let name = name.unwrap_or_default();
        let fits = match (name.strip_prefix(b"*."), host) {
            (Some(parent), ServerName::DnsName(host)) => {
                let below = host.as_ref().split_once('.');
                below.is_some_and(|(_, it)| parent.eq_ignore_ascii_case(it.as_bytes()))
            }
            _ => name.eq_ignore_ascii_case(host.to_str().as_bytes()),
        };
        fits.then_some(()).ok_or(CertificateError::NotValidForName.into())
    }

    pub fn verify_tls12_signature(
        &self,
        message: &[u8],
        signed: &DigitallySignedStruct,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> Result<HandshakeSignatureValid, Error> {
        let named = algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let named = named.flat_map(|(_, algorithms)| algorithms.iter().copied());
        let holds = self.has_signed(message, signed.signature(), named);
        holds.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    pub fn verify_tls13_signature(
        &self,
        message: &[u8],
        signed: &DigitallySignedStruct,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = self.parsed.tbs_certificate.subject_public_key_info.to_der();
        let key = key.map_err(bad_encoding)?.into();
        verify_tls13_signature_with_raw_key(message, &key, signed, algorithms)
    }
}

/// rustls holds an identifier without its tag and length.
fn is_same(identifier: &AlgorithmIdentifierOwned, contents: &[u8]) -> bool {
    let mut encoded = Vec::new();
    identifier.encode_value(&mut encoded).is_ok() && encoded == contents
}

fn bad_encoding(_: x509_cert::der::Error) -> Error {
    CertificateError::BadEncoding.into()
}
