//! What the threads of one process share.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::Thread;
use std::time::Duration;

use freshet_dataflow::{QueryLimits, View};
use freshet_plan::RelationId;

use super::committer::Work;
use super::coordinator::Event;
use super::network::Lines;
use super::protocol::{Command, Report};
use super::source_file::OpenFiles;
use super::store::Store;
use super::worker::Recent;
use super::{Failure, RuntimeConfig};

/// What a worker is sent from within its process.
pub enum Mail {
    Command(Arc<Command>),
    /// To be passed on to process 0.
    Report(Report),
}

pub struct Mailbox {
    pub sender: Sender<Mail>,
    pub thread: OnceLock<Thread>,
}

impl Mailbox {
    pub fn send(&self, mail: Mail) {
        // A worker that is gone has already reported why.
        drop(self.sender.send(mail));
        self.wake();
    }

    pub fn wake(&self) {
        self.thread.get().inspect(|thread| thread.unpark());
    }
}

pub type Views = HashMap<RelationId, Arc<[View]>>;

pub struct Process {
    pub config: RuntimeConfig,
    /// Set if state is saved.
    pub store: Option<Arc<Store>>,
    pub lines: Arc<Lines>,
    pub workers: Vec<Mailbox>,
    pub committer: Sender<Work>,
    pub recent: Mutex<Recent>,
    pub open_files: Mutex<OpenFiles>,
    /// Each table's parts on this process, as of the last commit.
    pub views: Mutex<Views>,
    /// New tables that may not have caught up with their inputs yet.
    pub filling: Mutex<HashSet<RelationId>>,
    /// Those of the epochs that this process has committed, but another may not have.
    pub staged: Mutex<VecDeque<(u64, Views)>>,
    pub query_limits: OnceLock<QueryLimits>,
    /// Set on process 0.
    coordinator: Option<Sender<Event>>,
    stepped_clock: AtomicI64,
    following: AtomicBool,
    stopping: AtomicBool,
    failure: OnceLock<Failure>,
}

/// No invariant here spans a panic, which stops the engine anyway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

fn wall_clock() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

impl Process {
    pub fn new(
        config: RuntimeConfig,
        store: Option<Store>,
        lines: Arc<Lines>,
        workers: Vec<Mailbox>,
        committer: Sender<Work>,
        coordinator: Option<Sender<Event>>,
    ) -> Self {
        Self {
            config,
            store: store.map(Arc::new),
            lines,
            workers,
            committer,
            recent: Mutex::default(),
            open_files: Mutex::default(),
            views: Mutex::default(),
            filling: Mutex::default(),
            staged: Mutex::default(),
            query_limits: OnceLock::new(),
            coordinator,
            stepped_clock: wall_clock().into(),
            following: false.into(),
            stopping: false.into(),
            failure: OnceLock::new(),
        }
    }

    pub fn processes(&self) -> usize {
        self.config.peers.len().max(1)
    }

    pub fn all_workers(&self) -> usize {
        self.processes() * self.config.workers
    }

    /// The first this many workers can reach the log.
    fn log_workers(&self) -> usize {
        if self.config.kafka { self.all_workers() } else { self.config.workers }
    }

    /// The worker that reads a partition. Topics with few do not all fall to the first.
    pub fn reader_of(&self, relation: RelationId, partition: u32) -> usize {
        (partition as usize + relation.0 as usize) % self.log_workers()
    }

    /// Shows readers the tables of the commits up to this epoch, all at once.
    pub fn show(&self, epoch: u64) {
        let mut staged = lock(&self.staged);
        let mut views = lock(&self.views);
        while let Some((_, changed)) = staged.pop_front_if(|(own, _)| *own <= epoch) {
            views.extend(changed);
        }
    }

    pub fn forget_table(&self, relation: RelationId) {
        lock(&self.staged).iter_mut().for_each(|(_, views)| drop(views.remove(&relation)));
        lock(&self.views).remove(&relation);
    }

    /// The first this many workers write to it. Saved state is committed by process 0 alone, and
    /// the output must be in the same transaction.
    pub fn writing_workers(&self) -> usize {
        if self.store.is_some() { self.config.workers } else { self.log_workers() }
    }

    pub fn now(&self) -> i64 {
        if self.config.stepped { self.stepped_clock.load(Ordering::Relaxed) } else { wall_clock() }
    }

    pub fn advance_clock(&self, millis: i64) {
        self.stepped_clock.store(self.now().saturating_add(millis), Ordering::Relaxed);
    }

    pub fn is_following(&self) -> bool {
        self.following.load(Ordering::Relaxed)
    }

    pub fn follow(&self) {
        self.following.store(true, Ordering::Relaxed);
    }

    /// Tells the coordinator, from any thread of any process.
    pub fn report(&self, report: Report) {
        match &self.coordinator {
            Some(_) => self.tell_coordinator(Event::Report(report)),
            None => self.workers[0].send(Mail::Report(report)),
        }
    }

    pub fn tell_coordinator(&self, event: Event) {
        self.coordinator.iter().zip([event]).for_each(|(sender, event)| drop(sender.send(event)));
    }

    /// Stops the engine. The first failure is the one that is shown.
    pub fn fail(&self, failure: Failure) {
        self.report(Report::Failed(failure.0.clone()));
        self.note_failure(failure);
    }

    pub fn note_failure(&self, failure: Failure) {
        self.failure.get_or_init(|| failure);
        self.begin_stop();
        self.config.seat.iter().for_each(|seat| (seat.on_failure)());
    }

    pub fn failure(&self) -> Option<Failure> {
        self.failure.get().cloned()
    }

    pub fn failure_or_stop(&self) -> Failure {
        self.failure().unwrap_or_else(Failure::stopped)
    }

    pub fn begin_stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.workers.iter().for_each(Mailbox::wake);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// Repeats `attempt` for as long as `outage` finds a reason to in its result, unless the engine
    /// stops.
    #[inline]
    pub fn outlast<T>(
        &self,
        mut attempt: impl FnMut() -> T,
        outage: impl Fn(&T) -> Option<&String>,
    ) -> T {
        let mut result = attempt();
        let mut pause = Duration::ZERO;
        while let Some(reason) = outage(&result).filter(|_| !self.is_stopping()) {
            self.report(Report::Stalled(Some(reason.clone())));
            pause = (2 * pause).clamp(Duration::from_millis(50), Duration::from_secs(1));
            std::thread::sleep(pause);
            result = attempt();
        }
        if !pause.is_zero() {
            self.report(Report::Stalled(None));
        }
        result
    }
}
