//! Choosing one of several values.

use freshet_data::{Datum, Type};

use super::arguments::{Arguments, count};
use crate::eval::Lazy;
use crate::function::Param::{Int, String, T};
use crate::{Expr, Kind, Outcome, Overload, TypeError};

functions! { Kind::Scalar, "Choices";
    /// The first argument that is not NULL. Those after it are not evaluated.
    COALESCE: "COALESCE(NULL, 2, 3)" => "2" [Overload::lazy(&[T, T], T, coalesce).variadic()]
    /// The first argument or, if it is NULL, the second.
    IFNULL: "IFNULL(NULL, 'none')" => "none" [Overload::lazy(&[T, T], T, coalesce)]
    /// NULL if the arguments are equal, and otherwise the first.
    NULLIF: "NULLIF(1, 1) IS NULL" => "true" [
        Overload::eval(&[T, T], T, |a, _| Ok(if a[0] == a[1] { Datum::Null } else { a[0] }))
            .takes_nulls(),
    ]
    /// Its argument. In a `SELECT` list it copies a key column into the value.
    AS_VALUE: "AS_VALUE(7)" => "7" [Overload::eval(&[T], T, |a, _| Ok(a[0]))]
    /// The greatest argument that is not NULL.
    GREATEST: "GREATEST(1, NULL, 3)" => "3" [
        Overload::eval(&[T, T], T, |a, _| Ok(greatest(a.iter().copied())))
            .variadic()
            .takes_nulls()
            .typed_by(ordered),
    ]
    /// The least argument that is not NULL.
    LEAST: "LEAST('b', NULL, 'a')" => "a" [
        Overload::eval(&[T, T], T, |a, _| Ok(least(a.iter().copied())))
            .variadic()
            .takes_nulls()
            .typed_by(ordered),
    ]
    /// The string at a position, from 1, among the other arguments; NULL if there is none.
    ELT: "ELT(2, 'a', 'b')" => "b" [
        Overload::eval(&[Int, String], String, |a, _| {
            Ok(if a.int(0) < 1 { Datum::Null } else { a.at(a.int(0) as usize) })
        })
        .variadic()
        .takes_nulls(),
    ]
    /// The position of the first argument among the others; 0 if it is absent or NULL.
    FIELD: "FIELD('b', 'a', 'b')" => "2" [
        Overload::eval(&[String, String], Int, |a, _| {
            count(a[1..].iter().position(|&x| !x.is_null() && x == a[0]).map_or(0, |at| at + 1))
        })
        .variadic()
        .takes_nulls(),
    ]
}

fn coalesce<'a>(call: &Lazy<'a, '_>) -> Outcome<'a> {
    let mut values = (0..call.len()).map(|index| call.eval(index));
    values.find(|value| !matches!(value, Ok(Datum::Null))).unwrap_or(Ok(Datum::Null))
}

pub(super) fn greatest<'a>(values: impl Iterator<Item = Datum<'a>>) -> Datum<'a> {
    values.filter(|value| !value.is_null()).max().unwrap_or(Datum::Null)
}

/// NULL sorts last, so it is the least only where there is nothing else.
pub(super) fn least<'a>(values: impl Iterator<Item = Datum<'a>>) -> Datum<'a> {
    values.min().unwrap_or(Datum::Null)
}

fn ordered(args: &[Expr]) -> Result<Type, TypeError> {
    match args[0].ty() {
        Type::Null => Err(TypeError::new("every argument is NULL, so the result has no type")
            .hint("Cast one of them.")),
        ty if ty.is_nested() => Err(TypeError::new(format!("values of {ty} have no order"))),
        ty => Ok(ty.clone()),
    }
}
