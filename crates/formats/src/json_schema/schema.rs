//! JSON Schemas as trees, with the SQL types that Kafka Connect's conventions give them.

use std::collections::HashSet;

use freshet_data::{Field, Type};
use serde_json::Value;

use crate::registry::document::{Budget, Document, decimal_type, parameter, parse_json};
use crate::registry::wire::Fault;

pub struct Node {
    pub nullable: bool,
    pub kind: Kind,
}

pub enum Kind {
    Scalar(Type),
    Array(Box<Node>),
    /// An object with any keys.
    Map(Box<Node>),
    /// A map as an array of `{key, value}`, with the types of both.
    Entries(Box<[Node; 2]>),
    Object(Vec<Property>),
    /// A choice of several types, or a type inside itself.
    Unsupported,
}

pub struct Property {
    pub name: String,
    /// The name as JSON text, with its colon.
    pub label: String,
    pub node: Node,
    /// Whether it has a SQL type, and so a place in a row.
    pub visible: bool,
    pub required: bool,
    /// As JSON text.
    pub default: Option<String>,
}

impl Node {
    pub fn sql_type(&self) -> Option<Type> {
        let typed = |own: &Property| Some(Field::new(&own.name, own.node.sql_type()?));
        match &self.kind {
            Kind::Scalar(ty) => Some(ty.clone()),
            Kind::Array(item) => item.sql_type().map(Type::array),
            Kind::Map(value) => Some(Type::map(Type::String, value.sql_type()?)),
            Kind::Entries(pair) => Some(Type::map(Type::String, pair[1].sql_type()?)),
            Kind::Object(all) => Some(Type::Struct(all.iter().filter_map(typed).collect())),
            Kind::Unsupported => None,
        }
    }
}

pub fn parse(document: &Document) -> Result<Node, Fault> {
    let imports =
        document.imports.iter().map(|(name, text)| Ok((name.as_str(), parse_json(text)?)));
    let imports = imports.collect::<Result<Vec<_>, Fault>>()?;
    let root = parse_json(&document.text)?;
    Parser { imports: &imports, open: vec![&root], budget: Budget::default() }.node(&root, &root, 0)
}

struct Parser<'a> {
    imports: &'a [(&'a str, Value)],
    /// The targets of the references that led to the schema being parsed.
    open: Vec<&'a Value>,
    budget: Budget,
}

impl<'a> Parser<'a> {
    /// `file` is the document that holds `schema`.
    fn node(&mut self, schema: &'a Value, file: &'a Value, depth: usize) -> Result<Node, Fault> {
        self.budget.spend(depth, 1)?;
        let depth = depth + 1;
        if let Some(reference) = schema["$ref"].as_str() {
            return self.follow(reference, file, depth);
        }
        let names =
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |all| all);
        let nullable = names.iter().any(|name| name == "null");
        let names: Vec<_> =
            names.iter().filter_map(Value::as_str).filter(|n| *n != "null").collect();
        let choices = schema["oneOf"].as_array().or(schema["anyOf"].as_array());
        let is_text = |value: &Value| value.is_string() || value.is_null();
        let kind = match (&names[..], choices) {
            ([], Some(choices)) => {
                let (nulls, others): (Vec<_>, Vec<_>) =
                    choices.iter().partition(|choice| choice["type"] == "null");
                let [only] = others[..] else { return Ok(unsupported()) };
                let node = self.node(only, file, depth)?;
                return Ok(Node { nullable: node.nullable || !nulls.is_empty(), ..node });
            }
            ([], _) if schema["allOf"].as_array().is_some_and(|parts| parts.len() == 1) => {
                return self.node(&schema["allOf"][0], file, depth);
            }
            ([], _) if schema["enum"].as_array().is_some_and(|all| all.iter().all(is_text)) => {
                Kind::Scalar(Type::String)
            }
            ([], _) if schema.get("properties").or(schema.get("allOf")).is_some() => {
                self.object(schema, file, depth)?
            }
            (["object"], _) => self.object(schema, file, depth)?,
            (["array"], _) if schema["connect.type"] == "map" => {
                let mut half = |name| self.node(&schema["items"]["properties"][name], file, depth);
                Kind::Entries(Box::new([half("key")?, half("value")?]))
            }
            (["array"], _) => Kind::Array(Box::new(self.node(&schema["items"], file, depth)?)),
            ([name], _) => scalar(name, schema)?.map_or(Kind::Unsupported, Kind::Scalar),
            _ => Kind::Unsupported,
        };
        Ok(Node { nullable, kind })
    }

    fn follow(&mut self, reference: &str, file: &'a Value, depth: usize) -> Result<Node, Fault> {
        let (name, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let imported = self.imports.iter().find(|(own, _)| *own == name).map(|(_, file)| file);
        let file = if name.is_empty() { Some(file) } else { imported };
        let (file, target) = (file.and_then(|file| Some((file, file.pointer(pointer)?))))
            .ok_or_else(|| format!("the schema refers to '{reference}', which is not defined"))?;
        if self.open.iter().any(|open| std::ptr::eq(*open, target)) {
            return Ok(unsupported());
        }
        self.open.push(target);
        let node = self.node(target, file, depth);
        self.open.pop();
        node
    }

    fn object(&mut self, schema: &'a Value, file: &'a Value, depth: usize) -> Result<Kind, Fault> {
        let values = &schema["additionalProperties"];
        if schema.get("properties").is_none() && values.is_object() {
            return Ok(Kind::Map(Box::new(self.node(values, file, depth)?)));
        }
        let mut properties = Vec::new();
        for part in schema["allOf"].as_array().into_iter().flatten() {
            if let Kind::Object(inherited) = self.node(part, file, depth)?.kind {
                properties.extend(inherited);
            }
        }
        let required = schema["required"].as_array().into_iter().flatten();
        let required: HashSet<_> = required.filter_map(Value::as_str).collect();
        let mut own: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
        own.sort_by_key(|(_, schema)| parameter(&schema["connect.index"]).unwrap_or(u32::MAX));
        for (name, schema) in own {
            let node = self.node(schema, file, depth)?;
            let default = schema.get("default").map(Value::to_string);
            self.budget.spend_text(name.len() + default.as_ref().map_or(0, String::len))?;
            properties.push(Property {
                name: name.clone(),
                label: format!("{}:", Value::from(name.as_str())),
                visible: node.sql_type().is_some(),
                node,
                required: required.contains(name.as_str()),
                default,
            });
        }
        let mut seen = HashSet::new();
        properties.retain(|property| seen.insert(property.name.clone()));
        Ok(Kind::Object(properties))
    }
}

fn unsupported() -> Node {
    Node { nullable: false, kind: Kind::Unsupported }
}

fn scalar(name: &str, schema: &Value) -> Result<Option<Type>, Fault> {
    let title = schema["title"].as_str().unwrap_or_default();
    let class = title.strip_prefix("org.apache.kafka.connect.data.");
    Ok(Some(match (name, schema["connect.type"].as_str(), class) {
        ("boolean", ..) => Type::Boolean,
        ("integer", _, Some("Date")) => Type::Date,
        ("integer", _, Some("Time")) => Type::Time,
        ("integer", _, Some("Timestamp")) => Type::Timestamp,
        ("integer" | "number", Some("int8" | "int16" | "int32"), _) => Type::Int,
        ("integer", ..) | ("number", Some("int64"), _) => Type::BigInt,
        ("number", _, Some("Decimal")) => {
            let given = |name| parameter(&schema["connect.parameters"][name]);
            decimal_type(given("connect.decimal.precision"), given("scale"))?
        }
        ("number", ..) => Type::Double,
        ("string", Some("bytes"), _) => Type::Bytes,
        ("string", ..) => Type::String,
        _ => return Ok(None),
    }))
}
