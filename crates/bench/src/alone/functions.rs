//! The cost of a call, for each family of functions in the registry.

use std::collections::BTreeMap;
use std::hint::black_box;

use anyhow::{Context as _, Result, bail};
use freshet_data::{Datum, Position, Type};
use freshet_expr::{AggregateCall, Compiled, Context, Expr, Function, Kind, Op, Semantics};
use freshet_plan::{Node, Step};
use freshet_sql::ast::{self, ExprKind, Statement};
use freshet_sql::{Catalog, Settings, Variables, bind_select, parse_expression, parse_statement};

use super::nanoseconds_each;
use crate::options::Options;
use crate::report::{Cell, Table};
use crate::workloads::scaled;

pub fn run(options: &Options) -> Result<Table> {
    let calls = scaled(50_000, options.scale);
    let mut families: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for function in Function::all() {
        let cost = match function.kind {
            Kind::Aggregate => aggregate(function, calls),
            Kind::Scalar | Kind::Table => example(function, calls).map(Some),
        };
        if let Some(cost) = cost.context(function.name)? {
            families.entry(function.category).or_default().push((cost, function.name));
        }
    }
    let columns = ["Family", "Functions", "Median ns", "Slowest", "Slowest ns"];
    let mut table = Table::new("Functions, for each call", &columns);
    for (family, mut costs) in families {
        costs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (median, (most, slowest)) = (costs[costs.len() / 2].0, costs[costs.len() - 1]);
        let count = Cell::Count(costs.len() as u64);
        table.push([
            family.into(),
            count,
            Cell::Number(median),
            slowest.into(),
            Cell::Number(most),
        ]);
    }
    Ok(table)
}

/// Times the call in a function's example, with its first value read from a column.
fn example(function: &Function, calls: u64) -> Result<f64> {
    let mut call = bind(&unfoldable_call(function)?)?;
    let (mut cx, position) = (Context::default(), Position::default());
    let value = match find_case(&mut call) {
        Some(case) => {
            let column = Expr::column(0, case.ty().clone());
            Some(std::mem::replace(case, column).evaluate(&cx)?)
        }
        None => None,
    };
    let row: Vec<_> = value.iter().map(|value| value.datum()).collect();
    let compiled = Compiled::new(&call);
    nanoseconds_each(calls, || {
        for _ in 0..calls {
            cx.begin_row(&position);
            black_box(compiled.eval(black_box(&row), &cx)?);
        }
        Ok(())
    })
}

/// The text of the call, with its first value inside a `CASE` that the planner cannot settle.
fn unfoldable_call(function: &Function) -> Result<String> {
    let text = function.example.0;
    let parsed = parse_expression(text)?;
    let Some((whole, call)) = find_call(&parsed, function) else {
        // The example spells it as a keyword, as it may CURRENT_DATE.
        return Ok(format!("{}()", function.name));
    };
    let whole = whole.span.range();
    let Some(value) = call.args.get(usize::from(function.takes_unit(0))) else {
        return Ok(text[whole].to_owned());
    };
    let value = value.span.range();
    let (before, after) = (&text[whole.start..value.start], &text[value.end..whole.end]);
    Ok(format!("{before}CASE WHEN RANDOM() >= 0 THEN {} END{after}", &text[value]))
}

fn find_call<'a>(expr: &'a ast::Expr, of: &Function) -> Option<(&'a ast::Expr, &'a ast::Call)> {
    match &expr.kind {
        ExprKind::Call(call) if call.name.name == of.name => Some((expr, call)),
        _ => expr.children().into_iter().find_map(|child| find_call(child, of)),
    }
}

fn find_case(expr: &mut Expr) -> Option<&mut Expr> {
    if expr.op == Op::Case { Some(expr) } else { expr.args.iter_mut().find_map(find_case) }
}

/// A table function's call is bound to the array of its rows.
fn bind(call: &str) -> Result<Expr> {
    let select = format!("SELECT {call}");
    let Statement::Query(query) = parse_statement(&*select, &Variables::default())? else {
        bail!("`{select}` is not a query");
    };
    let plan = bind_select(&query, &Catalog::default(), &Settings::default())?.select.plan;
    if let Node::Map { steps, .. } = plan.node
        && let Some(Step::Project(exprs) | Step::Unnest(exprs)) = steps.first()
    {
        return Ok(exprs[0].clone());
    }
    bail!("the plan of `{select}` does not begin with its expression")
}

/// Times adding a row to groups of a hundred, if the aggregate takes a single `BIGINT`.
fn aggregate(function: &Function, calls: u64) -> Result<Option<f64>> {
    let args = vec![Expr::column(0, Type::BigInt)];
    let Ok(call) = AggregateCall::new(function.name, args, false, None, Semantics::Standard) else {
        return Ok(None);
    };
    // The operator, not the accumulator, tells distinct values apart.
    if call.distinct {
        return Ok(None);
    }
    let (mut accumulators, position) = (call.accumulators(), Position::default());
    accumulators.resize(1);
    let cost = nanoseconds_each(calls, || {
        for row in 0..calls as i64 {
            if row % 100 == 0 {
                accumulators.reset(0);
            }
            accumulators.update(0, &[Datum::Int(row * 37 % 1000)], 1, &position)?;
        }
        Ok(())
    })?;
    Ok(Some(cost))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_call_with_arguments_is_folded_away() {
        for function in Function::all().filter(|function| function.kind != Kind::Aggregate) {
            let call = bind(&unfoldable_call(function).unwrap()).unwrap();
            let takes_nothing = function.overloads[0].parameters().is_empty();
            assert!(takes_nothing || call.folded().constant().is_none(), "{}", function.name);
            example(function, 1).unwrap();
        }
    }
}
