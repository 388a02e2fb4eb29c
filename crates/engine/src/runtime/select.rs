//! Answering a `SELECT`.
//!
//! One that takes a table's rows one by one reads the committed arrangement on the caller's
//! thread. Any other gets a dataflow of its own for as long as it runs.

use std::sync::OnceLock;
use std::{panic, thread};

use freshet_data::Datum;
use freshet_dataflow::{Read, Reading, StageMetrics, View};
use freshet_formats::line_encoder;
use freshet_plan::{Column, Kind, Node, Plan, Select, Start};

use super::cluster::STACK_BYTES;
use super::committer::OutputFile;
use super::coordinator::{Gathered, Scope};
use super::process::lock;
use super::results::{Rows, subscribe};
use super::sorting::{Sorted, Sorter};
use super::source_file::location;
use super::{Failure, Result, Runtime};

/// Puts a row, with its count, into a sorter.
type Adder<'a> = Box<dyn FnMut(&mut Sorter, &[Datum<'_>], i64) + 'a>;

impl Runtime {
    /// Unless the runtime is following, it first reads the query's inputs to their present end,
    /// and a push query ends there. So it does for a table that is still being filled.
    pub fn select(&self, select: &Select) -> Result<Rows> {
        self.select_unless(select, &|| false)
    }

    /// As [`select`](Self::select), but ends the query with [`Failure::cancelled`]
    /// if `is_cancelled` says so while its result is awaited.
    pub fn select_unless(&self, select: &Select, is_cancelled: &dyn Fn() -> bool) -> Result<Rows> {
        let read = Read::of(&select.plan).filter(|_| !select.push);
        if let Some(read) = &read
            && self.process.is_following()
            && !lock(&self.process.filling).contains(&read.relation)
            && let Some(rows) = self.read(select, read)?
        {
            return Ok(rows);
        }
        if !(select.push && self.process.is_following()) {
            self.catch_up_unless(&select.plan, is_cancelled)?;
        }
        if let Some(read) = read {
            lock(&self.process.filling).remove(&read.relation);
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
        Ok(self.read(select, read)?.unwrap_or_else(|| Rows::ready(select, None)))
    }

    /// The sorted result, or `None` if the table is not kept yet.
    fn read(&self, select: &Select, read: &Read) -> Result<Option<Rows>> {
        let sorted = self.sort(select, read, &|| Ok(Box::new(Sorter::add)))?;
        Ok(sorted.map(|(rows, fault)| Rows::ready(select, Some(rows)).with_fault(fault)))
    }

    /// Also tells why the first expression that failed did. Each thread gets its own `adder`.
    fn sort<'a>(
        &self,
        select: &Select,
        read: &Read,
        adder: &(dyn Fn() -> Result<Adder<'a>> + Sync),
    ) -> Result<Option<(Sorted, Option<String>)>> {
        let now = self.now();
        let Some(Gathered { own: Some(views), rows, mut faults }) =
            self.gather(&[read], now)?.pop()
        else {
            return Ok(None);
        };
        let fill = |reading: Reading<'_>| {
            let (mut sorter, mut add) = (Sorter::of_table(select), adder()?);
            let faults = reading.run(now, &mut |row, count| add(&mut sorter, row, count));
            sorter.sort();
            Ok((sorter, faults))
        };
        let whole = View::plan(&views, read);
        let filled: Result<Vec<_>> = match whole.as_ref().and_then(Reading::split) {
            None => whole.into_iter().map(fill).collect(),
            Some(parts) => thread::scope(|scope| {
                let spawn = |part| {
                    let builder = thread::Builder::new().name("reader".into());
                    builder.stack_size(STACK_BYTES).spawn_scoped(scope, move || fill(part))
                };
                let threads: std::io::Result<Vec<_>> = parts.into_iter().map(spawn).collect();
                let ends = threads.map_err(Failure::of)?.into_iter().map(|thread| thread.join());
                ends.map(|end| end.unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
            }),
        };
        let (sorters, own_faults): (Vec<_>, Vec<_>) = filled?.into_iter().unzip();
        faults.extend(own_faults.into_iter().flatten());
        let (mut others, mut fault) = (Sorter::of_table(select), None);
        for chunk in &rows {
            let mut add = adder()?;
            Sorter::unpack(chunk, |row, count| add(&mut others, row, count));
        }
        if !faults.is_empty() {
            fault = self.call(|coordinator| coordinator.log_read_faults(faults))?;
        }
        Ok(Some((others.finish(sorters), fault)))
    }

    /// The tables of these reads, all at one commit.
    pub(super) fn gather(&self, reads: &[&Read], now: i64) -> Result<Vec<Gathered>> {
        if self.process.processes() == 1 {
            return Ok(Gathered::own(&self.process, reads));
        }
        let reads = reads.iter().copied().cloned().collect();
        self.call(move |coordinator| coordinator.gather(reads, now))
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
            let (encoding, unfit) = (&location(&relation).3.value, &OnceLock::new());
            let lines = self.sort(&select, &read, &|| {
                let mut encoder = line_encoder(encoding).map_err(Failure::of)?;
                Ok(Box::new(move |sorter, row, count| {
                    sorter.add_as(row, count, |line| match encoder.encode(row, line) {
                        Ok(_) => line.push(b'\n'),
                        Err(error) => drop(unfit.set(Failure::of(error))),
                    });
                }))
            })?;
            unfit.get().cloned().map_or(Ok(()), Err)?;
            let mut file = OutputFile::open(&relation, None, None)?;
            for chunk in lines.into_iter().flat_map(|(lines, _)| lines) {
                for line in (0..chunk.len()).map(|index| chunk.get(index)) {
                    (0..line.diff).try_for_each(|_| file.write(line.bytes))?;
                }
            }
            file.finish(false)?;
        }
        Ok(())
    }
}
