//! Adding an epoch's partial results to each key's accumulators.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use freshet_data::{Datum, Datums, Field, Packer, Position, hash_key, unpack};
use freshet_expr::{Accumulators, AggregateCall, Extreme};
use freshet_plan::Aggregate;

use super::{Method, label};
use crate::fault::{Cause, Fault};
use crate::lower::Lowering;
use crate::operators::arrange::commit;
use crate::operators::upsert::replace;
use crate::rows::{Chunk, Packed, Row, Rows, Stamp, by_hash, next_ints, packed_ints};
use crate::stage::{Epoch, Operator, Output, Site, worker_of};
use crate::trace::{Arrangement, Cursor};

/// Labels the row that says a group has expired, which sorts before its other rows of the epoch.
const EXPIRED: i64 = -1;

pub struct Reduce {
    calls: Vec<Call>,
    keep_empty_groups: bool,
    expires: bool,
    /// The group with no key is on this worker, and must exist before it has rows.
    seeds: bool,
    arrangement: Arrangement,
    /// Each group's arguments, for the calls that keep them.
    values: Arrangement,
    chunks: Vec<Chunk>,
    site: Rc<Site>,
}

struct Call {
    method: Method,
    label: Vec<u8>,
    /// With one slot, for the group at hand.
    accumulator: Box<dyn Accumulators>,
}

/// The call as its accumulator is fed.
pub fn fed(call: &AggregateCall, method: Method) -> AggregateCall {
    if method == Method::Distinct { call.without_distinct() } else { call.clone() }
}

pub fn position_columns(position: &Position) -> [Datum<'static>; 5] {
    let Position { high, source, partition, offset, sequence } = *position;
    [high, source.into(), partition.into(), offset as i64, sequence.into()].map(Datum::Int)
}

fn next_int(datums: &mut Datums<'_>) -> i64 {
    next_ints::<1>(datums)[0]
}

fn next_position(datums: &mut Datums<'_>) -> Position {
    let [high, source, partition, offset, sequence] = next_ints(datums);
    let (source, partition, sequence) = (source as u32, partition as u32, sequence as u32);
    Position { high, source, partition, offset: offset as u64, sequence }
}

impl Reduce {
    pub fn new(
        aggregate: &Aggregate,
        methods: &[Method],
        arrangement: Arrangement,
        values: Arrangement,
        cx: &Lowering<'_, '_>,
    ) -> Self {
        let call = |(index, (call, &method))| {
            let mut accumulator = fed(call, method).accumulators();
            accumulator.resize(1);
            Call { method, label: label(index), accumulator }
        };
        Self {
            calls: aggregate.calls.iter().zip(methods).enumerate().map(call).collect(),
            keep_empty_groups: aggregate.keep_empty_groups || aggregate.row_when_empty,
            expires: aggregate.ttl.is_some(),
            seeds: aggregate.row_when_empty
                && worker_of(hash_key(&[]), cx.scope.peers()) == cx.scope.index(),
            arrangement,
            values,
            chunks: Vec::new(),
            site: Rc::clone(&cx.site),
        }
    }

    /// The partial result of no rows, for the group with no key.
    fn seed(&mut self) -> Chunk {
        let mut rows = Rows::default();
        let mut packer = Packer::row(rows.packed.buffer());
        packer.extend([0, 0].map(Datum::Int));
        for call in self.calls.iter_mut().filter(|call| call.method == Method::Combined) {
            call.accumulator.save(0, &mut packer);
        }
        packer.int(0);
        rows.packed.seal(hash_key(&[]), 0, 1);
        rows.into()
    }

    /// The changes to the arguments that are kept.
    fn kept_values(&self, rows: &Packed) -> Packed {
        let keeps = |call: &&Call| !matches!(call.method, Method::Combined | Method::InOrder);
        let labels: Vec<_> = self.calls.iter().filter(keeps).map(|call| &call.label).collect();
        if labels.is_empty() {
            return Packed::default();
        }
        let mut changes = Packed::default();
        for row in consolidate(rows, 0..rows.len()) {
            if labels.iter().any(|label| row.value().starts_with(label)) {
                changes.push(row);
            }
        }
        if !self.expires {
            return changes;
        }
        let snapshot = self.values.snapshot();
        let mut values = snapshot.cursor();
        for first in rows.groups().map(|group| rows.get(group.start)) {
            if expiry(first).is_some() {
                for (value, count) in values.seek(first.hash, first.key()) {
                    changes.push_parts(first.hash, first.key(), value, -count);
                }
            }
        }
        Rows { packed: changes, ..Rows::default() }.consolidated().packed
    }
}

/// The rows that tell of the groups which the null values among `passed` end.
fn expiries(passed: &Chunk) -> Chunk {
    let (mut rows, mut value) = (Rows::default(), Vec::new());
    for index in (0..passed.len()).filter(|&index| passed.get(index).diff == 0) {
        let row = passed.get(index);
        let value = packed_ints(&mut value, [EXPIRED, passed.stamps.get(index).time]);
        rows.packed.push_parts(row.hash, row.key(), value, 1);
    }
    rows.into()
}

/// When a group expired, if that is what its first row says.
fn expiry(first: Row<'_>) -> Option<i64> {
    let mut value = unpack(first.value());
    (next_int(&mut value) == EXPIRED).then(|| next_int(&mut value))
}

/// The sorted rows in a range, with the diffs of equal ones summed.
fn consolidate(rows: &Packed, range: Range<usize>) -> impl Iterator<Item = Row<'_>> + Clone {
    let mut rows = range.map(|index| rows.get(index)).peekable();
    let sums = std::iter::from_fn(move || {
        let mut row = rows.next()?;
        while let Some(equal) = rows.next_if(|next| next.order(&row).is_eq()) {
            row.diff += equal.diff;
        }
        Some(row)
    });
    sums.filter(|row| row.diff != 0)
}

impl Call {
    /// Feeds the group's changed arguments. `values` has this epoch's changes in it.
    fn follow(
        &mut self,
        rows: &Packed,
        changed: Range<usize>,
        values: &mut Cursor<'_>,
        site: &Site,
    ) {
        let first = rows.get(changed.start);
        let skip = self.label.len();
        if self.method == Method::Recomputed {
            self.accumulator.reset(0);
        }
        let mut feed = |arguments: Datums<'_>, diff, position| {
            let arguments: Vec<_> = arguments.collect();
            if let Err(error) = self.accumulator.update(0, &arguments, diff, &position) {
                let (reason, fields) = (error.to_string(), Arc::<[Field]>::default());
                site.set_aside(Fault {
                    cause: Cause::Expression,
                    reason,
                    position,
                    row: Vec::new(),
                    fields,
                });
            }
        };
        values.seek(first.hash, first.key());
        if self.method == Method::Recomputed {
            for ((value, count), offset) in values.from(&self.label).through(&self.label).zip(0..) {
                let mut datums = unpack(&value[skip..]);
                let high = next_int(&mut datums);
                feed(datums, count, Position { high, offset, ..Position::MIN });
            }
            return;
        }
        for change in consolidate(rows, changed) {
            let mut datums = unpack(&change.value()[skip..]);
            if self.method == Method::InOrder {
                datums.next();
                let position = next_position(&mut datums);
                feed(datums, change.diff, position);
            } else {
                let after = values.count_of(change.value());
                let diff = i64::from(after > 0) - i64::from(after - change.diff > 0);
                if diff != 0 {
                    feed(datums, diff, Position::MIN);
                }
            }
        }
    }

    /// The value at one end of the group's arguments, after the changes.
    ///
    /// Nothing lies beyond both the old result and the changes, so the search starts there, past
    /// any values that were retracted earlier but are not merged away yet.
    fn extreme<'a>(
        &self,
        end: Extreme,
        old: Datum<'_>,
        [first, last]: [Row<'_>; 2],
        values: &mut Cursor<'a>,
    ) -> Datum<'a> {
        let mut held = self.label.clone();
        Packer::key(&mut held).push(old);
        let held = (!old.is_null()).then_some(&held[..]);
        values.seek(first.hash, first.key());
        let found = match end {
            Extreme::Min => {
                values.from(held.map_or(first.value(), |held| held.min(first.value()))).next()
            }
            Extreme::Max => {
                values.through(held.map_or(last.value(), |held| held.max(last.value()))).next_back()
            }
        };
        let own = found.and_then(|(value, _)| value.strip_prefix(&self.label[..]));
        own.and_then(|value| unpack(value).next()).unwrap_or(Datum::Null)
    }
}

impl Operator for Reduce {
    fn receive(&mut self, input: usize, chunk: Chunk, _out: &mut Output) {
        self.chunks.push(if input == 0 { chunk } else { expiries(&chunk) });
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        if std::mem::take(&mut self.seeds) {
            let seed = self.seed();
            self.chunks.push(seed);
        }
        if self.chunks.is_empty() {
            return;
        }
        let parts = by_hash(std::mem::take(&mut self.chunks));
        let (mut changes, mut value_changes) = (Rows::with_room_for(&parts, 2), Packed::default());
        let states = self.arrangement.snapshot();
        for part in parts.into_iter().map(Rows::sorted) {
            let kept = Arc::new(self.kept_values(&part.packed));
            value_changes.extend_from(&kept, 0..kept.len());
            let mut values = self.values.snapshot();
            values.batches.push(kept);
            let mut states = states.cursor().expecting(&part.packed);
            self.reduce(&part, &mut states, &mut values.cursor(), &mut changes);
        }
        drop(states);
        self.values.insert(epoch.number, Arc::new(value_changes));
        commit(&self.arrangement, epoch, changes, out);
    }
}

impl Reduce {
    fn reduce(
        &mut self,
        part: &Rows,
        states: &mut Cursor<'_>,
        values: &mut Cursor<'_>,
        changes: &mut Rows,
    ) {
        let Rows { packed: rows, stamps } = part;
        let mut state = Vec::new();
        let mut extremes = vec![Datum::Null; self.calls.len()];
        for group in rows.groups() {
            let first = rows.get(group.start);
            let old = states.only_value(first.hash, first.key());
            let expired = if self.expires { expiry(first) } else { None };
            let mut saved = unpack(old.filter(|_| expired.is_none()).unwrap_or_default());
            let mut count = saved.next().and_then(Datum::int).unwrap_or(0);
            for (call, extreme) in self.calls.iter_mut().zip(&mut extremes) {
                call.accumulator.reset(0);
                match (call.method, saved.next()) {
                    (Method::Extreme(_), state) => *extreme = state.unwrap_or(Datum::Null),
                    (_, Some(state)) => call.accumulator.merge(0, state),
                    (_, None) => {}
                }
            }
            let mut time = saved.next().and_then(Datum::int).unwrap_or(i64::MIN);

            let mut next = group.start + usize::from(expired.is_some());
            let mut cause = None;
            while next < group.end {
                let mut partial = unpack(rows.get(next).value());
                if next_int(&mut partial) != 0 {
                    break;
                }
                count += next_int(&mut partial);
                let combined = self.calls.iter_mut().filter(|call| call.method == Method::Combined);
                combined
                    .zip(&mut partial)
                    .for_each(|(call, state)| call.accumulator.merge(0, state));
                time = time.max(next_int(&mut partial));
                if !stamps.headers(next).is_empty() {
                    cause =
                        cause.into_iter().chain([next]).max_by_key(|&at| stamps.get(at).position);
                }
                next += 1;
            }

            state.clear();
            let mut packer = Packer::row(&mut state);
            packer.int(count);
            for (call, extreme) in self.calls.iter_mut().zip(&mut extremes) {
                let labelled = |&index: &usize| rows.get(index).value().starts_with(&call.label);
                let changed = next..next + (next..group.end).take_while(labelled).count();
                next = changed.end;
                if let Method::Extreme(end) = call.method {
                    if !changed.is_empty() {
                        let ends = [changed.start, changed.end - 1].map(|index| rows.get(index));
                        *extreme = call.extreme(end, *extreme, ends, values);
                    }
                    packer.push(*extreme);
                } else {
                    if !changed.is_empty() {
                        call.follow(rows, changed, values, &self.site);
                    }
                    call.accumulator.save(0, &mut packer);
                }
            }
            packer.int(time);

            let new = (count != 0 || self.keep_empty_groups).then_some(&state[..]);
            let changed = replace(&mut changes.packed, first.hash, first.key(), old, new);
            if cause.is_some() || new.is_none() {
                let time = expired.filter(|_| new.is_none()).unwrap_or(time);
                let stamp =
                    Stamp { changed_at: time, ..*cause.map_or(&Stamp::NONE, |at| stamps.get(at)) };
                changes.stamp_last(changed, &stamp, cause.map_or(&[], |at| stamps.headers(at)));
            }
        }
    }
}
