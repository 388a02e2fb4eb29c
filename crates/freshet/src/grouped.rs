//! Groups and aggregates.

use std::marker::PhantomData;

use crate::call::Call;
use crate::functions::fold;
use crate::rows::{KEY, Part, Rows};
use crate::trigger::pane;
use crate::{Data, Pane, Stream, Table, Topology, Trigger, Window, Windowed};

/// Records that are about to be aggregated by key.
pub struct Grouped<K, V> {
    topology: Topology,
    rows: Rows,
    in_order: bool,
    window: Option<Window<V>>,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K: Data, V: Data> Grouped<K, V> {
    pub(crate) fn new(topology: &Topology, rows: Rows, in_order: bool) -> Self {
        Self { topology: topology.clone(), rows, in_order, window: None, types: PhantomData }
    }

    /// Aggregates each window of each key by itself.
    pub fn windowed_by(self, window: Window<V>) -> Grouped<Windowed<K>, V> {
        Grouped { window: Some(window), ..Grouped::new(&self.topology, self.rows, self.in_order) }
    }

    /// Promises that no result depends on the order of the records, as with a sum or a maximum.
    ///
    /// Each worker then aggregates its own records, and only its states are sent on and merged,
    /// which is several times quicker where keys repeat.
    pub fn unordered(self) -> Self {
        Self { in_order: false, ..self }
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
    /// A stream's values are added in order, unless they are [`unordered`](Self::unordered).
    /// `merge` joins two states, as when sessions meet.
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
        window: &Window<V>,
        trigger: Trigger,
        start: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(A, V) -> A + Send + Sync + 'static,
        merge: impl Fn(A, A) -> A + Send + Sync + 'static,
    ) -> Stream<K, Pane<A>> {
        let call = self.folded(move |state, value| add(state.unwrap_or_else(&start), value), merge);
        let window = window.clause(&self.topology, &self.rows);
        let rest = format!("{window} GROUP BY {} {}", self.rows.key(), trigger.clause());
        Stream::new(&self.topology, self.rows.with_value(&pane(&call), &rest))
    }

    /// The call of an aggregate.
    fn folded<A: Data>(
        &self,
        add: impl Fn(Option<A>, V) -> A + Send + Sync + 'static,
        merge: impl Fn(A, A) -> A + Send + Sync + 'static,
    ) -> String {
        let mut call = Call::new(&self.topology);
        let value = call.part(&self.rows.value, "L");
        call.of(if self.in_order { "AGGREGATE" } else { "COMBINE" }, |types| {
            fold(
                types,
                self.in_order,
                move |state, args| Ok(add(state, value.read(args)?)),
                merge,
                |state| state,
            )
        })
    }

    fn table<A: Data>(&self, call: &str) -> Table<K, A> {
        let (mut key, mut items) = (Part::whole(KEY), self.rows.key.kept());
        let mut rest = format!("GROUP BY {}", self.rows.key());
        if let Some(window) = &self.window {
            key = Part::spread(self.topology.shape::<K>().fields().unwrap_or_default());
            items.push("WINDOWSTART AS WINDOW_START, WINDOWEND AS WINDOW_END".to_owned());
            rest =
                format!("{} {rest} {}", window.clause(&self.topology, &self.rows), window.emit());
        }
        Table::new(&self.topology, self.rows.query(key, items, call, &rest))
    }
}
