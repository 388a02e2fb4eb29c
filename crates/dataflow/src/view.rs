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

    /// Gives `take` each resulting row of these parts of one table, with its count, and returns
    /// the rows that were set aside. If the first steps pin down its key or an index's, only those keys
    /// are read.
    pub fn read(
        parts: &[View],
        read: &Read,
        now: i64,
        take: &mut dyn FnMut(&[Datum<'_>], i64),
    ) -> Vec<Fault> {
        let Some(first) = parts.first() else { return Vec::new() };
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
        let site = Rc::new(Site::default());
        site.seed.set(std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), now));
        site.epoch.set(Epoch { number: 0, now });
        let mut scan = Scan::new(program, &site);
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
        for part in parts.iter().map(|part| index.map_or(part, |at| &part.indexes[at])) {
            if let Some(keys) = &keys {
                let mut cursor = part.rows.cursor();
                for key in keys {
                    cursor
                        .seek(hash_key(key), key)
                        .for_each(|(value, count)| visit([key, value], count));
                }
            } else {
                let rows = part.rows.rows();
                (0..rows.len())
                    .map(|at| rows.get(at))
                    .for_each(|row| visit([row.bytes, &[]], row.diff));
            }
        }
        site.faults.take()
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
