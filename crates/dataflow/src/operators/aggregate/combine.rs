//! The first half of an aggregate, on the worker that has the rows.
//!
//! The combined calls go out as partial results under the label zero. Other calls' arguments are
//! sent as they are, under their call's label.

use freshet_data::Packer;
use freshet_plan::Aggregate;

use super::calls::Arguments;
use super::partials::Partials;
use super::repeats::Repeats;
use super::tally::Tally;
use super::{Method, label};
use crate::rows::{Chunk, Key, Row};
use crate::scan::{Scan, Update};
use crate::stage::{Epoch, Operator, Output};
use crate::time::{Clock, Gate};

pub struct Combine {
    scan: Scan,
    order: Option<(Gate, Clock)>,
    partials: Partials,
    itemized: Vec<Itemized>,
    repeats: Repeats,
}

/// A call whose arguments are sent as they are.
struct Itemized {
    label: Vec<u8>,
    arguments: Arguments,
    method: Method,
    by_time: bool,
    buffer: Vec<u8>,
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
                itemized.push(Itemized {
                    label: label(index),
                    arguments,
                    method,
                    by_time,
                    buffer: Vec::new(),
                });
            }
        }
        let partials =
            Partials::new(aggregate.keys.len(), Tally::new(combined, aggregate.input.kind()));
        Self { scan, order, partials, itemized, repeats: Repeats::default() }
    }

    fn add(&mut self, chunk: &Chunk, out: &mut Output) {
        self.scan.each(chunk, |update| {
            let (taken, key) = self.partials.add(update, [0], out);
            taken?;
            for call in &mut self.itemized {
                let may_repeat = call.method != Method::InOrder;
                match call.pack(key, update) {
                    Some(row) if may_repeat => self.repeats.add(row, out),
                    Some(row) => out.rows_by_hash(row.hash).packed.push(row),
                    None => {}
                }
            }
            Ok(())
        });
    }
}

impl Itemized {
    fn pack(&mut self, key: Key<'_>, update: Update<'_>) -> Option<Row<'_>> {
        let Update { row, diff, stamp, .. } = update;
        let arguments = self.arguments.of(row)?;
        if matches!(self.method, Method::Extreme(_)) && arguments[0].is_null() {
            return None;
        }
        let buffer = &mut self.buffer;
        buffer.clear();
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
        Some(Row { hash: key.hash, bytes: buffer, key_len: key.bytes.len(), diff })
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
        self.repeats.send(out);
    }
}
