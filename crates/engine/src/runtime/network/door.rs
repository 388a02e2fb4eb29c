//! The port at which a process hears from the others.

use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::handshake::{Credentials, Handshake, Identity, Rebuff};
use crate::runtime::process::lock;
use crate::runtime::{Failure, Result};

pub const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(5);
/// Each takes a thread.
const MOST_HANDSHAKES: usize = 1024;
/// A link that is not asked for within this time belongs to a formation that has been given up.
const LINK_LIFE: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
pub enum Request<T> {
    /// The connection is to carry timely's messages.
    Link {
        formation: u64,
        from: usize,
    },
    Other(T),
}

/// Deals with a request that is not for a link.
pub type Porter = Box<dyn Fn(serde_json::Value, Handshake<'_>) + Send + Sync>;

/// It listens until it is dropped.
pub struct Door {
    pub address: SocketAddr,
    pub credentials: Credentials,
    identity: Identity,
    porter: Porter,
    arrivals: Mutex<Arrivals>,
    arrived: Condvar,
}

#[derive(Default)]
struct Arrivals {
    links: HashMap<(u64, usize), (TcpStream, Instant)>,
    /// Why the last caller that was turned away was.
    rebuff: Option<Rebuff>,
}

impl Door {
    pub fn open(
        address: &str,
        credentials: Credentials,
        identity: Identity,
        porter: Porter,
    ) -> Result<Arc<Self>> {
        let fail = |error| Failure(format!("cannot listen on {address}: {error}"));
        let addresses: Vec<_> = address.to_socket_addrs().map_err(fail)?.collect();
        if credentials.secret.is_none() && !addresses.iter().all(|own| own.ip().is_loopback()) {
            return Err(Failure(format!(
                "other machines could reach {address}. Give every process the same --peer-secret FILE"
            )));
        }
        let listener = TcpListener::bind(&addresses[..]).map_err(fail)?;
        let (address, arrivals) = (listener.local_addr().map_err(fail)?, Mutex::default());
        let arrived = Condvar::new();
        let door = Arc::new(Self { address, credentials, identity, porter, arrivals, arrived });
        let weak = Arc::downgrade(&door);
        let thread = thread::Builder::new().name("door".into());
        thread.spawn(move || attend(&listener, &weak)).map_err(fail)?;
        Ok(door)
    }

    fn admit(&self, socket: TcpStream) {
        match self.credentials.hear(socket, self.identity, HANDSHAKE_PATIENCE) {
            Ok((Request::Other(request), shake)) => return (self.porter)(request, shake),
            Ok((Request::Link { formation, from }, shake)) => {
                let Ok(socket) = shake.answer(&()) else { return };
                let links = &mut lock(&self.arrivals).links;
                links.retain(|_, (_, since)| since.elapsed() < LINK_LIFE);
                links.insert((formation, from), (socket, Instant::now()));
            }
            Err(Rebuff::Gone(_) | Rebuff::Silent(_)) => return,
            Err(rebuff) => lock(&self.arrivals).rebuff = Some(rebuff),
        }
        self.arrived.notify_all();
    }

    /// Waits a little for a process to call. Otherwise tells of any caller that was turned away.
    pub fn link(
        &self,
        formation: u64,
        from: usize,
        patience: Duration,
    ) -> std::result::Result<TcpStream, Option<Rebuff>> {
        let is_due = |arrivals: &mut Arrivals| !arrivals.links.contains_key(&(formation, from));
        let waited = self.arrived.wait_timeout_while(lock(&self.arrivals), patience, is_due);
        let mut arrivals = waited.unwrap_or_else(std::sync::PoisonError::into_inner).0;
        let link = arrivals.links.remove(&(formation, from));
        link.map(|(socket, _)| socket).ok_or_else(|| arrivals.rebuff.take())
    }
}

fn attend(listener: &TcpListener, door: &Weak<Door>) {
    for socket in listener.incoming() {
        let Some(door) = door.upgrade() else { return };
        match socket {
            Ok(socket) if Arc::strong_count(&door) <= MOST_HANDSHAKES => {
                drop(thread::Builder::new().name("caller".into()).spawn(move || door.admit(socket)))
            }
            Ok(_) => {}
            // Most likely out of file descriptors, which trying again at once would not cure.
            Err(_) => thread::sleep(Duration::from_millis(100)),
        }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        // Wakes the listening thread, which then closes the port.
        drop(TcpStream::connect_timeout(&self.address, Duration::from_millis(100)));
    }
}
