//! Mutual TLS with the one client that started this process.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, ServerConfig,
    SignatureScheme,
};
use tokio_rustls::TlsAcceptor;

/// Returns an acceptor for the holder of `client_pem` alone, and the certificate that it presents.
pub(crate) fn acceptor(
    client_pem: &str,
) -> Result<(TlsAcceptor, CertificateDer<'static>), Box<dyn std::error::Error + Send + Sync>> {
    // Terraform's key is on P-521, which the `ring` backend lacks.
    let backend = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier = OneClient {
        certificate: CertificateDer::from_pem_slice(client_pem.as_bytes())?,
        algorithms: backend.signature_verification_algorithms,
    };
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    let mut config = ServerConfig::builder_with_provider(backend)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(Arc::new(verifier))
        .with_single_cert(vec![own.cert.der().clone()], key.into())?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok((Arc::new(config).into(), own.cert.der().clone()))
}

/// Accepts only the certificate that Terraform gave at start-up. That certificate claims to be a
/// CA, which WebPKI refuses in a client, so the bytes are compared. The handshake's signature
/// proves that the client holds the key.
#[derive(Debug)]
struct OneClient {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientCertVerifier for OneClient {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if *presented != self.certificate {
            return Err(CertificateError::UnknownIssuer.into());
        }
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertifiedKey, KeyPair};
    use rustls::sign::SingleCertAndKey;

    use super::*;

    /// Tells if a server that expects `expected` accepts a client with this certificate and key.
    async fn accepts(
        expected: &CertifiedKey<KeyPair>,
        client: Option<(&CertifiedKey<KeyPair>, &CertifiedKey<KeyPair>)>,
    ) -> bool {
        let (acceptor, server_certificate) = acceptor(&expected.cert.pem()).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(server_certificate).unwrap();
        let backend = Arc::new(crypto::aws_lc_rs::default_provider());
        let builder = rustls::ClientConfig::builder_with_provider(backend);
        let builder =
            builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let config = match client {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let key = PrivatePkcs8KeyDer::from(key.signing_key.serialize_der());
                let key = crypto::aws_lc_rs::sign::any_supported_type(&key.into()).unwrap();
                let pair =
                    rustls::sign::CertifiedKey::new(vec![certificate.cert.der().clone()], key);
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair)))
            }
        };
        let (near, far) = tokio::io::duplex(1 << 16);
        let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
        let connect = connector.connect("localhost".try_into().unwrap(), near);
        tokio::join!(acceptor.accept(far), connect).0.is_ok()
    }

    #[tokio::test]
    async fn only_the_holder_of_the_announced_certificate_gets_in() {
        let identity = || rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let terraform = identity();
        let other = identity();

        assert!(accepts(&terraform, Some((&terraform, &terraform))).await);
        assert!(!accepts(&terraform, None).await);
        assert!(!accepts(&terraform, Some((&other, &other))).await);
        assert!(!accepts(&terraform, Some((&terraform, &other))).await);
    }
}
