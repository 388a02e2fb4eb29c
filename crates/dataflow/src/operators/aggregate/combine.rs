//! Aggregating a worker's own rows before they are exchanged.
//!
//! For each key it sends a partial result: a zero, the number of rows, their highest event time,
//! and the states of the combined calls. Other calls' arguments are sent one by one under their
//! call's label.

use freshet_data::{Datum, Packer, hash_key};
use freshet_expr::Accumulators;
use freshet_plan::Aggregate;

use super::calls::Arguments;
use super::groups::Groups;
use super::{Method, label};
use crate::fault::Cause;
use crate::rows::{Chunk, Stamp};
use crate::scan::{Rejection, Scan, Taken, Update};
use crate::stage::{Epoch, Operator, Output};
use crate::time::{Clock, Gate};

/// With more groups than fit the cache, it is quicker to send them on and start again.
const MOST_GROUPS: usize = 1 << 14;

pub struct Combine {
    scan: Scan,
    order: Option<(Gate, Clock)>,
    partials: Partials,
}

struct Partials {
    key_columns: usize,
    key: Vec<u8>,
    groups: Groups,
    totals: Vec<Total>,
    /// The stamp and headers of each group's last row that had headers.
    causes: Vec<Option<Box<(Stamp, Vec<u8>)>>>,
    combined: Vec<(Arguments, Box<dyn Accumulators>)>,
    itemized: Vec<Itemized>,
}

#[derive(Clone, Copy)]
struct Total {
    rows: i64,
    time: i64,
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
                combined.push((arguments, call.accumulators()));
            } else {
                let by_time = call.is_order_sensitive();
                itemized.push(Itemized { label: label(index), arguments, method, by_time });
            }
        }
        let partials = Partials {
            key_columns: aggregate.keys.len(),
            key: Vec::new(),
            groups: Groups::default(),
            totals: Vec::new(),
            causes: Vec::new(),
            combined,
            itemized,
        };
        Self { scan, order, partials }
    }

    fn add(&mut self, chunk: &Chunk, out: &mut Output) {
        self.scan.each(chunk, |update| self.partials.add(update, out));
    }
}

impl Partials {
    #[inline]
    fn add(&mut self, update: Update<'_>, out: &mut Output) -> Taken {
        let Update { row, diff, stamp, headers } = update;
        if self.groups.len() == MOST_GROUPS {
            self.send(out);
        }
        self.key.clear();
        Packer::key(&mut self.key).extend(row[..self.key_columns].iter().copied());
        let hash = hash_key(&self.key);
        let slot = self.groups.slot(hash, &self.key);
        if slot == self.totals.len() {
            self.grow();
        }
        for (arguments, accumulators) in &mut self.combined {
            if let Some(arguments) = arguments.of(row) {
                (accumulators.update(slot, arguments, diff, &stamp.position))
                    .map_err(|error| Rejection(Cause::Expression, error.to_string()))?;
            }
        }
        let total = &mut self.totals[slot];
        *total = Total { rows: total.rows + diff, time: total.time.max(stamp.record_time()) };
        if !headers.is_empty() {
            self.causes.resize(self.totals.len(), None);
            self.causes[slot] = Some(Box::new((*stamp, headers.to_vec())));
        }
        for call in &self.itemized {
            call.send(hash, &self.key, update, out);
        }
        Ok(())
    }

    #[cold]
    fn grow(&mut self) {
        let slots = (2 * self.totals.len()).max(4);
        self.totals.resize(slots, Total { rows: 0, time: i64::MIN });
        self.combined.iter_mut().for_each(|(_, accumulators)| accumulators.resize(slots));
    }

    fn send(&mut self, out: &mut Output) {
        for (slot, total) in self.totals[..self.groups.len()].iter().enumerate() {
            let key = self.groups.key(slot);
            let rows = out.rows_by_hash(key.hash);
            rows.packed.buffer().extend_from_slice(key.bytes);
            let mut packer = Packer::row(rows.packed.buffer());
            packer.extend([0, total.rows, total.time].map(Datum::Int));
            for (_, accumulators) in &mut self.combined {
                accumulators.save(slot, &mut packer);
            }
            rows.packed.seal(key.hash, key.key_len, 1);
            if let Some(Some(cause)) = self.causes.get(slot) {
                rows.stamp(&cause.0, &cause.1);
            }
        }
        self.groups.clear();
        self.totals.clear();
        self.causes.clear();
        self.combined.iter_mut().for_each(|(_, accumulators)| accumulators.clear());
    }
}

impl Itemized {
    fn send(&self, hash: u32, key: &[u8], update: Update<'_>, out: &mut Output) {
        let Update { row, diff, stamp, .. } = update;
        let Some(arguments) = self.arguments.of(row) else { return };
        if matches!(self.method, Method::Extreme(_)) && arguments[0].is_null() {
            return;
        }
        let rows = out.rows_by_hash(hash);
        let buffer = rows.packed.buffer();
        buffer.extend_from_slice(key);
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
        rows.packed.seal(hash, key.len(), diff);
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
