//! `CREATE STREAM` and `CREATE TABLE` over a topic or a file, and `ALTER`.

use freshet_data::Field;
use freshet_formats::{Encoding, Format, debezium};
use freshet_plan::{Envelope, Kind, Location, Relation, Role, Storage, WindowedKey, Writer};

use super::columns::Columns;
use super::encodings::{Encodings, Part};
use super::properties::{Owner, Properties};
use super::{
    Definition, Place, Planned, Planner, TopicRequest, check_kind, check_not_read_only, noun,
    timing, topic,
};
use crate::ast::{ColumnDef, CreateSource, Ident, RelationKind};
use crate::{Change, Code, Error, RelationEntry, Result, Setting};

impl Planner<'_> {
    pub fn create_source(&self, create: &CreateSource) -> Planned<Definition> {
        let CreateSource { name, or_replace, if_not_exists, read_only, .. } = create;
        let refuse = |message: &str| Error::new(Code::InvalidStatement, message).at(name.span);
        if *or_replace && *read_only {
            return Err(refuse("a SOURCE stream or table cannot be replaced").into());
        }
        let replaced = match self.place(name, create.kind, *or_replace, *if_not_exists)? {
            Place::Free => None,
            Place::Replaces(entry) => Some(entry),
            Place::Taken(nothing) => return Ok(*nothing),
        };
        let kind = if create.kind == RelationKind::Stream { Kind::Stream } else { Kind::Table };
        let properties = Properties(&create.properties);
        let file = properties.text("FILE")?;
        properties.check_names(file.map_or(Owner::TopicSource, |_| Owner::FileSource))?;

        let mut columns = Columns::default();
        columns.declare(&create.columns, kind, self.catalog)?;
        let envelope = envelope(properties, kind)?;
        let (mut storage, bounded) = match file {
            Some(path) => self.source_file(path, properties, &mut columns, envelope, replaced)?,
            None => (self.source_topic(name, kind, properties, &mut columns, envelope)?, false),
        };
        let window = windowed_key(properties)?;
        if columns.is_empty() {
            let hint = "List them after the name. Only files and the formats of a Schema Registry \
                        can supply their own.";
            return Err(refuse("no columns are given").hint(hint).into());
        }
        if columns.with_role(&Role::Key).is_empty() {
            if kind == Kind::Table {
                let hint =
                    "Mark the column that tells its rows apart, as in (id INT PRIMARY KEY, …).";
                return Err(refuse("a table needs a PRIMARY KEY").hint(hint).into());
            }
            if window.is_some() {
                return Err(refuse("a windowed source needs a KEY column").into());
            }
        }

        let (fields, roles) = columns.arrange(window.is_some());
        if file.is_some() {
            storage.value.fields = fields.clone();
            storage.value.validate().map_err(|why| properties.invalid("FILE", why))?;
        }
        let entry = RelationEntry {
            relation: Relation {
                id: replaced.map_or(self.catalog.next_relation_id(), |entry| entry.relation.id),
                name: name.name.clone(),
                timing: timing::of_source(properties, kind, &fields)?,
                kind,
                fields,
                roles,
                window,
                storage: Some(storage),
                writer: Writer::External,
            },
            statement: self.text.to_owned(),
            read_only: *read_only,
            topic: topic::options(properties, kind, window.is_some())?,
            sources: Vec::new(),
            bounded,
        };
        if let Some(old) = replaced {
            self.check_replacement(old, &entry, name)?;
        }
        let span = properties.span(&["KAFKA_TOPIC"]).unwrap_or(name.span);
        let topic = TopicRequest::of(&entry.relation, entry.topic, span);
        let message = if kind == Kind::Stream { "Stream created" } else { "Table created" };
        let changes = vec![Change::PutRelation(Box::new(entry))];
        Ok(Definition { topic, ..Definition::new(changes, message) })
    }

    /// The storage, whose encoding has no columns yet, and whether the files are complete.
    fn source_file(
        &self,
        path: &str,
        properties: Properties,
        columns: &mut Columns,
        envelope: Option<Envelope>,
        replaced: Option<&RelationEntry>,
    ) -> Result<(Storage, bool)> {
        let unreadable = |why| properties.invalid("FILE", why);
        if columns.reads_headers() {
            return Err(properties.invalid("FILE", "the rows of a file have no headers"));
        }
        let (path, value) = self.file(path, properties, Writer::External, replaced)?;
        if envelope.is_some() {
            check_holds_events(properties, value.format)?;
            if columns.with_role(&Role::Value).is_empty() {
                return Err(properties
                    .invalid("ENVELOPE", "a file of events supplies no columns")
                    .hint("List them after the table's name."));
            }
        }
        let charset = properties.text("ENCODING")?;
        let pipe = self.world.is_pipe(&path, charset).map_err(unreadable)?;
        if columns.with_role(&Role::Value).is_empty() && value.format != Format::Delimited {
            let span = properties.span(&["FILE"]).unwrap_or_default();
            for field in self.world.file_columns(&path, charset, &value).map_err(unreadable)? {
                if !columns.contains(&field.name) {
                    columns.push(field, Role::Value, span)?;
                }
            }
        }
        let growing = properties.flag("GROWING")?.unwrap_or(self.world.follows_files());
        let complete = !growing && !pipe;
        let location = Location::File { path, growing, charset: charset.map(str::to_owned) };
        Ok((Storage { location, key: None, value, envelope }, complete))
    }

    fn source_topic(
        &self,
        name: &Ident,
        kind: Kind,
        properties: Properties,
        columns: &mut Columns,
        envelope: Option<Envelope>,
    ) -> Planned<Storage> {
        let missing = |message: &str| Error::new(Code::InvalidProperty, message).at(name.span);
        let topic = properties.text("KAFKA_TOPIC")?.ok_or_else(|| {
            missing("the source does not say where its records are")
                .hint("Add WITH (KAFKA_TOPIC='…', VALUE_FORMAT='…') or WITH (FILE='…').")
        })?;
        topic::check_name(topic, properties.span(&["KAFKA_TOPIC"]).unwrap_or(name.span))?;
        let encodings =
            Encodings { planner: *self, properties, relation: &name.name, topic, span: name.span };
        let begin = |part: Part, implied: Option<Format>| {
            let format = part.stated_format(properties)?.or(implied).or(self.default_format(part));
            let format = format.ok_or_else(|| {
                let setting = Setting::VALUE_FORMAT.name;
                missing("VALUE_FORMAT is missing")
                    .hint(format!("Add VALUE_FORMAT='JSON' or another, or set '{setting}'."))
            })?;
            encodings.begin(part, format, None)
        };
        let value = begin(Part::Value, None)?;
        let mut key = begin(Part::Key, envelope.map(|_| value.format))?;
        if envelope.is_some() {
            check_holds_events(properties, value.format)?;
            // Debezium's key is a record even if it has one column.
            key.wrapped = holds_events(key.format);
        }
        // FORMAT='AVRO' on a stream whose records have no key is a natural thing to write.
        let key_optional = kind == Kind::Stream && !self.settings.ksqldb_semantics();
        let key_fields = declared_or_inferred(encodings, &key, columns, key_optional, None)?;
        let value_fields = declared_or_inferred(encodings, &value, columns, false, envelope)?;
        if envelope.is_some() {
            // The schemas are the producer's, so these columns need not fit any.
            let with = |encoding, fields| Encoding { fields, ..encoding };
            let (key, value) = (with(key, key_fields), with(value, value_fields));
            key.validate()
                .and(value.validate())
                .map_err(|why| properties.invalid("ENVELOPE", why))?;
            let location = Location::Topic(topic.to_owned());
            return Ok(Storage { location, key: Some(key), value, envelope });
        }
        Ok(Storage {
            location: Location::Topic(topic.to_owned()),
            key: Some(encodings.finish(key, key_fields)?),
            value: encodings.finish(value, value_fields)?,
            envelope: None,
        })
    }

    pub fn alter(
        &self,
        kind: RelationKind,
        name: &Ident,
        add: &[ColumnDef],
    ) -> Planned<Definition> {
        let old = self.catalog.entry(name)?;
        check_kind(old, kind, name)?;
        check_not_read_only(old, "alter", name)?;
        let refuse = |message: String| Error::new(Code::InvalidStatement, message).at(name.span);
        let mut entry = old.clone();
        let relation = &mut entry.relation;
        let mut columns = Columns::of(relation);
        columns.declare(add, relation.kind, self.catalog)?;
        let values = columns.with_role(&Role::Value);
        (relation.fields, relation.roles) = columns.arrange(relation.window.is_some());
        let (Writer::External, Some(storage)) = (relation.writer, &mut relation.storage) else {
            let error = refuse(format!("the columns of \"{name}\" come from its query"));
            return Err(error.hint("Use CREATE OR REPLACE … AS.").into());
        };
        storage.value.fields = if storage.key.is_some() { values } else { relation.fields.clone() };
        storage.value.validate().map_err(|why| refuse(why.0))?;
        self.check_replacement(old, &entry, name)?;
        entry.statement = format!("{}\n{}", old.statement, self.text);
        let message = format!("Altered the {} {name}", noun(kind));
        Ok(Definition::new(vec![Change::PutRelation(Box::new(entry))], message))
    }
}

/// The columns of a key or value. If none are declared, the registry's are added to `columns`.
fn declared_or_inferred(
    encodings: Encodings,
    encoding: &Encoding,
    columns: &mut Columns,
    optional: bool,
    envelope: Option<Envelope>,
) -> Planned<Vec<Field>> {
    let (part, role) =
        if encoding.is_key { (Part::Key, Role::Key) } else { (Part::Value, Role::Value) };
    let declared = columns.with_role(&role);
    if !declared.is_empty() && encoding.schema_id.is_some() {
        let name = part.property("SCHEMA_ID");
        let message = format!("{name} supplies the columns, so they cannot also be declared");
        return Err(encodings.properties.invalid(&name, message).into());
    }
    if !declared.is_empty() || !encoding.format.needs_registry() {
        return Ok(declared);
    }
    if optional && !encodings.has_schema(encoding)? {
        return Ok(declared);
    }
    let mut fields = encodings.registered_columns(encoding)?;
    if envelope.is_some() {
        let message = "the registered schema is not that of Debezium's events: it has no \"after\"";
        fields = debezium::row_columns(fields)
            .ok_or_else(|| encodings.properties.invalid("ENVELOPE", message))?;
        fields.retain(|field| !columns.contains(&field.name));
    }
    for field in &fields {
        columns.push(field.clone(), role.clone(), encodings.span)?;
    }
    Ok(fields)
}

fn windowed_key(properties: Properties) -> Result<Option<WindowedKey>> {
    let shape = properties.word("WINDOW_TYPE", &["TUMBLING", "HOPPING", "SESSION"])?;
    let wrong_size = |message: &str| Err(properties.invalid("WINDOW_SIZE", message));
    match (shape, properties.duration("WINDOW_SIZE")?) {
        (None, None) => Ok(None),
        (Some("SESSION"), None) => Ok(Some(WindowedKey::Session)),
        (None | Some("SESSION"), Some(_)) => {
            wrong_size("WINDOW_SIZE needs a WINDOW_TYPE of 'TUMBLING' or 'HOPPING'")
        }
        (Some(_), Some(0)) => wrong_size("WINDOW_SIZE must be above 0"),
        (Some("HOPPING"), Some(size)) => Ok(Some(WindowedKey::Hopping { size })),
        (Some(_), Some(size)) => Ok(Some(WindowedKey::Tumbling { size })),
        (Some(shape), None) => {
            let error = properties.invalid("WINDOW_TYPE", format!("{shape} windows need a size"));
            Err(error.hint("Add, for example, WINDOW_SIZE='10 SECONDS'."))
        }
    }
}

fn envelope(properties: Properties, kind: Kind) -> Result<Option<Envelope>> {
    let refuse = |message: String| Err(properties.invalid("ENVELOPE", message));
    match properties.word("ENVELOPE", &["debezium", "none"])? {
        None | Some("none") => Ok(None),
        Some(_) if kind == Kind::Stream => {
            refuse("Debezium's records change rows, so ENVELOPE applies to tables only".into())
        }
        Some(_) if properties.has("WRAP_SINGLE_VALUE") => {
            refuse("Debezium's events are records, so WRAP_SINGLE_VALUE does not apply".into())
        }
        Some(_) => Ok(Some(Envelope::Debezium)),
    }
}

fn holds_events(format: Format) -> bool {
    format == Format::Json || format.needs_registry()
}

fn check_holds_events(properties: Properties, format: Format) -> Result<()> {
    let message = format!("Debezium's records cannot be in the format {format}");
    holds_events(format).then_some(()).ok_or_else(|| properties.invalid("ENVELOPE", message))
}
