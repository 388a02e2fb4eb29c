//! The statements and closures that a program's streams and tables stand for.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use freshet_data::Type;
use freshet_expr::Custom;

use crate::functions::retyping;
use crate::rows::{KEY, Part, Rows, VALUE, list, name, verbatim};
use crate::value::{Shape, upper_case};
use crate::{Data, Error, Result, Stream, Table, Topic};

/// The SQL variable that keeps one application's closures and topics apart from another's.
pub(crate) const ID: &str = "APPLICATION_ID";

/// What an application computes. Clones build the same topology.
///
/// Building never fails: the first fault is reported by [`start`](Self::start).
#[derive(Clone, Default)]
pub struct Topology(pub(crate) Rc<RefCell<Recipe>>);

#[derive(Default)]
pub(crate) struct Recipe {
    pub scripts: Vec<String>,
    /// By their names, less the application's id.
    pub closures: Vec<(String, Custom)>,
    /// With the shapes of their keys and values.
    pub views: BTreeMap<String, (Rows, Shape, Shape)>,
    pub fault: Option<Error>,
    steps: usize,
}

impl Topology {
    /// An empty topology.
    pub fn new() -> Self {
        Self::default()
    }

    /// Every record of a topic.
    pub fn stream<K: Data, V: Data>(&self, topic: impl Into<Topic>) -> Stream<K, V> {
        Stream::new(self, self.source::<K, V>("STREAM", "KEY", &topic.into()))
    }

    /// The latest value of each key of a topic. A null value deletes its key.
    pub fn table<K: Data, V: Data>(&self, topic: impl Into<Topic>) -> Table<K, V> {
        Table::new(self, self.source::<K, V>("TABLE", "PRIMARY KEY", &topic.into()))
    }

    /// Adds SQL statements, which can read what has been named so far.
    pub fn sql(&self, script: &str) {
        self.0.borrow_mut().scripts.push(script.to_owned());
    }

    /// A stream that SQL has made, keyed by a column. `V` is a struct of some of its columns.
    pub fn sql_stream<K: Data, V: Data>(&self, name: &str, key: &str) -> Stream<K, V> {
        Stream::new(self, self.relation::<V>(name, key))
    }

    /// A table or view that SQL has made, whose primary key is one column. `V` is a struct of
    /// some of its columns.
    pub fn sql_table<K: Data, V: Data>(&self, name: &str, key: &str) -> Table<K, V> {
        Table::new(self, self.relation::<V>(name, key))
    }

    fn relation<V: Data>(&self, relation: &str, key: &str) -> Rows {
        let upper = |text: &str| name(&text.to_uppercase());
        Rows {
            from: upper(relation),
            key: Part::whole(&upper(key)),
            value: self.sql_columns::<V>(),
        }
    }

    /// The columns that SQL sees a value in.
    pub(crate) fn sql_columns<V: Data>(&self) -> Part {
        let shape = self.shape::<V>();
        let upper = upper_case(&shape.ty);
        let part = match (shape.fields(), &upper) {
            (Some(_), Type::Struct(fields)) => Part::spread(fields),
            _ => Part::whole(VALUE),
        };
        Part { through: Some(self.function("FROM_SQL", Ok(retyping(upper, shape.ty)))), ..part }
    }

    /// A query of `rows` that has the value in such columns.
    pub(crate) fn for_sql<V: Data>(&self, rows: &Rows, columns: &Part, rest: &str) -> String {
        let ty = self.shape::<V>().ty;
        let convert = self.function("TO_SQL", Ok(retyping(ty.clone(), upper_case(&ty))));
        let rows = rows.with_value(&format!("{convert}({})", rows.value()), "");
        rows.select([rows.key.kept(), columns.filled(&rows.value())].concat(), rest)
    }

    fn source<K: Data, V: Data>(&self, kind: &str, role: &str, topic: &Topic) -> Rows {
        let (key, value) = (self.shape::<K>(), self.shape::<V>());
        let key_type = Some(&key.ty).filter(|_| !key.is_unit);
        let (with, part) = topic.layout(key_type, &value);
        let mut columns = Vec::from_iter(key_type.map(|ty| format!("{KEY} {ty} {role}")));
        match value.fields() {
            Some(fields) => columns.extend(fields.iter().map(ToString::to_string)),
            None => columns.push(format!("{VALUE} {}", value.ty)),
        }
        let from = self.step("SOURCE");
        self.sql(&format!("CREATE {kind} {from} ({}) {with}", verbatim(&list(columns))));
        Rows { from, key: Part::key(&key), value: part }
    }

    /// A name that no other step has.
    pub(crate) fn step(&self, what: &str) -> String {
        let mut recipe = self.0.borrow_mut();
        recipe.steps += 1;
        format!("{what}_{}", recipe.steps)
    }

    /// The name by which SQL calls a closure.
    pub(crate) fn function(&self, what: &str, closure: Result<Custom>) -> String {
        let (step, closure) = (self.step(what), self.check(closure));
        self.0.borrow_mut().closures.extend(closure.map(|closure| (step.clone(), closure)));
        format!("`${{{ID}}}.{step}`")
    }

    pub(crate) fn shape<T: Data>(&self) -> Shape {
        self.check(Shape::of::<T>()).unwrap_or(Shape::UNIT)
    }

    fn check<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|fault| self.0.borrow_mut().fault.get_or_insert(fault).clone()).ok()
    }
}
