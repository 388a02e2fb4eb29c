//! The thread that decides: what the workers build, and what each epoch reads.
//!
//! It does one thing at a time. Tasks from the [`Runtime`](super::Runtime) run between epochs, so
//! every worker sees each change at the same point.

mod commits;
mod cursor;
mod dataflow;
mod epoch;
mod feeds;
mod files;
mod inserts;
mod opening;
mod processing_log;
mod queries;
mod recovery;
mod relations;
mod replacement;
mod report;
mod spread;
mod upkeep;
mod waiting;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use commits::Commits;
use cursor::Cursor;
pub use cursor::{Life, watermark_delay};
use dataflow::Dataflow;
use freshet_dataflow::{Blob, Chunk, DataflowId};
use freshet_plan::RelationId;
use freshet_sql::Catalog;
use inserts::Inserts;
use processing_log::ProcessingLog;
use relations::Known;
pub use spread::Gathered;
use upkeep::Upkeep;
use waiting::Waiter;
pub use waiting::{Scope, Then};

use super::committer::{Part, Saving, Target, Work};
use super::process::{Mail, Process};
use super::protocol::{Command, CursorId, Load, Report};
use super::{Failure, Progress, Result};

pub type Task = Box<dyn FnOnce(&mut Coordinator) + Send>;

pub enum Event {
    /// Runs between two epochs.
    Call(Task),
    /// Changes nothing, and so runs at any time.
    Peek(Task),
    Report(Report),
    Stop,
}

pub struct Coordinator {
    process: Arc<Process>,
    inbox: Receiver<Event>,
    tasks: VecDeque<Task>,
    relations: HashMap<RelationId, Known>,
    dataflows: BTreeMap<DataflowId, Dataflow>,
    cursors: BTreeMap<CursorId, Cursor>,
    next_id: u64,
    /// The last epoch that was cut.
    epoch: u64,
    /// Its clock.
    last_cut: i64,
    commits: Commits,
    catalog: Catalog,
    /// As they were last saved; `None` if they have changed since.
    definitions: Option<Arc<Blob>>,
    /// Inserted rows and entries of the processing log, for the next commit.
    own_output: Vec<(Target, Chunk)>,
    /// How often the engine has written to each topic.
    topic_writes: HashMap<String, u64>,
    /// The topics that `INSERT … VALUES` has written to.
    inserted: HashSet<String>,
    inserts: Inserts,
    /// The tables and key fields of the indexes that the workers keep for lookups.
    indexes: Vec<(DataflowId, Vec<usize>)>,
    waiters: Vec<Waiter>,
    /// There is a reason for an epoch besides a known backlog or a timer.
    stirred: bool,
    /// When the catalog first and last changed since the last epoch.
    changed_at: Option<(Instant, Instant)>,
    input_has_ended: bool,
    /// How many bytes the next epoch may read.
    budget: usize,
    log: ProcessingLog,
    progress: Progress,
    /// Of each worker, at the end of the last epoch.
    loads: Vec<Load>,
    stalled: Option<String>,
    unanswered_windows: u64,
    upkeep: Upkeep,
    is_closed: bool,
}

impl Coordinator {
    pub fn new(process: Arc<Process>, inbox: Receiver<Event>) -> Self {
        Self {
            inbox,
            tasks: VecDeque::new(),
            relations: HashMap::new(),
            dataflows: BTreeMap::new(),
            cursors: BTreeMap::new(),
            next_id: 0,
            epoch: 0,
            last_cut: process.now(),
            commits: Commits::new(process.processes()),
            catalog: Catalog::new(&process.config.service_id),
            definitions: None,
            own_output: Vec::new(),
            topic_writes: HashMap::new(),
            inserted: HashSet::new(),
            inserts: Inserts::default(),
            indexes: Vec::new(),
            waiters: Vec::new(),
            stirred: false,
            changed_at: None,
            input_has_ended: false,
            budget: epoch::LEAST_BUDGET,
            log: ProcessingLog::new(&process.config.service_id),
            progress: Progress::default(),
            loads: vec![Load::default(); process.all_workers()],
            stalled: None,
            unanswered_windows: 0,
            upkeep: Upkeep::new(),
            is_closed: false,
            process,
        }
    }

    pub fn run(mut self) -> Result<()> {
        let Err(reason) = self.serve();
        if reason != Failure::stopped() {
            self.process.note_failure(reason);
        }
        let failure = self.process.failure();
        self.broadcast(Command::Stop {
            failure: failure.as_ref().map(|failure| failure.0.clone()),
        });
        for client in self.dataflows.values_mut().filter_map(|dataflow| dataflow.client.take()) {
            client.end(Err(self.process.failure_or_stop()));
        }
        Ok(())
    }

    fn serve(&mut self) -> Result<std::convert::Infallible> {
        loop {
            self.release_inserts();
            while let Some(task) = self.tasks.pop_front() {
                task(self);
            }
            // A task may have waited for a commit.
            self.release_inserts();
            self.review_waiters();
            let patience = if self.is_closed { None } else { self.advance()? };
            if self.tasks.is_empty() {
                self.receive(patience)?;
            }
        }
    }

    /// Handles one event, or returns it if it answers a command. `None` waits without end.
    fn receive(&mut self, patience: Option<Duration>) -> Result<Option<Report>> {
        let event = match patience {
            Some(patience) => self.inbox.recv_timeout(patience),
            None => self.inbox.recv().map_err(RecvTimeoutError::from),
        };
        match event {
            Ok(Event::Call(task)) => self.tasks.push_back(task),
            Ok(Event::Peek(task)) => task(self),
            Ok(Event::Report(Report::Ready)) => self.stirred = true,
            Ok(Event::Report(Report::Committed { process, epoch })) => {
                self.note_commit(process, epoch)
            }
            Ok(Event::Report(Report::Saved { epoch, stored })) => {
                let part = Part {
                    commits: true,
                    saving: Some(Saving::Process(stored)),
                    ..Part::default()
                };
                drop(self.process.committer.send(Work::Part(epoch, part)));
            }
            Ok(Event::Report(Report::Stalled(reason))) => self.stalled = reason,
            Ok(Event::Report(Report::Failed(reason))) => return self.halt(Failure(reason)),
            Ok(Event::Report(answer)) => return Ok(Some(answer)),
            Ok(Event::Stop) | Err(RecvTimeoutError::Disconnected) => {
                return self.halt(Failure::stopped());
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        Ok(None)
    }

    /// Ends the coordinator, also if this happens inside a task, which cannot end it itself.
    fn halt<T>(&mut self, reason: Failure) -> Result<T> {
        let event = if reason == Failure::stopped() {
            Event::Stop
        } else {
            Event::Report(Report::Failed(reason.0.clone()))
        };
        self.process.tell_coordinator(event);
        Err(reason)
    }

    /// Sends a command, and waits for this many answers.
    fn ask(&mut self, command: Command, answers: usize) -> Result<Vec<Report>> {
        self.broadcast(command);
        let mut reports = Vec::new();
        while reports.len() < answers {
            reports.extend(self.receive(None)?);
        }
        Ok(reports)
    }

    fn broadcast(&self, command: Command) {
        let command = Arc::new(command);
        self.process
            .workers
            .iter()
            .for_each(|worker| worker.send(Mail::Command(Arc::clone(&command))));
    }

    fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id
    }

    pub fn follow(&mut self) -> Result<()> {
        self.process.follow();
        self.stirred = true;
        Ok(())
    }

    pub fn end_input(&mut self) -> Result<()> {
        self.stirred |= !std::mem::replace(&mut self.input_has_ended, true);
        Ok(())
    }

    pub fn advance_clock(&mut self, millis: i64) -> Result<()> {
        self.process.advance_clock(millis);
        self.stirred = true;
        Ok(())
    }
}
