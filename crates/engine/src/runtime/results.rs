//! A query's rows on their way to its client.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use freshet_data::{Datum, Field, unpack};
use freshet_dataflow::{Chunk, DataflowId, Leash};
use freshet_plan::Select;

use super::coordinator::Event;
use super::sorting::{Sorted, Sorter};
use super::{Failure, Result, Runtime};

/// The rows of a `SELECT`. Dropping it ends the query.
pub struct Rows {
    fields: Vec<Field>,
    source: Source,
    /// Rows to be sorted before any is shown.
    sorter: Option<Sorter>,
    skip: u64,
    left: Option<u64>,
    first_fault: FirstFault,
}

/// Why the first expression that failed in a query did.
pub(super) type FirstFault = Arc<OnceLock<String>>;

enum Source {
    Ready(Option<Sorted>),
    Live(Subscription),
}

pub(super) struct Subscription {
    receiver: Receiver<Result<Option<Chunk>>>,
    backlog: Arc<AtomicUsize>,
    leash: Arc<Leash>,
    pub first_fault: FirstFault,
    events: Sender<Event>,
    pub dataflow: Option<DataflowId>,
}

/// The coordinator's end of a [`Subscription`].
pub(super) struct Client {
    sender: Sender<Result<Option<Chunk>>>,
    backlog: Arc<AtomicUsize>,
    pub leash: Arc<Leash>,
    pub first_fault: FirstFault,
}

pub(super) fn subscribe(runtime: &Runtime) -> (Client, Subscription) {
    let (events, leash) =
        (runtime.events.clone(), Leash::new(runtime.process.query_limits.get().copied()));
    let (sender, receiver) = mpsc::channel();
    let (backlog, first_fault) = (Arc::new(AtomicUsize::new(0)), FirstFault::default());
    (
        Client {
            sender,
            backlog: Arc::clone(&backlog),
            leash: Arc::clone(&leash),
            first_fault: Arc::clone(&first_fault),
        },
        Subscription { receiver, backlog, leash, first_fault, events, dataflow: None },
    )
}

impl Client {
    /// With this many bytes unread, a query's own cursors wait for its client.
    pub const PATIENCE: usize = 8 << 20;

    pub fn backlog(&self) -> usize {
        self.backlog.load(Ordering::Relaxed)
    }

    pub fn send(&self, chunk: Chunk) {
        self.backlog.fetch_add(chunk.size(), Ordering::Relaxed);
        drop(self.sender.send(Ok(Some(chunk))));
    }

    pub fn end(self, result: Result<()>) {
        drop(self.sender.send(result.map(|()| None)));
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Some(dataflow) = self.dataflow {
            // The coordinator hears of it only between epochs, and this one may have no end.
            self.leash.pull(Failure::cancelled());
            drop(
                self.events
                    .send(Event::Call(Box::new(move |coordinator| coordinator.remove(dataflow)))),
            );
        }
    }
}

pub enum Polled {
    Rows(RowBatch),
    /// Nothing came in time.
    Pending,
    Ended,
}

pub struct RowBatch {
    chunk: Chunk,
    width: usize,
    skip: usize,
    take: usize,
}

#[derive(Clone, Copy)]
pub struct ResultRow<'a> {
    bytes: &'a [u8],
    width: usize,
    /// In a push query: the row has left its table.
    pub deleted: bool,
}

impl<'a> ResultRow<'a> {
    pub fn datums(self) -> impl Iterator<Item = Datum<'a>> {
        unpack(self.bytes).take(self.width)
    }
}

impl RowBatch {
    pub fn len(&self) -> usize {
        self.take
    }

    pub fn is_empty(&self) -> bool {
        self.take == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = ResultRow<'_>> {
        let copies = (0..self.chunk.len()).map(|index| self.chunk.get(index)).flat_map(|row| {
            let result = ResultRow { bytes: row.bytes, width: self.width, deleted: row.diff < 0 };
            std::iter::repeat_n(result, row.diff.unsigned_abs() as usize)
        });
        copies.skip(self.skip).take(self.take)
    }
}

impl Rows {
    pub(super) fn ready(select: &Select, sorted: Option<Sorted>) -> Self {
        Self::new(select, Source::Ready(sorted), None)
    }

    pub(super) fn live(select: &Select, subscription: Subscription) -> Self {
        let sorter = (!select.order_by.is_empty()).then(|| Sorter::of_stream(select));
        let first_fault = Arc::clone(&subscription.first_fault);
        Self { first_fault, ..Self::new(select, Source::Live(subscription), sorter) }
    }

    pub(super) fn with_fault(self, reason: Option<String>) -> Self {
        if let Some(reason) = reason {
            self.first_fault.get_or_init(|| reason);
        }
        self
    }

    fn new(select: &Select, source: Source, sorter: Option<Sorter>) -> Self {
        Self {
            fields: select.fields.clone(),
            source,
            sorter,
            skip: select.offset,
            left: select.limit,
            first_fault: FirstFault::default(),
        }
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// What the client should know if an expression has failed on some row so far.
    pub fn warning(&self) -> Option<String> {
        let reason = self.first_fault.get()?;
        Some(format!("{reason}; KSQL_PROCESSING_LOG has each row on which an expression failed"))
    }

    /// Whether the rows ended because of `LIMIT`.
    pub fn reached_limit(&self) -> bool {
        self.left == Some(0)
    }

    /// Waits for the next rows; `None` once there are no more.
    pub fn next_batch(&mut self) -> Result<Option<RowBatch>> {
        loop {
            match self.poll(Duration::from_secs(3600))? {
                Polled::Rows(batch) => return Ok(Some(batch)),
                Polled::Pending => {}
                Polled::Ended => return Ok(None),
            }
        }
    }

    /// Waits for the next rows, but not for longer than `patience` at a time.
    pub fn poll(&mut self, patience: Duration) -> Result<Polled> {
        while !self.reached_limit() {
            let chunk = match &mut self.source {
                Source::Ready(sorted) => sorted.as_mut().and_then(Sorted::next),
                Source::Live(subscription) => match subscription.receiver.recv_timeout(patience) {
                    Ok(chunk) => chunk?.inspect(|chunk| subscription.consumed(chunk)),
                    Err(RecvTimeoutError::Timeout) => return Ok(Polled::Pending),
                    Err(RecvTimeoutError::Disconnected) => return Err(Failure::stopped()),
                },
            };
            match (chunk, &mut self.sorter) {
                (Some(chunk), Some(sorter)) => {
                    Sorter::unpack(&chunk, |row, count| sorter.add(row, count))
                }
                (Some(chunk), None) => {
                    let batch = self.trim(chunk);
                    if !batch.is_empty() {
                        return Ok(Polled::Rows(batch));
                    }
                }
                (None, Some(_)) => {
                    self.source =
                        Source::Ready(self.sorter.take().map(|sorter| sorter.finish(Vec::new())))
                }
                (None, None) => break,
            }
        }
        self.source = Source::Ready(None);
        Ok(Polled::Ended)
    }

    fn trim(&mut self, chunk: Chunk) -> RowBatch {
        let count: u64 = (0..chunk.len()).map(|index| chunk.get(index).diff.unsigned_abs()).sum();
        let skip = self.skip.min(count);
        let take = self.left.unwrap_or(u64::MAX).min(count - skip);
        self.skip -= skip;
        self.left = self.left.map(|left| left - take);
        RowBatch { chunk, width: self.fields.len(), skip: skip as usize, take: take as usize }
    }
}

impl Subscription {
    fn consumed(&self, chunk: &Chunk) {
        let before = self.backlog.fetch_sub(chunk.size(), Ordering::Relaxed);
        if before >= Client::PATIENCE && before - chunk.size() < Client::PATIENCE {
            drop(self.events.send(Event::Report(super::protocol::Report::Ready)));
        }
    }
}
