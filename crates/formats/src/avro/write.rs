//! Writes Avro from values of the schema's own SQL type.

use freshet_data::{Datum, Type};
use serde_json::{Value, json};

use super::schema::{Member, Node, Scalar, is_variant};
use crate::registry::convert::{integer, unfit, with_twos_complement};
use crate::registry::wire::{Fault, put_signed};
use crate::{EncodeError, Encoded, Encoder};

pub struct Writer {
    pub node: Node,
    pub bare: bool,
}

impl Encoder for Writer {
    fn encode(&mut self, row: &[Datum<'_>], out: &mut Vec<u8>) -> Result<Encoded, EncodeError> {
        let written =
            if self.bare { value(&self.node, row[0], out) } else { wrapped(&self.node, row, out) };
        written.map(|()| Encoded::Written).map_err(EncodeError::Unfit)
    }
}

fn wrapped(node: &Node, row: &[Datum<'_>], out: &mut Vec<u8>) -> Result<(), Fault> {
    match node {
        Node::Record(fields) => record(fields, row.iter().copied(), out),
        Node::Union(branches) if is_variant(branches) => {
            variant(branches, row.iter().copied(), out)
        }
        Node::Union(branches) => wrapped(branch(branches, false, out)?, row, out),
        _ => Err("the schema is not a record".into()),
    }
}

/// A field takes its default if the row lacks it, or has a NULL that the field does not allow.
fn record<'a>(
    fields: &[Member],
    mut values: impl Iterator<Item = Datum<'a>>,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    for field in fields {
        let datum = if field.visible { values.next() } else { None };
        let nullable = || matches!(&field.node, Node::Union(all) if all.iter().any(is_null));
        match &field.default {
            Some(default) if datum.is_none_or(|datum| datum.is_null() && !nullable()) => {
                out.extend_from_slice(default);
            }
            _ => value(&field.node, datum.unwrap_or(Datum::Null), out)
                .map_err(|fault| format!("field {}: {fault}", field.name))?,
        }
    }
    Ok(())
}

fn is_null(branch: &Member) -> bool {
    matches!(branch.node, Node::Null)
}

/// Writes the index of the branch for NULL, or for anything else.
#[inline]
fn branch<'n>(branches: &'n [Member], null: bool, out: &mut Vec<u8>) -> Result<&'n Node, Fault> {
    let index = branches.iter().position(|b| if null { is_null(b) } else { b.visible });
    let index = index.ok_or_else(|| unfit(Datum::Null))?;
    put_signed(index as i64, out);
    Ok(&branches[index].node)
}

fn variant<'a>(
    branches: &[Member],
    values: impl Iterator<Item = Datum<'a>>,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let visible = branches.iter().zip(0..).filter(|(branch, _)| branch.visible);
    let mut set = visible.zip(values).filter(|(_, datum)| !datum.is_null());
    match (set.next(), set.next()) {
        (None, _) => branch(branches, true, out).map(drop),
        (Some(((branch, index), datum)), None) => {
            put_signed(index, out);
            value(&branch.node, datum, out)
        }
        _ => Err("only one field of a union can be set".into()),
    }
}

#[inline]
fn value(node: &Node, datum: Datum<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
    match (node, datum) {
        (Node::Union(branches), Datum::List(list)) if is_variant(branches) => {
            variant(branches, list.iter(), out)
        }
        (Node::Union(branches), _) => match branch(branches, datum.is_null(), out)? {
            Node::Scalar(own) => scalar(own, datum, out),
            node => value(node, datum, out),
        },
        (Node::Scalar(own), _) => scalar(own, datum, out),
        (Node::Null, Datum::Null) => Ok(()),
        (Node::Record(fields), Datum::List(list)) => record(fields, list.iter(), out),
        (Node::Array(item), Datum::List(list)) => block(list.iter().count(), out, |out| {
            list.iter().try_for_each(|datum| value(item, datum, out))
        }),
        (Node::Map(entry), Datum::List(list)) => block(list.entries().count(), out, |out| {
            list.entries().try_for_each(|(key, datum)| wrapped(entry, &[key, datum], out))
        }),
        _ => Err(unfit(datum)),
    }
}

fn block<R>(count: usize, out: &mut Vec<u8>, items: impl FnOnce(&mut Vec<u8>) -> R) -> R {
    if count > 0 {
        put_signed(count as i64, out);
    }
    let result = items(out);
    out.push(0);
    result
}

#[inline(always)]
fn scalar(scalar: &Scalar, datum: Datum<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
    match (scalar, datum) {
        (Scalar::Boolean, Datum::Bool(value)) => out.push(value.into()),
        (Scalar::Int(_), _) => put_signed(integer::<i32>(datum)?.into(), out),
        (Scalar::Long(_) | Scalar::FineTimestamp(_), _) => put_signed(integer(datum)?, out),
        (Scalar::Float, Datum::Double(value)) => out.extend((value as f32).to_le_bytes()),
        (Scalar::Double, Datum::Double(value)) => out.extend(value.to_le_bytes()),
        (Scalar::String, Datum::Str(text)) => bytes(text.as_bytes(), None, out)?,
        (Scalar::Enum(symbols), Datum::Str(text)) => {
            let index = symbols.iter().position(|symbol| symbol == text);
            put_signed(index.ok_or_else(|| unfit(datum))? as i64, out);
        }
        (Scalar::Bytes(Type::Bytes, size), Datum::Bytes(value)) => bytes(value, *size, out)?,
        (Scalar::Bytes(_, None), Datum::Decimal(value)) => {
            with_twos_complement(&value.get().unscaled, |digits| bytes(digits, None, out))?;
        }
        (Scalar::Bytes(_, Some(size @ ..=1024)), Datum::Decimal(value)) => {
            with_twos_complement(&value.get().unscaled, |digits| {
                let padding = (*size as usize).checked_sub(digits.len())?;
                out.resize(out.len() + padding, (digits[0] as i8 >> 7) as u8);
                out.extend_from_slice(digits);
                Some(())
            })
            .ok_or_else(|| unfit(datum))?;
        }
        _ => return Err(unfit(datum)),
    }
    Ok(())
}

#[inline]
fn bytes(value: &[u8], size: Option<u32>, out: &mut Vec<u8>) -> Result<(), Fault> {
    match size {
        None => put_signed(value.len() as i64, out),
        Some(size) if size as usize == value.len() => {}
        Some(size) => return Err(format!("the schema needs {size} bytes, not {}", value.len())),
    }
    out.extend_from_slice(value);
    Ok(())
}

/// The bytes of a field's default, or `None` if it does not fit the field.
pub fn encode_default(node: &Node, default: &Value) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    put_default(node, default, &mut out).map(|()| out)
}

fn put_default(node: &Node, default: &Value, out: &mut Vec<u8>) -> Option<()> {
    // Defaults take in those of inner fields, and so can multiply at each level.
    const MAX_BYTES: usize = 1 << 20;
    let start = out.len();
    match (node, default) {
        _ if start > MAX_BYTES => None,
        (Node::Null, Value::Null) => Some(()),
        (Node::Union(branches), _) => branches.iter().zip(0..).find_map(|(branch, index)| {
            out.truncate(start);
            put_signed(index, out);
            put_default(&branch.node, default, out)
        }),
        (Node::Record(fields), Value::Object(given)) => {
            fields.iter().try_for_each(|field| match given.get(&field.name) {
                Some(own) => put_default(&field.node, own, out),
                None => field.default.as_ref().map(|own| out.extend_from_slice(own)),
            })
        }
        (Node::Array(item) | Node::Map(item), Value::Array(items)) => {
            block(items.len(), out, |out| {
                items.iter().try_for_each(|own| put_default(item, own, out))
            })
        }
        (Node::Map(_), Value::Object(entries)) => {
            let pairs = entries.iter().map(|(key, own)| json!({"key": key, "value": own}));
            put_default(node, &pairs.collect(), out)
        }
        (Node::Scalar(Scalar::Bytes(_, size)), Value::String(text)) => {
            let latin1: Option<Vec<u8>> = text.chars().map(|char| char.try_into().ok()).collect();
            bytes(&latin1?, *size, out).ok()
        }
        (Node::Scalar(own), _) => {
            let datum = match own {
                Scalar::Boolean => Datum::Bool(default.as_bool()?),
                Scalar::Float | Scalar::Double => Datum::Double(default.as_f64()?),
                Scalar::String | Scalar::Enum(_) => Datum::Str(default.as_str()?),
                _ => Datum::Int(default.as_i64()?),
            };
            scalar(own, datum, out).ok()
        }
        _ => None,
    }
}
