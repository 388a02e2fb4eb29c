//! How a connection between two processes begins.
//!
//! The callee sends a challenge. The caller sends its own with its request, and the callee its
//! answer, each under an HMAC of both challenges. So neither acts on a word from someone who lacks
//! the key, and nothing that was overheard can be replayed.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use ring::hmac;
use ring::rand::{SystemRandom, generate};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Never changes, so that any two versions can tell each other that they differ.
const GREETING: &[u8; 8] = b"freshet\n";
const MOST_BYTES: usize = 16 << 10;

/// What the processes of a cluster prove to each other that they know.
#[derive(Clone)]
pub struct Secret(Vec<u8>);

impl Secret {
    const LEAST_BYTES: usize = 16;

    /// White space around it does not count.
    pub fn new(bytes: &[u8]) -> Result<Self, String> {
        let (bytes, least) = (bytes.trim_ascii(), Self::LEAST_BYTES);
        if bytes.len() < least {
            return Err(format!("a secret takes at least {least} bytes"));
        }
        Ok(Self(bytes.into()))
    }
}

/// One start of one process. The id is told to anyone. The token goes into each HMAC, and reaches
/// others only through Kafka, so that a loopback port with no secret is not open to every local user.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub id: u64,
    token: [u64; 2],
}

impl Identity {
    pub fn random() -> Self {
        let word = || u64::from_le_bytes(random_bytes());
        Self { id: word(), token: [word(), word()] }
    }
}

fn random_bytes<const N: usize>() -> [u8; N] {
    generate(&SystemRandom::new()).expect("the system has a source of randomness").expose()
}

/// What processes must agree on, by name. One that only one of them states does not count.
pub type Terms = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Credentials {
    pub secret: Option<Secret>,
    pub terms: Terms,
}

#[derive(Debug, thiserror::Error)]
pub enum Rebuff {
    /// Nothing listens there, or another process does.
    #[error("{0}")]
    Gone(String),
    #[error("{0}")]
    Silent(io::Error),
    /// It has another secret.
    #[error("it has another --peer-secret")]
    Stranger,
    #[error("{0}")]
    Mismatch(String),
}

impl From<io::Error> for Rebuff {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::ConnectionRefused => Self::Gone(error.to_string()),
            _ => Self::Silent(error),
        }
    }
}

/// A connection during its handshake.
pub struct Handshake<'c> {
    pub socket: TcpStream,
    credentials: &'c Credentials,
    deadline: Instant,
    /// The callee's token and both challenges, as far as they are known.
    context: Vec<u8>,
}

impl Credentials {
    /// Makes a request of the process at an address, and gives its answer and the connection.
    pub fn call<A: DeserializeOwned>(
        &self,
        (address, callee): (&str, Identity),
        request: &impl Serialize,
        patience: Duration,
    ) -> Result<(A, TcpStream), Rebuff> {
        let mut socket = Err(io::Error::other("the name has no address"));
        for address in address.to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, patience));
        }
        let mut shake = Handshake::new(socket?, self, callee, patience)?;
        if shake.read::<8>()? != *GREETING {
            return Err(Rebuff::Gone("what answered is not Freshet".into()));
        }
        if u64::from_le_bytes(shake.read()?) != callee.id {
            return Err(Rebuff::Gone("another process has its address".into()));
        }
        let challenges = [shake.read::<16>()?, random_bytes()];
        shake.context.extend(challenges.as_flattened());
        shake.socket.write_all(&challenges[1])?;
        shake.send(b"request", request)?;
        let answer = shake.receive(b"answer")?;
        Ok((answer, shake.finish()?))
    }

    /// Hears a caller's request, which is then to be [answered](Handshake::answer).
    pub fn hear<R: DeserializeOwned>(
        &self,
        socket: TcpStream,
        own: Identity,
        patience: Duration,
    ) -> Result<(R, Handshake<'_>), Rebuff> {
        let (mut shake, challenge) =
            (Handshake::new(socket, self, own, patience)?, random_bytes::<16>());
        shake.socket.write_all(&[&GREETING[..], &own.id.to_le_bytes(), &challenge].concat())?;
        let challenges = [challenge, shake.read()?];
        shake.context.extend(challenges.as_flattened());
        match shake.receive(b"request") {
            Ok(request) => return Ok((request, shake)),
            Err(rebuff @ Rebuff::Mismatch(_)) => shake.send(b"answer", &()).and(Ok(rebuff)),
            // A stranger gets no HMAC to try its guesses on.
            Err(Rebuff::Stranger) => shake.socket.write_all(&[0; 36]).and(Ok(Rebuff::Stranger)),
            Err(rebuff) => Ok(rebuff),
        }
        .map_or_else(|error| Err(error.into()), Err)
    }
}

impl<'c> Handshake<'c> {
    fn new(
        socket: TcpStream,
        credentials: &'c Credentials,
        callee: Identity,
        patience: Duration,
    ) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        let context = callee.token.map(u64::to_le_bytes).concat();
        Ok(Self { socket, credentials, deadline: Instant::now() + patience, context })
    }

    pub fn answer(mut self, answer: &impl Serialize) -> io::Result<TcpStream> {
        self.send(b"answer", answer)?;
        self.finish()
    }

    fn finish(self) -> io::Result<TcpStream> {
        self.socket.set_read_timeout(None).map(|()| self.socket)
    }

    fn key(&self) -> hmac::Key {
        let secret = self.credentials.secret.as_ref().map_or(&[][..], |secret| &secret.0);
        hmac::Key::new(hmac::HMAC_SHA256, secret)
    }

    fn send(&mut self, role: &[u8], message: &impl Serialize) -> io::Result<()> {
        let body = serde_json::to_vec(&(&self.credentials.terms, message))?;
        let tag = hmac::sign(&self.key(), &[&self.context, role, &body].concat());
        self.socket
            .write_all(&[&(body.len() as u32).to_le_bytes(), &body[..], tag.as_ref()].concat())
    }

    fn receive<T: DeserializeOwned>(&mut self, role: &[u8]) -> Result<T, Rebuff> {
        let length = u32::from_le_bytes(self.read()?) as usize;
        if length > MOST_BYTES {
            return Err(Rebuff::Stranger);
        }
        let mut body = vec![0; length];
        self.fill(&mut body)?;
        let tag = self.read::<32>()?;
        hmac::verify(&self.key(), &[&self.context, role, &body].concat(), &tag)
            .map_err(|_| Rebuff::Stranger)?;
        let (theirs, message): (Terms, serde_json::Value) =
            serde_json::from_slice(&body).map_err(io::Error::from)?;
        for (name, ours) in &self.credentials.terms {
            if let Some(theirs) = theirs.get(name).filter(|theirs| *theirs != ours) {
                return Err(Rebuff::Mismatch(format!(
                    "its {name} is {theirs}, and this process's is {ours}"
                )));
            }
        }
        Ok(serde_json::from_value(message).map_err(io::Error::from)?)
    }

    fn read<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    /// A trickle of bytes does not extend the deadline.
    fn fill(&mut self, mut bytes: &mut [u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let left = self.deadline.checked_duration_since(Instant::now());
            self.socket.set_read_timeout(Some(left.ok_or(io::ErrorKind::TimedOut)?))?;
            match self.socket.read(bytes)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                length => bytes = &mut bytes[length..],
            }
        }
        Ok(())
    }
}
