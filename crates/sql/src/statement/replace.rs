//! What `CREATE OR REPLACE` and `ALTER` may change: whatever leaves the records that exist and
//! the plans of its readers valid.

use freshet_plan::{Aggregate, Kind, Node, Plan, Relation, Role, Storage};

use super::columns::is_bound;
use super::{Planner, check_not_read_only};
use crate::ast::Ident;
use crate::{Code, Error, RelationEntry, Result};

impl Planner<'_> {
    pub(super) fn check_replacement(
        &self,
        old: &RelationEntry,
        new: &RelationEntry,
        name: &Ident,
    ) -> Result<()> {
        check_not_read_only(old, "replace", name)?;
        let (old, new) = (&old.relation, &new.relation);
        if let Some(what) = incompatibility(old, new) {
            return Err(cannot_replace(name, what));
        }
        if old.fields.len() == new.fields.len() {
            return Ok(());
        }
        // An inserting query makes rows of the old width, and new columns move the window bounds.
        let inserter = self.catalog.writers(old.id).find(|entry| !entry.query.defines_target);
        let reader = old.window.and_then(|_| self.catalog.readers(old.id).next());
        match inserter.or(reader) {
            Some(entry) => {
                let id = &entry.query.id.0;
                let message = format!("\"{name}\" cannot take new columns while {id} uses it");
                let hint = format!("Run TERMINATE {id} first.");
                Err(Error::new(Code::InUse, message).at(name.span).hint(hint))
            }
            None => Ok(()),
        }
    }
}

fn incompatibility(old: &Relation, new: &Relation) -> Option<&'static str> {
    let place = |relation: &Relation| relation.storage.as_ref().map(|s| s.location.clone());
    let width = old.roles.iter().filter(|role| !is_bound(role)).count();
    let appended =
        new.fields.starts_with(&old.fields[..width]) && new.roles.starts_with(&old.roles[..width]);
    let checks = [
        (old.writer == new.writer, "whether a query fills it cannot change"),
        (old.columns(&Role::Key) == new.columns(&Role::Key), "its key cannot change"),
        (appended, "columns can only be added, after those that it has"),
        (old.window == new.window, "its windows cannot change"),
        (place(old) == place(new), "its topic or file cannot change"),
        (same_formats(old.storage.as_ref(), new.storage.as_ref()), "its formats cannot change"),
        (old.timing.event_time == new.timing.event_time, "its TIMESTAMP cannot change"),
        (old.timing.state_ttl == new.timing.state_ttl, "its STATE_TTL cannot change"),
    ];
    checks.into_iter().find(|(holds, _)| !holds).map(|(_, rule)| rule)
}

fn same_formats(old: Option<&Storage>, new: Option<&Storage>) -> bool {
    let (Some(old), Some(new)) = (old, new) else { return true };
    let still_bare = new.value.is_bare() || !old.value.is_bare() || !old.value.format.can_wrap();
    let formats = |storage: &Storage| {
        let key = storage.key.as_ref().map(|key| (key.format, key.delimiter));
        let Storage { value, envelope, .. } = storage;
        (key, value.format, value.delimiter, value.wrapped, *envelope)
    };
    still_bare && formats(old) == formats(new)
}

/// ksqlDB lets only the row-by-row steps of a running query change.
pub(super) fn check_plans(old: &Plan, new: &Plan, name: &Ident) -> Result<()> {
    if old.relations() != new.relations() {
        return Err(cannot_replace(name, "its query must read the same sources"));
    }
    let summary = |aggregate: &&Aggregate| {
        let Aggregate { input, keys, calls, emit, ttl, .. } = (*aggregate).clone();
        (input.fields, keys, calls, emit, ttl)
    };
    let (old, new) = (aggregates(old, name)?, aggregates(new, name)?);
    if !old.iter().map(summary).eq(new.iter().map(summary)) {
        return Err(cannot_replace(name, "its grouping and aggregates cannot change"));
    }
    Ok(())
}

fn aggregates<'a>(plan: &'a Plan, name: &Ident) -> Result<Vec<&'a Aggregate>> {
    let mut found = Vec::new();
    let mut obstacle = None;
    plan.visit(&mut |plan| match &plan.node {
        Node::Join(_) | Node::StreamJoin(_) | Node::LookupJoin(_) => obstacle = Some("a join"),
        Node::Process(_) => obstacle = Some("PROCESS"),
        Node::Aggregate(node) if node.window.is_some() => obstacle = Some("a window"),
        Node::Aggregate(node) if node.input.kind() == Kind::Table => {
            obstacle = Some("an aggregate over a table");
        }
        Node::Aggregate(node) => found.push(&**node),
        _ => {}
    });
    match obstacle {
        Some(what) => Err(cannot_replace(name, &format!("a query with {what} cannot change"))),
        None => Ok(found),
    }
}

fn cannot_replace(name: &Ident, rule: &str) -> Error {
    Error::new(Code::InvalidStatement, format!("cannot change \"{name}\": {rule}"))
        .at(name.span)
        .hint("Drop it and create it again.")
}
