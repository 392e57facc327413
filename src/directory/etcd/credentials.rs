//! Certificates and the password, from the variables that etcdctl reads. No error repeats a secret.
//!
//! Files are read anew for each connection set and each login, so that renewed ones are taken up.

use std::sync::Arc;
use std::{env, fs};

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use crate::error::{Result, bail, error};

const USER: &str = "ETCDCTL_USER";
const PASSWORD: &str = "ETCDCTL_PASSWORD";
const PASSWORD_FILE: &str = "FMQ_ETCD_PASSWORD_FILE";
const AUTHORITY: &str = "ETCDCTL_CACERT";
const CERTIFICATE: &str = "ETCDCTL_CERT";
const KEY: &str = "ETCDCTL_KEY";

/// The variables, as they were when the directory was first used.
pub struct Credentials(Vec<(&'static str, String)>);

impl Credentials {
    pub fn from_environment() -> Self {
        let read = |name| Some((name, env::var_os(name).filter(|it| !it.is_empty())?.to_string_lossy().into()));
        Self([USER, PASSWORD, PASSWORD_FILE, AUTHORITY, CERTIFICATE, KEY].into_iter().filter_map(read).collect())
    }

    /// The body of a request for a token, if a user is given.
    pub fn login(&self) -> Result<Option<Value>> {
        let Some(user) = self.get(USER) else { return Ok(None) };
        let filed = self.file(PASSWORD_FILE)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let filed = filed.as_deref().map(|it| it.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']));
        let (name, password) = match (self.get(PASSWORD).or(filed), user.split_once(':')) {
            (Some(password), _) => (user, password),
            (None, Some(both)) => both,
            (None, None) => bail!(Config, "{USER} has no password; set {PASSWORD} or {PASSWORD_FILE}"),
        };
        Ok(Some(json!({ "name": name, "password": password })))
    }

    pub fn tls(&self) -> Result<TlsConfig> {
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with a C compiler alone")]
        let provider = Arc::new(ring::default_provider());
        let roots = match self.certificates(AUTHORITY)? {
            Some(own) => own,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&for_ureq(&roots)));
        Ok(tls.client_cert(self.client_certificate(&provider)?).unversioned_rustls_crypto_provider(provider).build())
    }

    fn client_certificate(&self, provider: &CryptoProvider) -> Result<Option<ClientCert>> {
        let (chain, pem) = match (self.certificates(CERTIFICATE)?, self.file(KEY)?) {
            (Some(chain), Some(pem)) => (chain, pem),
            (None, None) => return Ok(None),
            _ => bail!(Config, "set both {CERTIFICATE} and {KEY}, or neither"),
        };
        let (Ok(der), Ok(key)) = (PrivateKeyDer::from_pem_slice(&pem), PrivateKey::from_pem(&pem)) else {
            bail!(Config, "the file of {KEY} holds no unencrypted private key in PEM form");
        };
        // ureq would panic on a pair that does not match.
        CertifiedKey::from_der(chain.clone(), der, provider)
            .map_err(|cause| error!(Config, "{KEY} is no usable key for {CERTIFICATE}: {cause}"))?;
        Ok(Some(ClientCert::new_with_certs(&for_ureq(&chain), key)))
    }

    fn certificates(&self, variable: &str) -> Result<Option<Vec<CertificateDer<'static>>>> {
        let Some(pem) = self.file(variable)? else { return Ok(None) };
        match CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if !certificates.is_empty() => Ok(Some(certificates)),
            _ => bail!(Config, "the file of {variable} holds no certificate in PEM form"),
        }
    }

    fn file(&self, variable: &str) -> Result<Option<Vec<u8>>> {
        // The path is left out, since the secret itself may have been put in its place.
        let read = |path| fs::read(path).map_err(|cause| error!(Config, "cannot read the file of {variable}: {cause}"));
        self.get(variable).map(read).transpose()
    }

    fn get(&self, variable: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| *name == variable).map(|(_, value)| value.as_str())
    }
}

fn for_ureq(certificates: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}
