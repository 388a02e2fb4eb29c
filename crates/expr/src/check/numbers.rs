//! Numeric literals, arithmetic, and the joining of strings, which `+` also spells.

use freshet_data::{Datum, Decimal, Type, Value};

use super::coerce::{as_decimal, common_type, decimal_type, digits};
use crate::{Arithmetic, Expr, Op, Overflow, Semantics, TypeError};

pub(crate) const UNITS: [(&str, i64); 5] = [
    ("MILLISECOND", 1),
    ("SECOND", 1_000),
    ("MINUTE", 60_000),
    ("HOUR", 3_600_000),
    ("DAY", 86_400_000),
];

impl Semantics {
    pub(crate) fn overflow(self) -> Overflow {
        match self {
            Self::Standard => Overflow::Fail,
            Self::Ksqldb => Overflow::Wrap,
        }
    }
}

impl Expr {
    /// A numeric literal, with or without a sign: `7`, `1.50` or `1e2`.
    pub fn number(text: &str) -> Result<Self, TypeError> {
        if !text.contains(['e', 'E']) {
            return Self::exact_number(text);
        }
        match text.parse::<f64>() {
            Ok(value) if value.is_finite() => Ok(Self::literal(Datum::Double(value), Type::Double)),
            Ok(_) => Err(TypeError::new(format!("{text} is too large for DOUBLE"))),
            Err(_) => Err(TypeError::new(format!("{text} is not a number"))),
        }
    }

    pub(super) fn exact_number(text: &str) -> Result<Self, TypeError> {
        if let Ok(value) = text.parse::<i64>() {
            let ty = if i32::try_from(value).is_ok() { Type::Int } else { Type::BigInt };
            return Ok(Self::literal(Datum::Int(value), ty));
        }
        let value: Decimal = text.parse().map_err(TypeError::new)?;
        let ty = decimal_type(value.digits().saturating_sub(value.scale).max(1), value.scale);
        Ok(Self::literal(Value::build(|packer| packer.decimal(&value)), ty))
    }

    /// The argument that a bare word such as `DAYS` stands for, if it is a unit of time.
    pub fn unit(word: &str) -> Option<Self> {
        let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
        let (_, length) = UNITS.iter().find(|unit| unit.0.eq_ignore_ascii_case(singular))?;
        Some(Self::new(Op::Unit(*length), Vec::new(), Type::BigInt))
    }

    pub fn negate(self, semantics: Semantics) -> Result<Self, TypeError> {
        if !self.ty().is_numeric() && *self.ty() != Type::Null {
            return Err(TypeError::new(format!("cannot negate {}", self.ty())));
        }
        let is_literal = self.constant().is_some();
        let negated = self.required(semantics).wrapped(Op::Negate(semantics.overflow()));
        Ok(if is_literal { negated.folded() } else { negated })
    }

    pub fn arithmetic(
        op: Arithmetic,
        left: Expr,
        right: Expr,
        semantics: Semantics,
    ) -> Result<Self, TypeError> {
        let common = match common_type(left.ty(), right.ty()) {
            Some(Type::String) if op == Arithmetic::Add => {
                return Self::joined(left, right, &Type::String, Datum::Str("null"), semantics);
            }
            Some(Type::Null) => Type::Int,
            Some(ty) if ty.is_numeric() => ty,
            _ => {
                let (left, right) = (left.ty(), right.ty());
                let error = TypeError::new(format!("cannot compute {left} {op} {right}"));
                return Err(match left.is_temporal() {
                    true => error.hint(format!("Use {left}ADD or {left}SUB.")),
                    false => error,
                });
            }
        };
        let convert = |operand: Expr| {
            let keeps_digits = common.is_decimal() && *operand.ty() != Type::Null;
            let ty = if keeps_digits { as_decimal(operand.ty()) } else { common.clone() };
            operand.converted(&ty).map(|operand| operand.required(semantics))
        };
        let (left, right) = (convert(left)?, convert(right)?);
        let ty = match (&common, digits(left.ty()).zip(digits(right.ty()))) {
            (Type::Decimal { .. }, Some((left, right))) => decimal_result(op, left, right),
            _ => common,
        };
        let op = match (op, &ty, semantics) {
            (Arithmetic::Divide, Type::Decimal { .. }, Semantics::Ksqldb) => {
                Arithmetic::DivideExactly
            }
            _ => op,
        };
        Ok(Self::new(Op::Arithmetic(op, semantics.overflow()), vec![left, right], ty))
    }

    /// `left || right`.
    pub fn concat(left: Expr, right: Expr, semantics: Semantics) -> Result<Self, TypeError> {
        match (left.ty(), right.ty()) {
            (Type::String | Type::Null, Type::String | Type::Null) => {
                Self::joined(left, right, &Type::String, Datum::Str(""), semantics)
            }
            (Type::Bytes | Type::Null, Type::Bytes | Type::Null) => {
                Self::joined(left, right, &Type::Bytes, Datum::Bytes(&[]), semantics)
            }
            (left, right) => Err(TypeError::new(format!("cannot compute {left} || {right}"))
                .hint("Use CAST(value AS STRING).")),
        }
    }

    /// Under ksqlDB's rules a NULL operand reads as `null_as`.
    fn joined(
        left: Expr,
        right: Expr,
        ty: &Type,
        null_as: Datum<'_>,
        semantics: Semantics,
    ) -> Result<Self, TypeError> {
        let mut parts = Vec::new();
        for operand in [left, right] {
            let operand = operand.converted(ty)?;
            if operand.op == Op::Concat {
                parts.extend(operand.args);
            } else if semantics == Semantics::Ksqldb {
                parts.push(Self::coalesce(vec![operand, Self::literal(null_as, ty.clone())])?);
            } else {
                parts.push(operand);
            }
        }
        Ok(Self::new(Op::Concat, parts, ty.clone()))
    }
}

/// Each operand is given by its digits before and after the point.
fn decimal_result(op: Arithmetic, (i1, s1): (u32, u32), (i2, s2): (u32, u32)) -> Type {
    match op {
        Arithmetic::Add | Arithmetic::Subtract => decimal_type(i1.max(i2) + 1, s1.max(s2)),
        Arithmetic::Multiply => decimal_type(i1 + i2 + 1, s1 + s2),
        Arithmetic::Divide | Arithmetic::DivideExactly => {
            decimal_type(i1 + s2, (s1 + i2 + s2 + 1).max(6))
        }
        Arithmetic::Remainder => decimal_type(i1.min(i2), s1.max(s2)),
    }
}
