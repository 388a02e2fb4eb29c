//! Arrangements: differential's spine over flat, immutable batches.
//!
//! A batch holds consolidated rows in the order of hash, key and value, so each key begins with
//! its shard. A row's last value is its event time. Batches need no times of their own: with one
//! epoch in flight, a reader asks only for the trace with or without that epoch's batch, which is
//! kept from merging until the next one comes.

mod cursor;
mod merge;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

pub use cursor::Cursor;
use differential_dataflow::trace::implementations::spine_fueled::Spine;
use differential_dataflow::trace::{Description, Span, Trace, TraceReader};
use merge::Batch;
pub use merge::sum;
use timely::dataflow::operators::generic::OperatorInfo;
use timely::progress::Antichain;
use timely::progress::frontier::AntichainRef;

use crate::rows::Packed;

/// An arrangement's batches at one epoch, oldest first. It can be read on any thread.
pub type Snapshot = Vec<Arc<Packed>>;

/// One worker's part of an indexed collection. Clones share it.
#[derive(Clone)]
pub struct Arrangement(Rc<RefCell<Inner>>);

struct Inner {
    spine: Spine<Batch>,
    upper: u64,
}

impl Default for Arrangement {
    fn default() -> Self {
        let spine = Spine::new(OperatorInfo::new(0, 0, Rc::new([])), None, None);
        Self(Rc::new(RefCell::new(Inner { spine, upper: 0 })))
    }
}

impl Arrangement {
    /// Adds an epoch's changes, which are sorted and consolidated. Each epoch adds once at most.
    pub fn insert(&self, epoch: u64, changes: Arc<Packed>) {
        if changes.is_empty() {
            return;
        }
        let Inner { spine, upper } = &mut *self.0.borrow_mut();
        spine.set_logical_compaction(AntichainRef::new(&[epoch]));
        spine.set_physical_compaction(AntichainRef::new(&[epoch]));
        let [lower, next, since] = [*upper, epoch + 1, 0].map(Antichain::from_elem);
        spine.insert(Span::new(Description::new(lower, next, since), Some(Batch(changes))));
        *upper = epoch + 1;
    }

    /// The contents as they were when the present epoch began.
    pub fn before(&self, epoch: u64) -> Snapshot {
        let mut batches = Vec::new();
        self.0.borrow().spine.map_spans(|span| {
            if span.upper().less_equal(&epoch) {
                batches.extend(span.inner.iter().map(|batch| Arc::clone(&batch.0)));
            }
        });
        batches
    }

    pub fn snapshot(&self) -> Snapshot {
        self.before(u64::MAX)
    }

    pub fn size(&self) -> u64 {
        self.snapshot().iter().map(|batch| batch.size() as u64).sum()
    }

    pub fn changed_in(&self, epoch: u64) -> bool {
        self.0.borrow().upper == epoch + 1
    }
}
