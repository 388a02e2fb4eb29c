//! Event time and order.
//!
//! Each collection has a [`Clock`], which tells how far it has come by the end of an epoch. Marks
//! start at the sources, are lowered by operators that hold rows back, and are agreed among the
//! workers through a timely frontier before a window or join acts on them.

mod frontier;
mod gate;
mod timers;

use std::rc::Rc;

use freshet_data::Position;
pub use frontier::agree;
pub use gate::{Gate, Held, Wait};
use serde::{Deserialize, Serialize};
pub use timers::Timers;

/// How far a collection has come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// `i64::MAX` once the collection is complete.
    pub watermark: i64,
    /// The source and partition whose watermark this is.
    pub holder: (u32, u32),
    /// The collection does not hold back an operator's other inputs.
    pub quiet: bool,
    /// No row of a backlog that is still to come has a lower position. It is the same on every
    /// worker, and [`Position::MAX`] when all is read.
    pub unread: Position,
    /// The highest event time of any source.
    pub high: i64,
    /// The most by which the watermark at a position trails that position's event time: the
    /// sources' delay, and what operators hold back on the way.
    pub delay: i64,
    /// Every source is a complete file.
    pub bounded: bool,
}

impl Default for Mark {
    fn default() -> Self {
        Self::START
    }
}

impl Mark {
    /// Before anything is known.
    pub const START: Self = Self {
        watermark: i64::MIN,
        holder: (0, 0),
        quiet: false,
        unread: Position::MIN,
        high: i64::MIN,
        delay: 0,
        bounded: false,
    };

    /// Of a collection that will not change again.
    pub const COMPLETE: Self = Self {
        watermark: i64::MAX,
        quiet: true,
        unread: Position::MAX,
        bounded: true,
        ..Self::START
    };

    /// The watermark, but no later than that of any row which may still be waiting for its turn.
    pub fn settled_watermark(&self) -> i64 {
        match self.unread {
            Position::MAX => self.watermark,
            unread => self.watermark.min(unread.high.saturating_sub(self.delay)),
        }
    }

    /// The mark behind an operator that lowers the watermark to `watermark`, and never by more
    /// than `most`.
    pub fn held_back(self, watermark: i64, most: i64) -> Self {
        Self { watermark, delay: self.delay.saturating_add(most), ..self }
    }

    /// The event time that retention is measured from. A complete input stays at its last.
    pub fn present(&self) -> i64 {
        if self.watermark == i64::MAX { self.high } else { self.watermark }
    }

    /// The mark of two inputs together: the lower watermark of those that are not quiet or, if
    /// both are, the higher of those that may still go on.
    pub fn and(self, other: Self) -> Self {
        let rank = |mark: &Self| {
            let watermark = i128::from(mark.watermark);
            (
                mark.quiet,
                mark.watermark == i64::MAX,
                if mark.quiet { -watermark } else { watermark },
            )
        };
        Self {
            unread: self.unread.min(other.unread),
            high: self.high.max(other.high),
            delay: self.delay.max(other.delay),
            bounded: self.bounded && other.bounded,
            ..std::cmp::min_by_key(self, other, rank)
        }
    }
}

/// A collection's mark on this worker. It is that of the present epoch once the collection's
/// frontier has passed the epoch.
#[derive(Clone)]
pub struct Clock(Rc<[Rc<dyn Fn() -> Mark>]>);

impl Clock {
    pub fn new(mark: impl Fn() -> Mark + 'static) -> Self {
        Self(Rc::new([Rc::new(mark) as Rc<dyn Fn() -> Mark>]))
    }

    /// Each part is read once, however many paths of a plan lead to it.
    pub fn all(clocks: impl IntoIterator<Item = Clock>) -> Self {
        let mut parts: Vec<_> = clocks.into_iter().flat_map(|clock| clock.0.to_vec()).collect();
        let mut seen = std::collections::HashSet::new();
        parts.retain(|part| seen.insert(Rc::as_ptr(part).cast::<()>()));
        Self(parts.into())
    }

    pub fn mark(&self) -> Mark {
        self.0.iter().map(|part| part()).reduce(Mark::and).unwrap_or(Mark::COMPLETE)
    }
}

pub fn show_time(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis)
        .map_or_else(|_| millis.to_string(), |time| time.to_string())
}
