//! Aggregates without a window.
//!
//! Each worker first [`combine`]s its own rows by key. The worker that owns a key then adds the
//! partial results to the key's accumulators, which [`reduce`] finds in its own output.
//!
//! Invariant: the arrangement holds one row for each group: its key, its number of rows, one state
//! for each call, and the highest event time that it has seen.
//! State: that arrangement and, for calls that cannot do without them, each group's arguments.

pub mod calls;
mod combine;
pub mod partials;
mod reduce;
mod repeats;
pub mod tally;

use combine::Combine;
use freshet_data::{Field, Packer};
use freshet_expr::{AggregateCall, Extreme};
use freshet_plan::{Aggregate, Kind};
use reduce::Reduce;

use crate::collection::{Collection, Index};
use crate::lower::Lowering;
use crate::operators::arrange::fields_of;
use crate::scan::{Pick, Program};

/// How one call is kept up to date.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// Partial accumulators are added up.
    Combined,
    /// Arguments are fed to the accumulator in position order.
    InOrder,
    /// Arguments are counted, and fed when they first appear or last disappear.
    Distinct,
    /// Arguments are kept in order, and the result is the one at an end.
    Extreme(Extreme),
    /// Arguments are kept, and all are fed anew after each change.
    Recomputed,
}

impl Method {
    fn of(call: &AggregateCall, input: Kind) -> Self {
        let can_follow = input == Kind::Stream || call.is_retractable();
        match call.extreme() {
            Some(end) if !can_follow => Self::Extreme(end),
            _ if !can_follow => Self::Recomputed,
            _ if call.is_order_sensitive() && call.distinct && input == Kind::Table => {
                Self::Recomputed
            }
            _ if call.is_order_sensitive() => Self::InOrder,
            _ if call.distinct => Self::Distinct,
            _ => Self::Combined,
        }
    }
}

/// What begins the values that hold a call's arguments. A partial result begins with a zero, which
/// sorts before them all.
fn label(call: usize) -> Vec<u8> {
    let mut label = Vec::new();
    Packer::key(&mut label).int(call as i64 + 1);
    label
}

impl<'s> Lowering<'s, '_> {
    pub fn aggregate(&mut self, aggregate: &Aggregate, fields: &[Field]) -> Collection<'s> {
        let mut input = self.lower(&aggregate.input);
        let kind = aggregate.input.kind();
        let methods: Vec<_> = aggregate.calls.iter().map(|call| Method::of(call, kind)).collect();
        let (exprs, arguments) = calls::projection(aggregate);
        let keys = aggregate.keys.len();
        if let Some(ttl) = aggregate.ttl {
            let (projected, clock) =
                (fields_of(&exprs, &aggregate.input.fields), input.clock.clone());
            let routed = self.route_stream(input, exprs, keys, false);
            let (edge, clock) = self.expire(routed, clock, projected.len() - keys, ttl);
            input = self.plain(edge, &projected, clock);
        } else {
            input.program.project(exprs);
        }
        let Collection { edge, program, clock, .. } = input;
        let expiries = aggregate.ttl.map(|_| edge.clone());

        let waits = kind == Kind::Stream && methods.contains(&Method::InOrder);
        let order = waits.then(|| (self.gate(), clock.clone()));
        let combine = Combine::new(self.scan(program), aggregate, &methods, arguments, order);
        let partials = self.stage("Combine", vec![edge], Box::new(combine)).routed();

        let (arrangement, values) = (self.arrangement(), self.arrangement());
        let reduce = Reduce::new(aggregate, &methods, arrangement.clone(), values, self);
        let edge = self.stage(
            "Reduce",
            [partials].into_iter().chain(expiries).collect(),
            Box::new(reduce),
        );

        let mut program = Program::new(&fields[..keys], true);
        let result = |(index, (call, method)): (usize, (&AggregateCall, &Method))| match method {
            Method::Extreme(_) => Pick::Column(keys + 1 + index),
            _ => Pick::Result(keys + 1 + index, Box::new(reduce::fed(call, *method))),
        };
        let results = aggregate.calls.iter().zip(&methods).enumerate().map(result);
        program.pick((0..keys).map(Pick::Column).chain(results));
        let index = Index { arrangement, key: keys, identity: Some(keys), inlet: None };
        Collection { edge, program, clock, index: Some(index) }
    }
}
