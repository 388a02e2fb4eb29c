//! A worker thread: it builds dataflows, reads its share of each epoch, and runs timely.

mod decode;
mod file;
mod install;
mod link;
mod recent;
mod sink;
mod stamping;
mod topic;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use file::FileCursor;
use freshet_connectors::log::Waker;
use freshet_dataflow::{DataflowId, Dataflows, Epoch, Inlet, Read, Rows, Tap, View};
use link::Link;
pub use recent::Recent;
use sink::Outbox;
use timely::communication::{Allocator, AllocatorBuilder};
use topic::TopicCursor;

use super::committer::{Part, Work};
use super::process::{Mail, Process, lock};
use super::protocol::{
    Command, Consumed, CursorId, CursorMark, CursorRead, Done, Feed, Flaw, InletId, Load, Report,
    Shares,
};
use super::{Failure, Result};

/// How long an epoch may wait for records that a topic is known to hold. Small epochs would cost
/// more for each record, and write more of a table's intermediate changes.
const BACKLOG_PATIENCE: Duration = Duration::from_millis(50);

struct Cursor {
    tap: Tap,
    source: Source,
}

enum Source {
    Topic(TopicCursor),
    File(FileCursor),
}

/// What a cursor needs while it reads.
pub struct Reading<'a> {
    pub process: &'a Process,
    pub epoch: Epoch,
    pub tap: &'a Tap,
    pub consumed: &'a mut Consumed,
    pub flaws: &'a mut Vec<Flaw>,
    /// Lets the dataflows take what has been sent, while it is still in the cache.
    pub step: &'a mut dyn FnMut(),
}

struct Worker {
    process: Arc<Process>,
    /// Its index within the process.
    local: usize,
    timely: timely::worker::Worker,
    link: Link,
    dataflows: Dataflows,
    cursors: BTreeMap<CursorId, Cursor>,
    inlets: HashMap<DataflowId, Vec<Rc<Inlet>>>,
    outbox: Rc<RefCell<Outbox>>,
    flaws: Vec<Flaw>,
    /// Set if the epoch ends a commit, to the dataflows whose state that saves.
    commit: Option<Vec<DataflowId>>,
    epoch: Epoch,
    /// The epoch is closed, and has not ended yet.
    ending: bool,
    /// The coordinator has been told that there is something to read.
    woken: Arc<AtomicBool>,
}

pub fn run(
    process: Arc<Process>,
    local: usize,
    allocator: AllocatorBuilder,
    inbox: Receiver<Mail>,
) -> Result<()> {
    process.workers[local].thread.get_or_init(std::thread::current);
    let allocator = match allocator {
        AllocatorBuilder::Thread(_) => Allocator::Thread(Default::default()),
        AllocatorBuilder::Process(builder) => Allocator::Process(builder.build()),
        AllocatorBuilder::Tcp(builder) => Allocator::Tcp(builder.build()),
    };
    // A worker without a timer never parks.
    let timer = Some(Instant::now());
    let mut timely = timely::worker::Worker::new(Default::default(), allocator, timer);
    let link = Link::new(&mut timely, inbox, &process);
    let mut worker = Worker {
        process,
        local,
        timely,
        link,
        dataflows: Dataflows::default(),
        cursors: BTreeMap::new(),
        inlets: HashMap::new(),
        outbox: Rc::default(),
        flaws: Vec::new(),
        commit: None,
        epoch: Epoch::default(),
        ending: false,
        woken: Arc::default(),
    };
    while worker.process.failure().is_none() || worker.link.relays() {
        while let Some(command) = worker.link.next() {
            if let Command::Stop { failure } = &*command {
                failure
                    .clone()
                    .map(Failure)
                    .into_iter()
                    .for_each(|failure| worker.process.note_failure(failure));
                // Hands the last messages to the network.
                worker.timely.step();
                return Ok(());
            }
            worker.obey(&command)?;
        }
        if worker.ending && worker.dataflows.has_ended() {
            worker.end_epoch();
        } else {
            worker.timely.step_or_park(None);
        }
    }
    Ok(())
}

impl Worker {
    fn obey(&mut self, command: &Command) -> Result<()> {
        match command {
            Command::Declare(id, fields) => self.dataflows.declare(*id, fields.clone()),
            Command::Resume { epoch, blobs } => self.resume(*epoch, blobs)?,
            Command::Install { recipe, begin, is_shadow } => {
                self.install(recipe, begin, *is_shadow)?
            }
            Command::WriteDifference { id, tables, key, destination } => {
                let sink = sink::new(*id, destination, &self.outbox, &self.process)?;
                self.dataflows.write_difference(&mut self.timely, *id, *tables, key, sink);
            }
            Command::Succeed { old, shadow, keeps_readers } => {
                self.dataflows.succeed(*old, *shadow, *keeps_readers)
            }
            Command::Remove(id) => {
                self.inlets.remove(id);
                if let Some(table) = self.dataflows.remove(&mut self.timely, *id) {
                    self.tell_committer(Work::ForgetTable(table));
                }
            }
            Command::KeepIndexes(all) => self.dataflows.keep_indexes(&mut self.timely, all),
            Command::Pause(id, paused) => self.dataflows.pause(*id, *paused),
            Command::Freeze(id) => {
                self.inlets.remove(id);
                let layout = self.dataflows.freeze(&mut self.timely, *id);
                if self.timely.index() == 0 {
                    self.link.report(Report::Frozen(layout.map(Box::new)));
                }
            }
            Command::OpenCursor { id, relation, files, starts } => {
                let source = match relation.topic() {
                    Some(_) => Source::Topic(TopicCursor::new(
                        relation,
                        starts,
                        self.timely.index(),
                        &self.process,
                        self.waker(),
                    )),
                    None => Source::File(FileCursor::new(relation, files)),
                };
                let tap = self.cursors.remove(id).map(|cursor| cursor.tap).unwrap_or_default();
                self.cursors.insert(*id, Cursor { tap, source });
            }
            Command::Decode(id, fields) => match &mut self.cursor(*id).source {
                Source::Topic(topic) => topic.decode(fields),
                Source::File(file) => file.decode(fields),
            },
            Command::CloseCursor(id) => drop(self.cursors.remove(id)),
            Command::Connect { inlet: InletId(dataflow, index), to } => {
                let inlet = Rc::clone(&self.inlets[dataflow][*index]);
                self.tap(*to).attach(&inlet);
            }
            Command::Begin { epoch, reads } => self.begin(*epoch, reads),
            Command::Close { marks, commit } => {
                self.commit.clone_from(commit);
                self.close(marks);
            }
            Command::Show(epoch) if self.answers_for_process() => self.process.show(*epoch),
            Command::Read { reads, now } if self.answers_for_process() => {
                self.read_tables(reads, *now)
            }
            Command::Show(_) | Command::Read { .. } | Command::Stop { .. } => {}
        }
        Ok(())
    }

    fn cursor(&mut self, id: CursorId) -> &mut Cursor {
        self.cursors.get_mut(&id).expect("the coordinator names only open cursors")
    }

    fn tap(&mut self, feed: Feed) -> Tap {
        match feed {
            Feed::Cursor(id) => self.cursor(id).tap.clone(),
            Feed::Stream(relation) => self.dataflows.stream(relation),
        }
    }

    /// One worker speaks for the process.
    fn tell_committer(&self, work: Work) {
        if self.local == 0 {
            drop(self.process.committer.send(work));
        }
    }

    fn waker(&self) -> Waker {
        // The log may keep a waker after its reader is gone, so this holds nothing alive.
        let (process, woken, local) =
            (Arc::downgrade(&self.process), Arc::clone(&self.woken), self.local);
        Arc::new(move || {
            let Some(process) = process.upgrade() else { return };
            process.workers[local].wake();
            if !woken.swap(true, Ordering::AcqRel) {
                process.report(Report::Ready);
            }
        })
    }

    fn begin(&mut self, epoch: Epoch, reads: &[CursorRead]) {
        self.epoch = epoch;
        self.dataflows.begin(epoch);
        self.woken.store(false, Ordering::Release);
        let deadline = Instant::now() + BACKLOG_PATIENCE;
        let share = (self.timely.index(), self.timely.peers());
        let mut report = Vec::new();
        for CursorRead { cursor: id, shares } in reads {
            let cursor = self.cursors.get_mut(id).expect("the coordinator names only open cursors");
            let mut consumed = Consumed::nothing(*id);
            let mut reading = Reading {
                process: &self.process,
                epoch,
                tap: &cursor.tap,
                consumed: &mut consumed,
                flaws: &mut self.flaws,
                step: &mut || _ = self.timely.step(),
            };
            let result = match (&mut cursor.source, shares) {
                (Source::Topic(topic), Shares::Topic { partitions, bytes_each }) => {
                    topic.read(partitions, *bytes_each, deadline, &mut reading)
                }
                (Source::File(file), Shares::Files { pieces, time }) => {
                    file.read(pieces, share, *time, &mut reading)
                }
                _ => unreachable!("a cursor is given shares of its own kind"),
            };
            consumed.failure = result.err().map(|failure| failure.0);
            report.push(consumed);
        }
        self.link.report(Report::Read(report));
    }

    fn close(&mut self, marks: &[CursorMark]) {
        for CursorMark { cursor, mark, highs } in marks {
            let cursor =
                self.cursors.get_mut(cursor).expect("the coordinator names only open cursors");
            if let Source::File(file) = &mut cursor.source {
                for chunk in file.release(highs) {
                    cursor.tap.send(&chunk);
                    self.timely.step();
                }
            }
            cursor.tap.close(self.epoch.number, *mark);
        }
        self.ending = true;
    }

    fn end_epoch(&mut self) {
        self.ending = false;
        let Outbox { output, written, results } = self.outbox.take();
        let views = self.dataflows.changed_views().into_iter();
        let views = views.map(|(table, view)| (table, self.local, view)).collect();
        let commit = self.commit.take();
        let saving = commit.as_ref().and_then(|dataflows| self.save(dataflows));
        let part = Part { commits: commit.is_some(), output, views, saving };
        drop(self.process.committer.send(Work::Part(self.epoch.number, part)));

        let mut standings = self.dataflows.standings();
        let mut faults = std::mem::take(&mut self.flaws);
        for standing in &mut standings {
            faults.extend(standing.faults.drain(..).map(|fault| {
                let record = lock(&self.process.recent).find(&fault.position);
                Flaw { dataflow: Some(standing.id), fault, record }
            }));
        }
        let load = Load {
            worker: self.timely.index(),
            state_bytes: standings.iter().map(|standing| standing.state_bytes).sum(),
            received: self.process.lines.traffic(),
        };
        self.link.report(Report::Done(Box::new(Done {
            load,
            standings,
            faults,
            written,
            results,
        })));
    }

    /// In process 0, the coordinator does.
    fn answers_for_process(&self) -> bool {
        self.local == 0 && self.process.config.index != 0
    }

    fn read_tables(&mut self, reads: &[Read], now: i64) {
        let read = |read: &Read| {
            let views = lock(&self.process.views).get(&read.relation).cloned().unwrap_or_default();
            let mut rows = Rows::default();
            let faults = View::read(&views, read, now, &mut |row, count| {
                freshet_data::Packer::row(rows.packed.buffer()).extend(row.iter().copied());
                rows.packed.seal(0, 0, count);
            });
            (rows.into(), faults)
        };
        self.link.report(Report::Rows(reads.iter().map(read).collect()));
    }
}
