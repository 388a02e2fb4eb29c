//! Tables.

use std::cell::RefCell;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::functions::fold;
use crate::join::{Join, Side, optional, present};
use crate::rows::{KEY, Part, Rows, list, name};
use crate::stream::own_topic;
use crate::{Data, Grouped, Stream, Topic, Topology};

/// The latest value of each key. A table can be used any number of times.
pub struct Table<K, V> {
    topology: Topology,
    /// Once the table is stored, later uses read that.
    rows: RefCell<Rows>,
    types: PhantomData<fn() -> (K, V)>,
}

/// What two tables have for one key.
#[derive(Serialize, Deserialize)]
struct Both<V, W> {
    left: Option<V>,
    right: Option<W>,
}

impl<V, W> Both<V, W> {
    fn or(self, other: Self) -> Self {
        Self { left: self.left.or(other.left), right: self.right.or(other.right) }
    }
}

impl<K: Data, V: Data> Table<K, V> {
    pub(crate) fn new(topology: &Topology, rows: Rows) -> Self {
        Self { topology: topology.clone(), rows: RefCell::new(rows), types: PhantomData }
    }

    /// The entries that pass a test. One that stops passing it is deleted.
    pub fn filter(&self, test: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        let rows = self.rows.borrow();
        let test = self.topology.of_entry("FILTER", &rows, move |key, value| test(&key, &value));
        Self::new(&self.topology, rows.filtered(&format!("WHERE {test}")))
    }

    /// Gives each key a new value.
    pub fn map_values<W: Data>(&self, map: impl Fn(V) -> W + Send + Sync + 'static) -> Table<K, W> {
        let rows = self.rows.borrow();
        Table::new(&self.topology, rows.with_value(&self.topology.of_value("MAP", &rows, map), ""))
    }

    /// Groups the present entries by a new key.
    pub fn group_by<J: Data>(
        &self,
        key: impl Fn(&K, &V) -> J + Send + Sync + 'static,
    ) -> Grouped<J, V> {
        let rows = self.rows.borrow();
        let key = self.topology.of_entry("KEY", &rows, move |old, value| key(&old, &value));
        Grouped::new(&self.topology, rows.with_key(&key), false)
    }

    /// Joins the values of the keys that both tables have.
    pub fn join<W: Data, R: Data>(
        &self,
        other: &Table<K, W>,
        join: impl Fn(V, W) -> R + Send + Sync + 'static,
    ) -> Table<K, R> {
        self.joined(present(), &other.stored(), Rows::key, join)
    }

    /// As [`join`](Self::join), and keeps the keys that `other` lacks.
    pub fn left_join<W: Data, R: Data>(
        &self,
        other: &Table<K, W>,
        join: impl Fn(V, Option<W>) -> R + Send + Sync + 'static,
    ) -> Table<K, R> {
        self.joined(optional(), &other.stored(), Rows::key, join)
    }

    /// As [`join`](Self::join), for the keys that either table has.
    pub fn outer_join<W: Data, R: Data>(
        &self,
        other: &Table<K, W>,
        join: impl Fn(Option<V>, Option<W>) -> R + Send + Sync + 'static,
    ) -> Table<K, R> {
        // A FULL JOIN has no key where both sides' keys may be NULL, as a view's may. Groups do.
        let (left, right) = (self.stored(), other.stored());
        let side = |rows: &Rows, values: [String; 2]| {
            let (key, [first, second]) = (rows.key(), values);
            rows.select([format!("{key} AS ROWKEY, {first} AS FIRST, {second} AS SECOND")], "")
        };
        let sides = [
            side(&left, [left.value(), "NULL".into()]),
            side(&right, ["NULL".into(), right.value()]),
        ];
        let mut call = Call::new(&self.topology);
        let (first, second) = (call.expression("L.FIRST"), call.expression("L.SECOND"));
        let value = call.of("JOIN", |types| {
            fold(
                types,
                false,
                move |state: Option<Both<V, W>>, args| {
                    let own = Both { left: first.read(args)?, right: second.read(args)? };
                    Ok(state.into_iter().fold(own, Both::or))
                },
                Both::or,
                move |both| both.map(|Both { left, right }| join(left, right)),
            )
        });
        let from = format!("({})", sides.join(" UNION ALL "));
        let key = Part {
            through: None,
            ..if left.key.fields.is_some() { left.key } else { Part::whole(KEY) }
        };
        let rest = format!("GROUP BY {}", list(key.split("L.ROWKEY")));
        let items = key.filled("L.ROWKEY");
        Table::new(&self.topology, Rows { from, ..right }.query(key, items, &value, &rest))
    }

    /// Joins each value to the entry of `other` whose key it holds, under this table's key.
    ///
    /// `key` gives a key of `other`, or an `Option` of one. A change on either side changes the
    /// result.
    pub fn join_by<J: Data, W: Data, R: Data, F: Into<Option<J>>>(
        &self,
        other: &Table<J, W>,
        key: impl Fn(&V) -> F + Send + Sync + 'static,
        join: impl Fn(V, W) -> R + Send + Sync + 'static,
    ) -> Table<K, R> {
        self.joined(present(), &other.stored(), |rows| self.foreign_key(rows, key), join)
    }

    /// As [`join_by`](Self::join_by), and keeps the values that have no match.
    pub fn left_join_by<J: Data, W: Data, R: Data, F: Into<Option<J>>>(
        &self,
        other: &Table<J, W>,
        key: impl Fn(&V) -> F + Send + Sync + 'static,
        join: impl Fn(V, Option<W>) -> R + Send + Sync + 'static,
    ) -> Table<K, R> {
        self.joined(optional(), &other.stored(), |rows| self.foreign_key(rows, key), join)
    }

    fn foreign_key<J: Data, F: Into<Option<J>>>(
        &self,
        rows: &Rows,
        key: impl Fn(&V) -> F + Send + Sync + 'static,
    ) -> String {
        self.topology.of_value("KEY", rows, move |value| key(&value).into())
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
        let query = rows.select([rows.key.kept(), rows.value_into(&columns)].concat(), "");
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

    fn joined<B: Data, R: Data>(
        &self,
        side: Side<B>,
        right: &Rows,
        on: impl FnOnce(&Rows) -> String,
        join: impl Fn(V, B) -> R + Send + Sync + 'static,
    ) -> Table<K, R> {
        let left = &self.stored();
        let both = Join { left, right, on: on(left), within: String::new() };
        Table::new(&self.topology, both.rows(&self.topology, (present(), side), join))
    }
}
