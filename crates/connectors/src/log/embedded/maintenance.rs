//! Retention and compaction, by Kafka's rules. Offsets never change.

use std::collections::HashMap;
use std::mem;
use std::ops::ControlFlow;

use super::block::Block;
use super::catalog::{Change, Horizon, Partition, Segment, Stage};
use super::segment::{Appender, Scanner};
use super::store::Store;
use crate::log::{Record, Result, lock};

/// Compaction waits for this many new bytes, and for as many as it kept last time.
const MIN_DIRTY_BYTES: u64 = 64 << 10;
/// A pass takes in no further segment once its keys use about this much memory.
const KEY_BYTES: usize = 16 << 20;
const BYTES_PER_KEY: usize = 64;
/// How long a reader has to see a tombstone, at least.
const TOMBSTONE_MS: i64 = 24 * 60 * 60 * 1000;

pub fn run(store: &Store, now: i64) -> Result<()> {
    let _alone = lock(&store.maintenance);
    let topics: Vec<_> =
        store.catalog().topics.iter().map(|(name, t)| (name.clone(), t.definition)).collect();
    for (topic, definition) in &topics {
        for index in 0..definition.partitions {
            let job = Job { store, topic, id: definition.id, index };
            if let Some(retention) = definition.retention_ms {
                job.purge(now.saturating_sub(retention))?;
            }
            // Deleting a topic takes its files from under a compaction, which then has no point.
            if definition.compact
                && let Err(error) = job.compact(now)
                && job.partition().is_some()
            {
                return Err(error);
            }
        }
    }
    Ok(())
}

/// One partition's maintenance.
struct Job<'a> {
    store: &'a Store,
    topic: &'a str,
    id: u128,
    index: u32,
}

impl Job<'_> {
    fn partition(&self) -> Option<Partition> {
        self.store.catalog().partition(self.topic, self.id, self.index).cloned()
    }

    /// Drops the leading segments whose records are all older than `cutoff`.
    fn purge(&self, cutoff: i64) -> Result<()> {
        let mut editor = self.store.edit()?;
        let segments = self.partition().unwrap_or_default().segments;
        match segments.iter().take_while(|segment| segment.max_timestamp < cutoff).last() {
            Some(last) => editor.commit(&[(self.topic, Change::Purge(self.index, last.end))]),
            None => Ok(()),
        }
    }

    fn compact(&self, now: i64) -> Result<()> {
        let Some(partition) = self.close_if_dirty()? else { return Ok(()) };
        let (latest, end) = self.latest_offsets(&partition.segments)?;
        let expired = partition.horizon.filter(|h| now.saturating_sub(h.time) >= TOMBSTONE_MS);
        let tombstones_from = expired.map_or(0, |horizon| horizon.offset);

        let mut output = Output::new(self.store, partition.first)?;
        for segment in partition.segments.iter().take_while(|segment| segment.end <= end) {
            self.for_each(segment, |record| {
                let is_obsolete = record.key.is_some_and(|key| {
                    latest.get(key).is_some_and(|&offset| offset > record.offset)
                        || record.value.is_none() && record.offset < tombstones_from
                });
                if is_obsolete { Ok(()) } else { output.push(record) }
            })?;
            output.end_input(segment.end, segment.end < end)?;
        }
        let segments = output.finish()?;

        let mut editor = self.store.edit()?;
        if self.partition().is_none() {
            self.store.remove(segments.iter().map(|segment| segment.file));
            return Ok(());
        }
        let mut changes: Vec<_> =
            segments.iter().map(|&s| (self.topic, Change::Put(self.index, s))).collect();
        if expired.is_some() || partition.horizon.is_none() {
            let horizon = Horizon { offset: end, time: now };
            changes.push((self.topic, Change::Horizon(self.index, horizon)));
        }
        editor.commit(&changes)
    }

    /// If the partition is worth compacting, sends later commits to a new segment and gives it.
    fn close_if_dirty(&self) -> Result<Option<Partition>> {
        let mut editor = self.store.edit()?;
        let Some(partition) = self.partition() else { return Ok(None) };
        let bytes = |compacted: bool| -> u64 {
            let segments = partition.segments.iter();
            segments.filter(|s| (s.stage == Stage::Compacted) == compacted).map(|s| s.bytes).sum()
        };
        let is_dirty = bytes(false) >= bytes(true).max(MIN_DIRTY_BYTES);
        let Some(&last) = partition.segments.last().filter(|_| is_dirty) else { return Ok(None) };
        let closed = Segment { stage: Stage::Closed, ..last };
        editor.commit(&[(self.topic, Change::Put(self.index, closed))])?;
        Ok(Some(partition))
    }

    /// Each key's last offset among the next uncompacted segments, and where those end.
    fn latest_offsets(&self, segments: &[Segment]) -> Result<(HashMap<Vec<u8>, u64>, u64)> {
        let mut latest = HashMap::<Vec<u8>, u64>::new();
        let (mut bytes, mut end) = (0, 0);
        for segment in segments.iter().filter(|segment| segment.stage != Stage::Compacted) {
            self.for_each(segment, |record| {
                let Some(key) = record.key else { return Ok(()) };
                if let Some(offset) = latest.get_mut(key) {
                    *offset = record.offset;
                } else {
                    bytes += key.len() + BYTES_PER_KEY;
                    latest.insert(key.to_vec(), record.offset);
                }
                Ok(())
            })?;
            end = segment.end;
            if bytes >= KEY_BYTES {
                break;
            }
        }
        Ok((latest, end))
    }

    fn for_each(
        &self,
        segment: &Segment,
        mut visit: impl FnMut(&Record) -> Result<()>,
    ) -> Result<()> {
        let mut scanner = Scanner::new(self.store, segment.file);
        let file = scanner.open()?;
        let mut outcome = Ok(());
        while outcome.is_ok() && scanner.refill(&file, segment)? {
            let _ = scanner.scan(|record| {
                outcome = visit(record);
                if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
        }
        outcome
    }
}

/// The segments that a compaction writes. Each takes the place of whole segments of its input.
struct Output<'a> {
    store: &'a Store,
    finished: Vec<Segment>,
    appender: Appender<'a>,
    block: Block,
    block_base: u64,
}

impl<'a> Output<'a> {
    fn new(store: &'a Store, base: u64) -> Result<Self> {
        let appender = Appender::create(store, base, Stage::Compacted)?;
        Ok(Self {
            store,
            finished: Vec::new(),
            appender,
            block: Block::default(),
            block_base: base,
        })
    }

    fn push(&mut self, record: &Record) -> Result<()> {
        if self.block.is_full() || record.offset - self.block_base >= u64::from(u32::MAX) {
            self.start_block(record.offset)?;
        }
        self.block.push((record.offset - self.block_base) as u32, record);
        Ok(())
    }

    fn start_block(&mut self, base: u64) -> Result<()> {
        if self.block.span > 0 {
            self.appender.append(&mut mem::take(&mut self.block), self.block_base)?;
        }
        self.block_base = base;
        Ok(())
    }

    /// Notes that an input segment has ended at `end`.
    fn end_input(&mut self, end: u64, more_follow: bool) -> Result<()> {
        self.start_block(end)?;
        self.appender.segment.end = end;
        if more_follow && self.appender.segment.is_full() {
            let next = Appender::create(self.store, end, Stage::Compacted)?;
            self.finished.push(mem::replace(&mut self.appender, next).finish()?);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Segment>> {
        self.finished.push(self.appender.finish()?);
        Ok(self.finished)
    }
}
