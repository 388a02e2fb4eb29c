//! Schema registries: where the formats that frame records with a schema id keep their schemas.

mod connection;
pub(crate) mod convert;
pub(crate) mod document;
mod embedded;
mod framing;
mod http;
mod layout;
mod spelling;
mod statements;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

use std::sync::Arc;

pub use embedded::EmbeddedRegistry;
use framing::{FramedDecoder, FramedEncoder};
pub(crate) use framing::{ID_END, schema_of};
pub use http::HttpRegistry;
use layout::Layout;
use serde::{Deserialize, Serialize};
pub use spelling::{from_spelling, register_spelled, to_spelling};
pub use statements::{
    check_schema, infer_columns, name_key_record, register_sink, register_source,
};

use crate::kafka::Primitive;
use crate::{Decoder, Encoder, Encoding, Format, FormatError};

/// The language that a schema is written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchemaKind {
    #[default]
    Avro,
    Protobuf,
    Json,
}

/// A schema, with the field names of the registry's REST API.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    #[serde(rename = "schemaType", default)]
    pub kind: SchemaKind,
    #[serde(rename = "schema")]
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<Reference>,
}

/// Another schema that a schema imports as `name`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    pub name: String,
    pub subject: String,
    pub version: u32,
}

/// One version of a subject.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub id: u32,
    pub version: u32,
    pub schema: Schema,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RegistryError {
    /// There was no definite answer. No record is to blame: try again later.
    #[error("the schema registry is unavailable: {0}")]
    Unavailable(String),
    /// A schema or a request is wrong, and trying again will not help.
    #[error("{0}")]
    Refused(String),
}

/// `None` always means that the registry said there is no such thing, never that it did not answer.
pub trait Registry: Send + Sync {
    fn schema(&self, id: u32) -> Result<Option<Schema>, RegistryError>;

    /// A version of a subject, counted from 1, or with `None` the latest.
    fn version(
        &self,
        subject: &str,
        version: Option<u32>,
    ) -> Result<Option<Version>, RegistryError>;

    /// Adds `schema` to `subject`, unless it is there already, and gives its id.
    fn register(&self, subject: &str, schema: &Schema) -> Result<u32, RegistryError>;

    /// Forgets a subject, if it exists. Its schemas can still be read by their ids.
    fn delete_subject(&self, subject: &str) -> Result<(), RegistryError>;
}

/// The subject that holds the schemas of a topic's keys or values.
pub fn subject(topic: &str, is_key: bool) -> String {
    format!("{topic}-{}", if is_key { "key" } else { "value" })
}

/// The decoder of a format that has schemas.
pub(crate) fn decoder(
    encoding: &Encoding,
    wanted: &[usize],
    registry: Option<&Arc<dyn Registry>>,
) -> Result<Box<dyn Decoder>, FormatError> {
    Ok(match encoding.format {
        _ if is_keyless(encoding) => Box::new(Primitive(None)),
        Format::ProtobufNoSr => Layout::generate(encoding)
            .and_then(|(_, layout)| layout.reader(encoding, wanted))
            .map_err(FormatError)?,
        format => Box::new(FramedDecoder::new(encoding, wanted, required(format, registry)?)),
    })
}

/// The encoder of a format that has schemas.
pub(crate) fn encoder(
    encoding: &Encoding,
    registry: Option<&Arc<dyn Registry>>,
) -> Result<Box<dyn Encoder>, FormatError> {
    Ok(match encoding.format {
        _ if is_keyless(encoding) => Box::new(Primitive(None)),
        Format::ProtobufNoSr => {
            Layout::generate(encoding).map_err(FormatError)?.1.writer(encoding.is_bare())
        }
        format => Box::new(FramedEncoder::new(encoding, required(format, registry)?)),
    })
}

/// With no key column, keys are ignored and written as null, and have no schema.
fn is_keyless(encoding: &Encoding) -> bool {
    encoding.is_key && encoding.fields.is_empty()
}

fn required(
    format: Format,
    registry: Option<&Arc<dyn Registry>>,
) -> Result<Arc<dyn Registry>, FormatError> {
    registry.cloned().ok_or_else(|| FormatError(statements::no_registry(format)))
}
