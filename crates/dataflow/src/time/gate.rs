//! Holding rows back until no unread row can come before them.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use freshet_data::Position;
use serde::{Deserialize, Serialize};

use crate::rows::Chunk;
use crate::stage::Site;
use crate::state::{Blob, Loaded, Piece};

/// Rows that a dataflow holds until a partition has been read further.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Wait {
    pub bytes: usize,
    pub source: u32,
    pub partition: u32,
    /// The clock when the oldest of the rows came.
    pub since: i64,
}

/// What a gate releases in one epoch comes after all that it released before, as long as the
/// inputs have a backlog. An operator therefore needs to sort only one epoch's rows.
pub struct Gate {
    site: Rc<Site>,
    arrived: Vec<Chunk>,
    held: Rc<RefCell<Held>>,
}

#[derive(Default)]
pub struct Held {
    chunks: Vec<Waiting>,
    /// The chunks are those of all workers, as they were restored.
    is_unclaimed: bool,
}

struct Waiting {
    chunk: Chunk,
    first: Position,
    since: i64,
    blob: OnceCell<Arc<Blob>>,
}

impl Waiting {
    fn new(chunk: Chunk, first: Position, since: i64) -> Self {
        Self { chunk, first, since, blob: OnceCell::new() }
    }
}

impl Held {
    pub(crate) fn save(&self) -> Vec<Piece<Arc<Blob>>> {
        let blob =
            |held: &Waiting| Arc::clone(held.blob.get_or_init(|| Blob::new(held.chunk.clone())));
        self.chunks.iter().map(blob).map(Piece::of).collect()
    }

    pub(crate) fn restore(pieces: Vec<Piece<Loaded>>) -> Self {
        let chunks = pieces.into_iter().map(|piece| Waiting::new(piece.blob.1, Position::MIN, 0));
        Self { chunks: chunks.collect(), is_unclaimed: true }
    }
}

impl Gate {
    pub(crate) fn new(
        site: &Rc<Site>,
        held: Rc<RefCell<Held>>,
        is_own: &dyn Fn(u32) -> bool,
    ) -> Self {
        let mut arrived = Vec::new();
        if held.borrow().is_unclaimed {
            let own = |chunk: Chunk| {
                chunk.pick((0..chunk.len()).filter(|&index| is_own(chunk.get(index).hash)))
            };
            arrived.extend(
                held.take()
                    .chunks
                    .into_iter()
                    .map(|held| own(held.chunk))
                    .filter(|chunk| !chunk.is_empty()),
            );
        }
        Self { site: Rc::clone(site), arrived, held }
    }

    pub fn push(&mut self, chunk: Chunk) {
        self.arrived.push(chunk);
    }

    /// The rows that come before `unread`, in no particular order.
    pub fn release(&mut self, unread: Position) -> Vec<Chunk> {
        self.release_awaiting(unread, (unread.source, unread.partition))
    }

    /// As [`release`](Self::release), where the rest wait for this source and partition.
    pub fn release_awaiting(
        &mut self,
        unread: Position,
        (source, partition): (u32, u32),
    ) -> Vec<Chunk> {
        let now = self.site.epoch().now;
        let arrived = self.arrived.drain(..).map(|chunk| Waiting::new(chunk, Position::MIN, now));
        let kept = &mut self.held.borrow_mut().chunks;
        let candidates: Vec<_> = kept.drain(..).chain(arrived).collect();
        let mut released = Vec::new();
        for held in candidates {
            let chunk = &held.chunk;
            let position = |index: usize| chunk.stamps.get(index).position;
            let waits = |&index: &usize| position(index) >= unread;
            if unread == Position::MAX {
                released.push(held.chunk);
            } else if held.first >= unread {
                kept.push(held);
            } else if let Some(first) = (0..chunk.len()).filter(waits).map(position).min() {
                let ready = chunk.pick((0..chunk.len()).filter(|index| !waits(index)));
                let chunk = if ready.is_empty() {
                    chunk.clone()
                } else {
                    chunk.pick((0..chunk.len()).filter(waits))
                };
                released.extend((!ready.is_empty()).then_some(ready));
                kept.push(Waiting::new(chunk, first, held.since));
            } else {
                released.push(held.chunk);
            }
        }
        if let Some(oldest) = kept.first() {
            let bytes = kept.iter().map(|held| held.chunk.size()).sum();
            self.site.wait(Wait { bytes, source, partition, since: oldest.since });
        }
        released
    }
}
