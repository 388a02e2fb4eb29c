//! The first byte of a packed value.
//!
//! Among the `SORTED_*` forms and the fixed ones, values of one type order as their bytes do, with
//! NULL last.

/// Ends a sorted string or list.
pub const END: u8 = 0;
/// Inside a sorted string, stands before a byte 0 or 1, which is then written one higher.
pub const ESCAPE: u8 = 1;

pub const FALSE: u8 = 1;
pub const TRUE: u8 = 2;
pub const DOUBLE: u8 = 3;
/// `ZERO + n` starts a positive integer of `n` big-endian bytes, and `ZERO - n` a negative one.
pub const ZERO: u8 = 12;
pub const INT_MIN: u8 = ZERO - 8;
pub const INT_MAX: u8 = ZERO + 8;
/// Escaped bytes and `END`. If anything was escaped the plain bytes follow, to be borrowed.
pub const SORTED_STRING: u8 = 21;
pub const SORTED_BYTES: u8 = 22;
/// Sign, exponent and digits in sorting form, `END`, then the plain value.
pub const SORTED_DECIMAL: u8 = 23;
/// Sorted values and `END`.
pub const SORTED_LIST: u8 = 24;
/// These five are followed by a 32-bit length.
pub const STRING: u8 = 25;
pub const BYTES: u8 = 26;
pub const DECIMAL: u8 = 27;
pub const LIST: u8 = 28;
pub const INVALID: u8 = 29;
/// `SHORT_DECIMAL + n` starts a decimal of `n` bytes.
pub const SHORT_DECIMAL: u8 = 32;
pub const SHORT_DECIMAL_MAX: u8 = 63;
/// `SHORT_STRING + n` starts a string of `n` bytes.
pub const SHORT_STRING: u8 = 64;
pub const SHORT_STRING_MAX: u8 = 254;
pub const NULL: u8 = 255;
