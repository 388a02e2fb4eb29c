//! A column of accumulators, one for each group.

use freshet_data::{Datum, Datums, Packer, Position, Type};

use crate::{Context, EvalError, Outcome};

/// The accumulators of one call, addressed by slot.
pub trait Accumulators {
    /// New slots stand for no rows.
    fn resize(&mut self, slots: usize);

    /// Drops every slot.
    fn clear(&mut self);

    fn reset(&mut self, slot: usize);

    /// Adds `diff` copies of a row, or takes them back. A failure leaves the slot as it was.
    fn update(
        &mut self,
        slot: usize,
        args: &[Datum<'_>],
        diff: i64,
        position: &Position,
    ) -> Result<(), EvalError>;

    /// Adds the rows that a saved state stands for, those taken back included.
    fn merge(&mut self, slot: usize, state: Datum<'_>);

    /// Packs exactly one datum.
    fn save(&self, slot: usize, out: &mut Packer<'_>);
}

/// One way to accumulate. `self` holds the settings, which all groups share.
pub(super) trait Aggregate: 'static {
    type State: Default;

    fn is_retractable(&self) -> bool;

    fn is_order_sensitive(&self) -> bool {
        false
    }

    fn update(&self, state: &mut Self::State, args: &[Datum<'_>], diff: i64, position: &Position);

    fn merge(&self, state: &mut Self::State, saved: Datum<'_>);

    fn save(&self, state: &Self::State, out: &mut Packer<'_>);

    fn finish<'a>(&self, saved: Datum<'a>, ty: &Type, cx: &'a Context) -> Outcome<'a>;

    fn load(&self, saved: Datum<'_>) -> Self::State {
        let mut state = Self::State::default();
        self.merge(&mut state, saved);
        state
    }
}

/// What a saved list holds.
#[inline]
pub(super) fn parts(saved: Datum<'_>) -> Datums<'_> {
    saved.list().unwrap_or_default().iter()
}

#[inline]
pub(super) fn next_int(parts: &mut Datums<'_>) -> i64 {
    parts.next().and_then(Datum::int).unwrap_or(0)
}

pub(super) fn new(aggregate: &(impl Aggregate + Clone)) -> Box<dyn Accumulators> {
    Box::new(Column { aggregate: aggregate.clone(), slots: Vec::new() })
}

struct Column<A: Aggregate> {
    aggregate: A,
    slots: Vec<A::State>,
}

impl<A: Aggregate> Accumulators for Column<A> {
    fn resize(&mut self, slots: usize) {
        self.slots.resize_with(slots, A::State::default);
    }

    fn clear(&mut self) {
        self.slots.clear();
    }

    fn reset(&mut self, slot: usize) {
        self.slots[slot] = A::State::default();
    }

    fn update(
        &mut self,
        slot: usize,
        args: &[Datum<'_>],
        diff: i64,
        position: &Position,
    ) -> Result<(), EvalError> {
        if diff < 0 && !self.aggregate.is_retractable() {
            return Err(EvalError::new("this aggregate cannot take a row back"));
        }
        if diff != 0 {
            self.aggregate.update(&mut self.slots[slot], args, diff, position);
        }
        Ok(())
    }

    fn merge(&mut self, slot: usize, state: Datum<'_>) {
        self.aggregate.merge(&mut self.slots[slot], state);
    }

    fn save(&self, slot: usize, out: &mut Packer<'_>) {
        self.aggregate.save(&self.slots[slot], out);
    }
}
