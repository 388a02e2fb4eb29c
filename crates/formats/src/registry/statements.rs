//! What `CREATE` asks of the registry. Each call takes an [`Encoding`] whose `subject` is set.

use std::collections::HashSet;

use freshet_data::{Field, Type};

use super::layout::{self, Layout};
use super::{Registry, RegistryError};
use crate::{Encoding, Format, avro};

/// The columns of the encoding's `schema_id`, in their own case, or else of its subject's latest
/// schema, in upper case. Unless `wrapped`, that is one column: `ROWKEY` or `ROWVAL`. The
/// encoding's own fields are ignored.
pub fn infer_columns(
    encoding: &Encoding,
    registry: &dyn Registry,
) -> Result<Vec<Field>, RegistryError> {
    let schema = match encoding.schema_id {
        Some(id) => layout::schema_by_id(id, registry)?,
        None => {
            let subject = layout::subject_of(encoding)?;
            let absent = || {
                RegistryError::Refused(format!(
                    "Schema for message {} does not exist in the Schema Registry: there is no \
                     subject '{subject}'. Register a schema, or declare the columns",
                    if encoding.is_key { "keys" } else { "values" }
                ))
            };
            registry.version(subject, None)?.ok_or_else(absent)?.schema
        }
    };
    let layout = layout::named(encoding, schema, registry)?;
    let mut columns =
        layout.columns(encoding.wrapped, encoding.is_key).map_err(RegistryError::Refused)?;
    if encoding.schema_id.is_none() {
        upper_case_fields(&mut columns)?;
    }
    Ok(columns)
}

fn upper_case_fields(fields: &mut [Field]) -> Result<(), RegistryError> {
    let mut seen = HashSet::new();
    for Field { name, ty } in fields {
        *name = name.to_uppercase();
        if !seen.insert(name.clone()) {
            return Err(RegistryError::Refused(format!(
                "two fields of the schema are both {name} in upper case. Give the schema's id, \
                 which keeps their case"
            )));
        }
        let mut inner = ty;
        while let Type::Array(item) | Type::Map(_, item) = inner {
            inner = item;
        }
        if let Type::Struct(fields) = inner {
            upper_case_fields(fields)?;
        }
    }
    Ok(())
}

/// Refuses columns that the encoding's schema, stated or generated, cannot hold. It changes
/// nothing in the registry, and accepts any format that has no schemas.
pub fn check_schema(
    encoding: &Encoding,
    registry: Option<&dyn Registry>,
) -> Result<(), RegistryError> {
    let format = encoding.format;
    if encoding.fields.is_empty() || !(format.needs_registry() || format.is_protobuf()) {
        return Ok(());
    }
    match registry {
        None if format.needs_registry() => Err(RegistryError::Refused(no_registry(format))),
        Some(registry) if encoding.schema_id.is_some() => {
            layout::for_writing(encoding, registry).map(drop)
        }
        _ => Layout::generate(encoding).map(drop).map_err(RegistryError::Refused),
    }
}

pub(super) fn no_registry(format: Format) -> String {
    format!("the {format} format needs a schema registry: set 'ksql.schema.registry.url'")
}

/// For `CREATE` over a topic: registers the schema if the subject has none yet.
pub fn register_source(encoding: &Encoding, registry: &dyn Registry) -> Result<(), RegistryError> {
    if has_subject(encoding) && registry.version(layout::subject_of(encoding)?, None)?.is_none() {
        register_sink(encoding, registry)?;
    }
    Ok(())
}

/// For `CREATE … AS`: adds the schema to the subject, which the registry may find incompatible.
pub fn register_sink(encoding: &Encoding, registry: &dyn Registry) -> Result<(), RegistryError> {
    if has_subject(encoding) {
        let (id, _) = layout::for_writing(encoding, registry)?;
        if encoding.schema_id.is_some() {
            let schema = layout::schema_by_id(id, registry)?;
            registry.register(layout::subject_of(encoding)?, &schema)?;
        }
    }
    Ok(())
}

fn has_subject(encoding: &Encoding) -> bool {
    encoding.format.needs_registry() && !encoding.fields.is_empty()
}

/// Gives an Avro key with no stated name the one that ksqlDB does: `OrderLogKey` for `ORDER_LOG`.
pub fn name_key_record(key: &mut Encoding, relation: &str) {
    if key.format == Format::Avro && key.full_name.is_none() {
        key.full_name = Some(avro::key_record_name(relation));
    }
}
