//! What an engine wrote, summed up so that order does not matter and every byte does.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};
use freshet_plan::Kind;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

/// Of a stream's records, or of a table's final rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    pub rows: u64,
    sum: u128,
}

impl Digest {
    fn add(&mut self, hash: u128) {
        self.rows += 1;
        self.sum = self.sum.wrapping_add(hash);
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows with digest {:032x}", self.rows, self.sum)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Written {
    /// With a table's intermediate changes, which engines are free to differ in.
    pub records: u64,
    pub digest: Digest,
}

pub struct Digester {
    kind: Kind,
    records: u64,
    stream: Digest,
    /// The hash of each key's latest row, by the hash of the key.
    table: HashMap<u128, u128>,
}

impl Digester {
    pub fn new(kind: Kind) -> Self {
        Self { kind, records: 0, stream: Digest::default(), table: HashMap::new() }
    }

    /// A key's records must come in order.
    pub fn add(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.records += 1;
        let row = xxh3_128_with_seed(value.unwrap_or_default(), xxh3_64(key));
        match (self.kind, value) {
            (Kind::Stream, _) => self.stream.add(row),
            (Kind::Table, Some(_)) => _ = self.table.insert(xxh3_128(key), row),
            (Kind::Table, None) => _ = self.table.remove(&xxh3_128(key)),
        }
    }

    pub fn finish(self) -> Written {
        let mut digest = self.stream;
        self.table.into_values().for_each(|row| digest.add(row));
        Written { records: self.records, digest }
    }
}

/// Each line is a record, a header included.
pub fn of_file(path: &Path) -> Result<Written> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut digester = Digester::new(Kind::Stream);
    for line in BufReader::new(file).split(b'\n') {
        digester.add(&[], Some(&line?));
    }
    Ok(digester.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a=1` is a record, and a bare `a` one with a null value.
    fn digest(kind: Kind, records: &str) -> Digest {
        let mut digester = Digester::new(kind);
        for record in records.split(' ') {
            let mut parts = record.split('=').map(str::as_bytes);
            digester.add(parts.next().unwrap(), parts.next());
        }
        digester.finish().digest
    }

    #[test]
    fn a_stream_is_its_records_in_any_order() {
        let expected = digest(Kind::Stream, "a=1 b=2 b=2");
        assert_eq!(digest(Kind::Stream, "b=2 a=1 b=2"), expected);
        for other in ["a=1 b=2", "a=1 a=1 b=2", "a=2 b=1 b=2", "a=1 b=2 b=3", "a=1 b=2 c=2"] {
            assert_ne!(digest(Kind::Stream, other), expected, "{other}");
        }
    }

    #[test]
    fn a_table_is_its_final_rows() {
        let expected = digest(Kind::Table, "a=1 b=2");
        assert_eq!(digest(Kind::Table, "b=7 c=3 a=1 b=2 c"), expected);
        for other in ["a=1 b=2 b=7", "a=2 b=1", "a=1 b=2 a", "a=1 b=2 c=3"] {
            assert_ne!(digest(Kind::Table, other), expected, "{other}");
        }
    }
}
