//! Arithmetic on integers, doubles and decimals.

use std::borrow::Cow;

use dashu_int::ops::DivRem;
use freshet_data::{Datum, Decimal, Type};

use super::{Env, Node, code};
use crate::check::is_widening;
use crate::{Arithmetic, EvalError, Expr, Op, Overflow};

/// A quotient of bare decimals is rounded to at least this many significant digits and places.
const QUOTIENT_DIGITS: u32 = 20;

pub(super) fn binary(op: Arithmetic, overflow: Overflow, args: &[Expr], ty: &Type) -> Node {
    use Arithmetic::*;
    if ty.is_decimal() {
        return decimals(op, args, ty.clone());
    }
    match (ty, op) {
        (Type::Double, Add) => doubles(args, |a, b| a + b),
        (Type::Double, Subtract) => doubles(args, |a, b| a - b),
        (Type::Double, Multiply) => doubles(args, |a, b| a * b),
        (Type::Double, Divide | DivideExactly) => doubles(args, |a, b| a / b),
        (Type::Double, Remainder) => doubles(args, |a, b| a % b),
        (_, Add) => integers(args, overflow, |a, b| Some(a.overflowing_add(b))),
        (_, Subtract) => integers(args, overflow, |a, b| Some(a.overflowing_sub(b))),
        (_, Multiply) => integers(args, overflow, |a, b| Some(a.overflowing_mul(b))),
        (_, Divide | DivideExactly) => {
            integers(args, overflow, |a, b| (b != 0).then(|| a.overflowing_div(b)))
        }
        (_, Remainder) => {
            integers(args, overflow, |a, b| (b != 0).then(|| (a.wrapping_rem(b), false)))
        }
    }
}

pub(super) fn negate(overflow: Overflow, arg: &Expr) -> Node {
    code((Node::new(arg), arg.ty().clone()), move |(arg, ty), env| {
        Ok(match arg.eval(env)? {
            Datum::Int(value) => Datum::Int(fit_integer(-i128::from(value), ty, overflow)?),
            Datum::Double(value) => Datum::Double(-value),
            Datum::Decimal(value) => {
                let Decimal { unscaled, scale } = value.get();
                env.cx.decimal(&Decimal::new(-unscaled, scale))
            }
            _ => Datum::Null,
        })
    })
}

fn pair(args: &[Expr]) -> [Node; 2] {
    [Node::new(&args[0]), Node::new(&args[1])]
}

fn doubles(args: &[Expr], apply: impl Fn(f64, f64) -> f64 + Send + 'static) -> Node {
    code(pair(args), move |[left, right], env| {
        let operands = left.eval(env)?.double().zip(right.eval(env)?.double());
        Ok(operands.map_or(Datum::Null, |(left, right)| Datum::Double(apply(left, right))))
    })
}

/// `apply` gives the wrapped result and whether it overflowed, or nothing for a zero divisor.
fn integers(
    args: &[Expr],
    overflow: Overflow,
    apply: impl Fn(i64, i64) -> Option<(i64, bool)> + Send + 'static,
) -> Node {
    let ty = args[0].ty().clone();
    let unused_bits = if ty == Type::Int { 32 } else { 0 };
    code(pair(args), move |[left, right], env| {
        let Some((left, right)) = left.eval(env)?.int().zip(right.eval(env)?.int()) else {
            return Ok(Datum::Null);
        };
        let (wide, overflowed) = apply(left, right).ok_or_else(division_by_zero)?;
        let result = wide << unused_bits >> unused_bits;
        if (overflowed || result != wide) && overflow == Overflow::Fail {
            return Err(EvalError::new(format_args!("the result is out of range for {ty}")));
        }
        Ok(Datum::Int(result))
    })
}

/// `value` as an `INT` or a `BIGINT`.
#[inline]
pub(crate) fn fit_integer(value: i128, ty: &Type, overflow: Overflow) -> Result<i64, EvalError> {
    let wrapped = if *ty == Type::Int { i64::from(value as i32) } else { value as i64 };
    if i128::from(wrapped) != value && overflow == Overflow::Fail {
        return Err(out_of_range(&value, ty));
    }
    Ok(wrapped)
}

/// `value` as a decimal type, rounded half away from zero.
pub(crate) fn fit_decimal(value: Decimal, ty: &Type) -> Result<Decimal, EvalError> {
    let (fitted, whole) = match *ty {
        Type::Decimal { precision, scale } => (value.rounded(scale), precision - scale),
        _ if value.scale > Decimal::MAX_DIGITS => {
            (value.rounded(Decimal::MAX_DIGITS).normalized(), Decimal::MAX_DIGITS)
        }
        _ => (value.normalized(), Decimal::MAX_DIGITS),
    };
    if fitted.digits() > whole + fitted.scale {
        return Err(out_of_range(&fitted, ty));
    }
    Ok(fitted)
}

pub(super) fn out_of_range(value: &dyn std::fmt::Display, ty: &Type) -> EvalError {
    EvalError::new(format_args!("{value} is out of range for {ty}"))
}

fn division_by_zero() -> EvalError {
    EvalError::new("division by zero")
}

/// An operand that is read as a decimal without being packed as one first.
pub(super) enum DecimalOperand {
    Constant(Decimal),
    Computed(Node),
}

/// The operand may come out at a lower scale than its type has.
pub(super) fn decimal_operand(expr: &Expr) -> DecimalOperand {
    match (&expr.op, expr.constant()) {
        (_, Some(Datum::Decimal(value))) => DecimalOperand::Constant(value.get()),
        (Op::Cast(_), _) if is_widening(expr.args[0].ty(), expr.ty()) => {
            decimal_operand(&expr.args[0])
        }
        _ => DecimalOperand::Computed(Node::new(expr)),
    }
}

impl DecimalOperand {
    #[inline]
    pub(super) fn eval<'a>(
        &'a self,
        env: &Env<'a, '_>,
    ) -> Result<Option<Cow<'a, Decimal>>, EvalError> {
        Ok(match self {
            Self::Constant(value) => Some(Cow::Borrowed(value)),
            Self::Computed(node) => match node.eval(env)? {
                Datum::Int(value) => Some(Cow::Owned(Decimal::new(value, 0))),
                other => other.decimal().map(|value| Cow::Owned(value.get())),
            },
        })
    }
}

fn decimals(op: Arithmetic, args: &[Expr], ty: Type) -> Node {
    let fixed_scale = if let Type::Decimal { scale, .. } = ty { Some(scale) } else { None };
    code([&args[0], &args[1]].map(decimal_operand), move |[left, right], env| {
        let Some((a, b)) = left.eval(env)?.zip(right.eval(env)?) else { return Ok(Datum::Null) };
        let scale = a.scale.max(b.scale);
        let result = match op {
            Arithmetic::Add => Decimal::new(&*a.unscaled_at(scale) + &*b.unscaled_at(scale), scale),
            Arithmetic::Subtract => {
                Decimal::new(&*a.unscaled_at(scale) - &*b.unscaled_at(scale), scale)
            }
            Arithmetic::Multiply => Decimal::new(&a.unscaled * &b.unscaled, a.scale + b.scale),
            _ if b.unscaled.is_zero() => return Err(division_by_zero()),
            Arithmetic::Remainder => {
                Decimal::new(&*a.unscaled_at(scale) % &*b.unscaled_at(scale), scale)
            }
            Arithmetic::Divide | Arithmetic::DivideExactly => {
                let leading_zeros = (b.digits() + a.scale).saturating_sub(a.digits() + b.scale);
                let scale = fixed_scale.unwrap_or(scale.max(QUOTIENT_DIGITS + leading_zeros));
                divide(&a, &b, scale, op == Arithmetic::DivideExactly)?
            }
        };
        // A fixed result type has room for every result.
        let fits = Some(result.scale) == fixed_scale;
        Ok(env.cx.decimal(&if fits { result } else { fit_decimal(result, &ty)? }))
    })
}

/// `scale` is no lower than the dividend's.
fn divide(a: &Decimal, b: &Decimal, scale: u32, exactly: bool) -> Result<Decimal, EvalError> {
    let (quotient, remainder) = (&*a.unscaled_at(scale + b.scale + 1)).div_rem(&b.unscaled);
    let longer = Decimal::new(quotient, scale + 1);
    let rounded = longer.rounded(scale);
    if exactly && !(remainder.is_zero() && rounded == longer) {
        return Err(EvalError::new(format_args!(
            "{a} / {b} has no exact result in {scale} places"
        )));
    }
    Ok(rounded)
}
