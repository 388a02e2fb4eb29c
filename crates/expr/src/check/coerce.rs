//! Widening, implicit conversion and casts.

use freshet_data::{Datum, Decimal, Field, Type};

use crate::eval::parse_boolean;
use crate::{Context, Conversion, Expr, Op, Semantics, TypeError};

/// The digits that an exact numeric type has before and after its point.
pub(super) fn digits(ty: &Type) -> Option<(u32, u32)> {
    match *ty {
        Type::Int => Some((10, 0)),
        Type::BigInt => Some((19, 0)),
        Type::Decimal { precision, scale } => Some((precision - scale, scale)),
        _ => None,
    }
}

/// The decimal type with these digits before and after its point, or the bare one beyond the limit.
pub(crate) fn decimal_type(whole: u32, scale: u32) -> Type {
    if whole.max(scale) > Decimal::MAX_DIGITS {
        return Type::AnyDecimal;
    }
    Type::Decimal { precision: (whole + scale).max(1), scale }
}

/// The decimal type that holds every value of an exact numeric type.
pub(crate) fn as_decimal(ty: &Type) -> Type {
    digits(ty).map_or(Type::AnyDecimal, |(whole, scale)| decimal_type(whole, scale))
}

/// The narrowest type that both convert to implicitly.
pub fn common_type(a: &Type, b: &Type) -> Option<Type> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Type::Null, other) | (other, Type::Null) => other.clone(),
        (Type::Int, Type::BigInt) | (Type::BigInt, Type::Int) => Type::BigInt,
        (Type::Double, other) | (other, Type::Double) if other.is_numeric() => Type::Double,
        _ if a.is_numeric() && b.is_numeric() => match digits(a).zip(digits(b)) {
            Some((a, b)) => decimal_type(a.0.max(b.0), a.1.max(b.1)),
            None => Type::AnyDecimal,
        },
        (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Type::Timestamp,
        (Type::String, other) | (other, Type::String)
            if other.is_temporal() || *other == Type::Bytes =>
        {
            other.clone()
        }
        (Type::Array(a), Type::Array(b)) => Type::array(common_type(a, b)?),
        (Type::Map(a_key, a), Type::Map(b_key, b)) => {
            Type::map(common_type(a_key, b_key)?, common_type(a, b)?)
        }
        (Type::Struct(a), Type::Struct(b)) => {
            merge_fields(a, b, |ty, index| common_type(ty, &b[index].ty).ok_or(())).ok()?
        }
        _ => return None,
    })
}

/// The struct with the fields of both. `merge` gets a type of `lead` and its index in `other`.
fn merge_fields<E>(
    lead: &[Field],
    other: &[Field],
    merge: impl Fn(&Type, usize) -> Result<Type, E>,
) -> Result<Type, E> {
    let mut fields = lead.to_vec();
    for (index, field) in other.iter().enumerate() {
        match fields.iter_mut().find(|known| known.name == field.name) {
            Some(known) => known.ty = merge(&known.ty, index)?,
            None => fields.push(field.clone()),
        }
    }
    Ok(Type::Struct(fields))
}

/// Whether a cast between these types always succeeds.
pub(crate) fn is_widening(from: &Type, to: &Type) -> bool {
    *from == Type::Null || from.is_numeric() && common_type(from, to).as_ref() == Some(to)
}

fn is_castable(from: &Type, to: &Type) -> bool {
    match (from, to) {
        _ if from == to => true,
        (Type::Null, _) | (Type::Timestamp, Type::Date | Type::Time) => true,
        (Type::Date, Type::Timestamp) => true,
        (_, Type::String) => *from != Type::Bytes,
        (Type::String, _) => !to.is_nested() && *to != Type::Null,
        (Type::Array(from), Type::Array(to)) => is_castable(from, to),
        (Type::Map(from_key, from), Type::Map(to_key, to)) => {
            is_castable(from_key, to_key) && is_castable(from, to)
        }
        (Type::Struct(from), Type::Struct(to)) => to.iter().all(|to| {
            from.iter().all(|from| from.name != to.name || is_castable(&from.ty, &to.ty))
        }),
        _ => from.is_numeric() && to.is_numeric(),
    }
}

/// The type of a list that has had type `lead` so far, with `item` added. Literals, inside
/// constructors too, give way to the lead: between strings, and numbers or booleans.
fn widen_list(lead: &Type, item: &Expr) -> Result<Type, TypeError> {
    let widen_all = |lead: &Type, start: usize, step: usize| {
        let mut items = item.args.iter().skip(start).step_by(step);
        items.try_fold(lead.clone(), |lead, item| widen_list(&lead, item))
    };
    let mismatch = || {
        TypeError::new(format!("{lead} and {} have no common type", item.ty()))
            .hint("Convert one of them with CAST.")
    };
    let invalid = |text| TypeError::new(format!("'{text}' is not a valid {lead}"));
    match (lead, &item.op, item.ty(), item.constant()) {
        (Type::Array(lead), Op::Array, ..) => widen_all(lead, 0, 1).map(Type::array),
        (Type::Map(key, value), Op::Map, ..) => {
            Ok(Type::map(widen_all(key, 0, 2)?, widen_all(value, 1, 2)?))
        }
        (Type::Struct(lead), Op::Struct, Type::Struct(fields), _) => {
            merge_fields(lead, fields, |lead, index| widen_list(lead, &item.args[index]))
        }
        // In `ARRAY['3', NULL]` the NULL has become a STRING, which it need not stay.
        (_, Op::Literal(_), _, Some(Datum::Null)) if *lead != Type::Null => {
            Ok(common_type(lead, item.ty()).unwrap_or_else(|| lead.clone()))
        }
        (Type::String, _, ty, Some(_)) if ty.is_numeric() || *ty == Type::Boolean => {
            Ok(Type::String)
        }
        (Type::Boolean, _, _, Some(Datum::Str(text))) => {
            parse_boolean(text).map(|_| Type::Boolean).ok_or_else(|| invalid(text))
        }
        (_, _, _, Some(Datum::Str(text))) if lead.is_numeric() => {
            let number = Expr::exact_number(text.trim()).map_err(|_| invalid(text))?;
            common_type(lead, number.ty()).ok_or_else(mismatch)
        }
        _ => common_type(lead, item.ty()).ok_or_else(mismatch),
    }
}

/// Converts the items of an IN list, array or map to their one type, and gives that too.
pub(super) fn unify_list(items: Vec<Expr>) -> Result<(Vec<Expr>, Type), TypeError> {
    let ty = items.iter().try_fold(Type::Null, |lead, item| widen_list(&lead, item))?;
    Ok((convert_all(items, &ty)?, ty))
}

fn convert_all(items: Vec<Expr>, ty: &Type) -> Result<Vec<Expr>, TypeError> {
    items.into_iter().map(|item| item.converted(ty)).collect()
}

impl Expr {
    /// `CAST(self AS ty)`.
    pub fn cast(self, ty: &Type, semantics: Semantics) -> Result<Self, TypeError> {
        if !is_castable(self.ty(), ty) {
            let error = TypeError::new(format!("cannot cast {} to {ty}", self.ty()));
            return Err(match (self.ty(), ty) {
                (Type::Bytes, Type::String) => error.hint("Use FROM_BYTES(value, 'utf8')."),
                (Type::Int | Type::BigInt, Type::Timestamp) => error.hint("Use FROM_UNIXTIME."),
                (Type::Timestamp, Type::BigInt) => error.hint("Use UNIX_TIMESTAMP."),
                _ => error,
            });
        }
        let conversion = match semantics {
            Semantics::Standard => Conversion::Checked,
            Semantics::Ksqldb => Conversion::Java,
        };
        Ok(self.cast_by(conversion, ty).contained(semantics))
    }

    /// Converts a value for a column of type `ty`, as `INSERT` does. A constant must fit exactly.
    pub fn coerce(self, ty: &Type) -> Result<Self, TypeError> {
        let refusal = TypeError::new(format!("expected {ty}, found {}", self.ty()));
        let Some(common) = common_type(self.ty(), ty) else { return Err(refusal) };
        if common == *ty {
            return self.converted(ty);
        }
        let value = self.folded();
        if value.constant().is_none() || !is_castable(value.ty(), ty) || *ty == Type::String {
            return Err(refusal);
        }
        let narrowed = value.clone().converted(ty)?;
        if narrowed.clone().converted(&common)?.constant()
            != value.clone().converted(&common)?.constant()
        {
            return Err(TypeError::new(format!("{value} does not fit in {ty}")));
        }
        Ok(narrowed)
    }

    /// Widens all of `items` to their common type.
    pub fn unify(items: Vec<Expr>) -> Result<Vec<Expr>, TypeError> {
        let ty = items.iter().try_fold(Type::Null, |ty, item| {
            common_type(&ty, item.ty()).ok_or_else(|| {
                TypeError::new(format!("{ty} and {} have no common type", item.ty()))
                    .hint("Convert one of them with CAST.")
            })
        })?;
        convert_all(items, &ty)
    }

    /// Converts to a type that the rules have chosen. A literal is converted now, or refused.
    pub(crate) fn converted(mut self, ty: &Type) -> Result<Self, TypeError> {
        if self.ty() == ty {
            return Ok(self);
        }
        match self.op {
            Op::Literal(_) => {
                let value = self.cast_by(Conversion::Checked, ty).evaluate(&Context::default())?;
                Ok(Self::literal(value, ty.clone()))
            }
            Op::Lambda { first, types } => {
                Ok(Self::lambda(first, types, self.args.remove(0).converted(ty)?))
            }
            _ => Ok(self.cast_by(Conversion::Checked, ty)),
        }
    }

    fn cast_by(self, conversion: Conversion, ty: &Type) -> Self {
        if self.ty() == ty { self } else { Self::new(Op::Cast(conversion), vec![self], ty.clone()) }
    }
}
