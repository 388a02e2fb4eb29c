//! Keys to come back to at a given time.
//!
//! A timer is never cancelled: its operator looks at the key's state, and may find nothing to do.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use freshet_data::{Datum, Packer};

use crate::rows::{Key, Packed, Rows};

#[derive(Default)]
pub struct Timers {
    /// Those set since the last look.
    fresh: Run,
    /// Each epoch's timers, sorted and flat, so that one costs no allocation.
    runs: BinaryHeap<Run>,
}

#[derive(Default)]
struct Run {
    /// Each time with its row. In `runs` the earliest is last.
    times: Vec<(i64, usize)>,
    rows: Packed,
}

impl Run {
    fn rank(&self) -> Reverse<Option<i64>> {
        Reverse(self.times.last().map(|timer| timer.0))
    }
}

impl Ord for Run {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }
}

impl Eq for Run {}

impl Timers {
    /// `detail` tells which part of the key's state the timer is for.
    pub fn set<const N: usize>(&mut self, time: i64, key: Key<'_>, detail: [i64; N]) {
        let Run { times, rows } = &mut self.fresh;
        times.push((time, rows.len()));
        rows.buffer().extend_from_slice(key.bytes);
        Packer::key(rows.buffer()).extend(detail.map(Datum::Int));
        rows.seal(key.hash, key.bytes.len(), 1);
    }

    fn file_fresh(&mut self) {
        if !self.fresh.times.is_empty() {
            self.fresh.times.sort_unstable_by_key(|timer| Reverse(timer.0));
            self.runs.push(std::mem::take(&mut self.fresh));
        }
    }

    pub fn earliest(&mut self) -> Option<i64> {
        self.file_fresh();
        self.runs.peek()?.rank().0
    }

    /// Takes the timers up to and including `time`: their keys, sorted, with their details as
    /// values, each once.
    pub fn take_due(&mut self, time: i64) -> Packed {
        let mut due = Rows::default();
        while self.earliest().is_some_and(|earliest| earliest <= time)
            && let Some(mut run) = self.runs.peek_mut()
        {
            while let Some((_, row)) = run.times.pop_if(|timer| timer.0 <= time) {
                due.packed.push(run.rows.get(row));
            }
            if run.times.is_empty() {
                PeekMut::pop(run);
            }
        }
        due.consolidated().packed
    }
}
