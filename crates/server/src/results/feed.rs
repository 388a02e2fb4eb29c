//! One query's rows, on their way to any number of clients.
//!
//! A thread waits for the rows and queues each batch for every subscriber, which is a task and not
//! a thread. The feed goes at the pace of its fastest subscriber, and drops one that falls too far
//! behind. It ends when its last subscriber has left.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::Duration;

use freshet_data::Datum;
use freshet_engine::runtime::{Polled, RowBatch, Rows};
use freshet_engine::{Print, Printed};
use tokio::sync::Notify;

use super::Batch;
use super::memory::Memory;
use crate::{Error, lock};

/// With this much queued for every subscriber, the feed waits.
const PACE_BYTES: usize = 1 << 20;
/// A subscriber with this much queued is dropped.
const MOST_QUEUED_BYTES: usize = 64 << 20;
/// How soon an idle feed notices that nobody reads it.
const PATIENCE: Duration = Duration::from_secs(1);

/// The feeds that newcomers may join, by their plans.
#[derive(Default)]
pub(crate) struct Feeds(Mutex<HashMap<String, Weak<Feed>>>);

impl Feeds {
    pub fn count(&self) -> usize {
        lock(&self.0).values().filter_map(Weak::upgrade).filter(|feed| feed.is_wanted()).count()
    }

    /// Joins the feed of this plan, or else makes one and has `start` fill it.
    pub(super) fn subscribe(
        &self,
        plan: String,
        memory: Memory,
        start: impl FnOnce() -> Result<Source, Error>,
    ) -> Result<Subscription, Error> {
        let mut feeds = lock(&self.0);
        if let Some(joined) = feeds.get(&plan).and_then(Weak::upgrade).and_then(Feed::join) {
            return Ok(joined);
        }
        // The lock is kept, so that clients who come together share one query.
        let subscription = Feed::start(start()?, Some(memory))?;
        feeds.retain(|_, feed| feed.strong_count() > 0);
        feeds.insert(plan, Arc::downgrade(&subscription.feed));
        Ok(subscription)
    }
}

pub(super) enum Source {
    /// If it `is_strict`, the rows end in an error if an expression has failed on any.
    Rows { rows: Box<Rows>, is_strict: bool },
    /// Each line is a row of one column.
    Print(Box<Print>),
}

impl Source {
    /// How the rows end, once all have been given.
    fn verdict(&self) -> Result<(), Error> {
        let Self::Rows { rows, is_strict: true } = self else { return Ok(()) };
        rows.warning().map_or(Ok(()), |why| Err(freshet_engine::Error::Failed(why).into()))
    }
}

pub(super) struct Feed {
    state: Mutex<State>,
    drained: Condvar,
}

#[derive(Default)]
struct State {
    queues: HashMap<u64, Queue>,
    next_id: u64,
    memory: Option<Memory>,
    end: Option<Result<(), Error>>,
}

struct Queue {
    batches: VecDeque<Arc<Batch>>,
    bytes: usize,
    filled: Arc<Notify>,
}

pub(super) struct Subscription {
    feed: Arc<Feed>,
    id: u64,
    filled: Arc<Notify>,
}

impl Feed {
    pub fn start(mut source: Source, memory: Option<Memory>) -> Result<Subscription, Error> {
        let state = Mutex::new(State { memory, ..State::default() });
        let feed = Arc::new(Self { state, drained: Condvar::new() });
        let subscription = feed.add(&mut lock(&feed.state), Vec::new());
        let mut first = None;
        // A lookup's rows are there already, and not worth a thread.
        while let (Source::Rows { rows, .. }, None) = (&mut source, &first) {
            match rows.poll(Duration::ZERO).map_err(freshet_engine::Error::from)? {
                Polled::Rows(batch) if feed.is_empty() && batch.len() <= 1024 => {
                    feed.copy(&batch, false);
                }
                Polled::Rows(batch) => first = Some(batch),
                Polled::Pending => break,
                Polled::Ended => {
                    feed.finish(source.verdict());
                    return Ok(subscription);
                }
            }
        }
        let pump = move || {
            first.into_iter().for_each(|batch| feed.copy(&batch, true));
            let pumped = feed.pump(&mut source).map_err(Error::from);
            feed.finish(pumped.and_then(|()| source.verdict()));
        };
        std::thread::Builder::new().name("feed".into()).spawn(pump).map_err(|why| {
            freshet_engine::Error::Failed(format!("cannot start a thread: {why}"))
        })?;
        Ok(subscription)
    }

    fn join(self: Arc<Self>) -> Option<Subscription> {
        let mut state = lock(&self.state);
        let is_live = state.end.is_none() && !state.queues.is_empty();
        let recalled = state.memory.as_ref().filter(|_| is_live)?.recall();
        Some(self.add(&mut state, recalled))
    }

    fn add(self: &Arc<Self>, state: &mut State, batches: Vec<Arc<Batch>>) -> Subscription {
        let (id, filled) = (state.next_id, Arc::new(Notify::new()));
        let bytes = batches.iter().map(|batch| batch.size()).sum();
        state.next_id += 1;
        state
            .queues
            .insert(id, Queue { batches: batches.into(), bytes, filled: Arc::clone(&filled) });
        self.drained.notify_one();
        Subscription { feed: Arc::clone(self), id, filled }
    }

    fn is_empty(&self) -> bool {
        lock(&self.state).queues.values().all(|queue| queue.bytes == 0)
    }

    fn is_wanted(&self) -> bool {
        !lock(&self.state).queues.is_empty()
    }

    fn pump(&self, source: &mut Source) -> freshet_engine::Result<()> {
        while self.is_wanted() {
            match source {
                Source::Rows { rows, .. } => match rows.poll(PATIENCE)? {
                    Polled::Rows(batch) => self.copy(&batch, true),
                    Polled::Pending => {}
                    Polled::Ended => break,
                },
                Source::Print(print) => match print.poll(PATIENCE)? {
                    Printed::Lines(lines) => {
                        let mut batch = Batch::default();
                        lines.iter().for_each(|line| batch.push([Datum::Str(line)], false));
                        self.publish(batch, true);
                    }
                    Printed::Pending => {}
                    Printed::Ended => break,
                },
            }
        }
        Ok(())
    }

    fn copy(&self, rows: &RowBatch, paced: bool) {
        let mut rows = rows.iter().peekable();
        while rows.peek().is_some() && self.is_wanted() {
            let mut batch = Batch::default();
            while let Some(row) = rows.next_if(|_| !batch.is_full()) {
                batch.push(row.datums(), row.deleted);
            }
            self.publish(batch, paced);
        }
    }

    fn publish(&self, batch: Batch, paced: bool) {
        let must_wait = |state: &mut State| {
            let least = state.queues.values().map(|queue| queue.bytes).min();
            paced && least.is_some_and(|bytes| bytes >= PACE_BYTES)
        };
        let waited = self.drained.wait_while(lock(&self.state), must_wait);
        let (mut state, batch) = (waited.unwrap_or_else(PoisonError::into_inner), Arc::new(batch));
        state.memory = state.memory.take().and_then(|memory| memory.with(&batch));
        state.queues.retain(|_, queue| {
            let keeps_up = queue.bytes < MOST_QUEUED_BYTES;
            queue.bytes += batch.size();
            queue.batches.push_back(Arc::clone(&batch));
            queue.filled.notify_one();
            keeps_up
        });
    }

    fn finish(&self, end: Result<(), Error>) {
        let mut state = lock(&self.state);
        (state.end, state.memory) = (Some(end), None);
        state.queues.values().for_each(|queue| queue.filled.notify_one());
    }
}

impl Subscription {
    /// Loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Result<Option<Arc<Batch>>, Error> {
        loop {
            if let Some(next) = self.try_next() {
                return next;
            }
            self.filled.notified().await;
        }
    }

    fn try_next(&self) -> Option<Result<Option<Arc<Batch>>, Error>> {
        let mut state = lock(&self.feed.state);
        let Some(queue) = state.queues.get_mut(&self.id) else { return Some(Err(Error::Slow)) };
        let Some(batch) = queue.batches.pop_front() else {
            return state.end.clone().map(|end| end.map(|()| None));
        };
        if queue.bytes >= PACE_BYTES {
            self.feed.drained.notify_one();
        }
        queue.bytes -= batch.size();
        Some(Ok(Some(batch)))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        lock(&self.feed.state).queues.remove(&self.id);
        self.feed.drained.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscriber_that_reads_nothing_is_dropped_and_holds_up_no_other() {
        let feed = Arc::new(Feed { state: Mutex::default(), drained: Condvar::new() });
        let [reading, stuck] = [(); 2].map(|()| feed.add(&mut lock(&feed.state), Vec::new()));
        let mut batch = Batch::default();
        batch.push([Datum::Str(&"x".repeat(MOST_QUEUED_BYTES / 4))], false);
        for _ in 0..5 {
            feed.publish(batch.clone(), true);
            assert!(matches!(reading.try_next(), Some(Ok(Some(_)))));
        }
        assert!(matches!(stuck.try_next(), Some(Err(Error::Slow))));
        assert!(reading.try_next().is_none());
    }
}
