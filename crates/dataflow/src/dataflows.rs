//! All the dataflows of one worker, and what they offer each other.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use freshet_data::Field;
use freshet_plan::{Kind, Node, Plan, RelationId};
use serde::{Deserialize, Serialize};
use timely::dataflow::ProbeHandle;
use timely::dataflow::operators::Probe;
use timely::worker::Worker;

use crate::collection::{Collection, Index};
use crate::fault::Fault;
use crate::lower::Lowering;
use crate::meter::StageMetrics;
use crate::operators::arrange::columns;
use crate::operators::sink::Sink;
use crate::scan::Program;
use crate::stage::{Epoch, Site};
use crate::tap::{Inlet, Tap};
use crate::time::{Clock, Mark, Wait};
use crate::trace::Arrangement;
use crate::view::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DataflowId(pub u64);

/// A dataflow to build.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    pub id: DataflowId,
    pub plan: Plan,
    /// The columns that tell the rows of a table apart, if any do.
    pub key: Option<Vec<usize>>,
    pub export: Export,
    /// It is meant to last, so the indexes that it needs are worth sharing.
    pub persistent: bool,
    /// With a row's position, it decides the row's random values.
    pub seed: u64,
}

/// What a dataflow's result becomes, apart from what its sink writes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Export {
    None,
    /// The rows of a derived stream.
    Stream(RelationId),
    Table(RelationId),
    /// A table that is read from storage. It keeps columns that could not be decoded, so that they
    /// affect only the queries that read them.
    StoredTable(RelationId),
}

/// An arrangement that other dataflows import.
pub struct Table {
    /// The dataflow that maintains the relation.
    pub owner: DataflowId,
    pub index: Index,
    pub program: Arc<Program>,
    pub fields: Vec<Field>,
    pub tap: Tap,
}

#[derive(Default)]
pub struct Catalog {
    pub fields: HashMap<RelationId, Vec<Field>>,
    pub tables: HashMap<RelationId, Rc<Table>>,
    streams: HashMap<RelationId, Tap>,
    indexes: BTreeMap<(DataflowId, Vec<usize>), SharedIndex>,
    /// Closes each epoch for inputs that never change.
    pub ticks: Tap,
}

struct SharedIndex {
    base: Rc<Table>,
    table: Rc<Table>,
    /// `None` until the dataflow that asked for the index has been built.
    dataflow: Option<Dataflow>,
}

impl Catalog {
    /// The relation arranged by these fields, if it is already or if `create` is set.
    pub fn index(
        &mut self,
        relation: RelationId,
        key: Vec<usize>,
        create: bool,
    ) -> Option<Rc<Table>> {
        let table = &self.tables[&relation];
        if key.iter().map(|&field| table.program.origin(field)).eq((0..table.index.key).map(Some)) {
            return Some(Rc::clone(table));
        }
        let name = (table.owner, key);
        if create && !self.indexes.contains_key(&name) {
            let key = columns(&table.fields, &name.1);
            let (_, program) = crate::operators::arrange::layout(&table.fields, &key);
            let arrangement = Arrangement::default();
            let index = Index { arrangement, key: key.len(), identity: None, inlet: None };
            let (base, fields) = (Rc::clone(table), table.fields.clone());
            let table = Table {
                owner: base.owner,
                index,
                program: program.into(),
                fields,
                tap: Tap::default(),
            };
            self.indexes
                .insert(name.clone(), SharedIndex { base, table: Rc::new(table), dataflow: None });
        }
        self.indexes.get(&name).map(|index| Rc::clone(&index.table))
    }
}

struct Dataflow {
    timely: usize,
    probe: ProbeHandle<u64>,
    site: Rc<Site>,
    inlets: Vec<Rc<Inlet>>,
    output: Clock,
    arrangements: Vec<Arrangement>,
    export: Export,
    /// Keeps the shared indexes that it reads alive.
    _indexes: Vec<Rc<Table>>,
}

/// How a dataflow stands on one worker at the end of an epoch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    pub id: DataflowId,
    pub input: Mark,
    pub output: Mark,
    pub faults: Vec<Fault>,
    pub waits: Vec<Wait>,
    /// When it next needs an epoch, if no input brings one.
    pub timer: Option<i64>,
    pub open_windows: u64,
    pub state_bytes: u64,
    /// The same stages, in the same order, on every worker.
    pub stages: Vec<StageMetrics>,
    /// Why the result has stopped following the inputs.
    pub failure: Option<String>,
}

/// Every worker must make the same calls, in the same order, between the same epochs.
#[derive(Default)]
pub struct Dataflows {
    epoch: Rc<Cell<Epoch>>,
    catalog: Catalog,
    dataflows: BTreeMap<DataflowId, Dataflow>,
}

impl Dataflows {
    pub fn declare(&mut self, relation: RelationId, fields: Vec<Field>) {
        self.catalog.fields.insert(relation, fields);
    }

    /// Builds a dataflow that starts with the next epoch. Returns the inlets of its plan's
    /// [`Node::Records`], in the order of [`Plan::visit`], for the caller to feed.
    pub fn install(
        &mut self,
        worker: &mut Worker,
        spec: &Spec,
        sink: Option<Box<dyn Sink>>,
    ) -> Vec<Rc<Inlet>> {
        let mut records = Vec::new();
        spec.plan.visit(&mut |plan| {
            if matches!(plan.node, Node::Records { .. }) {
                records.push((std::ptr::from_ref(plan), Inlet::new(None)));
            }
        });
        // A query that replaces another feeds the same readers.
        let tap = if let Export::Stream(relation) = spec.export {
            self.stream(relation)
        } else {
            Tap::default()
        };
        let mut dataflow = self.build(worker, sink, tap.clone(), &mut |cx| {
            cx.records = records.iter().cloned().collect();
            cx.shares_indexes = spec.persistent;
            cx.site.seed.set(spec.seed);
            cx.keeps_invalid = matches!(spec.export, Export::StoredTable(_));
            let (plan, fields) = (&spec.plan, &spec.plan.fields);
            cx.site.meters.number_nodes(plan);
            let mut result = cx.lower(plan);
            let relation = match spec.export {
                Export::Table(relation) | Export::StoredTable(relation) => Some(relation),
                Export::Stream(_) | Export::None => None,
            };
            if relation.is_some() || plan.kind() == Kind::Table {
                result = cx.identify(result, fields, spec.key.as_deref());
            }
            if let Some(relation) = relation {
                // A table must be able to stand still while the one that it reads goes on.
                if result.index.as_ref().is_some_and(|index| index.inlet.is_some()) {
                    result = Collection { index: None, ..result };
                    result = cx.identify(result, fields, spec.key.as_deref());
                }
                let index = result.index.clone().expect("it was just arranged");
                let program = Arc::new(result.program.clone());
                let table = Table {
                    owner: spec.id,
                    index,
                    program,
                    fields: fields.clone(),
                    tap: tap.clone(),
                };
                cx.catalog.tables.insert(relation, Rc::new(table));
            }
            result
        });
        dataflow.export = spec.export;
        self.dataflows.insert(spec.id, dataflow);
        self.build_indexes(worker);
        records.into_iter().map(|(_, inlet)| inlet).collect()
    }

    fn build_indexes(&mut self, worker: &mut Worker) {
        let wanted = self.catalog.indexes.iter().filter(|(_, index)| index.dataflow.is_none());
        let wanted: Vec<_> = wanted
            .map(|(name, index)| (name.1.clone(), Rc::clone(&index.base), Rc::clone(&index.table)))
            .collect();
        for (key, base, table) in wanted {
            let dataflow = self.build(worker, None, table.tap.clone(), &mut |cx| {
                let input = cx.import_table(&base);
                let key = columns(&base.fields, &key);
                cx.arrange_into(table.index.clone(), input, &base.fields, &key)
            });
            self.catalog
                .indexes
                .insert((base.owner, key), SharedIndex { base, table, dataflow: Some(dataflow) });
        }
    }

    fn build(
        &mut self,
        worker: &mut Worker,
        sink: Option<Box<dyn Sink>>,
        tap: Tap,
        lower: &mut dyn for<'s, 'c> FnMut(&mut Lowering<'s, 'c>) -> Collection<'s>,
    ) -> Dataflow {
        let timely = worker.next_dataflow_index();
        let site = Rc::new(Site { epoch: Rc::clone(&self.epoch), ..Site::default() });
        worker.dataflow(|scope| {
            let mut cx = Lowering {
                scope,
                first_epoch: self.epoch.get().number + 1,
                site: Rc::clone(&site),
                catalog: &mut self.catalog,
                shares_indexes: false,
                keeps_invalid: false,
                records: HashMap::new(),
                locals: Vec::new(),
                inlets: Vec::new(),
                indexes: Vec::new(),
                arrangements: Vec::new(),
            };
            let result = lower(&mut cx);
            let output = result.clock.clone();
            let probe = ProbeHandle::new();
            cx.sink(result, sink, tap).stream.probe_with(&probe);
            let Lowering { inlets, indexes, arrangements, .. } = cx;
            Dataflow {
                timely,
                probe,
                site,
                inlets,
                output,
                arrangements,
                export: Export::None,
                _indexes: indexes,
            }
        })
    }

    /// Drops a dataflow that no other reads, and the indexes that only it used. Tells which table
    /// is gone with it.
    pub fn remove(&mut self, worker: &mut Worker, id: DataflowId) -> Option<RelationId> {
        let timely = self.dataflows.remove(&id)?.timely;
        worker.drop_dataflow(timely);
        let exports = |relation| {
            self.dataflows.values().any(|other| other.export == Export::Stream(relation))
        };
        self.catalog.streams.retain(|&relation, _| exports(relation));
        let unused =
            self.catalog.indexes.extract_if(.., |_, index| Rc::strong_count(&index.table) == 1);
        for dataflow in unused.filter_map(|(_, index)| index.dataflow) {
            worker.drop_dataflow(dataflow.timely);
        }
        self.catalog
            .tables
            .extract_if(|_, table| table.owner == id)
            .next()
            .map(|(relation, _)| relation)
    }

    /// Stops or resumes the changes that a dataflow gets from tables.
    pub fn pause(&self, id: DataflowId, paused: bool) {
        self.dataflows[&id].inlets.iter().for_each(|inlet| inlet.pause(paused));
    }

    /// Cuts a dataflow off from its inputs for good. What it has made stays.
    pub fn freeze(&self, id: DataflowId) {
        for inlet in &self.dataflows[&id].inlets {
            inlet.freeze();
            self.catalog.ticks.attach(inlet);
        }
    }

    /// The rows of a derived stream, as its query makes them.
    pub fn stream(&mut self, relation: RelationId) -> Tap {
        self.catalog.streams.entry(relation).or_default().clone()
    }

    /// Epochs are numbered from 1, without gaps.
    pub fn begin(&self, epoch: Epoch) {
        self.epoch.set(epoch);
        self.catalog.ticks.close(epoch.number, Mark::COMPLETE);
    }

    pub fn has_ended(&self) -> bool {
        let indexes = self.catalog.indexes.values().filter_map(|index| index.dataflow.as_ref());
        let epoch = self.epoch.get().number;
        !self.dataflows.values().chain(indexes).any(|dataflow| dataflow.probe.less_equal(&epoch))
    }

    /// Takes what each dataflow has to report about the epoch that has ended.
    pub fn standings(&self) -> Vec<Standing> {
        let standing = |(&id, dataflow): (&DataflowId, &Dataflow)| Standing {
            id,
            input: dataflow.inlets.iter().map(|inlet| inlet.mark()).fold(Mark::COMPLETE, Mark::and),
            output: dataflow.output.mark(),
            faults: dataflow.site.faults.take(),
            waits: dataflow.site.waits.take(),
            timer: dataflow.site.timer.take(),
            open_windows: dataflow.site.open_windows.take(),
            stages: dataflow.site.meters.read(&dataflow.arrangements),
            failure: dataflow.site.failure.borrow().clone(),
            state_bytes: dataflow.arrangements.iter().map(Arrangement::size).sum(),
        };
        self.dataflows.iter().map(standing).collect()
    }

    /// This worker's part of a table, as it is now.
    pub fn view(&self, relation: RelationId) -> Option<View> {
        self.catalog.tables.get(&relation).map(|table| View::new(table))
    }

    /// The tables that the last epoch changed on this worker.
    pub fn changed_tables(&self) -> impl Iterator<Item = RelationId> {
        let epoch = self.epoch.get().number;
        let changed = self
            .catalog
            .tables
            .iter()
            .filter(move |(_, table)| table.index.arrangement.changed_in(epoch));
        changed.map(|(&relation, _)| relation)
    }
}
