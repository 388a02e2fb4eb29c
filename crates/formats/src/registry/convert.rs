//! From what a writer's schema holds to what a column asks for: names, then scalars.

use std::collections::HashMap;
use std::io::Write;

use dashu_int::IBig;
use freshet_data::{Datum, Decimal, Field, Packer, Type, text};

use super::wire::Fault;
use crate::scalar::{push_decimal, push_integer};

/// For each of the writer's fields, the column that it fills: the one of that name, or else of
/// that name in upper case. No column is filled twice.
pub fn match_names<'a>(
    written: &[&str],
    columns: impl Iterator<Item = &'a str>,
) -> Vec<Option<usize>> {
    let mut open: HashMap<_, _> = columns.zip(0..).collect();
    let exact: Vec<_> = written.iter().map(|name| open.remove(name)).collect();
    let or_upper = |(exact, name): (Option<usize>, &&str)| {
        exact.or_else(|| open.remove(name.to_uppercase().as_str()))
    };
    exact.into_iter().zip(written).map(or_upper).collect()
}

pub fn mismatch(from: Option<Type>, to: &Type) -> Fault {
    match from {
        Some(from) => format!("cannot read {from} as {to}"),
        None => format!("cannot read a recursive or unsupported type as {to}"),
    }
}

/// Puts the reason in place of a column whose packing began at `mark` and failed.
#[cold]
pub fn invalidate(column: &Field, fault: &str, mark: usize, out: &mut Packer<'_>) {
    out.rewind(mark);
    out.push(Datum::Invalid(&format!("column {}: {fault}", column.name)));
}

#[derive(Clone, Copy)]
pub enum Conversion {
    Same,
    Text,
    TimeOfDay,
    /// Keeps the value exact, or fails.
    Decimal {
        precision: u32,
        scale: u32,
    },
    AnyDecimal,
}

impl Conversion {
    /// How a scalar whose own type is `from` is read as `to`.
    pub fn between(from: &Type, to: &Type) -> Result<Self, Fault> {
        use Type::{BigInt, Boolean, Date, Int, Time, Timestamp};
        Ok(match (from, to) {
            (Int | Time, Time) => Self::TimeOfDay,
            (_, &Type::Decimal { precision, scale }) if from.is_decimal() => {
                Self::Decimal { precision, scale }
            }
            (_, Type::AnyDecimal) if from.is_decimal() => Self::AnyDecimal,
            (Int | Date | Time, Int | BigInt) | (Timestamp, BigInt) => Self::Same,
            (Int, Date) | (Int | BigInt, Timestamp) => Self::Same,
            _ if from == to => Self::Same,
            (_, Type::String) if from.is_numeric() || from.is_temporal() || *from == Boolean => {
                Self::Text
            }
            _ => return Err(mismatch(Some(from.clone()), to)),
        })
    }

    #[inline(always)]
    pub fn push(self, datum: Datum<'_>, out: &mut Packer<'_>) -> Result<(), Fault> {
        match self {
            Self::Same => out.push(datum),
            _ => self.push_converted(datum, out)?,
        }
        Ok(())
    }

    fn push_converted(self, datum: Datum<'_>, out: &mut Packer<'_>) -> Result<(), Fault> {
        match (self, datum) {
            (Self::Text, Datum::Int(value)) => out.str(itoa::Buffer::new().format(value)),
            (Self::Text, Datum::Bool(value)) => out.str(if value { "true" } else { "false" }),
            (Self::Text, Datum::Double(value)) => out.str(&text::double(value)),
            (Self::TimeOfDay, Datum::Int(millis)) => push_integer(millis, &Type::Time, out)?,
            _ => out.push(datum),
        }
        Ok(())
    }

    /// As text, a float has its own shortest digits and not those of the double that equals it.
    #[inline]
    pub fn push_float(self, value: f32, out: &mut Packer<'_>) -> Result<(), Fault> {
        let mut double = f64::from(value);
        if let Self::Text = self {
            let mut digits = [b' '; 32];
            write!(&mut digits[..], "{value:e}").expect("a float has few digits");
            let digits = str::from_utf8(digits.trim_ascii_end()).ok();
            double = digits.and_then(|digits| digits.parse().ok()).unwrap_or(double);
        }
        self.push(Datum::Double(double), out)
    }

    /// Packs a decimal given as big-endian two's complement and a scale.
    pub fn push_decimal(self, bytes: &[u8], scale: i64, out: &mut Packer<'_>) -> Result<(), Fault> {
        let most = Decimal::MAX_DIGITS;
        let too_long =
            || format!("a decimal has at most {most} digits on either side of its point");
        if bytes.len() > most as usize || scale.unsigned_abs() > most.into() {
            return Err(too_long());
        }
        let value = match u32::try_from(scale) {
            Ok(scale) => Decimal::new(IBig::from_be_bytes(bytes), scale),
            _ => Decimal::new(IBig::from_be_bytes(bytes) * Decimal::power_of_ten(-scale as u32), 0),
        };
        match self {
            Self::Decimal { precision, scale } => {
                push_decimal(value, &Type::Decimal { precision, scale }, out)?
            }
            _ if value.digits() > value.scale + most => return Err(too_long()),
            Self::Text => out.str(&value.to_string()),
            _ => out.decimal(&value.normalized()),
        }
        Ok(())
    }
}

/// Lends `unscaled` to `write` as the fewest bytes of big-endian two's complement.
pub fn with_twos_complement<R>(unscaled: &IBig, write: impl FnOnce(&[u8]) -> R) -> R {
    match i128::try_from(unscaled) {
        Ok(small) => {
            let redundant = ((small ^ small >> 127).leading_zeros() - 1) / 8;
            write(&small.to_be_bytes()[redundant as usize..])
        }
        Err(_) => write(&unscaled.to_be_bytes()),
    }
}

/// The integer to write. Integer keys of a map are `STRING` in SQL.
#[inline]
pub fn integer<T: TryFrom<i64>>(datum: Datum<'_>) -> Result<T, Fault> {
    let value = datum.int().or_else(|| datum.str()?.parse().ok());
    value.and_then(|value| T::try_from(value).ok()).ok_or_else(|| unfit(datum))
}

#[cold]
pub fn unfit(datum: Datum<'_>) -> Fault {
    match datum {
        Datum::Null => "the schema allows no NULL here".into(),
        Datum::Int(value) => format!("{value} is out of the schema's range"),
        Datum::Str(value) => format!("the schema does not allow '{value:.100}'"),
        _ => "the value does not fit the schema".into(),
    }
}
