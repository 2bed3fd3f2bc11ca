//! TLS to a server outside the cluster.

use std::sync::Arc;

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use tokio_postgres_rustls::MakeRustlsConnect;

/// How a connection is protected. These are the values of libpq's `sslmode` that never fall back to a weaker one.
#[derive(Clone)]
pub enum Tls {
    Disable,
    /// The connection is encrypted, but the server's certificate is not checked.
    Require(MakeRustlsConnect),
    VerifyFull(MakeRustlsConnect),
}

impl Tls {
    /// Reads an `sslmode`. `ca` holds the trusted certificates in PEM form, and without it the system's are trusted.
    pub fn new(mode: &str, ca: Option<&str>) -> Result<Self, String> {
        #[allow(deprecated, reason = "this takes ring, which kube uses too; it lacks only post-quantum key exchange")]
        let builder = ClientConfig::builder();
        match mode.trim() {
            "disable" => Ok(Self::Disable),
            "require" => {
                let verifier = Arc::new(AnyCertificate(builder.crypto_provider().signature_verification_algorithms));
                let config = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
                Ok(Self::Require(MakeRustlsConnect::new(config)))
            }
            "verify-full" => {
                let authorities = match ca {
                    Some(pem) => CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect(),
                    None => rustls_native_certs::load_native_certs().certs,
                };
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(authorities);
                if roots.is_empty() {
                    return Err("sslmode is verify-full, but ca.crt holds no PEM certificate".into());
                }
                Ok(Self::VerifyFull(MakeRustlsConnect::new(
                    builder.with_root_certificates(roots).with_no_client_auth(),
                )))
            }
            _ => Err("sslmode must be verify-full, require or disable".into()),
        }
    }
}

/// Accepts any certificate. It still checks that the server holds the certificate's key, because SCRAM's channel
/// binding relies on that.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
