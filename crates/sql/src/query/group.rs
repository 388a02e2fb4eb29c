//! `GROUP BY` and aggregates.

use std::collections::HashMap;

use freshet_data::{Field, Type};
use freshet_expr::{AggregateCall, Expr};
use freshet_plan::{Aggregate, Emit, Node, Plan, Step, Window, WindowShape};

use super::expr::{Deferred, ExprBinder, FIRST_DEFERRED};
use super::items::Item;
use super::key::{Bounds, Key, Part};
use super::names::{WINDOW_BOUNDS, field_name};
use super::rows::Rows;
use super::scope::Scope;
use super::select::referenced_item;
use super::window::windowed_key;
use super::{Binder, Purpose, invalid};
use crate::ast::{self, ExprKind, Spanned};
use crate::{Code, Error, Result, Span};

pub(super) const PANE_COLUMNS: [(&str, Type); 3] =
    [("PANE_TIMING", Type::String), ("PANE_INDEX", Type::BigInt), ("IS_RETRACTION", Type::Boolean)];

pub(super) fn has_panes(emit: Emit) -> bool {
    matches!(emit, Emit::Every { .. } | Emit::OnWatermark { .. })
}

pub(super) struct Grouping<'q> {
    pub keys: Vec<Part>,
    pub window: Option<&'q Spanned<ast::Window>>,
    pub emit: Emit,
    pub span: Span,
}

impl Binder<'_> {
    pub(super) fn group_keys(
        &self,
        written: &[ast::Expr],
        scope: &Scope,
        items: &[Item],
    ) -> Result<Vec<Part>> {
        let mut parts: Vec<Part> = Vec::new();
        for expr in written {
            // The sources' names come before the result's. To ksqlDB, a number is only a number.
            let of_source =
                matches!(&expr.kind, ExprKind::Column { name, .. } if scope.has(&name.name));
            let item =
                if of_source || self.ksqldb() { None } else { referenced_item(expr, items)? };
            let value = match item {
                Some(item)
                    if item.expr.contains(&|part| part.as_column() >= Some(FIRST_DEFERRED)) =>
                {
                    let message = format!(
                        "\"{}\" is known only after grouping, so it cannot be a key",
                        item.name
                    );
                    return Err(Error::new(Code::Grouping, message).at(expr.span));
                }
                Some(item) => item.expr.clone(),
                None => ExprBinder::new(self, scope, "GROUP BY").bind(expr)?,
            };
            if *value.ty() == Type::Null || parts.iter().any(|part| part.value == value) {
                let message = "this key is NULL or repeats another, so it tells no groups apart";
                return Err(Error::new(Code::Grouping, message).at(expr.span));
            }
            let column = value.as_column().and_then(|index| scope.at(index));
            let name = column.map(|column| scope.output_name(column)).or_else(|| field_name(expr));
            parts.push(Part::new(value, name));
        }
        Ok(parts)
    }

    /// Windows take a stream or the results of other windows. Final results are a stream at heart.
    pub(super) fn prepare_for_window(&self, rows: &mut Rows, span: Span) -> Result<()> {
        if !rows.is_table() {
            return Ok(());
        }
        let windowed = rows.key.as_ref().is_some_and(|key| key.window.is_some());
        match self.window_trigger(&rows.plan) {
            Some(Emit::Final) if rows.key.is_some() => self.changes(rows, span),
            None if !windowed => Err(invalid("WINDOW needs a stream or a windowed table", span)
                .hint("CREATE STREAM … AS SELECT gives a table's changes as a stream.")),
            _ => Ok(()),
        }
    }

    /// The trigger of the windowed aggregate whose results a table holds, if it holds such.
    fn window_trigger(&self, plan: &Plan) -> Option<Emit> {
        match &plan.node {
            Node::Aggregate(aggregate) => aggregate.window.as_ref().map(|_| aggregate.emit),
            Node::Map { input, .. } | Node::Upsert { input, .. } => self.window_trigger(input),
            Node::Table { relation, .. } | Node::Records { relation, .. } => {
                self.window_trigger(&self.catalog.defining_query(*relation)?.query.plan)
            }
            _ => None,
        }
    }

    /// Aggregates the rows, and rewrites the expressions `above` to read the result.
    pub(super) fn group(
        &self,
        mut rows: Rows,
        Grouping { keys: parts, window, emit, span }: Grouping,
        deferred: &mut [Deferred],
        above: Vec<&mut Item>,
    ) -> Result<Rows> {
        let window =
            window.map(|window| self.window(&window.value, emit, &rows.scope)).transpose()?;
        let mut calls: Vec<_> = deferred
            .iter()
            .filter_map(|value| {
                if let Deferred::Aggregate(call) = value { Some(call.clone()) } else { None }
            })
            .collect();
        for input in calls.iter_mut().flat_map(|call| call.args.iter_mut().chain(&mut call.filter))
        {
            self.run_subqueries(&mut rows, deferred, input)?;
        }
        if rows.is_table() {
            check_retractable(&calls, window.as_ref(), emit, span)?;
        }
        let fields = fields(&rows.plan, &parts, window.is_some(), &calls, emit);
        let layout = Layout::new(&parts, window.is_some(), calls.len(), deferred);
        for item in above {
            layout
                .rewrite(&mut item.expr, true)
                .map_err(|index| ungrouped(&rows.scope, index, item.span))?;
        }
        for expr in deferred.iter_mut().flat_map(Deferred::exprs_mut) {
            layout.rewrite(expr, false).map_err(|index| ungrouped(&rows.scope, index, span))?;
        }

        let mut keys: Vec<_> =
            parts.iter().map(|part| part.value.clone().contained(self.semantics)).collect();
        let inputs = calls.iter_mut().flat_map(|call| call.args.iter_mut().chain(&mut call.filter));
        self.pin(&mut rows, keys.iter_mut().chain(inputs), span)?;
        if self.ksqldb() && !keys.is_empty() {
            rows.compute(&mut keys);
            let predicate = Expr::all(keys.iter().cloned().map(Expr::is_not_null).collect());
            rows.then(Step::Require { predicate, reason: "a GROUP BY key is NULL".to_owned() });
        }

        let column = |index: usize| Expr::column(index, fields[index].ty.clone());
        let bounds = window.as_ref().map(|window| Bounds {
            kind: windowed_key(&window.shape),
            start: column(keys.len()),
            end: column(keys.len() + 1),
        });
        let parts =
            parts.into_iter().enumerate().map(|(index, part)| Part::new(column(index), part.name));
        let key = Key {
            nullable: !self.ksqldb() && !keys.is_empty(),
            ..Key::new(parts.collect(), bounds)
        };
        // A push query says nothing until there is something to count.
        let row_when_empty = keys.is_empty()
            && window.is_none()
            && emit == Emit::Changes
            && (self.purpose != Purpose::Push || self.nested);
        let keep_empty_groups = rows.is_table()
            && window.is_none()
            && (self.ksqldb() && !self.nested || keys.is_empty());
        let aggregate = Aggregate {
            input: rows.plan,
            keys,
            calls,
            window,
            emit,
            keep_empty_groups,
            row_when_empty,
            ttl: None,
        };
        let plan = Plan { node: Node::Aggregate(Box::new(aggregate)), fields };
        Ok(Rows { plan, scope: Scope::default(), key: Some(key) })
    }
}

/// Where the keys and the deferred values are in an aggregate's row.
struct Layout<'k> {
    keys: HashMap<&'k Expr, usize>,
    /// `None` for what is computed later still.
    deferred: Vec<Option<usize>>,
}

impl<'k> Layout<'k> {
    fn new(keys: &'k [Part], windowed: bool, calls: usize, deferred: &[Deferred]) -> Self {
        let first_call = keys.len() + if windowed { WINDOW_BOUNDS.len() } else { 0 };
        let mut call_places = first_call..;
        let deferred = deferred.iter().map(|value| match value {
            Deferred::WindowBound(bound) => Some(keys.len() + bound),
            Deferred::Aggregate(_) => call_places.next(),
            Deferred::Pane(column) => Some(first_call + calls + column),
            _ => None,
        });
        Self {
            keys: keys.iter().map(|part| &part.value).zip(0..).collect(),
            deferred: deferred.collect(),
        }
    }

    /// Fails with a column of the input that is neither in a key nor in an aggregate. A literal
    /// stands for a key only if it is a `whole` item.
    fn rewrite(&self, expr: &mut Expr, whole: bool) -> Result<(), usize> {
        let key = self.keys.get(expr).filter(|_| whole || expr.constant().is_none());
        let place = match (key, expr.as_column()) {
            (Some(&key), _) => key,
            (None, Some(index)) => {
                self.deferred[index.checked_sub(FIRST_DEFERRED).ok_or(index)?].unwrap_or(index)
            }
            (None, None) => {
                return expr.args.iter_mut().try_for_each(|arg| self.rewrite(arg, false));
            }
        };
        *expr = Expr::column(place, expr.ty().clone());
        Ok(())
    }
}

fn fields(
    input: &Plan,
    keys: &[Part],
    windowed: bool,
    calls: &[AggregateCall],
    emit: Emit,
) -> Vec<Field> {
    let names = input.names();
    let keys = keys
        .iter()
        .map(|key| Field::new(key.value.display(&names).to_string(), key.value.ty().clone()));
    let bounds =
        WINDOW_BOUNDS.iter().filter(|_| windowed).map(|name| Field::new(*name, Type::BigInt));
    let calls =
        calls.iter().map(|call| Field::new(call.display(&names).to_string(), call.ty().clone()));
    let panes =
        PANE_COLUMNS.into_iter().filter(|_| has_panes(emit)).map(|(name, ty)| Field::new(name, ty));
    keys.chain(bounds).chain(calls).chain(panes).collect()
}

/// Refuses what has no meaning over rows that have no order and can be taken back.
fn check_retractable(
    calls: &[AggregateCall],
    window: Option<&Window>,
    emit: Emit,
    span: Span,
) -> Result<()> {
    let aligned = |window: &Window| {
        matches!(window.shape, WindowShape::Hopping { .. } | WindowShape::Calendar { .. })
    };
    let what = match calls.iter().find(|call| call.is_order_sensitive() && !call.is_retractable()) {
        Some(call) => call.name(),
        None if has_panes(emit) => "this EMIT clause",
        None if !window.is_none_or(aligned) => "this kind of window",
        None => return Ok(()),
    };
    Err(invalid(format!("{what} needs a stream, and the query reads a table"), span))
}

fn ungrouped(scope: &Scope, index: usize, span: Span) -> Error {
    let name = scope.at(index).map_or("", |column| &column.name);
    Error::new(Code::Grouping, format!("column \"{name}\" is neither grouped nor aggregated"))
        .at(span)
        .hint("Add it to GROUP BY, or use it inside an aggregate.")
}
