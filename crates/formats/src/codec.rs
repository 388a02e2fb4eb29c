//! What every format offers, and how it fails.

use std::fmt::Display;

use freshet_data::{Datum, Field, Packer};

/// Turns records into rows. Null bytes never reach it: the caller knows what they mean.
pub trait Decoder: Send {
    /// Appends the wanted columns, in ascending order. One that has the wrong type is
    /// [`Datum::Invalid`]. After an error the caller rewinds `out`.
    fn decode(&mut self, bytes: &[u8], out: &mut Packer<'_>) -> Result<(), DecodeError>;

    /// The wanted columns, as indices of the encoding's fields, that no record has had so far.
    fn unseen(&self) -> Vec<usize> {
        Vec::new()
    }
}

/// Turns rows into records.
pub trait Encoder: Send {
    /// Appends the record for `row`, which has a value for each of the encoding's fields. After
    /// an error the caller truncates `out`.
    fn encode(&mut self, row: &[Datum<'_>], out: &mut Vec<u8>) -> Result<Encoded, EncodeError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoded {
    Written,
    /// Nothing was appended: the key or value is null, which is not the same as empty.
    Null,
}

/// An encoding that cannot be used, or a file that does not fit it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FormatError(pub String);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The record is at fault, and is set aside.
    #[error("{0}")]
    Malformed(String),
    /// The registry did not answer. Try the same record again later.
    #[error("{0}")]
    Unavailable(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// The format cannot hold this row, which is set aside.
    #[error("{0}")]
    Unfit(String),
    /// The registry did not answer. Try the same row again later.
    #[error("{0}")]
    Unavailable(String),
}

/// Packs the [`Datum::Invalid`] that stands for `value`, of which it quotes the start.
#[cold]
pub(crate) fn push_invalid(field: &Field, value: &[u8], why: impl Display, out: &mut Packer<'_>) {
    const QUOTED_BYTES: usize = 100;
    let start = String::from_utf8_lossy(&value[..value.len().min(QUOTED_BYTES)]);
    let more = if value.len() > QUOTED_BYTES { "…" } else { "" };
    let Field { name, ty } = field;
    out.push(Datum::Invalid(&format!("column {name}: cannot read {start}{more} as {ty}: {why}")));
}
