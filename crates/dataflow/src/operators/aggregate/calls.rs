//! Where an aggregate's calls find their arguments.

use std::ops::Range;

use freshet_data::Datum;
use freshet_expr::Expr;
use freshet_plan::Aggregate;

/// One call's columns in the projected row.
#[derive(Clone)]
pub struct Arguments {
    columns: Range<usize>,
    filter: Option<usize>,
}

impl Arguments {
    /// `None` if the call's `FILTER` leaves the row out.
    #[inline]
    pub fn of<'r, 'a>(&self, row: &'r [Datum<'a>]) -> Option<&'r [Datum<'a>]> {
        let passes = self.filter.is_none_or(|column| row[column].bool() == Some(true));
        passes.then(|| &row[self.columns.clone()])
    }
}

/// The projection that gives the keys and then each call's arguments, and where those are in it.
pub fn projection(aggregate: &Aggregate) -> (Vec<Expr>, Vec<Arguments>) {
    let mut exprs = aggregate.keys.clone();
    let mut arguments = Vec::new();
    for call in &aggregate.calls {
        let columns = exprs.len()..exprs.len() + call.args.len();
        let filter = call.filter.is_some().then_some(columns.end);
        exprs.extend(call.args.iter().cloned());
        exprs.extend(call.filter.clone());
        arguments.push(Arguments { columns, filter });
    }
    (exprs, arguments)
}
