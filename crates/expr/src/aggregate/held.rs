//! Values that an accumulator keeps.

use std::cmp::Ordering;

use freshet_data::{Datum, Packer, unpack};

use crate::eval::detached;

/// An owned value, ordered as its datum. Numbers need no allocation, and others reuse theirs.
#[derive(Clone)]
pub(super) enum Held {
    Plain(Datum<'static>),
    Packed(Vec<u8>),
}

impl Held {
    pub(super) fn new(value: Datum<'_>) -> Self {
        let mut held = Self::default();
        held.set(value);
        held
    }

    #[inline]
    pub(super) fn set(&mut self, value: Datum<'_>) {
        match (detached(value), &mut *self) {
            // The two zeros are equal, so which came first must not show.
            (Some(Datum::Double(value)), _) => *self = Self::Plain(Datum::Double(value + 0.0)),
            (Some(plain), _) => *self = Self::Plain(plain),
            (None, Self::Packed(bytes)) => {
                bytes.clear();
                Packer::row(bytes).push(value);
            }
            (None, Self::Plain(_)) => {
                let mut bytes = Vec::new();
                Packer::row(&mut bytes).push(value);
                *self = Self::Packed(bytes);
            }
        }
    }

    #[inline]
    pub(super) fn datum(&self) -> Datum<'_> {
        match self {
            Self::Plain(value) => *value,
            Self::Packed(bytes) => unpack(bytes).next().unwrap_or(Datum::Null),
        }
    }
}

impl Default for Held {
    fn default() -> Self {
        Self::Plain(Datum::Null)
    }
}

impl Ord for Held {
    fn cmp(&self, other: &Self) -> Ordering {
        self.datum().cmp(&other.datum())
    }
}

impl PartialOrd for Held {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Held {
    fn eq(&self, other: &Self) -> bool {
        self.datum() == other.datum()
    }
}

impl Eq for Held {}
