//! Merging batches.

use std::cmp::Ordering;
use std::sync::Arc;

use differential_dataflow::trace::implementations::spine_fueled::{Merger, SpineBatch};
use timely::progress::frontier::AntichainRef;

use super::Floor;
use super::spill::{Builder, Charge};
use crate::rows::{Packed, Row};

#[derive(Clone)]
pub struct Batch {
    pub rows: Arc<Packed>,
    /// The arrangement's floor when the batch was made.
    floor: Floor,
    _charge: Arc<Charge>,
}

impl Batch {
    pub fn new(rows: Arc<Packed>, floor: Floor) -> Self {
        Self { _charge: Arc::new(Charge::new(rows.heap_size())), rows, floor }
    }
}

impl SpineBatch for Batch {
    type Time = u64;
    type Merger = Merge;

    fn len(&self) -> usize {
        self.rows.len()
    }
}

pub struct Merge {
    next: [usize; 2],
    merged: Builder,
    floor: Floor,
}

impl Merge {
    #[inline]
    fn push(&mut self, row: Row<'_>) {
        if row.diff != 0 && self.floor.as_ref().is_none_or(|floor| row.value() >= &floor[..]) {
            self.merged.push(row);
        }
    }
}

impl Merger<Batch> for Merge {
    fn new(a: &Batch, b: &Batch, _since: AntichainRef<'_, u64>) -> Self {
        let merged = Builder::new(a.len() + b.len(), a.rows.byte_len() + b.rows.byte_len());
        Self { next: [0, 0], merged, floor: a.floor.clone().max(b.floor.clone()) }
    }

    /// Leaves `fuel` positive exactly when the merge is complete.
    fn work(&mut self, a: &Batch, b: &Batch, fuel: &mut isize) {
        let (a, b) = (&*a.rows, &*b.rows);
        let [mut i, mut j] = self.next;
        let stop = (i + j).saturating_add_signed(*fuel);
        while i < a.len() && j < b.len() && i + j < stop {
            let (left, right) = (a.get(i), b.get(j));
            let order = left.order(&right);
            self.push(match order {
                Ordering::Less => left,
                Ordering::Greater => right,
                Ordering::Equal => Row { diff: left.diff + right.diff, ..left },
            });
            i += usize::from(order.is_le());
            j += usize::from(order.is_ge());
        }
        self.next = [i, j];
        if i < a.len() && j < b.len() {
            *fuel = 0;
            return;
        }
        for (rest, next) in [(a, i), (b, j)] {
            match self.floor {
                Some(_) => (next..rest.len()).for_each(|index| self.push(rest.get(index))),
                None => self.merged.extend_from(rest, next..rest.len()),
            }
        }
        *fuel = (*fuel).max(1);
    }

    fn done(self) -> Option<Batch> {
        let rows = self.merged.finish();
        (!rows.is_empty()).then(|| Batch::new(Arc::new(rows), self.floor))
    }
}

/// All the batches as one, without the values below `floor`.
pub fn sum(batches: impl IntoIterator<Item = Arc<Packed>>, floor: &Floor) -> Arc<Packed> {
    let mut batches: Vec<_> = batches.into_iter().filter(|batch| !batch.is_empty()).collect();
    if floor.is_some() && batches.len() == 1 {
        batches.push(Arc::default());
    }
    let add = |a, b| {
        let [a, b] = [a, b].map(|rows| Batch::new(rows, floor.clone()));
        let mut merge = Merge::new(&a, &b, AntichainRef::new(&[]));
        merge.work(&a, &b, &mut { isize::MAX });
        Arc::new(merge.merged.finish())
    };
    // The two smallest are merged first, so that no row is copied more often than it must be.
    loop {
        batches.sort_by_key(|batch| std::cmp::Reverse(batch.len()));
        match (batches.pop(), batches.pop()) {
            (Some(a), Some(b)) => batches.push(add(a, b)),
            (only, _) => return only.unwrap_or_default(),
        }
    }
}
