//! What operators keep from one epoch to the next, and how it is saved.
//!
//! An operator asks its [`Site`] for each part of its state while it is built. The same plan asks
//! for the same parts in the same order, so a dataflow that takes up another's state, or a saved
//! one, is simply handed those parts in turn. Restored state produces no output.

mod blob;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

pub use blob::{Blob, Location};
use freshet_data::SHARDS;
use serde::{Deserialize, Serialize};

use crate::rows::Chunk;
use crate::stage::{Site, worker_of};
use crate::tap::Lag;
use crate::time::{Clock, Gate, Held, Mark, Timers};
use crate::trace::{Arrangement, Snapshot};

#[derive(Clone)]
pub enum State {
    Arrangement(Arrangement),
    Timers(Timers),
    Gate(Rc<RefCell<Held>>),
    Mark(Rc<Cell<Mark>>),
    /// What a paused reader has seen of a table.
    Lag(Rc<RefCell<Option<Lag>>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StateKind {
    Arrangement,
    Timers,
    Gate,
    Mark,
    Lag,
}

/// One part of a dataflow's state, on one worker or on all, as immutable blobs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Saved<B> {
    pub kind: StateKind,
    pub pieces: Vec<Piece<B>>,
    /// An arrangement's floor, or a watermark. A lag has one if there is a lag.
    pub level: Option<i64>,
}

/// The rows of a blob that count.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece<B> {
    pub blob: B,
    pub hashes: RangeInclusive<u32>,
    /// This many timers at its front have fired.
    pub skip: usize,
}

impl Piece<Arc<Blob>> {
    pub fn of(blob: Arc<Blob>) -> Self {
        Self { blob, hashes: 0..=u32::MAX, skip: 0 }
    }
}

impl<B> Piece<B> {
    pub fn map<C>(&self, convert: impl FnOnce(&B) -> C) -> Piece<C> {
        Piece { blob: convert(&self.blob), hashes: self.hashes.clone(), skip: self.skip }
    }
}

impl<B> Saved<B> {
    pub fn try_map<C, E>(self, mut convert: impl FnMut(&B) -> Result<C, E>) -> Result<Saved<C>, E> {
        let piece =
            |Piece { blob, hashes, skip }| Ok(Piece { blob: convert(&blob)?, hashes, skip });
        Ok(Saved {
            kind: self.kind,
            level: self.level,
            pieces: self.pieces.into_iter().map(piece).collect::<Result<_, E>>()?,
        })
    }

    /// Adds another worker's part.
    pub fn absorb(&mut self, other: Self) {
        self.pieces.extend(other.pieces);
        self.level = self.level.max(other.level);
    }

    /// Keeps what belongs to one worker. Held rows find their worker later, by their operator.
    pub fn narrow(&mut self, worker: usize, workers: usize) {
        if self.kind == StateKind::Gate {
            return;
        }
        let width = u32::MAX / SHARDS as u32 + 1;
        let mut shards = (0..SHARDS as u32)
            .map(|shard| shard * width)
            .filter(|&hash| worker_of(hash, workers) == worker);
        let Some(first) = shards.next() else { return self.pieces.clear() };
        let last = shards.next_back().unwrap_or(first) + (width - 1);
        self.pieces.retain_mut(|Piece { hashes, .. }| {
            *hashes = first.max(*hashes.start())..=last.min(*hashes.end());
            !RangeInclusive::is_empty(hashes)
        });
    }
}

/// A blob that has been read back.
pub type Loaded = (Arc<Blob>, Chunk);

impl State {
    pub fn size(&self) -> u64 {
        if let Self::Arrangement(arrangement) = self { arrangement.size() } else { 0 }
    }

    /// Also adds the blobs that should be written at leisure, to replace longer lists.
    pub fn save(&self, rewrites: &mut Vec<Arc<Blob>>) -> Saved<Arc<Blob>> {
        let (kind, pieces, level) = match self {
            Self::Arrangement(arrangement) => {
                (StateKind::Arrangement, arrangement.save(rewrites), arrangement.floor_time())
            }
            Self::Timers(timers) => (StateKind::Timers, timers.save(), None),
            Self::Gate(held) => (StateKind::Gate, held.borrow().save(), None),
            Self::Mark(mark) => (StateKind::Mark, Vec::new(), Some(mark.get().watermark)),
            Self::Lag(lag) => match lag.borrow().as_ref().filter(|lag| lag.ended.is_none()) {
                Some(lag) => (StateKind::Lag, lag.save(), Some(0)),
                None => (StateKind::Lag, Vec::new(), None),
            },
        };
        Saved { kind, pieces, level }
    }

    /// As it was at the end of `epoch`.
    pub fn restore(saved: Saved<Loaded>, epoch: u64) -> Self {
        let Saved { kind, pieces, level } = saved;
        match kind {
            StateKind::Arrangement => {
                Self::Arrangement(Arrangement::restore(&pieces, level, epoch))
            }
            StateKind::Timers => Self::Timers(Timers::restore(&pieces)),
            StateKind::Gate => Self::Gate(Rc::new(RefCell::new(Held::restore(pieces)))),
            StateKind::Mark => Self::Mark(Rc::new(Cell::new(Mark {
                watermark: level.unwrap_or(i64::MIN),
                ..Mark::START
            }))),
            StateKind::Lag => Self::Lag(Rc::new(RefCell::new(
                level.map(|_| Lag::new(Snapshot::restore(&pieces, None))),
            ))),
        }
    }
}

/// The parts of one dataflow's state.
#[derive(Default)]
pub struct States {
    pub taken: Vec<State>,
    /// What the operators that are still to be built will be handed.
    pub inherited: VecDeque<State>,
    /// Arrangements keep track of what has not been saved.
    pub durable: bool,
}

/// Hands out the next inherited part, or else a new one.
macro_rules! take_state {
    ($site:expr, $variant:ident, $new:expr) => {{
        let mut states = $site.states.borrow_mut();
        let part = match states.inherited.pop_front() {
            Some(State::$variant(part)) => part,
            Some(_) => $crate::abandon("the stored state does not fit its query".into()),
            None => $new,
        };
        states.taken.push(State::$variant(part.clone()));
        part
    }};
}

impl Site {
    pub fn arrangement(&self) -> Arrangement {
        let durable = self.states.borrow().durable;
        take_state!(self, Arrangement, Arrangement::new(durable))
    }

    pub fn timers(&self) -> Timers {
        take_state!(self, Timers, Timers::default())
    }

    /// `is_own` tells by its hash whether a restored row belongs to this worker.
    pub fn gate(self: &Rc<Self>, is_own: &dyn Fn(u32) -> bool) -> Gate {
        Gate::new(self, take_state!(self, Gate, Rc::default()), is_own)
    }

    /// A clock that an operator sets before it ends each epoch. Its watermark is saved.
    pub fn clock(&self) -> (Clock, Rc<Cell<Mark>>) {
        let cell = take_state!(self, Mark, Rc::new(Cell::new(Mark::START)));
        let shown = Rc::clone(&cell);
        (Clock::new(move || shown.get()), cell)
    }

    /// A new reader of a table that has rows lags by all of them.
    pub fn lag(&self, table: &Arrangement) -> Rc<RefCell<Option<Lag>>> {
        let lag = (!table.snapshot().batches.is_empty()).then(|| Lag::new(Snapshot::default()));
        take_state!(self, Lag, Rc::new(RefCell::new(lag)))
    }
}
