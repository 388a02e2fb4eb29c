//! Debezium's own encodings of times and decimals, which only a schema's annotations tell apart.

use std::collections::HashMap;

use freshet_data::{Datum, Field, Packer, Type};
use serde_json::Value;

use crate::registry::convert::{Conversion, invalidate};
use crate::scalar::{parse_iso, push_integer};

/// What Debezium writes for a large value that an update left as it was.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
/// The years 0 to 9999. Read as milliseconds, the microseconds of any time since 1979 are beyond.
const PLAUSIBLE_MILLIS: std::ops::Range<i64> = -62_167_219_200_000..253_402_300_800_000;

#[derive(Clone, Copy)]
enum Logical {
    /// So many of its units make a millisecond.
    Fraction(i64),
    Decimal {
        scale: i64,
    },
    VariableDecimal,
    /// ISO 8601 text with an offset.
    Zoned,
}

/// The fields of a schema that have an encoding of their own, by their names in upper case.
#[derive(Default)]
pub struct Names(HashMap<String, Logical>);

impl Names {
    /// Takes a schema of Kafka Connect, Avro or JSON Schema. Any other text annotates nothing.
    pub fn of(schema: &[u8]) -> Self {
        let mut names = Self::default();
        names.collect(&serde_json::from_slice(schema).unwrap_or_default());
        names
    }

    fn collect(&mut self, node: &Value) {
        let fields = node["fields"].as_array().into_iter().flatten();
        let fields = fields.filter_map(|f| Some((f["field"].as_str().or(f["name"].as_str())?, f)));
        let properties = node["properties"].as_object().into_iter().flatten();
        for (name, field) in fields.chain(properties.map(|(name, field)| (name.as_str(), field))) {
            self.0.extend(logical(field).map(|logical| (name.to_uppercase(), logical)));
        }
        match node {
            Value::Array(items) => items.iter().for_each(|item| self.collect(item)),
            Value::Object(members) => members.values().for_each(|member| self.collect(member)),
            _ => {}
        }
    }

    /// The field to decode in place of a column, and how to get the column's value from it.
    pub fn plan(&self, column: &Field, is_json: bool) -> (Field, Repair) {
        let conversion = Conversion::between(&Type::AnyDecimal, &column.ty);
        let (ty, repair) = match (self.0.get(&column.name.to_uppercase()), &column.ty, conversion) {
            (Some(&Logical::Fraction(units)), Type::Timestamp | Type::Time, _) => {
                (Type::BigInt, Repair::Divide(units))
            }
            (Some(Logical::Zoned), Type::Timestamp, _) => (Type::String, Repair::Parse),
            // The other formats have decimals of their own.
            (Some(&Logical::Decimal { scale }), _, Ok(conversion)) if is_json => {
                (Type::Bytes, Repair::Decimal { scale, conversion })
            }
            (Some(Logical::VariableDecimal), _, Ok(conversion)) => {
                let parts = [Field::new("scale", Type::Int), Field::new("value", Type::Bytes)];
                (Type::Struct(parts.into()), Repair::VariableDecimal(conversion))
            }
            (_, ty, _) => (ty.clone(), Repair::Check),
        };
        (Field::new(&column.name, ty), repair)
    }
}

fn logical(node: &Value) -> Option<Logical> {
    if let Some(choices) = node.as_array() {
        return choices.iter().find_map(logical);
    }
    let named = |key: &str| {
        Some(match node.get(key)?.as_str()? {
            "io.debezium.time.MicroTimestamp" | "io.debezium.time.MicroTime" => {
                Logical::Fraction(1_000)
            }
            "io.debezium.time.NanoTimestamp" | "io.debezium.time.NanoTime" => {
                Logical::Fraction(1_000_000)
            }
            "io.debezium.time.ZonedTimestamp" => Logical::Zoned,
            "io.debezium.data.VariableScaleDecimal" => Logical::VariableDecimal,
            "org.apache.kafka.connect.data.Decimal" => {
                Logical::Decimal { scale: node["parameters"]["scale"].as_str()?.parse().ok()? }
            }
            _ => return None,
        })
    };
    // Avro refers to a record that it has defined before by its name alone.
    let own = ["name", "connect.name", "title"].into_iter().find_map(named);
    let referred =
        (node == "io.debezium.data.VariableScaleDecimal").then_some(Logical::VariableDecimal);
    own.or(referred).or_else(|| logical(node.get("oneOf").or(node.get("type"))?))
}

pub enum Repair {
    /// The value is right as it is, unless it is a placeholder or in an unknown unit.
    Check,
    Divide(i64),
    Parse,
    Decimal {
        scale: i64,
        conversion: Conversion,
    },
    VariableDecimal(Conversion),
}

impl Repair {
    pub fn push(&self, column: &Field, datum: Datum<'_>, out: &mut Packer<'_>) {
        let mark = out.mark();
        if let Err(why) = self.try_push(&column.ty, datum, out) {
            invalidate(column, &why, mark, out);
        }
    }

    fn try_push(&self, ty: &Type, datum: Datum<'_>, out: &mut Packer<'_>) -> Result<(), String> {
        match (self, datum) {
            (Self::Divide(units), Datum::Int(count)) => {
                push_integer(count.div_euclid(*units), ty, out)?;
            }
            (Self::Parse, Datum::Str(text)) => out.int(parse_iso(text, ty)?),
            (Self::Decimal { scale, conversion }, Datum::Bytes(unscaled)) => {
                conversion.push_decimal(unscaled, *scale, out)?;
            }
            (Self::VariableDecimal(conversion), Datum::List(parts)) => match parts.entries().next()
            {
                Some((Datum::Int(scale), Datum::Bytes(unscaled))) => {
                    conversion.push_decimal(unscaled, scale, out)?;
                }
                _ => return Err("a decimal needs a scale and a value".into()),
            },
            (_, Datum::Int(millis))
                if *ty == Type::Timestamp && !PLAUSIBLE_MILLIS.contains(&millis) =>
            {
                return Err(format!(
                    "{millis} is no time in milliseconds, and no schema names its unit; give the \
                     connector time.precision.mode=connect, or declare a BIGINT"
                ));
            }
            (_, Datum::Str(text)) if text == UNAVAILABLE => return Err(unavailable()),
            (_, Datum::Bytes(bytes)) if bytes == UNAVAILABLE.as_bytes() => {
                return Err(unavailable());
            }
            (Self::Check, Datum::Invalid(why)) if ty.is_decimal() => {
                out.push(Datum::Invalid(&format!(
                    "{why}. Without schemas, the connector needs decimal.handling.mode=string"
                )));
            }
            _ => out.push(datum),
        }
        Ok(())
    }
}

fn unavailable() -> String {
    "Debezium left out its unchanged value; give the source table REPLICA IDENTITY FULL".into()
}
