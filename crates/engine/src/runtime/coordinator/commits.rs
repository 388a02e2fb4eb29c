//! Deciding which epochs end a commit, and what follows once one is through.
//!
//! Epochs go on while a commit is under way. The next begins only after it, so commits grow when
//! the log is slow.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use freshet_dataflow::{Chunk, DataflowId};

use super::Coordinator;
use super::epoch::Marks;
use crate::runtime::protocol::Command;
use crate::runtime::{Failure, Result};

/// This much output is committed without waiting for the interval.
const EARLY_BYTES: u64 = 24 << 20;
/// How often state is saved by default when nobody watches the output.
const BATCH_INTERVAL: Duration = Duration::from_secs(1);
/// A push query whose client is this far behind is ended, since it would hold up other queries.
const MOST_BACKLOG: usize = 256 << 20;

pub struct Uncommitted {
    pub epoch: u64,
    pub at: i64,
    pub bytes: u64,
    pub results: Vec<(DataflowId, Chunk)>,
}

pub struct Commits {
    /// The last epoch that ends a commit.
    begun: u64,
    /// The last epoch that each process has committed.
    done: Vec<u64>,
    pub uncommitted: VecDeque<Uncommitted>,
    due: Instant,
    /// The next is not to wait until it is due.
    is_wanted: bool,
}

impl Commits {
    pub fn new(processes: usize) -> Self {
        Self {
            begun: 0,
            done: vec![0; processes],
            uncommitted: VecDeque::new(),
            due: Instant::now(),
            is_wanted: false,
        }
    }

    pub fn resume(&mut self, epoch: u64) {
        self.begun = epoch;
        self.done.fill(epoch);
    }

    /// The last epoch that every process has committed.
    pub fn last(&self) -> u64 {
        self.done.iter().copied().min().unwrap_or(0)
    }

    pub fn uncommitted_bytes(&self) -> u64 {
        self.uncommitted.iter().map(|epoch| epoch.bytes).sum()
    }

    /// Has this epoch committed as soon as it can be.
    pub fn want(&mut self, epoch: u64) {
        self.is_wanted |= self.begun < epoch;
    }

    /// How long until the next may begin; `None` while one is under way.
    pub fn wait(&self) -> Option<Duration> {
        let is_urgent = self.is_wanted || self.uncommitted_bytes() >= EARLY_BYTES;
        let wait = if is_urgent {
            Duration::ZERO
        } else {
            self.due.saturating_duration_since(Instant::now())
        };
        (self.last() == self.begun).then_some(wait)
    }
}

impl Coordinator {
    /// Notes that the present epoch ends a commit.
    pub(super) fn begin_commit(&mut self) {
        let is_batch = self.process.store.is_some() && !self.process.is_following();
        let interval = self.process.config.commit_interval.unwrap_or(if is_batch {
            BATCH_INTERVAL
        } else {
            Duration::ZERO
        });
        self.fence_inserts();
        let Commits { begun, due, is_wanted, .. } = &mut self.commits;
        (*begun, *due, *is_wanted) = (self.epoch, Instant::now() + interval, false);
    }

    /// Commits the last epochs when no more follow. Tells how long to wait before asking again.
    pub(super) fn commit_tail(&mut self) -> Result<Option<Duration>> {
        let wait = self
            .commits
            .wait()
            .filter(|_| self.commits.begun < self.epoch || self.commits.is_wanted);
        if wait == Some(Duration::ZERO) {
            self.run_inert_epoch(Marks::Last)?;
        }
        Ok(wait)
    }

    pub(super) fn has_unsaved_definitions(&self) -> bool {
        self.process.store.is_some() && self.definitions.is_none()
    }

    /// Commits all that has been done, and waits for it.
    pub(super) fn commit_now(&mut self) -> Result<()> {
        if self.commits.begun < self.epoch
            || !self.own_output.is_empty()
            || self.has_unsaved_definitions()
        {
            self.run_inert_epoch(Marks::Last)?;
        }
        while self.commits.last() < self.epoch {
            self.receive(None)?;
        }
        Ok(())
    }

    /// Shows clients the rows of the epochs that every process has committed.
    pub(super) fn note_commit(&mut self, process: usize, epoch: u64) {
        let before = self.commits.last();
        self.commits.done[process] = epoch;
        let committed = self.commits.last();
        self.process.show(committed);
        if committed > before && self.process.processes() > 1 {
            self.broadcast(Command::Show(committed));
        }
        while let Some(Uncommitted { results, .. }) =
            self.commits.uncommitted.pop_front_if(|first| first.epoch <= committed)
        {
            for (id, chunk) in results {
                self.dataflows
                    .get(&id)
                    .and_then(|dataflow| dataflow.client.as_ref())
                    .inspect(|client| client.send(chunk));
            }
        }
        for dataflow in self.dataflows.values_mut().filter(|_| self.process.is_following()) {
            if let Some(client) = dataflow.client.take_if(|client| client.backlog() >= MOST_BACKLOG)
            {
                client.end(Err(Failure::of(
                    "the query was ended because its client stopped reading",
                )));
            }
        }
    }
}
