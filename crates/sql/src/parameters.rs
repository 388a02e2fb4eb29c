//! The parameters of prepared statements: `$1`, `$2` and so on.
//!
//! A parameter that has no value yet is bound to a placeholder, which nothing folds. One that has
//! no type either is bound with the type of `NULL`, so the type checker converts it to whatever its
//! place needs, and that conversion is its inferred type.

use freshet_data::{Datum, Type, Value};
use freshet_expr::{Comparison, Expr, Op};
use freshet_plan::Plan;

use crate::ast::Argument;
use crate::{Code, Error, Lexer, Result, Span, TokenKind};

/// A placeholder is a variable with this number or a higher one, which no lambda can reach.
const FIRST_PLACEHOLDER: usize = 1 << 30;

pub(crate) fn bind(number: u16, argument: Option<&Argument>, span: Span) -> Result<Expr> {
    let Some(Argument { ty, value }) = argument else {
        let error = Error::new(Code::UndefinedObject, format!("${number} has no value"));
        return Err(error.at(span).hint("Only a prepared statement has parameters."));
    };
    Ok(match value {
        Some(value) => Expr::literal(value.clone(), ty.clone()),
        None => Expr::variable(FIRST_PLACEHOLDER + usize::from(number) - 1, ty.clone()),
    })
}

/// One mention of a parameter.
pub struct Mention {
    /// 0 for `$1`.
    pub index: usize,
    /// It stands for a number of rows, which is settled by the parser and leaves no placeholder.
    pub counts_rows: bool,
}

pub fn mentions(text: &str) -> impl Iterator<Item = Mention> {
    const COUNTING: [&str; 5] = ["LIMIT", "OFFSET", "FIRST", "NEXT", "SIZE"];
    let mut last = "";
    Lexer::new(text).filter_map(move |(kind, span)| {
        let before = std::mem::replace(&mut last, &text[span.range()]);
        let number: u16 = (kind == TokenKind::Parameter).then(|| last[1..].parse().ok())??;
        let counts_rows = COUNTING.iter().any(|word| word.eq_ignore_ascii_case(before));
        Some(Mention { index: usize::from(number).checked_sub(1)?, counts_rows })
    })
}

/// Gives each parameter that has no type the one that the plan first converts it to.
pub fn infer(plan: &mut Plan, types: &mut [Type]) {
    fn walk(expr: &Expr, types: &mut [Type]) {
        if let (Op::Cast(_), [operand]) = (&expr.op, &expr.args[..])
            && let Some(index) = placeholder(operand)
            && types[index] == Type::Null
        {
            types[index] = expr.ty().clone();
        }
        expr.args.iter().for_each(|arg| walk(arg, types));
    }
    each_expr(plan, &mut |expr| walk(expr, types));
}

/// Puts each parameter's value in the place of its placeholders.
pub fn fill(plan: &mut Plan, values: &[Value]) {
    fn replace(expr: &mut Expr, values: &[Value]) -> bool {
        if let Some(index) = placeholder(expr) {
            expr.op = Op::Literal(values[index].clone());
            return true;
        }
        let changed =
            expr.args.iter_mut().fold(false, |changed, arg| changed | replace(arg, values));
        if changed && matches!(expr.op, Op::Compare(Comparison::Eq) | Op::In) {
            narrow(&mut expr.args);
        }
        changed
    }
    each_expr(plan, &mut |expr| {
        if replace(expr, values) {
            *expr = std::mem::replace(expr, Expr::column(0, Type::Null)).folded();
        }
    });
}

/// A driver may declare `BIGINT` for what it looks up in an `INT` key. The key would be widened,
/// and so hidden from the lookup; this narrows the values instead, if they fit.
fn narrow(operands: &mut [Expr]) {
    let [column, values @ ..] = operands else { return };
    let fits = |value: &Expr| {
        value.constant().and_then(Datum::int).is_some_and(|n| i32::try_from(n).is_ok())
    };
    if let (Op::Cast(_), [inner], Type::BigInt) = (&column.op, &column.args[..], column.ty())
        && *inner.ty() == Type::Int
        && values.iter().all(fits)
    {
        *column = inner.clone();
        for value in values {
            *value = Expr::literal(value.constant().unwrap_or(Datum::Null), Type::Int);
        }
    }
}

fn placeholder(expr: &Expr) -> Option<usize> {
    if let Op::Variable(number) = expr.op { number.checked_sub(FIRST_PLACEHOLDER) } else { None }
}

fn each_expr(plan: &mut Plan, visit: &mut dyn FnMut(&mut Expr)) {
    plan.exprs_mut().into_iter().for_each(&mut *visit);
    plan.inputs_mut().into_iter().for_each(|input| each_expr(input, visit));
}
