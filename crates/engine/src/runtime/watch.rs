//! Reading whole results again and again, several from one commit.
//!
//! A result is a scan of a committed table: its query's own source, or else the table of a dataflow
//! that lasts as long as the watch. Reading takes no worker's time.

use std::sync::Arc;

use freshet_data::Datum;
use freshet_dataflow::{Read, View};
use freshet_plan::{Column, Select};

use super::coordinator::{Event, Gathered, Scope};
use super::process::lock;
use super::results::{Rows, Subscription, subscribe};
use super::sorting::Sorter;
use super::{Result, Runtime};

pub struct Watch {
    select: Select,
    /// The query's own, where that of `select` may be lower.
    limit: u64,
    read: Read,
    /// Holds the dataflow, if there is one.
    subscription: Subscription,
    /// Its result also depends on the clock, on chance or on other processes.
    is_volatile: bool,
    last_read: Option<Arc<[View]>>,
}

/// A watched result at one commit.
pub struct Sight {
    pub rows: Rows,
    /// How many rows the query gives, of which `rows` are the first.
    pub total: u64,
    /// Why a row is missing from it, if one is.
    pub fault: Option<String>,
}

impl Runtime {
    /// Watches the first `most` rows of what [`freshet_sql::bind_panel`] has planned. It waits
    /// until the query's inputs are read to their present end.
    pub fn watch(&self, select: &Select, most: u64) -> Result<Watch> {
        let plan = select.plan.clone();
        let tables = self.call(move |coordinator| coordinator.materialize_tables(&plan))?;
        let (client, mut subscription) = subscribe(self);
        let read = match Read::of(&select.plan).filter(|_| !select.push) {
            Some(read) => read,
            None => {
                let owned = select.clone();
                let (id, relation) =
                    self.call(move |coordinator| coordinator.start_table(owned, client))?;
                subscription.dataflow = Some(id);
                let columns = (0..select.plan.fields.len()).map(Column::Field).collect();
                Read { relation, columns, steps: Vec::new() }
            }
        };
        // A table that is being kept is shown as it stands, however far behind its inputs.
        if !lock(&self.process.views).contains_key(&read.relation) {
            for dataflow in tables.into_iter().chain(subscription.dataflow) {
                self.wait(Scope::Dataflows(vec![dataflow]))?;
            }
        }
        let mut steps = read.steps.clone();
        let mut exprs = steps.iter_mut().flat_map(|step| step.exprs_mut());
        let is_volatile = self.process.processes() > 1 || exprs.any(|e| !e.is_deterministic());
        let limit = select.limit.unwrap_or(u64::MAX);
        let select = Select { limit: Some(limit.min(most)), ..select.clone() };
        Ok(Watch { select, limit, read, subscription, is_volatile, last_read: None })
    }

    /// For each watch, its result as of the last commit, or `None` if that is what it gave before.
    pub fn look(&self, watches: &mut [&mut Watch]) -> Vec<Result<Option<Sight>>> {
        let now = self.now();
        let tables = match self.gather(&Vec::from_iter(watches.iter().map(|w| &w.read)), now) {
            Ok(tables) => tables,
            Err(failure) => return watches.iter().map(|_| Err(failure.clone())).collect(),
        };
        let look = |(watch, mut gathered): (&mut &mut Watch, Gathered)| {
            if let Some(dataflow) = watch.subscription.dataflow {
                self.ask(Event::Peek, move |coordinator| coordinator.check_dataflow(dataflow))?;
            }
            let table = gathered.own.take().unwrap_or_default();
            let last = watch.last_read.replace(Arc::clone(&table));
            let is_same = last.is_some_and(|last| {
                Arc::ptr_eq(&last, &table) || last.is_empty() && table.is_empty()
            });
            Ok((watch.is_volatile || !is_same).then(|| watch.scan(&table, gathered, now)))
        };
        watches.iter_mut().zip(tables).map(look).collect()
    }
}

impl Watch {
    fn scan(&self, table: &[View], mut others: Gathered, now: i64) -> Sight {
        let Watch { select, read, limit, .. } = self;
        let mut sorter = Sorter::of_table(select);
        let mut total = 0;
        let mut take = |row: &[Datum<'_>], count: i64| {
            total += count.unsigned_abs();
            sorter.add(row, count);
        };
        // These stay out of the processing log, which would get them again with every look.
        others.faults.extend(View::read(table, read, now, &mut take));
        others.rows.iter().for_each(|chunk| Sorter::unpack(chunk, &mut take));
        let fault = others.faults.pop().map(|fault| fault.reason);
        let total = total.saturating_sub(select.offset).min(*limit);
        Sight { rows: Rows::ready(select, Some(sorter.finish(Vec::new()))), total, fault }
    }
}
