//! Merging an arrangement early, when its readers keep stepping over rows that have cancelled.
//!
//! The spine merges a small batch of retractions into a large batch only once as many rows again
//! have come, so a queue that is eaten from the front would cost more with each change.

use super::{Arrangement, Cover, Cursor};

/// The cancelled rows that one operator has stepped over since its arrangement was last swept.
#[derive(Default)]
pub struct Sweeper(usize);

impl Sweeper {
    pub fn count(&mut self, cursor: &Cursor<'_>) {
        self.0 += cursor.cancelled();
    }

    /// Merges all batches if the steps have cost as much as that does. It must come before the
    /// epoch's own changes, in an arrangement that has no floor.
    pub fn sweep(&mut self, arrangement: &Arrangement) {
        if self.0 == 0 {
            return;
        }
        let snapshot = arrangement.snapshot();
        if self.0 > snapshot.batches.iter().map(|batch| batch.len()).sum() {
            // The saved blobs add up to the same rows, so they stay.
            let upper = std::mem::take(&mut arrangement.0.borrow_mut().upper);
            arrangement.0.borrow_mut().spine = super::empty_spine();
            arrangement.insert(upper.saturating_sub(1), snapshot.rows());
            if arrangement.0.borrow().upper == 0 {
                arrangement
                    .0
                    .borrow_mut()
                    .cover
                    .iter_mut()
                    .for_each(|cover| *cover = Cover::default());
            }
            self.0 = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::rows::Packed;

    #[test]
    fn a_queue_is_swept_before_its_front_gets_long() {
        let batch = |values: std::ops::Range<u16>, diff| {
            let mut rows = Packed::default();
            values.for_each(|value| rows.push_parts(0, &[], &value.to_be_bytes(), diff));
            Arc::new(rows)
        };
        let (queue, mut sweeper) = (Arrangement::new(false), Sweeper::default());
        queue.insert(0, batch(0..10_000, 1));
        for front in 0..2000_u16 {
            sweeper.sweep(&queue);
            let snapshot = queue.snapshot();
            let mut cursor = snapshot.cursor();
            assert_eq!(cursor.seek(0, &[]).next(), Some((&front.to_be_bytes()[..], 1)));
            assert!(cursor.cancelled() < 150);
            sweeper.count(&cursor);
            queue.insert(u64::from(front) + 1, batch(front..front + 1, -1));
        }
    }
}
