//! The topics and schemas that exist before a test's first statement.

use freshet_connectors::log::{Log, TopicSpec};
use freshet_formats::Format;
use freshet_formats::registry::{EmbeddedRegistry, SchemaKind, register_spelled, subject};
use freshet_sql::ast::{Literal, Property, Statement};
use freshet_sql::{StatementText, Variables, parse_statement};

use super::files::Topic;
use crate::failure::{Failure, Result};

pub fn create(
    topic: &Topic,
    statements: &[StatementText<'_>],
    log: &dyn Log,
    registry: &EmbeddedRegistry,
) -> Result<()> {
    let Topic { name, partitions, replicas, .. } = topic;
    let blame = |why: &dyn std::fmt::Display| Failure::failed(format_args!("topic {name}: {why}"));
    if log.describe(name)?.is_none() {
        let spec = TopicSpec { partitions: *partitions, replicas: *replicas, ..Default::default() };
        log.create(name, &spec)?;
    }
    let key = (&topic.key_format, topic.key_schema_id, &topic.key_schema_references);
    let value = (&topic.value_format, topic.value_schema_id, &topic.value_schema_references);
    for (is_key, schema, (format, id, references)) in
        [(true, &topic.key_schema, key), (false, &topic.value_schema, value)]
    {
        let Some(schema) = schema else { continue };
        let format = format.clone().or_else(|| stated_format(name, is_key, statements));
        let format = format.ok_or_else(|| blame(&"a schema needs a keyFormat or valueFormat"))?;
        let kind = match format.parse().map_err(|why| blame(&why))? {
            Format::Avro => SchemaKind::Avro,
            Format::Protobuf | Format::ProtobufNoSr => SchemaKind::Protobuf,
            Format::Json | Format::JsonSr => SchemaKind::Json,
            other => return Err(blame(&format_args!("the {other} format has no schemas"))),
        };
        register_spelled(registry, &subject(name, is_key), kind, schema, references, id)
            .map_err(|why| blame(&why))?;
    }
    Ok(())
}

/// The format that a statement gives the topic or else, since queries inherit theirs, any topic.
fn stated_format(topic: &str, is_key: bool, statements: &[StatementText<'_>]) -> Option<String> {
    let formats = statements.iter().filter_map(|&text| {
        let properties = match parse_statement(text, &Variables::default()).ok()? {
            Statement::CreateSource(create) => create.properties,
            Statement::CreateAs(create) => create.properties,
            _ => return None,
        };
        let get = |wanted: &str| {
            properties.iter().find_map(|Property { name, value }| match &value.value {
                Literal::String(text) if name.name == wanted => Some(text.clone()),
                _ => None,
            })
        };
        let format = get(if is_key { "KEY_FORMAT" } else { "VALUE_FORMAT" });
        Some((get("KAFKA_TOPIC"), format.or_else(|| get("FORMAT"))?))
    });
    formats.min_by_key(|(named, _)| named.as_deref() != Some(topic)).map(|(_, format)| format)
}
