//! Small helpers for the packed values that operators keep.

use std::ops::Range;

use freshet_data::{Datum, Datums, Packer};

use super::Packed;

/// Fills `buffer` with integers that sort as they should.
#[inline]
pub fn packed_ints<const N: usize>(buffer: &mut Vec<u8>, values: [i64; N]) -> &[u8] {
    buffer.clear();
    Packer::key(buffer).extend(values.map(Datum::Int));
    buffer
}

/// Reads integers that the operator itself has packed.
#[inline]
pub fn next_ints<const N: usize>(datums: &mut Datums<'_>) -> [i64; N] {
    std::array::from_fn(|_| datums.next().and_then(Datum::int).expect("a packed integer"))
}

/// A packed key with its hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key<'a> {
    pub hash: u32,
    pub bytes: &'a [u8],
}

/// Each key of some sorted batches, in order, with its rows in each.
pub fn by_key<const N: usize>(
    batches: [&Packed; N],
) -> impl Iterator<Item = (Key<'_>, [Range<usize>; N])> {
    let mut groups = batches
        .map(|batch| batch.groups().map(|rows| (batch.get(rows.start).into(), rows)).peekable());
    std::iter::from_fn(move || {
        let key: Key<'_> = groups.iter_mut().filter_map(|groups| Some(groups.peek()?.0)).min()?;
        Some((
            key,
            groups
                .each_mut()
                .map(|groups| groups.next_if(|group| group.0 == key).map_or(0..0, |group| group.1)),
        ))
    })
}

impl<'a> From<super::Row<'a>> for Key<'a> {
    #[inline]
    fn from(row: super::Row<'a>) -> Self {
        Self { hash: row.hash, bytes: row.key() }
    }
}

/// The sum of two sorted runs of values with their counts, without the values that cancel.
#[inline]
pub fn add_sorted<'a>(
    first: impl Iterator<Item = (&'a [u8], i64)>,
    second: impl Iterator<Item = (&'a [u8], i64)>,
) -> impl Iterator<Item = (&'a [u8], i64)> {
    let (mut first, mut second) = (first.peekable(), second.peekable());
    let sums = std::iter::from_fn(move || {
        let (Some(a), Some(b)) = (first.peek(), second.peek()) else {
            return first.next().or_else(|| second.next());
        };
        match a.0.cmp(b.0) {
            std::cmp::Ordering::Less => first.next(),
            std::cmp::Ordering::Greater => second.next(),
            std::cmp::Ordering::Equal => {
                first.next().zip(second.next()).map(|(a, b)| (a.0, a.1 + b.1))
            }
        }
    });
    sums.filter(|&(_, count)| count != 0)
}
