//! Writes values as compact JSON.

use freshet_data::{Datum, Type};
use json_escape_simd::escape_into;

use crate::scalar::{write_iso, write_scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// As in the JSON format: time values are integers.
    Wire,
    /// For people and API clients: time values are ISO 8601 text.
    Readable,
    /// As ksqlDB's REST API: `TIME` loses its milliseconds, and inside a struct time values are
    /// integers and decimals pass through a double.
    KsqlDb,
}

/// A writer for values of one type, with the keys of its structs encoded once.
pub struct JsonWriter(Shape);

enum Shape {
    Plain,
    Iso(Type),
    TimeInSeconds,
    DecimalAsDouble,
    Array(Box<Shape>),
    Map(Box<Shape>, Box<Shape>),
    /// Each field with the text that leads to its value.
    Struct(Vec<(Box<[u8]>, Shape)>),
}

impl JsonWriter {
    pub fn new(ty: &Type, spelling: Spelling) -> Self {
        Self(Shape::new(ty, spelling, false))
    }

    pub fn write(&self, datum: Datum<'_>, out: &mut Vec<u8>) {
        self.0.write(datum, out);
    }

    /// Writes a row as an object. The writer's type must be the struct of the row's columns.
    #[inline]
    pub fn write_row<'d>(&self, row: impl IntoIterator<Item = Datum<'d>>, out: &mut Vec<u8>) {
        let Shape::Struct(fields) = &self.0 else { panic!("a row needs a struct's writer") };
        write_object(fields, row.into_iter(), out);
    }
}

impl Shape {
    fn new(ty: &Type, spelling: Spelling, in_struct: bool) -> Self {
        let inner = |ty| Box::new(Self::new(ty, spelling, in_struct));
        match (ty, spelling) {
            (Type::Array(item), _) => Self::Array(inner(item)),
            (Type::Map(key, value), _) => Self::Map(inner(key), inner(value)),
            (Type::Struct(fields), _) => {
                let leads = fields.iter().enumerate().map(|(index, field)| {
                    let mut lead = if index == 0 { vec![b'{'] } else { vec![b','] };
                    escape_into(&field.name, &mut lead);
                    lead.push(b':');
                    (lead.into(), Self::new(&field.ty, spelling, true))
                });
                Self::Struct(leads.collect())
            }
            (_, Spelling::KsqlDb) if in_struct && ty.is_decimal() => Self::DecimalAsDouble,
            (_, Spelling::KsqlDb) if in_struct => Self::Plain,
            (Type::Time, Spelling::KsqlDb) => Self::TimeInSeconds,
            (_, Spelling::KsqlDb | Spelling::Readable) if ty.is_temporal() => Self::Iso(ty.clone()),
            _ => Self::Plain,
        }
    }

    #[inline(always)]
    fn write(&self, datum: Datum<'_>, out: &mut Vec<u8>) {
        match (self, datum) {
            (Self::Plain, Datum::Int(_)) => write_scalar(datum, out),
            (_, Datum::Str(value)) => escape_into(value, out),
            _ => self.write_other(datum, out),
        }
    }

    fn write_other(&self, datum: Datum<'_>, out: &mut Vec<u8>) {
        match (self, datum) {
            (_, Datum::Null | Datum::Invalid(_)) => out.extend_from_slice(b"null"),
            (_, Datum::Bytes(_)) => quoted(out, |out| write_scalar(datum, out)),
            (_, Datum::Double(value)) if !value.is_finite() => {
                quoted(out, |out| write_scalar(datum, out));
            }
            (Self::Iso(ty), Datum::Int(value)) => quoted(out, |out| write_iso(value, ty, out)),
            (Self::TimeInSeconds, Datum::Int(value)) => quoted(out, |out| {
                let end = out.len() + "hh:mm:ss".len();
                write_iso(value, &Type::Time, out);
                out.truncate(end);
            }),
            (Self::DecimalAsDouble, Datum::Decimal(value)) => {
                let nearest = value.get().to_string().parse().unwrap_or(f64::NAN);
                self.write_other(Datum::Double(nearest), out);
            }
            (Self::Array(shape), Datum::List(items)) => {
                separated(b"[]", items.iter(), out, |item, out| shape.write(item, out));
            }
            (Self::Map(keys, values), Datum::List(map)) => {
                separated(b"{}", map.entries(), out, |(key, value), out| {
                    keys.write_key(key, out);
                    out.push(b':');
                    values.write(value, out);
                });
            }
            (Self::Struct(fields), Datum::List(values)) => write_object(fields, values.iter(), out),
            _ => write_scalar(datum, out),
        }
    }

    /// Keys are strings in JSON, though in a query's result they may have any type.
    fn write_key(&self, key: Datum<'_>, out: &mut Vec<u8>) {
        let start = out.len();
        self.write(key, out);
        if out.get(start) != Some(&b'"') {
            let text = out.split_off(start);
            escape_into(String::from_utf8_lossy(&text), out);
        }
    }
}

#[inline]
fn write_object<'d>(
    fields: &[(Box<[u8]>, Shape)],
    values: impl Iterator<Item = Datum<'d>>,
    out: &mut Vec<u8>,
) {
    if fields.is_empty() {
        out.push(b'{');
    }
    for ((lead, shape), value) in fields.iter().zip(values) {
        out.extend_from_slice(lead);
        shape.write(value, out);
    }
    out.push(b'}');
}

fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

fn separated<T>(
    [open, close]: &[u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(*open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(*close);
}
