//! An engine with a clock that is moved by hand, whose epochs are cut at random, and which may be
//! restarted at random with another number of workers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::{env, fs, thread};

use fastrand::Rng;
use freshet_connectors::log::{
    EmbeddedLog, Limit, Log, Offsets, Progress, Reader, Record, Result, TopicInfo, TopicSpec,
    Waker, Writer,
};
use freshet_data::Datum;
use freshet_engine::runtime::Runtime;
use freshet_engine::{Config, Engine, Outcome, Session, Topics};
use serde_json::Value;
use tempfile::TempDir;

/// An array of a row's columns.
pub type Row = Value;

/// Runs `case` with each seed.
pub fn fuzz(runs: u64, case: impl Fn(&mut Rig, &mut Rng)) {
    let number = |name| env::var(name).ok().map(|text: String| text.parse::<u64>().unwrap());
    let first = number("FRESHET_FUZZ_SEED").unwrap_or(0);
    for seed in first..first + number("FRESHET_FUZZ_RUNS").unwrap_or(runs) {
        case(&mut Rig::new(seed), &mut Rng::with_seed(seed));
    }
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// Compares two bags of rows, and shows only where they differ.
#[track_caller]
pub fn assert_same(what: &str, actual: &[Row], expected: &[Row]) {
    let mut surplus = BTreeMap::<String, i64>::new();
    for (rows, sign) in [(actual, 1), (expected, -1)] {
        rows.iter().for_each(|row| *surplus.entry(row.to_string()).or_default() += sign);
    }
    let differences = surplus.iter().filter(|(_, count)| **count != 0);
    let lines: Vec<_> = differences.map(|(row, count)| format!("{count:+} {row}")).collect();
    assert!(lines.is_empty(), "{what} has rows too many (+) or too few (-):\n{}", lines.join("\n"));
}

/// `a AS c0, b AS c1`: the names by which a [`Rig`] knows columns.
pub fn numbered(columns: &[&str]) -> String {
    let items = columns.iter().enumerate().map(|(index, column)| format!("{column} AS c{index}"));
    items.collect::<Vec<_>>().join(", ")
}

pub struct Rig {
    /// `None` during a restart.
    session: Option<Session>,
    /// Decides on restarts, for as long as the engine may have them.
    restarts: Option<Rng>,
    log: Arc<EmbeddedLog>,
    writer: Box<dyn Writer + Send>,
    directory: TempDir,
    /// All that was done, which a failure shows.
    story: Vec<String>,
}

/// A record as it is read back. Its key is raw, since that of a window is no JSON.
pub struct Written {
    pub key: Option<Vec<u8>>,
    pub value: Option<Value>,
    pub offset: u64,
}

impl Rig {
    /// The seed sets the number of workers, how much an epoch reads, and whether state is saved.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let (workers, most_bytes) = (rng.usize(1..=4), pick(&mut rng, &[1, 200, 600, 1 << 20]));
        Self::open(seed, workers, most_bytes, (seed % 3 == 1).then_some(rng))
    }

    pub fn restarting(seed: u64) -> Self {
        Self::open(seed, 2, 200, Some(Rng::with_seed(seed)))
    }

    pub fn with(seed: u64, workers: usize, most_bytes: usize) -> Self {
        Self::open(seed, workers, most_bytes, None)
    }

    fn open(seed: u64, workers: usize, most_bytes: usize, restarts: Option<Rng>) -> Self {
        let log = Arc::new(EmbeddedLog::temporary().unwrap());
        let chopped =
            Chopped { log: Arc::clone(&log), most_bytes, rng: Mutex::new(Rng::with_seed(seed)) };
        let topics = Topics::Given(Arc::new(chopped));
        let mut config = Config { workers, topics, stepped: true, ..Config::default() };
        // This cuts files. A stepped engine leaves a topic's cuts to the log.
        config.settings.set("freshet.epoch.max.bytes", &most_bytes.to_string()).unwrap();
        let directory = TempDir::new().unwrap();
        config.data_dir = restarts.is_some().then(|| directory.path().join("data"));
        let session = Some(start(config, &directory));
        let story = vec![format!("-- seed {seed}: {workers} workers, up to {most_bytes} bytes")];
        Self { session, restarts, writer: log.writer("rig").unwrap(), log, directory, story }
    }

    fn runtime(&self) -> &Runtime {
        self.session.as_ref().unwrap().engine().runtime()
    }

    fn maybe_restart(&mut self) {
        let Some(workers) =
            self.restarts.as_mut().and_then(|rng| rng.bool().then(|| rng.usize(1..=4)))
        else {
            return;
        };
        self.story.push(format!("-- restart with {workers} workers"));
        self.runtime().commit().unwrap();
        let config = self.session.take().unwrap().engine().config().clone();
        self.session = Some(start(Config { workers, ..config }, &self.directory));
    }

    /// Executes statements, and gives the rows that they show.
    #[track_caller]
    pub fn sql(&mut self, script: &str) -> Vec<Row> {
        self.story.push(format!("{script};"));
        let mut rows = Vec::new();
        for statement in freshet_sql::split(script) {
            if let Outcome::Rows(mut answer) =
                self.session.as_mut().unwrap().execute(statement).unwrap()
            {
                while let Some(batch) = answer.rows.next_batch().unwrap() {
                    rows.extend(batch.iter().map(|row| row.datums().map(to_json).collect::<Row>()));
                }
            }
        }
        rows
    }

    /// Executes a `CREATE … AS`, and gives its query's id.
    #[track_caller]
    pub fn start(&mut self, statement: &str) -> String {
        self.story.push(format!("{statement};"));
        let Outcome::Done(done) = self.session.as_mut().unwrap().execute(statement).unwrap() else {
            panic!("{statement} starts no query")
        };
        done.query.unwrap().0
    }

    pub fn create_topic(&self, name: &str, partitions: usize) {
        let spec = TopicSpec { partitions: Some(partitions as u32), ..TopicSpec::default() };
        self.log.create(name, &spec).unwrap();
    }

    /// A null value is a deletion.
    pub fn send(&mut self, topic: &str, partition: usize, time: i64, key: &Value, value: &Value) {
        self.story.push(format!("-- {topic}/{partition} at {time}: {key} {value}"));
        let text = |json: &Value| (!json.is_null()).then(|| json.to_string().into_bytes());
        let (key, value) = (text(key), text(value));
        let (key, value) = (key.as_deref(), value.as_deref());
        let record = Record { key, value, timestamp: time, ..Record::default() };
        let topic = self.writer.topic(topic).unwrap();
        self.writer.send(topic, partition as u32, &record).unwrap();
        self.writer.commit().unwrap();
    }

    pub fn write_file(&mut self, name: &str, lines: impl Iterator<Item = Value>) {
        let text: String = lines.map(|line| format!("{line}\n")).collect();
        self.story.push(format!("-- {name}:\n{text}"));
        fs::write(self.directory.path().join(name), text).unwrap();
    }

    #[track_caller]
    pub fn drain(&mut self) {
        self.story.push("-- drain".to_owned());
        self.runtime().drain().unwrap();
        self.maybe_restart();
    }

    pub fn wait(&mut self, millis: i64) {
        // A restart begins the wait for quiet partitions anew, which the models do not.
        self.restarts = None;
        self.story.push(format!("-- wait {millis} ms"));
        self.runtime().advance_clock(millis).unwrap();
    }

    pub fn now(&self) -> i64 {
        self.runtime().now()
    }

    pub fn end_input(&mut self) {
        self.restarts = None;
        self.story.push("-- end of input".to_owned());
        self.runtime().end_input().unwrap();
    }

    /// Each partition's records.
    pub fn records(&self, topic: &str) -> Vec<Vec<Written>> {
        let partitions = self.log.describe(topic).unwrap().map_or(0, |info| info.partitions);
        let read = |partition| {
            let mut reader = self.log.reader(topic, &[(partition, 0)], Arc::new(|| {})).unwrap();
            let (mut records, limit) = (Vec::new(), Limit { max_bytes: 1 << 30, end: None });
            let mut keep = |record: &Record| {
                let value = record.value.map(|value| serde_json::from_slice(value).unwrap());
                let key = record.key.map(Vec::from);
                records.push(Written { key, value, offset: record.offset });
            };
            while !reader.read(partition, limit, &mut keep).unwrap().caught_up {}
            records
        };
        (0..partitions).map(read).collect()
    }

    /// The [`numbered`] columns in a stream's topic, partition by partition.
    pub fn stream_topic(&self, name: &str) -> Vec<Row> {
        let records = self.records(&name.to_uppercase()).into_iter().flatten();
        records.map(|record| columns(&record.value.unwrap())).collect()
    }

    /// Compares the [`numbered`] columns of a table, and what a consumer makes of its topic.
    #[track_caller]
    pub fn assert_table(&mut self, name: &str, width: usize, expected: &[Row]) {
        self.assert_view(name, width, expected);
        let mut latest = BTreeMap::new();
        for (partition, records) in self.records(&name.to_uppercase()).into_iter().enumerate() {
            latest
                .extend(records.into_iter().map(|record| ((partition, record.key), record.value)));
        }
        let rows: Vec<_> = latest.values().flatten().map(columns).collect();
        assert_same(&format!("the topic of {name}"), &rows, expected);
    }

    #[track_caller]
    pub fn assert_view(&mut self, name: &str, width: usize, expected: &[Row]) {
        let names: Vec<_> = (0..width).map(|index| format!("c{index}")).collect();
        let rows = self.sql(&format!("SELECT {} FROM {name}", names.join(", ")));
        self.story.pop();
        assert_same(name, &rows, expected);
    }

    pub fn processing_log(&self) -> Vec<Value> {
        let records = self.records("default_ksql_processing_log").into_iter().flatten();
        records.filter_map(|record| record.value).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if thread::panicking() {
            println!("{}", self.story.join("\n"));
        }
    }
}

fn start(config: Config, directory: &TempDir) -> Session {
    let mut session = Engine::open(config).unwrap().session();
    session.set_directory(directory.path().into());
    session
}

fn columns(object: &Value) -> Row {
    (0..).map_while(|index| object.get(format!("C{index}")).cloned()).collect()
}

fn to_json(datum: Datum<'_>) -> Value {
    match datum {
        Datum::Null => Value::Null,
        Datum::Bool(truth) => truth.into(),
        Datum::Int(number) => number.into(),
        Datum::Str(text) => text.into(),
        Datum::List(items) => items.iter().map(to_json).collect(),
        other => panic!("no model gives {other:?}"),
    }
}

/// A log whose reads stop after a random number of bytes.
struct Chopped {
    log: Arc<EmbeddedLog>,
    most_bytes: usize,
    rng: Mutex<Rng>,
}

struct ChoppedReader {
    reader: Box<dyn Reader>,
    most_bytes: usize,
    rng: Rng,
}

impl Reader for ChoppedReader {
    fn read(
        &mut self,
        partition: u32,
        limit: Limit,
        visit: &mut dyn FnMut(&Record),
    ) -> Result<Progress> {
        let max_bytes = self.rng.usize(1..=self.most_bytes);
        self.reader.read(partition, Limit { max_bytes, ..limit }, visit)
    }
}

impl Log for Chopped {
    fn reader(&self, topic: &str, starts: &[(u32, u64)], waker: Waker) -> Result<Box<dyn Reader>> {
        let reader = self.log.reader(topic, starts, waker)?;
        let rng = self.rng.lock().unwrap().fork();
        Ok(Box::new(ChoppedReader { reader, most_bytes: self.most_bytes, rng }))
    }

    fn describe(&self, topic: &str) -> Result<Option<TopicInfo>> {
        self.log.describe(topic)
    }

    fn list(&self) -> Result<Vec<String>> {
        self.log.list()
    }

    fn create(&self, topic: &str, spec: &TopicSpec) -> Result<TopicInfo> {
        self.log.create(topic, spec)
    }

    fn delete(&self, topic: &str) -> Result<()> {
        self.log.delete(topic)
    }

    fn offsets(&self, topic: &str) -> Result<Vec<Offsets>> {
        self.log.offsets(topic)
    }

    fn writer(&self, transactional_id: &str) -> Result<Box<dyn Writer + Send>> {
        self.log.writer(transactional_id)
    }

    /// The tests' records are stamped with 1970, and must stay all the same.
    fn maintain(&self, _now: i64) -> Result<()> {
        Ok(())
    }
}
