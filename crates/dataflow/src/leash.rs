//! Ending a client's query in the middle of an epoch.
//!
//! Invariant: once a leash is pulled it stays so, and its dataflow's stages only end their epochs.
//! They take no rows and pass none on, so no operator sees what another has left half done.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// The clock is read once for this many steps of work.
const STEPS_PER_LOOK: usize = 1 << 12;

/// What a client's query may take.
#[derive(Clone, Copy, Debug)]
pub struct QueryLimits {
    /// For its state, and for the rows that one operator makes at once.
    /// Each worker has an equal share.
    pub bytes: usize,
    /// For one epoch, during which every other query waits.
    pub time: Duration,
}

/// Shared by a query's client and its workers.
#[derive(Debug, Default)]
pub struct Leash {
    limits: Option<QueryLimits>,
    reason: OnceLock<String>,
}

impl Leash {
    pub fn new(limits: Option<QueryLimits>) -> Arc<Self> {
        Arc::new(Self { limits, reason: OnceLock::new() })
    }

    /// Ends the query. The first reason stands.
    pub fn pull(&self, reason: impl ToString) {
        self.reason.get_or_init(|| reason.to_string());
    }
}

/// One worker's end of a leash.
pub struct Tether {
    leash: Arc<Leash>,
    workers: usize,
    /// The last epoch that it has worked in, and since when.
    began: Cell<(u64, Instant)>,
    steps: Cell<usize>,
}

impl Tether {
    pub fn new(leash: Arc<Leash>, workers: usize) -> Self {
        Self { leash, workers, began: Cell::new((0, Instant::now())), steps: Cell::new(0) }
    }

    pub fn reason(&self) -> Option<&String> {
        self.leash.reason.get()
    }

    /// Tells whether the query has been ended, before this many steps of work.
    #[inline]
    pub fn is_pulled(&self, epoch: u64, steps: usize) -> bool {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() >= STEPS_PER_LOOK || self.began.get().0 != epoch {
            self.look_at_clock(epoch);
        }
        self.reason().is_some()
    }

    #[cold]
    fn look_at_clock(&self, epoch: u64) {
        self.steps.set(0);
        let (last, since) = self.began.get();
        if last != epoch {
            self.began.set((epoch, Instant::now()));
        } else if let Some(QueryLimits { time, .. }) = self.leash.limits
            && since.elapsed() > time
        {
            self.leash.pull(format_args!(
                "the query went past its time limit of {time:?} (--query-timeout)"
            ));
        }
    }

    /// Ends the query if this worker may not hold so many bytes for it.
    pub fn hold(&self, bytes: u64) {
        if let Some(limits) = self.leash.limits
            && bytes > (limits.bytes / self.workers) as u64
        {
            self.leash.pull(format_args!(
                "the query went past its memory limit of {} MiB (--query-memory)",
                limits.bytes >> 20
            ));
        }
    }
}
