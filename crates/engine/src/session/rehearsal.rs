//! Trying a script on a copy of the catalog, so that it can be refused before any of it has run.

use freshet_plan::{Location, Writer};
use freshet_sql::ast::Statement;
use freshet_sql::{Catalog, Change, StatementText};

use super::Session;
use crate::Result;

/// A session whose statements have no effect beyond it.
pub struct Rehearsal {
    pub session: Session,
    /// A statement could not be judged, and so neither can those after it.
    is_lost: bool,
}

/// The catalog as the statements so far would leave it.
pub(super) struct Imagined {
    pub catalog: Catalog,
    /// They would also have made schemas or files, which a later source may depend on.
    has_outside_effects: bool,
}

impl Imagined {
    pub fn apply(&mut self, change: Change) {
        if let Change::PutRelation(entry) = &change
            && let Some(storage) = &entry.relation.storage
        {
            let is_file = matches!(storage.location, Location::File { .. });
            let mut encodings = storage.key.iter().chain([&storage.value]);
            self.has_outside_effects |= (is_file && entry.relation.writer == Writer::Query)
                || encodings.any(|encoding| encoding.format.needs_registry());
        }
        self.catalog.apply(change);
    }
}

impl Rehearsal {
    pub fn new(mut session: Session) -> Self {
        let catalog = session.engine.catalog().clone();
        session.imagined = Some(Box::new(Imagined { catalog, has_outside_effects: false }));
        Self { session, is_lost: false }
    }

    /// Fails as planning the statement would.
    pub fn check(&mut self, statement: &Statement, text: StatementText<'_>) -> Result<()> {
        use Statement::*;
        let session = &mut self.session;
        let checked = match statement {
            Set { .. } | Unset { .. } | Define { .. } | Undefine { .. } => {
                session.execute_parsed(statement, text).map(drop)
            }
            AlterSystem { name, value } => session.set(&name.value, &value.value),
            _ if self.is_lost => Ok(()),
            CreateSource(_)
            | CreateAs(_)
            | CreateFunction(_)
            | DropFunction { .. }
            | CreateIndex { .. }
            | DropIndex { .. }
            | CreateType { .. }
            | InsertSelect { .. }
            | Dashboard(_)
            | Alter { .. }
            | Drop { .. }
            | DropType { .. }
            | Control { .. } => session.execute_parsed(statement, text).map(drop),
            InsertValues { target, columns, rows } => {
                session.plan("", |p| Ok(p.insert_values(target, columns, rows).map(drop)?))
            }
            Describe { name, .. } => session.plan("", |p| Ok(p.catalog.entry(name).map(drop)?)),
            _ => Ok(()),
        };
        let is_unsure = session.imagined.as_ref().is_some_and(|own| own.has_outside_effects);
        if checked.is_err() && is_unsure && matches!(statement, CreateSource(_)) {
            self.is_lost = true;
            return Ok(());
        }
        checked.map_err(|error| error.or_at(text.span))
    }
}
