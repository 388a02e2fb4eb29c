//! The Avro schema that ksqlDB registers for a SQL type.

use std::collections::HashSet;

use freshet_data::Type;
use serde_json::{Value, json};

use crate::registry::document::check_name;
use crate::registry::wire::Fault;

const NAMESPACE: &str = "io.confluent.ksql.avro_schemas";

pub fn key_record_name(relation: &str) -> String {
    let mut name = String::new();
    for word in relation.split(|next: char| !next.is_ascii_alphanumeric()) {
        let (initial, rest) = word.split_at(word.len().min(1));
        name.extend([initial.to_ascii_uppercase(), rest.to_ascii_lowercase()]);
    }
    let guard = if name.starts_with(|first: char| first.is_ascii_digit()) { "_" } else { "" };
    format!("{NAMESPACE}.{guard}{name}Key")
}

/// The name that a column has in Avro.
pub fn field_name(column: &str) -> String {
    column.replace('.', "_")
}

pub fn generate(root: &Type, full_name: Option<&str>) -> Result<String, Fault> {
    let name = full_name.map_or(format!("{NAMESPACE}.KsqlDataSourceSchema"), String::from);
    name.split('.').try_for_each(check_name)?;
    let namespace = name.rsplit_once('.').map(|(namespace, _)| namespace);
    let mut schema = Generator::default().schema(root, &name)?;
    // Records inside the outermost one inherit its namespace.
    let mut outermost = &mut schema;
    while outermost.get("items").is_some() {
        outermost = &mut outermost["items"];
        if outermost.is_array() {
            outermost = &mut outermost[1];
        }
    }
    if let (Some(record), Some(namespace)) = (outermost.as_object_mut(), namespace)
        && record.contains_key("fields")
    {
        record.shift_insert(2, "namespace".into(), namespace.into());
    }
    Ok(schema.to_string())
}

#[derive(Default)]
struct Generator {
    records: HashSet<String>,
}

impl Generator {
    fn schema(&mut self, ty: &Type, name: &str) -> Result<Value, Fault> {
        let logical = |base: &str, class: &str, logical: &str| {
            let class = format!("org.apache.kafka.connect.data.{class}");
            json!({"type": base, "connect.version": 1, "connect.name": class, "logicalType": logical})
        };
        Ok(match ty {
            Type::Boolean => json!("boolean"),
            Type::Int => json!("int"),
            Type::BigInt => json!("long"),
            Type::Double => json!("double"),
            Type::String => json!("string"),
            Type::Bytes => json!("bytes"),
            Type::Date => logical("int", "Date", "date"),
            Type::Time => logical("int", "Time", "time-millis"),
            Type::Timestamp => logical("long", "Timestamp", "timestamp-millis"),
            Type::Decimal { precision, scale } => {
                let mut decimal = logical("bytes", "Decimal", "decimal");
                decimal["scale"] = json!(scale);
                decimal["precision"] = json!(precision);
                decimal["connect.parameters"] = json!({
                    "scale": scale.to_string(), "connect.decimal.precision": precision.to_string()
                });
                decimal
            }
            Type::Array(item) => {
                json!({"type": "array", "items": ["null", self.schema(item, name)?]})
            }
            Type::Map(key, value) => {
                let name = self.unique(name);
                let key = self.field("key", key, &format!("{name}_MapKey"))?;
                let value = self.field("value", value, &format!("{name}_MapValue"))?;
                let entry = record(&name, vec![key, value], ("connect.internal.type", "MapEntry"));
                json!({"type": "array", "items": entry, "connect.name": name})
            }
            Type::Struct(columns) => {
                let name = self.unique(name);
                let mut taken = HashSet::new();
                let mut fields = Vec::new();
                for column in columns {
                    let own = field_name(&column.name);
                    check_name(&own)?;
                    fields.push(self.field(&own, &column.ty, &format!("{name}_{own}"))?);
                    if let Some(twice) = taken.replace(own) {
                        return Err(format!("Duplicate field: {twice}"));
                    }
                }
                record(&name, fields, ("connect.name", &name))
            }
            Type::AnyDecimal => {
                return Err("a DECIMAL needs a precision and a scale, as in DECIMAL(12, 2)".into());
            }
            Type::Null => return Err("a NULL needs a type: CAST it".into()),
        })
    }

    fn field(&mut self, name: &str, ty: &Type, type_name: &str) -> Result<Value, Fault> {
        Ok(json!({"name": name, "type": ["null", self.schema(ty, type_name)?], "default": null}))
    }

    /// The struct `A_B` and the field `B` of the struct `A` would otherwise define the same name.
    fn unique(&mut self, name: &str) -> String {
        let mut name = name.to_owned();
        while !self.records.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

fn record(full_name: &str, fields: Vec<Value>, (note, text): (&str, &str)) -> Value {
    let name = full_name.rsplit('.').next();
    json!({"type": "record", "name": name, "fields": fields, note: text})
}
