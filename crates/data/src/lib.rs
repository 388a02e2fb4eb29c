//! Types, values and packed rows.
//!
//! A row is a run of self-describing values in a byte slice: [`Packer`] writes it and [`unpack`]
//! borrows [`Datum`]s from it. Keys use the same reader, but are written in a form whose byte
//! order is the order of the values.

mod bytes;
mod datum;
mod decimal;
mod hash;
mod pack;
mod position;
mod tag;
pub mod text;
mod types;
mod unpack;

pub use bytes::{compare_bytes, same_bytes};
pub use datum::{Datum, List, Value};
pub use decimal::{Decimal, PackedDecimal};
pub use hash::{SHARDS, hash_key, shard_of};
pub use pack::{OpenList, Packer};
pub use position::Position;
pub use types::{Field, Type};
pub use unpack::{Datums, ascii, unpack, unpack_into, utf8};
