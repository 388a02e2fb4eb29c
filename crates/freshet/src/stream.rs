//! Streams.

use std::marker::PhantomData;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::functions::table_closure;
use crate::join::{Join, Side, optional, present};
use crate::rows::{Part, Rows, name};
use crate::topology::ID;
use crate::window::millis;
use crate::{Data, Grouped, Table, Topic, Topology};

/// Records that are only ever added. A stream can be used any number of times.
pub struct Stream<K, V> {
    pub(crate) topology: Topology,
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

impl<K, V> From<(K, V)> for Pair<K, V> {
    fn from((key, value): (K, V)) -> Self {
        Self { key, value }
    }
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
            self.topology.of_entry("FILTER", &self.rows, move |key, value| test(&key, &value));
        let side =
            |sign| Self::new(&self.topology, self.rows.filtered(&format!("WHERE {sign}{test}")));
        (side(""), side("NOT "))
    }

    /// Gives each record a new value.
    pub fn map_values<W: Data>(
        &self,
        map: impl Fn(V) -> W + Send + Sync + 'static,
    ) -> Stream<K, W> {
        let value = self.topology.of_value("MAP", &self.rows, map);
        Stream::new(&self.topology, self.rows.with_value(&value, ""))
    }

    /// Gives each record a new key and value.
    pub fn map<J: Data, W: Data>(
        &self,
        map: impl Fn(K, V) -> (J, W) + Send + Sync + 'static,
    ) -> Stream<J, W> {
        let pair = move |key, value| Pair::from(map(key, value));
        self.paired(&self.topology.of_entry("MAP", &self.rows, pair))
    }

    /// Turns each record into any number of records.
    pub fn flat_map<J: Data, W: Data, I: IntoIterator<Item = (J, W)>>(
        &self,
        map: impl Fn(K, V) -> I + Send + Sync + 'static,
    ) -> Stream<J, W> {
        let mut call = Call::new(&self.topology);
        let (key, value) = (call.part(&self.rows.key, "L"), call.part(&self.rows.value, "L"));
        self.paired(&call.of("FLAT_MAP", |types| {
            table_closure(types, move |args| {
                Ok(map(key.read(args)?, value.read(args)?).into_iter().map(Pair::from))
            })
        }))
    }

    /// The stream of a call that gives [`Pair`]s.
    fn paired<J: Data, W: Data>(&self, call: &str) -> Stream<J, W> {
        let pairs = self.rows.with_value(call, "");
        let field = |field| format!("{}->`{field}`", pairs.value());
        Stream::new(&self.topology, pairs.rekeyed(&field("key"), &field("value"), ""))
    }

    /// Gives each record a new key.
    pub fn select_key<J: Data>(
        &self,
        key: impl Fn(&K, &V) -> J + Send + Sync + 'static,
    ) -> Stream<J, V> {
        let key = self.topology.of_entry("KEY", &self.rows, move |old, value| key(&old, &value));
        Stream::new(&self.topology, self.rows.with_key(&key))
    }

    /// The records of both streams.
    pub fn merge(&self, other: &Self) -> Self {
        let whole = |Self { rows, .. }: &Self| rows.rekeyed(&rows.key(), &rows.value(), "");
        let (first, second) = (whole(self), whole(other));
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
        self.joined((present(), present()), &table.stored(), None, join)
    }

    /// As [`join_table`](Self::join_table), and keeps the records that have no match.
    pub fn left_join_table<W: Data, R: Data>(
        &self,
        table: &Table<K, W>,
        join: impl Fn(V, Option<W>) -> R + Send + Sync + 'static,
    ) -> Stream<K, R> {
        self.joined((present(), optional()), &table.stored(), None, join)
    }

    /// Joins the records of two streams that have equal keys and are near in time.
    pub fn join<W: Data, R: Data>(
        &self,
        other: &Stream<K, W>,
        window: JoinWindow,
        join: impl Fn(V, W) -> R + Send + Sync + 'static,
    ) -> Stream<K, R> {
        self.joined((present(), present()), &other.plain(), Some(window), join)
    }

    /// As [`join`](Self::join), and gives a record that has no match once none can come.
    pub fn left_join<W: Data, R: Data>(
        &self,
        other: &Stream<K, W>,
        window: JoinWindow,
        join: impl Fn(V, Option<W>) -> R + Send + Sync + 'static,
    ) -> Stream<K, R> {
        self.joined((present(), optional()), &other.plain(), Some(window), join)
    }

    /// As [`left_join`](Self::left_join), for the records of both streams.
    pub fn outer_join<W: Data, R: Data>(
        &self,
        other: &Stream<K, W>,
        window: JoinWindow,
        join: impl Fn(Option<V>, Option<W>) -> R + Send + Sync + 'static,
    ) -> Stream<K, R> {
        self.joined((optional(), optional()), &other.plain(), Some(window), join)
    }

    /// Writes the records to a topic.
    pub fn to(&self, topic: impl Into<Topic>) {
        let (key, value) = (self.topology.shape::<K>(), self.topology.shape::<V>());
        let (with, columns) = topic.into().layout(Some(&key.ty).filter(|_| !key.is_unit), &value);
        let (rows, kept) = (self.plain(), Part::key(&key).kept());
        let by = format!("PARTITION BY {}", if key.is_unit { "NULL".into() } else { rows.key() });
        let query = rows.select([kept, rows.value_into(&columns)].concat(), &by);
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

    /// The rows with the key in one column.
    pub(crate) fn plain(&self) -> Rows {
        self.rows.with_key(&self.rows.key())
    }

    fn joined<A: Data, B: Data, R: Data>(
        &self,
        sides: (Side<A>, Side<B>),
        right: &Rows,
        window: Option<JoinWindow>,
        join: impl Fn(A, B) -> R + Send + Sync + 'static,
    ) -> Stream<K, R> {
        let within = window.map_or(String::new(), |JoinWindow { within, grace }| {
            format!("WITHIN {} GRACE PERIOD {}", millis(within), millis(grace))
        });
        let left = &self.plain();
        let rows = Join { left, right, on: left.key(), within }.rows(&self.topology, sides, join);
        Stream::new(&self.topology, rows)
    }
}

/// The `WITH` clause of a stream that only the application reads.
pub(crate) fn own_topic(stream: &str) -> String {
    let stream = stream.replace('\'', "''");
    format!("WITH (KAFKA_TOPIC='${{{ID}}}-{stream}', FORMAT='JSON')")
}
