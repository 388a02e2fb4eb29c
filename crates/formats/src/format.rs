//! The wire formats, and what each can hold.

use std::fmt;
use std::str::FromStr;

use freshet_data::Type;
use serde::{Deserialize, Serialize};

use crate::FormatError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Format {
    Kafka,
    Delimited,
    Json,
    JsonSr,
    Avro,
    Protobuf,
    ProtobufNoSr,
    None,
    /// A file whose header names its columns.
    Csv,
}

impl Format {
    pub const ALL: [Self; 9] = [
        Self::Kafka,
        Self::Delimited,
        Self::Json,
        Self::JsonSr,
        Self::Avro,
        Self::Protobuf,
        Self::ProtobufNoSr,
        Self::None,
        Self::Csv,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kafka => "KAFKA",
            Self::Delimited => "DELIMITED",
            Self::Json => "JSON",
            Self::JsonSr => "JSON_SR",
            Self::Avro => "AVRO",
            Self::Protobuf => "PROTOBUF",
            Self::ProtobufNoSr => "PROTOBUF_NOSR",
            Self::None => "NONE",
            Self::Csv => "CSV",
        }
    }

    /// Whether records carry a schema's id. Columns can then be inferred from the registry.
    pub fn needs_registry(self) -> bool {
        matches!(self, Self::JsonSr | Self::Avro | Self::Protobuf)
    }

    pub fn is_protobuf(self) -> bool {
        matches!(self, Self::Protobuf | Self::ProtobufNoSr)
    }

    pub fn fits_files(self) -> bool {
        matches!(self, Self::Json | Self::Csv | Self::Delimited)
    }

    pub fn fits_topics(self) -> bool {
        self != Self::Csv
    }

    /// Whether a single column can be written as a record with one named field.
    pub fn can_wrap(self) -> bool {
        !matches!(self, Self::Kafka | Self::Delimited | Self::None)
    }

    /// Whether a single column can be written bare.
    pub fn can_unwrap(self) -> bool {
        !matches!(self, Self::Protobuf | Self::None | Self::Csv)
    }

    /// Whether a column may have this type, whatever is nested in it.
    pub fn supports(self, ty: &Type) -> bool {
        match self {
            Self::Kafka => {
                matches!(ty, Type::Int | Type::BigInt | Type::Double | Type::String | Type::Bytes)
            }
            Self::Delimited => !ty.is_nested(),
            Self::None => false,
            _ => true,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = FormatError;

    fn from_str(name: &str) -> Result<Self, FormatError> {
        Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(name)).ok_or_else(
            || {
                let known = Self::ALL.map(Self::name).join(", ");
                FormatError(format!("Unknown format: {name}. The formats are {known}"))
            },
        )
    }
}
