//! Reads the payload as the JSON format does. The writer's schema only tells which maps are
//! written as arrays of entries: those are read as arrays, and then packed again as maps.

use freshet_data::{Datum, Field, Packer, Type, unpack};

use super::schema::{Kind, Node};
use crate::json::JsonDecoder;
use crate::registry::convert::match_names;
use crate::scalar::Rules;
use crate::{DecodeError, Decoder, Encoding};

pub fn reader(root: &Node, encoding: &Encoding, wanted: &[usize]) -> Box<dyn Decoder> {
    let mut written = Encoding { lossy: false, ..encoding.clone() };
    let repacks = match &mut written.fields[..] {
        [only] if encoding.is_bare() => vec![Repack::new(root, &mut only.ty)],
        fields => Repack::fields(root, fields),
    };
    let columns: Vec<_> = wanted.iter().map(|&at| repacks[at].clone()).collect();
    let json = JsonDecoder::new(&written, wanted, Rules::of(&written));
    if columns.iter().all(|column| *column == Repack::Same) {
        return Box::new(json);
    }
    Box::new(Reader { json, columns, row: Vec::new() })
}

struct Reader {
    json: JsonDecoder,
    columns: Vec<Repack>,
    row: Vec<u8>,
}

impl Decoder for Reader {
    fn decode(&mut self, bytes: &[u8], out: &mut Packer<'_>) -> Result<(), DecodeError> {
        self.row.clear();
        self.json.decode(bytes, &mut Packer::row(&mut self.row))?;
        let mut columns = self.columns.iter().zip(unpack(&self.row));
        columns.try_for_each(|(column, datum)| column.push(datum, out))
    }
}

#[derive(Clone, PartialEq)]
enum Repack {
    Same,
    Array(Box<Repack>),
    Map(Box<Repack>),
    Entries(Box<Repack>),
    Struct(Vec<Repack>),
}

impl Repack {
    /// Changes `ty` to the type that the JSON has.
    fn new(node: &Node, ty: &mut Type) -> Self {
        let around = |wrap: fn(Box<Self>) -> Self, inner| match inner {
            Self::Same => Self::Same,
            inner => wrap(Box::new(inner)),
        };
        match (&node.kind, &mut *ty) {
            (Kind::Array(item), Type::Array(ty)) => around(Self::Array, Self::new(item, ty)),
            (Kind::Map(value), Type::Map(_, ty)) => around(Self::Map, Self::new(value, ty)),
            (Kind::Entries(pair), Type::Map(_, value)) => {
                let inner = Self::new(&pair[1], value);
                let halves = [Field::new("key", Type::String), Field::new("value", *value.clone())];
                *ty = Type::array(Type::Struct(halves.into()));
                Self::Entries(Box::new(inner))
            }
            (_, Type::Struct(fields)) => match Self::fields(node, fields) {
                fields if fields.iter().all(|field| *field == Self::Same) => Self::Same,
                fields => Self::Struct(fields),
            },
            _ => Self::Same,
        }
    }

    fn fields(node: &Node, fields: &mut [Field]) -> Vec<Self> {
        let mut repacks = vec![Self::Same; fields.len()];
        let Kind::Object(properties) = &node.kind else { return repacks };
        let written: Vec<_> = properties.iter().map(|property| property.name.as_str()).collect();
        let places = match_names(&written, fields.iter().map(|field| field.name.as_str()));
        for (property, place) in properties.iter().zip(places) {
            if let Some(at) = place {
                repacks[at] = Self::new(&property.node, &mut fields[at].ty);
            }
        }
        repacks
    }

    fn push(&self, datum: Datum<'_>, out: &mut Packer<'_>) -> Result<(), DecodeError> {
        let entry = |inner: &Self, (key, value), out: &mut Packer<'_>| {
            out.push(key);
            inner.push(value, out)
        };
        match (self, datum) {
            (Self::Array(inner), Datum::List(items)) => {
                out.list(|out| items.iter().try_for_each(|item| inner.push(item, out)))
            }
            (Self::Struct(fields), Datum::List(values)) => out.list(|out| {
                fields.iter().zip(values.iter()).try_for_each(|(own, value)| own.push(value, out))
            }),
            (Self::Map(inner), Datum::List(map)) => {
                out.map(|out| map.entries().try_for_each(|pair| entry(inner, pair, out)))
            }
            (Self::Entries(inner), Datum::List(items)) => out.map(|out| {
                let mut pairs = items.iter().filter_map(|item| item.list()?.entries().next());
                pairs.try_for_each(|pair| entry(inner, pair, out))
            }),
            _ => {
                out.push(datum);
                Ok(())
            }
        }
    }
}
