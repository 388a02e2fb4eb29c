//! Ending a dataflow while its result lives on: as it stands, or in another's hands.

use std::rc::Rc;
use std::sync::Arc;

use freshet_data::{Field, Position};
use freshet_expr::Expr;
use freshet_plan::RelationId;
use serde::{Deserialize, Serialize};
use timely::dataflow::operators::Concatenate;
use timely::worker::Worker;

use super::{Dataflow, DataflowId, Dataflows, Export, Table};
use crate::collection::{Collection, Index};
use crate::operators::sink::Sink;
use crate::rows::Chunk;
use crate::scan::Program;
use crate::stage::{Edge, Site};
use crate::state::{Loaded, Saved, State};
use crate::tap::{Inlet, Tap};
use crate::time::{Clock, Mark};

/// How to read the arrangement of a table whose query has ended. Its plan could not tell, since
/// what that reads may be gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    program: Program,
    fields: Vec<Field>,
    key: usize,
    identity: Option<usize>,
}

impl Dataflow {
    /// It has no operators, and holds up none of its readers.
    fn frozen(export: Export, tap: Tap, table: Option<Rc<Table>>, mark: Mark) -> Self {
        let site = Rc::new(Site::default());
        site.states
            .borrow_mut()
            .taken
            .extend(table.iter().map(|table| State::Arrangement(table.index.arrangement.clone())));
        let output = Clock::new(move || Mark { quiet: true, unread: Position::MAX, ..mark });
        Self {
            running: None,
            site,
            inlets: Vec::new(),
            output,
            export,
            tap,
            table,
            _indexes: Vec::new(),
        }
    }
}

impl Dataflows {
    /// Ends a dataflow, but keeps its table for those who read it.
    pub fn freeze(&mut self, worker: &mut Worker, id: DataflowId) -> Option<Layout> {
        let Dataflow { export, tap, table, output, .. } = &self.dataflows[&id];
        let frozen = Dataflow::frozen(*export, tap.clone(), table.clone(), output.mark());
        let layout = table.as_ref().map(|table| Layout {
            program: Program::clone(&table.program),
            fields: table.fields.clone(),
            key: table.index.key,
            identity: table.index.identity,
        });
        let ended = self.dataflows.insert(id, frozen);
        self.dispose(worker, ended);
        layout
    }

    pub fn restore_frozen(
        &mut self,
        id: DataflowId,
        export: Export,
        layout: Option<Layout>,
        saved: Vec<Saved<Loaded>>,
    ) {
        let tap = Tap::default();
        let state =
            saved.into_iter().next().map(|saved| State::restore(saved, self.epoch.get().number));
        let table = match (layout, state) {
            (
                Some(Layout { program, fields, key, identity }),
                Some(State::Arrangement(arrangement)),
            ) => {
                let index = Index { arrangement, key, identity, inlet: None };
                Some(Rc::new(Table {
                    owner: id,
                    index,
                    program: Arc::new(program),
                    fields,
                    tap: tap.clone(),
                }))
            }
            _ => None,
        };
        self.dataflows.insert(id, Dataflow::frozen(export, tap, table, Mark::START));
        self.show(id);
    }

    /// Lets a shadow write, and gives it the readers of the dataflow that it replaces. A table's
    /// readers can go on only if the shadow has taken up its state, and reads it in the same way.
    pub fn succeed(&mut self, old: DataflowId, shadow: DataflowId, keeps_readers: bool) {
        if keeps_readers {
            self.dataflows[&shadow].tap.succeed(&self.dataflows[&old].tap);
        }
        self.dataflows[&shadow].site.is_shadow.set(false);
        self.show(shadow);
    }

    /// Builds a dataflow that writes, in the next epoch, the changes from one table to another as
    /// they are now. Columns are matched by name.
    pub fn write_difference(
        &mut self,
        worker: &mut Worker,
        id: DataflowId,
        tables: [DataflowId; 2],
        key: &[usize],
        sink: Box<dyn Sink>,
    ) {
        let [old, new] =
            tables.map(|id| self.dataflows[&id].table.clone().expect("both are tables"));
        let dataflow = self.build(worker, Some(sink), Tap::default(), &mut |cx| {
            let rows = [
                old.index.arrangement.snapshot().rows().negated().into(),
                new.index.arrangement.snapshot().rows(),
            ];
            let streams = [&old, &new].into_iter().zip(rows).map(|(table, packed)| {
                let inlet = Inlet::new();
                cx.catalog.ticks.attach(&inlet);
                inlet.send(Chunk { packed, ..Chunk::default() });
                let (edge, clock) = cx.import(inlet);
                let column =
                    |field: &Field| match table.fields.iter().position(|other| other == field) {
                        Some(column) => Expr::column(column, field.ty.clone()),
                        None => Expr::null(field.ty.clone()),
                    };
                let mut program = table.program.inherit();
                program.project(new.fields.iter().map(column).collect());
                cx.flatten(Collection { edge, program, clock, index: None }, &new.fields)
                    .edge
                    .stream
            });
            let streams: Vec<_> = streams.collect();
            let edge = Edge { stream: cx.scope.concatenate(streams), routed: false };
            let changes = cx.plain(edge, &new.fields, Clock::new(|| Mark::COMPLETE));
            cx.identify(changes, &new.fields, Some(key))
        });
        self.dataflows.insert(id, dataflow);
    }

    /// Makes a dataflow the one that stands for its relation.
    pub(super) fn show(&mut self, id: DataflowId) {
        if let Some(relation) = self.dataflows[&id].export.relation() {
            self.shown.insert(relation, id);
            self.newly_shown.push(relation);
        }
    }
}

impl Export {
    pub fn relation(self) -> Option<RelationId> {
        match self {
            Self::None => None,
            Self::Stream(relation) | Self::Table(relation) | Self::StoredTable(relation) => {
                Some(relation)
            }
        }
    }
}
