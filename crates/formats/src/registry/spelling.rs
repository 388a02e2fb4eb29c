//! Records spelled as JSON, the way test files give them, to wire bytes and back.
//!
//! BYTES are base64, time types integers, maps objects, and non-finite doubles strings.

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_data::{Datum, Decimal, Field, Packer, Type, unpack};
use serde_json::{Map, Value, json};

use super::framing::{Frame, header};
use super::layout::{self, Layout};
use super::wire::Fault;
use super::{EmbeddedRegistry, Reference, Registry, RegistryError, Schema, SchemaKind};
use crate::{Encoding, Format};

/// Registers a test topic's schema, as `id` or else the lowest that is free. `references` is a list
/// of `{name, schema}`, or null. Each becomes a subject of its name, and may import earlier ones.
pub fn register_spelled(
    registry: &EmbeddedRegistry,
    subject: &str,
    kind: SchemaKind,
    schema: &Value,
    references: &Value,
    id: Option<u32>,
) -> Result<u32, RegistryError> {
    let text = |schema: &Value| match schema.as_str() {
        Some(text) if kind == SchemaKind::Protobuf || text.trim().starts_with(['{', '[', '"']) => {
            text.to_owned()
        }
        _ => schema.to_string(),
    };
    let mut imports = Vec::new();
    for import in references.as_array().into_iter().flatten() {
        let unnamed = || RegistryError::Refused("a schema's reference needs a name".into());
        let name = import["name"].as_str().ok_or_else(unnamed)?;
        let schema = Schema { kind, text: text(&import["schema"]), references: imports.clone() };
        let version = registry.register_import(name, &schema)?;
        imports.push(Reference { name: name.into(), subject: name.into(), version });
    }
    let id = id.or_else(|| (1..).find(|id| registry.schema(*id) == Ok(None)));
    registry.register_as(subject, &Schema { kind, text: text(schema), references: imports }, id)
}

/// The bytes of a record, by the subject's latest schema or, if it has none, the one that
/// `encoding` writes with. Fields match in any case, and scalars convert through their text.
pub fn from_spelling(
    encoding: &Encoding,
    spelled: &Value,
    registry: &dyn Registry,
) -> Result<Option<Vec<u8>>, RegistryError> {
    if spelled.is_null() || super::is_keyless(encoding) {
        return Ok(None);
    }
    let (mut bytes, layout) = if encoding.format.needs_registry() {
        let (id, layout) = match registry.version(layout::subject_of(encoding)?, None)? {
            Some(latest) => (latest.id, layout::named(encoding, latest.schema, registry)?),
            None => layout::for_writing(encoding, registry)?,
        };
        (header(id, &layout), layout)
    } else {
        (Vec::new(), Layout::generate(encoding).map_err(RegistryError::Refused)?.1)
    };
    let write = || {
        let mut row = Vec::new();
        pack(&layout.sql_type()?, spelled, &mut Packer::row(&mut row))?;
        let row: Vec<_> = unpack(&row).collect();
        layout.writer(true).encode(&row, &mut bytes).map_err(|error| error.to_string())
    };
    write().map_err(RegistryError::Refused)?;
    Ok(Some(bytes))
}

/// A record as its own schema has it, with the default values that Protobuf leaves out.
pub fn to_spelling(
    encoding: &Encoding,
    bytes: &[u8],
    registry: &dyn Registry,
) -> Result<Value, RegistryError> {
    let format = encoding.format;
    let (payload, layout) = if format.needs_registry() {
        let frame = Frame::split(format, bytes).map_err(RegistryError::Refused)?;
        (frame.payload, frame.layout(format, registry)?)
    } else {
        (bytes, Layout::generate(encoding).map_err(RegistryError::Refused)?.1)
    };
    read(format, layout, payload).map_err(RegistryError::Refused)
}

fn read(format: Format, layout: Layout, payload: &[u8]) -> Result<Value, Fault> {
    let ty = layout.sql_type()?;
    let whole = Encoding::value(format, vec![Field::new("ROWVAL", ty.clone())]);
    let mut reader = layout.reader(&Encoding { wrapped: false, ..whole }, &[0])?;
    let mut row = Vec::new();
    reader.decode(payload, &mut Packer::row(&mut row)).map_err(|error| error.to_string())?;
    match unpack(&row).next().unwrap_or(Datum::Null) {
        Datum::Invalid(why) => Err(why.into()),
        datum => Ok(spell(&ty, datum)),
    }
}

fn pack(ty: &Type, spelled: &Value, out: &mut Packer<'_>) -> Result<(), Fault> {
    let entry = |(key, value): (&String, &Value)| json!({"key": key, "value": value});
    match (ty, spelled) {
        (_, Value::Null) => {
            out.null();
            Ok(())
        }
        (Type::Array(ty), Value::Array(items)) => {
            out.list(|out| items.iter().try_for_each(|item| pack(ty, item, out)))
        }
        (Type::Array(item), Value::Object(entries)) if matches!(**item, Type::Struct(_)) => {
            pack(ty, &entries.iter().map(entry).collect(), out)
        }
        (Type::Map(_, ty), Value::Object(entries)) => out.map(|out| {
            entries.iter().try_for_each(|(key, value)| {
                out.str(key);
                pack(ty, value, out)
            })
        }),
        (Type::Struct(fields), Value::Object(given)) => out.list(|out| {
            fields.iter().try_for_each(|Field { name, ty }| {
                let any_case = || given.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
                let value = given.get(name).or_else(|| Some(any_case()?.1));
                pack(ty, value.unwrap_or(&Value::Null), out)
            })
        }),
        _ => {
            let text = spelled.as_str().map_or_else(|| spelled.to_string(), String::from);
            pack_scalar(ty, &text, out).ok_or_else(|| format!("cannot write {spelled} as {ty}"))
        }
    }
}

fn pack_scalar(ty: &Type, text: &str, out: &mut Packer<'_>) -> Option<()> {
    match ty {
        Type::Boolean => out.bool(text.to_ascii_lowercase().parse().ok()?),
        Type::Int | Type::Date | Type::Time => out.int(text.parse::<i32>().ok()?.into()),
        Type::BigInt | Type::Timestamp => out.int(text.parse().ok()?),
        Type::Double => out.double(text.parse().ok()?),
        Type::Decimal { scale, .. } => out.decimal(&text.parse::<Decimal>().ok()?.rounded(*scale)),
        Type::AnyDecimal => out.decimal(&text.parse::<Decimal>().ok()?.normalized()),
        Type::String => out.str(text),
        Type::Bytes => out.bytes(&BASE64_STANDARD.decode(text).ok()?),
        Type::Null | Type::Array(_) | Type::Map(..) | Type::Struct(_) => return None,
    }
    Some(())
}

fn spell(ty: &Type, datum: Datum<'_>) -> Value {
    match (datum, ty) {
        (Datum::Bool(value), _) => value.into(),
        (Datum::Int(value), _) => value.into(),
        (Datum::Double(value), _) if value.is_finite() => value.into(),
        (Datum::Double(value), _) => value.to_string().replace("inf", "Infinity").into(),
        (Datum::Decimal(value), _) => value.get().to_string().parse().expect("a JSON number"),
        (Datum::Str(text), _) => text.into(),
        (Datum::Bytes(bytes), _) => BASE64_STANDARD.encode(bytes).into(),
        (Datum::List(items), Type::Array(ty)) => items.iter().map(|item| spell(ty, item)).collect(),
        (Datum::List(map), Type::Map(_, ty)) => {
            let entry = |(key, value): (Datum<'_>, _)| {
                (key.str().unwrap_or("null").into(), spell(ty, value))
            };
            map.entries().map(entry).collect::<Map<_, _>>().into()
        }
        (Datum::List(values), Type::Struct(fields)) => {
            let field = |(own, value): (&Field, _)| (own.name.clone(), spell(&own.ty, value));
            fields.iter().zip(values.iter()).map(field).collect::<Map<_, _>>().into()
        }
        _ => Value::Null,
    }
}
