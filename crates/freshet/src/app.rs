//! A topology that is running.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use freshet_data::{Datum, Value};
use freshet_engine::runtime::{QueryState, Runtime};
use freshet_engine::{Answer, Engine, Outcome, Topics};
use freshet_expr::{Custom, Function};
use freshet_plan::{Relation, Role, Writer};
use freshet_sql::Catalog;
use freshet_sql::ast::Statement;
use tempfile::TempDir;

use crate::rows::Rows;
use crate::topology::{ID, Recipe};
use crate::value::Shape;
use crate::{Data, Error, Result, Topology, View};

/// Where and how an application runs.
#[derive(Clone)]
pub struct Config {
    pub(crate) engine: freshet_engine::Config,
    settings: Vec<(String, String)>,
}

impl Config {
    /// An application on an embedded, temporary log. The id names its state and its own topics.
    pub fn new(application_id: &str) -> Self {
        let service_id = application_id.to_owned();
        Self {
            engine: freshet_engine::Config { service_id, ..Default::default() },
            settings: Vec::new(),
        }
    }

    /// Uses Kafka, at these `host:port` addresses separated by commas.
    ///
    /// State is kept in Kafka too, so a start under the same id goes on where the last one stood.
    pub fn kafka(mut self, brokers: &str) -> Self {
        self.engine.topics = Topics::Kafka(brokers.to_owned());
        self
    }

    /// Keeps state, and the embedded log if that is used, in a directory. On Kafka, this only
    /// saves a restart from fetching its state.
    pub fn data_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.engine.data_dir = Some(directory.into());
        self
    }

    /// The number of worker threads. The default is the number of cores.
    pub fn workers(mut self, workers: usize) -> Self {
        self.engine.workers = workers.max(1);
        self
    }

    /// Shares the work among processes, which all run this program with the same `host:port`
    /// addresses. Process 0 calls [`Topology::start`], and the others [`Topology::serve`].
    pub fn peers(mut self, addresses: &[&str], index: usize) -> Self {
        self.engine.peers = addresses.iter().map(ToString::to_string).collect();
        self.engine.index = index;
        self
    }

    /// What the peers prove to each other that they know. Without it they can meet only on loopback.
    pub fn peer_secret(mut self, secret: crate::Secret) -> Self {
        self.engine.peer_secret = Some(secret);
        self
    }

    /// Changes one of SQL's settings, such as `security.protocol`.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.to_owned(), value.to_owned()));
        self
    }
}

/// The names of an application's closures, which are registered for as long as this lives.
struct Closures(Vec<String>);

impl Closures {
    fn register(recipe: &Recipe, id: &str) -> Result<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut names = Self(Vec::new());
        for (step, closure) in &recipe.closures {
            let name = format!("{id}.{step}");
            if Function::find(&name).is_some() {
                return Err(Error::new(format_args!("{id} is already running in this process")));
            }
            closure.clone().register(&name).map_err(Error::new)?;
            names.0.push(name);
        }
        Ok(names)
    }
}

impl Drop for Closures {
    fn drop(&mut self) {
        self.0.iter().for_each(|name| Custom::unregister(name));
    }
}

/// What an engine needs for as long as it runs.
struct Support {
    closures: Closures,
    _directory: Option<TempDir>,
}

/// A running topology, for any thread. It stops when its last clone, view and subscription go.
#[derive(Clone)]
pub struct App(Arc<Running>);

struct Running {
    engine: Engine,
    views: BTreeMap<String, (Rows, Shape, Shape)>,
    /// Dropped after the engine.
    support: Support,
}

impl Topology {
    /// Starts the application, from where it stood if it has state.
    ///
    /// Fails if that state was made by a topology of other steps or types.
    pub fn start(&self, config: Config) -> Result<App> {
        let app = self.open(config)?;
        app.engine().follow().map_err(Error::engine)?;
        Ok(app)
    }

    /// Works for process 0 of the [`peers`](Config::peers), until that stops.
    pub fn serve(&self, config: Config) -> Result<()> {
        let (engine, _support) = self.prepare(config, false)?;
        on_deep_stack(|| Engine::serve(&engine).map_err(Error::engine))
    }

    pub(crate) fn open(&self, config: Config) -> Result<App> {
        let (recipe, (engine, support)) = (self.0.borrow(), self.prepare(config, true)?);
        let scripts = &recipe.scripts;
        let engine = on_deep_stack(|| {
            let engine = Engine::open(engine).map_err(Error::engine)?;
            define(&engine, scripts).map(|()| engine)
        })?;
        Ok(App(Arc::new(Running { engine, views: recipe.views.clone(), support })))
    }

    fn prepare(
        &self,
        Config { mut engine, settings }: Config,
        leads: bool,
    ) -> Result<(freshet_engine::Config, Support)> {
        if leads != (engine.index == 0) || engine.index >= engine.peers.len().max(1) {
            return Err(Error::new(
                "process 0 calls start, and each other of the peers calls serve",
            ));
        }
        let (recipe, id) = (self.0.borrow(), engine.service_id.clone());
        recipe.fault.clone().map_or(Ok(()), Err)?;
        if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            return Err(Error::new("an application id has only letters, digits, '.', '_' and '-'"));
        }
        for (name, value) in &settings {
            engine.settings.set(name, value).map_err(Error::engine)?;
        }
        // With no directory, the engine would save nothing, and repeat its output after a restart.
        let lacks_directory =
            matches!(engine.topics, Topics::Kafka(_)) && engine.data_dir.is_none();
        let temporary = lacks_directory.then(TempDir::new).transpose().map_err(Error::new)?;
        if let Some(directory) = &temporary {
            engine.data_dir = Some(directory.path().to_owned());
        }
        Ok((engine, Support { closures: Closures::register(&recipe, &id)?, _directory: temporary }))
    }
}

/// Planning recurses once for each level of a statement, and the caller's stack may be small.
fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    const STACK_BYTES: usize = 64 << 20;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread.map_err(Error::new)?.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Executes the topology's statements. Those that made the recovered state have no effect.
fn define(engine: &Engine, scripts: &[String]) -> Result<()> {
    let (mut session, id) = (engine.session(), &engine.config().service_id);
    session.define(ID, id);
    let recovered = engine.recovered().entries().map(|entry| &entry.relation);
    let recovered = recovered.filter(|relation| relation.id != Catalog::PROCESSING_LOG);
    let mut unclaimed: BTreeSet<_> = recovered.map(|relation| &*relation.name).collect();
    let changed = |name: &str| {
        Error::new(format_args!(
            "the state of {id} was made by another topology, which differs at {name}. Restore \
             that topology, or start afresh under another application id and data directory"
        ))
    };
    for text in scripts.iter().flat_map(|script| freshet_sql::split(script)) {
        let blame =
            |error| Error::new(format_args!("{}\nin: {:.300}", Error::engine(error), text.text));
        let statement = session.parse(text).map_err(blame)?;
        let name = match &statement {
            Statement::CreateSource(create) => &*create.name.name,
            Statement::CreateAs(create) => &*create.name.name,
            _ => "",
        };
        let is_old = unclaimed.remove(name);
        // A new step in place of an old one must not start beside it.
        if let Some(old) = unclaimed.first().filter(|_| !is_old && !name.is_empty()) {
            return Err(changed(old));
        }
        match session.execute_parsed(&statement, text) {
            Err(freshet_engine::Error::Refused(_)) if is_old => return Err(changed(name)),
            outcome => drop(outcome.map_err(blame)?),
        }
    }
    unclaimed.first().map_or(Ok(()), |name| Err(changed(name)))
}

impl App {
    /// A table that [`Table::name`](crate::Table::name) has named, with the same types.
    pub fn view<K: Data, V: Data>(&self, name: &str) -> Result<View<K, V>> {
        let found = self.0.views.get(&name.to_uppercase());
        let (rows, key, value) =
            found.ok_or_else(|| Error::new(format_args!("no table is named {name}")))?;
        if Shape::of::<K>()?.ty != key.ty || Shape::of::<V>()?.ty != value.ty {
            return Err(Error::new(format_args!(
                "{name} has {} keys and {} values",
                key.ty, value.ty
            )));
        }
        View::new(self, rows, key)
    }

    /// The rows of a `SELECT`. `T` is a struct of some of its columns, or its one column's type.
    pub fn query<T: Data>(&self, sql: &str) -> Result<Vec<T>> {
        let (shape, mut answer, mut all) = (Shape::of::<T>()?, self.select(sql)?, Vec::new());
        if answer.push {
            return Err(Error::new("a query with EMIT never ends; subscribe to a view"));
        }
        while let Some(batch) = answer.rows.next_batch().map_err(Error::new)? {
            for row in batch.iter() {
                all.push(shape.read_row(answer.rows.fields(), &Vec::from_iter(row.datums()))?);
            }
        }
        Ok(all)
    }

    /// Writes a record to a topic that the topology reads, and waits for its effects.
    pub fn send<K: Data, V: Data>(&self, topic: &str, key: &K, value: &V) -> Result<()> {
        self.insert(topic, key, value, None)?;
        self.runtime().commit_and_apply().map_err(Error::new)
    }

    /// Deletes a key from a topic that the topology reads as a table, and waits for the effects.
    pub fn delete<K: Data>(&self, topic: &str, key: &K) -> Result<()> {
        let (relation, row) = self.row_with_key(topic, key)?;
        self.runtime().modify(relation.id, vec![row], true).map_err(Error::new)?;
        self.runtime().commit_and_apply().map_err(Error::new)
    }

    /// Waits until all that the input topics hold now has been read, and its results committed.
    pub fn catch_up(&self) -> Result<()> {
        self.runtime().drain().map_err(Error::new)
    }

    /// The plan of each query, with the state that it keeps.
    pub fn describe(&self) -> Result<String> {
        let shown = on_deep_stack(|| {
            self.engine().session().execute("SHOW QUERIES EXTENDED").map_err(Error::engine)
        })?;
        let Outcome::Report(freshet_engine::report::Report::Explanations(queries)) = shown else {
            unreachable!("that statement explains each query")
        };
        let plans = queries
            .into_iter()
            .map(|query| format!("{}:\n{}\n", query.sink.unwrap_or_default(), query.plan));
        let prefix = self.engine().config().service_id.len() + 1;
        let steps = self.0.support.closures.0.iter().map(|name| name.to_uppercase());
        Ok(steps.fold(plans.collect(), |text: String, step| text.replace(&step, &step[prefix..])))
    }

    /// Blocks until a query or the engine fails, and says why.
    pub fn wait(&self) -> Error {
        loop {
            let queries = match self.runtime().status() {
                Ok(status) => status.queries,
                Err(failure) => return Error::new(failure),
            };
            for query in queries {
                if let QueryState::Failed(why) = query.state {
                    return Error::new(why);
                }
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// Commits what has been read, and stops. Fails if a query has.
    pub fn close(self) -> Result<()> {
        self.runtime().close().map(drop).map_err(Error::new)
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        self.0.engine.runtime()
    }

    pub(crate) fn select(&self, sql: &str) -> Result<Answer> {
        on_deep_stack(|| {
            let mut session = self.engine().session();
            session.define(ID, &self.engine().config().service_id);
            let statement = session.parse(sql.into()).map_err(Error::engine)?;
            if let Statement::Query(_) = statement
                && let Outcome::Rows(answer) =
                    session.execute_parsed(&statement, sql.into()).map_err(Error::engine)?
            {
                return Ok(*answer);
            }
            Err(Error::new("expected a SELECT; other statements belong in the topology"))
        })
    }

    pub(crate) fn relation(&self, topic: &str, writer: Writer) -> Result<Relation> {
        let catalog = self.engine().catalog();
        let mut all = catalog.entries().map(|entry| &entry.relation);
        let found =
            all.find(|relation| relation.topic() == Some(topic) && relation.writer == writer);
        let verb = if writer == Writer::Query { "write" } else { "read" };
        found
            .cloned()
            .ok_or_else(|| Error::new(format_args!("the topology does not {verb} {topic}")))
    }

    pub(crate) fn insert<K: Data, V: Data>(
        &self,
        topic: &str,
        key: &K,
        value: &V,
        time: Option<i64>,
    ) -> Result<()> {
        let (relation, mut row) = self.row_with_key(topic, key)?;
        fill(&mut row, &relation, &Role::Value, value)?;
        self.runtime().insert(relation.id, row, time).map_err(Error::new)
    }

    fn row_with_key<K: Data>(&self, topic: &str, key: &K) -> Result<(Relation, Vec<Value>)> {
        let relation = self.relation(topic, Writer::External)?;
        let mut row = vec![Value::from(Datum::Null); relation.fields.len()];
        fill(&mut row, &relation, &Role::Key, key)?;
        Ok((relation, row))
    }
}

/// Puts a key or value in the columns that have its role.
fn fill<T: Data>(row: &mut [Value], relation: &Relation, role: &Role, part: &T) -> Result<()> {
    let columns = relation.columns(role);
    let fields: Vec<_> = columns.iter().map(|&at| relation.fields[at].clone()).collect();
    let shape = Shape::of::<T>()?.held_in(&fields);
    let values = shape.columns(part, shape.fields().is_some())?;
    for (place, value) in shape.places(&fields)?.into_iter().zip(values) {
        if fields[place].ty == freshet_data::Type::Int
            && value.datum().int().is_some_and(|n| i32::try_from(n).is_err())
        {
            return Err(Error::new(format_args!("the value does not fit in {}", fields[place])));
        }
        row[columns[place]] = value;
    }
    Ok(())
}
