//! The connections under one timely cluster, which may break without taking the process down.
//!
//! Timely answers a broken connection with panics in its workers, and one that comes while another
//! unwinds aborts the process. So it is not told until the workers have ended.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use socket2::{SockRef, TcpKeepalive};
use timely::communication::allocator::zero_copy::stream::Stream;

use crate::runtime::Failure;
use crate::runtime::process::{Process, lock};

/// Timely's header is six big-endian words, of which the fifth is the length of the message. One of
/// length 0 is the last.
const HEADER_BYTES: usize = 48;
const LENGTH_AT: usize = 32;

#[derive(Default)]
pub struct Lines {
    state: Mutex<State>,
    released: Condvar,
    messages: AtomicU64,
    bytes: AtomicU64,
}

#[derive(Default)]
struct State {
    sockets: Vec<TcpStream>,
    process: Weak<Process>,
    cut: Option<Failure>,
    is_released: bool,
}

/// What a process has received from the others.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub messages: u64,
    pub bytes: u64,
}

/// Has the kernel end a connection whose other end has not been heard from for so long.
pub fn limit_silence(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    let (socket, second) = (SockRef::from(socket), Duration::from_secs(1));
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(timeout))?;
    let probes = TcpKeepalive::new().with_time(second).with_interval(second);
    socket.set_tcp_keepalive(&probes.with_retries(timeout.as_secs().clamp(1, 127) as u32))
}

impl Lines {
    pub(super) fn add(self: &Arc<Self>, socket: TcpStream, peer: &str) -> io::Result<Line> {
        lock(&self.state).sockets.push(socket.try_clone()?);
        Ok(Line::new(socket, peer.into(), Arc::clone(self)))
    }

    /// From now on, a cut stops this process's engine.
    pub(in crate::runtime) fn attach(&self, process: &Arc<Process>) {
        lock(&self.state).process = Arc::downgrade(process);
        self.why_cut().into_iter().for_each(|reason| self.cut(reason));
    }

    /// Stops the engine without a word to the other processes, which then do the same.
    pub fn cut(&self, reason: Failure) {
        let mut state = lock(&self.state);
        state.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        let (reason, process) = (state.cut.get_or_insert(reason).clone(), state.process.upgrade());
        drop(state);
        process.inspect(|process| process.fail(reason));
    }

    pub fn why_cut(&self) -> Option<Failure> {
        lock(&self.state).cut.clone()
    }

    /// The workers have ended.
    pub(in crate::runtime) fn release(&self) {
        lock(&self.state).is_released = true;
        self.released.notify_all();
    }

    pub fn traffic(&self) -> Traffic {
        let [messages, bytes] = [&self.messages, &self.bytes].map(|n| n.load(Ordering::Relaxed));
        Traffic { messages, bytes }
    }
}

pub struct Line {
    socket: TcpStream,
    peer: String,
    lines: Arc<Lines>,
    /// What has been read of the next header, and what is still to be read of the last message.
    header: Vec<u8>,
    left: usize,
    has_ended: bool,
}

impl Line {
    fn new(socket: TcpStream, peer: String, lines: Arc<Lines>) -> Self {
        Self { socket, peer, lines, header: Vec::new(), left: 0, has_ended: false }
    }

    fn count(&mut self, mut bytes: &[u8]) {
        self.lines.bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        while !bytes.is_empty() {
            let skipped = self.left.min(bytes.len());
            let taken = (HEADER_BYTES - self.header.len()).min(bytes.len() - skipped);
            self.left -= skipped;
            self.header.extend(&bytes[skipped..][..taken]);
            bytes = &bytes[skipped + taken..];
            if self.header.len() == HEADER_BYTES {
                let length = self.header[LENGTH_AT..].first_chunk().expect("a header has a length");
                self.left = u64::from_be_bytes(*length) as usize;
                self.has_ended = self.left == 0;
                self.header.clear();
                self.lines.messages.fetch_add(1, Ordering::Relaxed);
            }
        }
    }
}

impl Read for Line {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let cause = match self.socket.read(buffer) {
            Ok(length @ 1..) => {
                self.count(&buffer[..length]);
                return Ok(length);
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return self.read(buffer),
            _ if self.has_ended => return Ok(0),
            Ok(_) => "it was closed".to_owned(),
            Err(error) => error.to_string(),
        };
        let peer = &self.peer;
        self.lines
            .cut(Failure(format!("the connection to the process at {peer} was lost: {cause}")));
        drop(self.lines.released.wait_while(lock(&self.lines.state), |state| !state.is_released));
        // Ends timely's thread, without a panic's message.
        std::panic::resume_unwind(Box::new(()))
    }
}

/// What cannot be written is dropped. The reader notices why.
impl Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        drop(self.socket.write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Line {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::new(self.socket.try_clone()?, self.peer.clone(), Arc::clone(&self.lines)))
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.socket.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        drop(self.socket.shutdown(how));
        Ok(())
    }
}
