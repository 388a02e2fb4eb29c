//! An aggregate over a frame whose ends only move forward.

use std::ops::Range;

use freshet_data::{Datum, Packer, Position, unpack};
use freshet_expr::{Accumulators, AggregateCall, Expr};
use freshet_plan::Frame;
use hashbrown::HashMap;

use super::calls::Table;
use crate::rows::Packed;
use crate::scan::recycle;

/// The slot that holds the rows of `Slide::held`.
const HELD: usize = 0;
const SCRATCH: usize = 1;

/// How rows leave the frame.
#[derive(Clone, Copy, PartialEq)]
enum Leaving {
    Retract,
    /// The frame is the sum of a saved suffix of earlier rows and of the held rows. When it passes
    /// all those suffixes, the held rows become new ones, so each row is fed twice at most.
    Suffixes,
    /// The frame is fed anew.
    Restart,
}

pub struct Slide {
    accumulators: Box<dyn Accumulators>,
    args: Vec<usize>,
    filter: Option<usize>,
    leaving: Leaving,
    /// Under `DISTINCT`, how often each argument is in the frame.
    counts: Option<HashMap<Vec<u8>, i64>>,
    held: Range<usize>,
    /// The saved states of the last one, two, three and more rows before the held ones.
    suffixes: Packed,
    /// What turns a row's index into its position. Saved states may hold positions, which must
    /// therefore not depend on where the stretch begins.
    origin: i64,
    /// These two are kept for their allocations.
    arguments: Vec<Datum<'static>>,
    buffer: Vec<u8>,
}

impl Slide {
    pub fn new(call: &AggregateCall, frame: &Frame, place: impl Fn(&Expr) -> usize) -> Self {
        let mut accumulators = call.without_distinct().accumulators();
        accumulators.resize(2);
        let leaving = if call.is_order_sensitive() || frame.start.is_none() {
            Leaving::Restart
        } else if call.is_retractable() {
            Leaving::Retract
        } else if call.distinct {
            Leaving::Restart
        } else {
            Leaving::Suffixes
        };
        Self {
            accumulators,
            args: call.args.iter().map(&place).collect(),
            filter: call.filter.as_ref().map(place),
            leaving,
            counts: call.distinct.then(HashMap::new),
            held: 0..0,
            suffixes: Packed::default(),
            origin: 0,
            arguments: Vec::new(),
            buffer: Vec::new(),
        }
    }

    /// Starts a stretch, perhaps from the saved state of all rows before an index.
    pub fn begin(&mut self, resumed: Option<(Datum<'_>, usize)>, origin: i64) {
        self.restart(0);
        self.origin = origin;
        if let Some((state, end)) = resumed.filter(|_| self.counts.is_none()) {
            self.accumulators.merge(HELD, state);
            self.held.end = end;
        }
    }

    fn restart(&mut self, start: usize) {
        self.accumulators.reset(HELD);
        self.counts.iter_mut().for_each(HashMap::clear);
        self.suffixes.clear();
        (self.held, self.origin) = (start..start, -(start as i64));
    }

    /// Moves on to a frame, and packs its state.
    pub fn save(&mut self, frame: Range<usize>, table: Table<'_, '_>, out: &mut Packer<'_>) {
        if frame.start > self.held.start {
            match self.leaving {
                Leaving::Retract if frame.start < self.held.end => {
                    (self.held.start..frame.start).for_each(|row| self.feed(HELD, table, row, -1));
                    self.held.start = frame.start;
                }
                Leaving::Suffixes => {
                    self.restart(frame.end);
                    self.accumulators.reset(SCRATCH);
                    for row in frame.clone().rev() {
                        self.feed(SCRATCH, table, row, 1);
                        self.accumulators.save(SCRATCH, &mut Packer::row(self.suffixes.buffer()));
                        self.suffixes.seal(0, 0, 1);
                    }
                }
                Leaving::Retract | Leaving::Restart => self.restart(frame.start),
            }
        }
        (self.held.end..frame.end).for_each(|row| self.feed(HELD, table, row, 1));
        self.held.end = frame.end;
        if frame.start == self.held.start {
            return self.accumulators.save(HELD, out);
        }
        self.buffer.clear();
        self.buffer.extend_from_slice(self.suffixes.get(self.held.start - frame.start - 1).bytes);
        self.accumulators.save(HELD, &mut Packer::row(&mut self.buffer));
        self.accumulators.reset(SCRATCH);
        unpack(&self.buffer).for_each(|state| self.accumulators.merge(SCRATCH, state));
        self.accumulators.save(SCRATCH, out);
    }

    fn feed(&mut self, slot: usize, table: Table<'_, '_>, row: usize, diff: i64) {
        if self.filter.is_some_and(|filter| table.get(row, filter).bool() != Some(true)) {
            return;
        }
        let arguments = self.args.iter().map(|&arg| table.get(row, arg));
        if let Some(counts) = &mut self.counts {
            self.buffer.clear();
            Packer::key(&mut self.buffer).extend(arguments.clone());
            let count = counts.entry_ref(&self.buffer[..]).or_insert(0);
            *count += diff;
            if *count != i64::from(diff > 0) {
                return;
            }
        }
        let mut list = recycle(std::mem::take(&mut self.arguments));
        list.extend(arguments);
        let position = Position { high: self.origin + row as i64, ..Position::MIN };
        // An argument that is refused is left out, as it is from any aggregate.
        drop(self.accumulators.update(slot, &list, diff, &position));
        self.arguments = recycle(list);
    }
}
