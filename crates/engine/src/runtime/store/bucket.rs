//! Objects below a prefix of an S3 bucket.
//!
//! Requests are signed in their URLs, so no message may quote one, nor the body of a reply.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action, UrlStyle};
use ureq::Agent;
use ureq::http::{Method, Request, StatusCode};
use ureq::tls::{PemItem, TlsConfig, parse_pem};

use crate::runtime::{Failure, Result};

/// How many requests are worth making at once.
pub const CONNECTIONS: usize = 16;
const SIGNATURE_LIFE: Duration = Duration::from_secs(900);
const TIMEOUT: Duration = Duration::from_secs(30);
/// Before each further attempt at a request that may succeed later.
const PAUSES_MS: [u64; 4] = [100, 400, 1500, 4000];

pub struct Bucket {
    /// `s3://bucket/prefix`, without a final slash.
    pub address: String,
    /// Empty, or ends with a slash.
    prefix: String,
    bucket: rusty_s3::Bucket,
    credentials: Credentials,
    agent: Agent,
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
}

fn tls() -> Result<TlsConfig> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    let Some(path) = variable(&["AWS_CA_BUNDLE"]) else { return Ok(tls.build()) };
    let pem =
        std::fs::read(&path).map_err(|error| Failure(format!("AWS_CA_BUNDLE: {path}: {error}")))?;
    let roots = parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    Ok(tls.root_certs(roots.into()).build())
}

impl Bucket {
    /// Takes all but the address from the environment, and sends nothing yet.
    pub fn new(address: &str) -> Result<Self> {
        let is_plain = |part: &str| {
            !part.trim_matches('.').is_empty()
                && part.chars().all(|next| next.is_ascii_alphanumeric() || "._-=".contains(next))
        };
        let address = address.trim_end_matches('/');
        let path = address.strip_prefix("s3://").filter(|path| path.split('/').all(is_plain));
        let path = path.ok_or_else(|| {
            Failure::of("--checkpoints takes s3://BUCKET/PREFIX, in letters, digits and . _ - =")
        })?;
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        let credentials = Credentials::from_env().ok_or_else(|| {
            Failure::of("--checkpoints needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        })?;
        let region =
            variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]).unwrap_or_else(|| "us-east-1".into());
        let own = variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]);
        // Amazon's certificates do not cover a bucket with dots as a host's name.
        let is_path = own.is_some() || name.contains('.');
        let style = if is_path { UrlStyle::Path } else { UrlStyle::VirtualHost };
        let endpoint = own.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com")).parse();
        let bucket = endpoint
            .ok()
            .and_then(|url| rusty_s3::Bucket::new(url, style, name.to_owned(), region).ok());
        let bucket = bucket.ok_or_else(|| {
            Failure(format!(
                "{address}: AWS_ENDPOINT_URL or AWS_REGION gives no http(s) URL for it"
            ))
        })?;
        let agent = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .max_redirects_will_error(false)
            .proxy(None)
            .max_idle_connections(CONNECTIONS)
            .max_idle_connections_per_host(CONNECTIONS)
            .timeout_global(Some(TIMEOUT))
            .tls_config(tls()?);
        Ok(Self {
            address: address.into(),
            prefix: if prefix.is_empty() { String::new() } else { format!("{prefix}/") },
            bucket,
            credentials,
            agent: agent.build().new_agent(),
        })
    }

    pub fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let key = self.key(name);
        let url = self.bucket.put_object(Some(&self.credentials), &key).sign(SIGNATURE_LIFE);
        self.request(Method::PUT, url.as_str(), bytes).map(drop)
    }

    pub fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let key = self.key(name);
        let url = self.bucket.get_object(Some(&self.credentials), &key).sign(SIGNATURE_LIFE);
        self.request(Method::GET, url.as_str(), &[])
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        let key = self.key(name);
        let url = self.bucket.delete_object(Some(&self.credentials), &key).sign(SIGNATURE_LIFE);
        self.request(Method::DELETE, url.as_str(), &[]).map(drop)
    }

    /// What follows `start` in the names that begin with it.
    pub fn list(&self, start: &str) -> Result<Vec<String>> {
        let (start, mut names) = (self.key(start), Vec::new());
        let mut action = self.bucket.list_objects_v2(Some(&self.credentials));
        action.with_prefix(&start);
        loop {
            let page = self.request(Method::GET, action.sign(SIGNATURE_LIFE).as_str(), &[])?;
            let page =
                ListObjectsV2::parse_response(&String::from_utf8_lossy(&page.unwrap_or_default()))
                    .map_err(|_| self.failure("the reply is not a list of objects"))?;
            let keys = page.contents.iter().filter_map(|object| object.key.strip_prefix(&start));
            names.extend(keys.map(String::from));
            match page.next_continuation_token {
                Some(token) => action.with_continuation_token(token),
                None => return Ok(names),
            }
        }
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn failure(&self, cause: &str) -> Failure {
        Failure(format!("cannot use {} for checkpoints: {cause}", self.address))
    }

    /// The reply's body, or `None` if there is no such object.
    fn request(&self, method: Method, url: &str, body: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut pauses = PAUSES_MS.into_iter();
        loop {
            let (cause, may_pass) = match self.attempt(&method, url, body) {
                Ok((status, reply)) if status.is_success() => return Ok(Some(reply)),
                Ok((status, reply)) => match error_code(&reply).unwrap_or_default() {
                    "NoSuchKey" => return Ok(None),
                    code => (
                        format!("{method} was answered with {status} {code}").trim_end().to_owned(),
                        status.is_server_error()
                            || status == StatusCode::TOO_MANY_REQUESTS
                            || code == "RequestTimeout",
                    ),
                },
                Err(ureq::Error::BadUri(_)) => ("the endpoint is not a URL".into(), false),
                Err(error) => (error.to_string(), true),
            };
            let pause = pauses.next().filter(|_| may_pass).ok_or_else(|| self.failure(&cause))?;
            std::thread::sleep(Duration::from_millis(pause));
        }
    }

    fn attempt(
        &self,
        method: &Method,
        url: &str,
        body: &[u8],
    ) -> std::result::Result<(StatusCode, Vec<u8>), ureq::Error> {
        let request = Request::builder().method(method).uri(url);
        let mut reply = match *method {
            Method::PUT => self.agent.run(request.body(body)?)?,
            _ => self.agent.run(request.body(())?)?,
        };
        Ok((reply.status(), reply.body_mut().read_to_vec()?))
    }
}

fn error_code(reply: &[u8]) -> Option<&str> {
    let code = str::from_utf8(reply).ok()?.split_once("<Code>")?.1.split_once('<')?.0;
    code.chars().all(|next| next.is_ascii_alphanumeric()).then_some(code)
}
