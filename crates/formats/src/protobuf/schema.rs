//! Protobuf messages as trees, with the SQL types that Kafka Connect's conventions give them.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_data::{Field as Column, Type};
use prost::Message as _;
use prost_types::field_descriptor_proto::{Label as ProtoLabel, Type as ProtoType};
use prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
};

use crate::registry::document::{Budget, Document, decimal_type};
use crate::registry::wire::Fault;

/// Which of a file's messages is meant.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    /// Indices, outermost first. With none, the first message.
    Path(&'a [usize]),
    Name(&'a str),
}

pub struct Root {
    pub message: Message,
    pub path: Vec<usize>,
}

#[derive(Clone)]
pub struct Message(pub Vec<Field>);

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub number: u32,
    pub label: Label,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    /// Absent means the default value.
    Plain,
    /// Absent means NULL.
    Optional,
    Required,
    Repeated,
    /// Repeated, with all items under one tag.
    Packed,
    /// Repeated messages of a key and a value.
    Map,
}

#[derive(Clone)]
pub enum Kind {
    Leaf(Leaf),
    Message(Message),
    /// A struct with a field for each member. The members stand in the enclosing message.
    Oneof(Message),
    /// A group, a message inside itself, or a type that the registry has built in.
    Unsupported,
}

/// What is a scalar in SQL.
#[derive(Clone)]
pub enum Leaf {
    Scalar(ProtoType),
    Enum(Vec<(i32, String)>),
    Wrapper(ProtoType),
    Timestamp,
    Date,
    Time,
    Decimal(Type),
}

impl Leaf {
    pub fn sql_type(&self) -> Type {
        use ProtoType::{Bool, Bytes, Double, Float, Int32, Sfixed32, Sint32};
        match self {
            Self::Scalar(scalar) | Self::Wrapper(scalar) => match scalar {
                Bool => Type::Boolean,
                Int32 | Sint32 | Sfixed32 => Type::Int,
                Float | Double => Type::Double,
                ProtoType::String => Type::String,
                Bytes => Type::Bytes,
                _ => Type::BigInt,
            },
            Self::Enum(_) => Type::String,
            Self::Timestamp => Type::Timestamp,
            Self::Date => Type::Date,
            Self::Time => Type::Time,
            Self::Decimal(ty) => ty.clone(),
        }
    }
}

impl Field {
    /// Whether it has a SQL type, and so a place in a row.
    #[inline]
    pub fn is_visible(&self) -> bool {
        match &self.kind {
            Kind::Message(entry) if self.label == Label::Map => {
                entry.0.iter().all(Self::is_visible)
            }
            kind => !matches!(kind, Kind::Unsupported),
        }
    }

    pub fn sql_type(&self) -> Option<Type> {
        let item = match &self.kind {
            Kind::Leaf(leaf) => leaf.sql_type(),
            Kind::Message(entry) if self.label == Label::Map && self.is_visible() => {
                return Some(Type::map(Type::String, entry.0[1].sql_type()?));
            }
            Kind::Message(inner) | Kind::Oneof(inner) if self.is_visible() => inner.sql_type(),
            _ => return None,
        };
        let repeated = matches!(self.label, Label::Repeated | Label::Packed);
        Some(if repeated { Type::array(item) } else { item })
    }
}

impl Message {
    pub fn sql_type(&self) -> Type {
        let typed = |field: &Field| Some(Column::new(&field.name, field.sql_type()?));
        Type::Struct(self.0.iter().filter_map(typed).collect())
    }
}

/// Messages of fixed shape that a schema may import without a reference.
const BUILT_IN: &str = r#"
    syntax = "proto3";
    package google.protobuf;
    message Duration { int64 seconds = 1; int32 nanos = 2; }
    message Any { string type_url = 1; bytes value = 2; }
    message FieldMask { repeated string paths = 1; }
    message Empty {}
"#;

/// Some clients register a compiled descriptor in base64, and not text.
fn parse_file(name: &str, text: &str) -> Result<FileDescriptorProto, Fault> {
    match BASE64_STANDARD.decode(text) {
        Ok(bytes) => FileDescriptorProto::decode(&bytes[..]).map_err(|error| error.to_string()),
        Err(_) => protox_parse::parse(name, text).map_err(|error| format!("{error:?}")),
    }
    .map_err(|why| format!("the schema is not valid Protobuf: {why}"))
}

pub fn parse(document: &Document, choice: Choice<'_>) -> Result<Root, Fault> {
    let imports = document.imports.iter().map(|(name, text)| (name.as_str(), text.as_str()));
    let texts = [("", BUILT_IN)].into_iter().chain(imports).chain([("schema", &*document.text)]);
    let files = texts.map(|(name, text)| parse_file(name, text)).collect::<Result<Vec<_>, _>>()?;
    let mut parser = Parser::default();
    for file in &files {
        let proto3 = file.syntax() == "proto3";
        parser.declare(file.package(), &file.message_type, &file.enum_type, proto3);
    }
    let main = files.last().expect("the schema itself");
    let (name, path) = choose(main, choice)?;
    Ok(Root { message: parser.message(&name)?, path })
}

fn join(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.into() } else { format!("{scope}.{name}") }
}

/// The full name of the chosen message, and its path.
fn choose(file: &FileDescriptorProto, choice: Choice<'_>) -> Result<(String, Vec<usize>), Fault> {
    let (mut name, mut path) = (file.package().to_owned(), Vec::new());
    let mut siblings = &file.message_type;
    let mut enter = |pick: &dyn Fn(usize, &str) -> bool| {
        let index = (0..siblings.len()).find(|&index| pick(index, siblings[index].name()))?;
        name = join(&name, siblings[index].name());
        siblings = &siblings[index].nested_type;
        path.push(index);
        Some(())
    };
    match choice {
        Choice::Path(steps) => (if steps.is_empty() { &[0] } else { steps })
            .iter()
            .try_for_each(|step| enter(&|index, _| index == *step))
            .ok_or_else(|| format!("the schema has no message at {steps:?}")),
        Choice::Name(full) => (full.strip_prefix(&format!("{}.", file.package())).unwrap_or(full))
            .split('.')
            .try_for_each(|step| enter(&|_, name| name == step))
            .ok_or_else(|| format!("the schema has no message named '{full}'")),
    }?;
    Ok((name, path))
}

#[derive(Default)]
struct Parser<'a> {
    /// Each with whether its file is proto3.
    messages: HashMap<String, (&'a DescriptorProto, bool)>,
    enums: HashMap<String, &'a EnumDescriptorProto>,
    /// The messages that enclose the field being parsed.
    open: Vec<String>,
    budget: Budget,
}

impl<'a> Parser<'a> {
    fn declare(
        &mut self,
        scope: &str,
        messages: &'a [DescriptorProto],
        enums: &'a [EnumDescriptorProto],
        proto3: bool,
    ) {
        self.enums.extend(enums.iter().map(|own| (join(scope, own.name()), own)));
        for message in messages {
            let name = join(scope, message.name());
            self.declare(&name, &message.nested_type, &message.enum_type, proto3);
            self.messages.insert(name, (message, proto3));
        }
    }

    /// As in Kafka Connect, each oneof comes first, named with its index.
    fn message(&mut self, name: &str) -> Result<Message, Fault> {
        let (message, proto3) = self.messages[name];
        self.budget.spend(2 * self.open.len(), 1 + message.field.len())?;
        self.budget.spend_text(message.oneof_decl.iter().map(|own| own.name().len() + 1).sum())?;
        self.open.push(name.into());
        let mut oneofs = vec![Vec::new(); message.oneof_decl.len()];
        let mut fields = Vec::new();
        for field in &message.field {
            let oneof = field.oneof_index.filter(|_| !field.proto3_optional());
            let group = oneof.and_then(|index| oneofs.get_mut(index as usize));
            group.unwrap_or(&mut fields).push(self.field(field, name, proto3)?);
        }
        self.open.pop();
        let oneofs = oneofs.into_iter().enumerate().filter(|(_, members)| !members.is_empty());
        let oneofs = oneofs.map(|(index, members)| Field {
            name: format!("{}_{index}", message.oneof_decl[index].name()),
            number: 0,
            label: Label::Optional,
            kind: Kind::Oneof(Message(members)),
        });
        Ok(Message(oneofs.chain(fields).collect()))
    }

    fn field(
        &mut self,
        field: &FieldDescriptorProto,
        scope: &str,
        proto3: bool,
    ) -> Result<Field, Fault> {
        self.budget.spend_text(field.name().len())?;
        let kind = match &field.type_name {
            _ if field.r#type() == ProtoType::Group => Kind::Unsupported,
            Some(name) => self.named(name, scope, field)?,
            None => Kind::Leaf(Leaf::Scalar(field.r#type())),
        };
        let counted =
            matches!(kind, Kind::Leaf(Leaf::Scalar(ProtoType::String | ProtoType::Bytes)));
        let scalar = matches!(kind, Kind::Leaf(Leaf::Scalar(_) | Leaf::Enum(_)));
        let is_entry = matches!(&kind, Kind::Message(pair)
            if field.type_name().ends_with("Entry")
                && pair.0.iter().map(|half| &half.name).eq(["key", "value"]));
        let label = match field.label() {
            ProtoLabel::Repeated if is_entry => Label::Map,
            ProtoLabel::Repeated if proto3 && scalar && !counted => Label::Packed,
            ProtoLabel::Repeated => Label::Repeated,
            ProtoLabel::Required => Label::Required,
            _ if proto3 && scalar && field.oneof_index.is_none() => Label::Plain,
            _ => Label::Optional,
        };
        Ok(Field { name: field.name().into(), number: field.number() as u32, label, kind })
    }

    /// Looks for a type from the innermost scope outwards.
    fn named(
        &mut self,
        name: &str,
        scope: &str,
        field: &FieldDescriptorProto,
    ) -> Result<Kind, Fault> {
        let (name, mut scope) = name.strip_prefix('.').map_or((name, scope), |name| (name, ""));
        loop {
            let full = join(scope, name);
            if let Some(leaf) = well_known(&full, field)? {
                return Ok(Kind::Leaf(leaf));
            } else if let Some(own) = self.enums.get(&full) {
                self.budget.spend(0, own.value.len())?;
                self.budget.spend_text(own.value.iter().map(|value| value.name().len()).sum())?;
                let symbols = own.value.iter().map(|value| (value.number(), value.name().into()));
                return Ok(Kind::Leaf(Leaf::Enum(symbols.collect())));
            } else if self.open.contains(&full) {
                return Ok(Kind::Unsupported);
            } else if self.messages.contains_key(&full) {
                return self.message(&full).map(Kind::Message);
            } else if scope.is_empty() && name.starts_with("google.") {
                return Ok(Kind::Unsupported);
            } else if scope.is_empty() {
                return Err(format!("the Protobuf type '{name}' is not defined"));
            }
            scope = scope.rsplit_once('.').map_or("", |(outer, _)| outer);
        }
    }
}

fn well_known(name: &str, field: &FieldDescriptorProto) -> Result<Option<Leaf>, Fault> {
    Ok(Some(match name {
        "google.protobuf.Timestamp" => Leaf::Timestamp,
        "google.type.Date" => Leaf::Date,
        "google.type.TimeOfDay" => Leaf::Time,
        "confluent.type.Decimal" => {
            Leaf::Decimal(decimal_type(parameter(field, "precision"), parameter(field, "scale"))?)
        }
        _ => {
            let wrapped =
                name.strip_prefix("google.protobuf.").and_then(|n| n.strip_suffix("Value"));
            let scalar = wrapped.map(|scalar| format!("TYPE_{}", scalar.to_uppercase()));
            let scalar = scalar.and_then(|scalar| ProtoType::from_str_name(&scalar));
            return Ok(scalar.filter(|scalar| *scalar != ProtoType::Enum).map(Leaf::Wrapper));
        }
    }))
}

/// Finds `{ key: "scale", value: "2" }`, in either order, in the option `(confluent.field_meta)`.
fn parameter(field: &FieldDescriptorProto, key: &str) -> Option<u32> {
    let options = field.options.iter().flat_map(|options| &options.uninterpreted_option);
    let mut pairs = options.flat_map(|option| option.aggregate_value().split(['{', '}']));
    let pair = pairs.find(|pair| pair.contains(&format!("\"{key}\"")))?;
    pair.split('"').find_map(|word| word.parse().ok())
}
