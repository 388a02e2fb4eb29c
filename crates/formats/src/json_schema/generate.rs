//! The JSON Schema that ksqlDB registers for a SQL type.

use freshet_data::Type;
use serde_json::{Map, Value, json};

pub fn generate(root: &Type) -> String {
    if let Type::Struct(_) = root { schema(root) } else { nullable(root) }.to_string()
}

fn nullable(ty: &Type) -> Value {
    json!({"oneOf": [{"type": "null"}, schema(ty)]})
}

fn object<'a>(fields: impl IntoIterator<Item = (&'a str, &'a Type)>) -> Value {
    let mut properties = Map::new();
    for (index, (name, ty)) in fields.into_iter().enumerate() {
        let choices = nullable(ty)["oneOf"].take();
        properties.insert(name.into(), json!({"connect.index": index, "oneOf": choices}));
    }
    json!({"type": "object", "properties": properties})
}

fn schema(ty: &Type) -> Value {
    let logical = |base: &str, class: &str, connect: &str| {
        let title = format!("org.apache.kafka.connect.data.{class}");
        json!({"type": base, "title": title, "connect.version": 1, "connect.type": connect})
    };
    match ty {
        // Any type would do for a column that is always NULL.
        Type::String | Type::Null => json!({"type": "string"}),
        Type::Boolean => json!({"type": "boolean"}),
        Type::Int => json!({"type": "integer", "connect.type": "int32"}),
        Type::BigInt => json!({"type": "integer", "connect.type": "int64"}),
        Type::Double => json!({"type": "number", "connect.type": "float64"}),
        Type::Bytes => json!({"type": "string", "connect.type": "bytes"}),
        Type::Date => logical("integer", "Date", "int32"),
        Type::Time => logical("integer", "Time", "int32"),
        Type::Timestamp => logical("integer", "Timestamp", "int64"),
        Type::AnyDecimal => logical("number", "Decimal", "bytes"),
        Type::Decimal { precision, scale } => {
            let mut decimal = schema(&Type::AnyDecimal);
            decimal["connect.parameters"] = json!({
                "scale": scale.to_string(), "connect.decimal.precision": precision.to_string()
            });
            decimal
        }
        Type::Array(item) => json!({"type": "array", "items": nullable(item)}),
        Type::Map(key, value) => {
            let entry = object([("key", &**key), ("value", &**value)]);
            json!({"type": "array", "connect.type": "map", "items": entry})
        }
        Type::Struct(fields) => object(fields.iter().map(|field| (field.name.as_str(), &field.ty))),
    }
}
