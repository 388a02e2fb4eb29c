//! Arrangements: differential's spine over flat, immutable batches.
//!
//! A batch holds consolidated rows in the order of hash, key and value, so each key begins with
//! its shard. Batches need no times of their own: with one epoch in flight, a reader asks only for
//! the trace with or without that epoch's batch, which is kept from merging until the next comes.

mod cursor;
mod merge;
mod sweep;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

pub use cursor::Cursor;
use differential_dataflow::trace::implementations::spine_fueled::Spine;
use differential_dataflow::trace::{Description, Span, Trace, TraceReader};
use merge::Batch;
pub use merge::sum;
pub use sweep::Sweeper;
use timely::dataflow::operators::generic::OperatorInfo;
use timely::progress::Antichain;
use timely::progress::frontier::AntichainRef;

use crate::rows::{Packed, packed_ints};

/// Values that sort below these bytes are forgotten: no reader sees them, and merges leave them
/// out. State that begins with a time thus expires with no timer and no retraction.
pub type Floor = Option<Arc<[u8]>>;

/// An arrangement's contents at one epoch. It can be read on any thread.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// Oldest first.
    pub batches: Vec<Arc<Packed>>,
    pub floor: Floor,
}

impl Snapshot {
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor::new(self)
    }

    /// All rows, consolidated.
    pub fn rows(&self) -> Arc<Packed> {
        sum(self.batches.iter().cloned(), &self.floor)
    }
}

/// One worker's part of an indexed collection. Clones share it.
#[derive(Clone)]
pub struct Arrangement(Rc<RefCell<Inner>>);

struct Inner {
    spine: Spine<Batch>,
    upper: u64,
    floor: Floor,
    /// The epoch in which the floor last rose, and what it was before.
    raised: (u64, Floor),
}

impl Default for Arrangement {
    fn default() -> Self {
        let spine = Spine::new(OperatorInfo::new(0, 0, Rc::new([])), None, None);
        Self(Rc::new(RefCell::new(Inner { spine, upper: 0, floor: None, raised: (0, None) })))
    }
}

impl Arrangement {
    /// Adds an epoch's changes, which are sorted and consolidated. Each epoch adds once at most.
    pub fn insert(&self, epoch: u64, changes: Arc<Packed>) {
        if changes.is_empty() {
            return;
        }
        let Inner { spine, upper, floor, .. } = &mut *self.0.borrow_mut();
        spine.set_logical_compaction(AntichainRef::new(&[epoch]));
        spine.set_physical_compaction(AntichainRef::new(&[epoch]));
        let [lower, next, since] = [*upper, epoch + 1, 0].map(Antichain::from_elem);
        let batch = Batch { rows: changes, floor: floor.clone() };
        spine.insert(Span::new(Description::new(lower, next, since), Some(batch)));
        *upper = epoch + 1;
    }

    /// Forgets the rows whose value begins with a time before `time`. Each epoch does so once at
    /// most.
    pub fn forget_before(&self, epoch: u64, time: i64) {
        let inner = &mut *self.0.borrow_mut();
        let floor = Some(Arc::from(packed_ints(&mut Vec::new(), [time])));
        if floor > inner.floor {
            inner.raised = (epoch, std::mem::replace(&mut inner.floor, floor));
        }
    }

    /// The contents as they were when the present epoch began.
    pub fn before(&self, epoch: u64) -> Snapshot {
        let inner = self.0.borrow();
        let mut batches = Vec::new();
        inner.spine.map_spans(|span| {
            if span.upper().less_equal(&epoch) {
                batches.extend(span.inner.iter().map(|batch| Arc::clone(&batch.rows)));
            }
        });
        Snapshot {
            batches,
            floor: if inner.raised.0 == epoch { &inner.raised.1 } else { &inner.floor }.clone(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        self.before(u64::MAX)
    }

    pub fn size(&self) -> u64 {
        self.snapshot().batches.iter().map(|batch| batch.size() as u64).sum()
    }

    pub fn changed_in(&self, epoch: u64) -> bool {
        let inner = self.0.borrow();
        inner.upper == epoch + 1 || inner.raised.0 == epoch
    }
}
