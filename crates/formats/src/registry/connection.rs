//! Where the registry is and how to talk to it, from settings that have Confluent's names.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::Agent;
use ureq::http::{HeaderValue, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, TlsConfig, parse_pem};

const PREFIX: &str = "ksql.schema.registry.";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Connection {
    pub agent: Agent,
    pub endpoints: Vec<Endpoint>,
}

pub struct Endpoint {
    /// Without credentials or a final slash.
    pub url: String,
    pub headers: Vec<(&'static str, HeaderValue)>,
}

struct Settings<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Connection {
    pub fn from_settings(setting: &dyn Fn(&str) -> Option<String>) -> Result<Option<Self>, String> {
        let settings = Settings(setting);
        let Some(urls) = settings.get("url") else { return Ok(None) };
        settings.only("basic.auth.credentials.source", &["URL", "USER_INFO"])?;
        settings.only("bearer.auth.credentials.source", &["STATIC_TOKEN"])?;
        let endpoints = urls.split(',').map(|url| settings.endpoint(url.trim()));
        let endpoints = endpoints.collect::<Result<_, _>>()?;
        let connect = settings.timeout("http.connect.timeout.ms")?;
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .max_redirects_will_error(false)
            .proxy(None)
            .timeout_connect(Some(connect))
            .timeout_global(Some(connect + settings.timeout("http.read.timeout.ms")?))
            .tls_config(settings.tls()?);
        Ok(Some(Self { agent: config.build().new_agent(), endpoints }))
    }
}

impl Settings<'_> {
    fn get(&self, name: &str) -> Option<String> {
        let value = self.0(&format!("{PREFIX}{name}"))?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn only(&self, name: &str, allowed: &[&str]) -> Result<(), String> {
        match self.get(name) {
            Some(value) if !allowed.contains(&value.to_uppercase().as_str()) => {
                Err(format!("'{PREFIX}{name}' can only be {}", allowed.join(" or ")))
            }
            _ => Ok(()),
        }
    }

    fn timeout(&self, name: &str) -> Result<Duration, String> {
        let Some(text) = self.get(name) else { return Ok(DEFAULT_TIMEOUT) };
        match text.parse::<u32>() {
            Ok(millis @ 1..) => Ok(Duration::from_millis(millis.into())),
            _ => Err(format!("'{PREFIX}{name}' is a number of milliseconds above 0, not '{text}'")),
        }
    }

    fn endpoint(&self, url: &str) -> Result<Endpoint, String> {
        let invalid =
            || format!("'{PREFIX}url' must list URLs that start with http:// or https://");
        let (scheme, rest) = url.split_once("://").ok_or_else(invalid)?;
        let (user, place) = rest.rsplit_once('@').map_or((None, rest), |(u, p)| (Some(u), p));
        let url = format!("{scheme}://{}", place.trim_end_matches('/'));
        let uri: Uri = url.parse().map_err(|_| invalid())?;
        if !matches!(uri.scheme_str(), Some("http" | "https")) || uri.query().is_some() {
            return Err(invalid());
        }
        let in_url = user.map(|user| percent_decode_str(user).collect());
        let user = self.get("basic.auth.user.info").map(String::into_bytes).or(in_url);
        let basic = user.map(|user| format!("Basic {}", BASE64_STANDARD.encode(user)));
        let bearer = self.get("bearer.auth.token").map(|token| format!("Bearer {token}"));
        if basic.is_some() && bearer.is_some() {
            return Err("the schema registry takes a password or a bearer token, not both".into());
        }
        let stated = [
            ("Authorization", basic.or(bearer)),
            ("target-sr-cluster", self.get("bearer.auth.logical.cluster")),
            ("Confluent-Identity-Pool-Id", self.get("bearer.auth.identity.pool.id")),
        ];
        let mut headers = Vec::new();
        for (name, value) in stated.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                format!("a '{PREFIX}bearer.auth.' setting holds a control character")
            })?;
            value.set_sensitive(true);
            headers.push((name, value));
        }
        Ok(Endpoint { url, headers })
    }

    fn tls(&self) -> Result<TlsConfig, String> {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
        if let Some((roots, _)) = self.pem("ssl.truststore.location")? {
            tls = tls.root_certs(roots.into());
        }
        if let Some((chain, key)) = self.pem("ssl.keystore.location")? {
            let keyless = || format!("'{PREFIX}ssl.keystore.location' has no unencrypted key");
            tls =
                tls.client_cert(Some(ClientCert::new_with_certs(&chain, key.ok_or_else(keyless)?)));
        }
        Ok(tls.build())
    }

    /// The certificates, and the key if any, in the file that a setting names.
    fn pem(&self, name: &str) -> Result<Option<Pem>, String> {
        let Some(path) = self.get(name) else { return Ok(None) };
        let failed = |why: &dyn std::fmt::Display| format!("'{PREFIX}{name}': {path}: {why}");
        let bytes = std::fs::read(&path).map_err(|error| failed(&error))?;
        let (mut certificates, mut key) = (Vec::new(), None);
        for item in parse_pem(&bytes) {
            match item.map_err(|_| failed(&"the file is not valid PEM"))? {
                PemItem::Certificate(certificate) => certificates.push(certificate),
                PemItem::PrivateKey(own) => key = Some(own),
                _ => {}
            }
        }
        if certificates.is_empty() {
            return Err(failed(
                &"no PEM certificate is in it. Convert a JKS or PKCS12 store first",
            ));
        }
        Ok(Some((certificates, key)))
    }
}

type Pem = (Vec<Certificate<'static>>, Option<PrivateKey<'static>>);
