//! Calls of the builder's closures.
//!
//! A struct that is held in columns is passed as those columns, so it is never packed on its way
//! to a closure.

use std::marker::PhantomData;

use freshet_data::{Datum, Type};
use freshet_expr::Custom;

use crate::functions::closure;
use crate::rows::{Part, Rows, list};
use crate::value::{read, read_fields, upper_case};
use crate::{Data, Result, Topology};

/// The arguments of one call, as they are gathered.
pub(crate) struct Call<'t> {
    topology: &'t Topology,
    sql: Vec<String>,
    types: Vec<Type>,
}

/// Where a `T` is among a call's arguments.
pub(crate) struct Slot<T> {
    start: usize,
    end: usize,
    is_spread: bool,
    value: PhantomData<fn() -> T>,
}

impl<T: Data> Slot<T> {
    #[inline]
    pub fn read(&self, args: &[Datum<'_>]) -> Result<T> {
        let own = &args[self.start..self.end];
        match self.is_spread {
            true => read_fields(own.iter().copied()),
            false => read(own.first().copied().unwrap_or(Datum::Null)),
        }
    }
}

impl<'t> Call<'t> {
    pub fn new(topology: &'t Topology) -> Self {
        Self { topology, sql: Vec::new(), types: Vec::new() }
    }

    /// Passes a key or value of one of the query's inputs.
    pub fn part<T: Data>(&mut self, part: &Part, side: &str) -> Slot<T> {
        let ty = self.topology.shape::<T>().ty;
        let types = match (if part.through.is_some() { upper_case(&ty) } else { ty }, &part.fields)
        {
            (Type::Struct(fields), Some(_)) => fields.iter().map(|f| f.ty.clone()).collect(),
            (ty, _) => vec![ty],
        };
        let columns = part.columns.iter().map(|column| format!("{side}.{column}"));
        self.add(columns.zip(types), part.fields.is_some())
    }

    /// Passes the value of an outer join's input, which is `None` where no row matched.
    pub fn if_matched<T: Data>(&mut self, rows: &Rows, side: &str) -> Slot<Option<T>> {
        self.expression(&rows.value_if_matched(side))
    }

    pub fn expression<T: Data>(&mut self, sql: &str) -> Slot<T> {
        self.add([(sql.to_owned(), self.topology.shape::<T>().ty)], false)
    }

    fn add<T>(
        &mut self,
        all: impl IntoIterator<Item = (String, Type)>,
        is_spread: bool,
    ) -> Slot<T> {
        let start = self.sql.len();
        for (sql, ty) in all {
            self.sql.push(sql);
            self.types.push(ty);
        }
        Slot { start, end: self.sql.len(), is_spread, value: PhantomData }
    }

    /// The SQL that calls a function, which is made for the arguments' types.
    pub fn of(self, what: &str, function: impl FnOnce(Vec<Type>) -> Result<Custom>) -> String {
        format!("{}({})", self.topology.function(what, function(self.types)), list(self.sql))
    }

    pub fn scalar<R: Data>(
        self,
        what: &str,
        function: impl Fn(&[Datum<'_>]) -> Result<R> + Send + Sync + 'static,
    ) -> String {
        self.of(what, |types| closure(types, function))
    }

    /// The SQL that calls a closure with the two.
    pub fn binary<A: Data, B: Data, R: Data>(
        self,
        what: &str,
        (first, second): (Slot<A>, Slot<B>),
        function: impl Fn(A, B) -> R + Send + Sync + 'static,
    ) -> String {
        self.scalar(what, move |args| Ok(function(first.read(args)?, second.read(args)?)))
    }
}

impl Topology {
    /// The SQL that calls a closure with each row's key and value.
    pub(crate) fn of_entry<K: Data, V: Data, R: Data>(
        &self,
        what: &str,
        rows: &Rows,
        function: impl Fn(K, V) -> R + Send + Sync + 'static,
    ) -> String {
        let mut call = Call::new(self);
        let slots = (call.part(&rows.key, "L"), call.part(&rows.value, "L"));
        call.binary(what, slots, function)
    }

    /// The SQL that calls a closure with each row's value.
    pub(crate) fn of_value<V: Data, R: Data>(
        &self,
        what: &str,
        rows: &Rows,
        function: impl Fn(V) -> R + Send + Sync + 'static,
    ) -> String {
        let mut call = Call::new(self);
        let value = call.part(&rows.value, "L");
        call.scalar(what, move |args| value.read(args).map(&function))
    }
}
