//! The accumulators of several calls, with one slot for each group or window.
//!
//! A saved slot holds its number of rows, the calls' states, and its highest event time.

use std::collections::BTreeMap;

use freshet_data::{Datum, Packer, Position, unpack};
use freshet_expr::{Accumulators, AggregateCall};
use freshet_plan::Kind;

use super::calls::Arguments;
use crate::fault::Cause;
use crate::rows::{Stamp, next_ints};
use crate::scan::{Pick, Rejection, Taken};

pub struct Tally {
    calls: Vec<Call>,
    /// For each slot, its number of rows and highest event time.
    totals: Vec<(i64, i64)>,
}

struct Call {
    arguments: Arguments,
    accumulators: Box<dyn Accumulators>,
    /// For a call that cannot take a row back, each slot's packed arguments with their counts.
    /// They are saved after the state, which is computed from them anew.
    bags: Option<Vec<BTreeMap<Vec<u8>, i64>>>,
}

fn needs_bag(call: &AggregateCall, input: Kind) -> bool {
    input == Kind::Table && (!call.is_retractable() || call.is_order_sensitive() || call.distinct)
}

/// The calls' results, from a saved slot that begins at column `first`.
pub fn results(calls: &[AggregateCall], input: Kind, first: usize) -> impl Iterator<Item = Pick> {
    calls.iter().scan(first + 1, move |column, call| {
        let pick = Pick::Result(*column, Box::new(call.clone()));
        *column += 1 + usize::from(needs_bag(call, input));
        Some(pick)
    })
}

impl Tally {
    pub fn new<'c>(
        calls: impl IntoIterator<Item = (&'c AggregateCall, Arguments)>,
        input: Kind,
    ) -> Self {
        let call = |(call, arguments): (&AggregateCall, _)| Call {
            arguments,
            accumulators: call.accumulators(),
            bags: needs_bag(call, input).then(Vec::new),
        };
        Self { calls: calls.into_iter().map(call).collect(), totals: Vec::new() }
    }

    /// Makes sure that the slot exists.
    #[inline]
    pub fn reach(&mut self, slot: usize) {
        if slot >= self.totals.len() {
            self.resize((slot + 1).next_power_of_two());
        }
    }

    pub fn resize(&mut self, slots: usize) {
        self.totals.resize(slots, (0, i64::MIN));
        for call in &mut self.calls {
            call.accumulators.resize(slots);
            call.bags.iter_mut().for_each(|bags| bags.resize_with(slots, BTreeMap::new));
        }
    }

    /// Empties the slot, which need not exist yet.
    #[inline]
    pub fn reset(&mut self, slot: usize) {
        self.reach(slot);
        self.totals[slot] = (0, i64::MIN);
        for call in &mut self.calls {
            call.accumulators.reset(slot);
            call.bags.iter_mut().for_each(|bags| bags[slot].clear());
        }
    }

    /// Empties the slot, but for its event time.
    pub fn discard(&mut self, slot: usize) {
        let time = self.time(slot);
        self.reset(slot);
        self.totals[slot].1 = time;
    }

    pub fn rows(&self, slot: usize) -> i64 {
        self.totals[slot].0
    }

    pub fn time(&self, slot: usize) -> i64 {
        self.totals[slot].1
    }

    /// `row` is as [`projection`](super::calls::projection) makes it.
    #[inline]
    pub fn update(&mut self, slot: usize, row: &[Datum<'_>], diff: i64, stamp: &Stamp) -> Taken {
        for call in &mut self.calls {
            let Some(arguments) = call.arguments.of(row) else { continue };
            if let Some(bags) = &mut call.bags {
                let mut packed = Vec::new();
                Packer::key(&mut packed)
                    .extend([Datum::Int(stamp.time)].into_iter().chain(arguments.iter().copied()));
                *bags[slot].entry(packed).or_default() += diff;
            } else {
                (call.accumulators.update(slot, arguments, diff, &stamp.position))
                    .map_err(|error| Rejection(Cause::Expression, error.to_string()))?;
            }
        }
        let (rows, time) = &mut self.totals[slot];
        (*rows, *time) = (*rows + diff, stamp.record_time().max(*time));
        Ok(())
    }

    /// Adds a saved slot.
    #[inline]
    pub fn merge(&mut self, slot: usize, saved: &[u8]) {
        let mut saved = unpack(saved);
        let [rows] = next_ints(&mut saved);
        for call in &mut self.calls {
            let state = saved.next().expect("a state for each call");
            let Some(bags) = &mut call.bags else {
                call.accumulators.merge(slot, state);
                continue;
            };
            for (arguments, count) in
                saved.next().and_then(Datum::list).unwrap_or_default().entries()
            {
                *bags[slot].entry(arguments.bytes().unwrap_or_default().into()).or_default() +=
                    count.int().unwrap_or(0);
            }
        }
        let [time] = next_ints(&mut saved);
        let total = &mut self.totals[slot];
        *total = (total.0 + rows, total.1.max(time));
    }

    #[inline]
    pub fn save(&mut self, slot: usize, out: &mut Vec<u8>) {
        let mut packer = Packer::row(out);
        packer.int(self.rows(slot));
        for call in &mut self.calls {
            match &call.bags {
                Some(bags) => save_bag(&bags[slot], &mut *call.accumulators, slot, &mut packer),
                None => call.accumulators.save(slot, &mut packer),
            }
        }
        packer.int(self.time(slot));
    }
}

fn save_bag(
    bag: &BTreeMap<Vec<u8>, i64>,
    accumulators: &mut dyn Accumulators,
    slot: usize,
    out: &mut Packer<'_>,
) {
    accumulators.reset(slot);
    let mut arguments = Vec::new();
    for ((packed, &count), offset) in bag.iter().filter(|(_, count)| **count > 0).zip(0..) {
        let mut datums = unpack(packed);
        let [high] = next_ints(&mut datums);
        arguments.clear();
        arguments.extend(datums);
        // An argument that is refused is left out, as it would be from a stream.
        drop(accumulators.update(
            slot,
            &arguments,
            count,
            &Position { high, offset, ..Position::MIN },
        ));
    }
    accumulators.save(slot, out);
    let kept = bag.iter().filter(|(_, count)| **count != 0);
    out.list(|list| {
        list.extend(kept.flat_map(|(packed, &count)| [Datum::Bytes(packed), Datum::Int(count)]))
    });
}
