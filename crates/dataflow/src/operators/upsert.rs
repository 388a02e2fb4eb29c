//! The latest row for each key.
//!
//! Invariant: the arrangement holds, for each key, the row of its record with the highest
//! position, unless that record has a null value.
//! State: that arrangement, which is also where the row to retract is found.

use freshet_plan::{Kind, Millis, Plan};

use super::arrange::{Routed, columns, commit};
use crate::collection::{Collection, Index};
use crate::lower::Lowering;
use crate::rows::{Chunk, Packed, Rows, Stamp, by_hash};
use crate::stage::{Epoch, Operator, Output};
use crate::time::{Clock, Gate};
use crate::trace::Arrangement;

struct Upsert {
    arrangement: Arrangement,
    gate: Gate,
    /// The input's clock, if it is a stream.
    order: Option<Clock>,
}

/// Adds the changes that replace a key's value, in the order of a trace. Tells how many they are.
#[inline]
pub fn replace(
    changes: &mut Packed,
    hash: u32,
    key: &[u8],
    old: Option<&[u8]>,
    new: Option<&[u8]>,
) -> usize {
    let order = old.cmp(&new);
    if order.is_eq() {
        return 0;
    }
    let both = if order.is_lt() { [(old, -1), (new, 1)] } else { [(new, 1), (old, -1)] };
    let before = changes.len();
    for (value, diff) in both {
        if let Some(value) = value {
            changes.push_parts(hash, key, value, diff);
        }
    }
    changes.len() - before
}

impl Operator for Upsert {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        self.gate.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        let unread =
            self.order.as_ref().map_or(freshet_data::Position::MAX, |clock| clock.mark().unread);
        let parts = by_hash(self.gate.release(unread));
        let snapshot = self.arrangement.snapshot();
        let mut changes = Rows::with_room_for(&parts, 2);
        for rows in parts.into_iter().map(Rows::sorted_by_position) {
            let mut cursor = snapshot.cursor().expecting(&rows.packed);
            for group in rows.packed.groups() {
                // A table's changes of one epoch are simultaneous: an addition outlives a retraction.
                let added =
                    |index: &usize| self.order.is_none() && rows.packed.get(*index).diff > 0;
                let last = group.clone().rfind(added).unwrap_or(group.end - 1);
                let row = rows.packed.get(last);
                let old = cursor.only_value(row.hash, row.key());
                let new = (row.diff > 0).then(|| row.value());
                let stamp = rows.stamps.get(last);
                let stamp = Stamp { changed_at: stamp.record_time(), ..*stamp };
                let count = replace(&mut changes.packed, row.hash, row.key(), old, new);
                changes.stamp_last(count, &stamp, rows.stamps.headers(last));
            }
        }
        drop(snapshot);
        commit(&self.arrangement, epoch, changes, out);
    }
}

impl<'s> Lowering<'s, '_> {
    pub fn upsert(&mut self, plan: &Plan, key: &[usize], ttl: Option<Millis>) -> Collection<'s> {
        let input = self.lower(plan);
        let clock = input.clock.clone();
        let Routed { edge, program } =
            self.route(input, &plan.fields, &columns(&plan.fields, key), true);
        let (edge, clock) = match ttl {
            Some(ttl) => self.expire(edge, clock, 0, ttl),
            None => (edge, clock),
        };
        let arrangement = self.arrangement();
        let order = (plan.kind() == Kind::Stream).then(|| clock.clone());
        let operator = Upsert { arrangement: arrangement.clone(), gate: self.gate(), order };
        let edge = self.stage("Upsert", vec![edge], Box::new(operator));
        let index = Index { arrangement, key: key.len(), identity: Some(key.len()), inlet: None };
        Collection { edge, program, clock, index: Some(index) }
    }
}
