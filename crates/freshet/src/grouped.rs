//! Groups, windows and aggregates.

use std::marker::PhantomData;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::functions::fold;
use crate::rows::{KEY, Part, Rows};
use crate::trigger::pane;
use crate::{Data, Pane, Stream, Table, Topology, Trigger};

/// Records that are about to be aggregated by key.
pub struct Grouped<K, V> {
    topology: Topology,
    rows: Rows,
    is_stream: bool,
    window: Option<Window>,
    types: PhantomData<fn() -> (K, V)>,
}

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

/// How event time is cut into windows. Defaults are those of SQL's `WINDOW` clause.
#[derive(Clone, Debug)]
pub struct Window {
    /// The start of the clause, without its closing parenthesis.
    shape: String,
    retention: Option<Duration>,
    grace: Option<Duration>,
    emit: &'static str,
}

pub(crate) fn millis(duration: Duration) -> String {
    format!("{} MILLISECONDS", duration.as_millis())
}

impl Window {
    fn new(shape: String) -> Self {
        Self { shape, retention: None, grace: None, emit: "" }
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
        Self { emit: "EMIT FINAL", ..self }
    }

    fn clause(&self) -> String {
        let option = |name, value: Option<Duration>| {
            value.map_or(String::new(), |value| format!(", {name} {}", millis(value)))
        };
        let (retention, grace) =
            (option("RETENTION", self.retention), option("GRACE PERIOD", self.grace));
        format!("WINDOW {}{retention}{grace})", self.shape)
    }
}

impl<K: Data, V: Data> Grouped<K, V> {
    pub(crate) fn new(topology: &Topology, rows: Rows, is_stream: bool) -> Self {
        Self { topology: topology.clone(), rows, is_stream, window: None, types: PhantomData }
    }

    /// Aggregates each window of each key by itself.
    pub fn windowed_by(self, window: Window) -> Grouped<Windowed<K>, V> {
        Grouped { window: Some(window), ..Grouped::new(&self.topology, self.rows, self.is_stream) }
    }

    /// The number of records in each group.
    pub fn count(&self) -> Table<K, i64> {
        self.table("COUNT(*)")
    }

    /// Combines each group's values. `combine` must be associative.
    pub fn reduce(
        &self,
        combine: impl Fn(V, V) -> V + Clone + Send + Sync + 'static,
    ) -> Table<K, V> {
        let merge = combine.clone();
        let add = move |state: Option<V>, value| match state {
            Some(state) => combine(state, value),
            None => value,
        };
        self.table(&self.folded(add, merge))
    }

    /// Adds each group's values to a state that starts as `start()`.
    ///
    /// A stream's values are added in order. `merge` joins two states, as when sessions meet.
    /// Over a table, a group is computed anew whenever it changes.
    pub fn aggregate<A: Data>(
        &self,
        start: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(A, V) -> A + Send + Sync + 'static,
        merge: impl Fn(A, A) -> A + Send + Sync + 'static,
    ) -> Table<K, A> {
        self.table(
            &self.folded(move |state, value| add(state.unwrap_or_else(&start), value), merge),
        )
    }

    /// As [`aggregate`](Self::aggregate) in each window, with the results that a trigger shows.
    /// In a topic, a pane's key ends with its window, as Kafka Streams writes it.
    pub fn panes<A: Data>(
        &self,
        window: &Window,
        trigger: Trigger,
        start: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(A, V) -> A + Send + Sync + 'static,
        merge: impl Fn(A, A) -> A + Send + Sync + 'static,
    ) -> Stream<K, Pane<A>> {
        let call = self.folded(move |state, value| add(state.unwrap_or_else(&start), value), merge);
        let rest = format!("{} GROUP BY {} {}", window.clause(), self.rows.key(), trigger.clause());
        Stream::new(&self.topology, self.rows.with_value(&pane(&call), &rest))
    }

    /// The call of an aggregate.
    fn folded<A: Data>(
        &self,
        add: impl Fn(Option<A>, V) -> A + Send + Sync + 'static,
        merge: impl Fn(A, A) -> A + Send + Sync + 'static,
    ) -> String {
        let fold =
            fold(self.is_stream, move |state, (value,)| add(state, value), merge, |state| state);
        format!("{}({})", self.topology.function("AGGREGATE", fold), self.rows.value())
    }

    fn table<A: Data>(&self, call: &str) -> Table<K, A> {
        let (mut key, mut items) = (Part::whole(KEY), self.rows.key.kept());
        let mut rest = format!("GROUP BY {}", self.rows.key());
        if let Some(window) = &self.window {
            key = Part::spread(self.topology.shape::<K>().fields().unwrap_or_default());
            items.push("WINDOWSTART AS WINDOW_START, WINDOWEND AS WINDOW_END".to_owned());
            rest = format!("{} {rest} {}", window.clause(), window.emit);
        }
        Table::new(&self.topology, self.rows.query(key, items, call, &rest))
    }
}
