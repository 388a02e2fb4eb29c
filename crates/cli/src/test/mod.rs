//! `freshet test`: a script on given records, one record an epoch.

mod compare;
mod files;
mod records;
mod topics;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use files::{Answer, Given, Record, Results, Source, Tick};
use freshet_connectors::log::{self, EmbeddedLog, Limit};
use freshet_data::{Field, Type};
use freshet_engine::{Config, Engine, Outcome, Session, Topics};
use freshet_formats::registry::EmbeddedRegistry;
use freshet_formats::{JsonWriter, Spelling};
use freshet_plan::{Kind, Relation, Role, Writer};
use freshet_sql::Catalog;
use freshet_sql::ast::Statement;
use records::Codec;
use serde_json::Value;
use serde_path_to_error::deserialize;

use crate::args::TestArgs;
use crate::failure::{Exit, Failure, Result};
use crate::script::Script;
use crate::{output, run, terminal};

pub fn test(args: &TestArgs) -> Result<Exit> {
    let script = Script::read(&args.sql_file)?;
    let given: Given = args.input_file.as_deref().map(files::read).transpose()?.unwrap_or_default();
    let expected: Option<Results> = args.output_file.as_deref().map(files::read).transpose()?;
    if let Some(Results { outputs: None, sources: None, queries: None }) = expected {
        return Err(Failure::failed(
            "the -o file expects nothing: give outputs, sources or queries",
        ));
    }

    let mut test = Test::start(args, &script, given)?;
    test.script(&script)?;
    test.send_inputs()?;
    let status = test.engine.runtime().close()?;
    run::set_aside(&status.set_aside);
    let (results, tables) = test.results()?;

    let mut text = match expected {
        None => serde_json::to_string_pretty(&results).expect("all keys are strings"),
        Some(expected) => {
            let differences = compare::differences(&expected, &results, &tables);
            if !differences.is_empty() {
                differences.iter().for_each(|difference| terminal::say(difference));
                let count = terminal::count(differences.len() as u64, "difference");
                return Err(Failure::failed(format_args!("{count} (- expected, + actual)")));
            }
            "The results are as expected.".into()
        }
    };
    text.push('\n');
    output::print(&mut text.into_bytes())?;
    Ok(Exit::Done)
}

struct Test {
    engine: Engine,
    session: Session,
    registry: Arc<EmbeddedRegistry>,
    /// Those that have not been sent.
    inputs: Vec<Value>,
    /// The topic and offset of each that has.
    sent: HashSet<(String, u64)>,
    answers: Vec<Answer>,
}

impl Test {
    fn start(args: &TestArgs, script: &Script, given: Given) -> Result<Self> {
        let log = Arc::new(EmbeddedLog::temporary()?);
        let registry = Arc::new(EmbeddedRegistry::default());
        for topic in &given.topics {
            topics::create(topic, &script.statements(), &*log, &registry)?;
        }
        let engine = Engine::open(Config {
            workers: args.workers,
            topics: Topics::Given(log),
            settings: args.settings.settings()?,
            registry: Some(registry.clone()),
            stepped: true,
            ..Config::default()
        })?;
        let mut session = engine.session();
        for (name, value) in &given.properties {
            session.set(name, &files::text(value))?;
        }
        let (sent, answers) = Default::default();
        Ok(Self { engine, session, registry, inputs: given.inputs, sent, answers })
    }

    fn script(&mut self, script: &Script) -> Result<()> {
        let outer = self.session.set_directory(script.directory()?);
        for text in script.statements() {
            let blame = |error| script.blame(text, error);
            let statement = self.session.parse(text).map_err(blame)?;
            if let Statement::Query(_) = statement {
                self.send_inputs()?;
            }
            match self.session.execute_parsed(&statement, text).map_err(blame)? {
                Outcome::Rows(answer) => self.answers.push(spell_answer(*answer)?),
                Outcome::RunScript(path) => self.script(&script.include(text, &path)?)?,
                _ if matches!(statement, Statement::InsertValues { .. }) => {
                    self.engine.runtime().drain()?;
                }
                _ => {}
            }
        }
        self.session.set_directory(outer);
        Ok(())
    }

    fn send_inputs(&mut self) -> Result<()> {
        let (runtime, log) = (self.engine.runtime(), self.engine.log());
        runtime.drain()?;
        let relations = self.relations();
        let mut writer = log.writer("freshet-test-inputs")?;
        for (input, number) in std::mem::take(&mut self.inputs).iter().zip(1..) {
            let blame = |why: &dyn std::fmt::Display| {
                Failure::failed(format_args!("input {number}: {why}"))
            };
            if input.get("advance_clock_ms").is_some() {
                let tick: Tick = deserialize(input).map_err(|why| blame(&why))?;
                let millis = i64::try_from(tick.advance_clock_ms).map_err(|why| blame(&why))?;
                runtime.advance_clock(millis)?;
            } else {
                let record: Record = deserialize(input).map_err(|why| blame(&why))?;
                let topic = &record.topic;
                let readers = relations.iter().filter(|relation| relation.topic() == Some(topic));
                let reader = readers.min_by_key(|relation| relation.writer != Writer::External);
                let unread = || blame(&format_args!("no stream or table has the topic {topic}"));
                let codec = Codec::new(reader.ok_or_else(unread)?, &*self.registry);
                let written = codec.write(&record).map_err(|why| blame(&why))?;
                self.sent.insert((topic.clone(), log.offsets(topic)?[0].high));
                let handle = writer.topic(topic)?;
                writer.send(handle, 0, &written.record())?;
                writer.commit()?;
            }
            runtime.drain()?;
        }
        Ok(())
    }

    fn relations(&self) -> Vec<Relation> {
        let catalog = self.engine.catalog();
        let relations = catalog.entries().map(|entry| &entry.relation);
        relations.filter(|relation| relation.id != Catalog::PROCESSING_LOG).cloned().collect()
    }

    /// What happened, and the topics that hold tables.
    fn results(mut self) -> Result<(Results, HashSet<String>)> {
        let relations = self.relations();
        // A topic is read as its query writes it, or else as its first source does.
        let mut topics = BTreeMap::new();
        for relation in &relations {
            if let Some(topic) = relation.topic()
                && (relation.writer == Writer::Query || !topics.contains_key(topic))
            {
                topics.insert(topic, relation);
            }
        }
        let mut outputs = Vec::new();
        for (topic, relation) in &topics {
            outputs.extend(self.outputs(topic, relation)?);
        }
        let results = Results {
            outputs: Some(outputs),
            sources: Some(relations.iter().map(describe).collect()),
            queries: Some(std::mem::take(&mut self.answers)),
        };
        topics.retain(|_, relation| relation.kind == Kind::Table);
        Ok((results, topics.into_keys().map(String::from).collect()))
    }

    fn outputs(&self, topic: &str, relation: &Relation) -> Result<Vec<Record>> {
        let (log, codec) = (self.engine.log(), Codec::new(relation, &*self.registry));
        let mut records = Vec::new();
        for (partition, offsets) in (0..).zip(log.offsets(topic)?) {
            let mut reader = log.reader(topic, &[(partition, offsets.first)], Arc::new(|| ()))?;
            let mut visit = |record: &log::Record<'_>| {
                if partition > 0 || !self.sent.contains(&(topic.into(), record.offset)) {
                    records.push(codec.read(topic, record));
                }
            };
            let limit = Limit { max_bytes: 1 << 20, end: None };
            while !reader.read(partition, limit, &mut visit)?.caught_up {}
        }
        let unreadable = |why| Failure::failed(format_args!("a record of {topic}: {why}"));
        records.into_iter().map(|record| record.map_err(unreadable)).collect()
    }
}

fn describe(relation: &Relation) -> Source {
    let columns = relation.fields.iter().zip(&relation.roles);
    let columns = columns.filter(|(_, role)| !matches!(role, Role::WindowStart | Role::WindowEnd));
    Source {
        name: relation.name.clone(),
        kind: if relation.kind == Kind::Table { "table" } else { "stream" }.into(),
        schema: Some(schema(columns.map(|(field, role)| (field, *role == Role::Key)))),
    }
}

fn schema<'a>(columns: impl Iterator<Item = (&'a Field, bool)>) -> String {
    let column = |(Field { name, ty }, is_key): (&Field, bool)| {
        format!("`{name}` {ty}{}", if is_key { " KEY" } else { "" })
    };
    columns.map(column).collect::<Vec<_>>().join(", ")
}

fn spell_answer(mut answer: freshet_engine::Answer) -> Result<Answer> {
    let fields = answer.rows.fields();
    let schema = Some(schema(fields.iter().zip(answer.key_marks)));
    let writer = |ty: &Type| JsonWriter::new(ty, Spelling::KsqlDb);
    let writers: Vec<_> = fields.iter().map(|field| writer(&field.ty)).collect();
    let mut rows = Vec::new();
    while let Some(batch) = answer.rows.next_batch()? {
        for row in batch.iter() {
            let values = row.datums().zip(&writers).map(|(datum, writer)| {
                let mut json = Vec::new();
                writer.write(datum, &mut json);
                serde_json::from_slice::<Value>(&json).map_err(Failure::failed)
            });
            rows.push(values.collect::<Result<_>>()?);
        }
    }
    Ok(Answer { schema, rows })
}
