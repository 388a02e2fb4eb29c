//! One worker's partitions of a cursor on a topic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_connectors::log::{self, ErrorKind, Limit, Reader, Record, Waker};
use freshet_plan::Relation;

use super::Reading;
use super::decode::RecordDecoder;
use super::recent::Run;
use super::stamping::{Arrival, Stamper, with_required_fields};
use crate::runtime::process::{Process, lock};
use crate::runtime::protocol::{PartitionShare, Reached, Report};
use crate::runtime::{Failure, Result};

/// Read from one partition before the dataflow gets its turn.
const TURN_BYTES: usize = 128 << 10;
/// How much longer an epoch waits for the rest of a commit that it must read whole.
const COMMIT_PATIENCE: Duration = Duration::from_secs(5);

pub struct TopicCursor {
    relation: Arc<Relation>,
    /// This worker's partitions, and where each starts.
    starts: Vec<(u32, u64)>,
    waker: Waker,
    wanted: Vec<usize>,
    /// Both are made when they are first needed: a cursor that is never read costs nothing.
    reader: Option<Box<dyn Reader>>,
    decoding: Option<(RecordDecoder, Stamper)>,
    has_seen_values: bool,
    is_stalled: bool,
}

/// An engine that is meant to last waits for an outage to end.
fn outage<'e, T>(result: &'e log::Result<T>, process: &Process) -> Option<&'e String> {
    let error = result.as_ref().err().filter(|error| error.kind == ErrorKind::Unavailable);
    error.filter(|_| process.is_following() || process.store.is_some()).map(|error| &error.message)
}

impl TopicCursor {
    pub fn new(
        relation: &Arc<Relation>,
        starts: &[u64],
        worker: usize,
        process: &Process,
        waker: Waker,
    ) -> Self {
        let is_own = |start: &(u32, u64)| process.reader_of(relation.id, start.0) == worker;
        Self {
            relation: Arc::clone(relation),
            starts: (0..).zip(starts.iter().copied()).filter(is_own).collect(),
            waker,
            wanted: Vec::new(),
            reader: None,
            decoding: None,
            has_seen_values: false,
            is_stalled: false,
        }
    }

    pub fn decode(&mut self, fields: &[usize]) {
        self.wanted = with_required_fields(&self.relation, fields);
        (self.decoding, self.has_seen_values) = (None, false);
    }

    /// Reads each partition until its share is spent or it is caught up. One whose records are
    /// still on their way is waited for until `deadline`.
    pub fn read(
        &mut self,
        shares: &[PartitionShare],
        bytes_each: usize,
        deadline: Instant,
        reading: &mut Reading<'_>,
    ) -> Result<()> {
        let is_own = |share: &&PartitionShare| {
            self.starts.binary_search_by_key(&share.partition, |start| start.0).is_ok()
        };
        let mut open: Vec<_> =
            shares.iter().filter(is_own).map(|share| (share, bytes_each, share.high)).collect();
        if open.is_empty() {
            return Ok(());
        }
        let process = reading.process;
        let reader = match &mut self.reader {
            Some(reader) => reader,
            empty => {
                let topic = self.relation.topic().expect("the relation has a topic");
                let open =
                    || process.config.log.reader(topic, &self.starts, Arc::clone(&self.waker));
                empty.insert(
                    process.outlast(open, |reader| outage(reader, process)).map_err(Failure::of)?,
                )
            }
        };
        let (decoder, stamper) = match &mut self.decoding {
            Some(decoding) => decoding,
            empty => {
                let (decoder, layout) = RecordDecoder::new(&self.relation, &self.wanted, process)?;
                empty.insert((decoder, Stamper::new(&self.relation, layout)?))
            }
        };

        while !open.is_empty() {
            let bytes_before = reading.consumed.bytes;
            let (mut still_open, mut deadline) = (Vec::new(), deadline);
            let long_deadline = deadline + COMMIT_PATIENCE;
            for (share, mut budget, mut high) in open {
                let partition = share.partition;
                let mut run = Run::new(self.relation.id.0, partition);
                let mut had_records = false;
                let limit = Limit { max_bytes: budget.min(TURN_BYTES), end: share.end };
                let progress = reader.read(partition, limit, &mut |record: &Record<'_>| {
                    let Record { offset, timestamp, value, headers, .. } = *record;
                    let decoded = decoder.decode(record, stamper.rows.packed.buffer(), process);
                    self.has_seen_values |= value.is_some() && decoded.is_ok();
                    run.push(offset, value.unwrap_or_default());
                    let value = decoder.value.value(value, decoded.is_ok());
                    stamper.accept(
                        decoded,
                        &Arrival { partition, offset, timestamp, value, headers },
                        &mut high,
                        reading,
                    );
                    reading.consumed.bytes += record.size() as u64;
                    budget = budget.saturating_sub(record.size());
                    had_records = true;
                });
                if had_records {
                    lock(&process.recent).add(reading.epoch.number, run);
                    stamper.send(reading);
                }
                let reason = outage(&progress, process);
                if std::mem::replace(&mut self.is_stalled, reason.is_some()) != self.is_stalled {
                    process.report(Report::Stalled(reason.cloned()));
                }
                if self.is_stalled {
                    still_open.push((share, budget, high));
                    continue;
                }
                let progress = progress.map_err(Failure::of)?;
                let (next, end) = (progress.next, progress.end.max(share.expected));
                let caught_up = next >= share.expected && (progress.caught_up || next >= end);
                reading.consumed.partitions.push(Reached {
                    partition,
                    next,
                    end,
                    caught_up,
                    high,
                    had_records,
                    has_append_times: progress.has_append_times,
                });
                if next < share.least {
                    deadline = long_deadline;
                    still_open.push((share, budget.max(TURN_BYTES), high));
                } else if budget > 0 && !caught_up && share.end.is_none_or(|end| next < end) {
                    still_open.push((share, budget, high));
                }
            }
            open = still_open;
            let left = deadline.saturating_duration_since(Instant::now());
            if !open.is_empty() && reading.consumed.bytes == bytes_before {
                if left.is_zero() {
                    break;
                }
                // Transaction markers move a reader on without waking it.
                std::thread::park_timeout(left.min(super::BACKLOG_PATIENCE));
                (reading.step)();
            }
        }
        reading.consumed.unseen = self.has_seen_values.then(|| decoder.value.unseen());
        Ok(())
    }
}
