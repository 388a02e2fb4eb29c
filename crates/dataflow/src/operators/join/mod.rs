//! Joins: of [`tables`], of [`streams`], and the [`lookup`] of a stream's rows in a table.

mod condition;
mod lookup;
mod side;
mod streams;
mod tables;
mod versions;

use condition::Condition;
use freshet_data::{Datum, Packer};
use freshet_expr::Expr;
use freshet_plan::Join;

use super::arrange::columns;

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// A packed row of NULLs.
fn nulls(columns: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    Packer::row(&mut bytes).extend(std::iter::repeat_n(Datum::Null, columns));
    bytes
}

fn key(join: &Join, side: usize) -> Vec<Expr> {
    join.on.iter().map(|(left, right)| [left, right][side].clone()).collect()
}

/// The projection that puts one side's key before its whole row.
fn keyed_row(join: &Join, side: usize) -> Vec<Expr> {
    let fields = &[&join.left, &join.right][side].fields;
    [key(join, side), columns(fields, &(0..fields.len()).collect::<Vec<_>>())].concat()
}
