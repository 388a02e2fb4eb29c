//! Operators that decide which of their arguments to evaluate, or look only at NULL and failure.

use freshet_data::Datum;

use super::{Env, Node, code, nodes};
use crate::{EvalError, Expr, Outcome};

pub(super) fn unary(
    arg: &Expr,
    apply: impl Fn(Datum<'_>) -> Datum<'static> + Send + 'static,
) -> Node {
    code(Node::new(arg), move |arg, env| Ok(apply(arg.eval(env)?)))
}

/// AND, which FALSE decides, or OR, which TRUE does.
pub(super) fn junction(args: &[Expr], deciding: bool) -> Node {
    code(nodes(args), move |args, env| {
        let mut result = Datum::Bool(!deciding);
        for arg in args {
            match arg.eval(env)? {
                Datum::Bool(value) if value == deciding => return Ok(Datum::Bool(deciding)),
                Datum::Bool(_) => {}
                _ => result = Datum::Null,
            }
        }
        Ok(result)
    })
}

pub(super) fn required(arg: &Expr) -> Node {
    code(Node::new(arg), |arg, env| match arg.eval(env)? {
        Datum::Null => Err(EvalError::new("an operand is NULL")),
        value => Ok(value),
    })
}

pub(super) fn attempt(arg: &Expr) -> Node {
    code(Node::new(arg), |arg, env| {
        arg.eval(env).or_else(|error| {
            env.cx.note(error);
            Ok(Datum::Null)
        })
    })
}

pub(super) fn coalesce(args: &[Expr]) -> Node {
    code(nodes(args), |args, env| {
        let mut outcomes = args.iter().map(|arg| arg.eval(env));
        outcomes.find(|outcome| !matches!(outcome, Ok(Datum::Null))).unwrap_or(Ok(Datum::Null))
    })
}

pub(super) fn case(args: &[Expr]) -> Node {
    code(nodes(args), |args, env| choose(args, env, |test| matches!(test, Datum::Bool(true))))
}

pub(super) fn case_of(args: &[Expr]) -> Node {
    code(nodes(args), |args, env| {
        let operand = args[0].eval(env)?;
        choose(&args[1..], env, |value| !value.is_null() && value == operand)
    })
}

#[inline]
fn choose<'a>(args: &'a [Node], env: &Env<'a, '_>, hit: impl Fn(Datum<'a>) -> bool) -> Outcome<'a> {
    let (branches, otherwise) = args.as_chunks();
    for [test, result] in branches {
        if hit(test.eval(env)?) {
            return result.eval(env);
        }
    }
    otherwise[0].eval(env)
}
