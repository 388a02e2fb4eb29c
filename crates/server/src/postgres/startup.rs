//! From a new socket to a known user: TLS, the start-up message and SCRAM-SHA-256 (RFC 5802).

use std::sync::Arc;
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, PasswordMessageFamily, SecretKey,
    Startup,
};
use pgwire::messages::{PgWireFrontendMessage as Message, SslNegotiationMetaMessage as Request};

use super::cancel::{Backend, Backends};
use super::fault::{Fault, Result, state, terminable};
use super::settings::Settings;
use super::wire::Wire;
use crate::users::random;
use crate::{Client, Role, Server};

const MECHANISM: &str = "SCRAM-SHA-256";
const PROTOCOL_3_0: i32 = 3 << 16;

pub struct Admitted {
    pub client: Client,
    pub settings: Settings,
    pub backend: Backend,
}

/// `None` if the client came only to cancel a statement.
pub fn admit(
    wire: &mut Wire,
    server: &Arc<Server>,
    backends: &Arc<Backends>,
) -> Result<Option<Admitted>> {
    wire.set_deadline(Some(Instant::now() + server.config.limits.client_patience))?;
    let Some(startup) = negotiate(wire, server, backends)? else { return Ok(None) };
    wire.context.awaiting_frontend_startup = false;
    if server.config.tls.is_some() && !wire.is_encrypted() {
        let fault = Fault::new(state::NOT_AUTHORIZED, "this server takes only TLS connections");
        return Err(fault.hint("Connect with sslmode=verify-full or sslmode=require."));
    }
    let Startup { protocol_number_minor, parameters, .. } = startup;
    let extensions = parameters.keys().filter(|name| name.starts_with("_pq_."));
    let extensions: Vec<_> = extensions.cloned().collect();
    if protocol_number_minor > 0 || !extensions.is_empty() {
        wire.send(&NegotiateProtocolVersion::new(PROTOCOL_3_0, extensions));
    }
    let user = parameters.get("user").map_or("", String::as_str);
    let role = server.anonymous_role().map_or_else(|| authenticate(wire, server, user), Ok)?;
    let mut settings = Settings::at_startup(user, &parameters)?;
    let backend = backends.register(server.stopping.clone());
    wire.set_deadline(None)?;
    wire.send(&Authentication::Ok);
    settings.report(wire);
    wire.send(&BackendKeyData::new(backend.key.0, SecretKey::I32(backend.key.1)));
    let mut client = server.client(role);
    client.user = server.anonymous_role().is_none().then(|| user.to_owned());
    Ok(Some(Admitted { client, settings, backend }))
}

fn negotiate(wire: &mut Wire, server: &Server, backends: &Backends) -> Result<Option<Startup>> {
    loop {
        match wire.receive()? {
            Message::SslNegotiation(Request::PostgresSsl(_)) => match &server.config.tls {
                Some(tls) if !wire.is_encrypted() => {
                    wire.send(&SslResponse::Accept);
                    wire.flush()?;
                    wire.start_tls(Arc::clone(tls.acceptor(&["postgresql"]).config()))?;
                }
                _ => wire.send(&SslResponse::Refuse),
            },
            Message::SslNegotiation(Request::PostgresGss(_)) => wire.send(&GssEncResponse::Refuse),
            Message::SslNegotiation(Request::None) => wire.context.awaiting_frontend_ssl = false,
            Message::Startup(startup) => return Ok(Some(startup)),
            Message::CancelRequest(request) => {
                if let Some(secret) = request.secret_key.as_i32() {
                    backends.cancel((request.pid, secret));
                }
                return Ok(None);
            }
            _ => return Err(Fault::protocol("expected a start-up message")),
        }
    }
}

fn authenticate(wire: &mut Wire, server: &Server, name: &str) -> Result<Role> {
    let malformed = || Fault::protocol("a SCRAM message is malformed");
    let user = server.config.users.challenge(name);
    wire.context.authentication_in_progress = true;
    wire.send(&Authentication::SASL(vec![MECHANISM.into()]));

    let initial = answer(wire)?.into_sasl_initial_response()?;
    let first = initial.data.filter(|_| initial.auth_method == MECHANISM).ok_or_else(malformed)?;
    let first = str::from_utf8(&first).map_err(|_| malformed())?;
    // No channel binding is offered, so only these two headers can come.
    let header = ["n,,", "y,,"].into_iter().find(|header| first.starts_with(header));
    let (header, bare) = first.split_at(header.ok_or_else(malformed)?.len());
    let nonce = attribute(bare, "r=").ok_or_else(malformed)?.to_owned() + &BASE64.encode(random());
    let (salt, iterations) = (BASE64.encode(&user.verifier.salt), user.verifier.iterations);
    let challenge = format!("r={nonce},s={salt},i={iterations}");
    if challenge != terminable(&challenge) {
        return Err(malformed());
    }
    wire.send(&Authentication::SASLContinue(challenge.clone().into()));

    let last = answer(wire)?.into_sasl_response()?.data;
    let last = str::from_utf8(&last).ok().and_then(|last| last.rsplit_once(",p="));
    let (claim, proof) = last.ok_or_else(malformed)?;
    let continues = attribute(claim, "r=") == Some(&nonce)
        && attribute(claim, "c=") == Some(&BASE64.encode(header));
    let proof = BASE64.decode(proof).ok().filter(|_| continues).ok_or_else(malformed)?;
    let exchange = format!("{bare},{challenge},{claim}");
    let Some(signature) = user.verifier.check_proof(exchange.as_bytes(), &proof) else {
        tracing::warn!("a Postgres client gave a wrong name or password");
        let message = format!("password authentication failed for user \"{name}\"");
        return Err(Fault::new(state::BAD_PASSWORD, message));
    };
    wire.send(&Authentication::SASLFinal(format!("v={}", BASE64.encode(signature)).into()));
    wire.context.authentication_in_progress = false;
    Ok(user.role)
}

fn answer(wire: &mut Wire) -> Result<PasswordMessageFamily> {
    match wire.receive()? {
        Message::PasswordMessageFamily(message) => Ok(message),
        _ => Err(Fault::protocol("expected a SCRAM message")),
    }
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.split(',').find_map(|part| part.strip_prefix(prefix))
}
