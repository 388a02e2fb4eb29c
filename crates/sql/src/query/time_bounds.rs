//! Comparisons that bound a time: by the clock, so that rows expire, or by another stream's event
//! time, so that a join can free its rows.

use freshet_data::Type;
use freshet_expr::{Arithmetic, Comparison, Expr, Op};
use freshet_plan::{Column, EventTime, JoinKind, Kind, Millis, Node, Plan, Step};

use super::build::{self, plus};
use super::{Binder, Purpose};
use crate::ast::{Spanned, Within};
use crate::{Result, Span};

const DAY: Millis = 86_400_000;

/// `clock * NOW() + added - subtracted + constant`, in milliseconds.
#[derive(Default)]
struct Sum {
    clock: i64,
    /// The clock is read as a date.
    by_day: bool,
    added: Vec<Expr>,
    subtracted: Vec<Expr>,
    constant: Millis,
}

impl Sum {
    /// A comparison as sums that must all be at least zero.
    fn at_least_zero(predicate: &Expr) -> Option<Vec<Self>> {
        if matches!(predicate.op, Op::IsTrue | Op::Try) {
            return Self::at_least_zero(&predicate.args[0]);
        }
        let (Op::Compare(op), [left, right]) = (&predicate.op, &predicate.args[..]) else {
            return None;
        };
        let difference = |greater, lesser, constant| {
            let mut sum = Self { constant, ..Self::default() };
            sum.add(greater, 1).and(sum.add(lesser, -1)).map(|()| sum)
        };
        Some(match op {
            Comparison::Gt => vec![difference(left, right, -1)?],
            Comparison::GtEq => vec![difference(left, right, 0)?],
            Comparison::Lt => vec![difference(right, left, -1)?],
            Comparison::LtEq => vec![difference(right, left, 0)?],
            Comparison::Eq => vec![difference(left, right, 0)?, difference(right, left, 0)?],
            Comparison::NotEq => return None,
        })
    }

    fn add(&mut self, expr: &Expr, sign: i64) -> Option<()> {
        let name = if let Op::Call { name, .. } = &expr.op { name.as_str() } else { "" };
        let is_whole = matches!(expr.ty(), Type::Int | Type::BigInt);
        let is_now = |expr: &Expr| matches!(&expr.op, Op::Call { name, .. } if name == "NOW");
        match (&expr.op, name, &expr.args[..]) {
            (_, "NOW" | "UNIX_TIMESTAMP", []) => self.clock += sign,
            (_, "CURRENT_DATE", []) => (self.clock, self.by_day) = (self.clock + sign, true),
            (Op::Cast(_), _, [now]) if *expr.ty() == Type::Date && is_now(now) => {
                (self.clock, self.by_day) = (self.clock + sign, true);
            }
            (Op::Cast(_), _, [date])
                if (date.ty(), expr.ty()) == (&Type::Date, &Type::Timestamp) =>
            {
                self.add(date, sign)?;
            }
            (Op::Required, _, [time]) | (_, "UNIX_TIMESTAMP" | "FROM_UNIXTIME", [time]) => {
                self.add(time, sign)?;
            }
            (Op::Arithmetic(op @ (Arithmetic::Add | Arithmetic::Subtract), _), _, [a, b])
                if is_whole =>
            {
                self.add(a, sign)?;
                self.add(b, if *op == Arithmetic::Add { sign } else { -sign })?;
            }
            (_, "TIMESTAMPADD" | "TIMESTAMPSUB" | "DATEADD" | "DATESUB", [unit, count, time])
                if *expr.ty() == Type::Timestamp || unit.op == Op::Unit(DAY) =>
            {
                let unit = Expr::bigint(unit.constant()?.int()?);
                let shift = build::compute(count.clone(), Arithmetic::Multiply, unit).folded();
                self.add(time, sign)?;
                self.add(&shift, if name.ends_with("ADD") { sign } else { -sign })?;
            }
            _ if !expr.is_deterministic() => return None,
            _ => {
                let term = build::millis(expr.clone())?.folded();
                match term.constant().and_then(|constant| constant.int()) {
                    Some(value) => {
                        self.constant = self.constant.checked_add(value.checked_mul(sign)?)?
                    }
                    None if sign > 0 => self.added.push(term),
                    None => self.subtracted.push(term),
                }
            }
        }
        Some(())
    }
}

pub(super) fn reads_clock(expr: &Expr) -> bool {
    let clocks = ["NOW", "CURRENT_DATE", "UNIX_TIMESTAMP", "UNIX_DATE"];
    expr.contains(&|part| {
        part.args.is_empty()
            && matches!(&part.op, Op::Call { name, .. } if clocks.contains(&&**name))
    })
}

/// The times from which, and until which, a comparison with the clock holds.
pub(super) fn validity(predicate: &Expr) -> Option<(Vec<Expr>, Vec<Expr>)> {
    let (mut from, mut until) = (Vec::new(), Vec::new());
    for Sum { clock, by_day, added, subtracted, constant } in Sum::at_least_zero(predicate)? {
        let (bounds, added, subtracted, constant) = match clock {
            1 => (&mut from, subtracted, added, constant.checked_neg()?),
            -1 => (&mut until, added, subtracted, constant.checked_add(1)?),
            _ => return None,
        };
        let added = added.into_iter().reduce(|a, b| build::compute(a, Arithmetic::Add, b));
        let total = added.map_or(Expr::bigint(constant), |added| plus(added, constant));
        let time =
            subtracted.into_iter().fold(total, |a, b| build::compute(a, Arithmetic::Subtract, b));
        bounds.push(if by_day { build::floor(plus(time, DAY - 1), DAY) } else { time });
    }
    Some((from, until))
}

impl Binder<'_> {
    /// How far apart the event times of two streams can be in a joined row that meets `conditions`.
    pub(super) fn distance(
        &self,
        left: &Plan,
        right: &Plan,
        conditions: &[Expr],
    ) -> Option<Within> {
        let width = left.fields.len();
        let is_right = |term: &Expr| {
            let index = time_column(term)?;
            let (side, own) = if index < width { (left, index) } else { (right, index - width) };
            self.holds_event_time(side, own).then_some(index >= width)
        };
        let (mut before, mut after) = (Millis::MAX, Millis::MAX);
        let conjuncts = conditions.iter().cloned().flat_map(Expr::conjuncts);
        for sum in conjuncts.filter_map(|conjunct| Sum::at_least_zero(&conjunct)).flatten() {
            let (0, [added], [subtracted]) = (sum.clock, &sum.added[..], &sum.subtracted[..])
            else {
                continue;
            };
            match (is_right(added), is_right(subtracted)) {
                (Some(true), Some(false)) => before = before.min(sum.constant.max(0)),
                (Some(false), Some(true)) => after = after.min(sum.constant.max(0)),
                _ => {}
            }
        }
        (before.max(after) < Millis::MAX).then_some(Within { before, after, grace: None })
    }

    /// Whether the plan is a stream, and this column holds the event time of each of its rows.
    pub(super) fn holds_event_time(&self, plan: &Plan, mut index: usize) -> bool {
        match &plan.node {
            Node::Records { relation, columns, .. } => {
                let Column::Field(read) = columns[index] else {
                    return columns[index] == Column::Time;
                };
                match &self.relation(*relation).timing.event_time {
                    EventTime::Column { field, .. } => *field == read,
                    _ => self.catalog.defining_query(*relation).is_some_and(|entry| {
                        // Unions of unions could make the search take exponential time.
                        let mut branches = false;
                        entry
                            .query
                            .plan
                            .visit(&mut |plan| branches |= matches!(plan.node, Node::Union { .. }));
                        !branches && self.holds_event_time(&entry.query.plan, read)
                    }),
                }
            }
            Node::Map { input, steps } => {
                for step in steps.iter().rev() {
                    match step {
                        Step::Project(exprs) => match exprs.get(index).and_then(time_column) {
                            Some(below) => index = below,
                            None => return false,
                        },
                        Step::SetTime(time) => return time_column(time) == Some(index),
                        _ => {}
                    }
                }
                index < input.fields.len() && self.holds_event_time(input, index)
            }
            Node::LookupJoin(node) => {
                index < node.join.left.fields.len() && self.holds_event_time(&node.join.left, index)
            }
            Node::Local { id, columns, .. } => self.shared.holds_event_time(*id, columns[index]),
            Node::First { input, .. } => self.holds_event_time(input, index),
            Node::Union { inputs } => {
                inputs.iter().all(|input| self.holds_event_time(input, index))
            }
            _ => false,
        }
    }

    /// Whether a join of streams is to drop the rows that can find no more matches. A query that
    /// ends has nothing to gain, and could only lose late rows.
    pub(super) fn frees_rows(&self) -> bool {
        self.purpose != Purpose::Pull && !self.relational
    }

    /// Makes an inner join of two streams free its rows, if a filter on it bounds their distance.
    pub(super) fn bound_join(&self, plan: &mut Plan, conjuncts: &[Expr], span: Span) -> Result<()> {
        let Node::Join(join) = &plan.node else { return Ok(()) };
        let streams = [join.left.kind(), join.right.kind()] == [Kind::Stream; 2];
        if !(streams && self.frees_rows()) || join.kind != JoinKind::Inner || join.nulls_match {
            return Ok(());
        }
        let conditions = [conjuncts, join.condition.as_slice()].concat();
        if let Some(value) = self.distance(&join.left, &join.right, &conditions) {
            let within = Spanned { value, span };
            plan.node = Node::StreamJoin(Box::new(self.stream_join((**join).clone(), &within)?));
        }
        Ok(())
    }
}

/// The column that an expression gives the time of, in the same or another type.
fn time_column(expr: &Expr) -> Option<usize> {
    match (&expr.op, &expr.args[..]) {
        (Op::Call { name, .. }, [time]) if name == "UNIX_TIMESTAMP" || name == "FROM_UNIXTIME" => {
            time_column(time)
        }
        _ => expr.as_column(),
    }
}
