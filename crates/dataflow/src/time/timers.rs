//! Keys to come back to at a given time.
//!
//! A timer is never cancelled: its operator looks at the key's state, and may find nothing to do.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use freshet_data::{Datum, Packer};

use crate::rows::{Key, Packed, Row, Rows};
use crate::state::{Blob, Loaded, Piece};

/// Clones share the timers. Each is a row, with its time in the place of a diff.
#[derive(Clone, Default)]
pub struct Timers(Rc<RefCell<Inner>>);

#[derive(Default)]
struct Inner {
    /// Those set since the last look.
    fresh: Packed,
    /// Each is sorted by time, and was filed with more than twice as many timers as the next.
    runs: Vec<Run>,
}

struct Run {
    rows: Arc<Packed>,
    /// The first timer that has not fired.
    next: usize,
    blob: OnceCell<Arc<Blob>>,
}

impl Run {
    fn rest(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        (self.next..self.rows.len()).map(|index| self.rows.get(index))
    }
}

impl Inner {
    fn file_fresh(&mut self) {
        if self.fresh.is_empty() {
            return;
        }
        let mut all = std::mem::take(&mut self.fresh);
        while let Some(run) = self.runs.pop_if(|run| run.rest().len() <= 2 * all.len()) {
            all.extend_from(&run.rows, run.next..run.rows.len());
        }
        let mut order: Vec<_> = (0..all.len()).map(|index| (all.get(index).diff, index)).collect();
        order.sort_by_key(|timer| timer.0);
        let mut rows = Packed::with_capacity(all.len(), all.byte_len());
        order.into_iter().for_each(|(_, index)| rows.push(all.get(index)));
        self.runs.push(Run { rows: Arc::new(rows), next: 0, blob: OnceCell::new() });
    }
}

impl Timers {
    /// `detail` tells which part of the key's state the timer is for.
    pub fn set<const N: usize>(&mut self, time: i64, key: Key<'_>, detail: [i64; N]) {
        let rows = &mut self.0.borrow_mut().fresh;
        rows.buffer().extend_from_slice(key.bytes);
        Packer::key(rows.buffer()).extend(detail.map(Datum::Int));
        rows.seal(key.hash, key.bytes.len(), time);
    }

    pub fn earliest(&mut self) -> Option<i64> {
        let inner = &mut *self.0.borrow_mut();
        inner.file_fresh();
        inner.runs.iter().filter_map(|run| Some(run.rest().next()?.diff)).min()
    }

    /// Takes the timers up to and including `time`: their keys, sorted, with their details as
    /// values, each once.
    pub fn take_due(&mut self, time: i64) -> Packed {
        let inner = &mut *self.0.borrow_mut();
        inner.file_fresh();
        let mut due = Rows::default();
        inner.runs.retain_mut(|run| {
            let before = due.len();
            run.rest()
                .take_while(|timer| timer.diff <= time)
                .for_each(|timer| due.packed.push(Row { diff: 1, ..timer }));
            run.next += due.len() - before;
            run.next < run.rows.len()
        });
        due.consolidated().packed
    }

    pub(crate) fn save(&self) -> Vec<Piece<Arc<Blob>>> {
        let inner = &mut *self.0.borrow_mut();
        inner.file_fresh();
        let piece = |run: &Run| Piece {
            skip: run.next,
            ..Piece::of(Arc::clone(run.blob.get_or_init(|| Blob::of(&run.rows))))
        };
        inner.runs.iter().map(piece).collect()
    }

    pub(crate) fn restore(pieces: &[Piece<Loaded>]) -> Self {
        let mut fresh = Packed::default();
        for Piece { blob: (_, rows), hashes, skip } in pieces {
            let timers = (*skip..rows.len()).map(|index| rows.get(index));
            timers.filter(|timer| hashes.contains(&timer.hash)).for_each(|timer| fresh.push(timer));
        }
        Self(Rc::new(RefCell::new(Inner { fresh, runs: Vec::new() })))
    }
}
