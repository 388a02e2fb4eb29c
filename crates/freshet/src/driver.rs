//! Running a topology in a test.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use freshet_connectors::log::{Limit, Record};
use freshet_data::{Datum, Packer, unpack};
use freshet_formats::{Encoding, WindowSuffix, decoder};
use freshet_plan::Writer;

use crate::value::{Shape, read};
use crate::{App, Config, Data, Error, Result, Topology};

/// A topology on the production engine, with no broker and a clock that moves only when told to.
///
/// Each method returns once all its effects can be seen. Those of [`App`] are available too.
pub struct TestDriver {
    app: App,
    /// Where the next read of each topic's partition starts.
    offsets: HashMap<(String, u32), u64>,
}

impl TestDriver {
    /// Starts a topology under an application id of its own, so tests can run side by side.
    pub fn new(topology: &Topology) -> Result<Self> {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        let id = format!("test-driver-{}", STARTED.fetch_add(1, Ordering::Relaxed));
        let mut config = Config::new(&id).workers(1);
        config.engine.stepped = true;
        Ok(Self { app: topology.open(config)?, offsets: HashMap::new() })
    }

    /// Feeds a record with a timestamp, in milliseconds since 1970.
    pub fn send_at<K: Data, V: Data>(
        &self,
        topic: &str,
        key: &K,
        value: &V,
        time: i64,
    ) -> Result<()> {
        self.app.insert(topic, key, value, Some(time))?;
        self.catch_up()
    }

    /// Moves the clock on.
    pub fn advance_clock(&self, by: Duration) -> Result<()> {
        let millis = i64::try_from(by.as_millis()).map_err(Error::new)?;
        self.runtime().advance_clock(millis).map_err(Error::new)?;
        self.catch_up()
    }

    /// The records that the topology has written to a topic since the last call. A null value is
    /// `None`.
    pub fn read<K: Data, V: Data>(&mut self, topic: &str) -> Result<Vec<(K, Option<V>)>> {
        self.catch_up()?;
        let relation = self.relation(topic, Writer::Query)?;
        let suffix = relation.window.map(WindowSuffix::from);
        let storage = relation.storage.expect("it has a topic");
        let (log, mut all) = (self.app.engine().log(), Vec::new());
        for (partition, offsets) in (0..).zip(log.offsets(topic).map_err(Error::new)?) {
            let next = self.offsets.insert((topic.to_owned(), partition), offsets.high);
            let start = [(partition, next.unwrap_or(offsets.first))];
            let mut reader = log.reader(topic, &start, Arc::new(|| ())).map_err(Error::new)?;
            let mut visit = |record: &Record<'_>| {
                let key = storage.key.as_ref().zip(record.key.map(|key| bare(key, suffix)));
                let key =
                    key.map_or_else(|| read(Datum::Null), |(form, key)| self.decode(form, key));
                let value = record.value.map(|value| self.decode(&storage.value, value));
                all.push(key.and_then(|key| Ok((key, value.transpose()?))));
            };
            let limit = Limit { max_bytes: 1 << 20, end: None };
            while !reader.read(partition, limit, &mut visit).map_err(Error::new)?.caught_up {}
        }
        all.into_iter().collect()
    }

    fn decode<T: Data>(&self, encoding: &Encoding, bytes: &[u8]) -> Result<T> {
        let (columns, mut row) = (Vec::from_iter(0..encoding.fields.len()), Vec::new());
        let mut decoder =
            decoder(encoding, &columns, self.engine().registry()).map_err(Error::new)?;
        decoder.decode(bytes, &mut Packer::row(&mut row)).map_err(Error::new)?;
        let shape = Shape::of::<T>()?.held_in(&encoding.fields);
        shape.read_row(&encoding.fields, &Vec::from_iter(unpack(&row)))
    }
}

/// A key without the window that may end it.
fn bare(key: &[u8], suffix: Option<WindowSuffix>) -> &[u8] {
    suffix.and_then(|suffix| suffix.split(key).ok()).map_or(key, |(bare, ..)| bare)
}

impl Deref for TestDriver {
    type Target = App;

    fn deref(&self) -> &App {
        &self.app
    }
}
