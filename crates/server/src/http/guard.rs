//! Who gets in: not a web page of another origin, and where there are users, only they.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use tokio::sync::Semaphore;

use super::error::{FORBIDDEN, UNAUTHENTICATED};
use super::{Api, ApiError, Result, blocking, request};
use crate::{Client, Config, Role, Server, lock, users};

/// Who made a request.
#[derive(Clone)]
pub struct Caller {
    pub server: Arc<Server>,
    user: Option<String>,
    role: Role,
}

impl Caller {
    pub fn client(&self) -> Client {
        let mut client = self.server.client(self.role);
        client.user.clone_from(&self.user);
        client
    }
}

/// Basic authentication repeats the password in each request, and hashing it is slow on purpose.
pub struct Logins {
    secret: [u8; 32],
    /// For each user, the last credentials that were right, signed with `secret`.
    accepted: Mutex<HashMap<String, ([u8; 32], Role)>>,
    /// Wrong guesses take one core at most.
    turn: Arc<Semaphore>,
}

impl Default for Logins {
    fn default() -> Self {
        Self { secret: users::random(), accepted: Mutex::default(), turn: Semaphore::new(1).into() }
    }
}

pub async fn check_address(State(api): State<Arc<Api>>, request: Request, next: Next) -> Response {
    let mut response = match objection(&api.server.config, &request) {
        Some(why) => refuse(request, ApiError::new(FORBIDDEN, why)).await,
        None => next.run(request).await,
    };
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
    response
}

/// Some clients lose an answer that comes before they have sent their body, so it waits a little.
async fn refuse(request: Request, error: ApiError) -> Response {
    let discarded = request::discard(request.into_body().into_data_stream());
    tokio::time::timeout(Duration::from_secs(1), discarded).await.ok();
    error.into_response()
}

fn objection(config: &Config, request: &Request) -> Option<&'static str> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let (target, host) = (request.uri().authority().map(Authority::as_str), header(header::HOST));
    if ![target, host].into_iter().flatten().all(|authority| is_ours(config, authority)) {
        return Some("the server does not go by this host name; allow it with --allow-host NAME");
    }
    let origin = header(header::ORIGIN)?;
    // A proxy may have taken TLS off, but a page in the clear is never a TLS server's own.
    let clear = origin.strip_prefix("http://").filter(|_| config.tls.is_none());
    let page = origin.strip_prefix("https://").or(clear);
    let is_own = page.zip(target.or(host)).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
    (!is_own).then_some("requests from pages of other origins are refused")
}

/// Whoever owns a name can point it at this machine. Nobody can do that with an address.
fn is_ours(config: &Config, authority: &str) -> bool {
    let Ok(authority) = authority.parse::<Authority>() else { return false };
    let host = authority.host();
    let listened = config.listen.rsplit_once(':').map(|(host, _)| host);
    let mut names = config.hosts.iter().map(String::as_str).chain(listened).chain(["localhost"]);
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || names.any(|name| name.eq_ignore_ascii_case(host))
}

pub async fn authenticate(
    State(api): State<Arc<Api>>,
    mut request: Request,
    next: Next,
) -> Response {
    let server = Arc::clone(&api.server);
    let caller = match (server.anonymous_role(), credentials(&request)) {
        (Some(role), _) => Ok(Caller { server, user: None, role }),
        (None, Some((name, password))) => {
            let role = log_in(api, name.clone(), password).await;
            role.map(|role| Caller { server, user: Some(name), role })
        }
        (None, None) => Err(ApiError::new(UNAUTHENTICATED, "a user and password are needed")),
    };
    match caller {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(error) => {
            let challenge = r#"Basic realm="freshet", charset="UTF-8""#;
            ([(header::WWW_AUTHENTICATE, challenge)], refuse(request, error).await).into_response()
        }
    }
}

fn credentials(request: &Request) -> Option<(String, String)> {
    let header = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?;
    let (_, encoded) = header.split_once(' ').filter(|(s, _)| s.eq_ignore_ascii_case("basic"))?;
    let decoded = String::from_utf8(BASE64.decode(encoded.trim()).ok()?).ok()?;
    let (name, password) = decoded.split_once(':')?;
    Some((name.to_owned(), password.to_owned()))
}

async fn log_in(api: Arc<Api>, name: String, password: String) -> Result<Role> {
    let signed = users::sign(&api.logins.secret, password.as_bytes());
    let known = || lock(&api.logins.accepted).get(&name).copied().filter(|(own, _)| *own == signed);
    if let Some((_, role)) = known() {
        return Ok(role);
    }
    let turn = Arc::clone(&api.logins.turn).acquire_owned().await;
    if let Some((_, role)) = known() {
        return Ok(role);
    }
    blocking(move || {
        let _turn = turn;
        let Some(role) = api.server.config.users.authenticate(&name, &password) else {
            // The name stays out of the log: it may be a password typed in the wrong place.
            tracing::warn!("a login over HTTP failed");
            return Err(ApiError::new(UNAUTHENTICATED, "the user or the password is wrong"));
        };
        lock(&api.logins.accepted).insert(name, (signed, role));
        Ok(role)
    })
    .await
}
