//! Streams.

use std::marker::PhantomData;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::functions::{closure, table_closure};
use crate::grouped::millis;
use crate::rows::{Part, Rows, name};
use crate::topology::ID;
use crate::{Data, Grouped, Table, Topic, Topology};

/// Records that are only ever added. A stream can be used any number of times.
pub struct Stream<K, V> {
    topology: Topology,
    rows: Rows,
    types: PhantomData<fn() -> (K, V)>,
}

/// How far apart in event time two streams' records may be to join.
#[derive(Clone, Copy, Debug)]
pub struct JoinWindow {
    /// The greatest distance, in either direction.
    pub within: Duration,
    /// How long after that a match may still arrive.
    pub grace: Duration,
}

#[derive(Serialize, Deserialize)]
struct Pair<K, V> {
    key: K,
    value: V,
}

impl<K: Data, V: Data> Stream<K, V> {
    pub(crate) fn new(topology: &Topology, rows: Rows) -> Self {
        Self { topology: topology.clone(), rows, types: PhantomData }
    }

    /// The records that pass a test.
    pub fn filter(&self, test: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        self.branch(test).0
    }

    /// The records that pass a test, and those that do not.
    pub fn branch(&self, test: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> (Self, Self) {
        let test =
            self.topology.function("FILTER", closure(move |(key, value)| test(&key, &value)));
        let side = |sign| {
            let condition = format!("WHERE {sign}{}", self.rows.call(&test));
            Self::new(&self.topology, self.rows.with_value(&self.rows.value(), &condition))
        };
        (side(""), side("NOT "))
    }

    /// Gives each record a new value.
    pub fn map_values<W: Data>(
        &self,
        map: impl Fn(V) -> W + Send + Sync + 'static,
    ) -> Stream<K, W> {
        let map = self.topology.function("MAP", closure(move |(value,)| map(value)));
        Stream::new(
            &self.topology,
            self.rows.with_value(&format!("{map}({})", self.rows.value()), ""),
        )
    }

    /// Gives each record a new key and value.
    pub fn map<J: Data, W: Data>(
        &self,
        map: impl Fn(K, V) -> (J, W) + Send + Sync + 'static,
    ) -> Stream<J, W> {
        self.flat_map(move |key, value| [map(key, value)])
    }

    /// Turns each record into any number of records.
    pub fn flat_map<J: Data, W: Data, I: IntoIterator<Item = (J, W)>>(
        &self,
        map: impl Fn(K, V) -> I + Send + Sync + 'static,
    ) -> Stream<J, W> {
        let pairs =
            move |(key, value)| map(key, value).into_iter().map(|(key, value)| Pair { key, value });
        let map = self.topology.function("FLAT_MAP", table_closure(pairs));
        let pairs = self.rows.with_value(&self.rows.call(&map), "");
        let field = |field| format!("{}->`{field}`", pairs.value());
        Stream::new(&self.topology, pairs.rekeyed(&field("key"), &field("value"), ""))
    }

    /// Gives each record a new key.
    pub fn select_key<J: Data>(
        &self,
        key: impl Fn(&K, &V) -> J + Send + Sync + 'static,
    ) -> Stream<J, V> {
        let key = self.topology.function("KEY", closure(move |(old, value)| key(&old, &value)));
        Stream::new(
            &self.topology,
            self.rows.rekeyed(&self.rows.call(&key), &self.rows.value(), ""),
        )
    }

    /// The records of both streams.
    pub fn merge(&self, other: &Self) -> Self {
        let (first, second) = (self.plain(), other.plain());
        let from =
            format!("(SELECT * FROM {} L UNION ALL SELECT * FROM {} L)", first.from, second.from);
        Self::new(&self.topology, Rows { from, ..first })
    }

    /// Groups the records by their keys.
    pub fn group_by_key(&self) -> Grouped<K, V> {
        Grouped::new(&self.topology, self.plain(), true)
    }

    /// Groups the records by a new key.
    pub fn group_by<J: Data>(
        &self,
        key: impl Fn(&K, &V) -> J + Send + Sync + 'static,
    ) -> Grouped<J, V> {
        self.select_key(key).group_by_key()
    }

    /// Joins each record to its key's value in a table at the record's time, if it has one.
    pub fn join_table<W: Data, R: Data>(
        &self,
        table: &Table<K, W>,
        join: impl Fn(V, W) -> R + Send + Sync + 'static,
    ) -> Stream<K, R> {
        self.joined("INNER", &table.stored(), None, join)
    }

    /// As [`join_table`](Self::join_table), and keeps the records that have no match.
    pub fn left_join_table<W: Data, R: Data>(
        &self,
        table: &Table<K, W>,
        join: impl Fn(V, Option<W>) -> R + Send + Sync + 'static,
    ) -> Stream<K, R> {
        self.joined("LEFT", &table.stored(), None, join)
    }

    /// Joins the records of two streams that have equal keys and are near in time.
    pub fn join<W: Data, R: Data>(
        &self,
        other: &Stream<K, W>,
        window: JoinWindow,
        join: impl Fn(V, W) -> R + Send + Sync + 'static,
    ) -> Stream<K, R> {
        self.joined("INNER", &other.plain(), Some(window), join)
    }

    /// As [`join`](Self::join), and gives a record that has no match once none can come.
    pub fn left_join<W: Data, R: Data>(
        &self,
        other: &Stream<K, W>,
        window: JoinWindow,
        join: impl Fn(V, Option<W>) -> R + Send + Sync + 'static,
    ) -> Stream<K, R> {
        self.joined("LEFT", &other.plain(), Some(window), join)
    }

    /// Writes the records to a topic.
    pub fn to(&self, topic: impl Into<Topic>) {
        let (key, value) = (self.topology.shape::<K>(), self.topology.shape::<V>());
        let (with, columns) = topic.into().layout(Some(&key.ty).filter(|_| !key.is_unit), &value);
        let (rows, kept) = (self.plain(), Part::key(&key).kept());
        let by = format!("PARTITION BY {}", if key.is_unit { "NULL".into() } else { rows.key() });
        let query = rows.select([kept, columns.filled(&rows.value())].concat(), &by);
        self.topology
            .sql(&format!("CREATE STREAM {} {with} AS {query}", self.topology.step("SINK")));
    }

    /// Lets SQL read the stream: its key as `ROWKEY`, and a struct's fields as columns or any
    /// other value as `ROWVAL`. It is written to the topic `<application id>-<NAME>`.
    pub fn name(&self, stream: &str) {
        let (topology, rows, stream) = (&self.topology, self.plain(), stream.to_uppercase());
        let by = format!("PARTITION BY {}", rows.key());
        let query = topology.for_sql::<V>(&rows, &topology.sql_columns::<V>(), &by);
        topology.sql(&format!("CREATE STREAM {} {} AS {query}", name(&stream), own_topic(&stream)));
    }

    /// The rows with the key in one column and the value in another.
    fn plain(&self) -> Rows {
        self.rows.rekeyed(&self.rows.key(), &self.rows.value(), "")
    }

    fn joined<W: Data, R: Data>(
        &self,
        kind: &str,
        right: &Rows,
        window: Option<JoinWindow>,
        join: impl Fn(V, W) -> R + Send + Sync + 'static,
    ) -> Stream<K, R> {
        let join = self.topology.function("JOIN", closure(move |(left, right)| join(left, right)));
        let within = window.map_or(String::new(), |JoinWindow { within, grace }| {
            format!("WITHIN {} GRACE PERIOD {}", millis(within), millis(grace))
        });
        let left = self.plain();
        let rest =
            format!("{kind} JOIN {} R {within} ON {}", right.from, right.key.equals(&left.key()));
        let value = format!("{join}({}, {})", left.value(), right.value_if_matched("R"));
        Stream::new(&self.topology, left.with_value(&value, &rest))
    }
}

/// The `WITH` clause of a stream that only the application reads.
pub(crate) fn own_topic(stream: &str) -> String {
    let stream = stream.replace('\'', "''");
    format!("WITH (KAFKA_TOPIC='${{{ID}}}-{stream}', FORMAT='JSON')")
}
