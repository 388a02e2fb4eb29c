//! One `SELECT`, clause by clause.

use freshet_data::Type;
use freshet_expr::Expr;
use freshet_plan::{Emit, Step};

use super::call::has_aggregate;
use super::expr::{Deferred, ExprBinder, FIRST_DEFERRED, Place};
use super::group::{Grouping, has_panes};
use super::items::Item;
use super::key::{Key, Part};
use super::names::{Namer, field_name};
use super::rows::Rows;
use super::window::check_emit;
use super::{Binder, Located, Purpose, Target, invalid, unsupported};
use crate::ast::{self, ExprKind, Literal, QueryBody, SelectItem};
use crate::{Code, Error, Result, Span};

/// A query up to its last projection, which depends on what the result is for.
pub(super) struct Selected {
    pub rows: Rows,
    pub items: Vec<Item>,
    /// One for each item of `ORDER BY`.
    pub sort_keys: Vec<Item>,
    pub namer: Namer,
}

impl Binder<'_> {
    pub(super) fn query(&self, query: &ast::Query) -> Result<Selected> {
        if query.with.is_some() {
            return Err(unsupported("WITH", query.span));
        }
        if let Some(item) = query.order_by.first().filter(|_| self.purpose != Purpose::Pull) {
            return Err(invalid("a query that keeps running has no ORDER BY", item.expr.span)
                .hint("Sort its result with a SELECT that has no EMIT clause."));
        }
        match &query.body {
            QueryBody::Select(select) if select.distinct => {
                Err(unsupported("DISTINCT", query.span))
            }
            QueryBody::Select(select) => self.select(select, query),
            QueryBody::Values(_) => Err(unsupported("VALUES as a query", query.span)),
            QueryBody::Nested(nested) => Err(unsupported("a query in parentheses", nested.span)),
            QueryBody::SetOperation { op, .. } => Err(unsupported("a set operation", op.span)),
        }
    }

    fn select(&self, select: &ast::Select, query: &ast::Query) -> Result<Selected> {
        let (span, grouped) = (query.span, is_grouped(select, query));
        let emit = query.emit.as_ref().map_or(Emit::Changes, |emit| emit.value);
        let mut rows = self.input(select.from.as_ref())?;
        if let Some(window) = select.window.as_ref().filter(|_| !grouped) {
            return Err(invalid("WINDOW needs GROUP BY or an aggregate", window.span));
        }
        query
            .emit
            .iter()
            .try_for_each(|emit| check_emit(emit, grouped, select.window.is_some()))?;

        let makes_stream = self.purpose == Purpose::Persistent(Target::Stream);
        if makes_stream && !grouped && rows.is_table() {
            self.changes(&mut rows, span)?;
        }
        if let Some(window) = &select.window {
            self.prepare_for_window(&mut rows, window.span)?;
        }
        if let Some(filter) = &select.filter {
            let predicate = ExprBinder::new(self, &rows.scope, "WHERE").bind(filter)?;
            self.filter(&mut rows, predicate, "WHERE", filter.span)?;
        }
        let partitioning = self.partition(&mut rows, &select.partition_by, grouped)?;

        let mut namer = Namer::new(&rows.scope);
        let mut binder = ExprBinder::new(self, &rows.scope, "SELECT");
        let place = Place {
            name: "HAVING",
            aggregates: grouped,
            window_bounds: select.window.is_some(),
            panes: has_panes(emit),
            table_functions: false,
        };
        binder.place = Place { name: "SELECT", table_functions: true, ..place };
        let mut items = binder.items(&select.items, partitioning.as_deref(), &mut namer)?;
        binder.place = place;
        let having = select.having.as_ref().map(|having| unnamed(binder.bind(having), having));
        let mut having = having.transpose()?;
        binder.place.name = "ORDER BY";
        let sort_keys = query.order_by.iter().map(|key| sort_key(&mut binder, &key.expr, &items));
        let mut sort_keys = sort_keys.collect::<Result<Vec<_>>>()?;
        let mut deferred = binder.deferred;

        if grouped {
            let keys = self.group_keys(&select.group_by, &rows.scope, &items)?;
            let grouping = Grouping { keys, window: select.window.as_ref(), emit, span };
            let above = items.iter_mut().chain(&mut having).chain(&mut sort_keys);
            rows = self.group(rows, grouping, &mut deferred, above.collect())?;
            if let Some(having) = having {
                self.filter(&mut rows, having.expr, "HAVING", having.span)?;
            }
            if makes_stream && rows.is_table() {
                self.changes(&mut rows, span)?;
            }
        }
        self.unnest(&mut rows, deferred, items.iter_mut().chain(&mut sort_keys), span)?;
        Ok(Selected { rows, items, sort_keys, namer })
    }

    fn filter(&self, rows: &mut Rows, condition: Expr, clause: &str, span: Span) -> Result<()> {
        let mut predicate = condition.folded().predicate(clause, self.semantics).at(span)?;
        self.pin(rows, [&mut predicate], span)?;
        rows.then(Step::Filter(predicate));
        Ok(())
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
        deferred: Vec<Deferred>,
        items: impl Iterator<Item = &'i mut Item>,
        span: Span,
    ) -> Result<()> {
        let (mut arrays, mut offsets) = (Vec::new(), Vec::new());
        for value in deferred {
            offsets.push(arrays.len());
            if let Deferred::Unnest(array) = value {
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

fn is_grouped(select: &ast::Select, query: &ast::Query) -> bool {
    let items = select.items.iter().filter_map(|item| match item {
        SelectItem::Expr { expr, .. } | SelectItem::StructWildcard(expr) => Some(expr),
        SelectItem::Wildcard(_) => None,
    });
    !select.group_by.is_empty()
        || select.having.is_some()
        || items.chain(query.order_by.iter().map(|key| &key.expr)).any(has_aggregate)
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
