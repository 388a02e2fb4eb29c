//! Window functions.
//!
//! Only the [`stretch`] of rows that a change can affect is read and computed anew, by the
//! [`calls`]. A call that depends on all earlier rows goes on from what the last unaffected row
//! saved, so appending to a partition costs the same however long it is.
//!
//! Invariant: the arrangement holds each copy of each row as its entry, its number among the
//! copies, its row number if a call needs that, one result or saved accumulator for each call, and
//! its event time.
//! State: that arrangement.

mod calls;
mod frames;
mod slide;
mod stretch;

use freshet_data::{Packer, unpack};
use freshet_expr::Expr;
use freshet_plan::OverCall;

use self::calls::Calls;
use self::stretch::{Reader, Stretch};
use super::{Layout, RouteEntries};
use crate::collection::{Collection, Index};
use crate::lower::Lowering;
use crate::operators::arrange::commit;
use crate::operators::upsert::replace;
use crate::rows::{Chunk, Key, Packed, Rows, by_hash};
use crate::scan::Pick;
use crate::stage::{Epoch, Operator, Output};
use crate::trace::{Arrangement, Sweeper};

struct Over {
    reader: Reader,
    calls: Calls,
    arrangement: Arrangement,
    sweeper: Sweeper,
    chunks: Vec<Chunk>,
}

impl Operator for Over {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        self.chunks.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        if self.chunks.is_empty() {
            return;
        }
        let parts = by_hash(std::mem::take(&mut self.chunks));
        let mut changes = Rows::with_room_for(&parts, 2);
        self.sweeper.sweep(&self.arrangement);
        let snapshot = self.arrangement.snapshot();
        for Rows { packed: rows, .. } in parts.into_iter().map(Rows::consolidated) {
            let (mut cursor, mut stretch) = (snapshot.cursor(), Stretch::default());
            let (mut values, mut value) = (Vec::new(), Vec::new());
            for group in rows.groups() {
                let key: Key<'_> = rows.get(group.start).into();
                self.reader.each_stretch(&rows, group, &mut cursor, &mut stretch, |stretch| {
                    values.clear();
                    for member in &stretch.members {
                        values.extend(unpack(key.bytes).chain(unpack(member.entry)));
                    }
                    self.calls.compute(stretch, &values);
                    write(stretch, &self.calls, key, &mut value, &mut changes.packed);
                });
            }
            self.sweeper.count(&cursor);
        }
        commit(&self.arrangement, epoch, changes, out);
    }
}

/// Adds a computed stretch's changes, in the order of a trace.
fn write(
    stretch: &Stretch<'_>,
    calls: &Calls,
    key: Key<'_>,
    value: &mut Vec<u8>,
    out: &mut Packed,
) {
    let mut gone = stretch.gone.iter().peekable();
    for (index, member) in stretch.members[stretch.affected.clone()].iter().enumerate() {
        value.clear();
        value.extend_from_slice(member.entry);
        Packer::key(value).int(member.copy);
        calls.write(index, value);
        Packer::row(value).int(member.time);
        while let Some(old) = gone.next_if(|old| **old < &value[..]) {
            out.push_parts(key.hash, key.bytes, old, -1);
        }
        replace(out, key.hash, key.bytes, member.saved, Some(value));
    }
    gone.for_each(|old| out.push_parts(key.hash, key.bytes, old, -1));
}

impl<'s> Lowering<'s, '_> {
    pub fn over(&mut self, over: &freshet_plan::Over) -> Collection<'s> {
        let Collection { edge, mut program, clock, .. } = self.lower(&over.input);
        // Arguments are computed once, as further columns, and the calls read them from there.
        let (mut exprs, mut calls) = (over.input.columns(), over.calls.clone());
        for arg in calls.iter_mut().flat_map(OverCall::exprs_mut) {
            if arg.as_column().is_none() {
                let column = Expr::column(exprs.len(), arg.ty().clone());
                exprs.push(std::mem::replace(arg, column));
            }
        }
        // A range is measured on a column of the entry, which lacks those of the partition's key.
        let mut order = over.order.clone();
        if let Some(first) = order.first_mut().filter(|sort| over.partition.contains(&sort.column))
        {
            exprs.push(exprs[first.column].clone());
            first.column = exprs.len() - 1;
        }
        let layout = Layout::new(exprs.len(), &over.partition, &order);
        program.project(exprs);
        let route = RouteEntries::new(self.scan(program), &layout);
        let entries = self.stage("Route", vec![edge], Box::new(route)).routed();

        let arrangement = self.arrangement();
        let operator = Over {
            reader: Reader::new(&layout, &calls),
            calls: Calls::new(&layout, &calls),
            arrangement: arrangement.clone(),
            sweeper: Sweeper::default(),
            chunks: Vec::new(),
        };
        let results =
            calls.iter().zip(operator.calls.first_result()..).map(|(call, column)| match call {
                OverCall::Aggregate(call, _) => {
                    Pick::Result(column, call.without_distinct().into())
                }
                _ => Pick::Column(column),
            });
        let program = layout.program(&over.input.fields, 0, results.collect());
        let edge = self.stage("Over", vec![entries], Box::new(operator));
        let index = Index { arrangement, key: over.partition.len(), identity: None, inlet: None };
        Collection { edge, program, clock, index: Some(index) }
    }
}
