//! Answering a `SELECT`.
//!
//! One that takes a table's rows one by one reads the committed arrangement on the caller's
//! thread. Any other gets a dataflow of its own for as long as it runs.

use freshet_dataflow::{Read, StageMetrics, View};
use freshet_plan::{Column, Kind, Node, Plan, Select, Start};

use super::coordinator::Scope;
use super::process::lock;
use super::results::{Rows, Sorter, subscribe};
use super::{Result, Runtime};

impl Runtime {
    /// Unless the runtime is following, it first reads the query's inputs to their present end,
    /// and a push query ends there.
    pub fn select(&self, select: &Select) -> Result<Rows> {
        self.select_unless(select, &|| false)
    }

    /// As [`select`](Self::select), but ends the query with [`Failure::cancelled`](super::Failure::cancelled)
    /// if `is_cancelled` says so while its result is awaited.
    pub fn select_unless(&self, select: &Select, is_cancelled: &dyn Fn() -> bool) -> Result<Rows> {
        let read = Read::of(&select.plan).filter(|_| !select.push);
        if let Some(read) = &read
            && self.process.is_following()
            && let Some(rows) = self.read(select, read)?
        {
            return Ok(rows);
        }
        if !(select.push && self.process.is_following()) {
            self.catch_up_unless(&select.plan, is_cancelled)?;
        }
        if let Some(read) = read {
            return self.read_or_nothing(select, &read);
        }
        let (client, mut subscription) = subscribe(self);
        let owned = select.clone();
        if select.push || select.plan.kind() == Kind::Stream {
            subscription.dataflow =
                Some(self.call(|coordinator| coordinator.start_feed(owned, client))?);
            return Ok(Rows::live(select, subscription));
        }
        let (dataflow, relation) =
            self.call(move |coordinator| coordinator.start_table(owned, client))?;
        subscription.dataflow = Some(dataflow);
        self.wait_unless(Scope::Dataflows(vec![dataflow]), is_cancelled)?;
        let columns = (0..select.plan.fields.len()).map(Column::Field).collect();
        let rows = self.read_or_nothing(select, &Read { relation, columns, steps: Vec::new() })?;
        Ok(rows.with_fault(subscription.first_fault.get().cloned()))
    }

    /// Reads a plan's inputs to their present end.
    pub fn catch_up(&self, plan: &Plan) -> Result<()> {
        self.catch_up_unless(plan, &|| false)
    }

    fn catch_up_unless(&self, plan: &Plan, is_cancelled: &dyn Fn() -> bool) -> Result<()> {
        let owned = plan.clone();
        self.call(move |coordinator| coordinator.materialize_tables(&owned))?;
        self.wait_unless(Scope::Relations(plan.relations()), is_cancelled)
    }

    /// Runs a query up to its inputs' present end, and tells what each stage did.
    pub fn analyze(&self, select: &Select) -> Result<Vec<StageMetrics>> {
        self.catch_up(&select.plan)?;
        // Dropping the subscription removes the dataflow.
        let (client, mut subscription) = subscribe(self);
        let select = Select { push: false, ..select.clone() };
        let (dataflow, _) =
            self.call(move |coordinator| coordinator.start_table(select, client))?;
        subscription.dataflow = Some(dataflow);
        self.wait(Scope::Dataflows(vec![dataflow]))?;
        self.call(move |coordinator| Ok(coordinator.stages(dataflow)))
    }

    fn read_or_nothing(&self, select: &Select, read: &Read) -> Result<Rows> {
        Ok(self.read(select, read)?.unwrap_or_else(|| Rows::ready(select, Default::default())))
    }

    /// The sorted result, or `None` if the table is not kept yet.
    fn read(&self, select: &Select, read: &Read) -> Result<Option<Rows>> {
        let Some(views) = lock(&self.process.views).get(&read.relation).cloned() else {
            return Ok(None);
        };
        let all: Vec<_> = (0..select.plan.fields.len()).collect();
        let mut sorter = Sorter::new(select, select.key.as_ref().unwrap_or(&all));
        let now = self.now();
        let faults = View::read(&views, read, now, &mut |row, count| sorter.add(row, count));
        let mut fault = None;
        if self.process.processes() > 1 || !faults.is_empty() {
            let read = read.clone();
            let remote;
            (remote, fault) =
                self.call(move |coordinator| coordinator.complete_read(read, now, faults))?;
            remote.iter().for_each(|chunk| sorter.add_all(chunk));
        }
        Ok(Some(Rows::ready(select, sorter.finish()).with_fault(fault)))
    }

    /// A table's file holds its rows as they are at the end, in key order.
    pub(super) fn write_table_files(&self) -> Result<()> {
        for relation in self.call(|coordinator| Ok(coordinator.tables_with_files()))? {
            let columns: Vec<_> = (0..relation.fields.len()).map(Column::Field).collect();
            let read = Read { relation: relation.id, columns: columns.clone(), steps: Vec::new() };
            let node = Node::Table { relation: relation.id, columns };
            let select = Select {
                plan: Plan { node, fields: relation.fields.clone() },
                fields: relation.fields.clone(),
                key: Some(relation.key()).filter(|key| !key.is_empty()),
                push: false,
                start: Start::Earliest,
                order_by: Vec::new(),
                offset: 0,
                limit: None,
            };
            let rows = self.read_or_nothing(&select, &read)?;
            super::worker::write_table_file(&relation, rows, &self.process)?;
        }
        Ok(())
    }
}
