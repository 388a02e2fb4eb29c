//! What evaluation needs besides the row: memory for results, the clock, and chance.

use std::cell::{Cell, RefCell};
use std::hash::{Hash, Hasher};

use bumpalo::Bump;
use freshet_data::{Datum, Decimal, List, PackedDecimal, Packer, Position, unpack};
use xxhash_rust::xxh3::Xxh3Default;

use crate::{EvalError, Outcome};

/// The most memory that the values built for one row may take. The arena grows by doubling, so it
/// may hold twice as much.
const MAX_ROW_BYTES: usize = 1 << 30;

/// Computed values borrow from a context until its next [`begin_row`](Self::begin_row).
#[derive(Default)]
pub struct Context {
    arena: Bump,
    /// Spare buffers. Building one value may evaluate others, so several can be in use at once.
    buffers: RefCell<Vec<Vec<u8>>>,
    strings: RefCell<Vec<String>>,
    notes: RefCell<Vec<EvalError>>,
    now: i64,
    seed: u64,
    position: Position,
    draws: Cell<u64>,
}

impl Context {
    /// The size of the largest string, array or map that an expression may build.
    pub const MAX_VALUE_BYTES: usize = 64 << 20;

    pub fn set_now(&mut self, milliseconds: i64) {
        self.now = milliseconds;
    }

    /// Contexts with different seeds draw unrelated random values for the same row.
    pub fn set_seed(&mut self, seed: u64) {
        self.seed = seed;
    }

    #[inline]
    pub fn begin_row(&mut self, position: &Position) {
        // An arena keeps its largest chunk, which one huge row must not leave behind.
        if self.arena.allocated_bytes() > Self::MAX_VALUE_BYTES {
            self.arena = Bump::new();
        }
        self.arena.reset();
        self.position = *position;
        self.draws.set(0);
    }

    #[inline]
    pub fn has_notes(&self) -> bool {
        !self.notes.borrow().is_empty()
    }

    /// The errors that were turned into NULL since the last call.
    pub fn take_notes(&self) -> Vec<EvalError> {
        self.notes.take()
    }

    pub(crate) fn note(&self, error: EvalError) {
        self.notes.borrow_mut().push(error);
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    /// Random bits that depend only on the seed, the row's position and how many came before.
    pub fn random(&self) -> u64 {
        let mut hasher = Xxh3Default::new();
        (self.seed, self.position, self.draws.replace(self.draws.get() + 1)).hash(&mut hasher);
        hasher.finish()
    }

    pub fn arena(&self) -> &Bump {
        &self.arena
    }

    #[inline]
    pub fn str(&self, text: &str) -> Datum<'_> {
        Datum::Str(self.arena.alloc_str(text))
    }

    #[inline]
    pub fn bytes(&self, bytes: &[u8]) -> Datum<'_> {
        Datum::Bytes(self.arena.alloc_slice_copy(bytes))
    }

    /// `value` must already have its type's scale.
    #[inline]
    pub fn decimal(&self, value: &Decimal) -> Datum<'_> {
        let bytes = value.with_packed(|packed| &*self.arena.alloc_slice_copy(packed.as_bytes()));
        Datum::Decimal(PackedDecimal::new(bytes))
    }

    /// The string that `write` appends to an empty one.
    pub fn text(&self, write: impl FnOnce(&mut String) -> Result<(), EvalError>) -> Outcome<'_> {
        let mut text = self.strings.borrow_mut().pop().unwrap_or_default();
        let written = write(&mut text).and_then(|()| self.check_size(text.len()));
        let result = written.map(|()| self.str(&text));
        text.clear();
        self.strings.borrow_mut().push(text);
        result
    }

    /// The bytes that `write` appends to an empty buffer.
    pub fn buffer(
        &self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), EvalError>,
    ) -> Result<&[u8], EvalError> {
        let mut buffer = self.buffers.borrow_mut().pop().unwrap_or_default();
        let written = write(&mut buffer).and_then(|()| self.check_size(buffer.len()));
        let result = written.map(|()| &*self.arena.alloc_slice_copy(&buffer));
        buffer.clear();
        self.buffers.borrow_mut().push(buffer);
        result
    }

    /// The array or struct of what `items` pushes.
    pub fn list(
        &self,
        items: impl FnOnce(&mut Packer<'_>) -> Result<(), EvalError>,
    ) -> Outcome<'_> {
        Ok(Datum::List(List::new(self.buffer(|out| items(&mut Packer::items(out)))?)))
    }

    /// The map of the keys and values that `entries` pushes in turn. Of equal keys the last wins.
    pub fn map(
        &self,
        entries: impl FnOnce(&mut Packer<'_>) -> Result<(), EvalError>,
    ) -> Outcome<'_> {
        let packed = self.buffer(|out| Packer::row(out).map(entries))?;
        Ok(unpack(packed).next().unwrap_or(Datum::Null))
    }

    /// Refuses a value of this many bytes if it, or the row with it, is too large.
    #[inline]
    pub fn check_size(&self, bytes: usize) -> Result<(), EvalError> {
        if bytes > Self::MAX_VALUE_BYTES {
            return Err(EvalError::new("a computed value is larger than 64 MiB"));
        }
        if self.arena.allocated_bytes() > 2 * MAX_ROW_BYTES {
            return Err(EvalError::new("the values computed for one row take more than 1 GiB"));
        }
        Ok(())
    }
}
