//! Reading a named table from the program.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::time::Duration;

use freshet_data::{Type, Value};
use freshet_engine::runtime::{self, Polled, ResultRow};
use freshet_engine::{Lookup, Session};

use crate::rows::Rows;
use crate::topology::ID;
use crate::value::{Shape, read, read_fields};
use crate::{App, Data, Error, Result, Windowed};

/// The committed contents of a table. A read runs on the calling thread, and waits for no input.
pub struct View<K, V> {
    by_key: Lookup,
    session: Session,
    rows: Rows,
    key: Shape,
    app: App,
    types: PhantomData<fn() -> (K, V)>,
}

fn select(rows: &Rows, rest: &str) -> String {
    rows.select(rows.key.kept().into_iter().chain([rows.value()]), rest)
}

fn prepare(
    session: &Session,
    rows: &Rows,
    conditions: &[String],
    types: &[Type],
) -> Result<Lookup> {
    let filter = if conditions.is_empty() { "TRUE".to_owned() } else { conditions.join(" AND ") };
    let sql = select(rows, &format!("WHERE {filter}"));
    let prepared = session.prepare(sql.as_str().into(), types).map_err(Error::engine)?;
    prepared.lookup.ok_or_else(|| Error::new(format_args!("cannot look up rows by {filter}")))
}

/// A row's key, and its value unless it has been deleted.
fn entry<K: Data, V: Data>(
    row: ResultRow<'_>,
    key_fields: Option<usize>,
) -> Result<(K, Option<V>)> {
    let mut datums = row.datums();
    let key = match key_fields {
        Some(fields) => read_fields(datums.by_ref().take(fields))?,
        None => read(datums.next().expect("the key was selected"))?,
    };
    Ok((key, datums.next().filter(|_| !row.deleted).map(read).transpose()?))
}

impl<K: Data, V: Data> View<K, V> {
    pub(crate) fn new(app: &App, rows: &Rows, key: &Shape) -> Result<Self> {
        let mut session = app.engine().session();
        session.define(ID, &app.engine().config().service_id);
        let types = match key.fields().filter(|_| rows.key.fields.is_some()) {
            Some(fields) => fields.iter().map(|field| field.ty.clone()).collect(),
            None => vec![key.ty.clone()],
        };
        let equal = (1..).zip(&rows.key.columns).map(|(n, column)| format!("L.{column} = ${n}"));
        let by_key = prepare(&session, rows, &Vec::from_iter(equal), &types)?;
        Ok(Self {
            by_key,
            session,
            rows: rows.clone(),
            key: key.clone(),
            app: app.clone(),
            types: PhantomData,
        })
    }

    /// The value of a key.
    pub fn get(&self, key: &K) -> Result<Option<V>> {
        let values = self.key.columns(key, self.key_fields().is_some())?;
        Ok(self.entries(&self.by_key, &values)?.pop().map(|(_, value)| value))
    }

    /// The entries whose keys are in a range, in SQL's order of keys. `..` gives them all.
    pub fn range(&self, range: impl RangeBounds<K>) -> Result<Vec<(K, V)>> {
        let (mut conditions, mut values) = (Vec::new(), Vec::new());
        for (bound, sign) in [(range.start_bound(), ">"), (range.end_bound(), "<")] {
            let (key, or_equal) = match bound {
                Bound::Included(key) => (key, "="),
                Bound::Excluded(key) => (key, ""),
                Bound::Unbounded => continue,
            };
            values.extend(self.key.columns(key, false)?);
            conditions.push(format!("{} {sign}{or_equal} ${}", self.rows.key(), values.len()));
        }
        let types = vec![self.key.ty.clone(); values.len()];
        self.entries(&prepare(&self.session, &self.rows, &conditions, &types)?, &values)
    }

    /// Follows the table: its present entries, then each change.
    pub fn subscribe(&self) -> Result<Subscription<K, V>> {
        let rows = self.app.select(&select(&self.rows, "EMIT CHANGES"))?.rows;
        Ok(Subscription {
            rows,
            key_fields: self.key_fields(),
            ready: VecDeque::new(),
            has_ended: false,
            _app: self.app.clone(),
        })
    }

    fn key_fields(&self) -> Option<usize> {
        self.rows.key.fields.as_ref().map(Vec::len)
    }

    fn entries(&self, lookup: &Lookup, values: &[Value]) -> Result<Vec<(K, V)>> {
        let rows = self.session.look_up(lookup, values).map_err(Error::engine)?;
        let mut rows = rows.ok_or_else(|| Error::new("the view has been dropped"))?;
        let mut all = Vec::new();
        while let Some(batch) = rows.next_batch().map_err(Error::new)? {
            for row in batch.iter() {
                let (key, value) = entry(row, self.key_fields())?;
                all.extend(value.map(|value| (key, value)));
            }
        }
        Ok(all)
    }
}

impl<K: Data, V: Data> View<Windowed<K>, V> {
    /// A key's windows that start in a range of milliseconds since 1970, earliest first.
    pub fn windows(&self, key: &K, starts: Range<i64>) -> Result<Vec<(Windowed<K>, V)>> {
        let (shape, Range { start, end }) = (Shape::of::<K>()?, starts);
        let condition =
            format!("L.ROWKEY = $1 AND L.WINDOW_START >= {start} AND L.WINDOW_START < {end}");
        let values = shape.columns(key, false)?;
        self.entries(&prepare(&self.session, &self.rows, &[condition], &[shape.ty])?, &values)
    }
}

/// A table's changes, as an iterator that blocks. A value of `None` is a deletion.
pub struct Subscription<K, V> {
    rows: runtime::Rows,
    key_fields: Option<usize>,
    ready: VecDeque<Result<(K, Option<V>)>>,
    has_ended: bool,
    _app: App,
}

impl<K: Data, V: Data> Subscription<K, V> {
    /// Moves the waiting to a thread of its own, for async code on any executor.
    pub fn into_async(mut self) -> AsyncSubscription<K, V>
    where
        K: Send,
        V: Send,
    {
        let (sender, receiver) = async_channel::bounded(1024);
        std::thread::spawn(move || {
            while !sender.is_closed() && self.fetch() {
                self.ready.drain(..).for_each(|change| drop(sender.send_blocking(change)));
            }
        });
        AsyncSubscription(receiver)
    }

    /// Waits a little for changes, and tells whether there may be more.
    fn fetch(&mut self) -> bool {
        if self.has_ended {
            return false;
        }
        match self.rows.poll(Duration::from_millis(200)) {
            Ok(Polled::Rows(batch)) => {
                self.ready.extend(batch.iter().map(|row| entry(row, self.key_fields)))
            }
            Ok(Polled::Pending) => {}
            Ok(Polled::Ended) => self.has_ended = true,
            Err(failure) => {
                self.ready.push_back(Err(Error::new(failure)));
                self.has_ended = true;
            }
        }
        true
    }
}

impl<K: Data, V: Data> Iterator for Subscription<K, V> {
    type Item = Result<(K, Option<V>)>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && self.fetch() {}
        self.ready.pop_front()
    }
}

/// A [`Subscription`] that does not block.
pub struct AsyncSubscription<K, V>(async_channel::Receiver<Result<(K, Option<V>)>>);

impl<K, V> AsyncSubscription<K, V> {
    /// The next change, or `None` once there can be no more.
    pub async fn next(&mut self) -> Option<Result<(K, Option<V>)>> {
        self.0.recv().await.ok()
    }
}
