//! What the operator decides.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::{SetupError, Users};

pub struct Config {
    /// `host:port` for HTTP.
    pub listen: String,
    /// `host:port` for the Postgres protocol.
    pub pg_listen: String,
    /// With none, everyone is an admin, and only loopback addresses may be listened on.
    pub users: Users,
    /// With it, neither protocol is spoken in the clear.
    pub tls: Option<Tls>,
    /// The directory that clients' `FILE` paths stay inside. Without it they are refused.
    pub files: Option<PathBuf>,
    /// The host names that requests may be addressed to, besides `localhost` and IP addresses.
    pub hosts: Vec<String>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// On each protocol.
    pub connections: usize,
    pub push_queries: usize,
    /// For a query that is not a push query.
    pub query_time: Duration,
    /// For each client's query.
    pub query_bytes: usize,
    /// How long a client may leave rows unread, or take over a handshake or a request.
    pub client_patience: Duration,
}

impl Limits {
    /// Of a request, or of one row in a stream of inserts.
    pub const REQUEST_BYTES: usize = 16 << 20;
}

/// A certificate chain and its key.
#[derive(Clone)]
pub struct Tls(rustls::ServerConfig);

impl Tls {
    /// Reads PEM files, which may be one and the same.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, SetupError> {
        let bad_chain = |why| SetupError::of(certificate.display(), why);
        let chain = CertificateDer::pem_file_iter(certificate).map_err(bad_chain)?;
        let chain = chain.collect::<Result<_, _>>().map_err(bad_chain)?;
        // The parser's own message may quote the file.
        let key = PrivateKeyDer::from_pem_file(key)
            .map_err(|_| SetupError::of(key.display(), "cannot read a private key in PEM form"))?;
        #[expect(deprecated, reason = "ring builds with no more than a C compiler")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map(Self)
            .map_err(|why| SetupError::of(certificate.display(), why))
    }

    /// Offers `protocols` through ALPN.
    pub fn acceptor(&self, protocols: &[&str]) -> tokio_rustls::TlsAcceptor {
        let mut config = self.0.clone();
        config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
        Arc::new(config).into()
    }
}
