//! Operators that keep each partition's rows in order: [`top`] and [`over`].
//!
//! A row is kept as an entry under its partition's key: one value for each sort key, then its other
//! columns, then its event time. The byte order of entries is the order of the rows.

mod contenders;
mod over;
mod top;

use freshet_data::{Datum, Datums, Field, Packer, hash_key, unpack};
use freshet_plan::SortKey;

use crate::rows::{Chunk, Packed};
use crate::scan::{Pick, Program, Scan, Update};
use crate::stage::{Operator, Output};

#[derive(Clone)]
struct Layout {
    partition: Vec<usize>,
    order: Vec<SortKey>,
    /// The columns that are not in the partition's key.
    others: Vec<usize>,
}

impl Layout {
    fn new(width: usize, partition: &[usize], order: &[SortKey]) -> Self {
        let others = (0..width).filter(|column| !partition.contains(column)).collect();
        Self { partition: partition.to_vec(), order: order.to_vec(), others }
    }

    /// How many values a key and an entry have together.
    fn width(&self) -> usize {
        self.partition.len() + self.order.len() + self.others.len() + 1
    }

    /// Where a column is among the values of a key and an entry, with `gap` values between them.
    fn place(&self, column: usize, gap: usize) -> usize {
        match self.others.binary_search(&column) {
            Ok(other) => self.partition.len() + gap + self.order.len() + other,
            Err(_) => self.partition.iter().take_while(|&&key| key != column).count(),
        }
    }

    /// Reads arranged rows as the input's `fields` and then the `added` columns.
    fn program(&self, fields: &[Field], gap: usize, added: Vec<Pick>) -> Program {
        let key: Vec<_> = self.partition.iter().map(|&column| fields[column].clone()).collect();
        let mut program = Program::new(&key, true);
        let own = (0..fields.len()).map(|column| Pick::Column(self.place(column, gap)));
        program.pick(own.chain(added));
        program
    }

    /// Fills `head` with the row's key and sort keys. Tells the key's hash and length.
    #[inline]
    fn pack_head(&self, row: &[Datum<'_>], head: &mut Head) -> (u32, usize) {
        let Head { bytes, inverse } = head;
        bytes.clear();
        Packer::key(bytes).extend(self.partition.iter().map(|&column| row[column]));
        let key = (hash_key(bytes), bytes.len());
        for sort in &self.order {
            Packer::key(bytes).push(sortable(row[sort.column], sort, inverse));
        }
        key
    }

    /// Adds a row whose head has been packed.
    #[inline]
    fn push(&self, update: &Update<'_>, head: &Head, key: (u32, usize), rows: &mut Packed) {
        rows.buffer().extend_from_slice(&head.bytes);
        let mut packer = Packer::row(rows.buffer());
        packer.extend(self.others.iter().map(|&column| update.row[column]));
        packer.int(update.stamp.time);
        rows.seal(key.0, key.1, update.diff);
    }

    /// The start of an entry, which tied rows share.
    #[inline]
    fn sort_keys<'a>(&self, entry: &'a [u8]) -> &'a [u8] {
        take_values(&mut unpack(entry), self.order.len())
    }
}

/// The bytes of the next `count` values.
#[inline]
fn take_values<'a>(values: &mut Datums<'a>, count: usize) -> &'a [u8] {
    let all = values.rest();
    values.take(count).for_each(drop);
    &all[..all.len() - values.rest().len()]
}

#[derive(Default)]
struct Head {
    bytes: Vec<u8>,
    /// Room for a value whose order is reversed.
    inverse: Vec<u8>,
}

/// A value that, packed as a key, sorts as `value` does under `sort`.
#[inline]
fn sortable<'a>(value: Datum<'a>, sort: &SortKey, inverse: &'a mut Vec<u8>) -> Datum<'a> {
    match value {
        // FALSE packs below all else, so booleans themselves are packed as integers.
        Datum::Null if sort.nulls_first => Datum::Bool(false),
        Datum::Null => value,
        Datum::Bool(value) => Datum::Int((value != sort.descending).into()),
        _ if !sort.descending => value,
        Datum::Int(value) => Datum::Int(!value),
        // No key is a prefix of another, so inverting the bytes reverses the order.
        _ => {
            inverse.clear();
            Packer::key(inverse).push(value);
            inverse.iter_mut().for_each(|byte| *byte = !*byte);
            Datum::Bytes(inverse)
        }
    }
}

/// Sends each row, as an entry, to its partition's worker.
struct RouteEntries {
    scan: Scan,
    layout: Layout,
    head: Head,
}

impl RouteEntries {
    fn new(scan: Scan, layout: &Layout) -> Self {
        Self { scan, layout: layout.clone(), head: Head::default() }
    }
}

impl Operator for RouteEntries {
    fn receive(&mut self, _input: usize, chunk: Chunk, out: &mut Output) {
        self.scan.each(&chunk, |update| {
            let key = self.layout.pack_head(update.row, &mut self.head);
            self.layout.push(&update, &self.head, key, &mut out.rows_by_hash(key.0).packed);
            Ok(())
        });
    }
}

#[cfg(test)]
mod tests {
    use freshet_data::{Decimal, Value};

    use super::*;

    #[test]
    fn sort_keys_of_every_type_order_as_asked() {
        let plain = |datums: &[Datum<'_>]| datums.iter().copied().map(Value::from).collect();
        let decimal = |digits| Value::build(|packer| packer.decimal(&Decimal::new(digits, 2)));
        let list = |length| Value::build(|p| p.list(|p| p.extend((0..length).map(Datum::Int))));
        let ascending: [Vec<Value>; 6] = [
            plain(&[false, true].map(Datum::Bool)),
            plain(&[i64::MIN, -1, 0, 256, i64::MAX].map(Datum::Int)),
            plain(&[f64::NEG_INFINITY, -1.5, 0.0, 2.0, f64::NAN].map(Datum::Double)),
            plain(&["", "\0", "a", "a\0", "ab", "b"].map(Datum::Str)),
            [-1000, -5, 0, 5, 50, 1000].map(decimal).into(),
            [0, 1, 2].map(list).into(),
        ];
        for values in &ascending {
            for (descending, nulls_first) in
                [(false, false), (false, true), (true, false), (true, true)]
            {
                let layout = Layout::new(1, &[], &[SortKey { column: 0, descending, nulls_first }]);
                let mut expected: Vec<_> = values.iter().map(Value::datum).collect();
                if descending {
                    expected.reverse();
                }
                expected.insert(if nulls_first { 0 } else { values.len() }, Datum::Null);
                let keys = expected.iter().map(|&value| {
                    let mut head = Head::default();
                    layout.pack_head(&[value], &mut head);
                    assert_eq!(layout.sort_keys(&head.bytes), head.bytes);
                    head.bytes
                });
                assert!(keys.is_sorted_by(|a, b| a < b), "{expected:?}");
            }
        }
    }
}
