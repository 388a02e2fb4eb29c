//! Arrays, maps and structs.

use freshet_data::{Datum, Packer};

use super::{Env, Node, code, nodes};
use crate::{EvalError, Expr};

pub(super) fn list(args: &[Expr]) -> Node {
    code(nodes(args), |args, env| env.cx.list(|out| push_all(out, args, env)))
}

pub(super) fn map(args: &[Expr]) -> Node {
    code(nodes(args), |args, env| env.cx.map(|out| push_all(out, args, env)))
}

fn push_all<'a>(
    out: &mut Packer<'_>,
    args: &'a [Node],
    env: &Env<'a, '_>,
) -> Result<(), EvalError> {
    args.iter().try_for_each(|arg| arg.eval(env).map(|value| out.push(value)))
}

pub(super) fn item(args: &[Expr]) -> Node {
    code(nodes(args), |args, env| {
        let operands = args[0].eval(env)?.list().zip(args[1].eval(env)?.int());
        let item = operands.and_then(|(items, place)| {
            let index = if place < 0 { items.iter().count() as i64 + place } else { place - 1 };
            items.iter().nth(usize::try_from(index).ok()?)
        });
        Ok(item.unwrap_or(Datum::Null))
    })
}

pub(super) fn lookup(args: &[Expr]) -> Node {
    code(nodes(args), |args, env| {
        let (map, key) = (args[0].eval(env)?.list().unwrap_or_default(), args[1].eval(env)?);
        let entry = map.entries().find(|entry| entry.0 == key && !key.is_null());
        Ok(entry.map_or(Datum::Null, |entry| entry.1))
    })
}

pub(super) fn field(arg: &Expr, index: usize) -> Node {
    code(Node::new(arg), move |arg, env| {
        Ok(arg.eval(env)?.list().and_then(|fields| fields.iter().nth(index)).unwrap_or(Datum::Null))
    })
}
