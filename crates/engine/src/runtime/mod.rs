//! Running queries: workers, epochs, commits and reads.
//!
//! Process 0 has a [`coordinator`] thread, which cuts the epochs and tells every [`worker`] what
//! to build and read. Each process has a [`committer`], which writes an epoch's output and then
//! shows its tables to readers.

mod cluster;
mod committer;
mod coordinator;
pub(crate) mod network;
mod process;
mod protocol;
mod record;
mod results;
mod select;
mod sorting;
mod source_file;
mod status;
mod store;
mod watch;
mod worker;

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cluster::Threads;
use coordinator::{Coordinator, Event, Scope};
use freshet_connectors::log::Log;
use freshet_data::Value;
pub use freshet_dataflow::{Cause, QueryLimits};
use freshet_formats::registry::Registry;
use freshet_plan::{Query, QueryId, Relation, RelationId};
use freshet_sql::{Catalog, Change, Insert};
pub use network::{Credentials, Seat, Traffic};
use process::Process;
pub(crate) use process::{lock, random};
pub use results::{Polled, ResultRow, RowBatch, Rows};
pub use status::{
    Holder, Progress, QueryState, QueryStatus, SetAside, SetAsideRecord, Share, Status,
};
pub(crate) use store::Replica;
pub(crate) use store::journal::{create_topic, topic_name};
pub use watch::{Sight, Watch};

/// Why the runtime could not do what it was asked, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

impl Failure {
    pub(crate) fn of(error: impl ToString) -> Self {
        Self(error.to_string())
    }

    pub fn cancelled() -> Self {
        Self::of("the query was cancelled")
    }

    fn stopped() -> Self {
        Self::of("the engine has stopped")
    }
}

/// How soon a caller that waits notices that it is to give up.
const CANCEL_INTERVAL: Duration = Duration::from_millis(50);

type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone)]
pub struct RuntimeConfig {
    /// In each process.
    pub workers: usize,
    /// The addresses of all processes, or none if this is the only one.
    pub peers: Vec<String>,
    /// This process's place among `peers`.
    pub index: usize,
    pub credentials: Credentials,
    /// How long another process may be silent.
    pub failure_timeout: Duration,
    /// Set in a server.
    pub seat: Option<Seat>,
    pub log: Arc<dyn Log>,
    /// The log is Kafka, which every process can reach. Otherwise only process 0 uses it.
    pub kafka: bool,
    pub registry: Option<Arc<dyn Registry>>,
    /// With it, state is saved with each commit, and taken up again at the next start.
    pub data_dir: Option<PathBuf>,
    /// An `s3://` address that has the copy of the state, in place of a topic.
    pub checkpoints: Option<String>,
    /// In bytes. State that would exceed its share goes to files.
    pub memory_limit: usize,
    pub service_id: String,
    pub commit_interval: Option<Duration>,
    /// The most input that one epoch reads, if it is not left to the engine.
    pub epoch_bytes: Option<usize>,
    /// For tests: the clock moves only when it is told to, and an epoch reads one record of each
    /// partition.
    pub stepped: bool,
}

/// What the runtime has been told to keep.
pub struct Inventory {
    pub relations: Vec<RelationId>,
    /// Each with whether it is paused.
    pub queries: Vec<(Query, bool)>,
}

/// The handle to a running engine, for any thread.
///
/// Until [`follow`](Self::follow) is called nothing is read unless someone waits for it, so the
/// queries of a script start together and share their reading.
pub struct Runtime {
    events: Sender<Event>,
    process: Arc<Process>,
    threads: Mutex<Option<Threads>>,
}

impl Runtime {
    /// Starts process 0, once its peers have connected.
    pub fn start(config: RuntimeConfig) -> Result<Self> {
        let (events, inbox) = mpsc::channel();
        let (process, mut threads) = cluster::start(config, Some(events.clone()))?;
        let shared = Arc::clone(&process);
        threads.spawn("coordinator", &process, move || Coordinator::new(shared, inbox).run())?;
        Ok(Self { events, process, threads: Mutex::new(Some(threads)) })
    }

    /// Runs any other process, until process 0 is done.
    pub fn serve(config: RuntimeConfig) -> Result<()> {
        let (process, threads) = cluster::start(config, None)?;
        threads.join(&process);
        process.failure().map_or(Ok(()), Err)
    }

    /// Takes over the service, and goes on from its last commit. Tells that commit's catalog, which
    /// may be ahead of what runs. It must come first.
    pub fn recover(&self) -> Result<Option<Catalog>> {
        self.call(Coordinator::recover)
    }

    /// Notes changes to the catalog before they are made, so that every commit has them whole.
    pub fn record(&self, changes: Vec<Change>) -> Result<()> {
        self.call(|coordinator| coordinator.record(changes))
    }

    /// Takes back changes that were recorded and could not be made.
    pub fn set_catalog(&self, catalog: Catalog) -> Result<()> {
        self.call(|coordinator| coordinator.set_catalog(catalog))
    }

    pub fn inventory(&self) -> Result<Inventory> {
        self.call(|coordinator| {
            let queries = coordinator.running().map(|(_, query, paused)| (query.clone(), paused));
            Ok(Inventory { relations: coordinator.relation_ids(), queries: queries.collect() })
        })
    }

    /// Makes a relation known, or gives it a new definition for the queries that start from now.
    pub fn declare(&self, relation: Relation) -> Result<()> {
        self.call(|coordinator| coordinator.declare(relation))
    }

    /// Has a table's rows kept, and with them its indexes, even if no query reads it.
    pub fn keep_table(&self, table: RelationId) -> Result<()> {
        self.call(move |coordinator| coordinator.materialize(table).map(drop))
    }

    /// Forgets a relation that no query reads or writes.
    pub fn drop_relation(&self, relation: RelationId) -> Result<()> {
        self.call(move |coordinator| coordinator.drop_relation(relation))
    }

    /// Starts a query whose relations have been declared. If it replaces another, that goes on until
    /// this one is level with it.
    pub fn start_query(&self, query: Query) -> Result<()> {
        if !query.defines_target {
            self.open_to_writers(query.target)?;
        }
        let shadows = self.call(|coordinator| coordinator.start_query(query))?;
        let take_over = || {
            self.wait(Scope::Dataflows(shadows.clone()))?;
            let shadows = shadows.clone();
            self.call(move |coordinator| coordinator.try_take_over(&shadows))
        };
        while !shadows.is_empty() {
            match take_over() {
                Ok(true) => break,
                Ok(false) => {}
                Err(failure) => {
                    self.call(move |coordinator| {
                        coordinator.abandon(&shadows);
                        Ok(())
                    })?;
                    return Err(failure);
                }
            }
        }
        Ok(())
    }

    /// Ends a query. What it has made stays readable until its target is dropped.
    pub fn stop_query(&self, id: &QueryId) -> Result<()> {
        self.catch_up_with(id)?;
        let id = id.clone();
        self.call(move |coordinator| coordinator.stop_query(&id))
    }

    pub fn pause_query(&self, id: &QueryId) -> Result<()> {
        self.catch_up_with(id)?;
        let id = id.clone();
        self.call(move |coordinator| coordinator.pause_query(&id, true))
    }

    pub fn resume_query(&self, id: &QueryId) -> Result<()> {
        let id = id.clone();
        self.call(move |coordinator| coordinator.pause_query(&id, false))
    }

    /// Writes a row, which has a value for each of the relation's fields, with the next commit.
    /// Without a time it takes the clock's.
    pub fn insert(&self, relation: RelationId, row: Vec<Value>, time: Option<i64>) -> Result<()> {
        self.open_to_writers(relation)?;
        self.call(move |coordinator| coordinator.insert(relation, &row, time, 1))
    }

    /// Writes rows of a table, or else tombstones for their keys, all with the same commit.
    pub fn modify(&self, table: RelationId, rows: Vec<Vec<Value>>, delete: bool) -> Result<()> {
        self.open_to_writers(table)?;
        let diff = if delete { -1 } else { 1 };
        self.call(move |coordinator| {
            coordinator.all_or_none(|coordinator| {
                rows.iter().try_for_each(|row| coordinator.insert(table, row, None, diff))
            })
        })
    }

    /// Writes rows of any streams and tables, all with the same commit.
    pub fn insert_all(&self, inserts: Vec<Insert>) -> Result<()> {
        inserts.iter().try_for_each(|insert| self.open_to_writers(insert.relation))?;
        self.call(move |coordinator| {
            coordinator.all_or_none(|coordinator| {
                let mut rows = inserts.iter().flat_map(|to| to.rows.iter().map(move |r| (to, r)));
                rows.try_for_each(|(to, row)| {
                    coordinator.insert(to.relation, &row.values, row.time, 1)
                })
            })
        })
    }

    /// Waits until the rows inserted so far are committed.
    pub fn commit(&self) -> Result<()> {
        self.wait(Scope::Nothing)
    }

    /// As [`commit`](Self::commit), and waits until the queries that read those rows have
    /// committed their effect, so that any later query sees it.
    pub fn commit_and_apply(&self) -> Result<()> {
        self.wait(Scope::Inserted)
    }

    /// Waits until all inputs are read to their present end, and the results committed.
    pub fn drain(&self) -> Result<()> {
        self.wait(Scope::Everything)
    }

    /// From now on, reads whatever arrives. Push queries go on until they are dropped, and pull
    /// queries on tables no longer wait for their inputs.
    pub fn follow(&self) -> Result<()> {
        self.call(Coordinator::follow)
    }

    /// Limits the clients' queries that start from now on. Only the first call counts.
    pub fn limit_queries(&self, limits: QueryLimits) {
        self.process.query_limits.get_or_init(|| limits);
    }

    /// Says that no more input is expected, so a partition is quiet as soon as it is caught up.
    pub fn end_input(&self) -> Result<()> {
        self.call(Coordinator::end_input)
    }

    /// Moves a stepped clock.
    pub fn advance_clock(&self, millis: i64) -> Result<()> {
        self.call(move |coordinator| coordinator.advance_clock(millis))
    }

    pub fn now(&self) -> i64 {
        self.process.now()
    }

    /// Answers at once, even during an epoch.
    pub fn status(&self) -> Result<Status> {
        self.ask(Event::Peek, |coordinator| Ok(coordinator.status()))
    }

    /// What each process holds. It answers at once, even during an epoch.
    pub fn shares(&self) -> Result<Vec<Share>> {
        self.ask(Event::Peek, |coordinator| Ok(coordinator.shares()))
    }

    /// Why the engine has stopped by itself, if it has.
    pub fn failure(&self) -> Option<Failure> {
        self.process.failure()
    }

    /// Drains all inputs, then [closes](Self::close).
    pub fn finish(&self) -> Result<Status> {
        self.end_input()?;
        self.drain()?;
        self.close()
    }

    /// Commits what has been read, puts the files that queries write in place, and stops. It fails
    /// if a query has.
    pub fn close(&self) -> Result<Status> {
        self.commit()?;
        self.call(Coordinator::check)?;
        self.write_table_files()?;
        let status = self.call(Coordinator::close);
        self.stop();
        status
    }

    /// In a script, a statement that ends a query comes after the input that precedes it.
    fn catch_up_with(&self, id: &QueryId) -> Result<()> {
        if self.process.is_following() { Ok(()) } else { self.wait(Scope::Query(id.clone())) }
    }

    /// A derived stream that gets a second writer must be read from its topic.
    fn open_to_writers(&self, relation: RelationId) -> Result<()> {
        while !self.call(move |coordinator| coordinator.open_to_writers(relation))? {
            self.wait(Scope::Relations(vec![relation]))?;
        }
        Ok(())
    }

    fn wait(&self, scope: Scope) -> Result<()> {
        self.wait_unless(scope, &|| false)
    }

    fn wait_unless(&self, scope: Scope, is_cancelled: &dyn Fn() -> bool) -> Result<()> {
        // Inserted rows are in their topics before any is read, or a join could miss a table's.
        if !matches!(scope, Scope::Nothing) && !self.process.is_following() {
            self.commit()?;
        }
        let (reply, answer) = mpsc::channel();
        drop(self.events.send(Event::Call(Box::new(move |coordinator| {
            if let Err(failure) = coordinator.wait(scope, coordinator::Then::Reply(reply.clone())) {
                drop(reply.send(Err(failure)));
            }
        }))));
        loop {
            match answer.recv_timeout(CANCEL_INTERVAL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if is_cancelled() => {
                    return Err(Failure::cancelled());
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(self.process.failure_or_stop()),
            }
        }
    }

    /// Runs `task` on the coordinator, between two epochs.
    fn call<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Coordinator) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ask(Event::Call, task)
    }

    fn ask<T: Send + 'static>(
        &self,
        event: fn(coordinator::Task) -> Event,
        task: impl FnOnce(&mut Coordinator) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        let task =
            Box::new(move |coordinator: &mut Coordinator| drop(reply.send(task(coordinator))));
        // If the coordinator is gone, so is the task, and with it the sender.
        drop(self.events.send(event(task)));
        answer.recv().unwrap_or_else(|_| Err(self.process.failure_or_stop()))
    }

    /// Ends the threads, with no last commit.
    pub(crate) fn stop(&self) {
        let threads = self.threads.lock().ok().and_then(|mut threads| threads.take());
        if let Some(threads) = threads {
            self.process.begin_stop();
            drop(self.events.send(Event::Stop));
            threads.join(&self.process);
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.stop();
    }
}
