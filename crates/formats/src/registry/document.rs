//! A schema's text together with all that it imports, and the limits on parsing them.

use freshet_data::{Decimal, Type};
use serde_json::Value;

use super::wire::Fault;
use super::{Registry, RegistryError, Schema};

const MAX_IMPORTS: usize = 1000;
pub const MAX_DEPTH: usize = 200;
const MAX_TYPES: usize = 200_000;
const MAX_TEXT_BYTES: usize = 64 << 20;

pub struct Document {
    pub text: String,
    /// Names and texts.
    pub imports: Vec<(String, String)>,
}

impl Document {
    pub fn alone(text: String) -> Self {
        Self { text, imports: Vec::new() }
    }

    /// Follows references, and theirs. One that is missing is the registry's fault, not a record's.
    pub fn fetch(schema: Schema, registry: &dyn Registry) -> Result<Self, RegistryError> {
        let mut document = Self::alone(schema.text);
        let mut pending = schema.references;
        while let Some(super::Reference { name, subject, version }) = pending.pop() {
            if document.imports.iter().any(|(known, _)| *known == name) {
                continue;
            }
            if document.imports.len() == MAX_IMPORTS {
                let why = format!("a schema may import at most {MAX_IMPORTS} others");
                return Err(RegistryError::Refused(why));
            }
            let found = registry.version(&subject, Some(version))?.ok_or_else(|| {
                RegistryError::Unavailable(format!(
                    "it lacks version {version} of subject '{subject}', which a schema imports"
                ))
            })?;
            pending.extend(found.schema.references);
            document.imports.push((name, found.schema.text));
        }
        Ok(document)
    }
}

/// Parsers expand each use of a named type into a tree. This bounds the tree, and so every later
/// walk over it.
#[derive(Default)]
pub struct Budget {
    types: usize,
    text: usize,
}

impl Budget {
    /// Counts names and default values, which are copied with their type.
    pub fn spend_text(&mut self, bytes: usize) -> Result<(), Fault> {
        self.text += bytes;
        match self.text {
            ..=MAX_TEXT_BYTES => Ok(()),
            _ => Err(format!("the schema expands to more than {} MiB", MAX_TEXT_BYTES >> 20)),
        }
    }

    pub fn spend(&mut self, depth: usize, types: usize) -> Result<(), Fault> {
        self.types += types;
        if depth > MAX_DEPTH {
            Err(format!("the schema nests more than {MAX_DEPTH} types"))
        } else if self.types > MAX_TYPES {
            Err(format!("the schema expands to more than {MAX_TYPES} types and symbols"))
        } else {
            Ok(())
        }
    }
}

pub fn parse_json(text: &str) -> Result<Value, Fault> {
    serde_json::from_str(text).map_err(|error| format!("the schema is not valid JSON: {error}"))
}

/// A number that a schema gives plainly or, as Kafka Connect does, in quotes.
pub fn parameter(value: &Value) -> Option<u32> {
    value.as_u64().and_then(|n| n.try_into().ok()).or_else(|| value.as_str()?.parse().ok())
}

/// A schema's decimal, with Kafka Connect's defaults. If it states nothing, each value has a scale
/// of its own.
pub fn decimal_type(precision: Option<u32>, scale: Option<u32>) -> Result<Type, Fault> {
    if precision.or(scale).is_none() {
        return Ok(Type::AnyDecimal);
    }
    let (precision, scale) = (precision.unwrap_or(64), scale.unwrap_or(0));
    if !(1..=Decimal::MAX_DIGITS).contains(&precision) || scale > precision {
        return Err(format!("DECIMAL({precision}, {scale}) is not a valid type"));
    }
    Ok(Type::Decimal { precision, scale })
}

/// Whether Avro and Protobuf allow this as the name of a field or type.
pub fn check_name(name: &str) -> Result<(), Fault> {
    if !name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        Err(format!("Illegal initial character: {name}"))
    } else if !name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_') {
        Err(format!("Illegal character in: {name}"))
    } else {
        Ok(())
    }
}
