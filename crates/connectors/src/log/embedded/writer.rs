//! Transactions on the embedded log.
//!
//! Records wait in memory, and past a limit in a file without a name. They get their offsets at
//! commit, so segments never hold aborted records and writers never wait on each other's.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::block::Block;
use super::catalog::{Change, Segment, Stage};
use super::failed_at;
use super::segment::Appender;
use super::store::Store;
use crate::log::{Error, ErrorKind, Record, Result, TopicHandle, TopicInfo, Writer};

const BUFFER_BYTES: usize = 16 << 20;
const MAX_RECORD_BYTES: usize = 1 << 30;

pub struct EmbeddedWriter {
    store: Arc<Store>,
    id: String,
    generation: u64,
    topics: Vec<Target>,
    buffered_bytes: usize,
    spill: Option<File>,
    /// Set once the transaction has lost records, so that it can only be aborted.
    failure: Option<Error>,
}

struct Target {
    name: String,
    info: TopicInfo,
    pending: BTreeMap<u32, Pending>,
}

/// A partition's uncommitted blocks, oldest first.
#[derive(Default)]
struct Pending {
    /// Blocks whose bytes are at a range of the spill file.
    spilled: Vec<(Block, Range<u64>)>,
    buffered: Vec<Block>,
}

impl EmbeddedWriter {
    pub fn new(store: Arc<Store>, id: &str) -> Result<Self> {
        let mut editor = store.edit()?;
        *editor.generation(id) += 1;
        let generation = *editor.generation(id);
        drop(editor);
        let (id, topics) = (id.to_owned(), Vec::new());
        Ok(Self { store, id, generation, topics, buffered_bytes: 0, spill: None, failure: None })
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.spill {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.store.segments)?),
        };
        let mut position = file.stream_position()?;
        for pending in self.topics.iter_mut().flat_map(|target| target.pending.values_mut()) {
            for mut block in pending.buffered.drain(..) {
                let bytes = mem::take(&mut block.bytes);
                file.write_all(&bytes)?;
                let start = position;
                position += bytes.len() as u64;
                pending.spilled.push((block, start..position));
            }
        }
        self.buffered_bytes = 0;
        Ok(())
    }

    fn publish(&mut self) -> Result<()> {
        let store = &*self.store;
        let mut editor = store.edit()?;
        if *editor.generation(&self.id) != self.generation {
            return Err(Error::fenced(&self.id));
        }
        let mut changes = Vec::new();
        for Target { name, info, pending } in &mut self.topics {
            for (index, pending) in mem::take(pending) {
                let catalog = store.catalog();
                let partition = catalog.partition(name, info.id, index);
                let partition = partition.ok_or_else(|| Error::unknown_topic(name))?;
                let (last, end) = (partition.segments.last().copied(), partition.end());
                drop(catalog);
                let appender = match last {
                    Some(last) if last.stage == Stage::Open => Appender::resume(store, last)?,
                    _ => Appender::create(store, end, Stage::Open)?,
                };
                let segments = pending.write(store, appender, self.spill.as_ref())?;
                changes.extend(segments.into_iter().map(|s| (&**name, Change::Put(index, s))));
            }
        }
        editor.commit(&changes)
    }
}

impl Pending {
    /// Appends the blocks, and gives each segment that grew.
    fn write<'a>(
        self,
        store: &'a Store,
        mut appender: Appender<'a>,
        spill: Option<&File>,
    ) -> Result<Vec<Segment>> {
        let spilled = self.spilled.into_iter().map(|(block, range)| {
            let mut file = spill.expect("spilled blocks have a file");
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut bytes)?;
            Ok(Block { bytes, ..block })
        });
        let mut segments = Vec::new();
        for block in spilled.chain(self.buffered.into_iter().map(Ok)) {
            let base = appender.segment.end;
            if appender.segment.is_full() {
                let next = Appender::create(store, base, Stage::Open)?;
                segments.push(mem::replace(&mut appender, next).finish()?);
            }
            appender.append(&mut block.map_err(failed_at(&store.segments))?, base)?;
        }
        segments.push(appender.finish()?);
        Ok(segments)
    }
}

impl Writer for EmbeddedWriter {
    fn topic(&mut self, name: &str) -> Result<TopicHandle> {
        let info = self.store.catalog().topic(name)?.definition.info();
        let known = self.topics.iter().position(|target| target.info.id == info.id);
        Ok(TopicHandle(known.unwrap_or_else(|| {
            self.topics.push(Target { name: name.to_owned(), info, pending: BTreeMap::new() });
            self.topics.len() - 1
        })))
    }

    fn send(&mut self, topic: TopicHandle, partition: u32, record: &Record) -> Result<()> {
        let target = &mut self.topics[topic.0];
        target.info.check_partition(&target.name, partition)?;
        if record.size() > MAX_RECORD_BYTES {
            let message = format!("a record for topic '{}' is larger than 1 GiB", target.name);
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let blocks = &mut target.pending.entry(partition).or_default().buffered;
        let block = match blocks.last_mut() {
            Some(block) if !block.is_full() => block,
            _ => blocks.push_mut(Block::default()),
        };
        let capacity = block.bytes.capacity();
        block.push(block.span, record);
        self.buffered_bytes += block.bytes.capacity() - capacity;
        if self.buffered_bytes > BUFFER_BYTES {
            let spilled = self.spill().map_err(failed_at(&self.store.segments));
            return spilled.inspect_err(|error| self.failure = Some(error.clone()));
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if self.topics.iter().any(|target| !target.pending.is_empty()) {
            self.publish().inspect_err(|error| self.failure = Some(error.clone()))?;
        }
        self.abort()
    }

    fn abort(&mut self) -> Result<()> {
        self.topics.iter_mut().for_each(|target| target.pending.clear());
        (self.buffered_bytes, self.spill, self.failure) = (0, None, None);
        Ok(())
    }
}
