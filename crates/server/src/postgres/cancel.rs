//! Ending a statement early: on a request from another connection, or at its time limit.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::fault::{Fault, Result, state};
use crate::users::random;

/// A connection's number and secret.
type Key = (i32, i32);

#[derive(Default)]
pub struct Backends {
    last_number: AtomicI32,
    flags: Mutex<HashMap<Key, Arc<AtomicBool>>>,
}

/// A connection's entry among the [`Backends`].
pub struct Backend {
    pub key: Key,
    cancelled: Arc<AtomicBool>,
    all: Arc<Backends>,
    stopping: CancellationToken,
}

/// What a running statement asks whether it may go on.
#[derive(Clone)]
pub struct Interrupt {
    cancelled: Arc<AtomicBool>,
    started: Instant,
    pub limit: Option<Duration>,
}

impl Backends {
    pub fn register(self: &Arc<Self>, stopping: CancellationToken) -> Backend {
        let number = self.last_number.fetch_add(1, Ordering::Relaxed).wrapping_add(1) & i32::MAX;
        let [a, b, c, d, ..] = random();
        let (key, cancelled) = ((number, i32::from_be_bytes([a, b, c, d])), Arc::default());
        self.flags().insert(key, Arc::clone(&cancelled));
        Backend { key, cancelled, all: Arc::clone(self), stopping }
    }

    pub fn cancel(&self, key: Key) {
        if let Some(flag) = self.flags().get(&key) {
            flag.store(true, Ordering::Relaxed);
        }
    }

    fn flags(&self) -> MutexGuard<'_, HashMap<Key, Arc<AtomicBool>>> {
        self.flags.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Backend {
    /// A request that came between two statements cancels neither.
    pub fn begin(&self, limit: Option<Duration>) -> Interrupt {
        self.cancelled.store(false, Ordering::Relaxed);
        Interrupt { cancelled: Arc::clone(&self.cancelled), started: Instant::now(), limit }
    }

    pub fn check_server(&self) -> Result<()> {
        if self.stopping.is_cancelled() { Err(Fault::stopping()) } else { Ok(()) }
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.all.flags().remove(&self.key);
    }
}

impl Interrupt {
    pub fn check(&self) -> Result<()> {
        let message = match self.limit.filter(|limit| self.started.elapsed() > *limit) {
            Some(limit) => format!("the statement was cancelled at its time limit of {limit:?}"),
            None if self.cancelled.load(Ordering::Relaxed) => "the statement was cancelled".into(),
            None => return Ok(()),
        };
        Err(Fault::new(state::CANCELLED, message))
    }

    /// The same, but with a time limit of at most `most`.
    pub fn at_most(&self, most: Duration) -> Self {
        Self { limit: Some(self.limit.map_or(most, |own| own.min(most))), ..self.clone() }
    }
}
