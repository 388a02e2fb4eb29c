//! Arithmetic with intervals and dates. An interval is no value: it only shifts a time.

use freshet_data::Type;
use freshet_expr::{Arithmetic, Expr, Semantics, TypeError};

use super::expr::{ExprBinder, comparison};
use super::{Located, build};
use crate::ast::{self, BinaryOp, ExprKind, Interval, UnaryOp};
use crate::{Result, Span};

const DAY: i64 = 86_400_000;

/// An interval as written, with what it is multiplied by.
struct Shift<'e> {
    interval: Interval,
    sign: i64,
    factor: Option<&'e ast::Expr>,
}

impl<'e> Shift<'e> {
    fn of(expr: &'e ast::Expr) -> Option<Self> {
        match &expr.kind {
            ExprKind::Interval(interval) => {
                Some(Self { interval: *interval, sign: 1, factor: None })
            }
            ExprKind::Unary { op: UnaryOp::Minus, operand } => {
                Self::of(operand).map(|shift| Self { sign: -shift.sign, ..shift })
            }
            ExprKind::Binary { op: BinaryOp::Multiply, left, right } => {
                [(left, right), (right, left)].into_iter().find_map(|(a, b)| match a.kind {
                    ExprKind::Interval(interval) => {
                        Some(Self { interval, sign: 1, factor: Some(b) })
                    }
                    _ => None,
                })
            }
            _ => None,
        }
    }
}

pub(super) fn is_interval(expr: &ast::Expr) -> bool {
    Shift::of(expr).is_some()
}

impl ExprBinder<'_> {
    /// An operator that has an interval among its operands.
    pub fn with_interval(
        &mut self,
        op: BinaryOp,
        left: &ast::Expr,
        right: &ast::Expr,
        span: Span,
    ) -> Result<Expr> {
        if let Some((later, limit)) = comparison(op).and_then(|_| compared_times(left, right)) {
            return self.binary(op, later, &limit, span);
        }
        let (time, shift, sign) = match (op, Shift::of(left), Shift::of(right)) {
            (BinaryOp::Add, _, Some(shift)) => (left, shift, 1),
            (BinaryOp::Subtract, _, Some(shift)) => (left, shift, -1),
            (BinaryOp::Add, Some(shift), _) => (right, shift, 1),
            _ => return self.binary(op, left, right, span),
        };
        let factor =
            shift.factor.map(|factor| self.bind(factor)?.coerce(&Type::BigInt).at(factor.span));
        let factor = factor.transpose()?;
        let amount = |amount: i64| {
            let amount = Expr::bigint(amount.saturating_mul(sign * shift.sign));
            factor
                .clone()
                .into_iter()
                .fold(amount, |a, b| build::compute(a, Arithmetic::Multiply, b))
        };
        shift_time(self.bind(time)?, shift.interval, amount).at(span)
    }
}

/// `a - b op interval` as `a` and `b + interval`, which `op` compares alike.
fn compared_times<'e>(
    left: &'e ast::Expr,
    right: &ast::Expr,
) -> Option<(&'e ast::Expr, ast::Expr)> {
    Shift::of(right)?;
    let ExprKind::Binary { op: BinaryOp::Subtract, left: later, right: earlier } = &left.kind
    else {
        return None;
    };
    let kind = ExprKind::Binary {
        op: BinaryOp::Add,
        left: earlier.clone(),
        right: Box::new(right.clone()),
    };
    Some((later, ast::Expr { kind, span: right.span }))
}

fn shift_time(
    mut time: Expr,
    Interval { months, millis }: Interval,
    amount: impl Fn(i64) -> Expr,
) -> Result<Expr, TypeError> {
    let add = |function, unit, count, time| {
        build::call(function, vec![Expr::unit(unit).expect("a unit"), amount(count), time])
    };
    match time.ty() {
        Type::Timestamp => {}
        Type::Date if millis % DAY == 0 => {}
        Type::Date | Type::String | Type::Null => time = time.coerce(&Type::Timestamp)?,
        Type::Time if months == 0 => return Ok(add("TIMEADD", "MILLISECONDS", millis, time)),
        // `ROWTIME` and the bounds of windows are milliseconds.
        Type::BigInt if months == 0 => {
            return Ok(build::compute(time, Arithmetic::Add, amount(millis)));
        }
        other => return Err(TypeError::new(format!("this INTERVAL cannot shift a {other}"))),
    }
    if months != 0 {
        time = build::call("ADD_MONTHS", vec![time, amount(months)]);
    }
    Ok(match time.ty() {
        _ if millis == 0 => time,
        Type::Date => add("DATEADD", "DAYS", millis / DAY, time),
        _ => add("TIMESTAMPADD", "MILLISECONDS", millis, time),
    })
}

/// A date plus or minus days, or the days between two dates, if that is what the operands are.
pub(super) fn date_arithmetic(op: Arithmetic, left: &Expr, right: &Expr) -> Option<Expr> {
    let shift = |function, date: &Expr, days: &Expr| {
        let args = vec![Expr::unit("DAYS")?, days.clone(), date.clone()];
        Expr::call(function, args, Semantics::Standard).ok()
    };
    match (op, left.ty(), right.ty()) {
        (Arithmetic::Subtract, Type::Date, Type::Date) => {
            let [left, right] =
                [left, right].map(|date| build::call("UNIX_DATE", vec![date.clone()]));
            Some(build::compute(left, op, right))
        }
        (Arithmetic::Subtract, Type::Date, _) => shift("DATESUB", left, right),
        (Arithmetic::Add, Type::Date, _) => shift("DATEADD", left, right),
        (Arithmetic::Add, _, Type::Date) => shift("DATEADD", right, left),
        _ => None,
    }
}
