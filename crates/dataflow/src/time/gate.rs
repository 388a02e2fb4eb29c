//! Holding rows back until no unread row can come before them.

use std::rc::Rc;

use freshet_data::Position;
use serde::{Deserialize, Serialize};

use crate::rows::Chunk;
use crate::stage::Site;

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
    held: Vec<Held>,
}

struct Held {
    chunk: Chunk,
    first: Position,
    since: i64,
}

impl Gate {
    pub fn new(site: &Rc<Site>) -> Self {
        Self { site: Rc::clone(site), arrived: Vec::new(), held: Vec::new() }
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
        let arrived =
            self.arrived.drain(..).map(|chunk| Held { chunk, first: Position::MIN, since: now });
        let candidates: Vec<_> = self.held.drain(..).chain(arrived).collect();
        let mut released = Vec::new();
        for held in candidates {
            let chunk = &held.chunk;
            let position = |index: usize| chunk.stamps.get(index).position;
            let waits = |&index: &usize| position(index) >= unread;
            if unread == Position::MAX {
                released.push(held.chunk);
            } else if held.first >= unread {
                self.held.push(held);
            } else if let Some(first) = (0..chunk.len()).filter(waits).map(position).min() {
                let ready = chunk.pick((0..chunk.len()).filter(|index| !waits(index)));
                let chunk = if ready.is_empty() {
                    chunk.clone()
                } else {
                    chunk.pick((0..chunk.len()).filter(waits))
                };
                released.extend((!ready.is_empty()).then_some(ready));
                self.held.push(Held { chunk, first, since: held.since });
            } else {
                released.push(held.chunk);
            }
        }
        if let Some(oldest) = self.held.first() {
            let bytes = self.held.iter().map(|held| held.chunk.size()).sum();
            self.site.wait(Wait { bytes, source, partition, since: oldest.since });
        }
        released
    }
}
