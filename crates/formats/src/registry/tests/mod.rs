mod avro;
mod http;
mod json_schema;
mod properties;
mod protobuf;
mod statements;

use std::sync::Arc;

use freshet_data::{Datum, Field, Packer, Type, unpack};
use serde_json::Value;

use super::*;
use crate::DecodeError;

/// A registry whose subject `t-value` has `schema`, as id 1.
fn registry_with(format: Format, schema: impl Into<Value>) -> Arc<dyn Registry> {
    let (registry, kind) = (EmbeddedRegistry::default(), SchemaKind::of(format).unwrap());
    register_spelled(&registry, "t-value", kind, &schema.into(), &Value::Null, None).unwrap();
    Arc::new(registry)
}

fn fields(columns: &[(&str, Type)]) -> Vec<Field> {
    columns.iter().map(|(name, ty)| Field::new(*name, ty.clone())).collect()
}

fn encoding(format: Format, columns: &[(&str, Type)]) -> Encoding {
    Encoding { subject: Some("t-value".into()), ..Encoding::value(format, fields(columns)) }
}

/// The columns inferred from `t-value`, as SQL.
fn inferred(format: Format, registry: &dyn Registry) -> Result<String, RegistryError> {
    let columns = infer_columns(&encoding(format, &[]), registry)?;
    Ok(columns.iter().map(Field::to_string).collect::<Vec<_>>().join(", ").replace('`', ""))
}

fn decode(
    encoding: &Encoding,
    registry: &Arc<dyn Registry>,
    bytes: &[u8],
) -> Result<Vec<u8>, DecodeError> {
    let (wanted, mut row) = (Vec::from_iter(0..encoding.fields.len()), Vec::new());
    let mut decoder = crate::decoder(encoding, &wanted, Some(registry)).unwrap();
    decoder.decode(bytes, &mut Packer::row(&mut row)).map(|()| row)
}

/// The row, or the error, for a payload of schema 1.
fn show(encoding: &Encoding, registry: &Arc<dyn Registry>, payload: &[u8]) -> String {
    match decode(encoding, registry, &[&[0, 0, 0, 0, 1], payload].concat()) {
        Ok(row) => format!("{:?}", unpack(&row).collect::<Vec<_>>()),
        Err(error) => error.to_string(),
    }
}

fn encode(encoding: &Encoding, registry: &Arc<dyn Registry>, row: &[Datum<'_>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    crate::encoder(encoding, Some(registry)).unwrap().encode(row, &mut bytes).unwrap();
    bytes
}

/// Writes a spelled record with the latest schema, and spells it again.
fn respell(format: Format, registry: &dyn Registry, record: &Value) -> Value {
    let encoding = encoding(format, &[]);
    let bytes = from_spelling(&encoding, record, registry).unwrap().unwrap();
    to_spelling(&encoding, &bytes, registry).unwrap()
}
