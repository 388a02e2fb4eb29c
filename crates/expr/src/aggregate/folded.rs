//! Aggregates that the embedding program or a script provides.
//!
//! A saved state is NULL for no rows, a list of the program's one value, or the text of an error:
//! no single row is at fault when a merge fails, so the group's result fails in its place.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use freshet_data::{Datum, Packer, Position, unpack};

use super::column::parts;
use super::{Accumulators, AggregateCall, Method};
use crate::function::custom::{guarded, missing, result};
use crate::{Context, Custom, EvalError, Fold, Implementation, Outcome, Written};

pub(super) struct Folded {
    name: String,
    fold: Arc<dyn Fold>,
    /// Each is a packed saved state, or empty.
    slots: Vec<Vec<u8>>,
    /// A step writes here first, so that one that fails leaves its slot as it was.
    next: Vec<u8>,
}

/// A call's implementation, once a result has needed it. It is no part of the call's identity.
#[derive(Clone, Default)]
pub(super) struct Found(OnceLock<Arc<dyn Fold>>);

impl PartialEq for Found {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Found {}

impl Hash for Found {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl fmt::Debug for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("_")
    }
}

pub(super) fn implementation(call: &AggregateCall) -> Arc<dyn Fold> {
    if let Method::Script(script) = &call.method {
        return script.fold();
    }
    match Custom::find(&call.name, &call.args, &call.ty) {
        Some(Implementation::Aggregate(fold)) => fold,
        _ => missing(&call.name),
    }
}

pub(super) fn finish<'a>(call: &AggregateCall, saved: Datum<'a>, cx: &'a Context) -> Outcome<'a> {
    if let Datum::Str(error) = saved {
        return Err(EvalError::new(error));
    }
    let fold = call.fold.0.get_or_init(|| implementation(call));
    result(&call.name, cx, |out| fold.finish(parts(saved).next(), out))
}

impl Folded {
    pub(super) fn new(call: &AggregateCall) -> Self {
        let (name, fold) = (call.name.clone(), implementation(call));
        Self { name, fold, slots: Vec::new(), next: Vec::new() }
    }

    fn saved(&self, slot: usize) -> Datum<'_> {
        unpack(&self.slots[slot]).next().unwrap_or(Datum::Null)
    }

    fn set(&mut self, slot: usize, saved: Datum<'_>) {
        self.slots[slot].clear();
        Packer::row(&mut self.slots[slot]).push(saved);
    }

    fn step(
        &mut self,
        slot: usize,
        step: impl FnOnce(&dyn Fold, Option<Datum<'_>>, &mut Packer<'_>) -> Written,
    ) -> Result<(), EvalError> {
        let state = match unpack(&self.slots[slot]).next() {
            Some(Datum::Str(_)) => return Ok(()),
            saved => saved.and_then(|saved| parts(saved).next()),
        };
        self.next.clear();
        let mut next = Packer::row(&mut self.next);
        guarded(&self.name, || next.list(|out| step(&*self.fold, state, out)))?;
        std::mem::swap(&mut self.slots[slot], &mut self.next);
        Ok(())
    }
}

impl Accumulators for Folded {
    fn resize(&mut self, slots: usize) {
        self.slots.resize_with(slots, Vec::new);
    }

    fn clear(&mut self) {
        self.slots.clear();
    }

    fn reset(&mut self, slot: usize) {
        self.slots[slot].clear();
    }

    fn update(
        &mut self,
        slot: usize,
        args: &[Datum<'_>],
        diff: i64,
        _: &Position,
    ) -> Result<(), EvalError> {
        if diff < 0 {
            return Err(EvalError::new("this aggregate cannot take a row back"));
        }
        let before = (diff > 1).then(|| self.slots[slot].clone());
        let added = (0..diff)
            .try_for_each(|_| self.step(slot, |fold, state, out| fold.add(state, args, out)));
        if let (Err(_), Some(before)) = (&added, before) {
            self.slots[slot] = before;
        }
        added
    }

    fn merge(&mut self, slot: usize, saved: Datum<'_>) {
        match (self.saved(slot), parts(saved).next()) {
            _ if saved.is_null() => {}
            (Datum::Null, _) | (_, None) => self.set(slot, saved),
            (_, Some(second)) => {
                let merged = self.step(slot, |fold, first, out| {
                    fold.merge(first.unwrap_or(Datum::Null), second, out)
                });
                if let Err(error) = merged {
                    self.set(slot, Datum::Str(&error.to_string()));
                }
            }
        }
    }

    fn save(&self, slot: usize, out: &mut Packer<'_>) {
        out.push(self.saved(slot));
    }
}
