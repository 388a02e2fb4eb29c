//! The names that a query's expressions can see.

use std::collections::{HashMap, HashSet};

use freshet_data::Type;
use freshet_expr::Expr;

use super::names::WINDOW_BOUNDS;
use crate::ast::{Alias, Ident};
use crate::error::listed;
use crate::{Code, Error, Result};

/// What a column is to its source. `*` lists them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    /// Stands for a column of each side of a join by names.
    Merged,
    Key,
    WindowBound,
    Value,
    Header,
    /// Not listed by `*`.
    Pseudo,
}

#[derive(Clone, Debug)]
pub(super) struct Named {
    /// The name or alias of its source. The key that a join makes up has none.
    pub source: Option<String>,
    pub name: String,
    pub class: Class,
    /// Its place in the row.
    pub index: usize,
    pub ty: Type,
}

impl Named {
    pub fn expr(&self) -> Expr {
        Expr::column(self.index, self.ty.clone())
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    sources: Vec<Ident>,
    /// Source by source, each in the order of `*`.
    columns: Vec<Named>,
    by_name: HashMap<String, Vec<usize>>,
    /// The places of the columns that a merged one stands for. Only a qualified name finds them.
    shadowed: HashSet<usize>,
}

impl Scope {
    pub fn of_source(source: Ident) -> Self {
        Self { sources: vec![source], ..Self::default() }
    }

    pub fn add(&mut self, column: Named) {
        self.by_name.entry(column.name.clone()).or_default().push(self.columns.len());
        self.columns.push(column);
    }

    /// Adds the names of a row that follows this one's `width` columns.
    pub fn join(&mut self, right: Self, width: usize) -> Result<()> {
        let mut named = right.sources.iter().filter(|source| !source.name.is_empty());
        if let Some(twice) = named.find(|source| self.sources.contains(source)) {
            let message = format!("\"{twice}\" names two sources of this query");
            return Err(Error::new(Code::AlreadyExists, message)
                .at(twice.span)
                .hint("Give each an alias of its own."));
        }
        self.sources.extend(right.sources);
        self.shadowed.extend(right.shadowed.iter().map(|place| place + self.columns.len()));
        for column in right.columns {
            self.add(Named { index: column.index + width, ..column });
        }
        Ok(())
    }

    /// Makes `column` the only one that its bare name finds.
    pub fn merge(&mut self, column: Named) {
        self.shadowed.extend(self.by_name.get(&column.name).into_iter().flatten());
        self.add(column);
    }

    /// The same columns as those of one source.
    pub fn renamed(self, alias: &Alias) -> Result<Self> {
        let mut names = alias.columns.iter();
        let mut scope = Self::of_source(alias.name.clone());
        for column in self.columns {
            let name = (column.class != Class::Pseudo).then(|| names.next()).flatten();
            let name = name.map_or(column.name, |name| name.name.clone());
            scope.add(Named { source: Some(alias.name.name.clone()), name, ..column });
        }
        match names.next() {
            Some(extra) => Err(super::invalid("there are more names than columns", extra.span)),
            None => Ok(scope),
        }
    }

    /// The columns of one source, or else those that a bare name can find.
    pub fn visible(&self, source: Option<&Ident>) -> impl Iterator<Item = &Named> + Clone {
        let places = (0..self.columns.len()).filter(move |&place| self.shows(place, source));
        places.map(|place| &self.columns[place])
    }

    fn shows(&self, place: usize, source: Option<&Ident>) -> bool {
        match source {
            Some(source) => self.columns[place].source.as_ref() == Some(&source.name),
            None => !self.shadowed.contains(&place),
        }
    }

    /// Whether a name is to be looked up here, and not in an enclosing query.
    pub fn claims(&self, qualifier: Option<&Ident>, name: &Ident) -> bool {
        qualifier.map_or(self.has(&name.name), |source| self.sources.contains(source))
    }

    pub fn columns(&self) -> &[Named] {
        &self.columns
    }

    pub fn sources(&self) -> &[Ident] {
        &self.sources
    }

    pub fn is_join(&self) -> bool {
        self.sources.len() > 1
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub fn at(&self, index: usize) -> Option<&Named> {
        self.columns.iter().find(|column| column.index == index)
    }

    pub fn check_source(&self, source: &Ident) -> Result<()> {
        if self.sources.contains(source) {
            return Ok(());
        }
        let names: Vec<_> = self.sources.iter().map(|source| source.name.as_str()).collect();
        let message = format!("\"{source}\" is not a source of this query");
        let error = Error::new(Code::UndefinedRelation, message).at(source.span);
        Err(if self.has(&source.name) {
            error.hint(format!("To read a field of a struct, write {source}->FIELD."))
        } else if names.is_empty() {
            error
        } else {
            error.hint(format!("It reads {}.", names.join(", "))).did_you_mean(&source.name, names)
        })
    }

    pub fn resolve(&self, qualifier: Option<&Ident>, name: &Ident) -> Result<&Named> {
        qualifier.map(|source| self.check_source(source)).transpose()?;

        let span = qualifier.map_or(name.span, |source| source.span.to(name.span));
        let places = self.by_name.get(&name.name).into_iter().flatten();
        let places = places.filter(|&&place| self.shows(place, qualifier));
        let found: Vec<_> = places.map(|&place| &self.columns[place]).collect();
        match found[..] {
            [column] => Ok(column),
            [] => {
                let written =
                    qualifier.map_or(name.name.clone(), |source| format!("{source}.{name}"));
                let error = Error::new(Code::UndefinedColumn, no_column(&written)).at(span);
                let known = self.visible(qualifier).map(|column| &column.name);
                Err(match known.clone().find(|known| known.eq_ignore_ascii_case(&name.name)) {
                    Some(known) => error.hint(format!(
                        "Did you mean `{known}`? A name is upper-cased unless it is quoted."
                    )),
                    None if WINDOW_BOUNDS.contains(&name.name.as_str()) => error.hint(
                        "It belongs to windowed sources, and to the results of a WINDOW clause.",
                    ),
                    None => match error.did_you_mean(&name.name, known) {
                        error if error.hint.is_none() && name.quoted && qualifier.is_none() => {
                            let text = name.name.replace('\'', "''");
                            error.hint(format!("For a string, use single quotes: '{text}'."))
                        }
                        error if error.hint.is_none() && !self.columns.is_empty() => {
                            let stored =
                                self.visible(qualifier).filter(|it| it.class != Class::Pseudo);
                            error.hint(format!(
                                "The columns are {}.",
                                listed(stored.map(|it| &it.name))
                            ))
                        }
                        error => error,
                    },
                })
            }
            _ => {
                let sources = found.iter().filter_map(|column| column.source.as_ref());
                let spelled: Vec<_> = sources.map(|source| format!("{source}.{name}")).collect();
                Err(Error::new(Code::AmbiguousColumn, format!("column \"{name}\" is ambiguous"))
                    .at(span)
                    .hint(format!("Write {}.", spelled.join(" or "))))
            }
        }
    }

    /// The name of a column that is selected without an alias.
    pub fn output_name(&self, column: &Named) -> String {
        if column.class == Class::Pseudo || self.by_name[&column.name].len() > 1 {
            self.star_name(column)
        } else {
            column.name.clone()
        }
    }

    /// The name of a column that `*` selects.
    pub fn star_name(&self, column: &Named) -> String {
        match &column.source {
            Some(source) if self.is_join() && !source.is_empty() => {
                format!("{source}_{}", column.name)
            }
            _ => column.name.clone(),
        }
    }
}

pub(super) fn no_column(name: &str) -> String {
    format!("column \"{name}\" does not exist")
}
