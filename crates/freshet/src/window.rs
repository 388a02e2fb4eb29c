//! Windows.

use std::marker::PhantomData;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::rows::Rows;
use crate::{Data, Topology};

/// A key, and the bounds of one of its windows in milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Windowed<K> {
    /// The key that was grouped by.
    #[serde(rename = "ROWKEY")]
    pub key: K,
    /// The window's start.
    #[serde(rename = "WINDOW_START")]
    pub start: i64,
    /// The window's end.
    #[serde(rename = "WINDOW_END")]
    pub end: i64,
}

/// Windows of your own, for [`Window::custom`]. Times are milliseconds since 1970.
///
/// A window is on time when the watermark reaches its end.
pub trait Windows<V>: Send + Sync + 'static {
    /// The most that a window from [`assign`](Self::assign) lasts. A merged one may last longer.
    fn longest(&self) -> Duration;

    /// The windows of a record, which may be none. If one of them does not hold `time`, or is too
    /// long, the record is set aside.
    fn assign(&self, time: i64, value: &V) -> Vec<Range<i64>>;

    /// Whether two windows become one that spans both. It is asked of a record's window and each
    /// open one of its key that it overlaps or touches. `first` does not start after `second`.
    fn merges(&self, first: &Range<i64>, second: &Range<i64>) -> bool {
        let _ = (first, second);
        false
    }
}

/// Gives the start of a `WINDOW` clause, without its closing parenthesis.
type Shape = Rc<dyn Fn(&Topology, &Rows) -> String>;

/// How the event time of `V`s is cut into windows. Defaults are those of SQL's `WINDOW` clause.
pub struct Window<V> {
    shape: Shape,
    retention: Option<Duration>,
    grace: Option<Duration>,
    is_final: bool,
    values: PhantomData<fn(V)>,
}

impl<V> Clone for Window<V> {
    fn clone(&self) -> Self {
        Self { shape: Rc::clone(&self.shape), ..*self }
    }
}

pub(crate) fn millis(duration: Duration) -> String {
    format!("{} MILLISECONDS", duration.as_millis())
}

impl<V: Data> Window<V> {
    fn new(shape: String) -> Self {
        Self::shaped(Rc::new(move |_, _| shape.clone()))
    }

    fn shaped(shape: Shape) -> Self {
        Self { shape, retention: None, grace: None, is_final: false, values: PhantomData }
    }

    /// Windows of one size, end to end.
    pub fn tumbling(size: Duration) -> Self {
        Self::new(format!("TUMBLING (SIZE {}", millis(size)))
    }

    /// Windows of one size, with a new one at each step of `advance`.
    pub fn hopping(size: Duration, advance: Duration) -> Self {
        Self::new(format!("HOPPING (SIZE {}, ADVANCE BY {}", millis(size), millis(advance)))
    }

    /// Windows that end at each record, and that start just after each.
    pub fn sliding(size: Duration) -> Self {
        Self::new(format!("SLIDING (SIZE {}", millis(size)))
    }

    /// Runs of records that are at most `gap` apart.
    pub fn session(gap: Duration) -> Self {
        Self::new(format!("SESSION ({}", millis(gap)))
    }

    /// The windows that your own type assigns and merges.
    pub fn custom(windows: impl Windows<V>) -> Self {
        let windows = Arc::new(windows);
        Self::shaped(Rc::new(move |topology, rows| {
            let (assigner, merger) = (Arc::clone(&windows), Arc::clone(&windows));
            let mut call = Call::new(topology);
            let slots = (call.expression("ROWTIME"), call.part(&rows.value, "L"));
            let assign =
                call.binary("ASSIGN", slots, move |time, value| assigner.assign(time, &value));
            let mut call = Call::new(topology);
            let bounds = ["FIRST_START", "FIRST_END", "SECOND_START", "SECOND_END"];
            let bounds = bounds.map(|name| call.expression::<i64>(name));
            let merge = call.scalar("MERGE", move |args| {
                let [a, b, c, d] = bounds.each_ref().map(|bound| bound.read(args));
                Ok(merger.merges(&(a?..b?), &(c?..d?)))
            });
            let longest = millis(windows.longest());
            format!("CUSTOM (SIZE {longest}, ASSIGN {assign}, MERGE WHEN {merge}")
        }))
    }

    /// For how long after its end a window takes records. Later ones are set aside.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    /// For how long a window's result can be read.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// Gives each window's result once, when it closes.
    pub fn emit_final(self) -> Self {
        Self { is_final: true, ..self }
    }

    pub(crate) fn emit(&self) -> &'static str {
        if self.is_final { "EMIT FINAL" } else { "" }
    }

    pub(crate) fn clause(&self, topology: &Topology, rows: &Rows) -> String {
        let option = |name, value: Option<Duration>| {
            value.map_or(String::new(), |value| format!(", {name} {}", millis(value)))
        };
        let (retention, grace) =
            (option("RETENTION", self.retention), option("GRACE PERIOD", self.grace));
        format!("WINDOW {}{retention}{grace})", (self.shape)(topology, rows))
    }
}
