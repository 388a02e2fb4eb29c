//! Reports as plain tables, for clients that only show rows.

use freshet_data::{Datum, Field, Type, Value, text};
use freshet_plan::{EventTime, Location, Relation, Role, WindowedKey};
use freshet_sql::ast::RelationKind;

use super::report::{Description, Explanation, FunctionFacts, Report, RunningQuery, Topic};
use crate::runtime::{QueryState, QueryStatus};

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub fields: Vec<Field>,
    pub rows: Vec<Vec<Value>>,
}

/// A Rust value that a table can hold.
trait Cell {
    const TYPE: Type;
    fn datum(&self) -> Datum<'_>;
}

impl Cell for String {
    const TYPE: Type = Type::String;
    fn datum(&self) -> Datum<'_> {
        Datum::Str(self)
    }
}

impl Cell for bool {
    const TYPE: Type = Type::Boolean;
    fn datum(&self) -> Datum<'_> {
        Datum::Bool(*self)
    }
}

impl Cell for u64 {
    const TYPE: Type = Type::BigInt;
    fn datum(&self) -> Datum<'_> {
        Datum::Int(i64::try_from(*self).unwrap_or(i64::MAX))
    }
}

impl<C: Cell> Cell for Option<C> {
    const TYPE: Type = C::TYPE;
    fn datum(&self) -> Datum<'_> {
        self.as_ref().map_or(Datum::Null, C::datum)
    }
}

/// Builds a table with a row for each item, one column at a time.
struct Columns<'a, T> {
    items: &'a [T],
    table: Table,
}

fn over<T>(items: &[T]) -> Columns<'_, T> {
    Columns { items, table: Table { fields: Vec::new(), rows: vec![Vec::new(); items.len()] } }
}

impl<T> Columns<'_, T> {
    fn column<C: Cell>(mut self, name: &str, cell: impl Fn(&T) -> C) -> Self {
        self.table.fields.push(Field::new(name, C::TYPE));
        for (row, item) in self.table.rows.iter_mut().zip(self.items) {
            row.push(cell(item).datum().into());
        }
        self
    }
}

impl Report {
    pub fn table(&self) -> Table {
        match self {
            Self::Relations(_, entries) => {
                let relations: Vec<_> = entries.iter().map(|entry| &entry.relation).collect();
                over(&relations)
                    .column("NAME", |relation| relation.name.clone())
                    .column("STORED_IN", |relation| place(relation))
                    .column("KEY_FORMAT", |relation| key_format(relation))
                    .column("VALUE_FORMAT", |relation| value_format(relation))
                    .column("WINDOWED", |relation| relation.window.is_some())
                    .table
            }
            Self::Description(description) => {
                descriptions(std::slice::from_ref(description), false)
            }
            Self::Descriptions(all) => descriptions(all, true),
            Self::Queries(queries) => {
                over(queries)
                    .column("ID", |query| query.id.0.clone())
                    .column("STATE", |query| state(&query.status))
                    .column("SINK", |query| query.sink.clone())
                    .column("TOPIC", |query| query.sink_topic.clone())
                    .column("STATEMENT", |query| query.statement.clone())
                    .table
            }
            Self::Watermarks(statuses) => watermarks(statuses),
            Self::Cluster(members) => {
                over(members)
                    .column("MEMBER", |member| member.address.clone())
                    .column("HTTP", |member| member.http.clone())
                    .column("ROLE", |member| member.role.to_string())
                    .column("PARTITIONS", |member| member.partitions())
                    .column("LAG", |member| member.share.lag)
                    .column("STATE_BYTES", |member| member.share.state_bytes)
                    .column("MESSAGES_IN", |member| member.share.received.messages)
                    .column("BYTES_IN", |member| member.share.received.bytes)
                    .table
            }
            Self::Explanation(explanation) => {
                let lines: Vec<_> = explanation.plan.lines().collect();
                over(&lines).column("PLAN", |line| (*line).to_owned()).table
            }
            Self::Explanations(all) => explanations(all),
            Self::Topics { topics, extended } => {
                let columns = over(topics)
                    .column("NAME", |topic| topic.name.clone())
                    .column("PARTITIONS", |topic| u64::from(topic.info.partitions))
                    .column("REPLICAS", |topic| u64::from(topic.info.replicas));
                if *extended { columns.column("OFFSETS", offsets).table } else { columns.table }
            }
            Self::Properties(settings) => {
                over(settings)
                    .column("NAME", |setting| setting.name.clone())
                    .column("VALUE", |setting| setting.value.clone())
                    .column("IS_DEFAULT", |setting| setting.is_default)
                    .column("DESCRIPTION", |setting| setting.doc.to_owned())
                    .table
            }
            Self::Functions(functions) => {
                over(functions)
                    .column("NAME", |function| function.name.to_owned())
                    .column("TYPE", |function| function.kind.to_owned())
                    .column("CATEGORY", |function| function.category.to_owned())
                    .table
            }
            Self::Function(function) => function_facts(function),
            Self::Types(types) => {
                let names = over(types).column("NAME", |(name, _)| name.clone());
                names.column("TYPE", |(_, ty)| ty.to_string()).table
            }
            Self::Dashboards(all) => {
                let names = over(all).column("NAME", |dashboard| dashboard.name.clone());
                names.column("PANELS", |dashboard| dashboard.panels.len() as u64).table
            }
            Self::Indexes(indexes) => {
                let names = over(indexes).column("NAME", |index| index.name.clone());
                let tables = names.column("TABLE", |index| index.table.clone());
                tables.column("COLUMNS", |index| index.columns.join(", ")).table
            }
            Self::Variables(variables) => {
                let names = over(variables).column("NAME", |(name, _)| name.clone());
                names.column("VALUE", |(_, value)| value.clone()).table
            }
            Self::TopicAsserted { topic, exists } => {
                over(&[()]).column("TOPIC", |()| topic.clone()).column("EXISTS", |()| *exists).table
            }
            Self::SchemaAsserted { subject, id, exists } => {
                let subjects = over(&[()]).column("SUBJECT", |()| subject.clone());
                subjects.column("ID", |()| *id).column("EXISTS", |()| *exists).table
            }
        }
    }
}

fn place(relation: &Relation) -> Option<String> {
    Some(match &relation.storage.as_ref()?.location {
        Location::Topic(topic) => topic.clone(),
        Location::File { path, .. } => path.display().to_string(),
    })
}

fn key_format(relation: &Relation) -> Option<String> {
    Some(relation.storage.as_ref()?.key.as_ref()?.format.to_string())
}

fn value_format(relation: &Relation) -> Option<String> {
    Some(relation.storage.as_ref()?.value.format.to_string())
}

fn state(status: &QueryStatus) -> String {
    match &status.state {
        QueryState::Running => "RUNNING".to_owned(),
        QueryState::Paused => "PAUSED".to_owned(),
        QueryState::Failed(why) => format!("ERROR: {why}"),
    }
}

/// How many offsets a topic spans: its records, and the gaps that commits and compaction leave.
fn offsets(topic: &Topic) -> u64 {
    topic.offsets.iter().map(|offsets| offsets.stable.saturating_sub(offsets.first)).sum()
}

/// A row for each column and, where they are extended, for each further fact.
fn descriptions(all: &[Description], named: bool) -> Table {
    let mut rows = Vec::new();
    for description in all {
        let relation = &description.entry.relation;
        for (field, role) in relation.fields.iter().zip(&relation.roles) {
            let role = match (role, description.entry.kind()) {
                (Role::Key, RelationKind::Stream) => "KEY".to_owned(),
                (Role::Key, _) => "PRIMARY KEY".to_owned(),
                (Role::Value, _) => String::new(),
                (Role::Headers, _) => "HEADERS".to_owned(),
                (Role::Header(name), _) => format!("HEADER('{name}')"),
                (Role::WindowStart | Role::WindowEnd, _) => "WINDOW".to_owned(),
            };
            rows.push((&relation.name, field.name.clone(), field.ty.to_string(), role));
        }
        let facts = if description.extended { facts(description) } else { Vec::new() };
        let row = |(name, fact)| (&relation.name, format!("({name})"), String::new(), fact);
        rows.extend(facts.into_iter().map(row));
    }
    let columns =
        if named { over(&rows).column("RELATION", |row| row.0.clone()) } else { over(&rows) };
    let columns = columns.column("FIELD", |row| row.1.clone()).column("TYPE", |row| row.2.clone());
    columns.column("DETAIL", |row| row.3.clone()).table
}

fn facts(description: &Description) -> Vec<(&'static str, String)> {
    let Description { entry, readers, writers, dependents, topic, .. } = description;
    let relation = &entry.relation;
    let time = match &relation.timing.event_time {
        EventTime::Record => "the record's timestamp".to_owned(),
        EventTime::Ingress => "the clock, on ingress".to_owned(),
        EventTime::Column { field, .. } => relation.fields[*field].name.clone(),
    };
    let window = relation.window.map(|window| match window {
        WindowedKey::Tumbling { size } => format!("TUMBLING, {size} ms"),
        WindowedKey::Hopping { size } => format!("HOPPING, {size} ms"),
        WindowedKey::Session => "SESSION".to_owned(),
    });
    let query = |query: &RunningQuery| {
        let QueryStatus { rows_written, lag, .. } = query.status;
        let (id, state) = (&query.id.0, state(&query.status));
        Some(format!("{id}: {state}, {rows_written} rows written, {lag} to read"))
    };
    let facts = [
        ("stored in", place(relation)),
        ("partitions", topic.as_ref().map(|topic| topic.info.partitions.to_string())),
        ("replicas", topic.as_ref().map(|topic| topic.info.replicas.to_string())),
        ("key format", key_format(relation)),
        ("value format", value_format(relation)),
        ("event time", Some(time)),
        ("window", window),
        ("statement", Some(entry.statement.clone())),
    ];
    let facts = facts.into_iter().chain(writers.iter().map(|writer| ("written by", query(writer))));
    let facts = facts.chain(readers.iter().map(|reader| ("read by", query(reader))));
    let facts = facts.chain(dependents.iter().map(|name| ("source of", Some(name.clone()))));
    facts.filter_map(|(name, fact)| Some((name, fact?))).collect()
}

fn explanations(all: &[Explanation]) -> Table {
    let running: Vec<_> = all.iter().filter_map(|one| Some((one.running.as_ref()?, one))).collect();
    over(&running)
        .column("ID", |(query, _)| query.id.0.clone())
        .column("STATE", |(query, _)| state(&query.status))
        .column("SOURCES", |(_, explanation)| explanation.sources.join(", "))
        .column("SINK", |(query, _)| query.sink.clone())
        .column("ROWS_READ", |(query, _)| query.status.rows_read)
        .column("ROWS_WRITTEN", |(query, _)| query.status.rows_written)
        .column("SET_ASIDE", |(query, _)| query.status.set_aside.values().sum::<u64>())
        .column("LAG", |(query, _)| query.status.lag)
        .column("STATE_BYTES", |(query, _)| query.status.state_bytes)
        .column("PLAN", |(_, explanation)| explanation.plan.trim_end().to_owned())
        .table
}

fn watermarks(statuses: &[QueryStatus]) -> Table {
    let watermark = |time| match time {
        i64::MAX => "complete".to_owned(),
        time => text::timestamp(time).to_string(),
    };
    let holder = |status: &QueryStatus| {
        let holder = status.held_by.as_ref()?;
        let quiet = if holder.quiet { " (quiet)" } else { "" };
        Some(format!("{}, partition {}{quiet}", holder.source, holder.partition))
    };
    over(statuses)
        .column("QUERY", |status| status.id.0.clone())
        .column("INPUT_WATERMARK", |status| status.input_watermark.map(watermark))
        .column("OUTPUT_WATERMARK", |status| status.output_watermark.map(watermark))
        .column("HELD_BY", holder)
        .column("OLDEST_WORK_MS", |status| status.oldest_work.map(|age| age.max(0).unsigned_abs()))
        .column("OPEN_WINDOWS", |status| status.open_windows)
        .table
}

fn function_facts(function: &FunctionFacts) -> Table {
    let name = &function.name;
    let mut facts = vec![
        ("name", name.clone()),
        ("type", function.kind.to_owned()),
        ("description", function.description.clone()),
    ];
    facts.extend(
        function.example.map(|(call, result)| ("example", format!("{call} gives {result}"))),
    );
    facts.extend(function.aliases.iter().map(|alias| ("alias", (*alias).to_owned())));
    facts.extend(function.signatures.iter().map(|(parameters, returns)| {
        ("signature", format!("{name}({}) -> {returns}", parameters.join(", ")))
    }));
    facts.dedup();
    let names = over(&facts).column("PROPERTY", |(name, _)| (*name).to_owned());
    names.column("VALUE", |(_, value)| value.clone()).table
}
