//! A connection's bytes, with or without TLS, as messages.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Instant;

use bytes::{Buf, BufMut, BytesMut};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage, ProtocolVersion};
use rustls::{ServerConfig, ServerConnection};

use super::fault::{Fault, Result, state};
use crate::Limits;

const BUFFER_BYTES: usize = 32 << 10;

pub struct Wire {
    socket: Socket,
    tls: Option<ServerConnection>,
    /// Which kind of message is due.
    pub context: DecodeContext,
    landing: Box<[u8]>,
    input: BytesMut,
    output: Vec<u8>,
    encoded: BytesMut,
}

struct Socket {
    stream: Arc<TcpStream>,
    /// For all reads together, so that a trickle of bytes does not extend it.
    deadline: Option<Instant>,
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(deadline) = self.deadline {
            let left = deadline.checked_duration_since(Instant::now());
            self.stream.set_read_timeout(Some(left.ok_or(ErrorKind::TimedOut)?))?;
        }
        (&*self.stream).read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.stream).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Wire {
    pub fn new(stream: Arc<TcpStream>) -> Self {
        Self {
            socket: Socket { stream, deadline: None },
            tls: None,
            context: DecodeContext::new(ProtocolVersion::PROTOCOL3_0),
            landing: vec![0; BUFFER_BYTES].into(),
            input: BytesMut::new(),
            output: Vec::new(),
            encoded: BytesMut::new(),
        }
    }

    pub fn set_deadline(&mut self, deadline: Option<Instant>) -> Result<()> {
        self.socket.deadline = deadline;
        Ok(self.socket.stream.set_read_timeout(None)?)
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    pub fn start_tls(&mut self, config: Arc<ServerConfig>) -> Result<()> {
        // Bytes that came in the clear must not pass for part of the encrypted conversation.
        if !self.input.is_empty() {
            return Err(Fault::protocol("data came before the TLS handshake"));
        }
        self.tls = Some(ServerConnection::new(config).map_err(io::Error::other)?);
        Ok(())
    }

    /// Sends what has been written only if it has to wait, so a pipeline is answered in one piece.
    pub fn receive(&mut self) -> Result<PgWireFrontendMessage> {
        loop {
            if !self.context.awaiting_frontend_startup {
                check_next_message(&self.input)?;
            }
            if let Some(message) = PgWireFrontendMessage::decode(&mut self.input, &self.context)? {
                return Ok(message);
            }
            self.flush()?;
            self.fill()?;
        }
    }

    fn fill(&mut self) -> io::Result<()> {
        let read = match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut self.socket).read(&mut self.landing),
            None => self.socket.read(&mut self.landing),
        };
        match read {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(length) => self.input.extend_from_slice(&self.landing[..length]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Fails if the client has gone. It does not wait.
    pub fn check_presence(&mut self) -> Result<()> {
        if self.input.len() > Limits::REQUEST_BYTES {
            return Ok(());
        }
        self.socket.stream.set_nonblocking(true)?;
        let filled = self.fill();
        self.socket.stream.set_nonblocking(false)?;
        match filled {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub fn send(&mut self, message: &impl Message) {
        message.encode(&mut self.encoded).expect("names, columns and messages are bounded");
        self.output.extend_from_slice(&self.encoded);
        self.encoded.clear();
    }

    /// Writes a message's body in place.
    pub fn send_with(&mut self, tag: u8, body: impl FnOnce(&mut Vec<u8>)) {
        self.output.push(tag);
        with_length(&mut self.output, size_of::<u32>(), body);
    }

    pub fn is_full(&self) -> bool {
        self.output.len() >= BUFFER_BYTES
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        let written = match &mut self.tls {
            Some(tls) => {
                let mut stream = rustls::Stream::new(tls, &mut self.socket);
                stream.write_all(&self.output).and_then(|()| stream.flush())
            }
            None => self.socket.write_all(&self.output),
        };
        self.output.clear();
        self.output.shrink_to(2 * BUFFER_BYTES);
        if let Err(error) = &written {
            if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) {
                tracing::warn!("dropping a Postgres client that has stopped reading");
            }
            // Nothing may follow half a message.
            drop(self.socket.stream.shutdown(std::net::Shutdown::Both));
        }
        Ok(written?)
    }
}

/// Appends what `write` does, after its length plus `extra`.
pub fn with_length(out: &mut Vec<u8>, extra: usize, write: impl FnOnce(&mut Vec<u8>)) {
    out.put_u32(0);
    let start = out.len();
    write(out);
    let length = (out.len() - start + extra) as u32;
    out[start - size_of::<u32>()..start].copy_from_slice(&length.to_be_bytes());
}

/// `pgwire` would buffer a gigabyte, and would replace a statement's faulty bytes unnoticed.
fn check_next_message(mut input: &[u8]) -> Result<()> {
    let (Ok(tag), Ok(length)) = (input.try_get_u8(), input.try_get_u32()) else { return Ok(()) };
    if length as usize > Limits::REQUEST_BYTES {
        let message = format!("a message is longer than {} MiB", Limits::REQUEST_BYTES >> 20);
        return Err(Fault::new(state::LIMIT_EXCEEDED, message).fatal());
    }
    let body = input.get(..(length as usize).saturating_sub(size_of::<u32>()));
    let mut strings = body.unwrap_or_default().split(|&byte| byte == 0);
    let statement = match tag {
        b'Q' => strings.next(),
        b'P' => strings.nth(1),
        _ => None,
    };
    super::text::utf8(statement.unwrap_or_default()).map(drop).map_err(Fault::fatal)
}
