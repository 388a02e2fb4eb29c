//! `CREATE INDEX` and `DROP INDEX`.

use freshet_plan::Kind;

use super::{Definition, Planned, Planner, unless};
use crate::ast::Ident;
use crate::{Change, Code, Error, IndexEntry};

impl Planner<'_> {
    /// To create an index again, just as it is, does nothing, so a script can be run again.
    pub fn create_index(
        &self,
        name: Option<&Ident>,
        on: &Ident,
        columns: &[Ident],
        if_not_exists: bool,
    ) -> Planned<Definition> {
        let relation = self.catalog.relation(on)?;
        // Windows leave their table without a deletion, so an index would keep them.
        if relation.kind != Kind::Table || relation.window.is_some() {
            let message =
                format!("\"{on}\" is a stream or has windows, so it cannot have an index");
            return Err(Error::new(Code::Unsupported, message).at(on.span).into());
        }
        let mut names: Vec<String> = Vec::new();
        for column in columns {
            let known = relation.fields.iter().map(|field| &field.name);
            if !known.clone().any(|known| *known == column.name) {
                let message = format!("\"{on}\" has no column \"{column}\"");
                let error = Error::new(Code::UndefinedColumn, message).at(column.span);
                return Err(error.did_you_mean(&column.name, known).into());
            }
            if names.contains(&column.name) {
                let message = format!("the column \"{column}\" is named twice");
                return Err(Error::new(Code::DuplicateColumn, message).at(column.span).into());
            }
            names.push(column.name.clone());
        }
        let span = name.unwrap_or(on).span;
        let name = name.map_or_else(
            || format!("{}_{}_IDX", relation.name, names.join("_")),
            |name| name.name.clone(),
        );
        let index = IndexEntry { relation: relation.id, columns: names };
        if let Some(old) = self.catalog.indexes().get(&name) {
            let error = Error::new(Code::AlreadyExists, format!("index \"{name}\" already exists"));
            return unless(if_not_exists || *old == index, error.at(span));
        }
        let message = format!("Created index {name}");
        Ok(Definition::new(vec![Change::PutIndex(name, index)], message))
    }

    pub fn drop_index(&self, name: &Ident, if_exists: bool) -> Planned<Definition> {
        let indexes = self.catalog.indexes();
        if !indexes.contains_key(&name.name) {
            let error = Error::new(Code::UndefinedObject, format!("there is no index \"{name}\""));
            return unless(if_exists, error.at(name.span).did_you_mean(&name.name, indexes.keys()));
        }
        let message = format!("Dropped index {name}");
        Ok(Definition::new(vec![Change::DropIndex(name.name.clone())], message))
    }
}
