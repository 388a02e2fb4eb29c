//! Functions that `CREATE FUNCTION` defines. A call becomes a copy of the function's body.
//!
//! A body's parameters are its first variables, as if it were a lambda.

use freshet_data::{Field, Type};
use freshet_expr::{Expr, Op};

use super::expr::ExprBinder;
use super::scope::Scope;
use super::{Binder, Located, Purpose, invalid};
use crate::ast::{self, Call};
use crate::{Catalog, Code, Error, MAX_DEPTH, Result, Settings, Span, SqlFunction};

/// Functions that each call the last one twice would otherwise grow without bound.
const MAX_PARTS: usize = 200_000;

pub(crate) fn bind_body(
    body: &ast::Expr,
    parameters: &[Field],
    returns: &Type,
    catalog: &Catalog,
    settings: &Settings,
) -> Result<Expr> {
    let (binder, scope) = (Binder::new(Purpose::Pull, catalog, settings), Scope::default());
    let mut within = ExprBinder::new(&binder, &scope, "a function");
    within.variables =
        parameters.iter().map(|field| (field.name.clone(), field.ty.clone())).collect();
    within.bind_as(body, returns)
}

impl ExprBinder<'_> {
    pub fn declared_arguments(
        &mut self,
        SqlFunction { name, parameters, .. }: &SqlFunction,
        call: &Call,
        span: Span,
    ) -> Result<Vec<Expr>> {
        if call.args.len() != parameters.len() {
            let (wanted, given) = (parameters.len(), call.args.len());
            let plural = if wanted == 1 { "" } else { "s" };
            let message = format!("{name} takes {wanted} argument{plural}, not {given}");
            return Err(Error::new(Code::TypeMismatch, message).at(span));
        }
        let pairs = call.args.iter().zip(parameters);
        pairs.map(|(written, parameter)| self.bind_as(written, &parameter.ty)).collect()
    }

    pub fn inline(
        &self,
        name: &str,
        body: &Expr,
        args: &[Expr],
        call: &Call,
        span: Span,
    ) -> Result<Expr> {
        for (place, (arg, written)) in args.iter().zip(&call.args).enumerate() {
            if is_random(arg) && evaluations(body, place) > 1 {
                let message = format!("{name} would draw this random value more than once");
                return Err(invalid(message, written.span).hint("Compute it in a subquery."));
            }
        }
        let sizes: Vec<_> = args.iter().map(|arg| measure(arg, &[])).collect();
        let (parts, depth) = measure(body, &sizes);
        if parts > MAX_PARTS || depth > MAX_DEPTH {
            let message = format!(
                "with {name} spelled out, the expression has more than {MAX_PARTS} parts or \
                 {MAX_DEPTH} levels"
            );
            return Err(Error::new(Code::LimitExceeded, message).at(span));
        }
        let mut copy = body.clone();
        substitute(&mut copy, args, self.variables.len());
        Ok(copy)
    }

    /// Converts as `INSERT` does, except that a number is rounded to fit a decimal.
    fn bind_as(&mut self, written: &ast::Expr, ty: &Type) -> Result<Expr> {
        let bound = self.bind(written)?;
        if ty.is_decimal() && bound.ty().is_numeric() {
            return bound.cast(ty, self.binder.semantics).at(written.span);
        }
        bound.coerce(ty).at(written.span)
    }
}

/// Puts `args` in place of the parameters, and numbers the lambdas' own from `enclosing` on.
fn substitute(expr: &mut Expr, args: &[Expr], enclosing: usize) {
    match &mut expr.op {
        Op::Variable(number) if *number < args.len() => return *expr = args[*number].clone(),
        Op::Variable(number) | Op::Lambda { first: number, .. } => {
            *number = *number - args.len() + enclosing;
        }
        _ => {}
    }
    expr.args.iter_mut().for_each(|part| substitute(part, args, enclosing));
}

/// The number of parts and of levels, where the first variables stand for expressions of `sizes`.
fn measure(expr: &Expr, sizes: &[(usize, usize)]) -> (usize, usize) {
    match expr.op {
        Op::Variable(number) if number < sizes.len() => sizes[number],
        _ => expr
            .args
            .iter()
            .map(|part| measure(part, sizes))
            .fold((1, 1), |all, part| (all.0 + part.0, all.1.max(part.1 + 1))),
    }
}

/// How often a parameter may be evaluated, where 2 stands for any more than once.
fn evaluations(expr: &Expr, parameter: usize) -> usize {
    let inside = expr.args.iter().map(|part| evaluations(part, parameter)).sum::<usize>();
    match expr.op {
        Op::Variable(number) => usize::from(number == parameter),
        Op::Lambda { .. } => (2 * inside).min(2),
        _ => inside.min(2),
    }
}

fn is_random(expr: &Expr) -> bool {
    expr.contains(
        &|part| matches!(&part.op, Op::Call { name, .. } if name == "RANDOM" || name == "UUID"),
    )
}
