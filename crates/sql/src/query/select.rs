//! One `SELECT`, clause by clause.

use freshet_data::Type;
use freshet_expr::Expr;
use freshet_plan::{Emit, Step};

use super::call::has_aggregate;
use super::expr::{Deferred, ExprBinder, FIRST_DEFERRED, Place};
use super::filter::{Clause, Feeds};
use super::group::{Grouping, has_panes};
use super::items::Item;
use super::key::{Key, Part};
use super::names::{Namer, field_name};
use super::nested::Derived;
use super::rows::Rows;
use super::scope::no_column;
use super::table_window::PendingWindow;
use super::window::check_emit;
use super::{Binder, Purpose, Target, invalid};
use crate::ast::{self, ExprKind, Literal, QueryBody, SelectItem, Spanned, TableRef};
use crate::{Catalog, Code, Error, Result, Span};

/// A query up to its last projection, which depends on what the result is for.
pub(super) struct Selected {
    pub rows: Rows,
    pub items: Vec<Item>,
    /// One for each item of `ORDER BY`.
    pub sort_keys: Vec<Item>,
    pub namer: Namer,
}

impl Selected {
    fn all(derived: Derived, span: Span) -> Result<Self> {
        let columns = derived.fields().iter().zip(derived.plan.columns());
        let items = columns.map(|(field, expr)| Item {
            name: field.name.clone(),
            expr,
            span,
            renamed: false,
        });
        let (items, rows) = (items.collect(), derived.into_rows(None, span)?);
        Ok(Self { namer: Namer::new(&rows.scope), rows, items, sort_keys: Vec::new() })
    }
}

/// The clauses of a query that follow its body.
#[derive(Clone, Copy)]
pub(super) struct Tail<'q> {
    pub order_by: &'q [ast::OrderItem],
    pub emit: Option<&'q Spanned<Emit>>,
    pub span: Span,
}

impl Binder<'_> {
    pub(super) fn query(&self, query: &ast::Query) -> Result<Selected> {
        match &query.with {
            Some(with) => self.with(with, query),
            None => self.ordered(query),
        }
    }

    /// A query without its `WITH` clause.
    pub(super) fn ordered(&self, query: &ast::Query) -> Result<Selected> {
        let (span, emit) = (query.span, query.emit.as_ref());
        let is_bounded = query.limit.is_some() || query.offset.is_some();
        let is_view = self.purpose == Purpose::Persistent(Target::View);
        if let Some(item) = query.order_by.first()
            && !(is_bounded || self.nested || is_view || self.purpose == Purpose::Pull)
        {
            return Err(invalid("a query that keeps running has no ORDER BY", item.expr.span)
                .hint("Add LIMIT to keep the first rows, or sort its result with a SELECT that has no EMIT clause."));
        }
        let tail = Tail { order_by: &query.order_by, emit, span };
        let mut selected = match &query.body {
            QueryBody::Select(select) => self.select(select, tail)?,
            body => {
                emit.map(|emit| check_emit(emit, false, false)).transpose()?;
                let mut selected = Selected::all(self.operand(body, span)?, span)?;
                let mut binder = ExprBinder::new(self, &selected.rows.scope, "ORDER BY");
                for key in &query.order_by {
                    selected.sort_keys.push(sort_key(&mut binder, &key.expr, &selected.items)?);
                }
                selected
            }
        };
        if self.limits_in_plan(query) {
            self.keep_first(&mut selected, query)?;
        }
        if self.makes_stream() && selected.rows.is_table() {
            self.changes(&mut selected.rows, span)?;
        }
        Ok(selected)
    }

    /// Whether `ORDER BY`, `LIMIT` and `OFFSET` are the work of an operator, and not of a client.
    pub(super) fn limits_in_plan(&self, query: &ast::Query) -> bool {
        self.nested
            || self.purpose == Purpose::Persistent(Target::View)
            || self.purpose != Purpose::Pull && !query.order_by.is_empty()
    }

    fn makes_stream(&self) -> bool {
        !self.nested && self.purpose == Purpose::Persistent(Target::Stream)
    }

    pub(super) fn select(&self, select: &ast::Select, tail: Tail) -> Result<Selected> {
        self.clauses(select, tail).map_err(|error| explain_alias(error, select))
    }

    fn clauses(&self, select: &ast::Select, tail: Tail) -> Result<Selected> {
        let (span, grouped) = (tail.span, is_grouped(select, tail, self.catalog));
        self.shared.spend(1, span)?;
        let emit = tail.emit.map_or(Emit::Changes, |emit| emit.value);
        let (mut rows, pending) = match &select.from {
            Some(TableRef::Windowed(table)) => self.windowed_table(table, Some((select, emit)))?,
            from => (self.input(from.as_ref())?, None),
        };
        if let Some(window) = select.window.as_ref().filter(|_| !grouped) {
            return Err(invalid("WINDOW needs GROUP BY or an aggregate", window.span));
        }
        let windowed = select.window.is_some() || pending.is_some();
        tail.emit.map(|emit| check_emit(emit, grouped, windowed)).transpose()?;

        let feeds = match (windowed, grouped) {
            (true, _) => Feeds::Windows,
            (_, true) => Feeds::Groups,
            _ => Feeds::Result,
        };
        let becomes_stream = self.makes_stream() && !grouped && rows.is_table();
        let stored = select.from.as_ref().is_none_or(|from| self.is_stored(from));
        if becomes_stream && stored {
            self.changes(&mut rows, span)?;
        }
        if let Some(window) = &select.window {
            self.prepare_for_window(&mut rows, window.span)?;
        }
        if let Some(filter) = &select.filter {
            self.written_filter(&mut rows, filter, "WHERE", feeds)?;
        }
        if becomes_stream && rows.is_table() && !self.first_rows(&mut rows) {
            self.changes(&mut rows, span)?;
        }
        let selected = self.select_list(rows, select, tail, pending)?;
        if select.distinct { self.without_duplicates(selected, span) } else { Ok(selected) }
    }

    /// The clauses that follow `WHERE`.
    fn select_list(
        &self,
        mut rows: Rows,
        select: &ast::Select,
        tail: Tail,
        pending: Option<PendingWindow>,
    ) -> Result<Selected> {
        let (span, grouped) = (tail.span, is_grouped(select, tail, self.catalog));
        let emit = tail.emit.map_or(Emit::Changes, |emit| emit.value);
        let partitioning = self.partition(&mut rows, &select.partition_by, grouped)?;

        let mut namer = Namer::new(&rows.scope);
        let mut binder = ExprBinder::new(self, &rows.scope, "SELECT");
        let place = Place {
            name: "HAVING",
            aggregates: grouped,
            window_bounds: select.window.is_some(),
            panes: has_panes(emit),
            subqueries: true,
            ..Place::default()
        };
        binder.place =
            Place { name: "SELECT", table_functions: true, window_functions: true, ..place };
        let mut items = binder.items(&select.items, partitioning.as_deref(), &mut namer)?;
        binder.place = place;
        let having = select.having.as_ref().map(|having| unnamed(binder.bind(having), having));
        let mut having = having.transpose()?;
        binder.place = Place { name: "ORDER BY", window_functions: true, ..place };
        let sort_keys = tail.order_by.iter().map(|key| sort_key(&mut binder, &key.expr, &items));
        let mut sort_keys = sort_keys.collect::<Result<Vec<_>>>()?;
        let mut deferred = binder.deferred;

        if grouped {
            let keys = self.group_keys(&select.group_by, &rows.scope, &items)?;
            let grouping = Grouping { keys, window: select.window.as_ref(), emit, span };
            let above = items.iter_mut().chain(&mut having).chain(&mut sort_keys);
            rows = self.group(rows, grouping, &mut deferred, above.collect())?;
            if let Some(window) = pending {
                rows.rebuild(|plan| window.apply(plan));
            }
            if let Some(Item { expr, span, .. }) = having {
                let clause = Clause { name: "HAVING", span, feeds: Feeds::Result };
                self.filter(&mut rows, expr, &mut deferred, clause)?;
            }
        }
        self.run_window_calls(&mut rows, &mut deferred, span)?;
        for item in items.iter_mut().chain(&mut sort_keys) {
            self.run_subqueries(&mut rows, &mut deferred, &mut item.expr)?;
        }
        if self.makes_stream() && rows.is_table() && tail.order_by.is_empty() {
            self.changes(&mut rows, span)?;
        }
        self.unnest(&mut rows, deferred, items.iter_mut().chain(&mut sort_keys), span)?;
        Ok(Selected { rows, items, sort_keys, namer })
    }

    fn without_duplicates(&self, selected: Selected, span: Span) -> Result<Selected> {
        let place = |key: &Item| {
            selected.items.iter().position(|item| item.expr == key.expr).ok_or_else(|| {
                invalid("with DISTINCT, ORDER BY can use only what is selected", key.span)
            })
        };
        let places = selected.sort_keys.iter().map(place).collect::<Result<Vec<_>>>()?;
        let mut distinct =
            Selected::all(self.distinct(self.derive(selected, span)?.visible()), span)?;
        distinct.sort_keys =
            places.into_iter().map(|place| distinct.items[place].clone()).collect();
        Ok(distinct)
    }

    /// Gives the rows the key that `PARTITION BY` asks for, and returns its parts.
    fn partition(
        &self,
        rows: &mut Rows,
        written: &[ast::Expr],
        grouped: bool,
    ) -> Result<Option<Vec<Part>>> {
        let Some(first) = written.first() else { return Ok(None) };
        if grouped {
            return Err(invalid("PARTITION BY cannot change the key of an aggregate", first.span));
        }
        if rows.is_table() {
            return Err(invalid("PARTITION BY cannot change the key of a table", first.span)
                .hint("Use GROUP BY, or make a stream of the table's changes."));
        }
        let mut parts: Vec<Part> = Vec::new();
        for expr in written {
            let value = ExprBinder::new(self, &rows.scope, "PARTITION BY").bind(expr)?;
            if *value.ty() == Type::Null {
                if written.len() > 1 {
                    return Err(invalid(
                        "PARTITION BY NULL removes the key, so it must stand alone",
                        expr.span,
                    ));
                }
                rows.key = None;
                return Ok(Some(parts));
            }
            if parts.iter().any(|part| part.value == value) {
                return Err(Error::new(Code::DuplicateColumn, "PARTITION BY has this key twice")
                    .at(expr.span));
            }
            parts.push(Part::new(value, field_name(expr)));
        }
        let old = rows.key.take();
        let original = old.as_ref().is_some_and(|old| {
            old.original
                && old.parts.iter().map(|part| &part.value).eq(parts.iter().map(|part| &part.value))
        });
        rows.key =
            Some(Key { original, ..Key::new(parts.clone(), old.and_then(|old| old.window)) });
        Ok(Some(parts))
    }

    /// Runs the table functions, and points the items that use them at their columns.
    fn unnest<'i>(
        &self,
        rows: &mut Rows,
        mut deferred: Vec<Deferred>,
        items: impl Iterator<Item = &'i mut Item>,
        span: Span,
    ) -> Result<()> {
        let (mut arrays, mut offsets) = (Vec::new(), Vec::new());
        for index in 0..deferred.len() {
            offsets.push(arrays.len());
            if let Deferred::Unnest(mut array) = deferred[index].clone() {
                self.run_subqueries(rows, &mut deferred, &mut array)?;
                arrays.push(array.contained(self.semantics));
            }
        }
        if arrays.is_empty() {
            return Ok(());
        }
        self.pin(rows, &mut arrays, span)?;
        let width = rows.width();
        let mut place = |index: usize| {
            index.checked_sub(FIRST_DEFERRED).map_or(index, |at| width + offsets[at])
        };
        items.for_each(|item| item.expr.remap_columns(&mut place));
        rows.then(Step::Unnest(arrays));
        if rows.is_table() {
            rows.key = None;
        }
        Ok(())
    }
}

fn is_grouped(select: &ast::Select, tail: Tail, catalog: &Catalog) -> bool {
    let items = select.items.iter().filter_map(|item| match item {
        SelectItem::Expr { expr, .. } | SelectItem::StructWildcard(expr) => Some(expr),
        SelectItem::Wildcard(_) => None,
    });
    !select.group_by.is_empty()
        || select.having.is_some()
        || items
            .chain(tail.order_by.iter().map(|key| &key.expr))
            .any(|expr| has_aggregate(expr, catalog))
}

/// Adds the remedy if the column that is missing is one of the `SELECT` list's own.
fn explain_alias(error: Error, select: &ast::Select) -> Error {
    let is_meant = |item: &SelectItem| match item {
        SelectItem::Expr { expr, alias: Some(alias) } => {
            error.message == no_column(&alias.name)
                && error.span.is_some_and(|span| !expr.span.range().contains(&span.start))
        }
        _ => false,
    };
    if !select.items.iter().any(is_meant) {
        return error;
    }
    error.hint(
        "It is an alias, which can only stand alone in ORDER BY or GROUP BY. Repeat its \
         expression here, or name it in a subquery.",
    )
}

fn unnamed(expr: Result<Expr>, written: &ast::Expr) -> Result<Item> {
    Ok(Item { name: String::new(), expr: expr?, span: written.span, renamed: false })
}

/// In `ORDER BY`, the result's names come before those of the sources.
fn sort_key(binder: &mut ExprBinder, written: &ast::Expr, items: &[Item]) -> Result<Item> {
    match referenced_item(written, items)? {
        Some(item) => Ok(item.clone()),
        None => unnamed(binder.bind(written), written),
    }
}

/// The item of the `SELECT` list that an expression names, or counts from 1.
pub(super) fn referenced_item<'i>(
    written: &ast::Expr,
    items: &'i [Item],
) -> Result<Option<&'i Item>> {
    match &written.kind {
        ExprKind::Literal(Literal::Integer(number)) => {
            let index = usize::try_from(*number).ok().and_then(|number| number.checked_sub(1));
            index.and_then(|index| items.get(index)).map(Some).ok_or_else(|| {
                let message = format!("the SELECT list has no column number {number}");
                Error::new(Code::UndefinedColumn, message).at(written.span)
            })
        }
        ExprKind::Column { qualifier: None, name } => {
            let mut named = items.iter().filter(|item| item.name == name.name);
            let first = named.next();
            if named.any(|other| Some(&other.expr) != first.map(|item| &item.expr)) {
                let message = format!("the SELECT list has several columns named \"{name}\"");
                return Err(Error::new(Code::AmbiguousColumn, message).at(written.span));
            }
            Ok(first)
        }
        _ => Ok(None),
    }
}
