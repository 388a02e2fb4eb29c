//! Triggers: a window's result shown several times, as a stream of panes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::window::millis;

/// How often a window shows a pane.
#[derive(Clone, Copy, Debug)]
pub enum Every {
    /// After this many new records.
    Records(u64),
    /// This long, on the clock, after the first record that no pane has shown.
    Period(Duration),
}

/// When a window shows panes, besides the one when the watermark passes its end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trigger {
    /// Before that one.
    pub early: Option<Every>,
    /// After that one.
    pub late: Option<Every>,
    /// A pane holds only the records since the last, and not all so far.
    pub discarding: bool,
}

/// When a pane was shown, compared with the watermark's passing its window's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Timing {
    /// Before it.
    Early,
    /// At it.
    OnTime,
    /// After it.
    Late,
}

/// One showing of a window's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pane<A> {
    /// The window's start, in milliseconds since 1970.
    pub start: i64,
    /// The window's end.
    pub end: i64,
    /// When it was shown.
    pub timing: Timing,
    /// Counts the window's panes from 0.
    pub index: i64,
    /// The result.
    pub value: A,
}

impl Trigger {
    pub(crate) fn clause(&self) -> String {
        let cadence = |when, every| match every {
            Some(Every::Records(count)) => format!(" {when} EVERY {count} ROWS"),
            Some(Every::Period(period)) => format!(" {when} EVERY {}", millis(period)),
            None => String::new(),
        };
        let mode = if self.discarding { "DISCARDING" } else { "ACCUMULATING" };
        format!(
            "EMIT ON WATERMARK{}{} {mode}",
            cadence("EARLY", self.early),
            cadence("LATE", self.late)
        )
    }
}

/// A [`Pane`] of an aggregate call, in SQL.
pub(crate) fn pane(call: &str) -> String {
    format!(
        "STRUCT(`start` := WINDOWSTART, `end` := WINDOWEND, `timing` := PANE_TIMING, \
         `index` := PANE_INDEX, `value` := {call})"
    )
}
