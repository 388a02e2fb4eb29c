//! Connecting a process to its peers.

mod door;
mod handshake;
mod lines;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use door::{Door, HANDSHAKE_PATIENCE, Request};
pub use handshake::{Credentials, Handshake, Identity, Rebuff, Secret, Terms};
pub use lines::{Lines, Traffic, limit_silence};

use super::store::Replica;
use super::{Failure, Result, RuntimeConfig};

/// For processes that are started by hand, one after the other.
const FIXED_PATIENCE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// A server's place in one formation of its cluster, and what outlasts the formation.
#[derive(Clone)]
pub struct Seat {
    pub door: Arc<Door>,
    /// 0 with fixed peers.
    pub formation: u64,
    /// One for each of the peers.
    pub identities: Vec<Identity>,
    pub lines: Arc<Lines>,
    pub replica: Arc<Replica>,
    pub on_failure: Arc<dyn Fn() + Send + Sync>,
}

/// A line to each other process. Each process calls those before it.
pub(super) fn connect(
    config: &RuntimeConfig,
    lines: &Arc<Lines>,
) -> Result<Vec<Option<lines::Line>>> {
    let (door, formation) = match &config.seat {
        Some(seat) => (Arc::clone(&seat.door), seat.formation),
        None => {
            let (own, credentials) = (&config.peers[config.index], config.credentials.clone());
            (Door::open(own, credentials, Identity::default(), Box::new(|_, _| {}))?, 0)
        }
    };
    let is_fixed = formation == 0;
    let patience = if is_fixed { FIXED_PATIENCE } else { config.failure_timeout };
    let start = Instant::now();
    let reach = |peer: usize, address: &String| {
        let fail = |why: String| Err(Failure(format!("process {peer} at {address} {why}")));
        let mut cause = "it has not called".to_owned();
        while start.elapsed() < patience {
            lines.why_cut().map_or(Ok(()), Err)?;
            let link = if peer < config.index {
                let identity = config.seat.as_ref().map(|seat| seat.identities[peer]);
                let request = Request::<()>::Link { formation, from: config.index };
                let callee = (address.as_str(), identity.unwrap_or_default());
                let link = door.credentials.call(callee, &request, HANDSHAKE_PATIENCE);
                link.map(|((), socket)| socket).map_err(Some)
            } else {
                door.link(formation, peer, RETRY_PAUSE).map_err(|why| why.filter(|_| is_fixed))
            };
            match link {
                Ok(socket) => {
                    let limited = limit_silence(&socket, config.failure_timeout);
                    return limited.and_then(|()| lines.add(socket, address)).map_err(Failure::of);
                }
                // Anyone can call, so a stranger ends nothing.
                Err(Some(Rebuff::Stranger)) if peer > config.index => {
                    cause = "a caller had another --peer-secret".into()
                }
                Err(Some(why @ (Rebuff::Stranger | Rebuff::Mismatch(_)))) => {
                    return fail(format!("cannot work with this one: {why}"));
                }
                Err(Some(why)) => {
                    cause = why.to_string();
                    std::thread::sleep(RETRY_PAUSE);
                }
                Err(None) => {}
            }
        }
        fail(format!("did not join within {} s: {cause}", patience.as_secs()))
    };
    let line = |(peer, address)| (peer != config.index).then(|| reach(peer, address)).transpose();
    config.peers.iter().enumerate().map(line).collect()
}
