//! Arithmetic that has no operator, and trigonometry.

use dashu_int::ops::Abs;
use freshet_data::{Datum, Type};

use super::arguments::Arguments;
use crate::Semantics::{Ksqldb, Standard};
use crate::eval::{fit_decimal, fit_integer};
use crate::function::Param::{BigInt, Decimal, Double, Int, String};
use crate::function::{Prepared, prepared};
use crate::{EvalError, Expr, Kind, Outcome, Overflow, Overload, common_type};

/// The overload of a function from one double to another.
macro_rules! real {
    ($function:expr) => {
        Overload::eval(&[Double], Double, |a, _| Ok(Datum::Double($function(a.double(0)))))
    };
}

functions! { Kind::Scalar, "Numbers";
    /// The absolute value, of the same type.
    ABS: "ABS(-1.50)" => "1.50" [
        Overload::eval(&[Int], Int, |a, _| abs(a, &Type::Int, Overflow::Fail)).only(Standard),
        Overload::eval(&[Int], Int, |a, _| abs(a, &Type::Int, Overflow::Wrap)).only(Ksqldb),
        Overload::eval(&[BigInt], BigInt, |a, _| abs(a, &Type::BigInt, Overflow::Fail))
            .only(Standard),
        Overload::eval(&[BigInt], BigInt, |a, _| abs(a, &Type::BigInt, Overflow::Wrap))
            .only(Ksqldb),
        real!(f64::abs),
        Overload::eval(&[Decimal], Decimal, |a, cx| {
            let value = decimal(a[0]);
            Ok(cx.decimal(&freshet_data::Decimal::new(value.unscaled.abs(), value.scale)))
        }),
    ]
    /// -1, 0 or 1, as the number is negative, zero or positive.
    SIGN: "SIGN(-7)" => "-1" [
        Overload::eval(&[BigInt], Int, |a, _| Ok(Datum::Int(a.int(0).signum()))),
        Overload::eval(&[Double], Int, |a, _| {
            Ok(Datum::Int(a.double(0).partial_cmp(&0.0).map_or(0, |order| order as i64)))
        }),
        Overload::eval(&[Decimal], Int, |a, _| {
            Ok(Datum::Int(decimal(a[0]).unscaled.cmp(&0.into()) as i64))
        }),
    ]
    /// The remainder of a division, with the sign of the dividend.
    MOD: "MOD(-7, 3)" => "-1" [
        Overload::eval(&[Int, Int], Int, |a, _| remainder(a)),
        Overload::eval(&[BigInt, BigInt], BigInt, |a, _| remainder(a)),
        Overload::eval(&[Double, Double], Double, |a, _| {
            Ok(Datum::Double(a.double(0) % a.double(1)))
        }),
        Overload::prepare(&[Decimal, Decimal], Decimal, decimal_remainder)
            .typed_by(|args| Ok(common_type(args[0].ty(), args[1].ty()).unwrap_or(Type::AnyDecimal))),
    ]
    /// The ratio of a circle's circumference to its diameter.
    PI: "PI()" => "3.141592653589793" [
        Overload::eval(&[], Double, |_, _| Ok(Datum::Double(std::f64::consts::PI))),
    ]
    /// A random number from 0 up to but not including 1. A row that is replayed draws it again.
    RANDOM: "RANDOM() < 1" => "true" [
        Overload::eval(&[], Double, |_, cx| {
            Ok(Datum::Double((cx.random() >> 11) as f64 / (1u64 << 53) as f64))
        })
        .volatile(),
    ]
    /// The square root, or NaN for a negative number.
    SQRT: "SQRT(9)" => "3.0" [real!(f64::sqrt)]
    /// The cube root.
    CBRT: "CBRT(-8)" => "-2.0" [real!(f64::cbrt)]
    /// A base raised to an exponent.
    POWER | POW: "POWER(2, 10)" => "1024.0" [
        Overload::eval(&[Double, Double], Double, |a, _| {
            Ok(Datum::Double(a.double(0).powf(a.double(1))))
        }),
    ]
    /// Euler's number raised to an exponent.
    EXP: "EXP(0)" => "1.0" [real!(f64::exp)]
    /// The natural logarithm, or NaN for a negative number.
    LN: "LN(1)" => "0.0" [real!(f64::ln)]
    /// The natural logarithm or, with a base first, the logarithm to that base. A base of 1, or
    /// one that is not positive, gives NaN.
    LOG: "LOG(2, 4)" => "2.0" [
        real!(f64::ln),
        Overload::eval(&[Double, Double], Double, |a, _| {
            let base = a.double(0);
            Ok(Datum::Double(if base <= 0.0 || base == 1.0 { f64::NAN } else { a.double(1).log(base) }))
        }),
    ]
    /// The logarithm to base 10.
    LOG10: "LOG10(1000)" => "3.0" [real!(f64::log10)]
    /// The sine of an angle in radians.
    SIN: "SIN(PI() / 2)" => "1.0" [real!(f64::sin)]
    /// The cosine of an angle in radians.
    COS: "COS(PI())" => "-1.0" [real!(f64::cos)]
    /// The tangent of an angle in radians.
    TAN: "ROUND(TAN(1), 3)" => "1.557" [real!(f64::tan)]
    /// The cotangent of an angle in radians.
    COT: "ROUND(COT(1), 3)" => "0.642" [real!(|angle: f64| angle.tan().recip())]
    /// The inverse sine in radians, or NaN outside -1 to 1.
    ASIN: "ROUND(ASIN(1), 3)" => "1.571" [real!(f64::asin)]
    /// The inverse cosine in radians, or NaN outside -1 to 1.
    ACOS: "ACOS(1)" => "0.0" [real!(f64::acos)]
    /// The inverse tangent in radians.
    ATAN: "ROUND(ATAN(1), 3)" => "0.785" [real!(f64::atan)]
    /// The angle in radians of the point with the given y and x, in that order.
    ATAN2: "ATAN2(0, -1)" => "3.141592653589793" [
        Overload::eval(&[Double, Double], Double, |a, _| {
            Ok(Datum::Double(a.double(0).atan2(a.double(1))))
        }),
    ]
    /// The hyperbolic sine.
    SINH: "ROUND(SINH(1), 3)" => "1.175" [real!(f64::sinh)]
    /// The hyperbolic cosine.
    COSH: "ROUND(COSH(1), 3)" => "1.543" [real!(f64::cosh)]
    /// The hyperbolic tangent.
    TANH: "ROUND(TANH(1), 3)" => "0.762" [real!(f64::tanh)]
    /// Converts radians to degrees.
    DEGREES: "DEGREES(PI())" => "180.0" [real!(f64::to_degrees)]
    /// Converts degrees to radians.
    RADIANS: "RADIANS(180)" => "3.141592653589793" [real!(f64::to_radians)]
    /// The great-circle distance between two points, each a latitude and a longitude in degrees,
    /// in `'km'` (the default) or `'mi'`.
    GEO_DISTANCE: "ROUND(GEO_DISTANCE(0, 0, 0, 90))" => "10008" [
        Overload::eval(&[Double, Double, Double, Double], Double, |a, _| distance(a)),
        Overload::eval(&[Double, Double, Double, Double, String], Double, |a, _| distance(a))
            .takes_nulls(),
    ]
}

pub(super) fn decimal(value: Datum<'_>) -> freshet_data::Decimal {
    value.decimal().map(|packed| packed.get()).unwrap_or_default()
}

fn abs<'a>(args: &[Datum<'a>], ty: &Type, overflow: Overflow) -> Outcome<'a> {
    fit_integer(i128::from(args.int(0)).abs(), ty, overflow).map(Datum::Int)
}

fn division_by_zero() -> EvalError {
    EvalError::new("division by zero")
}

fn remainder<'a>(args: &[Datum<'a>]) -> Outcome<'a> {
    match args.int(1) {
        0 => Err(division_by_zero()),
        divisor => Ok(Datum::Int(args.int(0).wrapping_rem(divisor))),
    }
}

fn decimal_remainder(call: &Expr) -> Prepared {
    let ty = call.ty().clone();
    prepared(move |args, cx| {
        let (dividend, divisor) = (decimal(args[0]), decimal(args[1]));
        if divisor.unscaled.is_zero() {
            return Err(division_by_zero());
        }
        let scale = dividend.scale.max(divisor.scale);
        let unscaled = &*dividend.unscaled_at(scale) % &*divisor.unscaled_at(scale);
        Ok(cx.decimal(&fit_decimal(freshet_data::Decimal::new(unscaled, scale), &ty)?))
    })
}

fn distance<'a>(args: &[Datum<'a>]) -> Outcome<'a> {
    if args[..4].iter().any(|arg| arg.is_null()) {
        return Ok(Datum::Null);
    }
    let [lat1, lon1, lat2, lon2] = [0, 1, 2, 3].map(|index| args.double(index));
    if lat1.abs().max(lat2.abs()) > 90.0 || lon1.abs().max(lon2.abs()) > 180.0 {
        return Err(EvalError::new("latitudes run from -90 to 90 and longitudes from -180 to 180"));
    }
    let unit = args.text(4);
    let is_one_of = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(unit));
    let radius = if is_one_of(&["", "km", "kilometer", "kilometers", "kilometre", "kilometres"]) {
        6371.0
    } else if is_one_of(&["mi", "mile", "miles"]) {
        3959.0
    } else {
        return Err(format!("unknown unit '{unit}': use 'km' or 'mi'").into());
    };
    let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
    let total = haversine(lat2 - lat1)
        + haversine(lon2 - lon1) * lat1.to_radians().cos() * lat2.to_radians().cos();
    Ok(Datum::Double(2.0 * total.clamp(0.0, 1.0).sqrt().asin() * radius))
}
