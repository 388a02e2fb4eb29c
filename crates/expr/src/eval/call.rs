//! Calls to functions, and lambdas.

use std::iter::successors;

use freshet_data::Datum;

use super::{Env, Frame, Node, code, nodes};
use crate::function::custom::missing;
use crate::function::{Body, Prepared};
use crate::{Context, Expr, Op, Outcome};

/// A call with no more arguments than this keeps them on the stack.
const INLINE_ARGUMENTS: usize = 4;

pub(super) fn call(name: &str, expr: &Expr) -> Node {
    let overload = expr.overload().unwrap_or_else(|| missing(name));
    let (args, strict) = (nodes(&expr.args), !overload.takes_nulls);
    match overload.body {
        Body::Eval(eval) => code(args, move |args, env| invoke(args, env, strict, eval)),
        Body::Prepare(prepare) => prepared(args, strict, prepare(expr)),
        Body::Lazy(eval) => {
            // A call's lambdas have the same enclosing ones, and so number their parameters alike.
            let first = expr.args.iter().find_map(|arg| match arg.op {
                Op::Lambda { first, .. } => Some(first),
                _ => None,
            });
            let first = first.unwrap_or_default();
            code(args, move |args, env| eval(&Lazy { args, first, env: *env }))
        }
        Body::Aggregate(_) => unreachable!("an aggregate is not an expression"),
    }
}

pub(super) fn prepared(args: Box<[Node]>, strict: bool, eval: Prepared) -> Node {
    code((args, eval), move |(args, eval), env| invoke(args, env, strict, eval))
}

#[inline(always)]
fn invoke<'a>(
    args: &'a [Node],
    env: &Env<'a, '_>,
    strict: bool,
    eval: impl FnOnce(&[Datum<'a>], &'a Context) -> Outcome<'a>,
) -> Outcome<'a> {
    let mut inline = [Datum::Null; INLINE_ARGUMENTS];
    let values = match inline.get_mut(..args.len()) {
        Some(values) => values,
        None => env.cx.arena().alloc_slice_fill_copy(args.len(), Datum::Null),
    };
    let mut any_null = false;
    for (value, arg) in values.iter_mut().zip(args) {
        *value = arg.eval(env)?;
        any_null |= value.is_null();
    }
    if strict && any_null { Ok(Datum::Null) } else { eval(values, env.cx) }
}

pub(super) fn variable(number: usize) -> Node {
    code((), move |(), env| {
        let mut frames = successors(env.frame, |frame| frame.outer);
        let value = frames.find_map(|frame| frame.values.get(number.checked_sub(frame.first)?));
        Ok(*value.expect("a variable is inside its lambda"))
    })
}

/// A call's arguments, not yet evaluated.
pub(crate) struct Lazy<'a, 'r> {
    args: &'a [Node],
    first: usize,
    env: Env<'a, 'r>,
}

impl<'a> Lazy<'a, '_> {
    pub(crate) fn cx(&self) -> &'a Context {
        self.env.cx
    }

    pub(crate) fn len(&self) -> usize {
        self.args.len()
    }

    pub(crate) fn eval(&self, index: usize) -> Outcome<'a> {
        self.args[index].eval(&self.env)
    }

    /// Applies the lambda at `index` to `values`.
    pub(crate) fn apply(&self, index: usize, values: &[Datum<'a>]) -> Outcome<'a> {
        let frame = Frame { first: self.first, values, outer: self.env.frame };
        self.args[index].eval(&Env { frame: Some(&frame), ..self.env })
    }
}
