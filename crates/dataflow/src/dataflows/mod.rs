//! All the dataflows of one worker.

mod catalog;
mod succession;

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use catalog::SharedIndex;
pub use catalog::{Catalog, Table};
use freshet_data::Field;
use freshet_plan::{Kind, Node, Plan, RelationId};
use serde::{Deserialize, Serialize};
pub use succession::Layout;
use timely::dataflow::ProbeHandle;
use timely::dataflow::operators::Probe;
use timely::worker::Worker;

use crate::collection::Collection;
use crate::fault::Fault;
use crate::leash::{Leash, Tether};
use crate::lower::Lowering;
use crate::meter::StageMetrics;
use crate::operators::arrange::columns;
use crate::operators::sink::Sink;
use crate::stage::{Epoch, Site};
use crate::state::{Blob, Loaded, Saved, State, States};
use crate::tap::{Inlet, Tap};
use crate::time::{Clock, Mark, Wait};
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

/// How a dataflow begins.
#[derive(Default)]
pub struct Setup {
    /// The dataflows that keep the tables which its plan reads.
    pub tables: Vec<DataflowId>,
    pub sink: Option<Box<dyn Sink>>,
    pub inheritance: Inheritance,
    /// It writes nothing, and does not stand for its relation, until it succeeds another.
    pub is_shadow: bool,
    /// Its state will be saved.
    pub is_durable: bool,
    /// Only for a dataflow that no other reads.
    pub leash: Option<Arc<Leash>>,
}

#[derive(Default)]
pub enum Inheritance {
    #[default]
    Nothing,
    /// The state of a dataflow that is removed before the next epoch.
    From(DataflowId),
    /// The next epoch must bring no rows and move no clock.
    Restored(Vec<Saved<Loaded>>),
}

struct Dataflow {
    /// Its index in timely, and its end. A frozen one has neither.
    running: Option<(usize, ProbeHandle<u64>)>,
    site: Rc<Site>,
    inlets: Vec<Rc<Inlet>>,
    output: Clock,
    export: Export,
    /// Feeds its readers.
    tap: Tap,
    table: Option<Rc<Table>>,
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
    /// The most that one stage sent at once, all of which was in memory together.
    pub burst_bytes: u64,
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
    /// The dataflow that stands for each relation.
    shown: HashMap<RelationId, DataflowId>,
    newly_shown: Vec<RelationId>,
    /// The indexes that views offer for lookups.
    lookup_indexes: Vec<Rc<Table>>,
}

impl Dataflows {
    pub fn declare(&mut self, relation: RelationId, fields: Vec<Field>) {
        self.catalog.fields.insert(relation, fields);
    }

    /// Builds a dataflow that starts with the next epoch. Returns the inlets of its plan's
    /// [`Node::Records`], in the order of [`Plan::visit`], for the caller to feed.
    pub fn install(&mut self, worker: &mut Worker, spec: &Spec, setup: Setup) -> Vec<Rc<Inlet>> {
        let mut records = Vec::new();
        spec.plan.visit(&mut |plan| {
            if matches!(plan.node, Node::Records { .. }) {
                records.push((std::ptr::from_ref(plan), Inlet::new()));
            }
        });
        let tables = setup.tables.iter().map(|id| &self.dataflows[id]);
        self.catalog.tables =
            tables.filter_map(|table| table.export.relation().zip(table.table.clone())).collect();
        let resumes = !matches!(setup.inheritance, Inheritance::Nothing);
        let is_restored = matches!(setup.inheritance, Inheritance::Restored(_));
        let epoch = self.epoch.get().number;
        let inherited = match setup.inheritance {
            Inheritance::Nothing => VecDeque::new(),
            Inheritance::From(id) => self.dataflows[&id].site.states.borrow().taken.clone().into(),
            Inheritance::Restored(saved) => {
                saved.into_iter().map(|part| State::restore(part, epoch)).collect()
            }
        };
        let mut states = Some(States { taken: Vec::new(), inherited, durable: setup.is_durable });

        let (tap, mut table) = (Tap::default(), None);
        let dataflow = self.build(worker, setup.sink, tap.clone(), &mut |cx| {
            cx.records = records.iter().cloned().collect();
            (cx.shares_indexes, cx.resumes, cx.is_restored) =
                (spec.persistent, resumes, is_restored);
            cx.keeps_invalid = matches!(spec.export, Export::StoredTable(_));
            cx.site.states.replace(states.take().unwrap_or_default());
            cx.site.seed.set(spec.seed);
            if let Some(leash) = setup.leash.clone() {
                cx.site.tether.get_or_init(|| Tether::new(leash, cx.scope.peers()));
            }
            cx.site.is_shadow.set(setup.is_shadow);
            let (plan, fields) = (&spec.plan, &spec.plan.fields);
            cx.site.meters.number_nodes(plan);
            let mut result = cx.lower(plan);
            let is_table = matches!(spec.export, Export::Table(_) | Export::StoredTable(_));
            // A table must be able to stand still while the one that it reads goes on.
            result.index.take_if(|index| is_table && index.inlet.is_some());
            if is_table || plan.kind() == Kind::Table {
                result = cx.identify(result, fields, spec.key.as_deref());
            }
            table = result.index.clone().filter(|_| is_table).map(|index| {
                let program = Arc::new(result.program.clone());
                Rc::new(Table {
                    owner: spec.id,
                    index,
                    program,
                    fields: fields.clone(),
                    tap: tap.clone(),
                })
            });
            result
        });
        self.catalog.tables.clear();
        self.dataflows.insert(spec.id, Dataflow { export: spec.export, table, ..dataflow });
        if !setup.is_shadow {
            self.show(spec.id);
        }
        self.build_indexes(worker);
        records.into_iter().map(|(_, inlet)| inlet).collect()
    }

    /// Sets the indexes for lookups, by their tables' dataflows and their key fields. Joins share them.
    pub fn keep_indexes(&mut self, worker: &mut Worker, wanted: &[(DataflowId, Vec<usize>)]) {
        let kept = wanted.iter().filter_map(|(id, key)| {
            let dataflow = self.dataflows.get(id)?;
            let relation = dataflow.export.relation()?;
            self.catalog.tables = HashMap::from([(relation, dataflow.table.clone()?)]);
            self.catalog.index(relation, key.clone(), true)
        });
        self.lookup_indexes = kept.collect();
        self.catalog.tables.clear();
        self.dispose(worker, None);
        self.build_indexes(worker);
        self.newly_shown.extend(self.shown.keys());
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
                resumes: false,
                is_restored: false,
            };
            let result = lower(&mut cx);
            let output = result.clock.clone();
            let probe = ProbeHandle::new();
            cx.sink(result, sink, tap.clone()).stream.probe_with(&probe);
            let Lowering { inlets, indexes, .. } = cx;
            let running = Some((timely, probe));
            Dataflow {
                running,
                site,
                inlets,
                output,
                export: Export::None,
                tap,
                table: None,
                _indexes: indexes,
            }
        })
    }

    /// Drops a dataflow that no other reads. Tells which relation is gone with it.
    pub fn remove(&mut self, worker: &mut Worker, id: DataflowId) -> Option<RelationId> {
        let removed = self.dataflows.remove(&id);
        self.dispose(worker, removed);
        self.shown.extract_if(|_, shown| *shown == id).next().map(|(relation, _)| relation)
    }

    /// Also drops the indexes that only it used.
    fn dispose(&mut self, worker: &mut Worker, dataflow: Option<Dataflow>) {
        let running = dataflow.and_then(|dataflow| dataflow.running);
        let unused =
            self.catalog.indexes.extract_if(.., |_, index| Rc::strong_count(&index.table) == 1);
        for (timely, _) in unused.filter_map(|(_, index)| index.dataflow?.running).chain(running) {
            worker.drop_dataflow(timely);
        }
    }

    /// Stops or resumes the changes that a dataflow gets from tables.
    pub fn pause(&self, id: DataflowId, paused: bool) {
        self.dataflows[&id].inlets.iter().for_each(|inlet| inlet.pause(paused));
    }

    /// The rows of a derived stream, as its query makes them.
    pub fn stream(&self, relation: RelationId) -> Tap {
        self.dataflows[&self.shown[&relation]].tap.clone()
    }

    /// Goes on from a saved epoch, before anything is installed.
    pub fn resume(&self, epoch: Epoch) {
        self.epoch.set(epoch);
    }

    /// Epochs are numbered from 1, without gaps.
    pub fn begin(&self, epoch: Epoch) {
        self.epoch.set(epoch);
        self.catalog.ticks.close(epoch.number, Mark::COMPLETE);
        for frozen in self.dataflows.values().filter(|dataflow| dataflow.running.is_none()) {
            frozen.tap.close(epoch.number, frozen.output.mark());
        }
    }

    pub fn has_ended(&self) -> bool {
        let indexes = self.catalog.indexes.values().filter_map(|index| index.dataflow.as_ref());
        let epoch = self.epoch.get().number;
        let mut running =
            self.dataflows.values().chain(indexes).filter_map(|dataflow| dataflow.running.as_ref());
        !running.any(|(_, probe)| probe.less_equal(&epoch))
    }

    /// A dataflow's state at the end of an epoch. See [`State::save`] for `rewrites`.
    pub fn save(&self, id: DataflowId, rewrites: &mut Vec<Arc<Blob>>) -> Vec<Saved<Arc<Blob>>> {
        self.dataflows[&id]
            .site
            .states
            .borrow()
            .taken
            .iter()
            .map(|state| state.save(rewrites))
            .collect()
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
            stages: dataflow.site.meters.read(&dataflow.site.states.borrow().taken),
            failure: (dataflow.site.failure.borrow().clone())
                .or_else(|| dataflow.site.tether.get()?.reason().cloned()),
            state_bytes: dataflow.site.state_bytes(),
            burst_bytes: dataflow.site.burst_bytes.take(),
        };
        self.dataflows.iter().map(standing).collect()
    }

    /// This worker's parts of the tables that the last epoch changed or first showed.
    pub fn changed_views(&mut self) -> Vec<(RelationId, View)> {
        let (epoch, new) = (self.epoch.get().number, std::mem::take(&mut self.newly_shown));
        let changed = |(&relation, id): (&RelationId, &DataflowId)| {
            let table = self.dataflows[id].table.as_ref()?;
            let indexes = self.lookup_indexes.iter().filter(|index| index.owner == *id);
            (table.index.arrangement.changed_in(epoch) || new.contains(&relation)).then(|| {
                (
                    relation,
                    View::new(table, indexes.map(|index| View::new(index, Vec::new())).collect()),
                )
            })
        };
        self.shown.iter().filter_map(changed).collect()
    }
}
