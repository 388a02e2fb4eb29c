//! Values, borrowed from a packed row or owned.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Datums, PackedDecimal, Packer, unpack};

/// One value. Its [`Type`](crate::Type) is known from the plan, so several types share a variant.
///
/// The order is total and is that of packed keys: NULL comes last, NaN equals itself and follows
/// every number, and strings compare by code point.
#[derive(Clone, Copy, Debug)]
// With every value on a word boundary, a datum is copied in the pieces that it was written in.
#[repr(u64)]
pub enum Datum<'a> {
    Null,
    Bool(bool),
    /// `INT`, `BIGINT`, `DATE`, `TIME` and `TIMESTAMP`.
    Int(i64),
    Double(f64),
    Decimal(PackedDecimal<'a>),
    Str(&'a str),
    Bytes(&'a [u8]),
    /// An array's items, a struct's fields, or a map's keys and values in turn, in key order.
    List(List<'a>),
    /// A column that could not be decoded, with the reason. It stands only at the top level of a
    /// source's rows, and is taken out before any expression sees it.
    Invalid(&'a str),
}

macro_rules! accessors {
    ($($name:ident: $variant:ident -> $ty:ty),*) => {$(
        /// The value, or `None` for NULL and for any other variant.
        #[inline]
        pub fn $name(self) -> Option<$ty> {
            if let Self::$variant(value) = self { Some(value) } else { None }
        }
    )*};
}

impl<'a> Datum<'a> {
    accessors!(
        bool: Bool -> bool,
        int: Int -> i64,
        double: Double -> f64,
        decimal: Decimal -> PackedDecimal<'a>,
        str: Str -> &'a str,
        bytes: Bytes -> &'a [u8],
        list: List -> List<'a>
    );

    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }
}

/// The one double that stands for all that equal `value`.
pub(crate) fn canonical(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value + 0.0 }
}

impl Ord for Datum<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (*self, *other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(&b),
            (Self::Str(a), Self::Str(b)) | (Self::Invalid(a), Self::Invalid(b)) => a.cmp(b),
            (Self::Double(a), Self::Double(b)) => canonical(a).total_cmp(&canonical(b)),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(&b),
            (Self::Decimal(a), Self::Decimal(b)) => a.get().cmp(&b.get()),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => a.iter().cmp(b.iter()),
            (a, b) => {
                let rank = |datum: Self| (datum.is_null(), matches!(datum, Self::Invalid(_)));
                rank(a).cmp(&rank(b))
            }
        }
    }
}

impl PartialOrd for Datum<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Datum<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Datum<'_> {}

/// The items of an array, map or struct, packed by [`Packer::items`].
#[derive(Clone, Copy, Default)]
pub struct List<'a>(pub(crate) &'a [u8]);

impl<'a> List<'a> {
    /// Wraps bytes that [`Packer::items`] wrote.
    pub fn new(items: &'a [u8]) -> Self {
        Self(items)
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn iter(self) -> Datums<'a> {
        unpack(self.0)
    }

    /// A map's keys with their values.
    pub fn entries(self) -> impl Iterator<Item = (Datum<'a>, Datum<'a>)> {
        let mut items = self.iter();
        std::iter::from_fn(move || Some((items.next()?, items.next()?)))
    }
}

impl fmt::Debug for List<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// An owned value, for constants in plans and other places off the hot path.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Value(Box<[u8]>);

impl Value {
    /// Owns the one value that `write` packs.
    pub fn build(write: impl FnOnce(&mut Packer<'_>)) -> Self {
        let mut bytes = Vec::new();
        write(&mut Packer::row(&mut bytes));
        Self(bytes.into())
    }

    #[inline]
    pub fn datum(&self) -> Datum<'_> {
        unpack(&self.0).next().unwrap_or(Datum::Null)
    }
}

impl From<Datum<'_>> for Value {
    fn from(datum: Datum<'_>) -> Self {
        Self::build(|packer| packer.push(datum))
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.datum().fmt(f)
    }
}
