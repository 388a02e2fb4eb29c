//! Rows that several clients may be reading.

use freshet_data::{Datum, Packer, unpack};

#[derive(Clone, Default)]
pub struct Batch {
    bytes: Vec<u8>,
    /// Where each row ends, and whether it is a deletion.
    rows: Vec<(usize, bool)>,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) bytes: &'a [u8],
    /// The row has left its table.
    pub deleted: bool,
}

impl<'a> Row<'a> {
    /// The result's columns, which a table's key may follow.
    pub fn datums(self) -> impl Iterator<Item = Datum<'a>> {
        unpack(self.bytes)
    }
}

impl Batch {
    /// The size at which a batch is passed on.
    const FULL_BYTES: usize = 64 << 10;

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().scan(0, |start, &(end, deleted)| {
            Some(Row { bytes: &self.bytes[std::mem::replace(start, end)..end], deleted })
        })
    }

    pub(super) fn push<'d>(&mut self, datums: impl IntoIterator<Item = Datum<'d>>, deleted: bool) {
        Packer::row(&mut self.bytes).extend(datums);
        self.rows.push((self.bytes.len(), deleted));
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(&self.rows[..])
    }

    pub(super) fn is_full(&self) -> bool {
        self.size() >= Self::FULL_BYTES
    }

    pub(super) fn slice(&self, skip: usize, take: usize) -> Self {
        let mut part = Self::default();
        self.iter().skip(skip).take(take).for_each(|row| part.push(row.datums(), row.deleted));
        part
    }
}
