//! `DROP`, `TERMINATE`, `PAUSE` and `RESUME`.

use freshet_formats::Encoding;

use super::{Definition, Planned, Planner, check_kind, check_not_read_only, noun, unless};
use crate::ast::{Ident, QueryAction, RelationKind};
use crate::{Catalog, Change, Code, Error, QueryEntry, RelationEntry, Result};

impl Planner<'_> {
    pub fn drop_relation(
        &self,
        kind: RelationKind,
        name: &Ident,
        if_exists: bool,
        delete_topic: bool,
    ) -> Planned<Definition> {
        let entry = match self.catalog.entry(name) {
            Ok(entry) => entry,
            Err(error) => return unless(if_exists, error),
        };
        check_kind(entry, kind, name)?;
        let message = format!("Dropped the {} {name}", noun(kind));
        Ok(Definition {
            delete_topic: delete_topic.then(|| self.own_topic(entry, name)).transpose()?,
            ..Definition::new(self.removal(entry, name)?, message)
        })
    }

    /// The changes that remove a relation and the query that defines it, if nothing else uses it.
    pub(super) fn removal(&self, entry: &RelationEntry, name: &Ident) -> Result<Vec<Change>> {
        let id = entry.relation.id;
        if id == Catalog::PROCESSING_LOG {
            check_not_read_only(entry, "drop", name)?;
        }
        let in_use = |by: String, hint: &str| {
            let message = format!("cannot drop \"{name}\": {by}");
            Err(Error::new(Code::InUse, message).at(name.span).hint(hint))
        };
        let dependents: Vec<_> = self.catalog.dependents(id).map(|e| &*e.relation.name).collect();
        if !dependents.is_empty() {
            let by = format!("it is a source of {}", dependents.join(", "));
            return in_use(by, "Drop those first.");
        }
        let inserters = self.catalog.writers(id).filter(|entry| !entry.query.defines_target);
        let users: Vec<_> =
            self.catalog.readers(id).chain(inserters).map(|entry| &*entry.query.id.0).collect();
        if !users.is_empty() {
            return in_use(format!("it is used by {}", users.join(", ")), "TERMINATE those first.");
        }
        let query = self.catalog.defining_query(id);
        let stop = query.map(|entry| Change::DropQuery(entry.query.id.clone()));
        Ok(stop.into_iter().chain([Change::DropRelation(id)]).collect())
    }

    /// A relation's topic and its subjects, if they may be deleted.
    fn own_topic(&self, entry: &RelationEntry, name: &Ident) -> Result<(String, Vec<String>)> {
        check_not_read_only(entry, "delete the topic of", name)?;
        let relation = &entry.relation;
        let (Some(topic), Some(storage)) = (relation.topic(), &relation.storage) else {
            let message = format!("\"{name}\" has no topic to delete");
            return Err(Error::new(Code::InvalidStatement, message).at(name.span));
        };
        let mut others = self.catalog.entries().map(|entry| &entry.relation);
        if let Some(other) = others.find(|r| r.id != relation.id && r.topic() == Some(topic)) {
            let message = format!("cannot delete the topic '{topic}': \"{}\" uses it", other.name);
            return Err(Error::new(Code::InUse, message).at(name.span));
        }
        let subject = |encoding: &Encoding| encoding.subject.clone();
        let subjects = storage.key.iter().chain([&storage.value]).filter_map(subject);
        Ok((topic.to_owned(), subjects.collect()))
    }

    pub fn drop_type(&self, name: &Ident, if_exists: bool) -> Planned<Definition> {
        if let Err(error) = self.catalog.custom_type(name) {
            return unless(if_exists, error);
        }
        let stored = name.name.to_uppercase();
        let message = format!("Dropped type '{stored}'");
        Ok(Definition::new(vec![Change::DropType(stored)], message))
    }

    /// With no `query`, the action is for all of them.
    pub fn control(&self, action: QueryAction, query: Option<&Ident>) -> Planned<Definition> {
        let queries = match query {
            Some(id) => vec![self.catalog.query(id)?],
            None => self.catalog.queries(),
        };
        let change = |entry: &QueryEntry| {
            let id = entry.query.id.clone();
            match action {
                QueryAction::Terminate => Some(Change::DropQuery(id)),
                QueryAction::Pause => (!entry.paused).then_some(Change::SetPaused(id, true)),
                QueryAction::Resume => entry.paused.then_some(Change::SetPaused(id, false)),
            }
        };
        let mut changes: Vec<_> = queries.into_iter().filter_map(change).collect();
        let message = match action {
            QueryAction::Terminate => {
                // Readers end before the queries that feed them.
                changes.reverse();
                "Query terminated."
            }
            QueryAction::Pause => "Query paused.",
            QueryAction::Resume => "Query resumed.",
        };
        Ok(Definition::new(changes, message))
    }
}
