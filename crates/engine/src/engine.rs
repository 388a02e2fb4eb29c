//! One engine: its log, its registry, its catalog and the runtime that the catalog mirrors.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use freshet_connectors::log::{Durability, EmbeddedLog, KafkaLog, Log};
use freshet_formats::registry::{EmbeddedRegistry, HttpRegistry, Registry};
use freshet_sql::{Catalog, Change, QueryEntry, Setting, Settings};

use crate::runtime::network::Terms;
use crate::runtime::{Credentials, Inventory, Runtime, RuntimeConfig};
use crate::service::{Member, Term};
use crate::{Error, Result, Secret, Session};

#[derive(Clone)]
pub struct Config {
    /// In each process.
    pub workers: usize,
    /// The addresses of all processes, or none if this is the only one.
    pub peers: Vec<String>,
    /// This process's place among `peers`.
    pub index: usize,
    /// Without it, peers can meet only on loopback.
    pub peer_secret: Option<Secret>,
    pub topics: Topics,
    /// Holds the catalog, the queries' state, and the embedded log and registry. Without it they
    /// last as long as the engine.
    pub data_dir: Option<PathBuf>,
    /// An `s3://` address that has the copy of the state, in place of a Kafka topic.
    pub checkpoints: Option<String>,
    /// In bytes. State that would exceed its share goes to files.
    pub memory_limit: usize,
    pub service_id: String,
    pub settings: Settings,
    /// Every file may grow, and push queries and `PRINT` go on until they are dropped.
    pub follow: bool,
    /// Takes the place of the registry that the settings name, or of the embedded one.
    pub registry: Option<Arc<dyn Registry>>,
    /// For tests: see [`RuntimeConfig::stepped`].
    pub stepped: bool,
}

/// Where topics live.
#[derive(Clone)]
pub enum Topics {
    Embedded,
    /// The brokers' `host:port`, separated by commas.
    Kafka(String),
    /// A test's log, whose topics are taken as they are whatever `PARTITIONS` says.
    Given(Arc<dyn Log>),
}

impl Default for Config {
    fn default() -> Self {
        Self {
            workers: std::thread::available_parallelism().map_or(1, NonZero::get),
            peers: Vec::new(),
            index: 0,
            peer_secret: None,
            topics: Topics::Embedded,
            data_dir: None,
            checkpoints: None,
            memory_limit: available_memory() / 5 * 3,
            service_id: "default_".to_owned(),
            settings: Settings::default(),
            follow: false,
            registry: None,
            stepped: false,
        }
    }
}

/// The machine's memory, or the container's if that is less.
fn available_memory() -> usize {
    let number = |path, key| {
        let text = std::fs::read_to_string(path).ok()?;
        text.strip_prefix(key)?.split_whitespace().next()?.parse::<usize>().ok()
    };
    let machine = number("/proc/meminfo", "MemTotal:").map(|kib| kib << 10);
    machine.into_iter().chain(number("/sys/fs/cgroup/memory.max", "")).min().unwrap_or(8 << 30)
}

impl Config {
    pub(crate) fn credentials(&self) -> Credentials {
        let log = match (&self.topics, &self.data_dir) {
            (Topics::Kafka(_), Some(_)) => "Kafka with a data directory",
            (Topics::Kafka(_), None) => "Kafka",
            _ => "the embedded log",
        };
        let terms = [
            ("version", env!("CARGO_PKG_VERSION").to_owned()),
            ("--service-id", self.service_id.clone()),
            ("--workers", self.workers.to_string()),
            ("--checkpoints", self.checkpoints.clone().unwrap_or("not given".into())),
            ("number of --peers", self.peers.len().to_string()),
            ("log", log.to_owned()),
        ];
        let terms = Terms::from(terms.map(|(name, value)| (name.to_owned(), value)));
        Credentials { secret: self.peer_secret.clone(), terms }
    }

    pub(crate) fn failure_timeout(&self) -> Duration {
        Duration::from_millis(self.settings.count(&Setting::SESSION_TIMEOUT).unwrap_or_default())
    }

    pub(crate) fn runtime(&self, term: Option<&Term>) -> Result<RuntimeConfig> {
        let interval = self.settings.count(&Setting::COMMIT_INTERVAL);
        Ok(RuntimeConfig {
            workers: self.workers,
            peers: self.peers.clone(),
            index: self.index,
            credentials: self.credentials(),
            failure_timeout: self.failure_timeout(),
            seat: term.map(|term| term.seat.clone()),
            // The log comes first: its lock keeps other engines out of the directory.
            log: term.map_or_else(|| self.open_log(), |term| Ok(Arc::clone(&term.log)))?,
            kafka: matches!(self.topics, Topics::Kafka(_)),
            registry: self.open_registry()?,
            data_dir: self.data_dir.clone(),
            checkpoints: self.checkpoints.clone(),
            memory_limit: self.memory_limit,
            service_id: self.service_id.clone(),
            commit_interval: interval.map(Duration::from_millis),
            epoch_bytes: self.settings.count(&Setting::EPOCH_BYTES).map(|bytes| bytes as usize),
            stepped: self.stepped,
        })
    }

    /// Only process 0 keeps topics and schemas of its own.
    fn own_directory(&self, name: &str) -> Option<PathBuf> {
        self.data_dir.as_ref().filter(|_| self.index == 0).map(|directory| directory.join(name))
    }

    fn open_log(&self) -> Result<Arc<dyn Log>> {
        Ok(match (&self.topics, self.own_directory("log")) {
            (Topics::Given(log), _) => Arc::clone(log),
            (Topics::Kafka(brokers), _) => {
                Arc::new(KafkaLog::connect(brokers, &self.settings.kafka_client())?)
            }
            (Topics::Embedded, Some(path)) => {
                Arc::new(EmbeddedLog::open(&path, Durability::Synced)?)
            }
            (Topics::Embedded, None) => Arc::new(EmbeddedLog::temporary()?),
        })
    }

    fn open_registry(&self) -> Result<Option<Arc<dyn Registry>>> {
        if self.registry.is_some() {
            return Ok(self.registry.clone());
        }
        let setting = |name: &str| self.settings.named(name).map(str::to_owned);
        if let Some(registry) = HttpRegistry::from_settings(&setting)? {
            return Ok(Some(Arc::new(registry)));
        }
        // No other client of Kafka could read records whose schemas only this engine knows.
        if matches!(self.topics, Topics::Kafka(_)) {
            return Ok(None);
        }
        let stored = self.own_directory("registry").map(|path| EmbeddedRegistry::open(&path));
        let stored = stored.transpose().map_err(|error| Error::Failed(error.to_string()))?;
        Ok(Some(Arc::new(stored.unwrap_or_default())))
    }
}

/// Clones share one engine, which stops when the last of them and of their sessions is dropped.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    config: Config,
    log: Arc<dyn Log>,
    registry: Option<Arc<dyn Registry>>,
    runtime: Runtime,
    catalog: RwLock<Catalog>,
    recovered: Catalog,
    /// Held from the planning of a change to its end. Readers of the catalog need not wait for it.
    changing: Mutex<()>,
    /// What sessions start from.
    settings: Mutex<Settings>,
    following: AtomicBool,
    term: Option<Term>,
}

/// The right to change the catalog.
pub(crate) struct Changer<'a> {
    shared: &'a Shared,
    _turn: MutexGuard<'a, ()>,
}

impl Engine {
    /// Starts process 0, which is the one that takes statements.
    pub fn open(config: Config) -> Result<Self> {
        Self::open_for(config, None)
    }

    pub(crate) fn open_for(config: Config, term: Option<Term>) -> Result<Self> {
        let started = config.runtime(term.as_ref())?;
        let (log, registry) = (Arc::clone(&started.log), started.registry.clone());
        let runtime = Runtime::start(started)?;
        let mut catalog = runtime.recover()?.unwrap_or_else(|| Catalog::new(&config.service_id));
        reconcile(&runtime, &mut catalog)?;
        Ok(Self(Arc::new(Shared {
            log,
            registry,
            runtime,
            recovered: catalog.clone(),
            catalog: RwLock::new(catalog),
            changing: Mutex::new(()),
            settings: Mutex::new(config.settings.clone()),
            following: AtomicBool::new(false),
            config,
            term,
        })))
    }

    /// Runs any other process, until process 0 is done.
    pub fn serve(config: &Config) -> Result<()> {
        Ok(Runtime::serve(config.runtime(None)?)?)
    }

    /// The processes of the cluster: those that work, in order, and then those that do not.
    pub fn members(&self) -> Result<Vec<Member>> {
        Ok(Member::all(self.config(), self.0.term.as_ref(), self.runtime().shares()?))
    }

    /// Whether other servers can share this engine's work.
    pub fn is_clustered(&self) -> bool {
        self.0.term.is_some()
    }

    pub fn session(&self) -> Session {
        Session::new(self.clone())
    }

    /// From now on, reads whatever arrives, and makes each `INSERT` durable before it returns.
    pub fn follow(&self) -> Result<()> {
        self.0.runtime.follow()?;
        self.0.following.store(true, Ordering::Release);
        Ok(())
    }

    pub fn is_following(&self) -> bool {
        self.0.following.load(Ordering::Acquire)
    }

    /// For draining, status and finishing. Relations and queries are changed through sessions.
    pub fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    /// No statement can change the catalog while this is held.
    pub fn catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        self.0.catalog.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The catalog as it was found when the engine started.
    pub fn recovered(&self) -> &Catalog {
        &self.0.recovered
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub fn log(&self) -> &Arc<dyn Log> {
        &self.0.log
    }

    pub fn registry(&self) -> Option<&Arc<dyn Registry>> {
        self.0.registry.as_ref()
    }

    pub(crate) fn settings(&self) -> MutexGuard<'_, Settings> {
        self.0.settings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until the changes to the catalog are durable, where each statement's are to be.
    pub fn save_changes(&self) -> Result<()> {
        let is_durable = self.0.config.data_dir.is_some() && self.is_following();
        if is_durable { Ok(self.runtime().commit()?) } else { Ok(()) }
    }

    pub(crate) fn changer(&self) -> Changer<'_> {
        let turn = self.0.changing.lock().unwrap_or_else(PoisonError::into_inner);
        Changer { shared: &self.0, _turn: turn }
    }
}

/// Completes the statement that was under way at the last commit, if one was.
fn reconcile(runtime: &Runtime, catalog: &mut Catalog) -> Result<()> {
    let Inventory { mut relations, queries: running } = runtime.inventory()?;
    for (query, _) in running.iter().filter(|(query, _)| catalog.find_query(&query.id).is_none()) {
        runtime.stop_query(&query.id)?;
    }
    relations.sort_unstable();
    relations
        .into_iter()
        .rev()
        .filter(|&id| catalog.get(id).is_none())
        .try_for_each(|id| runtime.drop_relation(id))?;
    catalog.entries().try_for_each(|entry| runtime.declare(entry.relation.clone()))?;
    for entry in catalog.queries().into_iter().cloned().collect::<Vec<_>>() {
        let (id, old) =
            (&entry.query.id, running.iter().find(|(query, _)| query.id == entry.query.id));
        if old.is_none_or(|(query, _)| *query != entry.query)
            && runtime.start_query(entry.query.clone()).is_err()
        {
            // The statement would have failed, and nobody has been told otherwise.
            catalog.apply(match old {
                Some((query, _)) => {
                    Change::PutQuery(Box::new(QueryEntry { query: query.clone(), ..entry.clone() }))
                }
                None => Change::DropQuery(id.clone()),
            });
            runtime.set_catalog(catalog.clone())?;
        } else if entry.paused != old.is_some_and(|&(_, paused)| paused) {
            if entry.paused { runtime.pause_query(id)? } else { runtime.resume_query(id)? }
        }
    }
    Ok(())
}

impl Changer<'_> {
    /// Makes changes in the runtime, then shows them in the catalog all at once. After a failure
    /// the two still agree, and no relation is left without the query that it was to have.
    pub fn apply(&self, mut changes: Vec<Change>) -> Result<()> {
        let runtime = &self.shared.runtime;
        runtime.record(changes.clone())?;
        let failure = changes
            .iter()
            .enumerate()
            .find_map(|(index, change)| Some((index, self.tell_runtime(change).err()?)));
        if let Some((index, _)) = failure {
            changes.truncate(index);
        }
        let unfilled =
            changes.pop_if(|last| failure.is_some() && matches!(last, Change::PutRelation(_)));
        let mut catalog = self.shared.catalog.write().unwrap_or_else(PoisonError::into_inner);
        changes.into_iter().for_each(|change| catalog.apply(change));
        let Some((_, error)) = failure else {
            return Ok(());
        };
        let left = catalog.clone();
        drop(catalog);
        if let Some(Change::PutRelation(entry)) = unfilled {
            self.tell_runtime(&match left.get(entry.relation.id) {
                Some(old) => Change::PutRelation(Box::new(old.clone())),
                None => Change::DropRelation(entry.relation.id),
            })?;
        }
        runtime.set_catalog(left)?;
        Err(error)
    }

    fn tell_runtime(&self, change: &Change) -> Result<()> {
        let runtime = &self.shared.runtime;
        match change {
            Change::PutRelation(entry) => runtime.declare(entry.relation.clone())?,
            Change::DropRelation(id) => runtime.drop_relation(*id)?,
            Change::PutQuery(entry) => {
                runtime.start_query(entry.query.clone())?;
                if entry.paused {
                    runtime.pause_query(&entry.query.id)?;
                }
            }
            Change::DropQuery(id) => runtime.stop_query(id)?,
            Change::SetPaused(id, true) => runtime.pause_query(id)?,
            Change::SetPaused(id, false) => runtime.resume_query(id)?,
            Change::PutFunction(_) | Change::DropFunction(_) => {}
            Change::PutIndex(_, index) => runtime.keep_table(index.relation)?,
            Change::DropIndex(_) | Change::PutDashboard(_) | Change::DropDashboard(_) => {}
            Change::PutType(..) | Change::DropType(_) | Change::SetHistory(..) => {}
        }
        Ok(())
    }
}
