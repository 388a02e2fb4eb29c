//! Conversions between types.

use std::fmt::Display;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use freshet_data::text::{self, MILLIS_PER_DAY};
use freshet_data::{Datum, Decimal, Type};

use super::arithmetic::{fit_decimal, fit_integer, out_of_range};
use super::{Node, code, write_text};
use crate::{Context, Conversion, EvalError, Expr, Outcome, Overflow};

pub(super) fn cast(arg: &Expr, to: &Type, conversion: Conversion) -> Node {
    match (arg.ty(), to) {
        (Type::Null, _) | (Type::Int, Type::BigInt) => Node::new(arg),
        (Type::Int | Type::BigInt, Type::Double) => code(Node::new(arg), |arg, env| {
            Ok(arg.eval(env)?.int().map_or(Datum::Null, |value| Datum::Double(value as f64)))
        }),
        (from, _) => {
            let state = (Node::new(arg), Cast::new(from, to, conversion));
            code(state, |(arg, cast), env| cast.apply(arg.eval(env)?, env.cx))
        }
    }
}

enum Cast {
    Same,
    Scalar {
        from: Type,
        to: Type,
        conversion: Conversion,
    },
    Array(Box<Cast>),
    Map(Box<[Cast; 2]>),
    /// For each field of the result, the one that it comes from.
    Struct(Vec<Option<(usize, Cast)>>),
}

impl Cast {
    fn new(from: &Type, to: &Type, conversion: Conversion) -> Self {
        let inner = |from, to| Self::new(from, to, conversion);
        match (from, to) {
            _ if from == to => Self::Same,
            (Type::Array(from), Type::Array(to)) => Self::Array(Box::new(inner(from, to))),
            (Type::Map(from_key, from), Type::Map(to_key, to)) => {
                Self::Map(Box::new([inner(from_key, to_key), inner(from, to)]))
            }
            (Type::Struct(from), Type::Struct(to)) => {
                let sources = to.iter().map(|to| {
                    let index = from.iter().position(|from| from.name == to.name)?;
                    Some((index, inner(&from[index].ty, &to.ty)))
                });
                Self::Struct(sources.collect())
            }
            _ => Self::Scalar { from: from.clone(), to: to.clone(), conversion },
        }
    }

    fn apply<'a>(&self, value: Datum<'a>, cx: &'a Context) -> Outcome<'a> {
        let items = value.list().unwrap_or_default().iter();
        match self {
            _ if value.is_null() => Ok(value),
            Self::Same => Ok(value),
            Self::Scalar { from, to, conversion } => scalar(value, from, to, *conversion, cx),
            Self::Array(cast) => cx.list(|out| {
                items
                    .map(|item| cast.apply(item, cx))
                    .try_for_each(|item| item.map(|x| out.push(x)))
            }),
            Self::Map(casts) => cx.map(|out| {
                let mut parts = items.zip(casts.iter().cycle());
                parts.try_for_each(|(part, cast)| cast.apply(part, cx).map(|x| out.push(x)))
            }),
            Self::Struct(sources) => cx.list(|out| {
                let fields = bumpalo::collections::Vec::from_iter_in(items, cx.arena());
                for source in sources {
                    match source {
                        Some((index, cast)) => out.push(cast.apply(fields[*index], cx)?),
                        None => out.null(),
                    }
                }
                Ok(())
            }),
        }
    }
}

fn scalar<'a>(
    value: Datum<'a>,
    from: &Type,
    to: &Type,
    conversion: Conversion,
    cx: &'a Context,
) -> Outcome<'a> {
    let overflow = if conversion == Conversion::Java { Overflow::Wrap } else { Overflow::Fail };
    let decimal = |value: Decimal| Ok(cx.decimal(&fit_decimal(value, to)?));
    match (value, to) {
        (_, Type::String) => cx.text(|out| {
            write_text(out, value, from, conversion);
            Ok(())
        }),
        (Datum::Str(text), _) => parse(text, to, conversion, cx),
        (Datum::Int(millis), Type::Date) => {
            let days = i32::try_from(millis.div_euclid(MILLIS_PER_DAY));
            days.map(|days| Datum::Int(days.into()))
                .map_err(|_| out_of_range(&text::timestamp(millis), to))
        }
        (Datum::Int(millis), Type::Time) => Ok(Datum::Int(millis.rem_euclid(MILLIS_PER_DAY))),
        (Datum::Int(days), Type::Timestamp) => {
            days.checked_mul(MILLIS_PER_DAY).map(Datum::Int).ok_or_else(|| out_of_range(&days, to))
        }
        (Datum::Int(value), Type::Double) => Ok(Datum::Double(value as f64)),
        (Datum::Int(value), Type::Int | Type::BigInt) => {
            fit_integer(value.into(), to, overflow).map(Datum::Int)
        }
        (Datum::Int(value), _) => decimal(Decimal::new(value, 0)),
        (Datum::Double(value), Type::Int | Type::BigInt) => {
            let saturated = if *to == Type::Int { i64::from(value as i32) } else { value as i64 };
            let fits = !value.is_nan() && i128::from(saturated) == value as i128;
            if !fits && conversion == Conversion::Checked {
                return Err(out_of_range(&text::double(value), to));
            }
            Ok(Datum::Int(saturated))
        }
        (Datum::Double(value), _) => decimal(double_to_decimal(value)?),
        (Datum::Decimal(value), Type::Double) => Ok(Datum::Double(decimal_to_double(&value.get()))),
        (Datum::Decimal(value), Type::Int | Type::BigInt) => {
            let value = value.get();
            let whole = &value.unscaled / Decimal::power_of_ten(value.scale);
            // The remainder keeps the bits that wrapping needs.
            let low = &whole % (1i128 << 64);
            match fit_integer(low, to, overflow) {
                Ok(fitted) if overflow == Overflow::Wrap || whole == low.into() => {
                    Ok(Datum::Int(fitted))
                }
                _ => Err(out_of_range(&value, to)),
            }
        }
        (Datum::Decimal(value), _) => decimal(value.get()),
        _ => unreachable!("{from} cannot be cast to {to}"),
    }
}

fn parse<'a>(text: &str, to: &Type, conversion: Conversion, cx: &'a Context) -> Outcome<'a> {
    let text = text.trim_matches(|c| c <= ' ');
    let invalid = |why: &dyn Display| {
        EvalError::new(format_args!("cannot read '{text:.100}' as {to}: {why}"))
    };
    let temporal = |parsed: Result<i64, &str>| parsed.map(Datum::Int).map_err(|why| invalid(&why));
    match to {
        Type::Boolean => parse_boolean(text)
            .or((conversion == Conversion::Java).then_some(false))
            .map(Datum::Bool)
            .ok_or_else(|| invalid(&"expected true, false, yes or no")),
        Type::Int => text.parse::<i32>().map(|n| Datum::Int(n.into())).map_err(|why| invalid(&why)),
        Type::BigInt => text.parse().map(Datum::Int).map_err(|why| invalid(&why)),
        Type::Double => match text.parse::<f64>() {
            Ok(value) if value.is_finite() => Ok(Datum::Double(value)),
            _ => Err(invalid(&"not a finite number")),
        },
        Type::Date => temporal(text::parse_date(text)),
        Type::Time => temporal(text::parse_time(text)),
        Type::Timestamp => temporal(text::parse_timestamp(text)),
        Type::Bytes => cx
            .buffer(|out| {
                STANDARD_PAD_INDIFFERENT.decode_vec(text, out).map_err(|_| invalid(&"not base64"))
            })
            .map(Datum::Bytes),
        _ => Ok(cx.decimal(&fit_decimal(text.parse().map_err(|why| invalid(&why))?, to)?)),
    }
}

/// Reads any prefix of `true`, `yes`, `false` or `no`, in any case.
pub(crate) fn parse_boolean(text: &str) -> Option<bool> {
    let text = text.trim();
    let begins =
        |word: &str| word.get(..text.len()).is_some_and(|start| start.eq_ignore_ascii_case(text));
    let words = [("true", true), ("yes", true), ("false", false), ("no", false)];
    words.into_iter().find(|(word, _)| !text.is_empty() && begins(word)).map(|(_, value)| value)
}

/// The nearest double.
pub(crate) fn decimal_to_double(value: &Decimal) -> f64 {
    match i64::try_from(&value.unscaled) {
        // Both operands are exact, so the one division rounds correctly.
        Ok(small) if small.unsigned_abs() < 1 << 53 && value.scale <= 18 => {
            small as f64 / 10i64.pow(value.scale) as f64
        }
        _ => value.to_string().parse().expect("a decimal's text is a number"),
    }
}

/// The shortest decimal that reads back as `value`.
pub(crate) fn double_to_decimal(value: f64) -> Result<Decimal, EvalError> {
    let text = text::double(value);
    text.parse().map_err(|_| out_of_range(&text, &Type::AnyDecimal))
}
