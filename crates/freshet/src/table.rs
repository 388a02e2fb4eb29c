//! Tables.

use std::cell::RefCell;
use std::marker::PhantomData;

use crate::functions::closure;
use crate::rows::{Rows, name};
use crate::stream::own_topic;
use crate::{Data, Grouped, Stream, Topic, Topology};

/// The latest value of each key. A table can be used any number of times.
pub struct Table<K, V> {
    topology: Topology,
    /// Once the table is stored, later uses read that.
    rows: RefCell<Rows>,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K: Data, V: Data> Table<K, V> {
    pub(crate) fn new(topology: &Topology, rows: Rows) -> Self {
        Self { topology: topology.clone(), rows: RefCell::new(rows), types: PhantomData }
    }

    /// The entries that pass a test. One that stops passing it is deleted.
    pub fn filter(&self, test: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        let test =
            self.topology.function("FILTER", closure(move |(key, value)| test(&key, &value)));
        let rows = self.rows.borrow();
        Self::new(
            &self.topology,
            rows.with_value(&rows.value(), &format!("WHERE {}", rows.call(&test))),
        )
    }

    /// Gives each key a new value.
    pub fn map_values<W: Data>(&self, map: impl Fn(V) -> W + Send + Sync + 'static) -> Table<K, W> {
        let map = self.topology.function("MAP", closure(move |(value,)| map(value)));
        let rows = self.rows.borrow();
        Table::new(&self.topology, rows.with_value(&format!("{map}({})", rows.value()), ""))
    }

    /// Groups the present entries by a new key.
    pub fn group_by<J: Data>(
        &self,
        key: impl Fn(&K, &V) -> J + Send + Sync + 'static,
    ) -> Grouped<J, V> {
        let key = self.topology.function("KEY", closure(move |(old, value)| key(&old, &value)));
        let rows = self.rows.borrow();
        Grouped::new(&self.topology, rows.rekeyed(&rows.call(&key), &rows.value(), ""), false)
    }

    /// Joins the values of the keys that both tables have.
    pub fn join<W: Data, R: Data>(
        &self,
        other: &Table<K, W>,
        join: impl Fn(V, W) -> R + Send + Sync + 'static,
    ) -> Table<K, R> {
        self.joined("INNER", &other.stored(), join)
    }

    /// As [`join`](Self::join), and keeps the keys that `other` lacks.
    pub fn left_join<W: Data, R: Data>(
        &self,
        other: &Table<K, W>,
        join: impl Fn(V, Option<W>) -> R + Send + Sync + 'static,
    ) -> Table<K, R> {
        self.joined("LEFT", &other.stored(), join)
    }

    /// The table's new and changed entries. They pass through a topic of the application's own.
    pub fn to_stream(&self) -> Stream<K, V> {
        let (rows, from) = (self.stored(), self.topology.step("CHANGES"));
        let changes = rows.with_value(&rows.value(), "");
        let with = own_topic(&from);
        self.topology
            .sql(&format!("CREATE STREAM {from} {with} AS SELECT * FROM {} L", changes.from));
        Stream::new(&self.topology, Rows { from, ..changes })
    }

    /// Writes each change to a topic, and a null value for each deletion.
    pub fn to(&self, topic: impl Into<Topic>) {
        let (key, value) = (self.topology.shape::<K>(), self.topology.shape::<V>());
        let (with, columns) = topic.into().layout(Some(&key.ty), &value);
        let rows = self.stored();
        let rows = rows.with_value(&rows.value(), "");
        let query = rows.select([rows.key.kept(), columns.filled(&rows.value())].concat(), "");
        self.topology
            .sql(&format!("CREATE TABLE {} {with} AS {query}", self.topology.step("SINK")));
    }

    /// Keeps the table as a view, for [`App::view`](crate::App::view) and for SQL. SQL sees the
    /// key as `ROWKEY`, and a struct's fields as columns or any other value as `ROWVAL`.
    pub fn name(&self, view: &str) -> &Self {
        let (topology, view) = (&self.topology, view.to_uppercase());
        let (mut rows, value) = (self.rows.borrow_mut(), topology.sql_columns::<V>());
        let (from, query) = (name(&view), topology.for_sql::<V>(&rows, &value, ""));
        topology.sql(&format!("CREATE MATERIALIZED VIEW {from} AS {query}"));
        (rows.from, rows.value) = (from, value);
        let entry = (rows.clone(), topology.shape::<K>(), topology.shape::<V>());
        topology.0.borrow_mut().views.insert(view, entry);
        self
    }

    /// The rows as a named relation, which joins need.
    pub(crate) fn stored(&self) -> Rows {
        let mut rows = self.rows.borrow_mut();
        if rows.from.starts_with('(') {
            let view = self.topology.step("TABLE");
            self.topology
                .sql(&format!("CREATE MATERIALIZED VIEW {view} AS SELECT * FROM {} L", rows.from));
            rows.from = view;
        }
        rows.clone()
    }

    fn joined<W: Data, R: Data>(
        &self,
        kind: &str,
        right: &Rows,
        join: impl Fn(V, W) -> R + Send + Sync + 'static,
    ) -> Table<K, R> {
        let join = self.topology.function("JOIN", closure(move |(left, right)| join(left, right)));
        let left = self.stored();
        let rest = format!("{kind} JOIN {} R ON {}", right.from, right.key.equals(&left.key()));
        let value = format!("{join}({}, {})", left.value(), right.value_if_matched("R"));
        Table::new(&self.topology, left.with_value(&value, &rest))
    }
}
