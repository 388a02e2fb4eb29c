//! Values as plain text, for the cells of tables and CSV files.

use freshet_data::{Datum, Type};

use crate::scalar::{write_iso, write_scalar};
use crate::{JsonWriter, Spelling};

/// A writer for values of one type: time values in ISO 8601, bytes in base64, nested values as
/// JSON, and NULL as nothing.
pub struct TextWriter {
    ty: Type,
    nested: JsonWriter,
}

impl TextWriter {
    pub fn new(ty: &Type) -> Self {
        Self { ty: ty.clone(), nested: JsonWriter::new(ty, Spelling::Readable) }
    }

    /// Appends UTF-8.
    #[inline]
    pub fn write(&self, datum: Datum<'_>, out: &mut Vec<u8>) {
        match datum {
            Datum::Int(value) if self.ty.is_temporal() => write_iso(value, &self.ty, out),
            Datum::List(_) => self.nested.write(datum, out),
            _ => write_scalar(datum, out),
        }
    }
}
