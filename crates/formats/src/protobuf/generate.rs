//! The proto3 schema that ksqlDB registers for a struct.

use std::collections::BTreeSet;

use freshet_data::{Field, Type};

use crate::Nullable;
use crate::registry::document::check_name;
use crate::registry::wire::Fault;

pub fn generate(
    root: &Type,
    full_name: Option<&str>,
    nullable: Option<Nullable>,
) -> Result<String, Fault> {
    let Type::Struct(fields) = root else {
        return Err(format!("a message cannot be a bare {root}. Put the column in a STRUCT"));
    };
    let mut generator = Generator { nullable, imports: BTreeSet::new(), messages: 0 };
    let full_name = full_name.map_or_else(|| generator.next_name(), String::from);
    full_name.split('.').try_for_each(check_name)?;
    let (package, name) = match full_name.rsplit_once('.') {
        Some((package, name)) => (format!("package {package};\n"), name),
        None => (String::new(), full_name.as_str()),
    };
    let message = generator.message(name, fields, "")?;
    let mut imports: String =
        generator.imports.iter().map(|file| format!("import \"{file}.proto\";\n")).collect();
    if !imports.is_empty() {
        imports.push('\n');
    }
    Ok(format!("syntax = \"proto3\";\n{package}\n{imports}{message}"))
}

struct Generator {
    nullable: Option<Nullable>,
    imports: BTreeSet<&'static str>,
    messages: usize,
}

impl Generator {
    fn next_name(&mut self) -> String {
        self.messages += 1;
        format!("ConnectDefault{}", self.messages)
    }

    fn message(&mut self, name: &str, fields: &[Field], indent: &str) -> Result<String, Fault> {
        let inner = format!("{indent}  ");
        let (mut lines, mut nested) = (String::new(), String::new());
        // Protobuf keeps the numbers from 19000 to 19999 for itself.
        for (Field { name, ty }, number) in fields.iter().zip((1..19_000).chain(20_000..)) {
            check_name(name)?;
            let (label, item) = match ty {
                Type::Array(item) if matches!(**item, Type::Array(_) | Type::Map(..)) => {
                    return Err(format!("{name} is {ty}, but an array cannot hold arrays or maps"));
                }
                Type::Array(item) => ("repeated ", &**item),
                Type::Map(..) => ("repeated ", ty),
                _ if self.nullable == Some(Nullable::Optional) => ("optional ", ty),
                _ => ("", ty),
            };
            let type_name = self.type_name(item, &inner, &mut nested)?;
            let options = self.options(item);
            lines += &format!("{inner}{label}{type_name} {name} = {number}{options};\n");
        }
        let gap = if nested.is_empty() { "" } else { "\n" };
        Ok(format!("{indent}message {name} {{\n{lines}{gap}{nested}{indent}}}\n"))
    }

    /// Adds the message that the type needs, if any, to `nested`.
    fn type_name(&mut self, ty: &Type, indent: &str, nested: &mut String) -> Result<String, Fault> {
        let (scalar, wrapper) = match ty {
            Type::Boolean => ("bool", "Bool"),
            Type::Int => ("int32", "Int32"),
            Type::BigInt => ("int64", "Int64"),
            Type::Double => ("double", "Double"),
            Type::String => ("string", "String"),
            Type::Bytes => ("bytes", "Bytes"),
            Type::Date => return Ok(self.import("google/type/date", "google.type.Date")),
            Type::Time => return Ok(self.import("google/type/timeofday", "google.type.TimeOfDay")),
            Type::Timestamp => {
                return Ok(self.import("google/protobuf/timestamp", "google.protobuf.Timestamp"));
            }
            Type::Decimal { .. } | Type::AnyDecimal => {
                return Ok(self.import("confluent/type/decimal", "confluent.type.Decimal"));
            }
            Type::Struct(fields) => {
                let name = self.next_name();
                *nested += &self.message(&name, fields, indent)?;
                return Ok(name);
            }
            Type::Map(key, value) => {
                let name = self.next_name() + "Entry";
                let pair =
                    [Field::new("key", (**key).clone()), Field::new("value", (**value).clone())];
                *nested += &self.message(&name, &pair, indent)?;
                return Ok(name);
            }
            Type::Array(_) | Type::Null => return Err("a NULL needs a type: CAST it".into()),
        };
        Ok(match self.nullable {
            Some(Nullable::Wrapper) => {
                self.import("google/protobuf/wrappers", &format!("google.protobuf.{wrapper}Value"))
            }
            _ => scalar.into(),
        })
    }

    fn import(&mut self, file: &'static str, name: &str) -> String {
        self.imports.insert(file);
        name.into()
    }

    fn options(&mut self, ty: &Type) -> String {
        let Type::Decimal { precision, scale } = ty else { return String::new() };
        self.imports.insert("confluent/meta");
        format!(
            " [(confluent.field_meta) = {{ params: [{{ key: \"precision\", value: \"{precision}\" }}, \
             {{ key: \"scale\", value: \"{scale}\" }}] }}]"
        )
    }
}
