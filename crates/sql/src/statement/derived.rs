//! `CREATE … AS SELECT`.

use std::collections::BTreeSet;

use freshet_data::Field;
use freshet_formats::{Encoding, Format};
use freshet_plan::{
    EventTime, Kind, Location, Query, QueryId, Relation, RelationId, Role, Step, Storage, Writer,
};

use super::columns::check_key;
use super::encodings::{Encodings, Part};
use super::properties::{Owner, Properties};
use super::{Definition, Place, Planned, Planner, TopicRequest, replace, timing, topic, ttl};
use crate::ast::{self, CreateAs, Ident, RelationKind};
use crate::query::{Persistent, Target, bind_persistent};
use crate::{Change, Code, Error, QueryEntry, RelationEntry, Result, Setting};

impl<'a> Planner<'a> {
    pub fn create_as(&self, create: &CreateAs) -> Planned<Definition> {
        let CreateAs { name, kind, .. } = create;
        let mut changes = Vec::new();
        let replaced = match self.place(name, *kind, create.or_replace, create.if_not_exists)? {
            Place::Free => None,
            // A view has no records that must stay valid: it is computed anew.
            Place::Replaces(entry) if *kind == RelationKind::View => {
                changes = self.removal(entry, name)?;
                None
            }
            Place::Replaces(entry) => Some(entry),
            Place::Taken(nothing) => return Ok(*nothing),
        };
        let properties = Properties(&create.properties);
        let file = properties.text("FILE")?;
        let (target, prefix, owner) =
            match (kind, file.map_or(Owner::TopicSink, |_| Owner::FileSink)) {
                (RelationKind::Stream, owner) => (Target::Stream, "CSAS", owner),
                (RelationKind::Table, owner) => (Target::Table, "CTAS", owner),
                (RelationKind::View, _) => (Target::View, "CMVAS", Owner::View),
            };
        properties.check_names(owner)?;

        let mut bound = bind_persistent(&create.query, target, self.catalog, self.settings)?;
        rename(&mut bound.plan.fields, &create.columns)?;
        let sources = self.entries(&bound.sources);
        if sources.iter().any(|source| source.relation.name == name.name) {
            let message = format!("\"{name}\" cannot be computed from itself");
            return Err(Error::new(Code::InvalidStatement, message).at(name.span).into());
        }
        let storage = match (target, file) {
            (Target::View, _) => None,
            (_, Some(path)) => Some(self.sink_file(path, properties, &bound, replaced)?),
            (_, None) => Some(self.sink_topic(create, &bound, &sources)?),
        };
        let kind = if target == Target::Stream { Kind::Stream } else { Kind::Table };
        ttl::limit_aggregates(properties, kind, &mut bound.plan)?;
        let entry = RelationEntry {
            relation: Relation {
                id: replaced.map_or(self.catalog.next_relation_id(), |entry| entry.relation.id),
                name: name.name.clone(),
                kind,
                fields: bound.plan.fields.clone(),
                roles: bound.roles.clone(),
                window: bound.window,
                storage,
                timing: timing::of_derived(properties, &sources, &bound.plan)?,
                writer: Writer::Query,
            },
            statement: self.text.to_owned(),
            read_only: false,
            topic: topic::options(properties, kind, bound.window.is_some())?,
            sources: bound.sources.clone(),
            bounded: sources.iter().all(|source| source.bounded),
        };
        if let Some(EventTime::Column { field, pattern }) =
            timing::timestamp_column(properties, &bound.plan.fields)?
        {
            let semantics = self.settings.semantics();
            let time = timing::expression(&bound.plan.fields, field, pattern.as_deref(), semantics)
                .map_err(|why| properties.invalid("TIMESTAMP", why))?;
            bound.plan = bound.plan.then(Step::SetTime(time));
        }

        let id =
            format!("{prefix}_{}_{}", name.name.to_uppercase(), self.catalog.next_query_number());
        let mut query = self.query_entry(id, bound, entry.relation.id, true);
        if let Some(old) = replaced {
            self.check_replacement(old, &entry, name)?;
            self.continue_query(old, &mut query, name)?;
        }
        let span = properties.span(&["KAFKA_TOPIC"]).unwrap_or(name.span);
        self.check_no_cycle(&entry.relation, &query.sources, name)?;
        let topic = TopicRequest::of(&entry.relation, entry.topic, span)
            .map(|request| request.derived_from(sources.first().copied()));
        let message = format!("Created query with ID {}", query.query.id.0);
        changes.extend([Change::PutRelation(Box::new(entry)), Change::PutQuery(Box::new(query))]);
        Ok(Definition { topic, ..Definition::new(changes, message) })
    }

    /// Makes `new` take the place of the query that fills `old`.
    fn continue_query(
        &self,
        old: &RelationEntry,
        new: &mut QueryEntry,
        name: &Ident,
    ) -> Result<()> {
        let Some(running) = self.catalog.defining_query(old.relation.id) else { return Ok(()) };
        if self.settings.ksqldb_semantics() && running.query.plan != new.query.plan {
            replace::check_plans(&running.query.plan, &new.query.plan, name)?;
        }
        new.query.id = running.query.id.clone();
        new.query.start = running.query.start;
        new.number = running.number;
        new.paused = running.paused;
        Ok(())
    }

    fn sink_file(
        &self,
        path: &str,
        properties: Properties,
        bound: &Persistent,
        replaced: Option<&RelationEntry>,
    ) -> Result<Storage> {
        let (path, mut value) = self.file(path, properties, Writer::Query, replaced)?;
        let location = Location::File { path, growing: false, charset: None };
        value.fields = bound.plan.fields.clone();
        value.validate().map_err(|why| properties.invalid("FILE", why))?;
        Ok(Storage { location, key: None, value, envelope: None })
    }

    fn sink_topic(
        &self,
        create: &CreateAs,
        bound: &Persistent,
        sources: &[&RelationEntry],
    ) -> Planned<Storage> {
        let (name, properties) = (&create.name, Properties(&create.properties));
        let topic = match properties.text("KAFKA_TOPIC")? {
            Some(topic) => topic.to_owned(),
            None => format!("{}{name}", self.settings.text(&Setting::TOPIC_PREFIX).unwrap_or("")),
        };
        topic::check_name(&topic, properties.span(&["KAFKA_TOPIC"]).unwrap_or(name.span))?;
        let encodings = Encodings {
            planner: *self,
            properties,
            relation: &name.name,
            topic: &topic,
            span: name.span,
        };
        let with_role = |wanted: Role| -> Vec<Field> {
            let columns = bound.plan.fields.iter().zip(&bound.roles);
            columns.filter(|(_, role)| **role == wanted).map(|(field, _)| field.clone()).collect()
        };
        let (keys, values) = (with_role(Role::Key), with_role(Role::Value));
        keys.iter().try_for_each(|field| check_key(field, create.query.span))?;

        // Files and views pass on no formats.
        let inherited = sources.first().and_then(|source| source.relation.storage.as_ref());
        let inherited = inherited.and_then(|storage| Some((storage.key.as_ref()?, &storage.value)));
        let (source_key, source_value) = inherited.unzip();
        let key_format = self.key_format(encodings, &create.query, &keys, source_key)?;
        let value_format = Part::Value.stated_format(properties)?;
        let value_format = value_format.or(source_value.map(|value| value.format));
        let value_format =
            value_format.or(self.default_format(Part::Value)).unwrap_or(Format::Json);

        let key = encodings.finish(encodings.begin(Part::Key, key_format, source_key)?, keys)?;
        let value = encodings.begin(Part::Value, value_format, source_value)?;
        let value = encodings.finish(value, values)?;
        Ok(Storage { location: Location::Topic(topic), key: Some(key), value, envelope: None })
    }

    fn key_format(
        &self,
        encodings: Encodings,
        query: &ast::Query,
        keys: &[Field],
        source: Option<&Encoding>,
    ) -> Result<Format> {
        let stated = Part::Key.stated_format(encodings.properties)?;
        if partitions_by_null(query) {
            if stated.is_some_and(|format| format != Format::None) {
                let message = "PARTITION BY NULL leaves no key to give a format to".to_owned();
                return Err(encodings.refuse(Part::Key, message).hint("Use VALUE_FORMAT alone."));
            }
            return Ok(Format::None);
        }
        if let Some(format) = stated {
            return Ok(format);
        }
        let inherited = source.map(|key| key.format);
        let inherited = inherited.filter(|format| *format != Format::None || keys.is_empty());
        let format = inherited.or(self.default_format(Part::Key)).unwrap_or(Format::Kafka);
        let fits = Encoding::key(format, keys.to_vec()).validate().is_ok();
        let must_inherit = self.settings.ksqldb_semantics() && source.is_some();
        Ok(if fits || must_inherit { format } else { Format::Json })
    }

    pub(super) fn entries(&self, ids: &[RelationId]) -> Vec<&'a RelationEntry> {
        ids.iter().filter_map(|id| self.catalog.get(*id)).collect()
    }

    pub(super) fn query_entry(
        &self,
        id: String,
        bound: Persistent,
        target: RelationId,
        defines_target: bool,
    ) -> QueryEntry {
        let Persistent { plan, keeps_key, sources, .. } = bound;
        let start = self.settings.start();
        QueryEntry {
            query: Query { id: QueryId(id), plan, target, defines_target, keeps_key, start },
            number: self.catalog.next_query_number(),
            statement: self.text.to_owned(),
            sources,
            paused: false,
        }
    }

    /// Refuses a query whose output would come back to it as input, and so never end.
    pub(super) fn check_no_cycle(
        &self,
        target: &Relation,
        sources: &[RelationId],
        name: &Ident,
    ) -> Result<()> {
        let mut reached: BTreeSet<_> = self.sharing_records(target).collect();
        let mut pending: Vec<_> = reached.iter().copied().collect();
        while let Some(id) = pending.pop() {
            if let Some(source) = self.catalog.get(id).filter(|_| sources.contains(&id)) {
                let source = &source.relation.name;
                let message =
                    format!("what this writes to \"{name}\" it would read again from \"{source}\"");
                return Err(Error::new(Code::InvalidStatement, message).at(name.span));
            }
            let fed = self.catalog.readers(id).filter_map(|e| self.catalog.get(e.query.target));
            let fed = fed.flat_map(|entry| self.sharing_records(&entry.relation));
            pending.extend(fed.filter(|id| reached.insert(*id)));
        }
        Ok(())
    }

    /// The relations in the catalog that see what is written to `written`.
    fn sharing_records(&self, written: &Relation) -> impl Iterator<Item = RelationId> {
        let all = self.catalog.entries().map(|entry| &entry.relation);
        let topic = written.topic();
        all.filter(move |other| other.id == written.id || topic.is_some() && other.topic() == topic)
            .map(|other| other.id)
    }
}

fn partitions_by_null(query: &ast::Query) -> bool {
    let ast::QueryBody::Select(select) = &query.body else { return false };
    select.partition_by.iter().any(|key| key.kind == ast::ExprKind::Literal(ast::Literal::Null))
}

/// Gives a view's first columns the names in its column list.
fn rename(fields: &mut [Field], names: &[Ident]) -> Result<()> {
    if let Some(extra) = names.get(fields.len()) {
        let message = format!("the query has no column left to be named \"{extra}\"");
        return Err(Error::new(Code::InvalidStatement, message).at(extra.span));
    }
    let mut taken: BTreeSet<_> = fields[names.len()..].iter().map(|f| f.name.clone()).collect();
    for (field, name) in fields.iter_mut().zip(names) {
        if !taken.insert(name.name.clone()) {
            let message = format!("two columns are named \"{name}\"");
            return Err(Error::new(Code::DuplicateColumn, message).at(name.span));
        }
        field.name = name.name.clone();
    }
    Ok(())
}
