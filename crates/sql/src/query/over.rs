//! Window functions: calls with `OVER`.

use freshet_data::{Field, Type};
use freshet_expr::{Expr, Kind};
use freshet_plan::{Frame, FrameUnit, OverCall, Ranking, SortKey};

use super::call::Callee;
use super::expr::{Deferred, ExprBinder, Place};
use super::key::{Key, Part};
use super::nested::sort_key;
use super::rows::Rows;
use super::{Binder, Located, build, invalid};
use crate::ast::{self, Call, ExprKind, FrameBound};
use crate::{Result, Span};

const DAY: i64 = 86_400_000;
/// The name of the part of a key that numbers the rows of a partition.
pub(super) const ROW_NUMBER: &str = "ROW_NUMBER";
/// Those that are not aggregates too.
pub(super) const WINDOW_FUNCTIONS: [&str; 8] =
    [ROW_NUMBER, "RANK", "DENSE_RANK", "NTILE", "LAG", "LEAD", "FIRST_VALUE", "LAST_VALUE"];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct WindowCall {
    partition: Vec<Expr>,
    /// Each key's column is not known yet.
    order: Vec<(Expr, SortKey)>,
    call: OverCall,
    field: Field,
}

impl WindowCall {
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        let order = self.order.iter_mut().map(|(key, _)| key);
        self.partition.iter_mut().chain(order).chain(self.call.exprs_mut()).collect()
    }
}

impl ExprBinder<'_> {
    pub fn window_call(&mut self, call: &Call, over: &ast::Over, span: Span) -> Result<Expr> {
        if !self.place.window_functions {
            return Err(invalid(
                format!("a window function cannot be used in {}", self.place.name),
                span,
            )
            .hint("Compute it in a subquery in FROM."));
        }
        let name = "another window function";
        let place = Place { name, window_functions: false, table_functions: false, ..self.place };
        let bound = self.outside_lambdas(place, |this| {
            let partition = over.partition_by.iter().map(|key| this.bind(key));
            let partition = partition.collect::<Result<_>>()?;
            let order =
                over.order_by.iter().map(|key| Ok((this.bind(&key.expr)?, sort_key(0, key))));
            let order = order.collect::<Result<Vec<_>>>()?;
            let frame = over.frame.as_ref().map(|frame| this.frame(frame, &order, span));
            let (over_call, ty) =
                this.over_call(call, frame.unwrap_or(Ok(Frame::DEFAULT))?, span)?;
            Ok(WindowCall {
                partition,
                order,
                call: over_call,
                field: Field::new(&*call.name.name, ty),
            })
        })?;
        let ty = bound.field.ty.clone();
        Ok(self.defer(Deferred::Over(Box::new(bound)), ty))
    }

    fn over_call(&mut self, call: &Call, frame: Frame, span: Span) -> Result<(OverCall, Type)> {
        let name = call.name.name.as_str();
        if !WINDOW_FUNCTIONS.contains(&name) {
            let function = Callee::of(call, self.binder.catalog, span)?;
            if function.kind() != Kind::Aggregate {
                return Err(invalid(
                    format!("{name} is not a window function or an aggregate"),
                    span,
                ));
            }
            let bound = self.aggregate_call(function, call, span)?;
            let ty = bound.ty().clone();
            return Ok((OverCall::Aggregate(bound, frame), ty));
        }
        if call.star || call.distinct || call.filter.is_some() {
            return Err(invalid(format!("{name} takes no *, DISTINCT or FILTER"), span));
        }
        let rank = |ranking| (OverCall::Rank(ranking), Type::BigInt);
        Ok(match (name, &call.args[..]) {
            (ROW_NUMBER, []) => rank(Ranking::RowNumber),
            ("RANK", []) => rank(Ranking::Rank),
            ("DENSE_RANK", []) => rank(Ranking::DenseRank),
            ("NTILE", [tiles]) => {
                (OverCall::Tile(self.amount(tiles, 1)?.unsigned_abs()), Type::BigInt)
            }
            ("FIRST_VALUE" | "LAST_VALUE", [value]) => {
                let value = self.bind(value)?;
                let pick =
                    if name == "FIRST_VALUE" { OverCall::FirstValue } else { OverCall::LastValue };
                (pick(value.clone(), frame), value.ty().clone())
            }
            ("LAG" | "LEAD", [value, rest @ ..]) if rest.len() <= 2 => {
                let by = rest.first().map_or(Ok(1), |by| self.amount(by, 0))?;
                let default = rest.get(1).map_or(Ok(Expr::null(Type::Null)), |d| self.bind(d))?;
                let mut both = Expr::unify(vec![self.bind(value)?, default]).at(span)?;
                let (value, default) = (both.remove(0), both.remove(0));
                let (by, ty) = (if name == "LAG" { -by } else { by }, value.ty().clone());
                (OverCall::Shift { value, by, default }, ty)
            }
            (_, args) => {
                return Err(invalid(
                    format!("{name} does not take {} arguments", args.len()),
                    span,
                ));
            }
        })
    }

    fn frame(
        &mut self,
        written: &ast::Frame,
        order: &[(Expr, SortKey)],
        span: Span,
    ) -> Result<Frame> {
        let by_rows = written.unit == ast::FrameUnit::Rows;
        let mut distance = |amount: &ast::Expr| match order {
            _ if by_rows => self.amount(amount, 0),
            [(key, _)] => self.range(amount, key.ty()),
            _ => Err(invalid("RANGE with a distance needs exactly one ORDER BY key", amount.span)),
        };
        let mut bound = |bound: &FrameBound| match bound {
            FrameBound::UnboundedPreceding | FrameBound::UnboundedFollowing => Ok(None),
            FrameBound::CurrentRow => Ok(Some(0)),
            FrameBound::Preceding(amount) => distance(amount).map(|amount| Some(-amount)),
            FrameBound::Following(amount) => distance(amount).map(Some),
        };
        if written.start == FrameBound::UnboundedFollowing
            || written.end == FrameBound::UnboundedPreceding
        {
            return Err(invalid("this frame ends before it starts", span));
        }
        let unit = if by_rows { FrameUnit::Rows } else { FrameUnit::Range };
        Ok(Frame { unit, start: bound(&written.start)?, end: bound(&written.end)? })
    }

    /// A distance between sort keys, in the unit that their type is stored in.
    fn range(&mut self, amount: &ast::Expr, key: &Type) -> Result<i64> {
        match (&amount.kind, key) {
            (ExprKind::Interval(ast::Interval { months: 0, millis: millis @ 0.. }), _) => match key
            {
                Type::Timestamp | Type::Time | Type::BigInt => return Ok(*millis),
                Type::Date => return Ok(millis / DAY),
                _ => {}
            },
            (ExprKind::Interval(_), _) => {}
            _ if key.is_numeric() => return self.amount(amount, 0),
            _ => {}
        }
        Err(invalid(format!("this is no distance between values of {key}"), amount.span)
            .hint("Use a whole number for numbers, and an INTERVAL of days or less for times."))
    }

    fn amount(&mut self, written: &ast::Expr, least: i64) -> Result<i64> {
        let value = self.bind(written)?.coerce(&Type::BigInt).map(Expr::folded).ok();
        let value = value.and_then(|value| value.constant()?.int()).filter(|value| *value >= least);
        value.ok_or_else(|| {
            invalid(
                format!("this must be a constant whole number of at least {least}"),
                written.span,
            )
        })
    }
}

impl Binder<'_> {
    /// Adds a column for each window function, with one operator for each way to order the rows.
    pub(super) fn run_window_calls(
        &self,
        rows: &mut Rows,
        deferred: &mut [Deferred],
        span: Span,
    ) -> Result<()> {
        let mut calls = Vec::new();
        for index in 0..deferred.len() {
            let Deferred::Over(call) = &deferred[index] else { continue };
            let mut call = call.clone();
            for expr in call.exprs_mut() {
                self.run_subqueries(rows, deferred, expr)?;
            }
            self.pin(rows, call.exprs_mut(), span)?;
            calls.push((index, call));
        }
        while let Some((_, first)) = calls.first() {
            let (mut partition, mut order) = (first.partition.clone(), first.order.clone());
            let alike: Vec<_> = calls
                .extract_if(.., |(_, call)| call.partition == partition && call.order == order)
                .collect();
            let places = rows.compute(&mut partition);
            let sorted = rows.compute(order.iter_mut().map(|(key, _)| key));
            let order =
                order.into_iter().zip(sorted).map(|((_, key), column)| SortKey { column, ..key });
            let (mut added, mut number) = (Vec::new(), None);
            for (index, call) in alike {
                let place = rows.width() + added.len();
                deferred[index] = Deferred::Placed(place);
                if call.call == OverCall::Rank(Ranking::RowNumber) {
                    number =
                        Some(Part::new(Expr::column(place, Type::BigInt), Some(ROW_NUMBER.into())));
                }
                added.push((call.field, call.call));
            }
            rows.rebuild(|input| build::over(input, places, order.collect(), added));
            if let Some(number) = number.filter(|_| rows.key.is_none()) {
                let parts = partition.into_iter().map(|key| Part::new(key, None));
                rows.key = Some(Key::new(parts.chain([number]).collect(), None));
            }
            self.shared.check_height(&rows.plan, span)?;
        }
        Ok(())
    }
}
