//! Dropping digits from numbers.

use dashu_int::ops::DivEuclid;
use freshet_data::{Datum, Decimal, Type};

use self::Rounding::{Ceiling, Floor, Nearest, TowardZero};
use super::arguments::Arguments;
use super::math::decimal;
use crate::Semantics::{Ksqldb, Standard};
use crate::check::decimal_type;
use crate::eval::{decimal_to_double, double_to_decimal};
use crate::function::Param::{BigInt, Decimal as Exact, Double, Int};
use crate::function::{Prepared, prepared};
use crate::{Expr, Kind, Outcome, Overload, TypeError};

functions! { Kind::Scalar, "Numbers";
    /// The least whole number that is not below the argument, of the same type and scale.
    CEIL | CEILING: "CEIL(-1.5)" => "-1.0" [
        Overload::eval(&[Int], Int, |a, _| Ok(a[0])),
        Overload::eval(&[BigInt], BigInt, |a, _| Ok(a[0])),
        Overload::eval(&[Double], Double, |a, _| Ok(Datum::Double(a.double(0).ceil()))),
        Overload::prepare(&[Exact], Exact, |call| Ceiling.prepare(call)).only(Ksqldb),
        Overload::prepare(&[Exact], Exact, |call| Ceiling.prepare(call))
            .typed_by(result_type::<1, true>)
            .only(Standard),
    ]
    /// The greatest whole number that is not above the argument, of the same type and scale.
    FLOOR: "FLOOR(-1.5)" => "-2.0" [
        Overload::eval(&[Int], Int, |a, _| Ok(a[0])),
        Overload::eval(&[BigInt], BigInt, |a, _| Ok(a[0])),
        Overload::eval(&[Double], Double, |a, _| Ok(Datum::Double(a.double(0).floor()))),
        Overload::prepare(&[Exact], Exact, |call| Floor.prepare(call)).only(Ksqldb),
        Overload::prepare(&[Exact], Exact, |call| Floor.prepare(call))
            .typed_by(result_type::<1, true>)
            .only(Standard),
    ]
    /// Rounds to a whole number, or to a number of places after the point (before it, if
    /// negative). Ties go up: -2.5 becomes -2.
    ROUND: "ROUND(2.345, 2)" => "2.350" [
        Overload::eval(&[BigInt], BigInt, |a, _| Ok(a[0])),
        Overload::eval(&[Double], BigInt, |a, _| bigint(nearest(a.double(0)))).only(Standard),
        Overload::eval(&[Double], BigInt, |a, _| Ok(Datum::Int(nearest(a.double(0)) as i64)))
            .only(Ksqldb),
        Overload::prepare(&[Exact], Exact, |call| Nearest.prepare(call))
            .typed_by(result_type::<1, false>)
            .only(Standard),
        Overload::prepare(&[Exact], Exact, |call| Nearest.prepare(call))
            .typed_by(result_type::<0, false>)
            .only(Ksqldb),
        Overload::eval(&[BigInt, Int], Double, |a, _| Nearest.to_places(a)),
        Overload::eval(&[Double, Int], Double, |a, _| Nearest.to_places(a)),
        Overload::prepare(&[Exact, Int], Exact, |call| Nearest.prepare(call)).only(Ksqldb),
        Overload::prepare(&[Exact, Int], Exact, |call| Nearest.prepare(call))
            .typed_by(result_type::<1, true>)
            .only(Standard),
    ]
    /// As `ROUND`, but towards zero.
    TRUNC: "TRUNC(-2.9)" => "-2" [
        Overload::eval(&[BigInt], BigInt, |a, _| Ok(a[0])),
        Overload::eval(&[Double], BigInt, |a, _| bigint(a.double(0))).only(Standard),
        Overload::eval(&[Double], BigInt, |a, _| Ok(Datum::Int(a.double(0) as i64))).only(Ksqldb),
        Overload::prepare(&[Exact], Exact, |call| TowardZero.prepare(call))
            .typed_by(result_type::<0, false>),
        Overload::eval(&[BigInt, Int], Double, |a, _| TowardZero.to_places(a)),
        Overload::eval(&[Double, Int], Double, |a, _| TowardZero.to_places(a)),
        Overload::prepare(&[Exact, Int], Exact, |call| TowardZero.prepare(call)),
    ]
}

/// The argument's type, with room for `CARRY` more digits, and with its scale or with none.
fn result_type<const CARRY: u32, const SCALED: bool>(args: &[Expr]) -> Result<Type, TypeError> {
    Ok(match *args[0].ty() {
        Type::Decimal { precision, scale } => {
            decimal_type(precision - scale + CARRY, if SCALED { scale } else { 0 })
        }
        _ => Type::AnyDecimal,
    })
}

fn nearest(value: f64) -> f64 {
    value.floor() + f64::from(value - value.floor() >= 0.5)
}

fn bigint<'a>(value: f64) -> Outcome<'a> {
    match (i64::MIN as f64..i64::MAX as f64).contains(&value) {
        true => Ok(Datum::Int(value as i64)),
        false => Err(format!("{value:e} is out of range for BIGINT").into()),
    }
}

#[derive(Clone, Copy)]
enum Rounding {
    Floor,
    Ceiling,
    TowardZero,
    /// To the nearest, with ties towards positive infinity.
    Nearest,
}

impl Rounding {
    /// Keeps `places` digits after the point, or clears as many before it if negative. The scale
    /// does not change.
    fn decimal(self, value: Decimal, places: i64) -> Decimal {
        let limit = 2 * i64::from(Decimal::MAX_DIGITS) + 1;
        let dropped = i64::from(value.scale).saturating_sub(places).clamp(0, limit);
        let unit = Decimal::power_of_ten(dropped as u32);
        let units = match self {
            Self::Floor => value.unscaled.div_euclid(&unit),
            Self::Ceiling => -(-value.unscaled).div_euclid(&unit),
            Self::TowardZero => value.unscaled / &unit,
            Self::Nearest => (value.unscaled + &unit / 2u8).div_euclid(&unit),
        };
        Decimal::new(units * unit, value.scale)
    }

    fn prepare(self, call: &Expr) -> Prepared {
        let ty = call.ty().clone();
        prepared(move |args, cx| {
            let value = self.decimal(decimal(args[0]), args.int(1));
            Ok(cx.decimal(&match ty {
                Type::Decimal { scale, .. } => value.rounded(scale),
                _ => value.normalized(),
            }))
        })
    }

    /// Rounds the shortest decimal that reads back as the number, so 1.005 has a tie at two places.
    fn to_places<'a>(self, args: &[Datum<'a>]) -> Outcome<'a> {
        let value = args[0].double().unwrap_or(args.int(0) as f64);
        if !value.is_finite() {
            return Ok(args[0]);
        }
        let rounded = self.decimal(double_to_decimal(value)?, args.int(1));
        Ok(Datum::Double(decimal_to_double(&rounded)))
    }
}
