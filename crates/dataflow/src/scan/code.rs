//! Compiling a program's ops.
//!
//! An op that only picks or reorders columns gets no code: the ops after it read those columns
//! where they are.

use freshet_expr::{AggregateCall, Compiled, Expr};
use freshet_plan::Step;

use super::program::{Op, Pick};

pub enum Code {
    Filter(Compiled),
    Project(Vec<Source>),
    /// Keeps this many of the row's first columns.
    Truncate(usize),
    Unnest(Vec<Compiled>),
    SetTime(Compiled),
    Require(Compiled, String),
    /// Of these columns.
    RequireValid(Vec<usize>),
}

pub enum Source {
    Column(usize),
    /// With the columns that it reads.
    Expr(Compiled, Vec<usize>),
    Result(usize, Box<AggregateCall>),
    Time,
    Partition,
    Offset,
}

/// Where the columns are that the next op counts by; `None` if they are in their own places.
struct Places(Option<Vec<usize>>);

impl Places {
    fn of(&self, column: usize) -> usize {
        self.0.as_ref().map_or(column, |places| places[column])
    }

    fn compile(&self, expr: &Expr) -> Compiled {
        let mut expr = expr.clone();
        expr.remap_columns(&mut |column| self.of(column));
        Compiled::new(&expr)
    }

    fn project(&mut self, sources: Vec<Source>) -> Option<Code> {
        let place =
            |source: &Source| if let Source::Column(place) = source { Some(*place) } else { None };
        self.0 = sources.iter().map(place).collect();
        self.0.is_none().then_some(Code::Project(sources))
    }

    /// Puts the columns in their own places.
    fn settle(&mut self) -> Option<Code> {
        let places = self.0.take()?;
        Some(if places.iter().copied().eq(0..places.len()) {
            Code::Truncate(places.len())
        } else {
            Code::Project(places.into_iter().map(Source::Column).collect())
        })
    }
}

/// Each piece of code with the index of its op. `decoded` lists the columns that the packed rows
/// hold, if they do not hold all.
pub fn compile(ops: &[Op], decoded: Option<&[usize]>) -> Vec<(usize, Code)> {
    let mut places = Places(decoded.map(|decoded| {
        let mut places = vec![0; decoded.iter().max().map_or(0, |last| last + 1)];
        decoded.iter().enumerate().for_each(|(place, &column)| places[column] = place);
        places
    }));
    let (mut code, mut width) = (Vec::new(), 0);
    for (index, op) in ops.iter().enumerate() {
        let next = match op {
            Op::Step(Step::Filter(predicate)) => Some(Code::Filter(places.compile(predicate))),
            Op::Step(Step::SetTime(time)) => Some(Code::SetTime(places.compile(time))),
            Op::Step(Step::Require { predicate, reason }) => {
                Some(Code::Require(places.compile(predicate), reason.clone()))
            }
            Op::RequireValid => {
                Some(Code::RequireValid((0..width).map(|column| places.of(column)).collect()))
            }
            Op::Step(Step::Unnest(arrays)) => {
                code.extend(places.settle().map(|settle| (index, settle)));
                Some(Code::Unnest(arrays.iter().map(Compiled::new).collect()))
            }
            Op::Step(Step::Project(exprs)) => {
                let source = |expr: &Expr| match expr.as_column() {
                    Some(column) => Source::Column(places.of(column)),
                    None => {
                        let mut reads = Vec::new();
                        expr.visit_columns(&mut |column| reads.push(places.of(column)));
                        Source::Expr(places.compile(expr), reads)
                    }
                };
                places.project(exprs.iter().map(source).collect())
            }
            Op::Pick(picks) => {
                let source = |pick: &Pick| match pick {
                    Pick::Column(column) => Source::Column(places.of(*column)),
                    Pick::Result(column, call) => Source::Result(places.of(*column), call.clone()),
                    Pick::Time => Source::Time,
                    Pick::Partition => Source::Partition,
                    Pick::Offset => Source::Offset,
                };
                width = picks.len();
                places.project(picks.iter().map(source).collect())
            }
        };
        code.extend(next.map(|next| (index, next)));
    }
    code.extend(places.settle().map(|settle| (ops.len(), settle)));
    code
}
