//! Comparisons and IN. Values compare as keys do: NaN equals itself and follows every number.

use std::cmp::Ordering;

use freshet_data::{Datum, Type, Value};
use hashbrown::HashSet;

use super::arithmetic::decimal_operand;
use super::{Node, code, nodes};
use crate::{Comparison, Expr};

/// The orderings that satisfy a comparison, one bit each, so that testing takes no branch.
#[derive(Clone, Copy)]
struct Accepted(u8);

impl Accepted {
    fn by(comparison: Comparison) -> Self {
        Self(match comparison {
            Comparison::Lt => 0b001,
            Comparison::Eq => 0b010,
            Comparison::LtEq => 0b011,
            Comparison::Gt => 0b100,
            Comparison::NotEq => 0b101,
            Comparison::GtEq => 0b110,
        })
    }

    #[inline(always)]
    fn test(self, ordering: Option<Ordering>) -> Datum<'static> {
        ordering.map_or(Datum::Null, |order| Datum::Bool(self.0 >> (order as i8 + 1) & 1 == 1))
    }
}

pub(super) fn compare(comparison: Comparison, left: &Expr, right: &Expr) -> Node {
    if left.constant().is_some() && right.constant().is_none() {
        return compare(comparison.flipped(), right, left);
    }
    let accepted = Accepted::by(comparison);
    match right.constant() {
        Some(Datum::Int(constant)) => code(Node::new(left), move |left, env| {
            Ok(accepted.test(left.eval(env)?.int().map(|value| value.cmp(&constant))))
        }),
        Some(Datum::Double(constant)) if !constant.is_nan() => {
            let order = move |value: f64| value.partial_cmp(&constant).unwrap_or(Ordering::Greater);
            code(Node::new(left), move |left, env| {
                Ok(accepted.test(left.eval(env)?.double().map(order)))
            })
        }
        Some(Datum::Str(constant)) if matches!(comparison, Comparison::Eq | Comparison::NotEq) => {
            let wanted = comparison == Comparison::Eq;
            code((Node::new(left), constant.to_owned()), move |(left, constant), env| {
                let value = left.eval(env)?.str();
                Ok(value.map_or(Datum::Null, |value| Datum::Bool((value == constant) == wanted)))
            })
        }
        _ if left.ty().is_decimal() => {
            code([left, right].map(decimal_operand), move |[left, right], env| {
                let operands = left.eval(env)?.zip(right.eval(env)?);
                Ok(accepted.test(operands.map(|(left, right)| left.cmp(&right))))
            })
        }
        _ => code([left, right].map(Node::new), move |[left, right], env| {
            Ok(accepted.test(order(left.eval(env)?, right.eval(env)?)))
        }),
    }
}

#[inline(always)]
fn order(left: Datum<'_>, right: Datum<'_>) -> Option<Ordering> {
    match (left, right) {
        (Datum::Int(left), Datum::Int(right)) => Some(left.cmp(&right)),
        (Datum::Null, _) | (_, Datum::Null) => None,
        _ => Some(left.cmp(&right)),
    }
}

pub(super) fn not_distinct(args: &[Expr]) -> Node {
    code(nodes(args), |args, env| Ok(Datum::Bool(args[0].eval(env)? == args[1].eval(env)?)))
}

pub(super) fn between(args: &[Expr]) -> Node {
    code(nodes(args), |args, env| {
        let value = args[0].eval(env)?;
        Ok(match (order(value, args[1].eval(env)?), order(value, args[2].eval(env)?)) {
            (Some(Ordering::Less), _) | (_, Some(Ordering::Greater)) => Datum::Bool(false),
            (Some(_), Some(_)) => Datum::Bool(true),
            _ => Datum::Null,
        })
    })
}

/// The constants of an IN list, NULL aside.
enum Constants {
    Integers(HashSet<i64>),
    Strings(HashSet<Box<str>>),
    Sorted(Vec<Value>),
}

impl Constants {
    fn new<'a>(ty: &Type, values: impl Iterator<Item = Datum<'a>>) -> Self {
        match ty {
            Type::Int | Type::BigInt => Self::Integers(values.filter_map(Datum::int).collect()),
            Type::String => Self::Strings(values.filter_map(Datum::str).map(Box::from).collect()),
            _ => {
                let mut values: Vec<_> = values.filter(|value| !value.is_null()).collect();
                values.sort_unstable();
                Self::Sorted(values.into_iter().map(Value::from).collect())
            }
        }
    }

    #[inline]
    fn contains(&self, value: Datum<'_>) -> bool {
        match self {
            Self::Integers(set) => value.int().is_some_and(|value| set.contains(&value)),
            Self::Strings(set) => value.str().is_some_and(|value| set.contains(value)),
            Self::Sorted(list) => list.binary_search_by(|item| item.datum().cmp(&value)).is_ok(),
        }
    }
}

pub(super) fn in_list(value: &Expr, items: &[Expr]) -> Node {
    let constants = || items.iter().filter_map(Expr::constant);
    let absent = if constants().any(Datum::is_null) { Datum::Null } else { Datum::Bool(false) };
    let others: Vec<_> =
        items.iter().filter(|item| item.constant().is_none()).map(Node::new).collect();
    let state = (Node::new(value), Constants::new(value.ty(), constants()), others);
    code(state, move |(value, constants, others), env| {
        let value = value.eval(env)?;
        if value.is_null() {
            return Ok(Datum::Null);
        }
        if constants.contains(value) {
            return Ok(Datum::Bool(true));
        }
        let mut result = absent;
        for other in others {
            match order(value, other.eval(env)?) {
                Some(Ordering::Equal) => return Ok(Datum::Bool(true)),
                Some(_) => {}
                None => result = Datum::Null,
            }
        }
        Ok(result)
    })
}
