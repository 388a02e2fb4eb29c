//! Avro schemas as trees, with the SQL types that Kafka Connect's conventions give them.

use std::collections::HashMap;

use freshet_data::{Field, Type};
use serde_json::Value;

use super::write::encode_default;
use crate::registry::document::{Budget, Document, decimal_type, parameter, parse_json};
use crate::registry::wire::Fault;

pub struct Root {
    pub node: Node,
    /// What each [`Node::Recursive`] stands for.
    pub recursive: Vec<Node>,
}

#[derive(Clone)]
pub enum Node {
    Null,
    Scalar(Scalar),
    Array(Box<Node>),
    /// Holds a record of a key and a value: a map's bytes are those of an array of them.
    Map(Box<Node>),
    Record(Vec<Member>),
    Union(Vec<Member>),
    /// A record inside itself. SQL has no type for it, but it can be skipped.
    Recursive(usize),
}

#[derive(Clone)]
pub enum Scalar {
    Boolean,
    /// `INT`, `DATE` or `TIME`.
    Int(Type),
    /// `BIGINT` or `TIMESTAMP`.
    Long(Type),
    /// A timestamp with this many units in a millisecond. It is inferred as `BIGINT`.
    FineTimestamp(i64),
    Float,
    Double,
    String,
    Enum(Vec<String>),
    /// `BYTES` or `DECIMAL`, perhaps of a fixed size.
    Bytes(Type, Option<u32>),
}

/// A record's field or a union's branch.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub node: Node,
    /// Whether it has a SQL type, and so a place in a row.
    pub visible: bool,
    /// The encoded default value.
    pub default: Option<Vec<u8>>,
}

impl Member {
    fn new(name: &str, node: Node) -> Self {
        Self { name: name.into(), visible: node.is_visible(), node, default: None }
    }
}

impl Scalar {
    pub fn sql_type(&self) -> Type {
        match self {
            Self::Boolean => Type::Boolean,
            Self::Int(ty) | Self::Long(ty) | Self::Bytes(ty, _) => ty.clone(),
            Self::FineTimestamp(_) => Type::BigInt,
            Self::Float | Self::Double => Type::Double,
            Self::String | Self::Enum(_) => Type::String,
        }
    }
}

/// Whether a union stands for a struct with a field for each branch, not for one nullable value.
pub fn is_variant(branches: &[Member]) -> bool {
    branches.iter().filter(|branch| branch.visible).nth(1).is_some()
}

impl Node {
    fn is_visible(&self) -> bool {
        match self {
            Self::Null | Self::Recursive(_) => false,
            Self::Scalar(_) | Self::Record(_) => true,
            Self::Array(item) => item.is_visible(),
            Self::Map(entry) => {
                matches!(&**entry, Self::Record(pair) if pair.iter().all(|half| half.visible))
            }
            Self::Union(branches) => branches.iter().any(|branch| branch.visible),
        }
    }

    pub fn sql_type(&self) -> Option<Type> {
        let typed = |member: &Member| Some(Field::new(&member.name, member.node.sql_type()?));
        match self {
            Self::Null | Self::Recursive(_) => None,
            Self::Scalar(scalar) => Some(scalar.sql_type()),
            Self::Array(item) => item.sql_type().map(Type::array),
            Self::Map(entry) => match entry.sql_type()? {
                Type::Struct(mut pair) if pair.len() == 2 => {
                    Some(Type::map(Type::String, pair.pop()?.ty))
                }
                _ => None,
            },
            Self::Union(branches) if !is_variant(branches) => {
                branches.iter().find_map(|branch| branch.node.sql_type())
            }
            Self::Record(members) | Self::Union(members) => {
                Some(Type::Struct(members.iter().filter_map(typed).collect()))
            }
        }
    }

    /// Whether this is a record of a key and a value.
    pub fn is_entry(&self) -> bool {
        matches!(self, Self::Record(pair) if pair.iter().map(|half| &half.name).eq(["key", "value"]))
    }
}

pub fn parse(document: &Document) -> Result<Root, Fault> {
    let imports = document.imports.iter().map(|(_, text)| parse_json(text));
    let imports = imports.collect::<Result<Vec<_>, _>>()?;
    let schema = parse_json(&document.text)?;
    let mut parser = Parser::default();
    imports.iter().chain([&schema]).for_each(|schema| parser.declare(schema, ""));
    let node = parser.node(&schema, "", 0)?;
    let mut recursive = Vec::new();
    while let Some(name) = parser.recursive.get(recursive.len()).cloned() {
        recursive.push(parser.named(&name, "", 0)?);
    }
    Ok(Root { node, recursive })
}

#[derive(Default)]
struct Parser<'a> {
    definitions: HashMap<String, &'a Value>,
    /// The records that enclose the type being parsed.
    open: Vec<String>,
    recursive: Vec<String>,
    budget: Budget,
}

fn qualify(name: &str, namespace: &str) -> String {
    match name.contains('.') || namespace.is_empty() {
        true => name.trim_start_matches('.').into(),
        false => format!("{namespace}.{name}"),
    }
}

fn namespace_of(full_name: &str) -> &str {
    full_name.rsplit_once('.').map_or("", |(namespace, _)| namespace)
}

/// The full name of the record, enum or fixed that `schema` defines.
fn defined_name(schema: &Value, namespace: &str) -> Option<String> {
    matches!(schema["type"].as_str()?, "record" | "error" | "enum" | "fixed").then_some(())?;
    Some(qualify(schema["name"].as_str()?, schema["namespace"].as_str().unwrap_or(namespace)))
}

fn list<'a>(schema: &'a Value, key: &str) -> Result<&'a Vec<Value>, Fault> {
    schema[key].as_array().ok_or_else(|| format!("an Avro {} needs \"{key}\"", schema["type"]))
}

impl<'a> Parser<'a> {
    fn declare(&mut self, schema: &'a Value, namespace: &str) {
        let name = defined_name(schema, namespace);
        let namespace = name.as_deref().map_or(namespace, namespace_of);
        let fields = schema["fields"].as_array().into_iter().flatten().map(|field| &field["type"]);
        let inner = ["type", "items", "values"].into_iter().filter_map(|key| schema.get(key));
        for child in schema.as_array().into_iter().flatten().chain(fields).chain(inner) {
            self.declare(child, namespace);
        }
        self.definitions.extend(name.map(|name| (name, schema)));
    }

    fn node(&mut self, schema: &Value, namespace: &str, depth: usize) -> Result<Node, Fault> {
        self.budget.spend(depth, 1)?;
        if let Some(name) = defined_name(schema, namespace) {
            return self.definition(schema, name, depth);
        }
        if let Some(branches) = schema.as_array() {
            let branch = |schema: &Value| {
                let name = schema.as_str().or(schema["type"].as_str()).unwrap_or_default();
                let name = defined_name(schema, namespace).unwrap_or(name.into());
                let node = self.node(schema, namespace, depth + 1)?;
                Ok(Member::new(name.rsplit('.').next().unwrap_or(&name), node))
            };
            return branches.iter().map(branch).collect::<Result<_, _>>().map(Node::Union);
        }
        let Some(kind) = schema.as_str().or(schema["type"].as_str()) else {
            let inner = schema.get("type").ok_or("an Avro schema needs a \"type\"")?;
            return self.node(inner, namespace, depth + 1);
        };
        Ok(match kind {
            "null" => Node::Null,
            "array" => {
                let items = &schema["items"];
                let item = Box::new(self.node(items, namespace, depth + 1)?);
                let marked = self.is_connect_entry(items, namespace);
                if marked && item.is_entry() { Node::Map(item) } else { Node::Array(item) }
            }
            "map" => {
                let key = Member::new("key", Node::Scalar(Scalar::String));
                let value = self.node(&schema["values"], namespace, depth + 1)?;
                Node::Map(Box::new(Node::Record(vec![key, Member::new("value", value)])))
            }
            _ => match scalar(kind, schema)? {
                Some(scalar) => Node::Scalar(scalar),
                None => self.named(kind, namespace, depth)?,
            },
        })
    }

    fn lookup(&self, name: &str, namespace: &str) -> Option<(&String, &&'a Value)> {
        let find = |name: &str| self.definitions.get_key_value(name);
        find(&qualify(name, namespace)).or_else(|| find(name))
    }

    fn is_connect_entry(&self, items: &Value, namespace: &str) -> bool {
        let used = items.as_str().and_then(|name| self.lookup(name, namespace));
        let record = used.map_or(items, |(_, record)| *record);
        record["connect.internal.type"] == "MapEntry" || record["name"] == "MapEntry"
    }

    fn named(&mut self, name: &str, namespace: &str, depth: usize) -> Result<Node, Fault> {
        let unknown = || format!("the Avro type '{name}' is not defined");
        let (name, &schema) = self.lookup(name, namespace).ok_or_else(unknown)?;
        self.definition(schema, name.clone(), depth)
    }

    fn definition(&mut self, schema: &Value, name: String, depth: usize) -> Result<Node, Fault> {
        self.budget.spend_text(name.len())?;
        if schema["type"] == "fixed" {
            let size = parameter(&schema["size"]).ok_or("an Avro fixed needs a \"size\"")?;
            return Ok(Node::Scalar(bytes(schema, Some(size))?));
        }
        if schema["type"] == "enum" {
            let symbols = list(schema, "symbols")?;
            self.budget.spend(depth, symbols.len())?;
            self.budget.spend_text(symbols.iter().filter_map(Value::as_str).map(str::len).sum())?;
            let symbols = symbols.iter().map(|symbol| symbol.as_str().map(String::from));
            let symbols = symbols.collect::<Option<_>>().ok_or("a symbol must be a string")?;
            return Ok(Node::Scalar(Scalar::Enum(symbols)));
        }
        if self.open.contains(&name) {
            let known = self.recursive.iter().position(|known| *known == name);
            return Ok(Node::Recursive(known.unwrap_or_else(|| {
                self.recursive.push(name);
                self.recursive.len() - 1
            })));
        }
        self.open.push(name.clone());
        let mut members = Vec::new();
        for field in list(schema, "fields")? {
            let node = self.node(&field["type"], namespace_of(&name), depth + 1)?;
            let default = field.get("default").and_then(|value| encode_default(&node, value));
            let name = field["name"].as_str().ok_or("an Avro field needs a \"name\"")?;
            self.budget.spend_text(name.len() + default.as_ref().map_or(0, Vec::len))?;
            members.push(Member { default, ..Member::new(name, node) });
        }
        self.open.pop();
        Ok(Node::Record(members))
    }
}

/// The logical type, which old versions of Kafka Connect give only by a class's name.
fn logical_type(schema: &Value) -> &str {
    let class = schema["connect.name"].as_str().unwrap_or_default();
    match class.strip_prefix("org.apache.kafka.connect.data.") {
        Some("Date") => "date",
        Some("Time") => "time-millis",
        Some("Timestamp") => "timestamp-millis",
        Some("Decimal") => "decimal",
        _ => schema["logicalType"].as_str().unwrap_or_default(),
    }
}

fn scalar(kind: &str, schema: &Value) -> Result<Option<Scalar>, Fault> {
    Ok(Some(match (kind, logical_type(schema)) {
        ("boolean", _) => Scalar::Boolean,
        ("int", "date") => Scalar::Int(Type::Date),
        ("int", "time-millis") => Scalar::Int(Type::Time),
        ("int", _) => Scalar::Int(Type::Int),
        ("long", "timestamp-millis") => Scalar::Long(Type::Timestamp),
        ("long", "timestamp-micros" | "local-timestamp-micros") => Scalar::FineTimestamp(1000),
        ("long", "timestamp-nanos" | "local-timestamp-nanos") => Scalar::FineTimestamp(1_000_000),
        ("long", _) => Scalar::Long(Type::BigInt),
        ("float", _) => Scalar::Float,
        ("double", _) => Scalar::Double,
        ("string", _) => Scalar::String,
        ("bytes", _) => bytes(schema, None)?,
        _ => return Ok(None),
    }))
}

fn bytes(schema: &Value, size: Option<u32>) -> Result<Scalar, Fault> {
    if logical_type(schema) != "decimal" {
        return Ok(Scalar::Bytes(Type::Bytes, size));
    }
    let either = |own: &str, connect: &str| {
        parameter(&schema[own]).or(parameter(&schema["connect.parameters"][connect]))
    };
    let precision = either("precision", "connect.decimal.precision");
    Ok(Scalar::Bytes(decimal_type(precision, either("scale", "scale").or(Some(0)))?, size))
}
