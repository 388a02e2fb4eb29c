//! Reading a table with no dataflow, on any thread.

use std::rc::Rc;
use std::sync::Arc;

use freshet_data::{Datum, Packer, hash_key};
use freshet_expr::{Comparison, Expr, Op};
use freshet_plan::{Column, Node, Plan, RelationId, Step};
use serde::{Deserialize, Serialize};

use crate::dataflows::Table;
use crate::fault::Fault;
use crate::rows::Stamp;
use crate::scan::{Program, Scan};
use crate::stage::{Epoch, Site};
use crate::trace::Snapshot;

/// Past this many keys, the combinations of several `IN` lists cost more than a scan may.
const MOST_KEYS: usize = 1 << 20;
/// In rows.
const LONG_SCAN: usize = 1 << 14;

/// One worker's part of a table at the end of one epoch.
#[derive(Clone)]
pub struct View {
    rows: Snapshot,
    program: Arc<Program>,
    width: usize,
    key: usize,
    /// The same table under other keys. Each worker has the same ones, in the same order.
    indexes: Vec<View>,
}

/// A query that takes one table's rows one by one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Read {
    pub relation: RelationId,
    pub columns: Vec<Column>,
    pub steps: Vec<Step>,
}

impl Read {
    pub fn of(plan: &Plan) -> Option<Self> {
        match &plan.node {
            Node::Table { relation, columns } => {
                Some(Self { relation: *relation, columns: columns.clone(), steps: Vec::new() })
            }
            Node::Map { input, steps } => {
                let mut read = Self::of(input)?;
                read.steps.extend_from_slice(steps);
                Some(read)
            }
            _ => None,
        }
    }
}

/// A planned read of some parts of a table.
pub struct Reading<'v> {
    parts: &'v [View],
    index: Option<usize>,
    keys: Option<Vec<Vec<u8>>>,
    program: Program,
}

impl Reading<'_> {
    /// A read of each part, if the whole is long enough to be worth a thread for each.
    pub fn split(&self) -> Option<Vec<Self>> {
        let batches = self.parts.iter().flat_map(|part| &part.rows.batches);
        let is_long =
            self.keys.is_none() && batches.map(|batch| batch.len()).sum::<usize>() > LONG_SCAN;
        let of_part =
            |parts| Self { parts, index: None, keys: None, program: self.program.clone() };
        (is_long && self.parts.len() > 1).then(|| self.parts.chunks(1).map(of_part).collect())
    }

    /// Gives `take` each resulting row with its count, and returns the rows that were set aside.
    pub fn run(self, now: i64, take: &mut dyn FnMut(&[Datum<'_>], i64)) -> Vec<Fault> {
        let site = Rc::new(Site::default());
        site.seed.set(std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), now));
        site.epoch.set(Epoch { number: 0, now });
        let mut scan = Scan::new(self.program, &site);
        scan.prepare(&Default::default());
        let mut stamp = Stamp::NONE;
        let mut visit = |parts: [&[u8]; 2], count| {
            // Each row draws random values of its own.
            stamp.position.offset += 1;
            scan.packed(parts, count, &stamp, &[], true, |update| {
                take(update.row, count);
                Ok(())
            });
        };
        for part in self.parts.iter().map(|part| self.index.map_or(part, |at| &part.indexes[at])) {
            if let Some(keys) = &self.keys {
                let mut cursor = part.rows.cursor();
                for key in keys {
                    cursor
                        .seek(hash_key(key), key)
                        .for_each(|(value, count)| visit([key, value], count));
                }
            } else {
                part.rows.for_each(|row| visit([row.bytes, &[]], row.diff));
            }
        }
        site.faults.take()
    }
}

impl View {
    pub(crate) fn new(table: &Table, indexes: Vec<View>) -> Self {
        Self {
            rows: table.index.arrangement.snapshot(),
            program: Arc::clone(&table.program),
            width: table.fields.len(),
            key: table.index.key,
            indexes,
        }
    }

    /// Plans a read of these parts of one table. If the first steps pin down its key or an
    /// index's, only those keys are read.
    pub fn plan<'v>(parts: &'v [View], read: &Read) -> Option<Reading<'v>> {
        let first = parts.first()?;
        let plan = |view: &View| {
            let mut program = view.program.inherit();
            program.read(view.width, &read.columns);
            (view.keys(&program, &read.steps), program)
        };
        let mut chosen = (None, plan(first));
        if chosen.1.0.is_none() {
            let plans = first.indexes.iter().enumerate().map(|(at, index)| (at, plan(index)));
            let usable = plans.filter(|(_, (keys, _))| keys.is_some());
            let narrowest = usable.max_by_key(|&(at, _)| first.indexes[at].key);
            chosen = narrowest.map_or(chosen, |(at, plan)| (Some(at), plan));
        }
        let (index, (keys, mut program)) = chosen;
        program.extend(&read.steps);
        Some(Reading { parts, index, keys, program })
    }

    /// Plans a read and [runs](Reading::run) it.
    pub fn read(
        parts: &[View],
        read: &Read,
        now: i64,
        take: &mut dyn FnMut(&[Datum<'_>], i64),
    ) -> Vec<Fault> {
        Self::plan(parts, read).map_or_else(Vec::new, |reading| reading.run(now, take))
    }

    /// The packed keys outside which the leading filters let no row pass.
    fn keys(&self, program: &Program, steps: &[Step]) -> Option<Vec<Vec<u8>>> {
        let filters: Vec<&Expr> = (steps.iter())
            .map_while(
                |step| if let Step::Filter(predicate) = step { Some(predicate) } else { None },
            )
            .collect();
        let mut keys = vec![Vec::new()];
        for packed in 0..self.key {
            let is_key = |column| program.origin(column) == Some(packed);
            let mut values = filters.iter().find_map(|filter| pinned_values(filter, &is_key))?;
            values.sort_unstable();
            values.dedup();
            if keys.len() * values.len() > MOST_KEYS {
                return None;
            }
            let extended = |key: &Vec<u8>, value: &Datum<'_>| {
                let mut key = key.clone();
                Packer::key(&mut key).push(*value);
                key
            };
            keys = keys
                .iter()
                .flat_map(|key| values.iter().map(|value| extended(key, value)))
                .collect();
        }
        Some(keys)
    }
}

/// The values that a column must have one of for the predicate to be true, if it says so.
fn pinned_values<'e>(predicate: &'e Expr, is_it: &dyn Fn(usize) -> bool) -> Option<Vec<Datum<'e>>> {
    let is_column = |expr: &Expr| expr.as_column().is_some_and(is_it);
    let within = |part: &'e Expr| pinned_values(part, is_it);
    match (&predicate.op, &predicate.args[..]) {
        (Op::And | Op::IsTrue | Op::Try | Op::Required, parts) => parts.iter().find_map(within),
        (Op::Or, parts) => Some(parts.iter().map(within).collect::<Option<Vec<_>>>()?.concat()),
        (Op::Compare(Comparison::Eq) | Op::NotDistinct | Op::In, [column, values @ ..])
            if is_column(column) =>
        {
            values.iter().map(Expr::constant).collect()
        }
        (Op::Compare(Comparison::Eq) | Op::NotDistinct, [value, column]) if is_column(column) => {
            Some(vec![value.constant()?])
        }
        _ => None,
    }
}
