//! Aggregates whose state is a count for each value, saved as a map with no zero in it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use freshet_data::{Datum, Packer, Position, Type, Value, unpack};
use serde::{Deserialize, Serialize};

use super::AggregateCall;
use super::column::{Aggregate, parts};
use super::held::Held;
use crate::{Context, Outcome};

/// The bits of a double's fraction that a percentile's buckets leave out. Six remain, so a value is
/// within 2⁻⁷ of its bucket.
const BLURRED_BITS: u32 = 46;

/// A search for the k most frequent values keeps this many counters for each, and no fewer than
/// [`MIN_COUNTERS`].
const COUNTERS_PER_RESULT: usize = 10;
const MIN_COUNTERS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Tally {
    /// Of the values that are not NULL.
    Histogram,
    /// Of all values, but only of this many.
    CappedHistogram(usize),
    /// The one distinct value.
    Only,
    /// The value at a fraction of the way up, given by its bits.
    Percentile(u64),
    /// This many of the most frequent values, by the summary of Misra and Gries.
    Frequent(usize),
    /// Each distinct row of another aggregate's arguments.
    Distinct,
}

#[derive(Default)]
pub(super) struct Counts {
    counts: BTreeMap<Held, i64>,
    probe: Held,
}

fn saved_counts(saved: Datum<'_>) -> impl Iterator<Item = (Datum<'_>, i64)> {
    let entries = saved.list().unwrap_or_default().entries();
    entries.map(|(value, count)| (value, count.int().unwrap_or(0)))
}

fn bucket(value: f64) -> f64 {
    let blurred = |bits: u64| f64::from_bits(bits >> BLURRED_BITS << BLURRED_BITS);
    if !value.is_finite() {
        return value;
    }
    let nearest = blurred(value.to_bits() + (1 << (BLURRED_BITS - 1)));
    if nearest.is_finite() { nearest } else { blurred(value.to_bits()) }
}

impl Tally {
    fn add(&self, Counts { counts, probe }: &mut Counts, value: Datum<'_>, diff: i64) {
        probe.set(value);
        let is_full = matches!(*self, Self::CappedHistogram(cap) if counts.len() >= cap);
        match counts.get_mut(probe) {
            Some(count) if *count == -diff => drop(counts.remove(probe)),
            Some(count) => *count += diff,
            // A capped histogram never counted the row that is taken back.
            None if is_full || (diff < 0 && matches!(self, Self::CappedHistogram(_))) => {}
            None => drop(counts.insert(probe.clone(), diff)),
        }
    }

    /// Takes the same amount from every counter, just enough to leave no more than are allowed.
    fn prune(&self, Counts { counts, .. }: &mut Counts) {
        let Self::Frequent(k) = self else { return };
        let allowed = MIN_COUNTERS.max(k * COUNTERS_PER_RESULT);
        if counts.len() > allowed {
            let mut sizes: Vec<_> = counts.values().copied().collect();
            let cut = *sizes.select_nth_unstable_by_key(allowed, |&size| Reverse(size)).1;
            counts.retain(|_, count| {
                *count -= cut;
                *count > 0
            });
        }
    }
}

impl Aggregate for Tally {
    type State = Counts;

    fn is_retractable(&self) -> bool {
        !matches!(self, Self::Frequent(_))
    }

    fn is_order_sensitive(&self) -> bool {
        matches!(self, Self::CappedHistogram(_) | Self::Frequent(_))
    }

    fn update(&self, state: &mut Counts, args: &[Datum<'_>], diff: i64, _: &Position) {
        match (self, args) {
            (Self::Histogram | Self::Percentile(_) | Self::Frequent(_), [Datum::Null]) => {}
            (Self::Percentile(_), [Datum::Double(x)]) => {
                self.add(state, Datum::Double(bucket(*x)), diff)
            }
            (_, [value]) => self.add(state, *value, diff),
            _ => {
                let row = Value::build(|out| out.list(|out| out.extend(args.iter().copied())));
                self.add(state, row.datum(), diff);
            }
        }
        self.prune(state);
    }

    fn merge(&self, state: &mut Counts, saved: Datum<'_>) {
        saved_counts(saved).for_each(|(value, count)| self.add(state, value, count));
        self.prune(state);
    }

    fn save(&self, state: &Counts, out: &mut Packer<'_>) {
        let entries = state.counts.iter().map(|(value, count)| [value.datum(), Datum::Int(*count)]);
        out.list(|out| out.extend(entries.flatten()));
    }

    fn finish<'a>(&self, saved: Datum<'a>, _: &Type, cx: &'a Context) -> Outcome<'a> {
        let present = || saved_counts(saved).filter(|(_, count)| *count > 0);
        match self {
            Self::Histogram | Self::CappedHistogram(_) | Self::Distinct => Ok(saved),
            Self::Only => {
                let mut values = present().map(|(value, _)| value);
                Ok(values.next().filter(|_| values.next().is_none()).unwrap_or(Datum::Null))
            }
            Self::Percentile(fraction) => {
                let total: i64 = present().map(|(_, count)| count).sum();
                let mut below = 0;
                let reached = present().find(|(_, count)| {
                    below += count;
                    below as f64 / total as f64 >= f64::from_bits(*fraction)
                });
                Ok(reached.map_or(Datum::Null, |(value, _)| value))
            }
            Self::Frequent(k) => cx.list(|out| {
                let mut counts: Vec<_> = present().collect();
                counts.sort_by_key(|(_, count)| Reverse(*count));
                for (value, count) in counts.into_iter().take(*k) {
                    out.list(|out| out.extend([value, Datum::Int(count)]));
                }
                Ok(())
            }),
        }
    }
}

/// The result of `call` over the rows that [`Tally::Distinct`] saved, each taken once.
pub(super) fn finish_distinct<'a>(
    call: &AggregateCall,
    saved: Datum<'a>,
    cx: &'a Context,
) -> Outcome<'a> {
    let (mut inner, mut args) = (call.plain_accumulators(), Vec::new());
    inner.resize(1);
    for (row, _) in saved_counts(saved).filter(|(_, count)| *count > 0) {
        args.clear();
        if call.args.len() == 1 {
            args.push(row)
        } else {
            args.extend(parts(row))
        }
        inner.update(0, &args, 1, &Position::default())?;
    }
    let state = cx.buffer(|out| {
        inner.save(0, &mut Packer::row(out));
        Ok(())
    })?;
    call.finish_plain(unpack(state).next().unwrap_or(Datum::Null), cx)
}
