//! Names for columns that the query leaves unnamed.

use std::collections::{HashMap, HashSet};

use super::scope::Scope;
use crate::ast::{Expr, ExprKind};

pub(super) const ROWTIME: &str = "ROWTIME";
pub(super) const ROWPARTITION: &str = "ROWPARTITION";
pub(super) const ROWOFFSET: &str = "ROWOFFSET";
pub(super) const WINDOW_BOUNDS: [&str; 2] = ["WINDOWSTART", "WINDOWEND"];

pub(super) fn is_reserved(name: &str) -> bool {
    [ROWTIME, ROWPARTITION, ROWOFFSET].contains(&name) || WINDOW_BOUNDS.contains(&name)
}

/// The name of the struct field that an expression reads, if that is what it does.
pub(super) fn field_name(expr: &Expr) -> Option<String> {
    let ExprKind::Field { field, .. } = &expr.kind else { return None };
    Some(field.name.clone())
}

/// Hands out names that no source has, each once.
pub(super) struct Namer {
    taken: HashSet<String>,
    /// For each stem, the lowest suffix that may still be free.
    next: HashMap<String, usize>,
}

impl Namer {
    pub fn new(scope: &Scope) -> Self {
        let taken = scope.columns().iter().map(|column| column.name.clone()).collect();
        Self { taken, next: HashMap::new() }
    }

    /// The name of an expression that has no alias.
    pub fn name(&mut self, expr: &Expr, scope: &Scope) -> String {
        match &expr.kind {
            ExprKind::Column { qualifier, name } => match scope.resolve(qualifier.as_ref(), name) {
                Ok(column) => scope.output_name(column),
                // A window's bound, or a pseudo-column of panes.
                Err(_) => name.name.clone(),
            },
            ExprKind::Field { field, .. } => self.like(&field.name),
            _ => self.or_numbered(None),
        }
    }

    /// A name like `stem`, or without one the next `KSQL_COL_n`.
    pub fn or_numbered(&mut self, stem: Option<&str>) -> String {
        match stem {
            Some(stem) => self.like(stem),
            None => self.numbered("KSQL_COL", 0),
        }
    }

    /// `stem` itself if it is free, or else `stem_1`, `stem_2` and so on.
    pub fn like(&mut self, stem: &str) -> String {
        if self.taken.insert(stem.to_owned()) { stem.to_owned() } else { self.numbered(stem, 1) }
    }

    /// Keeps a name that the query chose itself from being handed out.
    pub fn reserve(&mut self, name: &str) {
        self.taken.insert(name.to_owned());
    }

    fn numbered(&mut self, stem: &str, first: usize) -> String {
        let next = self.next.entry(stem.to_owned()).or_insert(first);
        loop {
            let name = format!("{stem}_{next}");
            *next += 1;
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}
