//! Starting and ending dataflows.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};

use freshet_data::{Position, Value};
use freshet_dataflow::{
    Cause, Change, DataflowId, Export, Mark, Rows, Spec, StageMetrics, Stamp, Standing, Wait,
};
use freshet_plan::{
    Column, Kind, Location, Node, Plan, Query, QueryId, Relation, RelationId, Select, Start, Writer,
};

use super::feeds::Appetite;
use super::report::SourceNotes;
use super::{Coordinator, Scope, Then};
use crate::runtime::committer::{Target, Work};
use crate::runtime::process::random;
use crate::runtime::protocol::{Command, Destination, Feed, InletId};
use crate::runtime::record::{Origin, RecordEncoder};
use crate::runtime::results::Client;
use crate::runtime::{Failure, Result, Status, worker};

/// A declared relation.
pub struct Known {
    pub relation: Arc<Relation>,
    /// The dataflow that makes its rows, or that keeps a stored table.
    pub dataflow: Option<DataflowId>,
    /// Dataflows that keep a stored table by its earlier definitions, for the queries of their time.
    earlier: Vec<DataflowId>,
    /// Where a derived stream's topic ended when its query began.
    pub base: Option<Vec<u64>>,
    /// A derived stream whose topic holds more than its query makes.
    pub has_other_writers: bool,
    /// For `INSERT`.
    encoder: Option<RecordEncoder>,
    pub notes: SourceNotes,
}

#[derive(Default)]
pub struct Dataflow {
    pub query: Option<Query>,
    /// What the processing log calls it; `None` if another dataflow reports the same faults.
    pub name: Option<String>,
    /// One for each of the plan's `Records`.
    pub feeds: Vec<Feed>,
    /// The dataflows whose tables it reads.
    pub tables: Vec<DataflowId>,
    /// Dataflows that exist for its sake only.
    pub helpers: Vec<DataflowId>,
    pub topic: Option<String>,
    pub client: Option<Client>,
    pub paused: bool,
    /// The query has been ended, and stands still so that its result can be read.
    pub terminated: bool,
    /// It has seen an epoch, so it may have made rows.
    pub has_run: bool,
    pub last_written: u64,
    pub rows_read: u64,
    pub rows_written: u64,
    pub set_aside: BTreeMap<Cause, u64>,
    pub marks: Option<(Mark, Mark)>,
    pub waits: Vec<Wait>,
    pub timer: Option<i64>,
    pub open_windows: u64,
    pub state_bytes: u64,
    pub stages: Vec<StageMetrics>,
    pub failure: Option<String>,
}

impl Dataflow {
    pub fn begin_standing(&mut self) {
        self.has_run = true;
        self.waits.clear();
        self.stages.clear();
        (self.marks, self.timer, self.open_windows, self.state_bytes) = (None, None, 0, 0);
    }

    pub fn add_standing(&mut self, standing: Standing) {
        let lower = |a: Mark, b: Mark| if b.watermark < a.watermark { b } else { a };
        let (input, output) = self.marks.unwrap_or((standing.input, standing.output));
        self.marks = Some((lower(input, standing.input), lower(output, standing.output)));
        self.waits.extend(standing.waits);
        self.timer = self.timer.into_iter().chain(standing.timer).min();
        self.open_windows += standing.open_windows;
        self.state_bytes += standing.state_bytes;
        self.failure = self.failure.take().or(standing.failure);
        if self.stages.is_empty() {
            self.stages = standing.stages;
        } else {
            self.stages.iter_mut().zip(&standing.stages).for_each(|(sum, stage)| sum.add(stage));
        }
    }
}

fn key_of(relation: &Relation) -> Option<Vec<usize>> {
    // A table that is written with no key has one row; a view with none may have any.
    Some(relation.key()).filter(|key| !key.is_empty() || relation.topic().is_some())
}

fn has_file(relation: &Relation) -> bool {
    relation
        .storage
        .as_ref()
        .is_some_and(|storage| matches!(storage.location, Location::File { .. }))
}

impl Coordinator {
    pub fn declare(&mut self, relation: Relation) -> Result<()> {
        let (id, relation) = (relation.id, Arc::new(relation));
        self.broadcast(Command::Declare(id, Arc::clone(&relation)));
        let known = self.relations.entry(id).or_insert_with(|| Known {
            relation: Arc::clone(&relation),
            dataflow: None,
            earlier: Vec::new(),
            base: None,
            has_other_writers: false,
            encoder: None,
            notes: Default::default(),
        });
        if *known.relation != *relation {
            if relation.writer == Writer::External {
                known.earlier.extend(known.dataflow.take());
                crate::runtime::process::lock(&self.process.views).remove(&id);
            }
            (known.relation, known.encoder) = (relation, None);
        }
        Ok(())
    }

    pub(super) fn known(&mut self, id: RelationId) -> Result<&mut Known> {
        self.relations
            .get_mut(&id)
            .ok_or_else(|| Failure::of("a stream or table was dropped while it was in use"))
    }

    pub fn drop_relation(&mut self, id: RelationId) -> Result<()> {
        let Some(known) = self.relations.get(&id) else { return Ok(()) };
        let own: Vec<_> = known.dataflow.iter().chain(&known.earlier).copied().collect();
        let (relation, reason) =
            (Arc::clone(&known.relation), format!("{} was dropped", known.relation.name));
        // Only clients' queries can still be reading it.
        for reader in self.readers_of(id, &own) {
            let client =
                self.dataflows.get_mut(&reader).and_then(|dataflow| dataflow.client.take());
            client.into_iter().for_each(|client| client.end(Err(Failure::of(&reason))));
            self.remove(reader);
        }
        own.into_iter().for_each(|dataflow| self.remove(dataflow));
        self.relations.remove(&id);
        match relation.topic() {
            Some(topic) => drop(self.process.committer.send(Work::ForgetTopic(topic.into()))),
            None if relation.writer == Writer::Query => self.finish_file(id)?,
            None => {}
        }
        Ok(())
    }

    /// The dataflows, other than its `own`, that read a relation.
    fn readers_of(&self, relation: RelationId, own: &[DataflowId]) -> Vec<DataflowId> {
        let reads = |dataflow: &Dataflow| {
            dataflow.tables.iter().any(|table| own.contains(table))
                || dataflow.feeds.iter().any(|&feed| self.source_of(feed) == relation)
        };
        self.dataflows
            .iter()
            .filter(|(id, dataflow)| !own.contains(id) && reads(dataflow))
            .map(|(&id, _)| id)
            .collect()
    }

    pub(super) fn find(&self, id: &QueryId) -> Option<DataflowId> {
        let is_it = |dataflow: &Dataflow| {
            !dataflow.terminated && dataflow.query.as_ref().is_some_and(|query| query.id == *id)
        };
        self.dataflows.iter().find(|(_, dataflow)| is_it(dataflow)).map(|(&id, _)| id)
    }

    pub fn start_query(&mut self, query: Query) -> Result<()> {
        let known = self.known(query.target)?;
        let (target, replaced) =
            (Arc::clone(&known.relation), known.dataflow.filter(|_| query.defines_target));
        if let Some(old) = replaced.filter(|_| target.kind == Kind::Table) {
            if !self.readers_of(target.id, &[old]).is_empty() {
                return Err(Failure(format!(
                    "{} cannot be replaced while other queries read it",
                    target.name
                )));
            }
            self.remove(old);
        }
        let replaced = replaced.filter(|_| target.kind == Kind::Stream);
        let destination = self.destination(&query, &target, replaced.is_some())?;
        let export = match target.kind {
            _ if !query.defines_target => Export::None,
            Kind::Stream => Export::Stream(target.id),
            Kind::Table => Export::Table(target.id),
        };
        let key = key_of(&target).filter(|_| target.kind == Kind::Table);
        let spec = Spec {
            id: DataflowId(self.new_id()),
            plan: query.plan.clone(),
            key,
            export,
            persistent: true,
            seed: random(),
        };
        let appetite = Appetite { start: query.start, bounded: false, successor_of: replaced };
        let dataflow = Dataflow {
            name: Some(query.id.0.clone()),
            topic: target.topic().map(String::from),
            has_run: replaced.is_some(),
            query: Some(query),
            ..Dataflow::default()
        };
        let id = self.install(spec, destination, dataflow, appetite)?;
        replaced.into_iter().for_each(|old| self.remove(old));
        if export != Export::None {
            self.known(target.id)?.dataflow = Some(id);
        }
        Ok(())
    }

    fn destination(
        &mut self,
        query: &Query,
        target: &Arc<Relation>,
        resumes: bool,
    ) -> Result<Option<Destination>> {
        let relation = Arc::clone(target);
        let Some(topic) = target.topic() else {
            // A table's file is written at the end, but a path that will not do is refused now.
            let file =
                (has_file(target) && !resumes).then(|| worker::open_file(target)).transpose()?;
            if target.kind == Kind::Table {
                return Ok(None);
            }
            file.into_iter().for_each(|file| {
                drop(self.process.committer.send(Work::OpenFile(target.id, file)))
            });
            return Ok(Some(Destination::File { relation }));
        };
        let offsets = self.process.config.log.offsets(topic).map_err(Failure::of)?;
        let partitions = offsets.len() as u32;
        self.check_registry(target)?;
        let origin = Origin::of(query);
        RecordEncoder::new(target, partitions, origin, &self.process)?;
        if query.defines_target && !resumes {
            self.known(target.id)?.base =
                Some(offsets.iter().map(|offsets| offsets.high).collect());
        }
        let ordered = !(query.keeps_key && self.reads_partitions_whole(&query.plan));
        Ok(Some(Destination::Topic { relation, partitions, ordered, origin }))
    }

    /// Whether each partition's rows pass through one worker, in order, and only so.
    fn reads_partitions_whole(&self, plan: &Plan) -> bool {
        match &plan.node {
            Node::Map { input, .. } => self.reads_partitions_whole(input),
            Node::Records { relation, .. } => self.relations.get(relation).is_some_and(|known| {
                let producer = known.dataflow.and_then(|id| self.dataflows[&id].query.as_ref());
                known.relation.topic().is_some()
                    && producer.is_none_or(|query| {
                        query.keeps_key && self.reads_partitions_whole(&query.plan)
                    })
            }),
            _ => false,
        }
    }

    /// Each process has an embedded registry of its own, so their schema ids would not agree.
    fn check_registry(&self, relation: &Relation) -> Result<()> {
        let encodings =
            relation.storage.iter().flat_map(|storage| storage.key.iter().chain([&storage.value]));
        match encodings.map(|encoding| encoding.format).find(|format| format.needs_registry()) {
            Some(format) if self.process.processes() > 1 && !self.process.config.kafka => {
                Err(Failure(format!(
                    "with --peers, the {format} format needs Kafka and a schema registry"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Builds a dataflow and all that it needs, or else nothing.
    pub(super) fn install(
        &mut self,
        spec: Spec,
        destination: Option<Destination>,
        mut dataflow: Dataflow,
        appetite: Appetite,
    ) -> Result<DataflowId> {
        dataflow.tables = self.materialize_tables(&spec.plan)?;
        let id = spec.id;
        let inputs = self.choose_feeds(&spec.plan, &mut dataflow, appetite);
        let inputs = inputs.inspect_err(|_| {
            dataflow.helpers.drain(..).for_each(|helper| self.remove(helper));
            self.close_unread_cursors();
        })?;
        self.broadcast(Command::Install { spec: Box::new(spec), destination });
        dataflow.feeds = inputs.iter().map(|(feed, _)| *feed).collect();
        self.dataflows.insert(id, dataflow);
        for (index, (feed, fields)) in inputs.into_iter().enumerate() {
            self.connect(InletId(id, index), feed, fields);
        }
        self.stirred = true;
        Ok(id)
    }

    /// Makes sure that the tables which a plan reads are kept. Tells the dataflows that keep them.
    pub fn materialize_tables(&mut self, plan: &Plan) -> Result<Vec<DataflowId>> {
        let mut tables = Vec::new();
        plan.visit(&mut |plan| {
            if let Node::Table { relation, .. } = plan.node {
                tables.push(relation);
            }
        });
        tables.into_iter().map(|table| self.materialize(table)).collect()
    }

    fn materialize(&mut self, table: RelationId) -> Result<DataflowId> {
        let known = self.known(table)?;
        if let Some(dataflow) = known.dataflow {
            return Ok(dataflow);
        }
        let relation = Arc::clone(&known.relation);
        let columns = (0..relation.fields.len())
            .map(Column::Field)
            .chain([Column::Partition, Column::Offset]);
        let place =
            [("ROWPARTITION", freshet_data::Type::Int), ("ROWOFFSET", freshet_data::Type::BigInt)];
        let fields =
            [&relation.fields[..], &place.map(|(name, ty)| freshet_data::Field::new(name, ty))]
                .concat();
        let records =
            Node::Records { relation: table, columns: columns.collect(), from_topic: true };
        let input = Box::new(Plan { node: records, fields: fields.clone() });
        let plan = Plan {
            node: Node::Upsert { input, key: relation.key(), ttl: relation.timing.state_ttl },
            fields,
        };
        let (id, export) = (DataflowId(self.new_id()), Export::StoredTable(table));
        let spec =
            Spec { id, plan, key: Some(relation.key()), export, persistent: true, seed: random() };
        let dataflow = Dataflow { name: Some(relation.name.clone()), ..Dataflow::default() };
        self.install(spec, None, dataflow, Appetite::all())?;
        self.known(table)?.dataflow = Some(id);
        Ok(id)
    }

    /// An id for a result that has no name. These count down, and declared ones up.
    pub(super) fn private_relation(id: DataflowId) -> RelationId {
        RelationId(u32::MAX - (id.0 % u64::from(u32::MAX / 2)) as u32)
    }

    fn start_select(&mut self, select: Select, client: Option<Client>) -> Result<DataflowId> {
        let id = DataflowId(self.new_id());
        let export =
            if client.is_some() { Export::None } else { Export::Table(Self::private_relation(id)) };
        let destination = client.is_some().then_some(Destination::Client);
        let start = if select.push { select.start } else { Start::Earliest };
        let appetite = Appetite { start, bounded: !select.push, successor_of: None };
        let spec = Spec {
            id,
            plan: select.plan,
            key: select.key,
            export,
            persistent: select.push,
            seed: random(),
        };
        self.install(
            spec,
            destination,
            Dataflow { name: Some("SELECT".into()), client, ..Dataflow::default() },
            appetite,
        )
    }

    /// Starts a query whose rows go to its client as they are made.
    pub fn start_feed(&mut self, select: Select, client: Client) -> Result<DataflowId> {
        let ends = !(select.push && self.process.is_following());
        let id = self.start_select(select, Some(client))?;
        if ends {
            self.wait(Scope::Dataflow(id), Then::EndFeed(id)).inspect_err(|_| self.remove(id))?;
        }
        Ok(id)
    }

    /// Starts a pull query whose result is a table, to be read once it is complete.
    pub fn start_table(&mut self, select: Select) -> Result<(DataflowId, RelationId)> {
        self.start_select(select, None).map(|id| (id, Self::private_relation(id)))
    }

    pub fn stages(&self, id: DataflowId) -> Vec<StageMetrics> {
        self.dataflows.get(&id).map(|dataflow| dataflow.stages.clone()).unwrap_or_default()
    }

    pub fn remove(&mut self, id: DataflowId) {
        let Some(dataflow) = self.dataflows.remove(&id) else { return };
        self.broadcast(Command::Remove(id));
        self.cursors
            .values_mut()
            .for_each(|cursor| cursor.readers.retain(|inlet, _| inlet.0 != id));
        dataflow.helpers.into_iter().for_each(|helper| self.remove(helper));
        self.close_unread_cursors();
    }

    pub fn stop_query(&mut self, query: &QueryId) -> Result<()> {
        let Some(id) = self.find(query) else { return Ok(()) };
        if !self.dataflows[&id].query.as_ref().is_some_and(|query| query.defines_target) {
            self.remove(id);
            return Ok(());
        }
        self.freeze(id);
        self.dataflows.entry(id).and_modify(|dataflow| dataflow.terminated = true);
        Ok(())
    }

    pub fn pause_query(&mut self, query: &QueryId, paused: bool) -> Result<()> {
        match self.find(query) {
            Some(id) if self.dataflows[&id].paused != paused => self.set_paused(id, paused),
            _ => Ok(()),
        }
    }

    /// With a negative `diff`, writes a tombstone for the row's key.
    pub fn insert(
        &mut self,
        id: RelationId,
        row: &[Value],
        time: Option<i64>,
        diff: i64,
    ) -> Result<()> {
        let process = Arc::clone(&self.process);
        // Rows without a key take the partitions in turn.
        let position = Position { partition: self.new_id() as u32, ..Position::MIN };
        let known = self.known(id)?;
        let relation = Arc::clone(&known.relation);
        let topic = relation
            .topic()
            .ok_or_else(|| Failure(format!("{} has no topic to insert into", relation.name)))?;
        let encoder = match &mut known.encoder {
            Some(encoder) => encoder,
            empty => {
                let partitions =
                    process.config.log.offsets(topic).map_err(Failure::of)?.len() as u32;
                empty.insert(RecordEncoder::new(&relation, partitions, Origin::Insert, &process)?)
            }
        };
        let stamp = Stamp { position, time: time.unwrap_or_else(|| process.now()), ..Stamp::NONE };
        let row: Vec<_> = row.iter().map(Value::datum).collect();
        let mut rows = Rows::default();
        let partition = encoder
            .encode(&Change { row: &row, diff, stamp: &stamp }, rows.packed.buffer())
            .map_err(Failure)?;
        rows.packed.seal(partition, 0, 1);
        rows.stamp(&stamp, &[]);
        self.own_output.push((Target::Topic(topic.into()), rows.into()));
        *self.topic_writes.entry(topic.into()).or_default() += 1;
        self.inserted.insert(topic.into());
        Ok(())
    }

    pub fn tables_with_files(&self) -> Vec<Arc<Relation>> {
        let relations = self.relations.values().map(|known| &known.relation);
        relations
            .filter(|r| r.kind == Kind::Table && r.writer == Writer::Query && has_file(r))
            .cloned()
            .collect()
    }

    fn finish_file(&self, relation: RelationId) -> Result<()> {
        let (reply, answer) = mpsc::channel();
        drop(self.process.committer.send(Work::FinishFile(relation, reply)));
        answer.recv().unwrap_or_else(|_| Err(self.process.failure_or_stop()))
    }

    /// A file whose query has failed is not whole, and so does not appear.
    pub fn check(&mut self) -> Result<()> {
        let all = super::waiting::Upstream {
            dataflows: self.dataflows.keys().copied().collect(),
            cursors: self.cursors.keys().copied().collect(),
        };
        self.failure_among(&all).map_or(Ok(()), Err)
    }

    pub fn close(&mut self) -> Result<Status> {
        let files = self
            .relations
            .values()
            .filter(|known| known.relation.writer == Writer::Query && has_file(&known.relation));
        files.map(|known| known.relation.id).try_for_each(|relation| self.finish_file(relation))?;
        Ok(self.status())
    }
}
