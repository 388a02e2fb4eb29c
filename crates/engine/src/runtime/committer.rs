//! Writing a process's output, in transactions of whole epochs.
//!
//! A commit starts when the last one has ended and the commit interval has passed, and covers all
//! epochs since. Only then are their tables shown to readers. Output is kept until it is
//! committed, because a transaction that fails must be sent again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::Instant;

use freshet_connectors::file::FileSink;
use freshet_connectors::log::{self, ErrorKind, TopicHandle, Writer};
use freshet_dataflow::{Chunk, View};
use freshet_plan::RelationId;

use super::process::{Process, lock};
use super::protocol::Report;
use super::record::record_at;
use super::{Failure, Result};

/// A commit does not wait for its interval with more output than this.
const MOST_BYTES: usize = 24 << 20;
const MOST_ATTEMPTS: usize = 5;
/// Kafka fails the whole transaction of a record stamped an hour ahead of its clock, which may
/// differ from ours.
const MOST_AHEAD: i64 = 30 * 60_000;

#[derive(Clone)]
pub enum Target {
    Topic(Arc<str>),
    File(RelationId),
}

/// What one worker, or the coordinator, has made in one epoch.
#[derive(Default)]
pub struct Part {
    pub output: Vec<(Target, Chunk)>,
    /// A worker's parts of the tables that have changed, each with the worker's local index.
    pub views: Vec<(RelationId, usize, View)>,
}

pub enum Work {
    Part(u64, Part),
    CommitNow,
    OpenFile(RelationId, FileSink),
    /// Puts a file in place, and answers.
    FinishFile(RelationId, Sender<Result<()>>),
    ForgetTable(RelationId),
    ForgetTopic(String),
    Stop,
}

pub struct Committer {
    process: Arc<Process>,
    writer: Option<Box<dyn Writer + Send>>,
    topics: HashMap<Arc<str>, TopicHandle>,
    files: HashMap<RelationId, FileSink>,
    /// The parts of epochs that are not whole yet.
    arriving: BTreeMap<u64, Vec<Part>>,
    /// The parts of the open transaction, and its last epoch.
    open: Vec<Part>,
    last_epoch: Option<u64>,
    /// Why the open transaction must be sent again.
    broken: Option<log::Error>,
    views: HashMap<RelationId, Vec<Option<View>>>,
}

impl Committer {
    pub fn new(process: Arc<Process>) -> Self {
        Self {
            process,
            writer: None,
            topics: HashMap::new(),
            files: HashMap::new(),
            arriving: BTreeMap::new(),
            open: Vec::new(),
            last_epoch: None,
            broken: None,
            views: HashMap::new(),
        }
    }

    pub fn run(mut self, inbox: &Receiver<Work>) -> Result<()> {
        let mut due = Instant::now();
        loop {
            let work = match self.last_epoch {
                Some(_) => inbox.recv_timeout(due.saturating_duration_since(Instant::now())),
                None => inbox.recv().map_err(RecvTimeoutError::from),
            };
            // The coordinator cuts no epoch while much is uncommitted, so this queue is short.
            let queued: Vec<_> = work.into_iter().chain(inbox.try_iter()).collect();
            for work in queued {
                match work {
                    Work::Part(epoch, part) => self.add(epoch, part)?,
                    Work::CommitNow => due = Instant::now(),
                    Work::OpenFile(relation, file) => drop(self.files.insert(relation, file)),
                    Work::FinishFile(relation, reply) => {
                        let finished =
                            self.files.remove(&relation).map_or(Ok(()), FileSink::finish);
                        drop(reply.send(finished.map_err(Failure::of)));
                    }
                    Work::ForgetTable(relation) => {
                        self.open
                            .iter_mut()
                            .for_each(|part| part.views.retain(|view| view.0 != relation));
                        self.views.remove(&relation);
                        lock(&self.process.views).remove(&relation);
                    }
                    Work::ForgetTopic(topic) => drop(self.topics.remove(&*topic)),
                    Work::Stop => return Ok(()),
                }
            }
            let bytes: usize =
                self.open.iter().flat_map(|part| &part.output).map(|(_, chunk)| chunk.size()).sum();
            if bytes == 0 {
                self.commit()?;
            } else if Instant::now() >= due || bytes >= MOST_BYTES {
                due = Instant::now() + self.process.config.commit_interval;
                self.commit()?;
            }
        }
    }

    fn add(&mut self, epoch: u64, part: Part) -> Result<()> {
        self.arriving.entry(epoch).or_default().push(part);
        let config = &self.process.config;
        let whole = config.workers + usize::from(config.index == 0);
        while let Some(first) =
            self.arriving.first_entry().filter(|first| first.get().len() == whole)
        {
            let (epoch, parts) = first.remove_entry();
            // A worker that is cut short may have set rows aside only for that reason.
            if self.process.is_stopping() {
                continue;
            }
            for (target, chunk) in parts.iter().flat_map(|part| &part.output) {
                match target {
                    Target::Topic(topic) if self.broken.is_none() => {
                        self.broken = self.send(topic, chunk).err()
                    }
                    Target::Topic(_) => {}
                    Target::File(relation) => {
                        if let Some(file) = self.files.get_mut(relation) {
                            file.write(chunk.bytes()).map_err(Failure::of)?;
                        }
                    }
                }
            }
            self.open.extend(parts);
            self.last_epoch = Some(epoch);
        }
        Ok(())
    }

    fn send(&mut self, topic: &Arc<str>, chunk: &Chunk) -> log::Result<()> {
        let config = &self.process.config;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            empty => empty.insert(
                config.log.writer(&format!("freshet-{}-{}", config.service_id, config.index))?,
            ),
        };
        let handle = match self.topics.get(topic) {
            Some(&handle) => handle,
            None => *self.topics.entry(Arc::clone(topic)).or_insert(writer.topic(topic)?),
        };
        let latest = if config.kafka { self.process.now() + MOST_AHEAD } else { i64::MAX };
        for index in 0..chunk.len() {
            let (partition, mut record) = record_at(chunk, index);
            record.timestamp = record.timestamp.min(latest);
            writer.send(handle, partition, &record)?;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let Some(epoch) = self.last_epoch.take() else { return Ok(()) };
        let parts = std::mem::take(&mut self.open);
        let mut result = self.broken.take().map_or_else(|| self.end_transaction(), Err);
        for _ in 1..MOST_ATTEMPTS {
            if !result.as_ref().is_err_and(|error| error.kind == ErrorKind::Abortable) {
                break;
            }
            result = self.send_again(&parts);
        }
        result.map_err(|error| Failure(format!("cannot commit output: {error}")))?;
        self.publish(parts);
        self.process.report(Report::Committed { process: self.process.config.index, epoch });
        Ok(())
    }

    fn end_transaction(&mut self) -> log::Result<()> {
        self.writer.as_mut().map_or(Ok(()), |writer| writer.commit())
    }

    fn send_again(&mut self, parts: &[Part]) -> log::Result<()> {
        self.writer.as_mut().map_or(Ok(()), |writer| writer.abort())?;
        for (target, chunk) in parts.iter().flat_map(|part| &part.output) {
            if let Target::Topic(topic) = target {
                self.send(topic, chunk)?;
            }
        }
        self.end_transaction()
    }

    /// Readers see all of a commit's tables change at once.
    fn publish(&mut self, parts: Vec<Part>) {
        let mut changed = Vec::new();
        for (relation, worker, view) in parts.into_iter().flat_map(|part| part.views) {
            let views = self
                .views
                .entry(relation)
                .or_insert_with(|| vec![None; self.process.config.workers]);
            views[worker] = Some(view);
            changed.push(relation);
        }
        changed.sort_unstable();
        changed.dedup();
        let whole =
            |relation| (relation, self.views[&relation].iter().flatten().cloned().collect());
        let changed: Vec<_> = changed.into_iter().map(whole).collect();
        lock(&self.process.views).extend(changed);
    }
}
