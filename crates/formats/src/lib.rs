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
mod habits;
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
use scalar::Rules;

pub use codec::{DecodeError, Decoder, EncodeError, Encoded, Encoder, FormatError};
pub use display::TextWriter;
pub use encoding::{DateOrder, DecimalSeparator, Encoding, Nullable};
pub use format::Format;
pub use infer::infer_file_columns;
pub use json::{JsonWriter, Spelling};
pub use layout::{FileLayout, file_header, line_encoder};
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
        Format::Json => Box::new(json::JsonDecoder::new(encoding, wanted, Rules::of(encoding))),
        Format::Delimited => {
            Box::new(csv::RowDecoder::new(encoding, None, wanted, Rules::of(encoding)))
        }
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
        Format::Delimited | Format::Csv => Box::new(csv::RowEncoder::new(encoding, false)),
        Format::Avro | Format::JsonSr | Format::Protobuf | Format::ProtobufNoSr => {
            registry::encoder(encoding, registry)?
        }
    })
}
