//! Bytes to rows and back.
//!
//! An [`Encoding`] says how a key, a value or a file is written. [`decoder`] and [`encoder`]
//! compile it once, into something that allocates nothing for each record. A file's decoder
//! comes from its [`FileLayout`], which knows its header.

mod avro;
mod codec;
mod csv;
pub mod debezium;
mod display;
mod encoding;
mod format;
mod infer;
mod json;
mod json_schema;
mod kafka;
mod layout;
mod protobuf;
pub mod registry;
mod scalar;
#[cfg(test)]
mod tests;
mod window;
mod words;

use std::sync::Arc;

use registry::Registry;

pub use codec::{DecodeError, Decoder, EncodeError, Encoded, Encoder, FormatError};
pub use display::TextWriter;
pub use encoding::{DateOrder, DecimalSeparator, Encoding, Nullable};
pub use format::Format;
pub use infer::infer_file_columns;
pub use json::{JsonWriter, Spelling};
pub use layout::{FileLayout, file_header};
pub use window::WindowSuffix;

/// Reads the fields whose indices are `wanted`, which ascend.
pub fn decoder(
    encoding: &Encoding,
    wanted: &[usize],
    registry: Option<&Arc<dyn Registry>>,
) -> Result<Box<dyn Decoder>, FormatError> {
    encoding.validate()?;
    Ok(match encoding.format {
        Format::Kafka | Format::None => {
            Box::new(kafka::Primitive(wanted.first().map(|&index| encoding.fields[index].clone())))
        }
        Format::Json => Box::new(json::JsonDecoder::new(encoding, wanted)),
        Format::Delimited => Box::new(csv::RowDecoder::delimited(encoding, wanted)),
        Format::Csv => return Err(FormatError("CSV needs a file's header; use DELIMITED".into())),
        Format::Avro | Format::JsonSr | Format::Protobuf | Format::ProtobufNoSr => {
            registry::decoder(encoding, wanted, registry)?
        }
    })
}

/// Writes rows of the encoding's fields.
pub fn encoder(
    encoding: &Encoding,
    registry: Option<&Arc<dyn Registry>>,
) -> Result<Box<dyn Encoder>, FormatError> {
    encoding.validate()?;
    Ok(match encoding.format {
        Format::Kafka | Format::None => {
            Box::new(kafka::Primitive(encoding.fields.first().cloned()))
        }
        Format::Json => Box::new(json::JsonEncoder::new(encoding, Spelling::Wire)),
        Format::Delimited | Format::Csv => Box::new(csv::RowEncoder::new(encoding)),
        Format::Avro | Format::JsonSr | Format::Protobuf | Format::ProtobufNoSr => {
            registry::encoder(encoding, registry)?
        }
    })
}

/// Writes rows as the lines of a file, where JSON's time values are ISO 8601 text.
pub fn line_encoder(encoding: &Encoding) -> Result<Box<dyn Encoder>, FormatError> {
    encoding.validate()?;
    match encoding.format {
        Format::Json => Ok(Box::new(json::JsonEncoder::new(encoding, Spelling::Readable))),
        _ => encoder(encoding, None),
    }
}
