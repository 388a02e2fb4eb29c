//! Plans the statements that change the catalog or write to it, as plain data.
//!
//! Planning changes nothing. What it must know of registries and files it asks of a [`World`], and
//! what must be done to topics it leaves to the engine, in a [`Definition`].

mod columns;
mod dashboard;
mod derived;
mod encodings;
mod file;
mod function;
mod index;
mod insert;
mod modify;
mod properties;
mod remove;
mod replace;
mod source;
#[cfg(test)]
mod tests;
mod timing;
mod topic;
mod ttl;

use std::path::{Path, PathBuf};

use freshet_data::Field;
use freshet_formats::Encoding;
use freshet_formats::registry::Registry;
use freshet_plan::QueryId;

pub use columns::schema_text;
pub use insert::{Insert, InsertedRow};
pub use modify::Modification;
pub use topic::{Retain, TopicRequest, asserted_topic};

use crate::ast::{DataType, Ident, RelationKind};
use crate::{Catalog, Change, Code, Error, RelationEntry, Settings};

/// What planning asks about things outside the catalog.
pub trait World {
    fn registry(&self) -> Option<&dyn Registry>;

    /// The absolute form of a path or glob in a statement.
    fn resolve_path(&self, written: &str) -> Result<PathBuf, String>;

    /// Whether every file is to be followed as it grows.
    fn follows_files(&self) -> bool;

    /// Whether a path names a pipe. Fails unless the path or glob names something that can be read.
    fn is_pipe(&self, pattern: &Path, charset: Option<&str>) -> Result<bool, String>;

    /// The columns that the first records of the first file have.
    fn file_columns(
        &self,
        pattern: &Path,
        charset: Option<&str>,
        encoding: &Encoding,
    ) -> Result<Vec<Field>, String>;

    /// Whether `file` is, or once written will be, among those that a path or glob names.
    fn names_file(&self, pattern: &Path, file: &Path) -> bool;
}

pub type Planned<T> = Result<T, PlanError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlanError {
    Refused(Error),
    /// The registry did not answer. The statement may be fine.
    Unavailable(String),
}

impl From<Error> for PlanError {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// Plans one statement.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub catalog: &'a Catalog,
    pub settings: &'a Settings,
    pub world: &'a dyn World,
    /// The statement's text, for the catalog to keep.
    pub text: &'a str,
}

/// What a statement does to the catalog, and to topics and schemas.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    /// The topic that must exist before the changes.
    pub topic: Option<TopicRequest>,
    /// In order. With none, the statement asked for what is so already.
    pub changes: Vec<Change>,
    /// The topic to delete after the changes, and its subjects in the registry.
    pub delete_topic: Option<(String, Vec<String>)>,
    /// What to tell the user.
    pub message: String,
}

impl Definition {
    fn new(changes: Vec<Change>, message: impl Into<String>) -> Self {
        Self { changes, message: message.into(), ..Self::default() }
    }

    /// The query that the statement starts.
    pub fn query(&self) -> Option<&QueryId> {
        self.changes.iter().find_map(|change| match change {
            Change::PutQuery(entry) => Some(&entry.query.id),
            _ => None,
        })
    }
}

/// What `CREATE` finds under its name.
enum Place<'a> {
    Free,
    Replaces(&'a RelationEntry),
    /// `IF NOT EXISTS`, and it does.
    Taken(Box<Definition>),
}

impl<'a> Planner<'a> {
    pub fn create_type(
        &self,
        name: &Ident,
        written: &DataType,
        if_not_exists: bool,
    ) -> Planned<Definition> {
        let ty = self.catalog.resolve_type(written)?;
        let stored = name.name.to_uppercase();
        if self.catalog.types().contains_key(&stored) {
            let message = format!("the type \"{name}\" already exists");
            return unless(if_not_exists, Error::new(Code::AlreadyExists, message).at(name.span));
        }
        let message = format!("Registered custom type with name '{stored}' and SQL type {ty}");
        Ok(Definition::new(vec![Change::PutType(stored, ty)], message))
    }

    fn place(
        &self,
        name: &Ident,
        kind: RelationKind,
        or_replace: bool,
        if_not_exists: bool,
    ) -> Planned<Place<'a>> {
        let allowed = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        if name.name.is_empty() || !name.name.chars().all(allowed) {
            let message = format!("\"{name}\" cannot name a {}", noun(kind));
            let error = Error::new(Code::InvalidStatement, message).at(name.span);
            return Err(error.hint("Use only letters, digits, _ and -.").into());
        }
        let Some(entry) = self.catalog.find(&name.name) else { return Ok(Place::Free) };
        if or_replace && !if_not_exists {
            check_kind(entry, kind, name)?;
            return Ok(Place::Replaces(entry));
        }
        let message = format!("the {} \"{name}\" already exists", noun(entry.kind()));
        let error = Error::new(Code::AlreadyExists, message).at(name.span);
        unless(if_not_exists, error.hint("Drop it first, or use CREATE OR REPLACE."))
            .map(|nothing| Place::Taken(Box::new(nothing)))
    }
}

/// Refuses with `error`, unless `IF [NOT] EXISTS` makes it a remark.
fn unless(tolerated: bool, error: Error) -> Planned<Definition> {
    if !tolerated {
        return Err(error.into());
    }
    Ok(Definition::new(Vec::new(), format!("Nothing to do: {}", error.message)))
}

fn noun(kind: RelationKind) -> &'static str {
    match kind {
        RelationKind::Stream => "stream",
        RelationKind::Table => "table",
        RelationKind::View => "materialized view",
    }
}

fn check_kind(entry: &RelationEntry, wanted: RelationKind, name: &Ident) -> Result<(), Error> {
    if entry.kind() == wanted {
        return Ok(());
    }
    let message = format!("\"{name}\" is a {}, not a {}", noun(entry.kind()), noun(wanted));
    Err(Error::new(Code::InvalidStatement, message).at(name.span))
}

/// Refuses to do `what` to a relation that was created with `SOURCE`, or to the processing log.
fn check_not_read_only(entry: &RelationEntry, what: &str, name: &Ident) -> Result<(), Error> {
    if !entry.read_only {
        return Ok(());
    }
    let message = format!("cannot {what} the read-only {} \"{name}\"", noun(entry.kind()));
    Err(Error::new(Code::InvalidStatement, message).at(name.span))
}
