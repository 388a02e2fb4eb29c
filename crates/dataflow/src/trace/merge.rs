//! Merging batches.

use std::cmp::Ordering;
use std::sync::Arc;

use differential_dataflow::trace::implementations::spine_fueled::{Merger, SpineBatch};
use timely::progress::frontier::AntichainRef;

use crate::rows::{Packed, Row};

#[derive(Clone)]
pub struct Batch(pub Arc<Packed>);

impl SpineBatch for Batch {
    type Time = u64;
    type Merger = Merge;

    fn len(&self) -> usize {
        self.0.len()
    }
}

pub struct Merge {
    next: [usize; 2],
    merged: Packed,
}

impl Merger<Batch> for Merge {
    fn new(a: &Batch, b: &Batch, _since: AntichainRef<'_, u64>) -> Self {
        let merged = Packed::with_capacity(a.len() + b.len(), a.0.byte_len() + b.0.byte_len());
        Self { next: [0, 0], merged }
    }

    /// Leaves `fuel` positive exactly when the merge is complete.
    fn work(&mut self, a: &Batch, b: &Batch, fuel: &mut isize) {
        let (a, b) = (&*a.0, &*b.0);
        let [mut i, mut j] = self.next;
        let stop = (i + j).saturating_add_signed(*fuel);
        while i < a.len() && j < b.len() && i + j < stop {
            let (left, right) = (a.get(i), b.get(j));
            let order = left.order(&right);
            if order == Ordering::Equal {
                let diff = left.diff + right.diff;
                if diff != 0 {
                    self.merged.push(Row { diff, ..left });
                }
            } else {
                self.merged.push(if order.is_lt() { left } else { right });
            }
            i += usize::from(order.is_le());
            j += usize::from(order.is_ge());
        }
        self.next = [i, j];
        if i < a.len() && j < b.len() {
            *fuel = 0;
        } else {
            self.merged.extend_from(a, i..a.len());
            self.merged.extend_from(b, j..b.len());
            *fuel = (*fuel).max(1);
        }
    }

    fn done(mut self) -> Option<Batch> {
        self.merged.shrink_to_fit();
        (!self.merged.is_empty()).then(|| Batch(Arc::new(self.merged)))
    }
}

/// All the batches as one.
pub fn sum(batches: impl IntoIterator<Item = Arc<Packed>>) -> Arc<Packed> {
    let mut batches: Vec<_> = batches.into_iter().filter(|batch| !batch.is_empty()).collect();
    batches.sort_by_key(|batch| batch.len());
    let add = |a, b| {
        let (a, b) = (Batch(a), Batch(b));
        let mut merge = Merge::new(&a, &b, AntichainRef::new(&[]));
        merge.work(&a, &b, &mut { isize::MAX });
        Arc::new(merge.merged)
    };
    batches.into_iter().reduce(add).unwrap_or_default()
}
