//! The first half of an aggregate, on the worker that has the rows.
//!
//! The combined calls go out as partial results under the label zero. Other calls' arguments are
//! sent one by one, under their call's label.

use freshet_data::Packer;
use freshet_plan::Aggregate;

use super::calls::Arguments;
use super::partials::Partials;
use super::tally::Tally;
use super::{Method, label};
use crate::rows::{Chunk, Key};
use crate::scan::{Scan, Update};
use crate::stage::{Epoch, Operator, Output};
use crate::time::{Clock, Gate};

pub struct Combine {
    scan: Scan,
    order: Option<(Gate, Clock)>,
    partials: Partials,
    itemized: Vec<Itemized>,
}

/// A call whose arguments are sent as they are.
struct Itemized {
    label: Vec<u8>,
    arguments: Arguments,
    method: Method,
    by_time: bool,
}

impl Combine {
    pub fn new(
        scan: Scan,
        aggregate: &Aggregate,
        methods: &[Method],
        arguments: Vec<Arguments>,
        order: Option<(Gate, Clock)>,
    ) -> Self {
        let (mut combined, mut itemized) = (Vec::new(), Vec::new());
        for (index, arguments) in arguments.into_iter().enumerate() {
            let (call, method) = (&aggregate.calls[index], methods[index]);
            if method == Method::Combined {
                combined.push((call, arguments));
            } else {
                let by_time = call.is_order_sensitive();
                itemized.push(Itemized { label: label(index), arguments, method, by_time });
            }
        }
        let partials =
            Partials::new(aggregate.keys.len(), Tally::new(combined, aggregate.input.kind()));
        Self { scan, order, partials, itemized }
    }

    fn add(&mut self, chunk: &Chunk, out: &mut Output) {
        self.scan.each(chunk, |update| {
            let (taken, key) = self.partials.add(update, [0], out);
            taken.map(|()| self.itemized.iter().for_each(|call| call.send(key, update, out)))
        });
    }
}

impl Itemized {
    fn send(&self, key: Key<'_>, update: Update<'_>, out: &mut Output) {
        let Update { row, diff, stamp, .. } = update;
        let Some(arguments) = self.arguments.of(row) else { return };
        if matches!(self.method, Method::Extreme(_)) && arguments[0].is_null() {
            return;
        }
        let rows = out.rows_by_hash(key.hash);
        let buffer = rows.packed.buffer();
        buffer.extend_from_slice(key.bytes);
        buffer.extend_from_slice(&self.label);
        let mut packer = Packer::key(buffer);
        match self.method {
            Method::InOrder => {
                // Retractions come first, so that they take away what was there before.
                packer.bool(diff > 0);
                packer.extend(super::reduce::position_columns(&stamp.position));
            }
            Method::Recomputed => packer.int(if self.by_time { stamp.time } else { 0 }),
            _ => {}
        }
        packer.extend(arguments.iter().copied());
        rows.packed.seal(key.hash, key.bytes.len(), diff);
    }
}

impl Operator for Combine {
    fn receive(&mut self, _input: usize, chunk: Chunk, out: &mut Output) {
        match &mut self.order {
            Some((gate, _)) => gate.push(chunk),
            None => self.add(&chunk, out),
        }
    }

    fn finish(&mut self, _epoch: Epoch, out: &mut Output) {
        if let Some((gate, clock)) = &mut self.order {
            for chunk in gate.release(clock.mark().unread) {
                self.add(&chunk, out);
            }
        }
        self.partials.send(out);
    }
}
