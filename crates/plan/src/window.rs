//! Windows and triggers.

use freshet_expr::Expr;
use serde::{Deserialize, Serialize};

use crate::Millis;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub shape: WindowShape,
    /// How long after its end a window still takes rows.
    pub grace: Millis,
    /// How long after its start a result stays readable. With `None`: until the window closes, or
    /// for good if the input is complete files.
    pub retention: Option<Millis>,
}

impl Window {
    /// A grace period or retention that outlasts any data, and still is far from overflow.
    pub const FOR_GOOD: Millis = 1 << 50;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WindowShape {
    /// `[start, start + size)` for each `start = offset + n * advance`. It tumbles if `advance`
    /// equals `size`.
    Hopping {
        size: Millis,
        advance: Millis,
        offset: Millis,
    },
    /// Tumbles by the calendar of a time zone, starting `offset` after local midnight.
    Calendar {
        count: i64,
        unit: CalendarUnit,
        zone: String,
        offset: Millis,
    },
    /// From the first to the last of rows at most `gap` apart.
    Session {
        gap: Millis,
    },
    /// `[start, start + size]` for each distinct set of rows that one such range holds.
    Sliding {
        size: Millis,
    },
    /// Each key's rows in order, `size` at a time, with a new window every `advance` rows.
    Count {
        size: u64,
        advance: u64,
    },
    Custom(Box<CustomWindows>),
}

/// Windows `[start, end)` that each row chooses for itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CustomWindows {
    /// No window that a row chooses is longer. A merged one may be.
    pub longest: Millis,
    /// An array of starts and ends, over the aggregate's input. Its one variable is the row's
    /// event time, which each window must hold.
    pub assign: Expr,
    /// Whether a row's window and an open one that it overlaps or touches become one that spans
    /// both. Its variables are the start and end of the lesser, then those of the other.
    pub merge: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CalendarUnit {
    Millisecond,
    Day,
    Week,
    Month,
}

/// When an aggregate shows its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Emit {
    /// In every epoch in which they change.
    Changes,
    /// Once, when the window closes.
    Final,
    Every {
        cadence: Cadence,
        mode: PaneMode,
    },
    OnWatermark {
        early: Option<Cadence>,
        late: Option<Cadence>,
        mode: PaneMode,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cadence {
    Rows(u64),
    ProcessingTime(Millis),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PaneMode {
    Accumulating,
    Discarding,
    Retracting,
}
