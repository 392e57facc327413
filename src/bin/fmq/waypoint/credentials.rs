//! A queue's password and certificates. They are read anew for each connection, so that renewed ones are taken up.
//!
//! No error names the variable or the file of a password, since the password itself may have been put in that place.

use std::path::Path;
use std::sync::Arc;
use std::{env, fs};

use fe2o3_amqp::sasl_profile::SaslProfile;
use fmq::error::{Result, error};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::queue::{Password, Queue, Tls};

pub struct Credentials {
    pub sasl: SaslProfile,
    pub tls: Option<TlsConnector>,
}

impl Credentials {
    pub fn read(queue: &Queue) -> Result<Self> {
        let sasl = match &queue.login {
            Some((user, source)) => SaslProfile::Plain { username: user.clone(), password: password(source)? },
            None => SaslProfile::Anonymous,
        };
        Ok(Self { sasl, tls: queue.tls.as_ref().map(connector).transpose()? })
    }
}

fn password(source: &Password) -> Result<String> {
    match source {
        Password::Variable(name) => env::var(name).ok().filter(|it| !it.is_empty()).ok_or_else(|| {
            error!(Config, "there is no password; set FMQ_AMQP_PASSWORD, or the variable that password-env names")
        }),
        Password::File(path) => match fs::read_to_string(path) {
            Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()),
            Err(cause) => Err(error!(Config, "cannot read the password-file: {cause}")),
        },
    }
}

fn connector(tls: &Tls) -> Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &tls.authority {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let unusable = |cause| error!(Config, "cannot set up TLS: {cause}");
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with a C compiler alone")]
    let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?.with_root_certificates(roots);
    let config = match tls.certificate.as_ref().zip(tls.key.as_ref()) {
        Some((certificate, path)) => {
            let key = PrivateKeyDer::from_pem_file(path)
                .map_err(|_| error!(Config, "cannot read an unencrypted PEM key from {}", path.display()))?;
            builder.with_client_auth_cert(certificates(certificate)?, key).map_err(unusable)?
        }
        None => builder.with_no_client_auth(),
    };
    Ok(Arc::new(config).into())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(error!(Config, "{} holds no certificate in PEM form", path.display())),
        found => found.map_err(|cause| error!(Config, "cannot read certificates from {}: {cause}", path.display())),
    }
}
