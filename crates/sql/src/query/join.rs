//! Joins: what a match needs, and which operator the kinds of the inputs call for.

use freshet_data::{Field, Type};
use freshet_expr::{Comparison, Expr, common_type};
use freshet_plan::{Join, JoinKind, Kind, LookupJoin, Node, Plan, Step, Version};

use super::build::shifted;
use super::expr::{Deferred, ExprBinder, FIRST_DEFERRED};
use super::filter::Feeds;
use super::key::{Equality, JoinFacts, Key, Side};
use super::lateral::is_lateral;
use super::names::{Namer, ROWTIME};
use super::rows::Rows;
use super::scope::{Class, Named, Scope};
use super::source::refuse_as_of;
use super::using::{merge, namesakes};
use super::{Binder, Located, Purpose, Target, invalid};
use crate::ast::{self, BinaryOp, ExprKind, JoinConstraint, TableRef};
use crate::{Code, Error, Result, Span};

/// Each join is a level of every pass over a plan, and of the dataflow.
const MAX_SOURCES: usize = 64;

/// Which operator joins two inputs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Relational,
    Within,
    /// Looks up the table on this side for each row of the stream on the other.
    Lookup(Side),
}

impl Binder<'_> {
    pub(super) fn join(&self, written: &ast::Join) -> Result<Rows> {
        if sources(&written.left) + sources(&written.right) > MAX_SOURCES {
            let message = format!("a query can join at most {MAX_SOURCES} sources");
            return Err(Error::new(Code::LimitExceeded, message).at(written.kind.span));
        }
        refuse_as_of(&written.left)?;
        if is_lateral(&written.right) {
            return self.lateral_join(written);
        }
        let (left, right) = (self.table_ref(&written.left)?, self.table_ref(&written.right)?);
        self.join_rows(written, left, right)
    }

    fn join_rows(&self, written: &ast::Join, mut left: Rows, mut right: Rows) -> Result<Rows> {
        let span = written.kind.span;
        let kind = match written.kind.value {
            ast::JoinKind::Inner | ast::JoinKind::Cross => JoinKind::Inner,
            ast::JoinKind::Left => JoinKind::Left,
            ast::JoinKind::Right => JoinKind::Right,
            ast::JoinKind::Full => JoinKind::Full,
        };
        let on = if let JoinConstraint::On(on) = &written.constraint {
            conjuncts(on)
        } else {
            Vec::new()
        };
        let (mut filters, on): (Vec<_>, Vec<_>) = on.into_iter().partition(|on| on.has_subquery());
        // After an inner join, a condition may as well be a filter.
        let early = if kind == JoinKind::Inner { Vec::new() } else { std::mem::take(&mut filters) };
        let conditions = self.compute_on_sides(&early, &mut left, &mut right)?;

        let kinds = [left.plan.kind(), right.plan.kind()];
        let mut method = self.method(written, kind, kinds[0], kinds[1])?;
        let version = self.version(&written.right, method, &left)?;
        if kind == JoinKind::Full && self.purpose == Purpose::Persistent(Target::Table) {
            separate_null_keys(&left, &mut right);
        }

        let width = left.width();
        let namesakes = namesakes(written, &left, &right)?;
        let mut scope = std::mem::take(&mut left.scope);
        scope.join(right.scope, width)?;
        let mut facts = JoinFacts {
            kind,
            left: left.key,
            right: right.key.map(|key| key.shifted(width)),
            equalities: namesakes.iter().map(|(_, equality)| equality.clone()).collect(),
            conditions,
        };
        for on in on {
            self.read_on(on, &scope, width, method, &mut facts)?;
        }
        facts.pair_windows();

        let mut within = written.within.clone();
        if method == Method::Relational && kinds == [Kind::Stream; 2] {
            // Where the result is a table, an unmatched row must show at once.
            let frees = !self.is_relational() || self.frees_rows() && kind == JoinKind::Inner;
            let distance = self.distance(&left.plan, &right.plan, &facts.conditions);
            if let Some(value) = distance.filter(|_| frees) {
                (method, within) = (Method::Within, Some(ast::Spanned { value, span }));
            } else if !self.is_relational() {
                return Err(invalid("a join of two streams needs WITHIN", span).hint(
                    "Say how far apart rows may be, as in WITHIN 1 HOUR, or keep all rows in a MATERIALIZED VIEW.",
                ));
            }
        }
        let key = match method {
            Method::Relational if kinds == [Kind::Table; 2] => facts.table_key().at(span)?,
            Method::Relational => None,
            Method::Within | Method::Lookup(_) => facts.stream_key().at(span)?,
        };
        if let Method::Lookup(side) = method {
            let table = if side == Side::Left { &mut left.plan } else { &mut right.plan };
            self.look_up_by_key(table, side, &mut facts, span)?;
        }
        let fields = [&left.plan.fields[..], &right.plan.fields].concat();
        let join = self.assemble(left.plan, right.plan, facts, span)?;
        let plan = match (method, &within) {
            (Method::Lookup(Side::Left), _) => look_up_left(join, version),
            (Method::Lookup(Side::Right), _) => {
                Plan { node: Node::LookupJoin(Box::new(LookupJoin { join, version })), fields }
            }
            (_, Some(within)) => {
                Plan { node: Node::StreamJoin(Box::new(self.stream_join(join, within)?)), fields }
            }
            (_, None) => Plan { node: Node::Join(Box::new(join)), fields },
        };
        let mut rows = Rows { plan, scope, key };
        merge(&mut rows, namesakes, kind).at(span)?;
        for filter in filters {
            self.written_filter(&mut rows, filter, "ON", Feeds::Result)?;
        }
        Ok(rows)
    }

    fn method(
        &self,
        written: &ast::Join,
        kind: JoinKind,
        left: Kind,
        right: Kind,
    ) -> Result<Method> {
        let span = written.kind.span;
        // In a relational query, a stream looks up only what the catalog names, and only by JOIN.
        let looks_up = |table: &TableRef| {
            !self.is_relational()
                || matches!(table, TableRef::Named { as_of: Some(_), .. })
                || !self.relational
                    && written.kind.value != ast::JoinKind::Cross
                    && self.is_stored(table)
                    && self.names_no_stream(table)
        };
        match (left, right, &written.within) {
            (Kind::Stream, Kind::Stream, Some(_)) => Ok(Method::Within),
            (_, _, Some(within)) => Err(invalid("WITHIN is only for a join of two streams", within.span)),
            _ if left == right => Ok(Method::Relational),
            (Kind::Stream, Kind::Table, _) if !kind.keeps_unmatched_right() && looks_up(&written.right) => Ok(Method::Lookup(Side::Right)),
            (Kind::Table, Kind::Stream, _) if !kind.keeps_unmatched_left() && looks_up(&written.left) => Ok(Method::Lookup(Side::Left)),
            _ if self.is_relational() => Ok(Method::Relational),
            _ => Err(invalid("a join with a stream cannot keep the table's unmatched rows", span)
                .hint("Use an inner join, one that keeps only the stream's rows, or a MATERIALIZED VIEW.")),
        }
    }

    fn version(&self, table: &TableRef, method: Method, stream: &Rows) -> Result<Version> {
        match table {
            TableRef::Named { as_of: Some(time), .. } if method == Method::Lookup(Side::Right) => {
                let column = ExprBinder::new(self, &stream.scope, "AS OF").bind(time)?.as_column();
                let column = column.and_then(|index| stream.scope.at(index));
                if column.is_some_and(|column| {
                    column.name == ROWTIME && matches!(stream.plan.node, Node::StreamJoin(_))
                        || self.holds_event_time(&stream.plan, column.index)
                }) {
                    return Ok(Version::AsOfRowTime);
                }
                Err(invalid("AS OF must name the stream's event time", time.span)
                    .hint("Use its ROWTIME, or the column that its TIMESTAMP property names."))
            }
            _ => {
                refuse_as_of(table)?;
                Ok(if self.ksqldb() { Version::Latest } else { Version::AtRowTime })
            }
        }
    }

    /// Computes each condition on the one side that it reads, and gives its column of the joined row.
    fn compute_on_sides(
        &self,
        written: &[&ast::Expr],
        left: &mut Rows,
        right: &mut Rows,
    ) -> Result<Vec<Expr>> {
        let mut columns = Vec::new();
        for on in written {
            let (width, mut scope) = (left.width(), left.scope.clone());
            scope.join(right.scope.clone(), width)?;
            let mut binder = ExprBinder::new(self, &scope, "ON");
            binder.place.subqueries = true;
            let mut condition = binder.bind(on)?.predicate("ON", self.semantics).at(on.span)?;
            let (mut deferred, mut reads) = (binder.deferred, [false; 2]);
            for expr in deferred.iter_mut().flat_map(Deferred::exprs_mut).chain([&mut condition]) {
                expr.remap_columns(&mut |index| {
                    if index >= FIRST_DEFERRED {
                        return index;
                    }
                    reads[usize::from(index >= width)] = true;
                    index.checked_sub(width).unwrap_or(index)
                });
            }
            if reads == [true; 2] {
                return Err(invalid(
                    "in an outer join, a condition with a subquery can read only one side",
                    on.span,
                ));
            }
            let rows = if reads[1] { &mut *right } else { &mut *left };
            self.run_subqueries(rows, &mut deferred, &mut condition)?;
            self.pin(rows, [&mut condition], on.span)?;
            rows.compute([&mut condition]);
            columns.push((condition, reads[1]));
        }
        let placed = |(column, is_right)| shifted(column, if is_right { left.width() } else { 0 });
        Ok(columns.into_iter().map(placed).collect())
    }

    /// Takes a conjunct of `ON` as an equality between the sides, or else as a condition.
    fn read_on(
        &self,
        on: &ast::Expr,
        scope: &Scope,
        width: usize,
        method: Method,
        facts: &mut JoinFacts,
    ) -> Result<()> {
        let mut binder = ExprBinder::new(self, scope, "ON");
        let condition = binder.bind(on)?.predicate("ON", self.semantics).at(on.span)?;
        if !condition.is_deterministic()
            && method == Method::Relational
            && self.purpose != Purpose::Pull
        {
            return Err(invalid(
                "a join of tables cannot depend on the clock or on chance",
                on.span,
            ));
        }
        if let ExprKind::Binary { op: BinaryOp::Eq, left, right } = &on.kind
            && condition.is_deterministic()
        {
            let (left, right) = (binder.bind(left)?, binder.bind(right)?);
            let comparable = common_type(left.ty(), right.ty()).is_some();
            let equality = match (side(&left, width), side(&right, width)) {
                (Some(Side::Left), Some(Side::Right)) => Some(Equality { left, right }),
                (Some(Side::Right), Some(Side::Left)) => {
                    Some(Equality { left: right, right: left })
                }
                _ => None,
            };
            if let Some(equality) = equality.filter(|_| comparable) {
                facts.equalities.push(equality);
                return Ok(());
            }
        }
        facts.conditions.push(condition);
        Ok(())
    }

    /// Where a stored table is looked up by its key, its records serve as its versions, and any
    /// other equality becomes a condition.
    fn look_up_by_key(
        &self,
        table: &mut Plan,
        side: Side,
        facts: &mut JoinFacts,
        span: Span,
    ) -> Result<()> {
        let key = if side == Side::Left { &facts.left } else { &facts.right };
        let windowed = key.as_ref().is_some_and(|key| key.window.is_some());
        let Some(fixed) = facts.fixed_parts(side).filter(|_| !windowed) else { return Ok(()) };
        if !self.read_records(table) {
            return Ok(());
        }
        let all = std::mem::take(&mut facts.equalities);
        facts.equalities = fixed.iter().map(|&index| all[index].clone()).collect();
        for (index, Equality { left, right }) in all.into_iter().enumerate() {
            if !fixed.contains(&index) {
                let equal = Expr::compare(Comparison::Eq, left, right, self.semantics).at(span)?;
                facts.conditions.push(equal.contained(self.semantics));
            }
        }
        Ok(())
    }

    fn assemble(&self, left: Plan, right: Plan, facts: JoinFacts, span: Span) -> Result<Join> {
        let mut on = Vec::new();
        for equality in facts.equalities {
            let mut sides = Expr::unify(vec![equality.left, equality.right]).at(span)?;
            sides[1].remap_columns(&mut |index| index - left.fields.len());
            let mut next = || sides.remove(0).contained(self.semantics);
            on.push((next(), next()));
        }
        let condition = (!facts.conditions.is_empty()).then(|| Expr::all(facts.conditions));
        Ok(Join { left, right, kind: facts.kind, on, nulls_match: false, condition })
    }

    /// Only a plain column can stand for a join's key. A part that has none gets one, `ROWKEY`.
    pub(super) fn name_join_key(&self, rows: &mut Rows) {
        let Some(mut key) = rows.key.take() else { return };
        let mut namer = Namer::new(&rows.scope);
        for part in &mut key.parts {
            part.stand_ins.retain(|stand_in| stand_in.as_column().is_some());
            part.value = part.value.clone().contained(self.semantics);
            if part.stand_ins.is_empty() {
                let index = rows.compute([&mut part.value])[0];
                let (name, ty) = (namer.like("ROWKEY"), part.value.ty().clone());
                rows.scope.add(Named { source: None, name, class: Class::Key, index, ty });
                part.equal.push(part.value.clone());
                part.stand_ins.push(part.value.clone());
            }
        }
        rows.key = Some(key);
    }
}

fn conjuncts(on: &ast::Expr) -> Vec<&ast::Expr> {
    match &on.kind {
        ExprKind::And(parts) => parts.iter().flat_map(conjuncts).collect(),
        _ => vec![on],
    }
}

fn sources(item: &TableRef) -> usize {
    match item {
        TableRef::Join(join) => sources(&join.left) + sources(&join.right),
        _ => 1,
    }
}

/// The one side whose columns an expression reads.
fn side(expr: &Expr, width: usize) -> Option<Side> {
    let (mut left, mut right) = (false, false);
    expr.visit_columns(&mut |index| if index < width { left = true } else { right = true });
    (left != right).then_some(if left { Side::Left } else { Side::Right })
}

/// In a full join, rows of both sides with a NULL key would claim the same key of the result.
fn separate_null_keys(left: &Rows, right: &mut Rows) {
    let nullable = |key: &Option<Key>| key.as_ref().is_some_and(|key| key.nullable);
    if !(left.is_table() && right.is_table() && nullable(&left.key)) {
        return;
    }
    let Some(key) = right.key.as_mut().filter(|key| key.nullable && !key.parts.is_empty()) else {
        return;
    };
    key.nullable = false;
    let present = key.parts.iter().map(|part| part.value.clone().is_not_null()).collect();
    let reason = "a NULL key on the right of a FULL JOIN has no key in the result".to_owned();
    right.then(Step::Require { predicate: Expr::all(present), reason });
}

/// Swaps the sides to bring the stream to the left, and puts the columns back in order.
fn look_up_left(join: Join, version: Version) -> Plan {
    let Join { left: table, right: stream, kind, on, nulls_match, mut condition } = join;
    let (table_width, stream_width) = (table.fields.len(), stream.fields.len());
    let mut moved =
        |index: usize| if index < table_width { index + stream_width } else { index - table_width };
    if let Some(condition) = &mut condition {
        condition.remap_columns(&mut moved);
    }
    let fields: Vec<Field> = [&stream.fields[..], &table.fields].concat();
    let types: Vec<&Type> =
        table.fields.iter().chain(&stream.fields).map(|field| &field.ty).collect();
    let row = types
        .into_iter()
        .enumerate()
        .map(|(index, ty)| Expr::column(moved(index), ty.clone()))
        .collect();
    let kind = if kind == JoinKind::Right { JoinKind::Left } else { kind };
    let on = on.into_iter().map(|(table, stream)| (stream, table)).collect();
    let join = Join { left: stream, right: table, kind, on, nulls_match, condition };
    let node = Node::LookupJoin(Box::new(LookupJoin { join, version }));
    Plan { node, fields }.then(Step::Project(row))
}
