//! Writes JSON from values of the schema's own SQL type.

use freshet_data::{Datum, List, Type};

use super::schema::{Kind, Node, Property};
use crate::json::{JsonWriter, Spelling};
use crate::registry::convert::{integer, unfit};
use crate::registry::wire::Fault;
use crate::{EncodeError, Encoded, Encoder};

pub struct Writer {
    root: Node,
    bare: bool,
    /// On the wire a scalar's spelling does not depend on its type.
    scalars: JsonWriter,
}

impl Encoder for Writer {
    fn encode(&mut self, row: &[Datum<'_>], out: &mut Vec<u8>) -> Result<Encoded, EncodeError> {
        let written = match &self.root.kind {
            Kind::Object(properties) if !self.bare => {
                self.object(properties, row.iter().copied(), out)
            }
            _ => self.value(&self.root, row[0], out),
        };
        written.map(|()| Encoded::Written).map_err(EncodeError::Unfit)
    }
}

/// Each item is followed by a comma, and the last comma gives way to the closing bracket.
fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

impl Writer {
    pub fn new(root: Node, bare: bool) -> Self {
        Self { root, bare, scalars: JsonWriter::new(&Type::String, Spelling::Wire) }
    }

    /// A property that allows no NULL is left out or, if it is required, takes its default.
    fn object<'a>(
        &self,
        properties: &[Property],
        mut values: impl Iterator<Item = Datum<'a>>,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        out.push(b'{');
        for property in properties {
            let datum = property.visible.then(|| values.next()).flatten().unwrap_or(Datum::Null);
            let lacking = datum.is_null() && !property.node.nullable;
            if lacking && !property.required {
                continue;
            }
            out.extend_from_slice(property.label.as_bytes());
            match &property.default {
                Some(default) if lacking => out.extend_from_slice(default.as_bytes()),
                _ => (self.value(&property.node, datum, out))
                    .map_err(|fault| format!("field {}: {fault}", property.name))?,
            }
            out.push(b',');
        }
        close(b'}', out);
        Ok(())
    }

    #[inline(always)]
    fn value(&self, node: &Node, datum: Datum<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
        match datum {
            Datum::Null if !node.nullable => return Err(unfit(datum)),
            Datum::List(list) => self.nested(node, list, out)?,
            _ => self.scalars.write(datum, out),
        }
        Ok(())
    }

    fn nested(&self, node: &Node, list: List<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
        match &node.kind {
            Kind::Object(properties) => return self.object(properties, list.iter(), out),
            Kind::Array(item) => {
                out.push(b'[');
                for datum in list.iter() {
                    self.value(item, datum, out)?;
                    out.push(b',');
                }
                close(b']', out);
            }
            Kind::Map(values) => {
                out.push(b'{');
                for (key, value) in list.entries() {
                    self.scalars.write(Datum::Str(key.str().ok_or_else(|| unfit(key))?), out);
                    out.push(b':');
                    self.value(values, value, out)?;
                    out.push(b',');
                }
                close(b'}', out);
            }
            Kind::Entries(pair) => {
                let numbered = matches!(pair[0].kind, Kind::Scalar(Type::Int | Type::BigInt));
                out.push(b'[');
                for (key, value) in list.entries() {
                    let key = if numbered { Datum::Int(integer(key)?) } else { key };
                    out.extend_from_slice(b"{\"key\":");
                    self.value(&pair[0], key, out)?;
                    out.extend_from_slice(b",\"value\":");
                    self.value(&pair[1], value, out)?;
                    out.extend_from_slice(b"},");
                }
                close(b']', out);
            }
            Kind::Scalar(_) | Kind::Unsupported => return Err(unfit(Datum::List(list))),
        }
        Ok(())
    }
}
