//! Arrangements: differential's spine over flat, immutable batches.
//!
//! A batch holds consolidated rows in the order of hash, key and value, so each key begins with
//! its shard. Batches need no times of their own: with one epoch in flight, a reader asks only for
//! the trace with or without that epoch's batch, which is kept from merging until the next comes.

mod cover;
mod cursor;
mod merge;
mod spill;
mod sweep;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use cover::Cover;
pub use cursor::Cursor;
use differential_dataflow::trace::implementations::spine_fueled::Spine;
use differential_dataflow::trace::{Description, Span, Trace, TraceReader};
use freshet_data::unpack;
use merge::Batch;
pub use merge::sum;
use spill::Builder;
pub use spill::limit_state_memory;
pub use sweep::Sweeper;
use timely::dataflow::operators::generic::OperatorInfo;
use timely::progress::Antichain;
use timely::progress::frontier::AntichainRef;

use crate::rows::{Packed, Row, next_ints, packed_ints};
use crate::state::{Blob, Loaded, Piece};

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
    /// Its batches are in no order, so it is good only for its [`rows`](Self::rows) and sums.
    pub fn restore(pieces: &[Piece<Loaded>], floor: Option<i64>) -> Self {
        let own = |Piece { blob: (_, chunk), hashes, .. }: &Piece<Loaded>| {
            let rows = chunk.entries().partition_point(|entry| entry.hash < *hashes.start())
                ..chunk.entries().partition_point(|entry| entry.hash <= *hashes.end());
            if rows.len() == chunk.len() {
                return Arc::clone(&chunk.packed);
            }
            let mut part = Builder::new(rows.len(), chunk.byte_len() / chunk.len() * rows.len());
            part.extend_from(chunk, rows);
            Arc::new(part.finish())
        };
        Self { batches: pieces.iter().map(own).collect(), floor: floor.and_then(floor_at) }
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor::new(self)
    }

    /// Visits the same rows as [`rows`](Self::rows) has, without copying them.
    pub fn for_each(&self, mut visit: impl FnMut(Row<'_>)) {
        let batches = self.batches.iter().filter(|batch| !batch.is_empty());
        let mut heads: Vec<_> = batches.map(|batch| (batch.get(0), batch, 0)).collect();
        while let Some(least) = heads.iter().map(|head| head.0).min_by(Row::order) {
            let mut diff = 0;
            heads.retain_mut(|(row, batch, index)| {
                if std::ptr::eq(row.bytes, least.bytes) || row.order(&least).is_eq() {
                    (diff, *index) = (diff + row.diff, *index + 1);
                    *row = batch.get((*index).min(batch.len() - 1));
                }
                *index < batch.len()
            });
            if diff != 0 && self.floor.as_ref().is_none_or(|floor| least.value() >= &floor[..]) {
                visit(Row { diff, ..least });
            }
        }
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
    cover: Option<Cover>,
}

fn spans(spine: &Spine<Batch>) -> Vec<cover::Span> {
    let mut spans = Vec::new();
    spine.map_spans(|span| {
        spans.push((
            span.lower()[0]..span.upper()[0],
            span.inner.as_ref().map(|batch| Arc::clone(&batch.rows)),
        ));
    });
    spans
}

fn empty_spine() -> Spine<Batch> {
    Spine::new(OperatorInfo::new(0, 0, Rc::new([])), None, None)
}

fn floor_at(time: i64) -> Floor {
    Some(Arc::from(packed_ints(&mut Vec::new(), [time])))
}

impl Arrangement {
    /// A durable one can be saved.
    pub fn new(durable: bool) -> Self {
        let spine = empty_spine();
        let cover = durable.then(Cover::default);
        Self(Rc::new(RefCell::new(Inner {
            spine,
            upper: 0,
            floor: None,
            raised: (0, None),
            cover,
        })))
    }

    pub fn restore(pieces: &[Piece<Loaded>], floor: Option<i64>, epoch: u64) -> Self {
        let arrangement = Self::new(false);
        floor.inspect(|&time| arrangement.forget_before(0, time));
        arrangement.insert(epoch, Snapshot::restore(pieces, floor).rows());
        let blobs = pieces.iter().map(|piece| piece.map(|(blob, _)| Arc::clone(blob)));
        let upper = arrangement.0.borrow().upper;
        let cover =
            if upper > 0 { Cover::restored(0..upper, blobs.collect()) } else { Cover::default() };
        arrangement.0.borrow_mut().cover = Some(cover);
        arrangement
    }

    pub fn save(&self, rewrites: &mut Vec<Arc<Blob>>) -> Vec<Piece<Arc<Blob>>> {
        let Inner { spine, cover, .. } = &mut *self.0.borrow_mut();
        cover.as_mut().map(|cover| cover.save(&spans(spine), rewrites)).unwrap_or_default()
    }

    pub fn floor_time(&self) -> Option<i64> {
        self.0.borrow().floor.as_ref().map(|floor| next_ints::<1>(&mut unpack(floor))[0])
    }

    /// Adds an epoch's changes, which are sorted and consolidated. Each epoch adds once at most.
    pub fn insert(&self, epoch: u64, changes: Arc<Packed>) {
        if changes.is_empty() {
            return;
        }
        let Inner { spine, upper, floor, cover, .. } = &mut *self.0.borrow_mut();
        spine.set_logical_compaction(AntichainRef::new(&[epoch]));
        spine.set_physical_compaction(AntichainRef::new(&[epoch]));
        let [lower, next, since] = [*upper, epoch + 1, 0].map(Antichain::from_elem);
        let batch = Batch::new(changes, floor.clone());
        spine.insert(Span::new(Description::new(lower, next, since), Some(batch)));
        *upper = epoch + 1;
        cover.iter_mut().for_each(|cover| cover.follow(&spans(spine)));
    }

    /// Forgets the rows whose value begins with a time before `time`. Each epoch does so once at
    /// most.
    pub fn forget_before(&self, epoch: u64, time: i64) {
        let inner = &mut *self.0.borrow_mut();
        let floor = floor_at(time);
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
