//! A parsed schema of any of the three languages, and the columns that it stands for.
//!
//! Invariant: a layout's writer gets values of the layout's own SQL type, perhaps without the last
//! columns. Writers therefore follow the schema alone and need no plan.

use freshet_data::{Field, Type};

use super::document::Document;
use super::wire::Fault;
use super::{Registry, RegistryError, Schema, SchemaKind};
use crate::protobuf::Choice;
use crate::{Decoder, Encoder, Encoding, Format, avro, json_schema, protobuf};

pub enum Layout {
    Avro(avro::Root),
    Protobuf(protobuf::Root),
    Json(json_schema::Node),
}

impl SchemaKind {
    /// The language of a format's schemas.
    pub fn of(format: Format) -> Option<Self> {
        match format {
            Format::Avro => Some(Self::Avro),
            Format::Protobuf | Format::ProtobufNoSr => Some(Self::Protobuf),
            Format::JsonSr => Some(Self::Json),
            _ => None,
        }
    }
}

impl Layout {
    fn parse(kind: SchemaKind, document: &Document, choice: Choice<'_>) -> Result<Self, Fault> {
        match kind {
            SchemaKind::Avro => avro::parse(document).map(Self::Avro),
            SchemaKind::Protobuf => protobuf::parse(document, choice).map(Self::Protobuf),
            SchemaKind::Json => json_schema::parse(document).map(Self::Json),
        }
    }

    pub fn load(
        format: Format,
        schema: Schema,
        choice: Choice<'_>,
        registry: &dyn Registry,
    ) -> Result<Self, RegistryError> {
        let kind = schema.kind;
        if SchemaKind::of(format) != Some(kind) {
            let why = format!("the format is {format}, but the registered schema is {kind:?}");
            return Err(RegistryError::Refused(why));
        }
        let document = Document::fetch(schema, registry)?;
        Self::parse(kind, &document, choice).map_err(RegistryError::Refused)
    }

    /// The schema that ksqlDB makes for these columns, and its layout.
    pub fn generate(encoding: &Encoding) -> Result<(Schema, Self), Fault> {
        let root = root_type(encoding);
        let name = encoding.full_name.as_deref().map(str::trim);
        let format = encoding.format;
        let kind = SchemaKind::of(format).ok_or(format!("the {format} format has no schemas"))?;
        let generated = || {
            let text = match kind {
                SchemaKind::Avro => avro::generate(&root, name),
                SchemaKind::Protobuf => protobuf::generate(&root, name, encoding.nullable),
                SchemaKind::Json => Ok(json_schema::generate(&root)),
            }?;
            let layout = Self::parse(kind, &Document::alone(text.clone()), Choice::Path(&[]))?;
            Ok((Schema { kind, text, references: Vec::new() }, layout))
        };
        generated().map_err(|why: Fault| format!("Schema is not compatible with {kind:?}: {why}"))
    }

    /// The type of a whole payload, with names as the schema spells them.
    pub fn sql_type(&self) -> Result<Type, Fault> {
        match self {
            Self::Avro(root) => root.node.sql_type(),
            Self::Protobuf(root) => Some(root.message.sql_type()),
            Self::Json(node) => node.sql_type(),
        }
        .ok_or_else(|| "no SQL type fits the schema".into())
    }

    /// The columns of a payload that is a record or, if not `wrapped`, one bare value.
    pub fn columns(&self, wrapped: bool, is_key: bool) -> Result<Vec<Field>, Fault> {
        match self.sql_type()? {
            ty if !wrapped => Ok(vec![Field::new(if is_key { "ROWKEY" } else { "ROWVAL" }, ty)]),
            Type::Struct(fields) if fields.is_empty() => {
                Err("the schema has no field of a type that SQL supports".into())
            }
            Type::Struct(fields) => Ok(fields),
            ty => Err(format!(
                "the schema is a bare {ty}, not a record. Set WRAP_SINGLE_VALUE=false to read it"
            )),
        }
    }

    pub fn reader(self, encoding: &Encoding, wanted: &[usize]) -> Result<Box<dyn Decoder>, Fault> {
        Ok(match self {
            Self::Avro(root) => Box::new(avro::Reader::new(root, encoding, wanted)?),
            Self::Protobuf(root) => {
                Box::new(protobuf::Reader::new(&root.message, encoding, wanted))
            }
            Self::Json(root) => json_schema::reader(&root, encoding, wanted),
        })
    }

    pub fn writer(self, bare: bool) -> Box<dyn Encoder> {
        match self {
            Self::Avro(root) => Box::new(avro::Writer { node: root.node, bare }),
            Self::Protobuf(root) => Box::new(protobuf::Writer { message: root.message, bare }),
            Self::Json(node) => Box::new(json_schema::Writer::new(node, bare)),
        }
    }
}

/// The type of a whole payload of this encoding.
pub fn root_type(encoding: &Encoding) -> Type {
    match encoding.is_bare() {
        true => encoding.fields[0].ty.clone(),
        false => Type::Struct(encoding.fields.clone()),
    }
}

pub fn unknown_id(id: u32) -> String {
    format!("the schema registry has no schema with id {id}")
}

pub fn schema_by_id(id: u32, registry: &dyn Registry) -> Result<Schema, RegistryError> {
    registry.schema(id)?.ok_or_else(|| RegistryError::Refused(unknown_id(id)))
}

pub fn subject_of(encoding: &Encoding) -> Result<&str, RegistryError> {
    let format = encoding.format;
    let missing = || RegistryError::Refused(format!("the {format} format needs a topic"));
    encoding.subject.as_deref().ok_or_else(missing)
}

/// The layout of a registered schema that holds the encoding's message.
pub fn named(
    encoding: &Encoding,
    schema: Schema,
    registry: &dyn Registry,
) -> Result<Layout, RegistryError> {
    let name = encoding.full_name.as_deref().map(str::trim);
    Layout::load(encoding.format, schema, name.map_or(Choice::Path(&[]), Choice::Name), registry)
}

/// The id and layout to write rows with: those stated, or generated and registered.
pub fn for_writing(
    encoding: &Encoding,
    registry: &dyn Registry,
) -> Result<(u32, Layout), RegistryError> {
    let Some(id) = encoding.schema_id else {
        let (schema, layout) = Layout::generate(encoding).map_err(RegistryError::Refused)?;
        return Ok((registry.register(subject_of(encoding)?, &schema)?, layout));
    };
    let layout = named(encoding, schema_by_id(id, registry)?, registry)?;
    check_fit(encoding, id, &layout).map_err(RegistryError::Refused)?;
    Ok((id, layout))
}

/// The schema must start with the encoding's columns. A bare column's name is not written.
fn check_fit(encoding: &Encoding, id: u32, layout: &Layout) -> Result<(), Fault> {
    let bare = encoding.is_bare();
    let columns = layout.columns(!bare, encoding.is_key)?;
    let fits = |index: usize, field: &Field| {
        columns.get(index).is_some_and(|own| own.ty == field.ty && (bare || own.name == field.name))
    };
    let fields = encoding.fields.iter().enumerate();
    let unfit: Vec<_> = fields.filter(|(i, f)| !fits(*i, f)).map(|(_, f)| f.to_string()).collect();
    if unfit.is_empty() {
        return Ok(());
    }
    Err(format!(
        "The following {} columns are changed, missing or reordered: [{}]. Schema {id} has [{}]",
        if encoding.is_key { "key" } else { "value" },
        unfit.join(", "),
        columns.iter().map(Field::to_string).collect::<Vec<_>>().join(", ")
    ))
}
