//! Reads an object into fields, which are packed in their own order whatever the keys' is.
//!
//! A value whose turn it is goes straight to the output. One that comes early is passed, and read
//! from its remembered place when its turn comes.

use freshet_data::{Field, Packer};

use super::Fault;
use super::cursor::Cursor;
use super::keys::{Keys, Target};
use super::read::Reader;
use crate::scalar::Rules;

pub struct ObjectReader {
    keys: Keys,
    slots: Vec<Slot>,
    /// Whether the fields are a row's columns, each of which may be invalid by itself.
    columns: bool,
    /// Set for good once two keys have named one field, or one key two. Every value then waits
    /// for the end of the object, because a later key may take its field.
    cautious: bool,
}

struct Slot {
    field: Field,
    reader: Reader,
    waiting: Option<Waiting>,
}

#[derive(Clone, Copy)]
struct Waiting {
    at: usize,
    exact: bool,
}

impl ObjectReader {
    pub fn columns<'f>(fields: impl Iterator<Item = &'f Field>, rules: Rules) -> Self {
        Self { columns: true, ..Self::nested(fields, rules) }
    }

    pub fn nested<'f>(fields: impl Iterator<Item = &'f Field>, rules: Rules) -> Self {
        let slot = |field: &Field| Slot {
            field: field.clone(),
            reader: Reader::new(&field.ty, rules),
            waiting: None,
        };
        let slots: Vec<_> = fields.map(slot).collect();
        let keys = Keys::new(slots.iter().map(|slot| slot.field.name.clone()));
        Self { keys, slots, columns: false, cautious: false }
    }

    pub fn unseen(&self) -> impl Iterator<Item = usize> {
        self.keys.unseen()
    }

    pub fn read(&mut self, cursor: &mut Cursor<'_>, out: &mut Packer<'_>) -> Result<(), Fault> {
        if cursor.peek() != b'{' {
            return Err("it is not an object".into());
        }
        let (start, mark) = (cursor.at, out.mark());
        loop {
            let outcome = self.attempt(cursor, out);
            if matches!(outcome, Ok(true)) {
                return Ok(());
            }
            self.slots.iter_mut().for_each(|slot| slot.waiting = None);
            outcome?;
            self.cautious = true;
            cursor.at = start;
            out.rewind(mark);
        }
    }

    /// Gives `false` if the object must be read again with caution.
    #[inline(always)]
    fn attempt(&mut self, cursor: &mut Cursor<'_>, out: &mut Packer<'_>) -> Result<bool, Fault> {
        let (mut previous, mut turn) = (Keys::OPENING, 0);
        while let Some(Target { exact, folded }) = self.keys.next(&mut previous, cursor)? {
            let Some(index) = exact.or(folded).map(|index| index as usize) else {
                cursor.skip()?;
                continue;
            };
            if !self.cautious {
                let both = exact.is_some() && folded.is_some();
                if both || index < turn || self.slots[index].waiting.is_some() {
                    return Ok(false);
                }
                if index == turn {
                    self.slots[turn].read(self.columns, cursor, out)?;
                    turn += 1;
                    while let Some(slot) = self.slots.get_mut(turn).filter(|s| s.waiting.is_some())
                    {
                        slot.catch_up(self.columns, cursor, out)?;
                        turn += 1;
                    }
                    continue;
                }
            }
            for (index, exact) in [(exact, true), (folded, false)] {
                let Some(index) = index else { continue };
                // The last key wins, but an exact spelling beats another.
                let waiting = &mut self.slots[index as usize].waiting;
                if exact || !waiting.is_some_and(|earlier| earlier.exact) {
                    *waiting = Some(Waiting { at: cursor.at, exact });
                }
            }
            cursor.skip()?;
        }
        for slot in &mut self.slots[turn..] {
            slot.catch_up(self.columns, cursor, out)?;
        }
        Ok(true)
    }
}

impl Slot {
    #[inline(always)]
    fn read(
        &mut self,
        column: bool,
        cursor: &mut Cursor<'_>,
        out: &mut Packer<'_>,
    ) -> Result<(), Fault> {
        if column {
            return self.reader.read_column(&self.field, cursor, out);
        }
        let name = &self.field.name;
        self.reader.read(cursor, out).map_err(|why| format!("in field {name}, {why}").into())
    }

    /// Packs the value that waits, or NULL, and leaves the cursor where it was.
    fn catch_up(
        &mut self,
        column: bool,
        cursor: &mut Cursor<'_>,
        out: &mut Packer<'_>,
    ) -> Result<(), Fault> {
        let Some(Waiting { at, .. }) = self.waiting.take() else {
            out.null();
            return Ok(());
        };
        let resume = std::mem::replace(&mut cursor.at, at);
        self.read(column, cursor, out)?;
        cursor.at = resume;
        Ok(())
    }
}
