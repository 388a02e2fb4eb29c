//! `TUMBLE`, `HOP` and `SESSION` in `FROM`.
//!
//! Where a stream is grouped by the windows of its event time, the windowed aggregate does the
//! work. Anywhere else the bounds are computed as ordinary columns.

use freshet_data::{Field, Type};
use freshet_expr::{Arithmetic, Comparison, Expr, Semantics};
use freshet_plan::{
    Emit, Frame, FrameUnit, Millis, Node, OverCall, Plan, Step, Window, WindowShape,
};

use super::build::{self, plus};
use super::call::has_aggregate;
use super::rows::Rows;
use super::scope::{Class, Named};
use super::{Binder, Located, Purpose, Target, invalid};
use crate::ast::{
    self, ExprKind, Extent, SelectItem, Spanned, WindowFunction, WindowKind, WindowedTable,
};
use crate::{Catalog, Result, Span};

const BOUNDS: [&str; 3] = ["WINDOW_START", "WINDOW_END", "WINDOW_TIME"];

/// Windows that are left to the aggregate. Until then the columns of their bounds hold 0.
pub(super) struct PendingWindow {
    window: Window,
    first_bound: usize,
}

impl Binder<'_> {
    /// `select` is the query whose only source this is, if there is one.
    pub(super) fn windowed_table(
        &self,
        table: &WindowedTable,
        select: Option<(&ast::Select, Emit)>,
    ) -> Result<(Rows, Option<PendingWindow>)> {
        let span = table.function.span;
        let mut rows = self.table_ref(&table.input)?;
        let mut window = self.window(
            &as_clause(&table.function),
            select.map_or(Emit::Changes, |s| s.1),
            &rows.scope,
        )?;
        // A view holds every row of its query's result, and a query that ends has no late rows.
        if matches!(self.purpose, Purpose::Pull | Purpose::Persistent(Target::View)) {
            window.retention = Some(Window::FOR_GOOD);
        }
        if self.purpose == Purpose::Pull {
            window.grace = Window::FOR_GOOD;
        }
        let column = rows.scope.resolve(None, &table.time)?.clone();
        let time = build::millis(column.expr()).ok_or_else(|| {
            invalid(format!("a window needs a time, not {}", column.ty), table.time.span)
        })?;
        let keys = table.partition_by.iter().map(|key| Ok(rows.scope.resolve(None, key)?.index));
        let keys = keys.collect::<Result<Vec<_>>>()?;

        let pending = select
            .is_some_and(|(select, _)| groups_by_window(select, table, self.catalog))
            && self.holds_event_time(&rows.plan, column.index);
        if !pending {
            rows.then(Step::Filter(column.expr().is_not_null()));
        }
        let [start, end] = match window.shape {
            _ if pending => [(); 2].map(|()| Expr::bigint(0)),
            WindowShape::Hopping { size, advance, offset } => {
                let start = hop(&mut rows, time, size, advance, offset, span)?;
                [start.clone(), plus(start, size)]
            }
            WindowShape::Session { gap } => sessions(&mut rows, time, keys, gap),
            _ => unreachable!("no table function has another shape"),
        };
        let first_bound = rows.width();
        let bounds = timestamps(start, end);
        rows.then(Step::Project([&rows.plan.columns()[..], &bounds].concat()));
        for (name, index) in BOUNDS.into_iter().zip(first_bound..) {
            let (source, name) = (column.source.clone(), name.to_owned());
            rows.plan.fields[index].name.clone_from(&name);
            rows.scope.add(Named { source, name, class: Class::Value, index, ty: Type::Timestamp });
        }
        if let Some(alias) = &table.alias {
            rows.scope = rows.scope.renamed(alias)?;
        }
        Ok((rows, pending.then_some(PendingWindow { window, first_bound })))
    }
}

impl PendingWindow {
    /// Replaces an aggregate's keys that are bounds by the window itself. Its columns stay.
    pub fn apply(self, plan: Plan) -> Plan {
        let Node::Aggregate(mut aggregate) = plan.node else {
            unreachable!("the query is grouped")
        };
        let bound = |key: &Expr| {
            key.as_column()?.checked_sub(self.first_bound).filter(|&n| n < BOUNDS.len())
        };
        let bounds: Vec<_> = aggregate.keys.iter().map(bound).collect();
        aggregate.keys.retain(|key| bound(key).is_none());
        let mut places = bounds.iter();
        let mut fields = plan.fields.clone();
        fields.retain(|_| places.next().is_none_or(Option::is_none));
        let first = aggregate.keys.len();
        fields.splice(first..first, BOUNDS[..2].iter().map(|name| Field::new(*name, Type::BigInt)));
        let gap = if let WindowShape::Session { gap } = self.window.shape { gap } else { 0 };
        aggregate.window = Some(self.window);

        let windowed = Plan { node: Node::Aggregate(aggregate), fields };
        let mut row = windowed.columns();
        let values = timestamps(row.remove(first), plus(row.remove(first), gap));
        for (place, bound) in bounds.into_iter().enumerate() {
            bound.into_iter().for_each(|bound| row.insert(place, values[bound].clone()));
        }
        build::reshaped(windowed, row, &plan.fields)
    }
}

/// The values of [`BOUNDS`].
fn timestamps(start: Expr, end: Expr) -> [Expr; 3] {
    [start, end.clone(), plus(end, -1)].map(|millis| build::call("FROM_UNIXTIME", vec![millis]))
}

fn as_clause(function: &Spanned<WindowFunction>) -> ast::Window {
    let span = function.span;
    let extent = |millis| Spanned { value: Extent::Millis(millis), span };
    let (kind, offset) = match function.value {
        WindowFunction::Tumble { size, offset } => {
            (WindowKind::Tumbling { size: extent(size) }, Some(offset))
        }
        WindowFunction::Hop { advance, size, offset } => {
            (WindowKind::Hopping { size: extent(size), advance: extent(advance) }, Some(offset))
        }
        WindowFunction::Session { gap } => {
            (WindowKind::Session { gap: Spanned { value: gap, span } }, None)
        }
    };
    let offset = offset.map(|value| Spanned { value, span });
    ast::Window { kind, retention: None, grace: None, time_zone: None, offset }
}

/// Whether a query needs the bounds only once its rows are grouped by them.
fn groups_by_window(select: &ast::Select, table: &WindowedTable, catalog: &Catalog) -> bool {
    fn name(expr: &ast::Expr) -> Option<&str> {
        if let ExprKind::Column { name, .. } = &expr.kind { Some(&name.name) } else { None }
    }
    fn is_bound(expr: &ast::Expr) -> bool {
        name(expr).is_some_and(|name| BOUNDS.contains(&name))
    }
    /// A subquery may read a bound too.
    fn reads_bound(expr: &ast::Expr) -> bool {
        is_bound(expr) || expr.has_subquery() || expr.children().into_iter().any(reads_bound)
    }
    fn aggregates_bound(expr: &ast::Expr, catalog: &Catalog) -> bool {
        let (children, aggregates) = (expr.children(), |expr| has_aggregate(expr, catalog));
        match aggregates(expr) && !children.iter().copied().any(aggregates) {
            true => reads_bound(expr),
            false => children.into_iter().any(|child| aggregates_bound(child, catalog)),
        }
    }
    let (bounds, keys): (Vec<_>, Vec<_>) = select.group_by.iter().partition(|key| is_bound(key));
    let items = select.items.iter().filter_map(|item| match item {
        SelectItem::Expr { expr, .. } | SelectItem::StructWildcard(expr) => Some(expr),
        SelectItem::Wildcard(_) => None,
    });
    // A key that names or counts an item of the SELECT list may stand for anything.
    let is_item = |key: &&ast::Expr| {
        matches!(key.kind, ExprKind::Literal(_))
            || select.items.iter().any(|item| {
                matches!(item, SelectItem::Expr { expr, alias: Some(alias) }
                    if name(key) == Some(&alias.name) && reads_bound(expr))
            })
    };
    let of_sessions =
        |key: &&ast::Expr| table.partition_by.iter().any(|own| name(key) == Some(&own.name));
    !bounds.is_empty()
        && select.window.is_none()
        && table.alias.as_ref().is_none_or(|alias| alias.columns.is_empty())
        && !keys.iter().any(is_item)
        && !keys.iter().copied().chain(&select.filter).any(reads_bound)
        && !items.chain(&select.having).any(|expr| aggregates_bound(expr, catalog))
        && (!matches!(table.function.value, WindowFunction::Session { .. })
            || select.filter.is_none()
                && keys.len() == table.partition_by.len()
                && keys.iter().all(of_sessions))
}

/// Repeats each row for its windows, and gives their starts.
fn hop(
    rows: &mut Rows,
    time: Expr,
    size: Millis,
    advance: Millis,
    offset: Millis,
    span: Span,
) -> Result<Expr> {
    let mut latest = plus(build::floor(plus(time.clone(), -offset), advance), offset);
    rows.compute([&mut latest]);
    if size == advance {
        return Ok(latest);
    }
    let steps = (0..size).step_by(advance as usize).map(Expr::bigint).collect();
    rows.then(Step::Unnest(vec![Expr::array(steps, Semantics::Standard).at(span)?]));
    let start =
        build::compute(latest, Arithmetic::Subtract, build::column(&rows.plan, rows.width() - 1));
    if size % advance != 0 {
        rows.then(Step::Filter(build::compare(time, Comparison::Lt, plus(start.clone(), size))));
    }
    if rows.is_table() {
        rows.key = None;
    }
    Ok(start)
}

/// A session starts at the last row up to this one that follows a pause.
fn sessions(rows: &mut Rows, mut time: Expr, mut keys: Vec<usize>, gap: Millis) -> [Expr; 2] {
    let order = vec![build::ascending(rows.compute([&mut time])[0])];

    let mut add = |keys: &[usize], order: &[_], name: &str, call| {
        let call = vec![(Field::new(name, Type::BigInt), call)];
        rows.rebuild(|input| build::over(input, keys.to_vec(), order.to_vec(), call));
        Expr::column(rows.width() - 1, Type::BigInt)
    };
    let latest =
        |value, frame| OverCall::Aggregate(build::aggregate_call("MAX", vec![value]), frame);
    let lag = OverCall::Shift { value: time.clone(), by: -1, default: Expr::null(Type::BigInt) };
    let previous = add(&keys, &order, "PREVIOUS", lag);
    let continues = build::compare(time.clone(), Comparison::LtEq, plus(previous, gap));
    let opening = build::case(vec![(continues, Expr::null(Type::BigInt))], Some(time.clone()));
    let start = add(&keys, &order, "START", latest(opening, Frame::DEFAULT));
    keys.extend(start.as_column());
    let whole = Frame { unit: FrameUnit::Rows, start: None, end: None };
    [start, plus(add(&keys, &[], "LAST", latest(time, whole)), gap)]
}
