//! Patterns of types, as signatures spell them.

use std::fmt;

use freshet_data::Type;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Param {
    Boolean,
    Int,
    BigInt,
    Double,
    /// A decimal of any precision and scale. As a result, the first such argument's type.
    Decimal,
    String,
    Bytes,
    Date,
    Time,
    Timestamp,
    /// A bare word from `MILLISECONDS` to `DAYS`, which evaluates to its length in milliseconds.
    Unit,
    /// A value of any type, unconverted.
    Any,
    /// This type, or one that widens to it.
    Exact(&'static Type),
    /// Type variables. The arguments that share one are widened to their common type.
    T,
    U,
    K,
    V,
    Array(&'static Param),
    Map(&'static Param, &'static Param),
    /// A lambda's parameters, which earlier arguments must determine, and its result.
    Lambda(&'static [Param], &'static Param),
}

impl Param {
    /// The one type that this pattern stands for, if it is that simple.
    pub(super) fn simple(self) -> Option<Type> {
        Some(match self {
            Self::Boolean => Type::Boolean,
            Self::Int => Type::Int,
            Self::BigInt | Self::Unit => Type::BigInt,
            Self::Double => Type::Double,
            Self::String => Type::String,
            Self::Bytes => Type::Bytes,
            Self::Date => Type::Date,
            Self::Time => Type::Time,
            Self::Timestamp => Type::Timestamp,
            Self::Exact(ty) => ty.clone(),
            _ => return None,
        })
    }

    /// Which of the four type variables this is.
    pub(super) fn variable(self) -> Option<usize> {
        [Self::T, Self::U, Self::K, Self::V].iter().position(|&variable| variable == self)
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int => f.write_str("INTEGER"),
            Self::Exact(ty) => ty.fmt(f),
            Self::Array(item) => write!(f, "ARRAY<{item}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Lambda(params, result) => {
                let params: Vec<_> = params.iter().map(Self::to_string).collect();
                write!(f, "({}) => {result}", params.join(", "))
            }
            word => f.write_str(&format!("{word:?}").to_uppercase()),
        }
    }
}
