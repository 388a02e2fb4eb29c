//! Starting and ending dataflows.

use std::sync::Arc;

use freshet_data::{Field, Type};
use freshet_dataflow::{DataflowId, Export, StageMetrics};
use freshet_plan::{Column, Kind, Node, Plan, Query, QueryId, Relation, RelationId, Select, Start};

use super::dataflow::Dataflow;
use super::feeds::Appetite;
use super::relations::writes_file;
use super::{Coordinator, Scope, Then};
use crate::runtime::committer::{OutputFile, Work};
use crate::runtime::process::lock;
use crate::runtime::protocol::{Begin, Command, Destination, InletId, Report};
use crate::runtime::record::{Origin, RecordEncoder};
use crate::runtime::results::Client;
use crate::runtime::store::manifest::Recipe;
use crate::runtime::{Failure, Result};

impl Coordinator {
    pub(super) fn find(&self, id: &QueryId) -> Option<DataflowId> {
        self.running().find(|(_, query, _)| query.id == *id).map(|(id, ..)| id)
    }

    /// The persistent queries, each with whether it is paused.
    pub fn running(&self) -> impl Iterator<Item = (DataflowId, &Query, bool)> {
        let running = self
            .dataflows
            .iter()
            .filter(|(_, dataflow)| !dataflow.recipe.terminated && dataflow.replaces.is_none());
        running.filter_map(|(&id, Dataflow { recipe, .. })| {
            Some((id, recipe.query.as_ref()?, recipe.paused))
        })
    }

    /// If the query replaces another, tells the shadows that must catch up and take over.
    pub fn start_query(&mut self, query: Query) -> Result<Vec<DataflowId>> {
        let known = self.known(query.target)?;
        let (target, old) = (Arc::clone(&known.saved.relation), known.saved.dataflow);
        if let Some(old) = old.filter(|_| query.defines_target) {
            return self.replace(old, query);
        }
        let (defines_target, appetite) = (query.defines_target, Appetite::from(query.start));
        let recipe = self.recipe(query)?;
        if writes_file(&target) {
            // A table's file is written at the end, but a path that will not do is refused now.
            let store = self.process.store.as_deref().filter(|_| target.kind == Kind::Stream);
            let file = OutputFile::open(&target, store, None)?;
            if target.kind == Kind::Stream {
                drop(self.process.committer.send(Work::OpenFile(target.id, file)));
            }
        }
        let offsets = target
            .topic()
            .filter(|_| defines_target)
            .map(|topic| self.process.config.log.offsets(topic));
        let base = offsets
            .transpose()
            .map_err(Failure::of)?
            .map(|offsets| offsets.iter().map(|offsets| offsets.high).collect());
        let id = self.install(Dataflow::new(recipe), Begin::Fresh, appetite)?;
        if defines_target {
            let saved = &mut self.known(target.id)?.saved;
            (saved.dataflow, saved.base) = (Some(id), base);
        }
        Ok(Vec::new())
    }

    pub(super) fn recipe(&mut self, query: Query) -> Result<Recipe> {
        let target = Arc::clone(&self.known(query.target)?.saved.relation);
        let export = match target.kind {
            _ if !query.defines_target => Export::None,
            Kind::Stream => Export::Stream(target.id),
            Kind::Table => Export::Table(target.id),
        };
        // A table that is written with no key has one row; a view with none may have any.
        let key = Some(target.key()).filter(|key| {
            target.kind == Kind::Table && (!key.is_empty() || target.topic().is_some())
        });
        let recipe = Recipe::new(DataflowId(self.new_id()), query.plan.clone(), key, export, true);
        Ok(Recipe {
            destination: self.destination(&query, target)?,
            name: Some(query.id.0.clone()),
            query: Some(query),
            ..recipe
        })
    }

    fn destination(
        &mut self,
        query: &Query,
        relation: Arc<Relation>,
    ) -> Result<Option<Destination>> {
        let Some(topic) = relation.topic() else {
            return Ok((relation.kind == Kind::Stream).then_some(Destination::File { relation }));
        };
        let info = self.process.config.log.describe(topic).map_err(Failure::of)?;
        let partitions =
            info.ok_or_else(|| Failure(format!("there is no topic '{topic}'")))?.partitions;
        self.check_registry(&relation)?;
        let origin = Origin::of(query);
        RecordEncoder::new(&relation, partitions, origin, &self.process)?;
        let ordered = !(query.keeps_key && self.reads_partitions_whole(&query.plan));
        Ok(Some(Destination::Topic { relation, partitions, ordered, origin }))
    }

    /// Whether each partition's rows pass through one worker, in order, and only so.
    fn reads_partitions_whole(&self, plan: &Plan) -> bool {
        match &plan.node {
            Node::Map { input, .. } => self.reads_partitions_whole(input),
            Node::Records { relation, .. } => self.relations.get(relation).is_some_and(|known| {
                let producer =
                    known.saved.dataflow.and_then(|id| self.dataflows[&id].recipe.query.as_ref());
                known.saved.relation.topic().is_some()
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
        mut dataflow: Dataflow,
        begin: Begin,
        appetite: Appetite,
    ) -> Result<DataflowId> {
        let spec = Arc::clone(&dataflow.recipe.spec);
        dataflow.recipe.tables = self.materialize_tables(&spec.plan)?;
        if appetite.reads_shadows {
            dataflow
                .recipe
                .tables
                .iter_mut()
                .for_each(|table| *table = self.shadow_of(*table).unwrap_or(*table));
        }
        let inputs = self.choose_feeds(&spec.plan, &mut dataflow, appetite).inspect_err(|_| {
            dataflow.recipe.helpers.drain(..).for_each(|helper| self.remove(helper));
            self.close_unread_cursors();
        })?;
        dataflow.feeds = inputs.iter().map(|(feed, _)| *feed).collect();
        self.build(dataflow, begin);
        for (index, (feed, fields)) in inputs.into_iter().enumerate() {
            self.connect(InletId(spec.id, index), feed, fields);
        }
        Ok(spec.id)
    }

    /// Has the workers build a dataflow, whose inlets are then to be connected.
    pub(super) fn build(&mut self, dataflow: Dataflow, begin: Begin) {
        self.lower_budget();
        let recipe = &dataflow.recipe;
        if let Export::Stream(stream) = recipe.spec.export
            && !self.relations.contains_key(&stream)
        {
            self.broadcast(Command::Declare(stream, recipe.spec.plan.fields.clone()));
        }
        if recipe.spec.persistent && dataflow.client.is_none() {
            self.definitions = None;
        }
        if let Export::Table(table) | Export::StoredTable(table) = recipe.spec.export
            && matches!((&begin, &dataflow.client, dataflow.replaces), (Begin::Fresh, None, None))
        {
            lock(&self.process.filling).insert(table);
        }
        self.broadcast(Command::Install {
            recipe: Box::new(recipe.clone()),
            begin,
            is_shadow: dataflow.replaces.is_some(),
        });
        self.dataflows.insert(recipe.spec.id, dataflow);
        self.stirred = true;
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

    pub fn materialize(&mut self, table: RelationId) -> Result<DataflowId> {
        let saved = &self.known(table)?.saved;
        if let Some(dataflow) = saved.dataflow {
            return Ok(dataflow);
        }
        let relation = Arc::clone(&saved.relation);
        let columns = (0..relation.fields.len())
            .map(Column::Field)
            .chain([Column::Partition, Column::Offset]);
        let place = [Field::new("ROWPARTITION", Type::Int), Field::new("ROWOFFSET", Type::BigInt)];
        let fields = [&relation.fields[..], &place].concat();
        let records =
            Node::Records { relation: table, columns: columns.collect(), from_topic: true };
        let input = Box::new(Plan { node: records, fields: fields.clone() });
        let plan = Plan {
            node: Node::Upsert { input, key: relation.key(), ttl: relation.timing.state_ttl },
            fields,
        };
        let recipe = Recipe::new(
            DataflowId(self.new_id()),
            plan,
            Some(relation.key()),
            Export::StoredTable(table),
            true,
        );
        let dataflow = Dataflow::new(Recipe { name: Some(relation.name.clone()), ..recipe });
        let id = self.install(dataflow, Begin::Fresh, Start::Earliest.into())?;
        self.known(table)?.saved.dataflow = Some(id);
        Ok(id)
    }

    /// An id for a result that has no name. These count down, and declared ones up.
    pub(super) fn private_relation(id: DataflowId) -> RelationId {
        RelationId(u32::MAX - (id.0 % u64::from(u32::MAX / 2)) as u32)
    }

    /// Unless it `feeds` its client, its result is kept as a table.
    fn start_select(&mut self, select: Select, client: Client, feeds: bool) -> Result<DataflowId> {
        let id = DataflowId(self.new_id());
        let export = if feeds { Export::None } else { Export::Table(Self::private_relation(id)) };
        let start = if select.push { select.start } else { Start::Earliest };
        let recipe = Recipe {
            destination: feeds.then_some(Destination::Client),
            name: Some("SELECT".into()),
            leash: Some(Arc::clone(&client.leash)),
            ..Recipe::new(id, select.plan, select.key, export, select.push)
        };
        self.install(
            Dataflow {
                first_fault: Arc::clone(&client.first_fault),
                client: feeds.then_some(client),
                ..Dataflow::new(recipe)
            },
            Begin::Fresh,
            Appetite { bounded: !select.push, ..start.into() },
        )
    }

    /// Starts a query whose rows go to its client as they are made.
    pub fn start_feed(&mut self, select: Select, client: Client) -> Result<DataflowId> {
        let ends = !(select.push && self.process.is_following());
        let id = self.start_select(select, client, true)?;
        if ends {
            self.wait(Scope::Dataflows(vec![id]), Then::EndFeed(id))
                .inspect_err(|_| self.remove(id))?;
        }
        Ok(id)
    }

    /// Starts a pull query whose result is a table, to be read once it is complete.
    pub fn start_table(
        &mut self,
        select: Select,
        client: Client,
    ) -> Result<(DataflowId, RelationId)> {
        self.start_select(select, client, false).map(|id| (id, Self::private_relation(id)))
    }

    pub fn stages(&self, id: DataflowId) -> Vec<StageMetrics> {
        self.dataflows.get(&id).map(|dataflow| dataflow.standing.stages.clone()).unwrap_or_default()
    }

    pub fn remove(&mut self, id: DataflowId) {
        let Some(Dataflow { recipe, .. }) = self.dataflows.remove(&id) else { return };
        self.broadcast(Command::Remove(id));
        self.definitions.take_if(|_| recipe.query.is_some());
        self.release_inputs(id, recipe.helpers);
    }

    fn release_inputs(&mut self, id: DataflowId, helpers: Vec<DataflowId>) {
        self.cursors
            .values_mut()
            .for_each(|cursor| cursor.readers.retain(|inlet, _| inlet.0 != id));
        helpers.into_iter().for_each(|helper| self.remove(helper));
        self.close_unread_cursors();
    }

    /// What the query has made stays, unless it only inserted into it.
    pub fn stop_query(&mut self, query: &QueryId) -> Result<()> {
        let Some(id) = self.find(query) else { return Ok(()) };
        if self.dataflows[&id].recipe.spec.export == Export::None {
            self.remove(id);
            return Ok(());
        }
        let answer = self.ask(Command::Freeze(id), 1)?.pop();
        let Dataflow { recipe, feeds, .. } =
            self.dataflows.get_mut(&id).expect("it was just found");
        recipe.layout = if let Some(Report::Frozen(layout)) = answer {
            layout.map(|layout| *layout)
        } else {
            None
        };
        (recipe.terminated, recipe.paused, recipe.tables, *feeds) =
            (true, false, Vec::new(), Vec::new());
        let helpers = std::mem::take(&mut recipe.helpers);
        self.release_inputs(id, helpers);
        self.definitions = None;
        Ok(())
    }

    pub fn pause_query(&mut self, query: &QueryId, paused: bool) -> Result<()> {
        match self.find(query) {
            Some(id) if self.dataflows[&id].recipe.paused != paused => self.set_paused(id, paused),
            _ => Ok(()),
        }
    }
}
