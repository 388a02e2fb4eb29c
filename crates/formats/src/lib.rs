//! Bytes to rows and back.
//!
//! An [`Encoding`] says how a key, a value or a file is written. [`decoder`] and [`encoder`]
//! compile it once, into something that allocates nothing for each record.

mod codec;
mod encoding;
mod format;
mod kafka;
pub mod registry;
mod window;

use std::sync::Arc;

use registry::Registry;

pub use codec::{DecodeError, Decoder, EncodeError, Encoded, Encoder, FormatError};
pub use encoding::{DateOrder, DecimalSeparator, Encoding, Nullable};
pub use format::Format;
pub use window::WindowSuffix;

/// Reads the fields whose indices are `wanted`, which ascend.
pub fn decoder(
    encoding: &Encoding,
    wanted: &[usize],
    _registry: Option<&Arc<dyn Registry>>,
) -> Result<Box<dyn Decoder>, FormatError> {
    encoding.validate()?;
    Ok(match encoding.format {
        Format::Kafka | Format::None => {
            Box::new(kafka::Primitive(wanted.first().map(|&index| encoding.fields[index].clone())))
        }
        other => return Err(FormatError(format!("the {other} format cannot be read"))),
    })
}

/// Writes rows of the encoding's fields.
pub fn encoder(
    encoding: &Encoding,
    _registry: Option<&Arc<dyn Registry>>,
) -> Result<Box<dyn Encoder>, FormatError> {
    encoding.validate()?;
    Ok(match encoding.format {
        Format::Kafka | Format::None => {
            Box::new(kafka::Primitive(encoding.fields.first().cloned()))
        }
        other => return Err(FormatError(format!("the {other} format cannot be written"))),
    })
}
